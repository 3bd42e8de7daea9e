"""Model recovery: how often the generating model is selected, on the observed trial designs."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from itertools import cycle, islice
from typing import Any

import numpy as np

from tradeoff.analysis.diffusion.comparison import CRITERIA
from tradeoff.analysis.diffusion.participant_fits import FitGroup, ParticipantFit
from tradeoff.analysis.diffusion.settings import DiffusionSettings
from tradeoff.analysis.diffusion.shift_figures import RATE, SWITCH_TIME
from tradeoff.analysis.execution.batch import Batch, Failure
from tradeoff.analysis.report.parts import Part, Section, Table, Text, format_caption, format_cell
from tradeoff.models.arrays import Floats
from tradeoff.models.diffusion.fit import DiffusionFit, fit_models
from tradeoff.models.diffusion.parameters import SHIFT_PARAMETERS, Assumptions, Process
from tradeoff.models.diffusion.simulation import sample_trials

_TITLE = "Would the true model be found?"
_DEFAULT_SHIFT = {"switch_time": SWITCH_TIME, "rate": RATE}


@dataclass(frozen=True, eq=False)
class _RecoveryTask:
    """One participant to simulate on the trials in `attributes`, and the `models` to fit."""

    attributes: Floats
    anchor: Floats
    weights: Floats
    process: Process
    assumptions: Assumptions
    models: tuple[int, ...]


def check_recovery(
    groups: Sequence[FitGroup], assumptions: Assumptions, settings: DiffusionSettings, batch: Batch
) -> tuple[dict[str, Any], Section]:
    """Simulate and refit `settings.recovery` participants per group and generating model."""
    compared_groups = [group for group in groups if len(group.models) > 1 and group.complete_fits]
    if not settings.recovery or not compared_groups:
        advice = (
            "This was not checked. A shift can be real and still lose to Model 0, so before "
            "reading the comparison as evidence against one, fit again with recovery=40. That "
            "simulates 40 people from each model on these trials and counts which model wins."
        )
        return {}, Section(_TITLE, [Text(advice)] if compared_groups else [])
    summary: dict[str, Any] = {}
    text = (
        "People were simulated from each model on the participants' own trials, with their "
        "anchors, weights, bounds and non-decision times. Unless set, the switch time and rate "
        "are the medians of those that the data identify, or else Figure S1's."
    )
    parts: list[Part] = [Text(text)]
    for group in compared_groups:
        shifts = {model: _select_shift(group, model, settings) for model in group.models}
        participants = list(islice(cycle(group.complete_fits.values()), settings.recovery))
        tasks = {
            (group.name, model, index): _build_task(
                participant, model, shift, assumptions, group.models
            )
            for model, shift in shifts.items()
            for index, participant in enumerate(participants)
        }
        outcomes = batch.map(
            f"Checking recovery {group.name}".strip(),
            _simulate_and_fit,
            tasks,
            seed_label=f"Checking recovery {group.name}".strip(),
        )
        summary[group.name] = {}
        for model, shift in shifts.items():
            refits = [
                fits
                for (_, true_model, _), fits in outcomes.items()
                if true_model == model and not isinstance(fits, Failure)
            ]
            counts = {criterion: _count_best_models(refits, criterion) for criterion in CRITERIA}
            summary[group.name][str(model)] = {**shift, "people": len(refits), **counts}
        parts.append(_build_confusion_table(group.name, summary[group.name]))
    return summary, Section(_TITLE, parts)


def _select_shift(group: FitGroup, model: int, settings: DiffusionSettings) -> dict[str, float]:
    """Return each shift parameter's setting, else its median identified estimate or default."""
    fits = [participant.fits[model] for participant in group.complete_fits.values()]
    overrides = {"switch_time": settings.recovery_switch_time, "rate": settings.recovery_rate}
    shift = {}
    for name in SHIFT_PARAMETERS[model]:
        estimates = [asdict(fit.process)[name] for fit in fits if name not in fit.unidentified]
        shift[name] = overrides[name] or (
            float(np.median(estimates)) if estimates else _DEFAULT_SHIFT[name]
        )
    return shift


def _build_task(
    participant: ParticipantFit,
    model: int,
    shift: dict[str, float],
    assumptions: Assumptions,
    models: tuple[int, ...],
) -> _RecoveryTask:
    # The weights of a fit with an unidentified parameter are arbitrary, so use Model 0's.
    fit = participant.fits[0 if participant.fits[model].unidentified else model]
    process = replace(
        fit.process, switch_time=shift.get("switch_time", 0.0), rate=shift.get("rate", math.inf)
    )
    attributes, anchor = participant.trials.attributes, np.asarray(participant.anchor)
    return _RecoveryTask(attributes, anchor, fit.weights, process, assumptions, models)


def _simulate_and_fit(task: _RecoveryTask, rng: np.random.Generator) -> dict[int, DiffusionFit]:
    trials = sample_trials(
        task.attributes, task.anchor, task.weights, task.process, task.assumptions, rng
    )
    return fit_models(trials, task.assumptions, task.anchor, task.models)


def _count_best_models(refits: Sequence[dict[int, DiffusionFit]], criterion: str) -> dict[str, int]:
    """Count, per model, the simulated participants for whom it has the lowest `criterion`."""
    best_models = [min(fits, key=lambda model: fits[model].criteria[criterion]) for fits in refits]
    return {str(model): best_models.count(model) for model in refits[0]} if refits else {}


def _build_confusion_table(condition: str, by_true_model: dict[str, Any]) -> Table:
    rows = [
        {
            "True model": true_model,
            "By": criterion.upper(),
            **{
                f"Found {model}": f"{count / summary['people']:.0%}"
                for model, count in summary[criterion].items()
            },
            "T (s)": format_cell(summary.get("switch_time")),
            "r (/s)": format_cell(summary.get("rate")),
            "People": summary["people"],
        }
        for criterion in CRITERIA
        for true_model, summary in by_true_model.items()
    ]
    return Table(format_caption("Model recovery", condition), rows)
