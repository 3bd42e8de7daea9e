"""Summarize a group-level model comparison, and build its report elements."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tradeoff.analysis.report.parts import (
    COLOURS,
    Figure,
    Part,
    Table,
    build_axis_layout,
    escape_plotly_text,
    format_caption,
    format_probability,
)
from tradeoff.models.arrays import Floats
from tradeoff.models.population.comparison import compare_models

EXCEEDANCE_THRESHOLD = 0.95


def build_model_comparison(
    model_names: Sequence[str], log_evidence: Floats, label: str = ""
) -> tuple[dict[str, Any], list[Part]]:
    """Return the summary and report parts for `log_evidence`, of shape (participants, models).

    Only rows that are finite for every model are compared. Both results are empty if there is no
    such row, or only one model.
    """
    log_evidence = np.reshape(log_evidence, (-1, len(model_names)))
    complete_rows = log_evidence[np.isfinite(log_evidence).all(axis=1)]
    if len(model_names) < 2 or len(complete_rows) == 0:
        return {}, []
    comparison = compare_models(complete_rows)
    columns = {
        "summed_log_evidence": comparison.summed,
        "fixed_effects_posterior": comparison.fixed_posterior,
        "best_for": comparison.best_counts,
        "dirichlet": comparison.dirichlet,
        "frequency": comparison.frequency,
        "exceedance": comparison.exceedance,
        "protected_exceedance": comparison.protected_exceedance,
    }
    models = {
        name: {key: values[index].item() for key, values in columns.items()}
        for index, name in enumerate(model_names)
    }
    # Protected exceedances have the same order, but all tie where the omnibus risk is 1.
    best_index = int(comparison.exceedance.argmax())
    summary = {
        "participants": len(complete_rows),
        "best": model_names[best_index],
        "omnibus_risk": comparison.omnibus_risk,
        "models": models,
    }
    exceedance_text = (
        f"protected exceedance {format_probability(comparison.protected_exceedance[best_index])}"
    )
    conclusion = (
        f"The most frequent model is {model_names[best_index]}, with {exceedance_text}."
        if comparison.protected_exceedance[best_index] > EXCEEDANCE_THRESHOLD
        else f"No model is clearly the most frequent: "
        f"{model_names[best_index]} leads with {exceedance_text}."
    )
    if comparison.summed.max() > comparison.summed[best_index]:
        conclusion += (
            f" Summed evidence favours {model_names[int(comparison.summed.argmax())]} instead."
        )
    rows = [
        {
            "Model": name,
            "Summed log evidence": f"{comparison.summed[index]:,.1f}",
            "Behind the best": f"{comparison.summed.max() - comparison.summed[index]:,.1f}",
            "Best for": comparison.best_counts[index],
            "Frequency": format_probability(comparison.frequency[index]),
            "Exceedance": format_probability(comparison.exceedance[index]),
            "Protected exceedance": format_probability(comparison.protected_exceedance[index]),
        }
        for index, name in enumerate(model_names)
    ]
    note = (
        f"Participants with a fit of every model, who alone are compared: {len(complete_rows):,}. "
        "Summed evidence assumes one model for everyone; frequencies let people differ. The "
        "probability that all models are equally frequent, which the protected exceedance "
        f"allows for, is {format_probability(comparison.omnibus_risk)}."
    )
    labels = [escape_plotly_text(name) for name in model_names]
    bar_layout = build_axis_layout("", "Share or probability")
    bar_layout["xaxis"]["type"] = "category"
    bar_layout["yaxis"]["range"] = [0, 1.02]
    bars = [
        {"type": "bar", "x": labels, "y": values, "name": name, "marker": {"color": colour}}
        for name, values, colour in (
            ("Frequency", comparison.frequency, COLOURS[0]),
            ("Protected exceedance", comparison.protected_exceedance, COLOURS[1]),
        )
    ]
    evidence_differences = complete_rows - np.max(complete_rows, axis=1, keepdims=True)
    boxes = [
        {
            "type": "box",
            "y": evidence_differences[:, index].round(2),
            "name": name,
            "marker": {"color": COLOURS[0], "size": 4},
            "line": {"width": 1},
        }
        for index, name in enumerate(labels)
    ]
    box_layout = build_axis_layout("", "Nats from their best model")
    box_layout["showlegend"] = False
    box_layout["xaxis"]["type"] = "category"
    return summary, [
        Table(format_caption("Model comparison", label), rows, note, lead=conclusion),
        Figure(format_caption("Random effects", label), bars, bar_layout, height=280),
        Figure(
            format_caption("Evidence of each participant", label), boxes, box_layout, height=280
        ),
    ]
