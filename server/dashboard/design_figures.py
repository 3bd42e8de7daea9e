"""Charts of a block's offers, its prior, and the range of `log_alpha` that it can measure."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from tradeoff.design.study.blocks import ChoiceBlock
from tradeoff.design.study.study import Study
from tradeoff.server.dashboard.charts import Axis, Chart, create_linear_axis
from tradeoff.server.dashboard.discounting import DiscountCurves

_MAX_PLOTTED_OFFERS = 2000
_BIN_COUNT = 40


@dataclass(frozen=True)
class BlockPreview:
    charts: list[Chart]
    prior_coverage: float
    """The prior probability that `log_alpha` is within the measurable range."""
    reference_points: dict[str, tuple[float, str]]
    """By label, `log_alpha` and its description at the range's bounds and at the prior mean."""


def build_block_previews(study: Study) -> dict[str, BlockPreview]:
    return {block.label: _build_preview(block) for block in study.choice_blocks}


def _build_preview(block: ChoiceBlock) -> BlockPreview:
    prior, discounting = block.compiled.model.prior, DiscountCurves.from_block(block)
    min_log_alpha, max_log_alpha = block.compiled.measurable_range
    log_alpha_prior = NormalDist(prior.mean[0], prior.sd[0])
    log_alphas = [
        min_log_alpha,
        prior.mean[0],
        max_log_alpha,
        *map(log_alpha_prior.inv_cdf, (0.05, 0.95)),
    ]
    theta = np.array([[log_alpha, *prior.mean[1:]] for log_alpha in log_alphas]).T
    *reference_curves, upper_curve, lower_curve = discounting.compute_relative_values(theta)
    offers = block.compiled.offers
    plotted_indices = np.random.default_rng(0).permutation(len(offers))[:_MAX_PLOTTED_OFFERS]

    curve_chart = discounting.create_chart(
        "Offers, and the people that the prior expects",
        f"{len(offers):,} offers. For the prior's typical person, "
        f"{discounting.describe_curve(reference_curves[1])}.",
    )
    curve_chart.add_band(
        discounting.costs, lower_curve, upper_curve, legend_label="90% of the prior"
    )
    curve_chart.add_dots(
        *discounting.compute_offer_points(offers[plotted_indices]),
        "tiny quiet",
        "An offer's low reward",
    )
    curve_chart.add_line(discounting.costs, reference_curves[1], legend_label="Typical person")

    prior_coverage = log_alpha_prior.cdf(max_log_alpha) - log_alpha_prior.cdf(min_log_alpha)
    labels = ("Least averse measurable", "Typical under the prior", "Most averse measurable")
    reference_points = zip(
        labels, log_alphas, map(discounting.describe_curve, reference_curves), strict=False
    )
    return BlockPreview(
        [curve_chart, _build_coverage_chart(block, log_alpha_prior, prior_coverage)],
        prior_coverage,
        {label: (log_alpha, description) for label, log_alpha, description in reference_points},
    )


def _build_coverage_chart(
    block: ChoiceBlock, log_alpha_prior: NormalDist, prior_coverage: float
) -> Chart:
    min_log_alpha, max_log_alpha = block.compiled.measurable_range
    low = min(min_log_alpha - 0.2, log_alpha_prior.mean - 3 * log_alpha_prior.stdev)
    high = max(max_log_alpha + 0.2, log_alpha_prior.mean + 3 * log_alpha_prior.stdev)
    chart = Chart(
        "Whom the offers can measure",
        f"The offers measure log alpha from {min_log_alpha:.1f} to {max_log_alpha:.1f}, "
        f"which holds {prior_coverage:.0%} of the prior.",
        create_linear_axis("log alpha (more averse to the cost on the right)", low, high),
        Axis("Relative frequency", 0, 1.05, {}),
    )
    counts, edges = np.histogram(block.compiled.indifference_points, _BIN_COUNT, (low, high))
    chart.add_band([min_log_alpha, max_log_alpha], 0, 1.05, legend_label="Measurable")
    chart.add_bars(edges, counts / counts.max(), "quiet", "Offers' indifference points")
    log_alphas = np.linspace(low, high, 120)
    chart.add_line(
        log_alphas,
        np.exp(-0.5 * ((log_alphas - log_alpha_prior.mean) / log_alpha_prior.stdev) ** 2),
        legend_label="Prior",
    )
    return chart
