"""Fit each alignment model jointly to all of a participant's phases in a block."""

from dataclasses import dataclass
from itertools import count, takewhile
from typing import Any

import numpy as np

from tradeoff.analysis.execution.batch import Batch
from tradeoff.analysis.social.prediction.outcomes import (
    FitOutcomes,
    SocialFitOutcome,
    build_belief_columns,
    build_fit_columns,
    build_guess_columns,
    concatenate_columns,
    list_fit_flags,
    list_guess_flags,
)
from tradeoff.analysis.social.prediction.phases import (
    DecisionPhaseData,
    ParticipantPhases,
    PredictionPhaseData,
)
from tradeoff.analysis.social.prediction.samples import BlockSample
from tradeoff.analysis.social.prediction.settings import SocialSettings
from tradeoff.models.alignment import (
    ALIGNMENT_MODELS,
    AlignmentHyperparameters,
    AlignmentModel,
    AlignmentPhases,
)
from tradeoff.models.arrays import Floats
from tradeoff.models.choice.model import ChoiceModel
from tradeoff.models.errors import InputError
from tradeoff.models.inference.accuracy import compute_balanced_accuracy
from tradeoff.models.inference.fitting import ModelFit, SamplingEngine
from tradeoff.models.social.prediction import SampleMeans


@dataclass(frozen=True, eq=False)
class _AlignmentFitTask:
    phases: ParticipantPhases
    model_name: str
    choice_model: ChoiceModel
    centre: SampleMeans
    settings: SocialSettings
    expected_other_count: int


def fit_alignment(sample: BlockSample, batch: Batch) -> FitOutcomes:
    shared_arguments = sample.model, sample.centre, sample.settings, max(sample.prediction_labels)
    tasks = {
        (sample.name, participant, model_name): _AlignmentFitTask(
            phases, model_name, *shared_arguments
        )
        for participant, phases in sample.participants.items()
        for model_name in sample.settings.model_names
    }
    suffix = f" ({sample.name})" if sample.name else ""
    outcomes = batch.map(
        f"Fitting alignment{suffix}",
        _fit_participant,
        tasks,
        seed_label=f"Fitting alignment{suffix}",
    )
    return {key[1:]: outcome for key, outcome in outcomes.items()}


def _fit_participant(task: _AlignmentFitTask, rng: np.random.Generator) -> SocialFitOutcome:
    decision_phases, prediction_phases = _select_complete_phases(task.phases)
    data = AlignmentPhases(
        tuple(phase.choices for phase in decision_phases),
        tuple(phase.predictions for phase in prediction_phases),
    )
    variant, utility = ALIGNMENT_MODELS[task.model_name], task.choice_model.utility
    model = AlignmentModel(variant, data, utility, task.centre, task.choice_model.lapse)
    fit = SamplingEngine(model, rng, task.settings.evidence_error).fit(task.settings.method)
    theta = fit.predictive_particles.theta
    p_low = model.compute_p_low(theta).mean(axis=1)
    # Decision phases have the even indices, and prediction phases the odd ones.
    p_low_by_phase = np.split(p_low, np.cumsum([len(phase) for phase in data.get_answers()])[:-1])

    def build_decision_columns(index: int, log_alpha: Floats) -> dict[str, Floats]:
        offers = decision_phases[index].choices.offers
        return {
            "p_low": p_low_by_phase[2 * index],
            "own_log_alpha": np.full(len(offers), log_alpha.mean()),
            "value_difference": utility.compute_difference(offers, [log_alpha[:, None]]).mean(
                axis=0
            ),
        }

    row_indices = [decision_phases[0].row_indices]
    tables = [build_decision_columns(0, model.unpack_parameters(theta)["log_alpha"])]
    for index, result in enumerate(model.run_prediction_phases(theta)):
        phase, trace = prediction_phases[index], model.learners[index].compute_trace(result.belief)
        tables += [
            build_guess_columns(phase, p_low_by_phase[2 * index + 1])
            | build_belief_columns(phase, trace),
            build_decision_columns(index + 1, result.log_alpha_after),
        ]
        row_indices += [phase.row_indices, decision_phases[index + 1].row_indices]

    columns: dict[str, Any] = {
        "others": len(prediction_phases),
        "missed": sum(phase.missed_count for phase in decision_phases)
        + sum(phase.missed_count for phase in prediction_phases),
        **build_fit_columns(model, fit, p_low, _estimate_bias_measures(model, fit)),
    }
    for start, kind in enumerate(("decisions", "guesses")):
        chose_low = np.concatenate([phase.chose_low for phase in data.get_answers()[start::2]])
        columns[f"balanced_accuracy_{kind}"] = compute_balanced_accuracy(
            np.concatenate(p_low_by_phase[start::2]), chose_low
        )
    flags = _list_phase_flags(decision_phases, prediction_phases, task.expected_other_count)
    return SocialFitOutcome(
        columns,
        flags + list_fit_flags(fit),
        np.concatenate(row_indices),
        concatenate_columns(tables),
    )


def _select_complete_phases(
    phases: ParticipantPhases,
) -> tuple[list[DecisionPhaseData], list[PredictionPhaseData]]:
    """Return the consecutive answered phases from Decision 1 on, ending in a decision phase."""
    decision_phases = phases.decision_phases
    if 1 not in decision_phases:
        raise InputError("no answered trials in the first decision phase")
    if not phases.has_guesses(1):
        raise InputError("no answered trials in the first prediction phase")
    if 2 not in decision_phases:
        raise InputError("no answered trials in the second decision phase")
    numbers = list(
        takewhile(
            lambda number: phases.has_guesses(number) and number + 1 in decision_phases, count(1)
        )
    )
    return (
        [decision_phases[number + 1] for number in (0, *numbers)],
        [phases.prediction_phases[number] for number in numbers],
    )


def _estimate_bias_measures(
    model: AlignmentModel, fit: ModelFit
) -> dict[str, tuple[float, Floats]]:
    """Return (estimate, draws) of each derived measure of false consensus and influence."""

    def compute_measures(theta: Floats) -> dict[str, Floats]:
        parameters, results = model.unpack_parameters(theta), model.run_prediction_phases(theta)
        measures = {}
        if model.variant.false_consensus:
            measures["assumed_log_alpha"] = np.asarray(results[0].belief.log_alpha)
            measures["consensus_weight"] = AlignmentHyperparameters.from_parameters(
                parameters
            ).consensus_weight
        if model.variant.influence:
            measures["learning_rate"] = AlignmentHyperparameters.from_parameters(
                parameters
            ).learning_rate
            log_alphas = [parameters["log_alpha"], *(result.log_alpha_after for result in results)]
            for phase_number, shift in enumerate(np.diff(log_alphas, axis=0), start=1):
                measures[f"shift{phase_number}" if phase_number > 1 else "shift"] = shift
        return measures

    draws = compute_measures(fit.particles.theta)
    estimates = compute_measures(fit.predictive_particles.theta) if fit.maximum else draws
    return {name: (float(estimates[name].mean()), draws[name]) for name in draws}


def _list_phase_flags(
    decision_phases: list[DecisionPhaseData],
    prediction_phases: list[PredictionPhaseData],
    expected_other_count: int,
) -> list[str]:
    flags = [flag for phase in prediction_phases for flag in list_guess_flags(phase)]
    flags += [
        f"always the same choice in {phase.label}"
        for phase in decision_phases
        if len(set(phase.choices.chose_low)) == 1
    ]
    if len(prediction_phases) < expected_other_count:
        flags.append(
            f"fitted up to {decision_phases[-1].label}, as the later phases are incomplete"
        )
    return flags
