"""Parameter estimates expressed as costs and rewards, in the task's units."""

from collections.abc import Sequence

import numpy as np

from tradeoff.models.arrays import Bools, Floats
from tradeoff.models.bisection import bisect_intervals
from tradeoff.models.choice.offers import CostType
from tradeoff.models.choice.utilities import Utility

_BISECTION_COUNT = 44
_MAX_LOG_COST = 40.0


def compute_half_value_cost(
    utility: Utility, cost_type: CostType, reward: float, parameters: Sequence[Floats]
) -> Floats:
    """Return the cost C with u(reward, C) = u(reward / 2, 0), or NaN if there is none.

    The result has the broadcast shape of `parameters`, which are the utility's.
    """
    with np.errstate(all="ignore"):
        target = (
            utility.value(np.float64(reward / 2), np.float64(0), *parameters) + 0 * parameters[0]
        )

        def exceeds_target(log_cost: Floats) -> Bools:
            return np.asarray(
                utility.value(np.float64(reward), np.exp(log_cost), *parameters) > target
            )

        low = np.full(target.shape, -_MAX_LOG_COST)
        high = np.full(target.shape, 0 if cost_type == "risk" else _MAX_LOG_COST)
        exists = exceeds_target(low) & ~exceeds_target(high)
        return np.where(
            exists, np.exp(bisect_intervals(exceeds_target, low, high, _BISECTION_COUNT)), np.nan
        )


def compute_equivalent_reward(
    utility: Utility,
    reward: float,
    costs: Floats,
    parameters: Sequence[Floats],
    *,
    min_cost: float = 0,
    bisection_count: int = _BISECTION_COUNT,
) -> Floats:
    """Return the reward x with u(x, min_cost) = u(reward, cost), or 0 if x would be negative.

    `parameters` are the utility's, and broadcast against `costs`.
    """
    with np.errstate(all="ignore"):
        value = utility.value(np.float64(reward), costs, *parameters)
        zero = np.zeros(value.shape)

        def is_below_value(x: Floats) -> Bools:
            return np.asarray(utility.value(x, np.float64(min_cost), *parameters) < value)

        return bisect_intervals(is_below_value, zero, zero + reward, bisection_count)
