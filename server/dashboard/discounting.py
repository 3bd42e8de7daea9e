"""Discount curves: the subjective value of a reward as a function of its cost."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tradeoff.design.study.blocks import ChoiceBlock
from tradeoff.models.arrays import Floats
from tradeoff.models.choice.offers import Offers
from tradeoff.models.choice.subjective_value import compute_equivalent_reward
from tradeoff.server.dashboard.charts import Axis, Chart, create_linear_axis, create_log_axis
from tradeoff.server.dashboard.templating import format_number

_COST_COUNT = 48
_BISECTION_COUNT = 14
_DELAY_TICK_DAYS = (0, 1, 7, 30, 90, 365, 1825, 9125)


def _format_percent(fraction: float) -> str:
    return f"{100 * fraction:.3g}%"


@dataclass(frozen=True, eq=False)
class DiscountCurves:
    """The value of `reward`, the block's median high reward, at each of `costs`, relative to its
    value at the minimum cost."""

    block: ChoiceBlock
    reward: float
    costs: Floats

    @classmethod
    def from_block(cls, block: ChoiceBlock) -> Self:
        offers = block.compiled.offers
        min_cost, max_cost = offers.cost_low.min(), offers.cost_high.max()
        costs = np.linspace(min_cost, max_cost, _COST_COUNT)
        if block.cost_type == "delay":
            costs = np.expm1(np.linspace(np.log1p(min_cost), np.log1p(max_cost), _COST_COUNT))
        return cls(block, float(np.quantile(offers.reward_high, 0.5, method="lower")), costs)

    def compute_relative_values(self, theta: Floats) -> Floats:
        """Return s in [0, 1] such that u(s * reward, costs[0]) = u(reward, cost) for each cost.
        `theta` has shape (parameters, curves), and the result (curves, costs)."""
        equivalent_rewards = compute_equivalent_reward(
            self.block.compiled.utility,
            self.reward,
            self.costs,
            list(theta[:-1, :, None]),
            min_cost=self.costs[0],
            bisection_count=_BISECTION_COUNT,
        )
        return equivalent_rewards / self.reward

    def describe_curve(self, relative_values: Floats) -> str:
        """Summarize in one phrase the curve `relative_values`, of shape (costs,)."""
        reward = format_number(self.reward)
        if relative_values[-1] > 0.5:
            final_value = format_number(float(f"{relative_values[-1] * self.reward:.3g}"))
            return f"{reward} is still worth {final_value} {self._describe_cost(self.costs[-1])}"
        half_value_cost = np.expm1(
            np.interp(0.5, relative_values[::-1], np.log1p(self.costs[::-1]))
        )
        return f"{reward} loses half its value {self._describe_cost(float(half_value_cost))}"

    def create_chart(self, title: str, summary: str) -> Chart:
        value_axis = create_linear_axis(
            f"Worth, as a share of {format_number(self.reward)}", 0, 1, _format_percent
        )
        return Chart(title, summary, self._create_cost_axis(), value_axis)

    def compute_offer_points(self, offers: Offers) -> tuple[Floats, Floats]:
        """Return `cost_high` and `reward_low / reward_high` of the `offers` whose `cost_low` is
        the minimum cost."""
        plotted = offers[np.isclose(offers.cost_low, self.costs[0])]
        return plotted.cost_high, plotted.reward_low / plotted.reward_high

    def _create_cost_axis(self) -> Axis:
        min_cost, max_cost = float(self.costs[0]), float(self.costs[-1]) * (1 + 1e-9)
        if self.block.cost_type == "delay":
            axis = create_log_axis("Delay in days", min_cost, max_cost, _DELAY_TICK_DAYS)
            return (
                axis if len(axis.ticks) > 2 else create_linear_axis(axis.label, min_cost, max_cost)
            )
        if self.block.cost_type == "risk":
            return create_linear_axis(
                "Chance of winning nothing", min_cost, max_cost, _format_percent
            )
        if self.block.uses_tapping:
            return create_linear_axis(
                "Effort, as a share of the maximum", min_cost, max_cost, _format_percent
            )
        return create_linear_axis(self.block.effort.unit or "Effort", min_cost, max_cost)

    def _describe_cost(self, cost: float) -> str:
        rounded = format_number(float(f"{cost:.3g}" if cost >= 100 else f"{cost:.2g}"))
        if self.block.cost_type == "delay":
            return f"in {rounded} days"
        if self.block.cost_type == "risk":
            return f"at a {cost:.0%} chance of nothing"
        return f"at {cost:.0%} effort" if self.block.uses_tapping else f"at an effort of {rounded}"
