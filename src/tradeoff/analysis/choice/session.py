"""Fit one session from the server's export rows.

These rows need no parsing or validation, so this module avoids Polars, whose import and overhead
would dominate the memory and time of a single-session fit.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tradeoff.analysis.choice.declaration import BlockSpecification
from tradeoff.analysis.choice.estimates import FitUnit, build_estimate_rows, select_model_fits
from tradeoff.analysis.choice.participant_fit import ChoiceFitTask, fit_participant
from tradeoff.analysis.choice.settings import ChoiceSettings
from tradeoff.analysis.execution.batch import Batch
from tradeoff.models.choice.offers import OFFER_FIELDS, Choices, Offers
from tradeoff.models.errors import InputError

_Trial = Mapping[str, Any]


@dataclass(frozen=True, eq=False, kw_only=True)
class _SessionBlock(BlockSpecification):
    trials: Sequence[_Trial]

    @cached_property
    def offers(self) -> Offers:
        offers = _extract_offers(trial for trial in self.trials if not trial["catch"])
        return Offers(np.unique(offers.table, axis=1))


def compute_session_estimates(trials: Iterable[_Trial]) -> list[dict[str, Any]]:
    """Return the participants.csv rows that `fit("choice", ...)` produces for these export rows."""
    trials_by_block = defaultdict(list)
    for trial in trials:
        trials_by_block[trial["block"]].append(trial)
    rows = [row for group_trials in trials_by_block.values() for row in _fit_block(group_trials)]
    if not rows:
        raise InputError("the session has no answered reward/cost choices")
    return rows


def _fit_block(trials: Sequence[_Trial]) -> list[dict[str, Any]]:
    trials_by_unit, catch_counts = defaultdict(list), Counter[FitUnit]()
    for trial in trials:
        unit = FitUnit(trial["participant"], trial["phase"], trial["condition"] or "")
        if trial["catch"]:
            catch_counts[unit] += 1
        elif trial["other_choice"] is None:
            trials_by_unit[unit].append(trial)
    decisions = [trial for group_trials in trials_by_unit.values() for trial in group_trials]
    if not any(trial["choice"] for trial in decisions):
        return []
    first_trial = trials[0]
    block = _SessionBlock(
        name=first_trial["block"],
        cost_type=first_trial["cost_type"],
        declared={column: value for column, value in first_trial.items() if value is not None},
        settings=ChoiceSettings(),
        trials=trials,
    )
    models, tasks = block.list_models(), {}
    for unit, group_trials in trials_by_unit.items():
        answers, offers = (
            np.array([trial["choice"] or "" for trial in group_trials]),
            _extract_offers(group_trials),
        )
        answered = answers != ""
        choices = Choices(offers, answers == "low")[answered]
        tasks[unit] = ChoiceFitTask(models, "exact", offers, choices, answered)
    outcomes = Batch().map("Fitting", fit_participant, tasks)
    reference_reward = float(np.median(_extract_offers(decisions).reward_high))
    return [
        row
        for model_index, model in enumerate(models)
        for row in build_estimate_rows(
            block,
            model,
            select_model_fits(outcomes, model_index),
            tasks,
            catch_counts,
            reference_reward,
        )
    ]


def _extract_offers(trials: Iterable[_Trial]) -> Offers:
    return Offers.from_columns(
        *zip(*([trial[name] for name in OFFER_FIELDS] for trial in trials), strict=True)
    )
