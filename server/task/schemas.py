"""Schemas with which a client presents a study. None may reveal the study's design."""

from typing import Literal

from pydantic import BaseModel, Field

from tradeoff.design.study.items import Item
from tradeoff.design.study.offers import Offer
from tradeoff.design.study.participant_flow import Question
from tradeoff.design.study.study import Status
from tradeoff.design.trial import TrialKind
from tradeoff.models.choice.offers import CostType
from tradeoff.server.sessions.schemas import Exit, Source


class Language(BaseModel):
    locale: str = Field(examples=["en-US"])
    direction: Literal["ltr", "rtl"]
    wording: dict[str, str] = Field(description="Plain text, with {placeholders} to fill in")


class Entrance(Language):
    title: str | None = Field(description="Null for a draft")
    status: Status | Literal["full"] = Field(description="Only `open` takes new participants")
    consent_html: str | None
    exits: dict[Source, Exit] = Field(description="For a participant who is refused a session")


class PhaseView(BaseModel):
    name: str = Field(examples=["decision1"])
    kind: TrialKind
    instructions_html: list[str] = Field(description="One screen each, shown before the phase")
    questions: list[Question] = Field(description="The comprehension check after them")


class TappingView(BaseModel):
    seconds: float
    calibration_rounds: int


class CostView(BaseModel):
    type: CostType
    largest: float
    unit: str | None = Field(description="What an effort cost counts, if not a share")
    tapping: TappingView | None


class AttributeView(BaseModel):
    name: str
    question: str
    low: str
    high: str


class RatingView(BaseModel):
    items: list[Item]
    attributes: list[AttributeView]
    scale: int


class BlockView(BaseModel):
    name: str = Field(examples=["delay"])
    phases: list[PhaseView]
    pause_ms: int
    feedback_ms: int
    time_limit_ms: int | None = Field(description="It does not apply to ratings")
    break_every: int | None
    practice: list[Offer] = Field(description="Answers to these are not sent")
    cost: CostView | None = Field(description="For a block of offers")
    rating: RatingView | None = Field(description="For a block of items")


class Presentation(Language):
    title: str
    version: int
    currency: str = Field(examples=["USD"])
    attempts: int | None = Field(description="At the first phase's check; null is no limit")
    exit: Exit = Field(description="For when a request of this session is refused")
    blocks: list[BlockView] = Field(description="In this participant's order")
