"""Offer grids: the product of four lists, and each cost type's default lists."""

from collections.abc import Sequence

import numpy as np

from tradeoff.models.arrays import Bools
from tradeoff.models.choice.offers import CostType, Offers

_DEFAULT_COSTS: dict[CostType, list[float]] = {
    "delay": [1, 2, 4, 7, 10, 14, 21, 30, 45, 60, 90, 120, 180, 270, 365, 730],
    "effort": [percent / 100 for percent in range(30, 101, 5)],
    "risk": [percent / 100 for percent in range(10, 91, 5)],
}


def get_default_value_lists(cost_type: CostType, largest_reward: float) -> dict[str, list[float]]:
    """Fractions of `largest_reward` at zero cost, against `largest_reward` at a range of costs."""
    percentages = [*range(6, 94, 2), *range(94, 100)]
    return {
        "reward_low": [round(largest_reward * percentage / 100, 10) for percentage in percentages],
        "cost_low": [0],
        "reward_high": [largest_reward],
        "cost_high": _DEFAULT_COSTS[cost_type],
    }


def is_tradeoff(offers: Offers) -> Bools:
    """Whether the high option has both more reward and more cost, so that neither dominates."""
    return (offers.reward_low < offers.reward_high) & (offers.cost_low < offers.cost_high)


def build_offer_product(*lists: Sequence[float]) -> Offers:
    """The Cartesian product of `lists` without dominated offers. The last list varies fastest."""
    distinct = [list(dict.fromkeys(values)) for values in lists]
    offers = Offers.from_columns(*np.meshgrid(*distinct, indexing="ij"))
    return offers[is_tradeoff(offers)]
