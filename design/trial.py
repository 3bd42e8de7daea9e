"""A trial, its answer, and the history that a session keeps between trials."""

from dataclasses import dataclass
from typing import Literal

Choice = Literal["low", "high", "yes", "no"]
TrialKind = Literal["decision", "prediction", "rating", "acceptance"]
OfferValues = tuple[float, float, float, float]

MISSED = -1


@dataclass(frozen=True)
class Trial:
    """A trial's full record. `TrialView` has the fields that the participant may see."""

    index: int
    """The zero-based index within the session."""
    block: str
    phase: str
    position: int
    """The zero-based index within the phase."""
    offer: OfferValues | None = None
    low_side: Literal["left", "right"] | None = None
    catch: bool = False
    paid: bool = False
    performed: bool = False
    """Whether the chosen effort must be exerted."""
    other_choice: Literal["low", "high"] | None = None
    other_log_alpha: float | None = None
    other_log_beta: float | None = None
    item: str | None = None
    attribute: str | None = None
    """The attribute to be rated."""
    ratings: dict[str, int] | None = None
    """The participant's ratings of `item`, in an acceptance trial."""

    def get_required_effort(self, choice: Choice | None) -> float:
        """The effort level that must be exerted after `choice`, or 0."""
        if not (self.performed and self.offer and choice):
            return 0
        return self.offer[1] if choice == "low" else self.offer[3]


@dataclass(frozen=True)
class TrialAnswer:
    """With neither a choice nor a rating, the trial was missed."""

    choice: Choice | None = None
    rating: int | None = None


@dataclass(frozen=True)
class History:
    """One phase's trials so far. `shown` holds offer or item indices, negative for a catch trial.
    `answers` are 1 for low or yes, 0 for high or no, a rating, or MISSED. The field names are
    stored JSON keys."""

    shown: tuple[int, ...] = ()
    answers: tuple[int, ...] = ()
    log_alpha: float | None = None
    """The estimate that parameterizes an Other, once the phase is over."""
