"""The interface of every kind of phase."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

from tradeoff.design.seeded_random import SeededRandom
from tradeoff.design.study.study import AnyBlock
from tradeoff.design.trial import MISSED, Choice, History, TrialAnswer, TrialKind
from tradeoff.models.choice.priors import PopulationPrior
from tradeoff.models.errors import InputError
from tradeoff.models.inference.posterior import Posterior

# An offer's or item's index, and the fields of the Trial that shows it.
TrialSelection = tuple[int, dict[str, Any]]
# The posterior of the block's primary model, then those of its rivals. Empty in an items block.
Posteriors = tuple[Posterior, ...]


def encode_choice(answer: TrialAnswer, positive: Choice, negative: Choice) -> int:
    """1 for `positive`, 0 for `negative`, or MISSED. Raises InputError for any other answer."""
    if answer.rating is not None:
        raise InputError("this trial takes a choice, not a rating", "rating")
    if answer.choice not in (positive, negative, None):
        raise InputError(f'must be "{positive}", "{negative}" or null on this trial', "choice")
    return MISSED if answer.choice is None else int(answer.choice == positive)


@dataclass(frozen=True, eq=False)
class PhaseContext:
    """The inputs from which a phase selects its next trial. `random` is scoped to the block, and
    `baseline` is the history of the block's first phase."""

    random: SeededRandom
    history: History
    baseline: History
    posteriors: Posteriors
    population: PopulationPrior | None = None


@dataclass(frozen=True, eq=False)
class Phase[B: AnyBlock](ABC):
    block: B
    name: str

    @property
    @abstractmethod
    def kind(self) -> TrialKind:
        """The kind of response that the phase's trials take."""

    @property
    @abstractmethod
    def length(self) -> int:
        """The maximum number of trials."""

    @abstractmethod
    def select_trial(self, context: PhaseContext) -> TrialSelection | None:
        """The next trial, or None when the phase is over."""

    @abstractmethod
    def encode_answer(self, answer: TrialAnswer) -> int:
        """The value for `History.answers`. Raises InputError if `answer` is invalid for `kind`."""

    def create_posteriors(self) -> Posteriors:
        return ()

    def estimate_log_alpha(self, context: PhaseContext) -> float | None:
        """The estimate that parameterizes an Other, once the phase is over."""
        return None

    def update_posteriors(self, context: PhaseContext) -> Posteriors:
        """The posteriors after the last answer in `context.history`."""
        return ()
