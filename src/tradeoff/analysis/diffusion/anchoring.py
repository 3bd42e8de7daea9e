"""Fit a design: the anchor condition first, then the other conditions from its weights."""

from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from tradeoff.analysis.diffusion.design import DiffusionDesign
from tradeoff.analysis.diffusion.participant_fits import FitGroup, ParticipantFit
from tradeoff.analysis.diffusion.trial_predictions import predict_trials
from tradeoff.analysis.execution.batch import Batch, Failure
from tradeoff.models.arrays import Floats
from tradeoff.models.diffusion.fit import fit_models
from tradeoff.models.diffusion.parameters import Assumptions, Trials

# A non-zero intercept is detectable in far fewer fits than this, so larger data are subsampled.
_MAX_INTERCEPT_TEST_FITS = 200


@dataclass(frozen=True, eq=False)
class _ConditionFitTask:
    trials: Trials
    assumptions: Assumptions
    anchor: Floats | None
    models: tuple[int, ...]
    terms: list[str]
    density_times: Floats
    anchor_flags: list[str]


def compute_intercept_gain(design: DiffusionDesign, batch: Batch) -> float:
    """Return the decrease in Model 0's BIC from adding an intercept.

    The decrease is summed over at most `_MAX_INTERCEPT_TEST_FITS` (participant, condition) pairs.
    """
    partitions = design.rows.partition_by("participant", "condition", as_dict=True)
    keys = sorted(partitions)[:: len(partitions) // _MAX_INTERCEPT_TEST_FITS + 1]
    with_intercept = replace(design, has_intercept=True)
    tasks = {
        key: (with_intercept.build_trials(partitions[key]), design.assumptions) for key in keys
    }
    gains = batch.map("Testing for an intercept", _compute_bic_decrease, tasks).values()
    return sum(gain for gain in gains if not isinstance(gain, Failure))


def fit_conditions(design: DiffusionDesign, density_times: Floats, batch: Batch) -> list[FitGroup]:
    """Return one group per condition, with RT densities evaluated at `density_times` (s)."""
    partitions = design.rows.partition_by("condition", "participant", as_dict=True)
    anchor_condition = design.anchor_condition
    outcomes: dict[tuple[str, str], ParticipantFit | Failure] = {}

    def build_task(condition: str, participant: str) -> _ConditionFitTask:
        anchor, anchor_flags = design.fixed_anchor_weights, []
        if anchor_condition is not None and isinstance(
            anchor_fit := outcomes.get((anchor_condition, participant)), ParticipantFit
        ):
            anchor = np.zeros(len(design.terms))
            anchor[design.get_term_mask(anchor_condition)] = anchor_fit.fits[0].weights
            if anchor_fit.fits[0].flags:
                anchor_flags = ["the fit of their own weights is flagged"]
        return _ConditionFitTask(
            trials=design.build_trials(partitions[condition, participant]),
            assumptions=design.assumptions,
            anchor=anchor,
            models=(0,) if anchor is None else tuple(sorted({0, *design.models})),
            terms=list(compress(design.terms, design.get_term_mask(condition))),
            density_times=density_times,
            anchor_flags=anchor_flags,
        )

    if tasks := {key: build_task(*key) for key in partitions if key[0] == anchor_condition}:
        outcomes |= batch.map("Fitting own weights", _fit_participant, tasks)
    if tasks := {key: build_task(*key) for key in partitions if key[0] != anchor_condition}:
        outcomes |= batch.map("Fitting", _fit_participant, tasks)
    return [
        FitGroup.from_partitions(
            condition,
            (0,) if condition == anchor_condition else design.models,
            partitions,
            outcomes,
        )
        for condition in design.conditions
    ]


def _compute_bic_decrease(task: tuple[Trials, Assumptions], _: np.random.Generator) -> float:
    with_intercept, assumptions = task
    without_intercept = replace(with_intercept, attributes=with_intercept.attributes[:, :-1])
    reduced_bic, full_bic = (
        fit_models(trials, assumptions, models=[0])[0].criteria["bic"]
        for trials in (without_intercept, with_intercept)
    )
    return reduced_bic - full_bic


def _fit_participant(task: _ConditionFitTask, _: np.random.Generator) -> ParticipantFit:
    fits = fit_models(task.trials, task.assumptions, task.anchor, task.models)
    # A model that does not improve on a nested one has the same `process`, so predict it once.
    distinct_fits = {fit.process: fit for fit in fits.values()}
    by_process = {
        process: predict_trials(fit, task.trials, task.anchor, task.assumptions, task.density_times)
        for process, fit in distinct_fits.items()
    }
    predictions = {model: by_process[fit.process] for model, fit in fits.items()}
    return ParticipantFit(
        task.trials, task.anchor, task.terms, fits, predictions, task.anchor_flags
    )
