"""Request and response schemas of the participant API. None may reveal the study's design."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from tradeoff.design.session.messages import BonusView, Calibration, EffortDue, Exertion, TrialView
from tradeoff.design.study.fields import Line, StrictModel

Source = Literal["link", "prolific", "sona"]
SessionStatus = Literal["active", "finished", "declined", "withdrawn", "screened_out", "expired"]
NextStep = Literal[
    "complete",
    "keep_code",
    "submit_code",
    "return_submission",
    "ask_about_credit",
    "follow_link",
    "close_page",
]


class Join(StrictModel):
    model_config = ConfigDict(
        json_schema_extra={"examples": [{"participant": "p01", "key": "8c1f5e0a77d94b1e"}]}
    )

    participant: Line
    """The participant's recruiter id, or any other id. It is stored separately from their
    trials."""
    key: Line
    """A secret that the client generates. The same `participant` and `key` resume the session."""
    consent: bool | None = None
    """False records that the participant declined. Omit it if consent is collected elsewhere."""
    source: Source = "link"
    recruiter_study: Line | None = None
    submission: Line | None = None
    pilot: Line | None = None
    """The study's pilot key. Pilot sessions are excluded from counts, payments, fits and
    exports."""
    create: bool = True
    """If false, an unknown participant gets 204 and nothing is stored."""


class Exit(BaseModel):
    """What the participant should do next, and the link back to the recruiter."""

    next_step: NextStep = Field(description="The wording's `next_` key for it has the text")
    redirect_url: str | None


class Ending(Exit):
    code: str | None
    debrief_html: str | None
    bonus: BonusView | None


class SessionView(BaseModel):
    trial: TrialView | None = Field(description="The pending trial; null unless active")
    status: SessionStatus
    pilot: bool
    steps: list[str] = Field(description="The steps that the client has reported as done")
    failed_checks: dict[str, int] = Field(description="Failed comprehension attempts, by step")
    calibrations: dict[str, Calibration] = Field(description="The latest for each block")
    effort: EffortDue | None = Field(description="Requested and not yet reported")
    ending: Ending | None = Field(description="Null while the session is active")


class Joined(SessionView):
    id: str
    token: str = Field(description="Send it as `Authorization: Bearer`")


class Step(StrictModel):
    """A screen, such as a block's instructions, that a reload need not show again."""

    kind: Literal["step"]
    name: Line


class ComprehensionAttempt(StrictModel):
    kind: Literal["comprehension"]
    name: Line
    passed: bool


class ClientError(StrictModel):
    kind: Literal["error"]
    message: Annotated[str, Field(max_length=2000)]


Event = Annotated[
    Step | ComprehensionAttempt | Calibration | Exertion | ClientError, Field(discriminator="kind")
]


class Leaving(StrictModel):
    reason: Literal["withdrawn", "screened_out"]
