"""The `[bonus]` table of a study file."""

from decimal import ROUND_DOWN, Context
from math import floor
from typing import Annotated

from pydantic import Field

from tradeoff.design.study.currencies import CurrencyCode, get_decimal_count
from tradeoff.design.study.fields import Count, Number, StrictModel


class Bonus(StrictModel):
    """One choice is paid. Its offer never depends on the participant's answers."""

    rate: Annotated[Number, Field(gt=0, le=1e6)] = 1
    """Money paid for each unit of reward. If unset, it is lowered until the largest reward's payout
    is within `cap`."""
    cap: Annotated[Number, Field(gt=0, le=1e7)]
    """The maximum payout. It must be at least `rate` times the largest reward."""
    trials: Annotated[Count, Field(ge=1, le=20)] = 3
    """How many of each decision phase's offers are drawn in advance, and so may be paid."""
    currency: CurrencyCode | None = None
    """The payout currency, which `rate` and `cap` are in. By default the study's `currency`."""

    def compute_thousandths(self, reward: float, currency: str) -> int:
        """Return the payout for `reward`, rounded to the minor unit of `currency`."""
        minor_units: int = 10 ** get_decimal_count(currency)
        amount = min(round(minor_units * reward * self.rate), floor(minor_units * self.cap + 1e-6))
        return amount * (1000 // minor_units)

    def exceeds_cap(self, reward: float) -> bool:
        return reward * self.rate > self.cap * (1 + 1e-9)

    def compute_max_rate(self, largest_reward: float) -> float:
        """The maximum rate, to two significant figures, with rate * `largest_reward` <= `cap`."""
        return float(Context(2, ROUND_DOWN).create_decimal(f"{self.cap / largest_reward:.12g}"))

    def describe_capping(self, largest_reward: float) -> str:
        return (
            f"every reward over {self.cap / self.rate:.12g} pays the same, though rewards reach "
            f"{largest_reward:.12g}, so the larger option is not worth its cost; lower the rate "
            f"to {self.compute_max_rate(largest_reward):.12g}, or raise the cap to "
            f"{largest_reward * self.rate:.12g}"
        )
