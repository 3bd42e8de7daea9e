"""The sections of a choice report."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from tradeoff.analysis.choice.estimates import FitUnit
from tradeoff.analysis.choice.figures import (
    build_discount_figure,
    build_estimates_figure,
    build_group_means_figure,
    format_group_label,
    format_parameter_name,
)
from tradeoff.analysis.choice.fits import BlockFits
from tradeoff.analysis.choice.groups import GroupFits
from tradeoff.analysis.choice.participant_fit import NO_MAXIMUM_FLAG
from tradeoff.analysis.choice.settings import ChoiceSettings
from tradeoff.analysis.report.calibration import build_calibration_figure, label_extreme_ranks
from tradeoff.analysis.report.page import MAX_TABLE_ROWS
from tradeoff.analysis.report.parts import (
    Figure,
    Part,
    Section,
    Table,
    Text,
    format_cell,
    format_mean_sd,
    format_percent,
    format_probability,
)
from tradeoff.analysis.tables.identity import get_natural_sort_key
from tradeoff.models.choice.model import ChoiceModel

_METHOD_DESCRIPTIONS = {
    "exact": "Estimates are posterior means, by quadrature.",
    "laplace": "Estimates are posterior modes, and evidence is the Laplace free energy.",
    "ml": "Estimates maximise the likelihood, and models are compared by minus half their BIC. "
    "Fits whose likelihood has no peak are left out of the means and figures.",
}
_COST_LABELS = {"delay": "Delay", "effort": "Effort", "risk": "Chance of winning nothing"}


def build_overview_section(blocks: Sequence[BlockFits], settings: ChoiceSettings) -> Section:
    """Build Devaine and Daunizeau's Tables A1 and A2: the first model, then its rivals."""
    first_model_rows = [row for fits in blocks for row in _build_mean_rows(fits, fits.models[0])]
    rival_rows = [
        row for fits in blocks for model in fits.models[1:] for row in _build_mean_rows(fits, model)
    ]
    rival_rows.sort(key=lambda row: row["Utility"] != "linear")
    note = "Mean (SD) across participants. Balanced accuracy is 50% for a model that only guesses."
    parts: list[Part] = [
        Text(
            "A larger alpha means more aversion to the cost, and a larger beta more consistent "
            f"choices. Logs are natural. {_METHOD_DESCRIPTIONS[settings.method]}"
        ),
        Table("The first model", first_model_rows, note),
    ]
    if rival_rows:
        note = "Alpha has other units in each utility, so compare them by evidence."
        parts.append(Table("Its rivals", rival_rows, note))
    return Section("Estimates", parts)


def build_block_section(
    fits: BlockFits, hierarchy: GroupFits, comparison: Sequence[Part], settings: ChoiceSettings
) -> Section:
    block, model = fits.block, fits.models[0]
    rows = _select_valid_fits(fits, model)
    unit = settings.cost_unit or ("days" if block.cost_type == "delay" else "")
    cost_label = _COST_LABELS[block.cost_type] + (f" ({unit})" if unit else "")
    answered_count = block.rows["choice"].count()
    counts_text = (
        f"{answered_count:,} answered trials were fitted; "
        f"{len(block.rows) - answered_count:,} missed and "
        f"{len(block.catch_rows):,} catch trials were left out."
    )
    parts: list[Part] = [
        Text(text) for text in (_describe_half_value_cost(fits, rows, unit), counts_text) if text
    ]
    if len(rows):
        parts += [build_discount_figure(fits, rows, cost_label), build_estimates_figure(fits, rows)]
        parts += _build_calibration_figures(fits, rows)
    parts += [*_build_hierarchy_parts(hierarchy, model), *comparison]
    parts += [_build_participant_table(fits, cost_label), _build_model_table(fits, settings.method)]
    has_custom_name = block.name not in ("", block.cost_type)
    title = f"{block.name}: {block.cost_type}" if has_custom_name else block.cost_type.capitalize()
    return Section(f"{title}, {model.utility.name} utility", parts)


def _select_valid_fits(fits: BlockFits, model: ChoiceModel) -> pl.DataFrame:
    return fits.participants.filter(
        pl.col("model") == model.utility.name,
        pl.col("status") != "failed",
        ~pl.col("flags").str.contains(NO_MAXIMUM_FLAG),
    )


def _build_mean_rows(fits: BlockFits, model: ChoiceModel) -> list[dict[str, Any]]:
    table, phases = [], _select_valid_fits(fits, model).partition_by("phase", as_dict=True)
    for (phase,), rows in sorted(
        phases.items(), key=lambda item: get_natural_sort_key(str(item[0][0]))
    ):
        row = {"Block": fits.block.name or fits.block.cost_type, "Utility": model.utility.name}
        evidence_column = (
            {"BIC": "bic"} if "bic" in rows.columns else {"Log evidence": "log_evidence"}
        )
        columns = {
            format_parameter_name(name).capitalize(): name for name in model.parameters
        } | evidence_column
        table.append(
            row
            | {"Phase": phase, "Fits": len(rows)}
            | {header: format_mean_sd(rows[name].to_numpy()) for header, name in columns.items()}
            | {"Balanced accuracy": format_percent(rows["balanced_accuracy"].mean())}
        )
    return table


def _describe_half_value_cost(fits: BlockFits, rows: pl.DataFrame, unit: str) -> str:
    costs = rows["half_value_cost"].drop_nulls().to_numpy()
    if len(costs) == 0:
        return ""
    quartiles = np.quantile(costs, [0.25, 0.5, 0.75])
    if fits.block.cost_type == "risk":
        lower, median, upper = map(format_percent, quartiles)
        cost_phrase = f"at a {median} chance of winning nothing"
    else:
        lower, median, upper = map(format_cell, quartiles)
        preposition = "after" if fits.block.cost_type == "delay" else "at an effort of"
        cost_phrase = f"{preposition} {median} {unit}".strip()
    statement = f"a reward of {fits.reference_reward:,.10g} loses half its value {cost_phrase}"
    if len(costs) == 1:
        return f"For this participant, {statement}."
    return (
        f"For the median participant, {statement}. The middle half lie between {lower} and {upper}."
    )


def _build_calibration_figures(fits: BlockFits, rows: pl.DataFrame) -> list[Figure]:
    """Build Devaine and Daunizeau's Figure A2: calibration of the least and most accurate fit."""
    ranked = rows.drop_nulls("balanced_accuracy").sort(
        "balanced_accuracy", "log_likelihood", maintain_order=True
    )
    figures = []
    for title, index in label_extreme_ranks(len(ranked)).items():
        row = ranked.row(index, named=True)
        trials = fits.trials.filter(
            **{key: row[key] for key in (*FitUnit._fields, "model")}
        ).drop_nulls("choice")
        unit_label = ", ".join(filter(None, (row["participant"], row["phase"], row["condition"])))
        caption = (
            f"{title}: {unit_label}; balanced accuracy {format_percent(row['balanced_accuracy'])}"
        )
        figures.append(
            build_calibration_figure(
                caption, trials["p_low"].to_numpy(), (trials["choice"] == "low").to_numpy()
            )
        )
    return figures


def _build_hierarchy_parts(hierarchy: GroupFits, model: ChoiceModel) -> list[Part]:
    groups = hierarchy.groups
    if not groups:
        return []
    rows: dict[str, dict[str, Any]] = {}
    for group in groups:
        label, name = (
            format_group_label(group, groups) or "Everyone",
            format_parameter_name(group["parameter"]),
        )
        row = rows.setdefault(label, {"Group": label, "People": group["participants"]})
        row |= {
            f"Mean {name}": _format_interval(group, "mean"),
            f"SD of {name}": _format_interval(group, "sd"),
        }
    note = (
        "With 95% intervals. Each group is fitted apart, from its members' whole likelihoods, so "
        "its SD is free of the noise of measurement."
    )
    parts: list[Part] = [Table("Populations, from the hierarchical fit", list(rows.values()), note)]
    differences = [
        {
            "Group": format_group_label(row, groups),
            "Against": format_group_label(row, groups, "baseline_"),
            "Parameter": format_parameter_name(row["parameter"]),
            "Difference of means": _format_interval(row, "difference"),
            "p": format_probability(row["p"]),
            "Ratio of SDs": _format_interval(row, "sd_ratio"),
        }
        for row in sorted(
            hierarchy.differences, key=lambda row: model.parameters.index(row["parameter"])
        )
    ]
    if differences:
        note = (
            "Means are compared in pairs where the same people are in both groups. The p values "
            "are two-sided, and not corrected for the number of comparisons."
        )
        parts += [build_group_means_figure(groups, name) for name in model.parameters]
        parts.append(
            Table("Differences between groups", differences, note, collapsed=len(differences) > 12)
        )
    return parts


def _build_participant_table(fits: BlockFits, cost_label: str) -> Table:
    model = fits.models[0]
    rows = fits.participants.filter(pl.col("model") == model.utility.name)
    key_columns = [
        key for key in FitUnit._fields if key == "participant" or rows[key].n_unique() > 1
    ]
    table: list[dict[str, Any]] = [
        {key.capitalize(): row[key] for key in key_columns}
        | {
            format_parameter_name(name).capitalize(): _format_interval(row, name)
            for name in model.parameters
        }
        | {
            f"{cost_label} that halves {fits.reference_reward:,.10g}": _format_interval(
                row, "half_value_cost"
            )
        }
        | {"Accuracy": format_percent(row.get("balanced_accuracy")), "Status": row["status"]}
        for row in rows.head(MAX_TABLE_ROWS).to_dicts()
    ]
    note = "With 95% intervals."
    if len(rows) > len(table):
        note += " The rest are in participants.csv."
    return Table("Each participant", table, note, collapsed=len(table) > 20)


def _build_model_table(fits: BlockFits, method: str) -> Table:
    rows = [
        {"Utility": model.utility.name, "Lapse": f"{model.lapse:g}"}
        | {
            f"Prior of {format_parameter_name(name)}": f"{format_cell(mean)} ({format_cell(sd)})"
            for name, mean, sd in zip(
                model.parameters, model.prior.mean, model.prior.sd, strict=True
            )
            if method != "ml"
        }
        for model in fits.models
    ]
    return Table("Priors and lapse rates", rows, collapsed=True)


def _format_interval(row: Mapping[str, Any], name: str) -> str:
    """Format `row[name]` with its interval, from the `_lower` and `_upper` columns."""
    value, lower, upper = values = [row[name + suffix] for suffix in ("", "_lower", "_upper")]
    if lower is None and upper is None:
        return format_cell(value)
    if None in values or name == "half_value_cost":
        return "{} ({} to {})".format(*map(format_cell, values))
    return "{:z.2f} ({:z.2f} to {:z.2f})".format(*values)
