"""A session's random numbers, each a function of its seed and a label."""

from dataclasses import dataclass
from hashlib import shake_128

import numpy as np

from tradeoff.models.arrays import Floats


@dataclass(frozen=True)
class SeededRandom:
    """Stateless random numbers from SHAKE-128 of `seed`, `scope` and a label.

    Unlike NumPy's generators, a hash is stable across releases, and past values do not predict
    later ones. Changing a label changes the trials of stored sessions.
    """

    seed: int
    scope: str = ""

    def with_scope(self, scope: str) -> SeededRandom:
        return SeededRandom(self.seed, f"{self.scope}/{scope}")

    def draw_uniforms(self, label: str, count: int) -> Floats:
        return np.asarray((np.frombuffer(self._hash_label(label, count), "<u8") >> 11) / 2.0**53)

    def draw_uniform(self, label: str) -> float:
        return (int.from_bytes(self._hash_label(label, 1), "little") >> 11) / 2.0**53

    def draw_integer(self, label: str, bound: int) -> int:
        return int(self.draw_uniform(label) * bound)

    def draw_sample(self, label: str, bound: int, count: int) -> list[int]:
        """`count` distinct integers in [0, `bound`), by a partial Fisher-Yates shuffle."""
        swapped: dict[int, int] = {}
        values = []
        for index, draw in enumerate(self.draw_uniforms(label, count).tolist()):
            swap_index = index + int(draw * (bound - index))
            values.append(swapped.get(swap_index, swap_index))
            swapped[swap_index] = swapped.get(index, index)
        return values

    def draw_permutation(self, label: str, count: int) -> list[int]:
        return self.draw_sample(label, count, count)

    def _hash_label(self, label: str, count: int) -> bytes:
        return shake_128(f"{self.seed}{self.scope}/{label}".encode()).digest(8 * count)
