"""Observed against predicted answers, as in Devaine and Daunizeau's Figures A2 to A4."""

from collections.abc import Mapping

import numpy as np

from tradeoff.analysis.report.parts import COLOURS, Figure, build_axis_layout, format_caption
from tradeoff.models.arrays import Bools, Floats
from tradeoff.models.inference.accuracy import compute_balanced_accuracy, compute_calibration


def build_calibration_figure(
    caption: str, p: Floats, observed: Bools, answer: str = "low"
) -> Figure:
    """Plot observed against predicted frequency in eight quantile bins, with SD error bars.

    For a calibrated model, the points are on the diagonal and the bars end on the ellipse.
    """
    bins = compute_calibration(p, observed)
    angle = np.linspace(0, 2 * np.pi, 81)
    ellipse_x = (1 - np.cos(angle)) / 2
    reference_style = {"mode": "lines", "hoverinfo": "skip"}
    traces = [
        reference_style | {"x": [0, 1], "y": [0, 1], "line": {"color": COLOURS[1], "width": 1.5}},
        reference_style
        | {
            "x": ellipse_x.round(4),
            "y": (ellipse_x + np.sin(angle) / 2).round(4),
            "line": {"color": COLOURS[1], "width": 1, "dash": "dash"},
        },
        {
            "mode": "markers",
            "x": bins.predicted,
            "y": bins.observed,
            "customdata": bins.count,
            "error_y": {"array": bins.sd, "thickness": 1, "width": 3},
            "marker": {"color": "#1f2933", "size": 7},
            "hovertemplate": "%{y:.2f} of %{customdata} trials<extra>%{x:.2f}</extra>",
        },
    ]
    layout = build_axis_layout(f"Predicted P({answer})", f"Observed share of {answer}")
    layout["xaxis"]["range"] = [-0.04, 1.04]
    layout["yaxis"] |= {"range": [-0.27, 1.27], "tickvals": [0, 0.5, 1]}
    return Figure(caption, traces, layout | {"showlegend": False}, height=300)


def label_extreme_ranks(fit_count: int) -> dict[str, int]:
    """Map each caption to an index into `fit_count` fits in ascending order of accuracy."""
    if fit_count > 1:
        return {"Worst fit": 0, "Best fit": -1}
    return {"Fit": 0} if fit_count else {}


def build_worst_and_best_figures(
    label: str, predictions: Mapping[str, tuple[Floats, Bools]]
) -> list[Figure]:
    """Plot the least and most accurate fit. `predictions` maps participants to (p, observed)."""
    accuracies = {key: compute_balanced_accuracy(*pair) for key, pair in predictions.items()}
    ranked = sorted(
        (key for key in accuracies if np.isfinite(accuracies[key])), key=accuracies.__getitem__
    )
    return [
        build_calibration_figure(
            f"{format_caption(title, label)}: participant {ranked[index]}, "
            f"balanced accuracy {accuracies[ranked[index]]:.0%}",
            *predictions[ranked[index]],
        )
        for title, index in label_extreme_ranks(len(ranked)).items()
    ]
