"""Rules that select the next offer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from tradeoff.design.selection.coarsened_posterior import ScoringResolution
from tradeoff.design.selection.information_gain import (
    compute_discrimination_gain,
    compute_information_gain,
)
from tradeoff.design.selection.variance_gain import compute_variance_gain
from tradeoff.models.arrays import Floats, Ints
from tradeoff.models.choice.model import compute_score_and_information
from tradeoff.models.choice.offers import Choices, Offers
from tradeoff.models.choice.priors import PopulationPrior
from tradeoff.models.inference.grid_engine import GridEngine
from tradeoff.models.inference.posterior import Posterior

RuleName = Literal["a_optimal", "laplace", "mutual_information", "discriminate", "random", "fixed"]
# The rules that select under a population prior. It would bias `discriminate` towards one model.
POPULATION_PRIOR_RULES = ("a_optimal", "mutual_information")


class _Screen(NamedTuple):
    """Score at `resolution`, and keep the best `kept_fraction`, or at least `min_kept` offers."""

    resolution: ScoringResolution
    min_kept: int
    kept_fraction: float


class _Rescoring(NamedTuple):
    """If the best gain is under `max_gain`, rescore offers within a relative `tolerance`."""

    resolution: ScoringResolution
    tolerance: float
    max_gain: float = np.inf


class _SearchSchedule(NamedTuple):
    """`screens` reduce the candidates, which are then scored at `final_resolution`."""

    screens: tuple[_Screen, ...]
    final_resolution: ScoringResolution
    rescoring: _Rescoring | None = None


# If the maximum gain is below 0.01, the piecewise-linear approximation of tanh is inaccurate.
# Rescore offers within 20% of the maximum with 100 knots.
_RESCORE_WITH_MORE_KNOTS = _Rescoring(
    ScoringResolution(100, dtype=np.float64), tolerance=0.2, max_gain=0.01
)
# Single precision cannot order gains this close.
_RESCORE_IN_FLOAT64 = _Rescoring(ScoringResolution(None, dtype=np.float64), tolerance=1e-3)

# Keyed by parameter count.
_VARIANCE_SEARCHES = {
    2: _SearchSchedule(
        (
            _Screen(ScoringResolution(6, None, 12), 1500, 0.1),
            _Screen(ScoringResolution(8, None, 20), 24, 0.02),
        ),
        ScoringResolution(28, dtype=np.float64),
        _RESCORE_WITH_MORE_KNOTS,
    ),
    3: _SearchSchedule(
        (
            _Screen(ScoringResolution(6, 6, 10), 192, 0.08),
            _Screen(ScoringResolution(10, 12, 22), 8, 0.01),
        ),
        ScoringResolution(24, dtype=np.float64),
        _RESCORE_WITH_MORE_KNOTS,
    ),
}
_INFORMATION_SEARCHES = {
    2: _SearchSchedule(
        (
            _Screen(ScoringResolution(6, None, 14), 128, 0.05),
            _Screen(ScoringResolution(12, None, 44), 16, 0.04),
        ),
        ScoringResolution(None),
        _RESCORE_IN_FLOAT64,
    ),
    3: _SearchSchedule(
        (
            _Screen(ScoringResolution(5, 6, 10), 192, 0.08),
            _Screen(ScoringResolution(8, 12, 22), 6, 0.01),
        ),
        ScoringResolution(None),
        _RESCORE_IN_FLOAT64,
    ),
}
# After a consistent participant has answered the informative offers, the remaining gain comes from
# the upper tail of `log_beta`. Below this gain, the search is repeated with more bins in float64.
_LOW_GAIN = 3e-5
_LOW_GAIN_SCREENS = (_Screen(ScoringResolution(48, 3, 12, np.float64), 32, 0.01),)
_LOW_GAIN_VARIANCE_SEARCH = _SearchSchedule(
    _LOW_GAIN_SCREENS, ScoringResolution(240, dtype=np.float64)
)
_LOW_GAIN_INFORMATION_SEARCH = _SearchSchedule(_LOW_GAIN_SCREENS, _RESCORE_IN_FLOAT64.resolution)
# Gains within this relative tolerance are tied. The lowest index is selected, so that the choice
# does not depend on rounding.
_TIE_TOLERANCE = 1e-5

_GainFunction = Callable[[Sequence[Posterior], ScoringResolution, Offers, Ints], Floats]


@dataclass(frozen=True)
class SelectionRule:
    """`weights` multiply the parameters' variances in the trace."""

    name: RuleName = "a_optimal"
    weights: tuple[float, ...] = (1.0, 1.0)

    def select(
        self,
        posterior: Posterior,
        choices: Choices,
        offers: Offers,
        allowed: Ints,
        draw: float,
        rivals: Sequence[Posterior] = (),
    ) -> int:
        """The index of the best of the `allowed` offers. `draw` is uniform on [0, 1)."""
        if isinstance(prior := posterior.model.prior, PopulationPrior):
            posterior = posterior.replace_prior(prior.get_selection_prior(len(choices)))
        match self.name:
            case "fixed":
                return int(allowed[0])
            case "random":
                return int(allowed[int(draw * len(allowed))])
            case "laplace":
                gains = self._compute_laplace_gain(posterior, choices, offers[allowed])
                return _select_argmax(allowed, gains)
            case "a_optimal":
                gain: _GainFunction = partial(compute_variance_gain, self.weights)
                searches, low_gain_search = _VARIANCE_SEARCHES, _LOW_GAIN_VARIANCE_SEARCH
            case "mutual_information":
                gain = compute_information_gain
                searches, low_gain_search = _INFORMATION_SEARCHES, _LOW_GAIN_INFORMATION_SEARCH
            case "discriminate":
                posteriors = [posterior, *rivals]
                search = _INFORMATION_SEARCHES[max(len(candidate.mean) for candidate in posteriors)]
                return _select_argmax(
                    *_run_search(compute_discrimination_gain, search, posteriors, offers, allowed)
                )
        best, gains = _run_search(gain, searches[len(posterior.mean)], [posterior], offers, allowed)
        if gains.max() < _LOW_GAIN:
            best, gains = _run_search(gain, low_gain_search, [posterior], offers, allowed)
        return _select_argmax(best, gains)

    def _compute_laplace_gain(
        self, posterior: Posterior, choices: Choices, offers: Offers
    ) -> Floats:
        """v |S g|^2 / (1 + v g'S g), where S is the Laplace covariance, g the logit's gradient at
        the mode, and v the Fisher information of the logit."""
        fit = GridEngine(posterior, choices).find_posterior_mode()
        logit, gradient = posterior.model.compute_logit_and_gradient(offers, fit.theta)
        _, weight = compute_score_and_information(logit, posterior.model.lapse)
        shift = fit.covariance @ gradient
        reduction = weight * (np.array(self.weights) @ shift**2)
        return np.asarray(reduction / (1 + weight * (gradient * shift).sum(axis=0)))


def _run_search(
    gain: _GainFunction,
    search: _SearchSchedule,
    posteriors: Sequence[Posterior],
    offers: Offers,
    indices: Ints,
) -> tuple[Ints, Floats]:
    """The indices of the offers that pass all screens, and their gains."""
    for resolution, min_kept, kept_fraction in search.screens:
        if len(indices) > (kept_count := max(min_kept, int(kept_fraction * len(indices)))):
            approximate_gains = gain(posteriors, resolution, offers, indices)
            indices = indices[np.argpartition(-approximate_gains, kept_count)[:kept_count]]
    gains = gain(posteriors, search.final_resolution, offers, indices)
    if (rescoring := search.rescoring) and (best := gains.max()) < rescoring.max_gain:
        near_ties = indices[gains >= best * (1 - rescoring.tolerance)]
        if len(near_ties) > 1:
            return near_ties, gain(posteriors, rescoring.resolution, offers, near_ties)
    return indices, gains


def _select_argmax(candidates: Ints, gains: Floats) -> int:
    gains = np.fmax(gains, 0)  # fmax also replaces NaN, so an offer is always selected
    return int(candidates[gains >= gains.max() * (1 - _TIE_TOLERANCE)].min())
