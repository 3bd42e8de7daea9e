"""Fit each model to each participant's guesses in each prediction phase."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from tradeoff.analysis.execution.batch import Batch, Failure
from tradeoff.analysis.social.prediction.outcomes import (
    FitOutcomes,
    SocialFitOutcome,
    build_belief_columns,
    build_fit_columns,
    build_guess_columns,
    list_fit_flags,
    list_guess_flags,
)
from tradeoff.analysis.social.prediction.phases import PredictionPhaseData
from tradeoff.analysis.social.prediction.samples import BlockSample
from tradeoff.analysis.social.prediction.settings import SocialSettings
from tradeoff.models.choice.utilities import UTILITIES
from tradeoff.models.inference.fitting import SamplingEngine
from tradeoff.models.social.prediction import (
    FictitiousPlayModel,
    GuessModel,
    LearnerModel,
    RandomModel,
    SelfPreferenceModel,
    build_belief,
)


@dataclass(frozen=True, eq=False)
class _GuessFitTask:
    model: GuessModel
    phase: PredictionPhaseData
    settings: SocialSettings


def fit_guesses(
    sample: BlockSample, model_names: Sequence[str], batch: Batch
) -> dict[int, FitOutcomes]:
    """Return the outcomes of each prediction phase, keyed by phase number."""
    utility, lapse, labels = sample.model.utility, sample.lapse, sample.prediction_labels
    linear_centre = (
        sample.estimate_centre("linear", batch)
        if "linear_learner" in model_names
        else sample.centre
    )

    def build_task(participant: str, phase_number: int, model_name: str) -> _GuessFitTask | Failure:
        if not sample.participants[participant].has_guesses(phase_number):
            return Failure(f"no answered trials with feedback in {labels[phase_number]}")
        phase = sample.participants[participant].prediction_phases[phase_number]
        models: dict[str, GuessModel] = {
            "learner": LearnerModel(phase.predictions, lapse, utility, sample.centre),
            "linear_learner": LearnerModel(
                phase.predictions, lapse, UTILITIES["linear"], linear_centre
            ),
            "random": RandomModel(phase.predictions, lapse),
            "fictitious_play": FictitiousPlayModel(phase.predictions, lapse),
        }
        if estimate := sample.decision_estimates.get((participant, phase_number)):
            models["self_preference"] = SelfPreferenceModel(
                phase.predictions, lapse, utility, estimate.mean
            )
        if model_name not in models:
            return Failure(f"no own choices in the decision phase before {phase.label}")
        return _GuessFitTask(models[model_name], phase, sample.settings)

    keys = product(sample.participants, labels, model_names)
    tasks = {(sample.name, *key): build_task(*key) for key in keys}
    suffix = f" ({sample.name})" if sample.name else ""
    outcomes = batch.map(
        f"Fitting guesses{suffix}", _fit_phase, tasks, seed_label=f"Fitting guesses{suffix}"
    )
    return {
        phase_number: {
            (participant, model_name): outcomes[sample.name, participant, phase_number, model_name]
            for participant, model_name in product(sample.participants, model_names)
        }
        for phase_number in labels
    }


def _fit_phase(
    task: _GuessFitTask | Failure, rng: np.random.Generator
) -> SocialFitOutcome | Failure:
    if isinstance(task, Failure):
        return task
    # A learner caches about 1 MB of tables. Fit a copy, so that `task` does not retain them.
    model, phase, predictions = replace(task.model), task.phase, task.phase.predictions
    fit = SamplingEngine(model, rng, task.settings.evidence_error).fit(task.settings.method)
    p_low = model.compute_p_low(fit.predictive_particles.theta).mean(axis=1)
    trial_columns = build_guess_columns(phase, p_low)
    if isinstance(model, LearnerModel):
        belief = build_belief(model.unpack_parameters(fit.predictive_particles.theta))
        trial_columns |= build_belief_columns(phase, model.learner.compute_trace(belief))
    is_correct = (predictions.guessed_low == predictions.other.chose_low)[predictions.answered]
    columns = {"missed": phase.missed_count, "share_correct": float(is_correct.mean())}
    columns |= build_fit_columns(model, fit, p_low, {})
    flags = list_guess_flags(phase) + list_fit_flags(fit)
    return SocialFitOutcome(columns, flags, phase.row_indices, trial_columns)
