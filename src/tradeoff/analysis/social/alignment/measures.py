"""Measures of false consensus and influence, per participant and for the group."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
from scipy.special import logsumexp, softmax

from tradeoff.analysis.execution.batch import Failure
from tradeoff.analysis.report.parts import (
    Part,
    Table,
    Text,
    format_caption,
    format_mean_sd,
    format_probability,
)
from tradeoff.analysis.results.result import build_dataframe
from tradeoff.analysis.social.prediction.effects import (
    build_scatter_plot,
    format_effect,
    format_untested_reason,
    format_verdict,
    get_assumed_log_alphas,
    serialize_effect,
)
from tradeoff.analysis.social.prediction.outcomes import FitOutcomes, SocialFitOutcome
from tradeoff.analysis.social.prediction.report import sum_log_evidence
from tradeoff.analysis.social.prediction.samples import BlockSample
from tradeoff.models.alignment import ALIGNMENT_MODELS
from tradeoff.models.errors import InputError
from tradeoff.models.influence import influence
from tradeoff.models.population.comparison import compare_models

# For each bias, a mask of the `ALIGNMENT_MODELS` that include it.
_BIAS_MASKS = {
    "false_consensus": np.array([variant.false_consensus for variant in ALIGNMENT_MODELS.values()]),
    "influence": np.array([variant.influence for variant in ALIGNMENT_MODELS.values()]),
}


def build_measures_table(
    sample: BlockSample, guess_outcomes: Mapping[int, FitOutcomes], alignment_outcomes: FitOutcomes
) -> pl.DataFrame:
    """Return one row per participant and Other, from single-phase estimates of log alpha."""
    rows = []
    assumed_log_alphas = {
        number: get_assumed_log_alphas(guess_outcomes[number]) for number in guess_outcomes
    }
    for participant, phases in sample.participants.items():
        bias_probabilities = _compute_bias_probabilities(
            [alignment_outcomes.get((participant, model)) for model in ALIGNMENT_MODELS]
        )
        for phase_number, phase in sample.prediction_labels.items():
            (before, before_sd), (after, after_sd) = (
                (estimate.mean[0], estimate.sd[0])
                if (estimate := sample.decision_estimates.get((participant, number)))
                else (np.nan, np.nan)
                for number in (phase_number, phase_number + 1)
            )
            other_log_alpha = sample.other_log_alphas.get((participant, phase_number), np.nan)
            rows.append(
                {
                    "participant": participant,
                    "block": sample.name,
                    "phase": phase,
                    "condition": phases.condition,
                    "own_before": before,
                    "own_before_sd": before_sd,
                    "own_after": after,
                    "own_after_sd": after_sd,
                    "other_log_alpha": other_log_alpha,
                    "assumed_log_alpha": assumed_log_alphas[phase_number].get(participant, np.nan),
                    "mismatch": other_log_alpha - before,
                    "change": after - before,
                    "change_sd": np.hypot(before_sd, after_sd),
                    **bias_probabilities,
                }
            )
    return build_dataframe(rows).fill_nan(None)


def summarize_influence(
    sample: BlockSample, phase_number: int, exceedance: float | None
) -> tuple[dict[str, Any], list[Part]]:
    """Regress log alpha after one prediction phase on the Other's, given the earlier estimates."""
    label, estimates = sample.format_label(phase_number), sample.decision_estimates
    decision_numbers = range(1, phase_number + 2)
    participants = [
        participant
        for participant in sample.participants
        if (participant, phase_number) in sample.other_log_alphas
        and all((participant, number) in estimates for number in decision_numbers)
    ]
    *before, after = np.array(
        [
            [estimates[participant, number].mean[0] for participant in participants]
            for number in decision_numbers
        ]
    )
    keys = [(participant, phase_number) for participant in participants]
    before_sd = np.array([estimates[key].sd[0] for key in keys])
    other_log_alphas = np.array([sample.other_log_alphas[key] for key in keys])
    try:
        effect = influence(np.array(before), before_sd, after, other_log_alphas)
    except InputError as error:
        reason = format_untested_reason("influence", label, error, exceedance)
        return {"not_tested": str(error)}, [Text(reason)]
    text = (
        f"{format_verdict('influence', label, effect, exceedance)} With their earlier values held "
        f"fixed, the slope of people's later log alpha on the Other's is {format_effect(effect)}."
    )
    if phase_number > 1:
        text += " An earlier Other's pull, if it fades or grows, adds to this weight."
    # A partial regression plot: both axes are residuals of a regression on `before`.
    covariates = np.vstack([np.ones(len(participants)), *before]).T
    variables = np.array([other_log_alphas, after]).T
    x, y = (variables - covariates @ np.linalg.lstsq(covariates, variables)[0]).T
    figure = build_scatter_plot(
        f"Influence, with the earlier own value taken out of both axes ({label})",
        participants,
        {"The Other's log alpha": x, "Own log alpha afterwards": y},
        effect.weight,
    )
    return serialize_effect(effect), [Text(text), figure]


def build_change_table(measures: pl.DataFrame, label: str) -> Table:
    """Tabulate the mean `change` by phase, condition and direction of `mismatch`."""
    direction_column = (
        pl.when(pl.col("mismatch").abs() < 0.5)
        .then(pl.lit("similar"))
        .when(pl.col("mismatch") > 0)
        .then(pl.lit("more averse to the cost"))
        .otherwise(pl.lit("less averse to the cost"))
        .alias("direction")
    )
    keys = ("phase", "condition", "direction")
    measures = measures.drop_nulls(["mismatch", "change"]).with_columns(direction_column).sort(keys)
    rows = [
        {
            "Phase": phase,
            **({"Condition": condition} if (measures["condition"] != "").any() else {}),
            "The Other was": direction,
            "People": len(group),
            "Mismatch": format_mean_sd(group["mismatch"].to_numpy()),
            "Change": format_mean_sd(group["change"].to_numpy()),
        }
        for (phase, condition, direction), group in measures.group_by(keys, maintain_order=True)
    ]
    note = (
        "Mean (SD) in log alpha; a similar Other is within 0.5. Mismatch and change share the "
        "error of the earlier estimate, so this table describes the data and tests nothing."
    )
    return Table(format_caption("Change of own value", label), rows, note)


def compare_families(rows: pl.DataFrame, label: str) -> tuple[dict[str, Any], list[Part]]:
    """For each bias, compare the two models that include it with the two that do not."""
    if not set(ALIGNMENT_MODELS) <= set(rows["model"]):
        return {}, []
    log_evidence = sum_log_evidence(rows, list(ALIGNMENT_MODELS))
    if not len(log_evidence := log_evidence[np.isfinite(log_evidence).all(axis=1)]):
        return {}, []
    summary, table_rows = {}, []
    for bias, has_bias in _BIAS_MASKS.items():
        by_family = [logsumexp(log_evidence[:, mask], axis=1) for mask in (has_bias, ~has_bias)]
        comparison = compare_models(np.array(by_family).T)
        frequency, exceedance = comparison.frequency[0], comparison.protected_exceedance[0]
        summary[bias] = {"frequency": frequency, "protected_exceedance": exceedance}
        table_rows.append(
            {
                "Bias": bias.replace("_", " "),
                "Share of people": format_probability(frequency),
                "Protected exceedance": format_probability(exceedance),
            }
        )
    note = (
        "False consensus is m2 and m4 against m1 and m3. Influence is m3 and m4 against m1 and m2."
    )
    return summary, [Table(format_caption("Each bias alone", label), table_rows, note)]


def find_bias_exceedance(summary: Mapping[str, Any], bias: str) -> float | None:
    """Return the protected exceedance of the models with `bias`, from a block's `summary`.

    If fewer than four models were compared, it is the sum over those that include `bias`, or None
    if all or none of them do.
    """
    if family := summary["families"].get(bias):
        return float(family["protected_exceedance"])
    models = summary["comparison"].get("models", {})
    has_bias = dict(zip(ALIGNMENT_MODELS, _BIAS_MASKS[bias], strict=True))
    biased_models = [name for name in models if has_bias[name]]
    if not 0 < len(biased_models) < len(models):
        return None
    return float(sum(models[name]["protected_exceedance"] for name in biased_models))


def _compute_bias_probabilities(
    outcomes: Sequence[SocialFitOutcome | Failure | None],
) -> dict[str, float]:
    """Return one participant's posterior probability of each bias, for a uniform model prior."""
    log_evidence = [
        outcome.columns["log_evidence"] if isinstance(outcome, SocialFitOutcome) else np.nan
        for outcome in outcomes
    ]
    return {f"p_{bias}": float(softmax(log_evidence) @ mask) for bias, mask in _BIAS_MASKS.items()}
