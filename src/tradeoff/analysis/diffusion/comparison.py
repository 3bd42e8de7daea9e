"""Model comparison: a table in the layout of Table S1, and random effects on BIC and AIC."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tradeoff.analysis.diffusion.participant_fits import FitGroup, format_weight_name
from tradeoff.analysis.report.comparison import build_model_comparison
from tradeoff.analysis.report.parts import Part, Section, Table, format_cell
from tradeoff.models.diffusion.parameters import SHIFT_PARAMETERS

CRITERIA = ("bic", "aic")
_ALL_SHIFT_PARAMETERS = SHIFT_PARAMETERS[3]
_HEADERS = {
    "bound": "Bound",
    "non_decision_time": "ter (s)",
    "switch_time": "T (s)",
    "rate": "r (/s)",
    "bic": "BIC",
    "aic": "AIC",
    "best_by_bic": "Best by BIC",
    "best_by_aic": "Best by AIC",
    "participants": "People",
}


def summarize_groups(
    groups: Sequence[FitGroup], include_bias: bool
) -> tuple[dict[str, Any], Section]:
    """Return the model comparison keyed by group name, and its report section."""
    summary: dict[str, Any] = {}
    random_effects_parts: list[Part] = []
    for group in groups:
        summary[group.name] = {"models": _build_model_rows(group, include_bias)}
        names = [f"Model {model}" for model in group.models]
        for criterion in CRITERIA:
            scores = [
                [participant.fits[model].criteria[criterion] for model in group.models]
                for participant in group.complete_fits.values()
            ]
            label = ", ".join(filter(None, (group.name, criterion.upper())))
            result, parts = build_model_comparison(names, -np.array(scores) / 2, label)
            if result:
                by_model = dict(zip(map(str, group.models), result["models"].values(), strict=True))
                summary[group.name][f"random_effects_{criterion}"] = result | {
                    "best": str(group.models[names.index(result["best"])]),
                    "models": by_model,
                }
            random_effects_parts += parts if criterion == "bic" else parts[:1]
    rows = [(name, row) for name in summary for row in summary[name]["models"]]
    has_comparison = any(len(group.models) > 1 for group in groups)
    return summary, Section(
        "Estimates and model comparison" if has_comparison else "Estimates",
        [_build_estimate_table(rows, has_comparison), *random_effects_parts] if rows else [],
    )


def _build_model_rows(group: FitGroup, include_bias: bool) -> list[dict[str, Any]]:
    """Return each model's mean estimates, summed criteria and count of best-fitted participants.

    Each mean excludes the participants for whom that parameter is unidentified.
    """
    participants = list(group.complete_fits.values())
    rows = []
    for model in group.models if participants else ():
        estimates = [participant.get_estimates(model, include_bias) for participant in participants]
        fits = [participant.fits[model] for participant in participants]
        row: dict[str, Any] = {"model": str(model), "participants": len(participants)}
        weight_names = set(map(format_weight_name, participants[0].terms))
        for name in estimates[0]:
            values = [
                by_name[name][0]
                for by_name, fit in zip(estimates, fits, strict=True)
                if ("weights" if name in weight_names else name) not in fit.unidentified
            ]
            row[name] = float(np.mean(values)) if values else None
            if name in _ALL_SHIFT_PARAMETERS:
                row[f"{name}_identified"] = len(values)
        for criterion in CRITERIA:
            row[criterion] = sum(fit.criteria[criterion] for fit in fits)
            best_count = sum(
                participant.select_best_model(group.models, criterion) == model
                for participant in participants
            )
            row[f"best_by_{criterion}"] = best_count if len(group.models) > 1 else None
        rows.append(row)
    return rows


def _build_estimate_table(
    rows: Sequence[tuple[str, dict[str, Any]]], has_comparison: bool
) -> Table:
    """Format `rows`, which are (group name, model row) pairs."""
    keys = dict.fromkeys(key for _, row in rows for key in row if row[key] is not None)
    shift_keys = [name for name in _ALL_SHIFT_PARAMETERS if f"{name}_identified" in keys]
    columns = [
        *(
            key
            for key in keys
            if key not in {"model", *_HEADERS} and not key.endswith("_identified")
        ),
        *(key for key in _HEADERS if key in keys or key in shift_keys),
    ]

    def format_value(row: dict[str, Any], key: str) -> Any:
        if key in shift_keys and key in row:
            return f"{format_cell(row[key])} [{row[f'{key}_identified']}]"
        return f"{row[key]:,.1f}" if key in CRITERIA else row.get(key)

    formatted_rows = [
        {
            "Model": "-".join(filter(None, (row["model"], group_name))),
            **{_HEADERS.get(key, key): format_value(row, key) for key in columns},
        }
        for group_name, row in rows
    ]
    note = (
        "Estimates are means over the people in whom the data identify them. "
        "BIC and AIC are sums, and lower is better."
    )
    if has_comparison:
        note += (
            " For T and r, the number of those people is in brackets. "
            "The layout is that of Harris, Clithero and Hutcherson's Table S1."
        )
    return Table("Mean estimates and fit", formatted_rows, note)
