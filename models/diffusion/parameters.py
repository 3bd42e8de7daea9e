"""The models' parameters and data, in seconds and in the paper's units of value."""

import math
from dataclasses import dataclass

from tradeoff.models.arrays import Floats, Ints

NOISE = 0.1
MODELS = (0, 1, 2, 3)
SHIFT_PARAMETERS = {0: (), 1: ("switch_time",), 2: ("rate",), 3: ("switch_time", "rate")}
DEFAULT_CONTAMINANT = 0.02
MAX_BIAS = 0.7
# The maximum change in drift * bound / noise^2. Rounding error grows as its exponential.
MAX_SHIFT = 20.0


@dataclass(frozen=True)
class Process:
    """The parameters of a diffusion, except its drifts.

    The drift keeps its initial value until `switch_time` (seconds of decision time), then moves
    to its final value at `rate` value units per second; an infinite rate is a step. `bias` is the
    starting point as a fraction of `bound`, positive towards yes.
    """

    bound: float
    non_decision_time: float = 0.0
    switch_time: float = 0.0
    rate: float = math.inf
    bias: float = 0.0

    @property
    def time_unit(self) -> float:
        """Seconds per unit of normalised time, in which the bounds are +-1 and the noise is 1."""
        return (self.bound / NOISE) ** 2

    @property
    def drift_unit(self) -> float:
        """Value units per unit of normalised drift."""
        return NOISE**2 / self.bound

    @property
    def slope(self) -> float:
        """`rate` in normalised units."""
        return self.rate * self.time_unit / self.drift_unit


@dataclass(frozen=True, eq=False)
class Trials:
    """One participant's trials in one condition.

    `attributes` is (trials, attributes). `choice` is 1 for yes, -1 for no and 0 for a missed trial,
    whose `rt` (seconds) is ignored.
    """

    attributes: Floats
    choice: Ints
    rt: Floats


@dataclass(frozen=True)
class Assumptions:
    """The likelihood's assumptions besides the diffusion.

    A fraction `contaminant` of responses are uniform over the response window, which ends at
    `deadline` (seconds) or else at the slowest response. With a deadline, a missed trial is a
    decision after it; `truncated` means that such trials were not recorded.
    """

    contaminant: float = DEFAULT_CONTAMINANT
    free_bias: bool = False
    deadline: float | None = None
    truncated: bool = False
