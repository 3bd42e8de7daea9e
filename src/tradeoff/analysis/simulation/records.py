"""Records of simulated sessions."""

from dataclasses import dataclass
from typing import Any

from tradeoff.analysis.simulation.participants import SimulatedParticipant
from tradeoff.design.session.bonus import Payout
from tradeoff.design.session.state import Estimate
from tradeoff.models.arrays import Bools, Floats, Ints
from tradeoff.models.choice.offers import Choices, Offers


@dataclass(frozen=True, eq=False)
class OfferPhaseRecord:
    """A phase of offers, with its catch trials. `answers` are 1 (low), 0 (high) or MISSED."""

    block: str
    phase: str
    offers: Offers
    answers: Ints
    seconds: Floats
    low_left: Bools
    catch: Bools
    paid: Bools

    @property
    def choices(self) -> Choices:
        return Choices(self.offers, self.answers == 1)[(self.answers >= 0) & ~self.catch]


@dataclass(frozen=True, eq=False)
class DecisionPhaseRecord(OfferPhaseRecord):
    """A decision phase. `theta` has the true parameters under the block's utility.

    `mean_history` (trials, parameters) has the posterior mean after each trial, and `estimate` is
    the final estimate.
    """

    theta: Floats
    mean_history: Floats
    estimate: Estimate


@dataclass(frozen=True, eq=False)
class PredictionPhaseRecord(OfferPhaseRecord):
    other_low: Bools
    other_log_alpha: float
    other_log_beta: float


@dataclass(frozen=True, eq=False)
class ItemPhaseRecord:
    """A phase of an items block, with its export rows and true parameters."""

    block: str
    phase: str
    rows: list[dict[str, Any]]
    true_parameters: dict[str, float]


@dataclass(frozen=True, eq=False)
class SimulatedSession:
    participant: SimulatedParticipant
    phases: list[DecisionPhaseRecord | PredictionPhaseRecord | ItemPhaseRecord]
    seconds: float
    bonus: Payout | None

    def list_decision_phases(self, block: str) -> list[DecisionPhaseRecord]:
        return [
            phase
            for phase in self.phases
            if isinstance(phase, DecisionPhaseRecord) and phase.block == block
        ]

    def list_prediction_phases(self, block: str) -> list[PredictionPhaseRecord]:
        return [
            phase
            for phase in self.phases
            if isinstance(phase, PredictionPhaseRecord) and phase.block == block
        ]
