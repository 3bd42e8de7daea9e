"""Offers and the choices made among them."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from tradeoff.models.arrays import Bools, Floats, Ints

CostType = Literal["delay", "effort", "risk"]
OFFER_FIELDS = ("reward_low", "cost_low", "reward_high", "cost_high")


@dataclass(frozen=True, eq=False)
class Offers:
    """Pairs of a low option (smaller reward and cost) and a high option.

    `table` is (4, offers), with rows in the order of `OFFER_FIELDS`. Cost is in days for delay, the
    probability of winning nothing for risk, and a level for effort.
    """

    table: Floats

    @classmethod
    def from_columns(
        cls,
        reward_low: ArrayLike,
        cost_low: ArrayLike,
        reward_high: ArrayLike,
        cost_high: ArrayLike,
    ) -> Self:
        """Build offers from four columns. A scalar broadcasts to a constant column."""
        columns = np.broadcast_arrays(reward_low, cost_low, reward_high, cost_high)
        return cls(np.array(columns, dtype=np.float64).reshape(4, -1))

    @property
    def reward_low(self) -> Floats:
        return self.table[0, :]

    @property
    def cost_low(self) -> Floats:
        return self.table[1, :]

    @property
    def reward_high(self) -> Floats:
        return self.table[2, :]

    @property
    def cost_high(self) -> Floats:
        return self.table[3, :]

    def __len__(self) -> int:
        return int(self.table.shape[1])

    def __getitem__(self, index: Ints | Bools | slice | list[int]) -> Offers:
        if isinstance(index, np.ndarray) and index.dtype != bool:
            return Offers(self.table.take(index, axis=1))  # several times faster than indexing
        return Offers(np.ascontiguousarray(self.table[:, index]))

    def astype(self, dtype: DTypeLike) -> Offers:
        return Offers(self.table.astype(dtype))


@dataclass(frozen=True, eq=False)
class Choices:
    """One participant's or Other's answered trials, in order. Missed trials are excluded."""

    offers: Offers
    chose_low: Bools

    def __len__(self) -> int:
        return len(self.offers)

    def __getitem__(self, index: Ints | Bools | slice | list[int]) -> Choices:
        return Choices(self.offers[index], self.chose_low[index])
