"""Report parts that the prediction and alignment analyses share."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from tradeoff.analysis.report.calibration import build_worst_and_best_figures
from tradeoff.analysis.report.comparison import build_model_comparison
from tradeoff.analysis.report.parts import (
    COLOURS,
    Figure,
    Part,
    Table,
    Text,
    build_axis_layout,
    format_caption,
    format_cell,
    format_mean_sd,
)
from tradeoff.analysis.social.prediction.samples import BlockSample
from tradeoff.models.arrays import Floats

_LEARNING_CURVE_BIN_COUNT = 8
_QUANTITY_DESCRIPTIONS = {
    "log_alpha": "own log alpha in Decision 1",
    "log_beta": "own log beta",
    "assumed_log_alpha": "log alpha expected of the Other",
    "log_variance_alpha": "log variance of that belief",
    "assumed_log_beta": "log beta expected of the Other",
    "log_variance_beta": "log variance of that belief",
    "phi": "log temperature of the guesses",
    "bias": "log odds of guessing low",
    "consensus_weight": "share of the own value in the assumed one",
    "learning_rate": "share of what is learned that is adopted",
    "shift": "change of own log alpha after the first Other",
    "l1": "log sigma_e",
    "l2": "log (sigma_g / sigma_e)",
    "l3": "log (omega_g / sigma_e)",
    "l4": "gamma_g",
}


def sum_log_evidence(rows: pl.DataFrame, model_names: Sequence[str]) -> Floats:
    """Return the log evidence (-BIC / 2 for `ml`), with shape (participants, models).

    The sum is over the blocks and phases in which the participant has a fit of every model. It is
    NaN if there is no such phase.
    """
    score = pl.col("log_evidence") if "log_evidence" in rows.columns else pl.lit(None, pl.Float64)
    scores = (
        rows.with_columns(score=-pl.col("bic") / 2 if "bic" in rows.columns else score)
        .pivot("model", index=["participant", "block", "phase"], values="score")
        .select("participant", *model_names)
    )
    totals = scores.drop_nulls(model_names).group_by("participant").agg(pl.col(model_names).sum())
    participants = scores.select("participant").unique(maintain_order=True)
    joined = participants.join(totals, on="participant", how="left", maintain_order="left")
    return joined.select(model_names).to_numpy().astype(float)


def compare_fitted_models(
    rows: pl.DataFrame, model_names: Sequence[str], label: str
) -> tuple[dict[str, Any], list[Part]]:
    """Compare those of `model_names` that have a successful fit in `rows`."""
    fitted_models = set(rows.filter(pl.col("status") != "failed")["model"])
    model_names = [name for name in model_names if name in fitted_models]
    if len(model_names) < 2:
        return {}, []
    summary, parts = build_model_comparison(model_names, sum_log_evidence(rows, model_names), label)
    if parts and "bic" in rows.columns:
        parts.insert(1, Text("The evidence here is approximated by minus half the BIC."))
    return summary, parts


def build_fit_parts(
    rows: pl.DataFrame, trials: pl.DataFrame, comparison: Mapping[str, Any], label: str
) -> list[Part]:
    """Return the table of fits, then the estimates and calibration figures of the best model.

    If `comparison` is empty, the first model that has a successful fit is used.
    """
    successes_first = rows.sort(pl.col("status") == "failed", maintain_order=True)
    model = str(comparison.get("best", successes_first["model"][0]))
    return [
        build_fit_table(rows, label),
        *_build_estimate_table(rows, model, label),
        *_build_calibration_figures(trials, model, label),
    ]


def build_fit_table(rows: pl.DataFrame, label: str) -> Table:
    """Tabulate each model's goodness of fit and convergence diagnostics."""
    table_rows = []
    for (model,), model_rows in rows.group_by("model", maintain_order=True):
        fits = model_rows.filter(pl.col("status") != "failed")
        row: dict[str, Any] = {"Model": model, "People fitted": len(fits)}
        if len(fits):
            column, header = (
                ("bic", "BIC") if "bic" in fits.columns else ("log_evidence", "Log evidence")
            )
            row[header] = format_mean_sd(fits[column].to_numpy())
            row["Balanced accuracy (%)"] = format_mean_sd(
                100 * fits["balanced_accuracy"].to_numpy()
            )
            row["People with an accuracy"] = fits["balanced_accuracy"].is_finite().sum()
            row["Converged"] = fits["converged"].sum()
            if "evidence_error" in fits.columns:
                row["Largest error of the evidence"] = fits["evidence_error"].max()
        table_rows.append(row)
    empty_row = dict.fromkeys(header for row in table_rows for header in row)
    note = (
        "Mean (SD) across people. Evidence and its standard error are in nats. Someone whose "
        "answers are all alike has no balanced accuracy."
    )
    caption = format_caption("Fit of each model", label)
    return Table(caption, [empty_row | row for row in table_rows], note)


def _build_estimate_table(rows: pl.DataFrame, model: str, label: str) -> list[Part]:
    fits = rows.filter(pl.col("model") == model, pl.col("status") != "failed")
    table_rows = [
        {
            "Quantity": name,
            "Meaning": description,
            "Mean (SD) across people": format_mean_sd(fits[name].to_numpy()),
            "Median uncertainty (SD)": fits[f"{name}_sd"].median(),
        }
        for name, description in _QUANTITY_DESCRIPTIONS.items()
        if name in fits.columns and fits[name].count()
    ]
    note = "A parameter's prior has SD 1, so an uncertainty near 1 means the data say little of it."
    caption = format_caption(f"Estimates of {model}", label)
    return [Table(caption, table_rows, "" if "bic" in rows.columns else note)] if table_rows else []


def _build_calibration_figures(trials: pl.DataFrame, model: str, label: str) -> list[Figure]:
    """Plot the worst and the best fit of `model`, as in the paper's Figures A3 and A4."""
    answered_trials = trials.filter(pl.col("model") == model).drop_nulls(["choice", "p_low"])
    by_participant = {
        str(participant): (group["p_low"].to_numpy(), (group["choice"] == "low").to_numpy())
        for (participant,), group in answered_trials.group_by("participant", maintain_order=True)
    }
    return build_worst_and_best_figures(", ".join(filter(None, (model, label))), by_participant)


def build_learning_curve(trials: pl.DataFrame, label: str) -> list[Figure]:
    """Plot the observed and predicted accuracy of the guesses over the trials of one phase."""
    p_correct = pl.when(other_choice="low").then("p_low").otherwise(1 - pl.col("p_low"))
    guesses = trials.with_columns(
        trial_number=pl.int_range(1, pl.len() + 1).over("participant", "model")
    ).drop_nulls(["choice", "p_low"])
    trial_number = pl.col("trial_number")
    curves = (
        guesses.group_by(
            "model", bin_index=(trial_number - 1) * _LEARNING_CURVE_BIN_COUNT // trial_number.max()
        )
        .agg(
            trial_number.mean(),
            predicted=p_correct.mean(),
            observed=(pl.col("choice") == pl.col("other_choice")).mean(),
        )
        .sort("bin_index")
    )
    traces: list[dict[str, Any]] = []
    for model, colour in zip(guesses["model"].unique(maintain_order=True), COLOURS, strict=False):
        curve = curves.filter(model=model)
        x = curve["trial_number"].to_numpy().round(1)
        observed, predicted = (
            curve[name].to_numpy().round(3) for name in ("observed", "predicted")
        )
        if not traces:
            markers = {"x": x, "y": observed, "marker": {"color": "#1f2933"}}
            traces.append(markers | {"name": "observed", "mode": "markers"})
        traces.append(
            {"x": x, "y": predicted, "line": {"color": colour}, "name": model, "mode": "lines"}
        )
    layout = build_axis_layout("Trial", "Share of right guesses")
    return [Figure(format_caption("Learning", label), traces, layout)] if traces else []


def summarize_assumptions(sample: BlockSample) -> dict[str, Any]:
    """Return the assumptions of a block's fits, for result.json."""
    return {
        "block": sample.name,
        "cost_type": sample.block.cost_type,
        "utility": sample.model.utility.name,
        "lapse": sample.lapse,
        "centre": sample.centre,
        "others": "estimated" if sample.recorded_log_alphas is None else "stated",
    }


def describe_assumptions(sample: BlockSample) -> Text:
    """Return the assumptions of a block's fits, for the report."""
    source = "estimated from their choices" if sample.recorded_log_alphas is None else "the file's"
    return Text(
        f"The utility is {sample.model.utility.name}, with a lapse rate of {sample.lapse:g}. The "
        f"priors are centred on log alpha {format_cell(sample.centre.log_alpha)} and log beta "
        f"{format_cell(sample.centre.log_beta)}. The Others' log alphas are {source}."
    )


def concatenate_tables(tables: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Concatenate `tables`, whose columns may differ, and replace NaN with null."""
    return pl.concat(tables, how="diagonal_relaxed").fill_nan(None)
