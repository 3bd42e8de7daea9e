"""The Bayesian preference learner: a belief N(mu, S) about the Other's (log alpha, log beta).

With f and its gradient g taken at mu, p = sigmoid(f), and a = 1 if the Other chose low,

    S' = (S^-1 + p (1 - p) g g')^-1    and    mu' = mu + S' g (a - p).

The guess is low with probability lapse / 2 + (1 - lapse) sigmoid(exp(-phi) f), with mu from
before the feedback.

Importing this module does not load numba; creating the first `Learner` does.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import DTypeLike

from tradeoff.models.arrays import Bools, Floats
from tradeoff.models.choice.model import compute_probability
from tradeoff.models.choice.offers import Choices
from tradeoff.models.choice.utilities import Utility
from tradeoff.models.errors import InputError
lazy from tradeoff.models.social import learner_kernel as kernel

_TABLE_RADIUS = 18  # of the belief about `log_alpha`, around the table's centre
MAX_TRIALS = 2000  # per Other; the table takes 28 kB per trial
_MAX_DIFFERENCE = 1e15


@dataclass(frozen=True, eq=False)
class PredictionTrials:
    """One prediction phase: the Other's choices in order, and the guess before each.

    A trial with a missed guess has `answered` false. It is kept because its feedback updates the
    belief.
    """

    other: Choices
    guessed_low: Bools
    answered: Bools

    @property
    def guesses(self) -> Choices:
        return Choices(self.other.offers, self.guessed_low)[self.answered]


@dataclass(frozen=True, eq=False)
class Belief:
    """Prior means and variances of an Other's parameters. The fields broadcast to (learners,)."""

    log_alpha: Floats | float
    log_alpha_variance: Floats | float
    log_beta: Floats | float
    log_beta_variance: Floats | float


@dataclass(frozen=True, eq=False)
class BeliefTrace:
    """`logits` (trials, learners) is f before each feedback.

    `mean` (trials + 1, 2, learners) and `covariance` (trials + 1, 2, 2, learners) start with the
    prior belief.
    """

    logits: Floats
    mean: Floats
    covariance: Floats


@dataclass(frozen=True, eq=False)
class Learner:
    """The belief recursion over one Other's choices, for any prior belief."""

    table: Floats
    min_log_alpha: float
    other_chose_low: Bools

    @classmethod
    def from_observed_choices(cls, other: Choices, utility: Utility, centre: float) -> Self:
        """Tabulate u(low) - u(high) for `log_alpha` within `_TABLE_RADIUS` of `centre`."""
        if len(utility.parameters) != 1:
            raise InputError(
                f"the learner's belief is about alpha alone, but {utility.name} has "
                f"{', '.join(utility.parameters)}; call `utility.fix_extra_parameter(value)`",
                "utility",
            )
        if len(other) > MAX_TRIALS:
            raise InputError(
                f"a prediction phase may have {MAX_TRIALS:,} trials, and this has {len(other):,}; "
                "check that each participant and each Other has a unique name in the data"
            )
        nodes = (1 + np.polynomial.chebyshev.chebpts1(kernel.COEFFICIENTS)) / 2
        cells = np.arange(2 * _TABLE_RADIUS * kernel.CELLS_PER_UNIT)
        min_log_alpha = float(centre) - _TABLE_RADIUS
        log_alpha = min_log_alpha + (cells[:, None] + nodes).reshape(-1, 1) / kernel.CELLS_PER_UNIT
        difference = np.nan_to_num(utility.compute_difference(other.offers, [log_alpha]))
        values = difference.clip(-_MAX_DIFFERENCE, _MAX_DIFFERENCE).T.reshape(
            len(other), len(cells), len(nodes)
        )
        coefficients = values @ np.linalg.inv(np.vander(nodes)).T
        return cls(coefficients, min_log_alpha, np.array(other.chose_low, dtype=bool))

    def update_beliefs(
        self, belief: Belief, dtype: DTypeLike = np.float64
    ) -> tuple[Floats, Floats]:
        """Return f before each feedback (trials, learners), and the final mean of `log_alpha`
        (learners,)."""
        state = _build_state(belief)
        logits = np.empty((len(self.table), state.shape[1]))
        kernel.run_trials(self.table, self.min_log_alpha, self.other_chose_low, state, logits)
        return logits.astype(dtype, copy=False), state[kernel.ALPHA].astype(dtype)

    def compute_trace(self, belief: Belief) -> BeliefTrace:
        """Return the belief's mean and covariance after each trial."""
        states = np.repeat(_build_state(belief)[None], len(self.table) + 1, axis=0)
        logits = np.empty((len(self.table), states.shape[2]))
        for trial in range(len(self.table)):
            row = slice(trial, trial + 1)
            states[trial + 1] = states[trial]
            kernel.run_trials(
                self.table[row],
                self.min_log_alpha,
                self.other_chose_low[row],
                states[trial + 1],
                logits[row],
            )
        alpha, beta, p_aa, p_ab, p_bb, determinant = states.swapaxes(0, 1)
        covariance = np.array([[p_bb, -p_ab], [-p_ab, p_aa]]) / determinant
        return BeliefTrace(logits, np.stack([alpha, beta], axis=1), np.moveaxis(covariance, 2, 0))


def compute_guess_logit(logit: Floats, phi: Floats | float) -> Floats:
    """Return exp(-phi) f, the log odds of guessing low before lapses."""
    return np.asarray(logit * np.exp(-phi))


def draw_guesses(logit: Floats, phi: float, lapse: float, rng: np.random.Generator) -> Bools:
    """Sample whether each guess is low, given f on each trial."""
    return rng.random(logit.shape) < compute_probability(compute_guess_logit(logit, phi), lapse)


def _build_state(belief: Belief) -> Floats:
    """Return the initial state for `learner_kernel.run_trials`, (6, learners)."""
    p_aa, p_bb = 1 / belief.log_alpha_variance, 1 / belief.log_beta_variance
    rows = np.broadcast_arrays(belief.log_alpha, belief.log_beta, p_aa, 0, p_bb, p_aa * p_bb)
    return np.array(rows, dtype=np.float64).reshape(len(rows), -1)
