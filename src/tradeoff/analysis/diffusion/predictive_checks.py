"""Observed versus predicted RT distributions, choices and deviations from the anchor choice."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from tradeoff.analysis.diffusion.participant_fits import FitGroup, ParticipantFit
from tradeoff.analysis.diffusion.responses import SIDE
from tradeoff.analysis.diffusion.trial_predictions import compute_density_times
from tradeoff.analysis.report.calibration import build_calibration_figure
from tradeoff.analysis.report.parts import (
    COLOURS,
    TRANSLUCENT_COLOUR,
    Figure,
    Part,
    Section,
    Table,
    Text,
    build_axis_layout,
    escape_plotly_text,
    format_caption,
    format_mean_sd,
)
from tradeoff.models.arrays import Floats

_DASH_STYLES = ("solid", "dash", "dot", "dashdot")


def build_predictive_check_section(
    groups: Sequence[FitGroup], bin_edges: Floats, responses: tuple[str, str]
) -> Section:
    """Plot each group's RTs and choices. `responses` names the upper and the lower bound."""
    parts: list[Part] = []
    for group in groups:
        if not (fits := list(group.complete_fits.values())):
            continue
        chose_upper = np.concatenate([_get_choices_and_rts(fit)[0] > 0 for fit in fits])
        p_upper = np.concatenate(
            [fit.predictions[fit.select_best_model(group.models)].probability[0] for fit in fits]
        )
        suffix = ", by best model" if len(group.models) > 1 else ""
        parts += [
            _build_rt_figure(
                format_caption("Response times", group.name),
                fits,
                group.models,
                bin_edges,
                responses,
            ),
            build_calibration_figure(
                format_caption("Choices", group.name) + suffix, p_upper, chose_upper, responses[0]
            ),
        ]
    text = (
        f"Bars are everyone's response times, with {responses[0]} above the axis and "
        f"{responses[1]} below; lines are the fitted models' predictions for the same trials. "
        "Choices are in eight bins of predicted probability, and a good fit lies on the diagonal."
    )
    return Section("Observed against predicted", [Text(text), *parts] if parts else [])


def summarize_deviations(
    groups: Sequence[FitGroup], anchor_group: FitGroup | None
) -> tuple[dict[str, Any], Section]:
    """Summarize the fraction of choices that differ from the anchor choice, and their RT gap.

    The anchor choice is the participant's response to the same item in the anchor condition. If
    fewer than half of the trials have one, it is the sign of the drift under the anchor weights.
    """
    anchored_groups = [
        group
        for group in groups
        if group is not anchor_group
        and any(fit.anchor is not None for fit in group.complete_fits.values())
    ]
    anchor_choices = {
        (group.name, participant): _match_anchor_choices(
            group.rows[participant], anchor_group.rows.get(participant)
        )
        for group in anchored_groups
        for participant in group.complete_fits
        if anchor_group is not None
    }
    is_matched = (
        bool(anchor_choices) and np.mean(np.concatenate(list(anchor_choices.values())) != 0) >= 0.5
    )
    rows = []
    conditions: dict[str, Any] = {}
    for group in anchored_groups:
        deviations = [
            _compute_deviations(
                fit, anchor_choices[group.name, participant] if is_matched else None, group.models
            )
            for participant, fit in group.complete_fits.items()
            if fit.anchor is not None
        ]
        sources = ["observed", *map(str, group.models)]
        conditions[group.name] = {}
        for source, (fractions, rt_gaps) in zip(
            sources, np.transpose(deviations, (1, 2, 0)), strict=True
        ):
            conditions[group.name][source] = {
                "share_different": _compute_finite_mean(fractions),
                "rt_gap_ms": _compute_finite_mean(rt_gaps),
            }
            rows.append(
                {
                    "Condition": group.name or None,
                    "Source": _format_source(source),
                    "Different (%)": format_mean_sd(100 * fractions),
                    "RT gap (ms)": format_mean_sd(rt_gaps),
                }
            )
    if not rows:
        return {}, Section("", [])
    definition = (
        "the person's answer to the same item when choosing for themselves"
        if is_matched
        else "the answer that the person's own weights favour"
    )
    note = (
        f"Means (SD) over people. One's own choice is {definition}. The gap is the mean RT of "
        "different choices less that of same ones."
    )
    parts: list[Part] = [
        Table("Choices that differ from one's own", rows, note),
        _build_bar_chart("Share of choices that differ", "Share", conditions, "share_different"),
        _build_bar_chart("RT gap, different less same", "Milliseconds", conditions, "rt_gap_ms"),
    ]
    summary = {
        "own_choice": "same item" if is_matched else "sign of own value",
        "conditions": conditions,
    }
    return summary, Section("Same and different choices", parts)


def _compute_finite_mean(values: Floats) -> float | None:
    finite_values = values[np.isfinite(values)]
    return float(finite_values.mean()) if len(finite_values) else None


def _format_source(source: str) -> str:
    return "Observed" if source == "observed" else f"Model {source}"


def _get_choices_and_rts(fit: ParticipantFit) -> tuple[Floats, Floats]:
    """Return the choices (1 or -1) and RTs (s) of the answered trials."""
    is_answered = fit.trials.choice != 0
    return fit.trials.choice[is_answered].astype(float), fit.trials.rt[is_answered]


def _match_anchor_choices(rows: pl.DataFrame, anchor_rows: pl.DataFrame | None) -> Floats:
    """Return, per answered trial, the majority response to its item in `anchor_rows`, or 0."""
    rows = rows.filter(pl.col(SIDE) != 0)
    if anchor_rows is None or "item" not in rows.columns:
        return np.zeros(len(rows))
    majority = anchor_rows.group_by("item").agg(anchor_choice=pl.col(SIDE).sum().sign())
    joined = rows.select("item").join(majority, on="item", how="left", maintain_order="left")
    return joined["anchor_choice"].fill_null(0).to_numpy().astype(float)


def _compute_deviations(
    fit: ParticipantFit, anchor_choices: Floats | None, models: Sequence[int]
) -> Floats:
    """Return the fraction of choices that differ from `anchor_choices`, and the RT gap in ms.

    The shape is (1 + len(models), 2). The first row is observed and the others are predicted.
    """
    if anchor_choices is None:
        anchor_choices = np.sign(np.asarray(fit.predictions[0].anchor_drift))
    choice, rt = _get_choices_and_rts(fit)
    is_different = np.array([anchor_choices < 0, anchor_choices > 0])
    sources = [(np.array([choice > 0, choice < 0], dtype=float), np.array([rt, rt]))]
    sources += [
        (fit.predictions[model].probability, fit.predictions[model].mean_rt) for model in models
    ]
    deviations = []
    with np.errstate(invalid="ignore"):
        for probability, mean_rt in sources:
            different_rt, same_rt = (
                (probability * mean_rt)[mask].sum() / probability[mask].sum()
                for mask in (is_different, is_different[::-1])
            )
            fraction = probability[is_different].sum() / is_different.sum()
            deviations.append([fraction, 1000 * (different_rt - same_rt)])
    return np.array(deviations)


def _build_bar_chart(caption: str, y_title: str, conditions: dict[str, Any], key: str) -> Figure:
    traces = [
        {
            "type": "bar",
            "name": _format_source(source),
            "x": [escape_plotly_text(name) for name in conditions],
            "y": [by_source[source][key] for by_source in conditions.values()],
            "marker": {"color": COLOURS[-1] if source == "observed" else COLOURS[int(source)]},
        }
        for source in next(iter(conditions.values()))
    ]
    layout = build_axis_layout("", y_title)
    layout["xaxis"]["type"] = "category"
    return Figure(caption, traces, layout, height=280)


def _build_rt_figure(
    caption: str,
    fits: list[ParticipantFit],
    models: Sequence[int],
    bin_edges: Floats,
    responses: tuple[str, str],
) -> Figure:
    choice, rt = np.hstack([_get_choices_and_rts(fit) for fit in fits])
    bin_width = bin_edges[1] - bin_edges[0]
    traces: list[dict[str, Any]] = []
    for index, side in enumerate((1, -1)):
        counts = np.histogram(rt[choice == side], bin_edges)[0]
        traces.append(
            {
                "type": "bar",
                "name": "Observed",
                "legendgroup": "observed",
                "showlegend": side > 0,
                "x": (bin_edges[:-1] + bin_width / 2).round(4),
                "y": (side * counts / (len(rt) * bin_width)).round(4),
                "marker": {"color": TRANSLUCENT_COLOUR},
            }
        )
        traces += [
            {
                "mode": "lines",
                "name": f"Model {model}",
                "legendgroup": str(model),
                "showlegend": side > 0,
                "x": compute_density_times(bin_edges).round(4),
                "y": np.round(
                    side * sum(fit.predictions[model].density_sum[index] for fit in fits) / len(rt),
                    4,
                ),
                "line": {"color": COLOURS[model], "dash": _DASH_STYLES[model], "width": 1.6},
            }
            for model in models
        ]
    layout = build_axis_layout(
        "Response time (s)", f"Density: {responses[0]} up, {responses[1]} down"
    )
    return Figure(caption, traces, layout | {"barmode": "overlay", "bargap": 0.05}, height=300)
