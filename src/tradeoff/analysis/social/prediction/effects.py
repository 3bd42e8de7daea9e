"""The group-level test of false consensus, and the reporting of group effects."""

from dataclasses import asdict
from typing import Any

import numpy as np

from tradeoff.analysis.report.comparison import EXCEEDANCE_THRESHOLD
from tradeoff.analysis.report.parts import (
    COLOURS,
    Figure,
    Part,
    Text,
    build_axis_layout,
    escape_plotly_text,
    format_probability,
)
from tradeoff.analysis.social.prediction.outcomes import FitOutcomes, SocialFitOutcome
from tradeoff.analysis.social.prediction.samples import BlockSample
from tradeoff.models.arrays import Floats
from tradeoff.models.errors import InputError
from tradeoff.models.influence import Effect, estimate_false_consensus

# A larger standard error cannot distinguish zero from any published effect size.
_MAX_INFORMATIVE_SE = 0.2


def get_assumed_log_alphas(outcomes: FitOutcomes) -> dict[str, float]:
    """Return each participant's prior mean for the Other's log alpha, under the `learner` model."""
    return {
        participant: outcome.columns["assumed_log_alpha"]
        for (participant, model), outcome in outcomes.items()
        if model == "learner" and isinstance(outcome, SocialFitOutcome)
    }


def summarize_false_consensus(
    sample: BlockSample, outcomes: FitOutcomes, phase_number: int, exceedance: float | None = None
) -> tuple[dict[str, Any], list[Part]]:
    """Regress the log alpha assumed of the Other on the participant's, in one prediction phase.

    `exceedance` is as for `format_verdict`.
    """
    assumed_log_alphas = get_assumed_log_alphas(outcomes)
    participants = [
        participant
        for participant in assumed_log_alphas
        if (participant, phase_number) in sample.decision_estimates
        and (participant, phase_number) in sample.other_log_alphas
    ]
    if not participants:
        return {}, []
    label = sample.format_label(phase_number)
    keys = [(participant, phase_number) for participant in participants]
    self_values = np.array([sample.decision_estimates[key].mean[0] for key in keys])
    assumed_values = np.array([assumed_log_alphas[participant] for participant in participants])
    other_values = np.array([sample.other_log_alphas[key] for key in keys])
    figure = build_scatter_plot(
        f"Own value and that assumed of the Other ({label})",
        participants,
        {"Own log alpha": self_values, "Assumed log alpha": assumed_values},
    )
    has_variance = len(participants) > 2 and self_values.std() > 0 and assumed_values.std() > 0
    correlation = np.corrcoef(self_values, assumed_values)[0, 1] if has_variance else None
    try:
        effect = estimate_false_consensus(self_values, assumed_values, other_values)
    except InputError as error:
        reason = format_untested_reason("false consensus", label, error, exceedance)
        return {"correlation": correlation, "not_tested": str(error)}, [Text(reason), figure]
    text = (
        f"{format_verdict('false consensus', label, effect, exceedance)} With the Other's real "
        f"value held fixed, the slope of the value assumed of them on one's own is "
        f"{format_effect(effect)}."
    )
    if has_variance:
        text += (
            f" The plain correlation is {correlation:z.2f}, which can be inflated "
            "where Others resemble the people who watch them."
        )
    return {"correlation": correlation, **serialize_effect(effect)}, [Text(text), figure]


def serialize_effect(effect: Effect) -> dict[str, Any]:
    return asdict(effect) | {"positive": effect.positive}


def format_verdict(bias: str, label: str, effect: Effect, exceedance: float | None) -> str:
    """Return a headline consistent with the 95% interval, one-sided p and model comparison.

    `exceedance` is the protected exceedance of the models that have `bias`, if they were compared.
    """
    models_support_bias = exceedance is not None and exceedance > EXCEEDANCE_THRESHOLD
    models_reject_bias = exceedance is not None and exceedance < 1 - EXCEEDANCE_THRESHOLD
    if effect.lower > 0:
        finding = "finds it"
        headline = f"The group shows {bias}"
    elif effect.upper < 0:
        finding = "finds its opposite"
        headline = f"The group shows the opposite of {bias}"
    elif effect.positive:
        finding = "passes its one-sided test, with a 95% interval that includes zero"
        headline = f"The evidence for {bias} is weak"
    elif effect.se > _MAX_INFORMATIVE_SE:
        finding = "is too imprecise to show it or rule it out"
        headline = f"These data say little about {bias}"
    else:
        finding = "does not find it"
        headline = f"The group shows no clear {bias}"
    if (models_support_bias and effect.upper < 0) or (models_reject_bias and effect.positive):
        headline = f"The evidence on {bias} is mixed"
    elif models_support_bias and effect.lower <= 0:
        headline = f"The model comparison points to {bias}"
    elif models_reject_bias and effect.upper >= 0:
        headline = f"The model comparison points against {bias}"
    return f"{headline} ({label}).{_format_exceedance(exceedance)} The regression {finding}."


def format_untested_reason(
    bias: str, label: str, error: InputError, exceedance: float | None
) -> str:
    reason = f"{bias.capitalize()} ({label}) is not tested by regression: {error}."
    return reason + _format_exceedance(exceedance)


def _format_exceedance(exceedance: float | None) -> str:
    if exceedance is None:
        return ""
    return f" The models with this bias have protected exceedance {format_probability(exceedance)}."


def format_effect(effect: Effect) -> str:
    p_value = format_probability(effect.p_one_sided)
    # A limit that would round to 0.00 keeps one significant figure, to preserve its sign.
    lower, upper = (
        f"{limit:.1g}" if abs(limit) < 0.005 else f"{limit:.2f}"
        for limit in (effect.lower, effect.upper)
    )
    return (
        f"{effect.weight:z.2f} (95% interval {lower} to {upper}; one-sided "
        f"p {p_value if p_value[0] in '<>' else f'= {p_value}'}; {effect.people:,} people)"
    )


def build_scatter_plot(
    caption: str, participants: list[str], columns: dict[str, Floats], slope: float | None = None
) -> Figure:
    """Plot two `columns`, keyed by axis title, with a line of `slope` through their means."""
    x, y = columns.values()
    traces: list[dict[str, Any]] = [
        {
            "mode": "markers",
            "x": x.round(3),
            "y": y.round(3),
            "text": [escape_plotly_text(participant) for participant in participants],
            "marker": {"color": COLOURS[0], "size": 6, "opacity": 0.75},
            "hovertemplate": "%{text}<br>%{x:.2f}, %{y:.2f}<extra></extra>",
        }
    ]
    if slope is not None:
        x_range = np.array([x.min(), x.max()])
        line = {"x": x_range, "y": y.mean() + slope * (x_range - x.mean()), "hoverinfo": "skip"}
        traces.append(line | {"mode": "lines", "line": {"color": COLOURS[1], "width": 2}})
    return Figure(caption, traces, build_axis_layout(*columns) | {"showlegend": False})
