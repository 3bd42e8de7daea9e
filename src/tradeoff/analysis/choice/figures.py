"""The figures of a choice report."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl

from tradeoff.analysis.choice.fits import BlockFits
from tradeoff.analysis.report.parts import (
    COLOURS,
    TRANSLUCENT_COLOUR,
    Figure,
    build_axis_layout,
    escape_plotly_text,
)
from tradeoff.models.choice.priors import compute_measurable_range
from tradeoff.models.choice.subjective_value import compute_equivalent_reward
from tradeoff.models.errors import InputError

_MAX_CURVES = 60
_MAX_POINTS = 400
_CURVE_POINT_COUNT = 41


def build_discount_figure(fits: BlockFits, rows: pl.DataFrame, cost_label: str) -> Figure:
    """Plot the reference reward's equivalent value against cost, for the first model's `rows`."""
    model = fits.models[0]
    parameter_names = model.utility.parameters
    costs = (
        np.quantile(fits.block.offers.cost_high, 0.95, method="higher")
        * np.linspace(0, 1, _CURVE_POINT_COUNT) ** 1.5
    )
    sampled_rows = _subsample_rows(rows.sort(parameter_names[0]), _MAX_CURVES)
    curves = compute_equivalent_reward(
        model.utility,
        fits.reference_reward,
        costs,
        [sampled_rows[name].to_numpy()[:, None] for name in parameter_names],
    )
    line_breaks = np.full((len(curves), 1), np.nan)
    traces: list[dict[str, Any]] = [
        {
            "x": _round_values(
                np.hstack([np.broadcast_to(costs, curves.shape), line_breaks]).ravel()
            ),
            "y": _round_values(np.hstack([curves, line_breaks]).ravel()),
            "mode": "lines",
            "line": {"color": TRANSLUCENT_COLOUR, "width": 1},
            "name": "Participants"
            if len(sampled_rows) == len(rows)
            else f"{len(sampled_rows)} of the fits",
            "hoverinfo": "skip",
        }
    ]
    groups = (
        rows.group_by("phase", "condition")
        .agg(pl.col(parameter_names).median())
        .sort("phase", "condition")
    )
    for i, group in enumerate(groups.head(len(COLOURS)).to_dicts()):
        label = format_group_label(group, groups.to_dicts())
        traces.append(
            {
                "x": costs,
                "y": compute_equivalent_reward(
                    model.utility,
                    fits.reference_reward,
                    costs,
                    [np.array(group[name]) for name in parameter_names],
                ),
                "mode": "lines",
                "line": {"color": COLOURS[i], "width": 2.5},
                "name": escape_plotly_text(label) or "Median",
            }
        )
    layout = build_axis_layout(cost_label, f"Worth of {fits.reference_reward:,.10g}")
    layout["yaxis"]["range"] = [0, 1.03 * fits.reference_reward]
    return Figure("Discount curves, with the median in bold", traces, layout)


def build_estimates_figure(fits: BlockFits, rows: pl.DataFrame) -> Figure:
    """Plot `log_alpha` with its interval in rank order, and shade the offers' measurable range."""
    model = fits.models[0]
    name = model.parameters[0]
    sampled_rows = _subsample_rows(rows.sort(name).with_row_index("rank", 1), _MAX_POINTS)
    traces = []
    for status, colour in (("ok", COLOURS[0]), ("flagged", COLOURS[1])):
        status_rows = sampled_rows.filter(pl.col("status") == status)
        estimate, lower, upper = (
            status_rows[name + suffix].to_numpy() for suffix in ("", "_lower", "_upper")
        )
        bars = {
            "array": _round_values(upper - estimate),
            "arrayminus": _round_values(estimate - lower),
        }
        traces.append(
            {
                "x": status_rows["rank"].to_list(),
                "y": _round_values(estimate),
                "error_y": bars | {"thickness": 0.7, "width": 0, "color": colour},
                "text": [
                    escape_plotly_text(" ".join(row))
                    for row in status_rows["participant", "phase", "condition"].rows()
                ],
                "hovertemplate": "%{text}<br>%{y:.2f}<extra></extra>",
                "mode": "markers",
                "marker": {"color": colour, "size": 4 if len(sampled_rows) > 40 else 7},
                "name": "Flagged" if status == "flagged" else "No flag",
            }
        )
    layout = build_axis_layout("Rank", format_parameter_name(name))
    with suppress(InputError):
        limits = compute_measurable_range(model.utility, fits.block.offers)
        layout["shapes"] = [
            {
                "type": "rect",
                "xref": "paper",
                "x0": 0,
                "x1": 1,
                "layer": "below",
                "y0": limits[0],
                "y1": limits[1],
                "fillcolor": "rgba(43, 106, 153, 0.07)",
                "line": {"width": 0},
            }
        ]
    return Figure("95% intervals, with the offers' range shaded", traces, layout)


def build_group_means_figure(groups: Sequence[Mapping[str, Any]], parameter: str) -> Figure:
    rows = [row for row in groups if row["parameter"] == parameter]
    trace = {
        "y": [escape_plotly_text(format_group_label(row, rows)) for row in rows],
        "x": [row["mean"] for row in rows],
        "error_x": {"array": [row["mean_upper"] - row["mean"] for row in rows], "thickness": 1.5},
        "mode": "markers",
        "marker": {"size": 8},
    }
    layout = build_axis_layout(format_parameter_name(parameter), "")
    layout["yaxis"] |= {"type": "category", "range": [len(rows) - 0.5, -0.5]}
    caption = f"Mean {format_parameter_name(parameter)} with its 95% interval"
    return Figure(caption, [trace], layout, height=min(100 + 34 * len(rows), 700))


def format_group_label(
    group: Mapping[str, Any], groups: Sequence[Mapping[str, Any]], prefix: str = ""
) -> str:
    """Join the phase and condition of `group`, omitting either if it is constant in `groups`."""
    varying_keys = [key for key in ("phase", "condition") if len({row[key] for row in groups}) > 1]
    return ", ".join(group[prefix + key] or "no condition" for key in varying_keys)


def format_parameter_name(parameter: str) -> str:
    return parameter.replace("_", " ")


def _subsample_rows(rows: pl.DataFrame, max_count: int) -> pl.DataFrame:
    return rows[np.linspace(0, len(rows) - 1, min(max_count, len(rows))).round().astype(int)]


def _round_values(values: Any) -> list[float]:
    """Round to four significant figures, to limit the size of the page."""
    return [float(f"{value:.4g}") for value in values]
