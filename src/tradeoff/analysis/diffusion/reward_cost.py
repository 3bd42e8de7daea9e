"""Model 0 on reward/cost trials, with the utility difference as the drift."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from tradeoff.analysis.choice.settings import UtilitySettings
from tradeoff.analysis.choice.table import Block, extract_offers, split_blocks
from tradeoff.analysis.diffusion.participant_fits import FitGroup, ParticipantFit
from tradeoff.analysis.diffusion.responses import SECONDS, SIDE
from tradeoff.analysis.diffusion.settings import DiffusionSettings
from tradeoff.analysis.diffusion.trial_predictions import predict_trials
from tradeoff.analysis.execution.batch import Batch
from tradeoff.analysis.tables.reading import Dataset
from tradeoff.models.arrays import Floats, Ints
from tradeoff.models.choice.offers import OFFER_FIELDS, Offers
from tradeoff.models.choice.utilities import Utility, get_utility
from tradeoff.models.diffusion.parameters import Assumptions
from tradeoff.models.diffusion.valuation import fit_valuation
from tradeoff.models.errors import InputError

_GROUP_COLUMN = "(group)"
_ITEM_ONLY_SETTINGS = ("family", "attributes", "centre", "anchor", "anchor_condition", "recovery")


@dataclass(frozen=True, eq=False)
class _ValuationTask:
    utility: Utility
    offers: Offers
    choice: Ints
    rt: Floats
    assumptions: Assumptions
    has_intercept: bool
    density_times: Floats


def select_decision_blocks(data: Dataset, settings: DiffusionSettings) -> list[Block]:
    """Validate `settings` for reward/cost trials, and return the blocks with decision trials."""
    if set(settings.models) - {"0"}:
        raise InputError(
            f"models is {','.join(settings.models)}, but reward/cost trials have no anchor, so "
            "only Model 0 fits them",
            "models",
        )
    for name, value in settings:
        if name in _ITEM_ONLY_SETTINGS and value:
            raise InputError(f"{name} does not apply to reward/cost trials; leave it unset", name)
    blocks = split_blocks(data, UtilitySettings(kind="diffusion", cost_type=settings.cost_type))
    if not (decision_blocks := [block for block in blocks if len(select_decision_rows(block))]):
        raise InputError("the data have only prediction trials, and no decision trials", "files")
    return decision_blocks


def select_decision_rows(block: Block) -> pl.DataFrame:
    """Exclude prediction trials: they depend on a changing belief, not on a fixed utility."""
    is_prediction = pl.col("phase").str.to_lowercase().str.starts_with("prediction")
    if "other_choice" in block.rows.columns:
        is_prediction |= pl.col("other_choice").is_not_null()
    return block.rows.filter(~is_prediction).drop_nulls(OFFER_FIELDS)


def get_drift_utility(block: Block, settings: DiffusionSettings) -> Utility:
    utility = get_utility(settings.utility or block.utility, block.cost_type)
    if len(utility.parameters) > 1:
        raise InputError(
            f"utility {utility.name} has {len(utility.parameters)} parameters, but a diffusion "
            "fit needs a utility of one parameter",
            "utility",
        )
    return utility


def fit_phases(
    rows: pl.DataFrame,
    utility: Utility,
    assumptions: Assumptions,
    has_intercept: bool,
    density_times: Floats,
    batch: Batch,
) -> list[FitGroup]:
    """Return one group per phase, split by condition if a participant has several in a phase."""
    group_name = pl.col("phase")
    if rows.select((pl.col("condition").n_unique() > 1).over("participant", "phase").any()).item():
        group_name = pl.concat_str("phase", "condition", separator=", ")
    rows = rows.with_columns(group_name.alias(_GROUP_COLUMN))
    partitions = rows.partition_by(_GROUP_COLUMN, "participant", as_dict=True)
    tasks = {
        key: _ValuationTask(
            utility,
            extract_offers(partition),
            partition[SIDE].to_numpy(),
            partition[SECONDS].to_numpy(),
            assumptions,
            has_intercept,
            density_times,
        )
        for key, partition in partitions.items()
    }
    outcomes = batch.map("Fitting", _fit_participant, tasks)
    return [
        FitGroup.from_partitions(name, (0,), partitions, outcomes)
        for name in rows[_GROUP_COLUMN].unique(maintain_order=True)
    ]


def _fit_participant(task: _ValuationTask, _: np.random.Generator) -> ParticipantFit:
    valuation = fit_valuation(
        task.utility,
        task.offers,
        task.choice,
        task.rt,
        task.assumptions,
        intercept=task.has_intercept,
    )
    fit, trials = valuation.fit, valuation.trials
    return ParticipantFit(
        trials=trials,
        anchor=None,
        terms=["utility", "intercept"] if task.has_intercept else ["utility"],
        fits={0: fit},
        predictions={0: predict_trials(fit, trials, None, task.assumptions, task.density_times)},
        utility_estimates={"log_alpha": (valuation.log_alpha, valuation.log_alpha_interval)},
    )
