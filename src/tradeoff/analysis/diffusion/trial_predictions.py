"""A fitted model's predictions for the observed trials, with contaminants and the deadline."""

import math
from dataclasses import dataclass

import numpy as np

from tradeoff.models.arrays import Floats
from tradeoff.models.diffusion.fit import DiffusionFit
from tradeoff.models.diffusion.parameters import Assumptions, Trials
from tradeoff.models.diffusion.predictions import compute_density, compute_outcomes

_TRIAL_TYPE_CHUNK_SIZE = 256
_SIDES = np.array([1, -1])[:, None, None]


@dataclass(frozen=True, eq=False)
class TrialPredictions:
    """Predictions for the answered trials, conditional on a response before the deadline.

    `anchor_drift`, `final_drift` and `p_contaminant` have shape (trials,), and `probability` and
    `mean_rt` (s) have shape (2, trials). `density_sum`, of shape (2, times), is the sum of the
    trials' RT densities. An axis of length 2 is the upper bound, then the lower.
    """

    anchor_drift: Floats | None
    final_drift: Floats
    probability: Floats
    mean_rt: Floats
    p_contaminant: Floats
    density_sum: Floats


def predict_trials(
    fit: DiffusionFit,
    trials: Trials,
    anchor: Floats | None,
    assumptions: Assumptions,
    density_times: Floats,
) -> TrialPredictions:
    is_answered = trials.choice != 0
    trial_types, type_indices, type_counts = np.unique(
        trials.attributes[is_answered], axis=0, return_inverse=True, return_counts=True
    )
    process, contaminant = fit.process, assumptions.contaminant
    contaminant_density = contaminant / (2 * fit.window)
    final_drift = trial_types @ fit.weights
    initial_drift = final_drift if anchor is None else trial_types @ anchor
    decision_times = density_times - process.non_decision_time
    max_decision_time = (assumptions.deadline or math.inf) - process.non_decision_time
    probabilities, mean_rts, density_sum = [], [], np.zeros((2, len(density_times)))
    for start in range(0, len(trial_types), _TRIAL_TYPE_CHUNK_SIZE):
        chunk = slice(start, start + _TRIAL_TYPE_CHUNK_SIZE)
        outcomes = compute_outcomes(
            process, initial_drift[chunk], final_drift[chunk], max_decision_time
        )
        p_diffusion = (1 - contaminant) * outcomes.probability
        p_response = np.maximum(p_diffusion + contaminant / 2, 1e-300)
        diffusion_rt = outcomes.mean_time + process.non_decision_time
        mean_rts.append((p_diffusion * diffusion_rt + contaminant * fit.window / 4) / p_response)
        probabilities.append(p_response / p_response.sum(axis=0))
        density = (1 - contaminant) * compute_density(
            process, initial_drift[chunk, None], final_drift[chunk, None], _SIDES, decision_times
        )
        density = np.where(decision_times <= max_decision_time, density, 0) + np.where(
            density_times <= fit.window, contaminant_density, 0
        )
        density_sum += type_counts[chunk] / p_response.sum(axis=0) @ density
    observed_density = contaminant_density + (1 - contaminant) * compute_density(
        process,
        initial_drift[type_indices],
        final_drift[type_indices],
        trials.choice[is_answered],
        trials.rt[is_answered] - process.non_decision_time,
    )
    return TrialPredictions(
        anchor_drift=None if anchor is None else initial_drift[type_indices],
        final_drift=final_drift[type_indices],
        probability=np.hstack(probabilities)[:, type_indices],
        mean_rt=np.hstack(mean_rts)[:, type_indices],
        p_contaminant=contaminant_density / np.maximum(observed_density, 1e-300),
        density_sum=density_sum,
    )


def compute_density_times(bin_edges: Floats) -> Floats:
    """Return the RTs (s) at which densities are plotted over a histogram with `bin_edges`."""
    return np.linspace(0, bin_edges[-1], 2 * len(bin_edges))
