"""Search for the smallest sample size that reaches `TARGET_POWER`."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from tradeoff.analysis.simulation.settings import MAX_SAMPLE_SIZE, MIN_SAMPLE_SIZE

TARGET_POWER = 0.8


class SampleSize(NamedTuple):
    participants: int
    power: float


def find_sample_size(
    compute_power: Callable[[int], float],
    known_powers: Mapping[int, float],
    step: int = 1,
    tolerance: float = 0,
) -> SampleSize:
    """Return the smallest multiple of `step` that reaches TARGET_POWER, else the largest allowed.

    Bisection starts between the neighbouring sizes in `known_powers`, so that the result agrees
    with them even where power is estimated with noise. It stops at the relative `tolerance`.
    """
    # Sizes are in units of `step`. The power at `lower` is always below TARGET_POWER.
    powers = {size // step: power for size, power in known_powers.items()}
    underpowered_sizes = (size for size, power in powers.items() if power < TARGET_POWER)
    lower = max(underpowered_sizes, default=(MIN_SAMPLE_SIZE - 1) // step)
    upper = min((size for size in powers if size > lower), default=MAX_SAMPLE_SIZE // step)
    if upper not in powers:
        powers[upper] = compute_power(upper * step)
    while powers[upper] >= TARGET_POWER and upper - lower > max(1, tolerance * upper):
        middle = max(round((lower * upper) ** 0.5), lower + 1)
        powers[middle] = compute_power(middle * step)
        lower, upper = (lower, middle) if powers[middle] >= TARGET_POWER else (middle, upper)
    return SampleSize(upper * step, float(powers[upper]))
