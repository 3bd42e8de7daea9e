"""Charts of one participant's responses, and of a sample's estimates."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter

import numpy as np

from tradeoff.design.pluralization import format_count
from tradeoff.design.study.blocks import Block, ChoiceBlock
from tradeoff.models.arrays import Floats
from tradeoff.models.choice.offers import OFFER_FIELDS, Choices, Offers
from tradeoff.models.inference.posterior import Posterior
from tradeoff.server.dashboard.charts import Chart, create_linear_axis, create_log_axis
from tradeoff.server.dashboard.discounting import DiscountCurves
from tradeoff.server.sessions.response_summary import FAST_RESPONSE_MS
from tradeoff.server.storage.database import AnyRow

_DRAW_COUNT = 200
_Z90 = 1.645
_RESPONSE_TIME_TICKS_MS = (100, 300, 1000, 3000, 10_000, 30_000, 100_000)
_PARAMETER_TITLES = {"log_alpha": "Aversion to the cost", "log_beta": "Consistency"}


@dataclass(frozen=True)
class PhasePanel:
    name: str
    rows: list[AnyRow]
    description: str
    charts: list[Chart]


def build_phase_panels(block: Block, rows: Sequence[AnyRow]) -> list[PhasePanel]:
    """Return one panel per phase. `rows` are the trials of `block`, in presentation order."""
    phases = groupby(rows, lambda row: row.phase)
    return [_build_phase_panel(block, name, list(phase_rows)) for name, phase_rows in phases]


def build_response_time_chart(rows: Sequence[AnyRow]) -> Chart | None:
    timed_rows = [row for row in rows if row.rt_ms is not None]
    if not timed_rows:
        return None
    trial_numbers, response_times = np.array([(row.number + 1, row.rt_ms) for row in timed_rows]).T
    lost_focus = np.array([row.lost_focus for row in timed_rows])
    chart = Chart(
        "Response times",
        f"The median response time is {np.median(response_times):,.0f} ms.",
        create_linear_axis("Trial", 0, trial_numbers.max() + 1, min_step=1),
        create_log_axis(
            "Milliseconds",
            100,
            np.clip(1.2 * response_times.max(), 3000, 1e5),
            _RESPONSE_TIME_TICKS_MS,
        ),
    )
    chart.add_line(
        [0, trial_numbers.max() + 1], FAST_RESPONSE_MS, "dashed quiet", f"{FAST_RESPONSE_MS} ms"
    )
    chart.add_dots(trial_numbers[~lost_focus], response_times[~lost_focus], "small", "An answer")
    if lost_focus.any():
        chart.add_dots(
            trial_numbers[lost_focus], response_times[lost_focus], "second", "Lost focus"
        )
    return chart


def build_estimate_histogram(block: ChoiceBlock, log_alphas: Floats) -> Chart:
    min_log_alpha, max_log_alpha = block.compiled.measurable_range
    low = float(log_alphas.min(initial=min_log_alpha)) - 0.2
    high = float(log_alphas.max(initial=max_log_alpha)) + 0.2
    counts, edges = np.histogram(log_alphas, 28, (low, high))
    discounting, median = DiscountCurves.from_block(block), np.median(log_alphas)
    median_theta = np.array([[median, *block.compiled.model.prior.mean[1:]]]).T
    (median_curve,) = discounting.compute_relative_values(median_theta)
    chart = Chart(
        f"{block.label}: at the median, {discounting.describe_curve(median_curve)}",
        f"A histogram of {format_count(len(log_alphas), 'estimate')} of log alpha, "
        f"with median {median:.2f}.",
        create_linear_axis("log alpha in the first decision phase", low, high),
        create_linear_axis("People", 0, 1.1 * counts.max(), min_step=1),
    )
    chart.add_band([min_log_alpha, max_log_alpha], 0, chart.y.high, legend_label="Measurable")
    chart.add_bars(edges, counts, legend_label="Finished and not excluded")
    return chart


def _build_phase_panel(block: Block, name: str, rows: list[AnyRow]) -> PhasePanel:
    answered_rows = [row for row in rows if row.choice and not row.catch]
    if rows[0].other_choice:
        correct_count = sum(row.choice == row.other_choice for row in rows)
        description = (
            f"Guessed {correct_count} of {len(rows)} right. The Other had log alpha "
            f"{rows[0].other_log_alpha:.2f} and log beta {rows[0].other_log_beta:.2f}"
        )
        return PhasePanel(name, rows, description, [])
    if not isinstance(block, ChoiceBlock):
        accepted_count = sum(row.choice == "yes" for row in rows)
        description = f"Accepted {accepted_count} of {len(answered_rows)}" if answered_rows else ""
        return PhasePanel(name, rows, description, [])
    if not answered_rows:
        return PhasePanel(name, rows, "No answers yet", [])
    offers = Offers(np.array([attrgetter(*OFFER_FIELDS)(row) for row in answered_rows]).T)
    choices = Choices(offers, np.array([row.choice == "low" for row in answered_rows]))
    curve_chart, description = _build_curve_chart(block, choices)
    charts = [
        curve_chart,
        _build_trajectory_chart(block, rows, 0, "log_alpha"),
        _build_trajectory_chart(block, rows, -1, "log_beta"),
    ]
    return PhasePanel(name, rows, description, charts)


def _build_curve_chart(block: ChoiceBlock, choices: Choices) -> tuple[Chart, str]:
    """Return the chart of the posterior discount curve, and a description of its median."""
    theta, mass = Posterior.fit(block.compiled.model, choices).get_nodes()
    # Systematic resampling in order of `log_alpha` makes the band smooth and deterministic.
    order = np.argsort(theta[0], kind="stable")
    draw_indices = np.searchsorted(
        mass[order].cumsum(), (np.arange(_DRAW_COUNT) + 0.5) / _DRAW_COUNT
    )
    discounting = DiscountCurves.from_block(block)
    relative_values = discounting.compute_relative_values(theta[:, order[draw_indices]])
    low, median, high = np.quantile(relative_values, [0.05, 0.5, 0.95], axis=0)
    description = discounting.describe_curve(median)
    chart = discounting.create_chart("Discount curve and answers", f"{description}.")
    chart.add_band(discounting.costs, low, high, legend_label="90% band")
    chart.add_line(discounting.costs, median)
    chart.add_dots(
        *discounting.compute_offer_points(choices.offers[choices.chose_low]), "second", "Took low"
    )
    chart.add_dots(
        *discounting.compute_offer_points(choices.offers[~choices.chose_low]), "square", "Took high"
    )
    return chart, description


def _build_trajectory_chart(
    block: ChoiceBlock, rows: list[AnyRow], parameter_index: int, parameter: str
) -> Chart:
    """Return the chart of the posterior mean and 90% interval of `parameter` after each trial."""
    prior = block.compiled.model.prior
    posterior_moments = [
        (getattr(row, f"mean_{parameter}"), getattr(row, f"sd_{parameter}")) for row in rows
    ]
    mean, sd = np.array(
        [(prior.mean[parameter_index], prior.sd[parameter_index]), *posterior_moments]
    ).T
    low, high, name = mean - _Z90 * sd, mean + _Z90 * sd, parameter.replace("_", " ")
    chart = Chart(
        f"{_PARAMETER_TITLES[parameter]}, trial by trial",
        f"The SD of {name} went from {sd[0]:.2f} to {sd[-1]:.2f} in {len(rows)} trials.",
        create_linear_axis("Trial", 0, len(rows), min_step=1),
        create_linear_axis(name, low.min(), high.max()),
    )
    chart.add_band(range(len(mean)), low, high, legend_label=f"\N{PLUS-MINUS SIGN}{_Z90:.2f} SD")
    chart.add_line(range(len(mean)), mean, legend_label="Posterior mean")
    return chart
