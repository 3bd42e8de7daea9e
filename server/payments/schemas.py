"""Request and response schemas of the bonus routes."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field, computed_field

from tradeoff.design.study.currencies import PROLIFIC_CURRENCIES, CurrencyCode, format_amount
from tradeoff.design.study.fields import Count, Line, Number, StrictModel

Channel = Literal["prolific", "other"]
HoldReason = Literal[
    "impossible_timing",
    "effort_unreported",
    "duplicate",
    "preview",
    "possibly_paid",
    "withheld",
    "already_paid",
]
Decision = Literal["release", "withhold", "already_paid"]


class Total(BaseModel):
    currency: str
    people: int
    thousandths: int = Field(exclude=True)

    @computed_field(description="The exact total, with the currency's own number of decimals")  # type: ignore[prop-decorator]
    @property
    def amount(self) -> str:
        return format_amount(self.thousandths, self.currency)

    @computed_field(description="The total, rounded to hundredths of the currency")  # type: ignore[prop-decorator]
    @property
    def hundredths(self) -> int:
        return round(self.thousandths / 10)


class DueTotal(Total):
    """Bonuses that can be paid now, and that fit in one batch."""

    channel: Channel
    recruiter_study: str | None = Field(description="Prolific's study id. Owners only")
    digest: str = Field(description="Changes with the set of sessions")


class Due(StrictModel):
    """One of the ledger's `due` totals, with the extra fields that a Prolific batch requires."""

    channel: Channel
    currency: Line
    people: Count
    hundredths: Count
    amount: Line | None = None
    recruiter_study: Line | None = None
    digest: Line | None = None
    prolific_currency: CurrencyCode | None = None
    """The currency that Prolific shows for this study: GBP or USD. Required for its channel."""
    exchange_rate: Annotated[Number, Field(ge=1e-6, le=1e3)] | None = None
    """Units of `prolific_currency` for one unit of `currency`. Required if they differ."""


class Waiting(Total):
    """Delayed bonuses that are not due yet."""

    next_due_at: float
    last_due_at: float


class HeldBonus(Total):
    """One bonus that is excluded from batches."""

    session_id: str
    reasons: list[HoldReason]

    @property
    def is_decided(self) -> bool:
        return not {"withheld", "already_paid"}.isdisjoint(self.reasons)


class Batch(Total):
    id: int
    channel: Channel
    recruiter_study: str | None = Field(description="Prolific's study id. Owners only")
    exchange_rate: float | None = Field(description="If the bonuses were in another currency")
    erased: int = Field(description="Sessions erased since creation, which the file omits")
    duplicates: int = Field(description="Bonuses whose recruiter id has another session")
    created_at: float
    created_by: str
    downloads: int
    paid_at: float | None

    @property
    def has_payable_currency(self) -> bool:
        """A database from schema 0003 may hold a Prolific batch in any currency."""
        return self.channel != "prolific" or self.currency in PROLIFIC_CURRENCIES


class Ledger(BaseModel):
    due: list[DueTotal]
    waiting: list[Waiting]
    held: list[HeldBonus]
    batches: list[Batch]
    needs_reconciliation: bool = Field(
        description="The study was restored from a backup. Nothing is due until it is reconciled"
    )


class Paid(StrictModel):
    paid: bool


class BonusDecision(StrictModel):
    decision: Decision
    reason: Line
    """Stored in the audit log."""


class Reconciliation(StrictModel):
    paid: Annotated[list[Line], Field(max_length=100_000)]
    """The recruiter ids of everyone who was paid after the backup was taken."""
    accept_unknown: bool = False
    """Confirms that the ids with no session are of participants who joined after the backup."""
