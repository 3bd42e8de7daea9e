"""The values that one fit contributes to participants.csv and trials.csv."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from tradeoff.analysis.execution.batch import Failure, build_status_columns
from tradeoff.analysis.results.result import build_dataframe
from tradeoff.analysis.social.prediction.phases import PredictionPhaseData
from tradeoff.analysis.social.prediction.samples import BlockSample
from tradeoff.analysis.tables.unused import INPUT_INDEX
from tradeoff.models.arrays import Floats, Ints
from tradeoff.models.choice.model import compute_probability
from tradeoff.models.choice.offers import OFFER_FIELDS
from tradeoff.models.inference.accuracy import compute_balanced_accuracy
from tradeoff.models.inference.bernoulli_model import BernoulliModel
from tradeoff.models.inference.fitting import ModelFit
from tradeoff.models.social.learner import BeliefTrace

_MIN_GUESSES = 10
_TRIAL_COLUMNS = (
    "participant",
    "block",
    "phase",
    "condition",
    "trial",
    *OFFER_FIELDS,
    "choice",
    "other_choice",
    INPUT_INDEX,
)


@dataclass(frozen=True, eq=False)
class SocialFitOutcome:
    """The output of one successful fit.

    `columns` and `flags` form its row in participants.csv. Each array in `trial_columns` has one
    value for each of `row_indices`, which index the block's table.
    """

    columns: dict[str, Any]
    flags: list[str]
    row_indices: Ints
    trial_columns: dict[str, Floats]


type FitOutcomes = dict[tuple[str, str], SocialFitOutcome | Failure]
"""Keyed by (participant, model name)."""


def build_fit_columns(
    model: BernoulliModel, fit: ModelFit, p_low: Floats, derived: Mapping[str, tuple[float, Floats]]
) -> dict[str, Any]:
    """Return scores, diagnostics and estimates. `derived` adds quantities as (estimate, draws)."""
    columns: dict[str, Any] = {"trials": len(model.answers), **fit.statistics}
    columns["balanced_accuracy"] = compute_balanced_accuracy(p_low, model.answers.chose_low)
    parameters = dict(
        zip(model.parameters, zip(fit.estimate, fit.particles.theta, strict=True), strict=True)
    )
    for name, (estimate, draws) in {**parameters, **derived}.items():
        lower, upper = np.quantile(draws, [0.025, 0.975])
        values = {"": estimate, "_sd": draws.std(), "_lower": lower, "_upper": upper}
        columns |= {name + suffix: float(value) for suffix, value in values.items()}
    return columns


def list_fit_flags(fit: ModelFit) -> list[str]:
    is_at_bound = fit.maximum and fit.maximum.at_bound
    flags = ["an estimate is at the edge of the search"] if is_at_bound else []
    if not fit.statistics["converged"]:
        flags.append("the search did not converge" if fit.maximum else "the evidence is imprecise")
    return flags


def list_guess_flags(phase: PredictionPhaseData) -> list[str]:
    guesses, flags = phase.predictions.guesses.chose_low, []
    if len(guesses) < _MIN_GUESSES:
        flags.append(f"fewer than {_MIN_GUESSES} guesses")
    elif len(set(guesses)) == 1:
        flags.append("always the same guess")
    if phase.no_feedback_count:
        flags.append("guesses without the Other's choice are left out")
    return [f"{flag} in {phase.label}" for flag in flags]


def build_guess_columns(phase: PredictionPhaseData, answered_p_low: Floats) -> dict[str, Floats]:
    """Return P(guess low) for each trial with feedback, with NaN on the missed trials."""
    p_low = np.full(len(phase.row_indices), np.nan)
    p_low[phase.predictions.answered] = answered_p_low
    return {"p_low": p_low}


def build_belief_columns(phase: PredictionPhaseData, trace: BeliefTrace) -> dict[str, Floats]:
    """Return the belief before each feedback and its update, averaged over the particles."""
    mean = trace.mean.mean(axis=-1)
    sd = np.sqrt(trace.covariance[:-1, [0, 1], [0, 1]]).mean(axis=-1)
    p_other_low = compute_probability(trace.logits, 0).mean(axis=-1)
    return {
        "belief_log_alpha": mean[:-1, 0],
        "belief_log_alpha_sd": sd[:, 0],
        "belief_log_beta": mean[:-1, 1],
        "belief_log_beta_sd": sd[:, 1],
        "p_other_low": p_other_low,
        "prediction_error": phase.predictions.other.chose_low - p_other_low,
        "belief_update": np.diff(mean[:, 0]),
    }


def concatenate_columns(tables: Sequence[Mapping[str, Floats]]) -> dict[str, Floats]:
    """Concatenate `tables` column by column, with NaN where a table lacks a column."""
    names = dict.fromkeys(name for table in tables for name in table)
    fillers = [np.full(len(table["p_low"]), np.nan) for table in tables]
    return {
        name: np.concatenate(
            [table.get(name, filler) for table, filler in zip(tables, fillers, strict=True)]
        )
        for name in names
    }


def build_participant_table(sample: BlockSample, phase: str, outcomes: FitOutcomes) -> pl.DataFrame:
    """Return one row of participants.csv for each of `outcomes`."""
    return build_dataframe(
        [
            {
                "participant": participant,
                "block": sample.name,
                "phase": phase,
                "condition": sample.participants[participant].condition,
                "model": model,
                **(
                    build_status_columns(outcome)
                    if isinstance(outcome, Failure)
                    else build_status_columns(outcome.flags) | outcome.columns
                ),
            }
            for (participant, model), outcome in outcomes.items()
        ]
    )


def build_trial_table(sample: BlockSample, outcomes: FitOutcomes) -> pl.DataFrame:
    """Return one row of trials.csv for each trial of each successful fit."""
    fits = {key: fit for key, fit in outcomes.items() if isinstance(fit, SocialFitOutcome)}
    rows = sample.block.rows
    if "trial" not in rows.columns:
        rows = rows.with_columns(trial=pl.int_range(1, pl.len() + 1).over("participant", "phase"))
    elif (rows["trial"] % 1 == 0).all() and (rows["trial"].abs() < 2**53).all():
        rows = rows.with_columns(pl.col("trial").cast(pl.Int64))
    rows = rows.select(_TRIAL_COLUMNS).with_columns(block=pl.lit(sample.name))
    if not fits:
        return rows.clear().with_columns(model=pl.lit(""), p_low=pl.lit(0.0))
    row_indices = [fit.row_indices for fit in fits.values()]
    models = np.repeat([model for _, model in fits], [len(indices) for indices in row_indices])
    columns = concatenate_columns([fit.trial_columns for fit in fits.values()])
    table = rows[np.concatenate(row_indices)].insert_column(4, pl.Series("model", models))
    return table.hstack(pl.DataFrame(columns, nan_to_null=True))
