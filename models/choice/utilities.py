"""Utility functions u(R, C) of a reward R at a cost C.

In all of them a larger alpha means more aversion to the cost. A function added to `UTILITIES` is
available in live sessions, fits and simulations.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from math import log

import numpy as np

from tradeoff.models.arrays import Floats
from tradeoff.models.choice.formula import Formula
from tradeoff.models.choice.offers import CostType, Offers
from tradeoff.models.errors import InputError

_FINITE_DIFFERENCE_STEP = 1e-5


@dataclass(frozen=True)
class Utility:
    """`value(reward, cost, *parameters)` broadcasts, and keeps its arguments' dtype.

    Parameters are on the scale on which their prior is Gaussian, such as `log_alpha`. There may be
    one extra parameter, whose default prior has the mean and SD in `extra_prior`.
    """

    name: str
    value: Callable[..., Floats]
    cost_types: tuple[CostType, ...]
    parameters: tuple[str, ...] = ("log_alpha",)
    extra_prior: tuple[float, float] = (0.0, 1.0)

    def compute_difference(self, offers: Offers, parameters: Sequence[Floats]) -> Floats:
        """Return u(low) - u(high), (..., offers). `parameters` broadcast against the offers."""
        with np.errstate(all="ignore"):
            low = self.value(offers.reward_low, offers.cost_low, *parameters)
            return low - self.value(offers.reward_high, offers.cost_high, *parameters)

    def compute_difference_derivatives(
        self, offers: Offers, parameters: Floats
    ) -> tuple[Floats, Floats]:
        """Return u(low) - u(high), (..., offers), and its central-difference derivatives,
        (parameters, ..., offers), accurate to about 1e-10. `parameters` is (parameters, ...)."""
        count = len(parameters)
        shifted = (parameters.T[..., None, :] + _get_shifts(count)).T
        values = self.compute_difference(offers, list(shifted[..., None]))
        return values[0], (values[1 : count + 1] - values[count + 1 :]) / (
            2 * _FINITE_DIFFERENCE_STEP
        )

    def fix_extra_parameter(self, extra: float) -> Utility:
        """Return the utility of `log_alpha` alone, with the extra parameter fixed at `extra`."""
        name = f"{self.name} with {self.parameters[1]} held at {extra:g}"
        return Utility(
            name, partial(_evaluate_with_fixed_parameter, self.value, extra), self.cost_types
        )


@cache
def _get_shifts(count: int) -> Floats:
    """Return no shift, a step up in each parameter, then a step down: (2 count + 1, count)."""
    return _FINITE_DIFFERENCE_STEP * np.vstack([np.zeros(count), np.eye(count), -np.eye(count)])


def _evaluate_with_fixed_parameter(
    value: Callable[..., Floats], extra: float, reward: Floats, cost: Floats, log_alpha: Floats
) -> Floats:
    return value(reward, cost, log_alpha, np.array(extra, np.result_type(log_alpha, 1.0)))


def hyperbolic(reward: Floats, cost: Floats, log_alpha: Floats) -> Floats:
    """R / (1 + alpha C)"""
    return reward / (1 + np.exp(log_alpha) * cost)


def exponential(reward: Floats, cost: Floats, log_alpha: Floats) -> Floats:
    """R exp(-alpha C)"""
    return reward * np.exp(-np.exp(log_alpha) * cost)


def parabolic(reward: Floats, cost: Floats, log_alpha: Floats) -> Floats:
    """R - alpha C^2"""
    return reward - np.exp(log_alpha) * cost**2


def linear(reward: Floats, cost: Floats, log_alpha: Floats) -> Floats:
    """R - alpha C"""
    return reward - np.exp(log_alpha) * cost


def cara(reward: Floats, cost: Floats, log_alpha: Floats) -> Floats:
    """(1 - C) (1 - exp(-alpha R)) / alpha"""
    alpha = np.exp(log_alpha)
    return (cost - 1) * np.expm1(-alpha * reward) / alpha


def power(reward: Floats, cost: Floats, log_alpha: Floats) -> Floats:
    """R (1 - C)^alpha, the certainty equivalent of (1 - C) R^(1 / alpha)"""
    return np.asarray(reward * np.exp(np.exp(log_alpha) * np.log1p(-cost)))


def odds_hyperbolic(reward: Floats, cost: Floats, log_alpha: Floats) -> Floats:
    """R / (1 + alpha C / (1 - C))"""
    return hyperbolic(reward, cost / (1 - cost), log_alpha)


def quasi_hyperbolic(reward: Floats, cost: Floats, log_alpha: Floats, log_bias: Floats) -> Floats:
    """R exp(-alpha C), times the present bias if C > 0"""
    return np.asarray(reward * np.exp(np.sign(cost) * log_bias - np.exp(log_alpha) * cost))


def hyperboloid(reward: Floats, cost: Floats, log_alpha: Floats, log_s: Floats) -> Floats:
    """R / (1 + alpha C)^s"""
    return np.asarray(reward * np.exp(-np.exp(log_s) * np.log1p(np.exp(log_alpha) * cost)))


def prelec(reward: Floats, cost: Floats, log_alpha: Floats, log_gamma: Floats) -> Floats:
    """R exp(-alpha (-log(1 - C))^gamma): `power`, with Prelec's probability weighting"""
    return exponential(reward, np.exp(np.exp(log_gamma) * np.log(-np.log1p(-cost))), log_alpha)


def effort_power(reward: Floats, cost: Floats, log_alpha: Floats, log_gamma: Floats) -> Floats:
    """R - alpha C^gamma"""
    return linear(reward, np.exp(np.exp(log_gamma) * np.log(cost)), log_alpha)


UTILITIES = {
    utility.name: utility
    for utility in (
        Utility("hyperbolic", hyperbolic, ("delay", "effort")),
        Utility("exponential", exponential, ("delay", "effort")),
        Utility("parabolic", parabolic, ("effort",)),
        Utility("linear", linear, ("delay", "effort", "risk")),
        Utility("cara", cara, ("risk",)),
        Utility("power", power, ("risk",)),
        Utility("odds_hyperbolic", odds_hyperbolic, ("risk",)),
    )
}
# Fitted only on request. Each `extra_prior` is centred on the simpler utility that it extends.
EXTENDED_UTILITIES = {
    utility.name: utility
    for utility in (
        Utility(
            "quasi_hyperbolic", quasi_hyperbolic, ("delay",), ("log_alpha", "log_bias"), (0, 0.3)
        ),
        Utility("hyperboloid", hyperboloid, ("delay",), ("log_alpha", "log_s"), (0, 0.6)),
        Utility("prelec", prelec, ("risk",), ("log_alpha", "log_gamma"), (0, 0.5)),
        Utility(
            "effort_power", effort_power, ("effort",), ("log_alpha", "log_gamma"), (log(2), 0.5)
        ),
    )
}
DEFAULT_UTILITY: dict[CostType, str] = {
    "delay": "hyperbolic",
    "effort": "parabolic",
    "risk": "power",
}


def get_utility(name: str, cost_type: CostType) -> Utility:
    """Return the built-in utility called `name`, or parse `name` as a formula.

    Risk-only utilities treat the cost as a probability, so other cost types reject them.
    """
    if not re.fullmatch(r"[\w-]*", name):
        formula = Formula.parse(name)
        return Utility(
            name, formula, (cost_type,), tuple(f"log_{parameter}" for parameter in formula.names)
        )
    available = {
        name: utility
        for name, utility in (UTILITIES | EXTENDED_UTILITIES).items()
        if cost_type == "risk" or utility.cost_types != ("risk",)
    }
    if name not in available:
        raise InputError(
            f"{name[:40]!r} is not a utility for {cost_type}; "
            f"use a formula or one of {', '.join(available)}",
            "utility",
        )
    return available[name]
