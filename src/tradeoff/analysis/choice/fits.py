"""Fit each participant, phase and condition of a block, and build the result tables."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from tradeoff.analysis.choice.estimates import FitUnit, build_estimate_rows, select_model_fits
from tradeoff.analysis.choice.participant_fit import (
    ChoiceFit,
    ChoiceFitTask,
    ParticipantFits,
    fit_participant,
)
from tradeoff.analysis.choice.table import Block, extract_offers
from tradeoff.analysis.execution.batch import Batch, Failure
from tradeoff.analysis.results.result import build_dataframe
from tradeoff.analysis.tables.unused import INPUT_INDEX
from tradeoff.models.arrays import Floats, Ints
from tradeoff.models.choice.model import ChoiceModel
from tradeoff.models.choice.offers import OFFER_FIELDS, Choices
from tradeoff.models.inference.fitting import Method
from tradeoff.models.inference.particles import WeightedParticles


@dataclass(frozen=True, eq=False)
class BlockFits:
    """`reference_reward` is the median high reward, for which half-value costs are computed.

    `particles_by_unit` has the posteriors of `models[0]`.
    """

    block: Block
    models: tuple[ChoiceModel, ...]
    reference_reward: float
    participants: pl.DataFrame
    trials: pl.DataFrame
    particles_by_unit: dict[FitUnit, WeightedParticles]


def select_decision_phases(block: Block) -> Block:
    """Return `block` without its prediction phases, whose answers are predictions of the Other."""
    is_prediction = pl.col("phase").str.contains("(?i)^predict")
    if "other_choice" in block.rows.columns:
        has_other_choice = pl.col("other_choice").is_not_null().any().over("participant", "phase")
        is_prediction |= has_other_choice & ~pl.col("phase").str.contains("(?i)^decision")
    return replace(
        block,
        rows=block.rows.filter(~is_prediction),
        catch_rows=block.catch_rows.filter(~is_prediction),
    )


def fit_block(
    block: Block, models: tuple[ChoiceModel, ...], method: Method, batch: Batch
) -> BlockFits:
    rows = block.rows
    offers = extract_offers(rows)
    answered = rows["choice"].is_not_null().to_numpy()
    choices = Choices(offers, (rows["choice"] == "low").fill_null(False).to_numpy())
    row_indices = _group_row_indices(rows)
    tasks = {
        unit: ChoiceFitTask(
            models, method, offers[indices], choices[indices[answered[indices]]], answered[indices]
        )
        for unit, indices in row_indices.items()
    }
    stage = f"Fitting {block.name}" if block.name else "Fitting"
    outcomes = batch.map(stage, fit_participant, tasks)
    catch_counts = {
        unit: len(indices) for unit, indices in _group_row_indices(block.catch_rows).items()
    }
    reference_reward = float(np.nanmedian(offers.reward_high))
    participants, trials = [], []
    for model_index, model in enumerate(models):
        fits = select_model_fits(outcomes, model_index)
        estimates = build_estimate_rows(block, model, fits, tasks, catch_counts, reference_reward)
        participants.append(build_dataframe(estimates).fill_nan(None))
        trials.append(_compute_trial_values(block, model, fits, row_indices))
    particles_by_unit = {
        unit: outcome.particles
        for unit, outcome in outcomes.items()
        if isinstance(outcome, ParticipantFits) and outcome.particles
    }
    return BlockFits(
        block,
        models,
        reference_reward,
        pl.concat(participants, how="diagonal_relaxed"),
        pl.concat(trials),
        particles_by_unit,
    )


def _group_row_indices(rows: pl.DataFrame) -> dict[FitUnit, Ints]:
    """Return the row indices of each unit."""
    groups = (
        rows.with_row_index("index").group_by(FitUnit._fields, maintain_order=True).agg("index")
    )
    index_arrays = np.split(
        groups["index"].explode().to_numpy(), groups["index"].list.len().cum_sum().to_list()
    )
    return {
        FitUnit(*key): indices
        for key, indices in zip(groups.drop("index").rows(), index_arrays, strict=False)
    }


def _compute_trial_values(
    block: Block,
    model: ChoiceModel,
    fits: dict[FitUnit, ChoiceFit | Failure],
    row_indices: dict[FitUnit, Ints],
) -> pl.DataFrame:
    """Compute per-trial regressors: option values at the estimate, P(low) and prediction error."""
    rows, offers = block.rows, extract_offers(block.rows)
    theta: Floats = np.full((len(model.parameters), len(rows)), np.nan)
    p_low, trial_numbers = np.full(len(rows), np.nan), np.zeros(len(rows))
    for unit, fit in fits.items():
        indices = row_indices[unit]
        trial_numbers[indices] = np.arange(1, len(indices) + 1)
        if isinstance(fit, ChoiceFit):
            theta[:, indices], p_low[indices] = fit.estimate[:, None], fit.p_low
    with np.errstate(all="ignore"):
        value_low = model.utility.value(offers.reward_low, offers.cost_low, *theta[:-1])
        value_high = model.utility.value(offers.reward_high, offers.cost_high, *theta[:-1])
    trial = rows["trial"] if "trial" in rows.columns else pl.Series(trial_numbers)
    is_integer = (trial == trial.round()).all() and (trial.abs() < 2**53).all()
    chose_low = pl.col("choice") == "low"
    table = rows.select(
        "participant",
        pl.lit(block.name).alias("block"),
        "phase",
        "condition",
        pl.lit(model.utility.name).alias("model"),
        (trial.cast(pl.Int64) if is_integer else trial).alias("trial"),
        *OFFER_FIELDS,
        "choice",
        INPUT_INDEX,
        value_low=value_low,
        value_high=value_high,
        value_difference=value_low - value_high,
        p_low=p_low,
    )
    return table.with_columns(
        value_chosen=pl.when(chose_low).then("value_low").when(~chose_low).then("value_high"),
        prediction_error=chose_low.cast(pl.Float64) - pl.col("p_low"),
    ).fill_nan(None)
