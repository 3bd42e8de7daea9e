"""Bisection, vectorised over intervals."""

from collections.abc import Callable

import numpy as np

from tradeoff.models.arrays import Bools, Floats


def bisect_intervals(
    predicate: Callable[[Floats], Bools], start: Floats, end: Floats, iteration_count: int
) -> Floats:
    """Return the points between `start` and `end` at which `predicate` changes from true to false.

    All arrays have one shape. The error is at most `|end - start| / 2**(iteration_count + 1)`.
    """
    middle, step = (start + end) / 2, (end - start) / 4
    for _ in range(iteration_count):
        middle = middle + np.where(predicate(middle), step, -step)
        step = step / 2
    return middle
