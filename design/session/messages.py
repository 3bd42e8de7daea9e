"""The request and response schemas of trials. No field may reveal the design."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from tradeoff.design.session.bonus import ZeroReason
from tradeoff.design.study.fields import Count, Line, Name, Number, StrictModel
from tradeoff.design.study.offers import Offer
from tradeoff.design.trial import Choice, TrialKind

Milliseconds = Annotated[Number, Field(ge=0, le=1e10)]


class Response(StrictModel):
    model_config = ConfigDict(json_schema_extra={"examples": [{"choice": "low", "rt_ms": 1432.5}]})

    choice: Choice | None
    """Null for a missed trial, and on a rating trial."""
    rating: Count | None = None
    rt_ms: Milliseconds | None = None
    lost_focus: bool = False
    """Whether the page was hidden or left while the trial was shown."""
    previous_request_ms: Milliseconds | None = None
    """How long the client waited for this trial, retries included."""


class TrialView(BaseModel):
    index: int = Field(description="Zero-based, within the session", examples=[0])
    block: str = Field(examples=["delay"])
    phase: str = Field(examples=["decision1"])
    kind: TrialKind
    position: int = Field(description="Zero-based, within the phase", examples=[0])
    phase_length: int = Field(description="The phase's maximum trial count", examples=[40])
    progress: float = Field(description="The completed fraction of the session", examples=[0])
    offer: Offer | None = Field(
        examples=[{"reward_low": 60, "cost_low": 0, "reward_high": 100, "cost_high": 30}]
    )
    low_side: Literal["left", "right"] | None
    item: str | None = Field(examples=[None])
    attribute: str | None = Field(examples=[None])


class Feedback(BaseModel):
    other_choice: Literal["low", "high"]


class EffortDue(BaseModel):
    """The effort just chosen is to be exerted before the next trial or the ending."""

    index: int
    block: str
    level: float


class Reply(BaseModel):
    trial: TrialView | None = Field(description="The next trial; null if the session is finished")
    feedback: Feedback | None = Field(description="Null outside a prediction phase")
    effort: EffortDue | None


class BonusView(BaseModel):
    amount: float
    currency: str = Field(description="The payout currency, which may differ from the study's")
    delay_days: float
    zero_reason: ZeroReason | None = Field(description="Why `amount` is 0")


class Calibration(StrictModel):
    kind: Literal["calibration"]
    block: Name
    maximum: Annotated[Number, Field(gt=0, le=1e9)]
    unit: Line = "presses"
    device: Line | None = None


class Exertion(StrictModel):
    kind: Literal["effort"]
    index: Annotated[Count, Field(ge=0, le=1_000_000)]
    achieved: Annotated[Number, Field(ge=0, le=1e9)]
    """The effort achieved, in the calibration's unit."""
    reached: bool
