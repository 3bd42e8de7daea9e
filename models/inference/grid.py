"""The adaptive quadrature grid of a choice model's posterior.

For large beta the posterior of `log_alpha` is nearly uniform between two adjacent indifference
points and falls sharply outside them, to a level that `lapse` sets. That axis therefore has
non-uniform cells. In `log_beta` the posterior is smooth with heavy tails, for which the trapezoid
rule under a sinh map converges fastest. Every axis always spans the prior, because later choices
can return mass to any region.

An extra parameter is correlated with `log_alpha` along a curved ridge. Each of its nodes is a slice
in which the same cells are shifted onto the ridge. With two parameters there is one slice. Arrays
over the grid are (beta nodes, slices, alpha cells).
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from tradeoff.models.arrays import Bools, Floats
from tradeoff.models.choice.priors import Prior

# By parameter count.
GRID_SHAPES = {2: (30, 1, 96), 3: (22, 21, 56)}

# The grid is refined when a cell exceeds these multiples of a uniform share, or a node exceeds
# `_MAX_NODE_MASS`.
_MAX_ALPHA_MASS = 4.2
_MAX_ALPHA_VARIANCE = 7.0
_MAX_SLICE_MASS = 11.0  # within one slice, where the shared cells fit less closely
_MAX_NODE_MASS = 0.27
# An axis is extended when the density at an end exceeds this fraction of its maximum.
_MAX_END_DENSITY = 1e-4


class GridAxis(NamedTuple):
    """Nodes centre + scale sinh(t) for evenly spaced t, and their quadrature weights."""

    nodes: Floats
    widths: Floats

    @classmethod
    def from_range(cls, centre: float, scale: float, low: float, high: float, count: int) -> Self:
        first, last = np.arcsinh((low - centre) / scale), np.arcsinh((high - centre) / scale)
        step = (last - first) / (count - 1)
        t = first + step * np.arange(count)
        return cls(centre + scale * np.sinh(t), scale * step * np.cosh(t))

    @classmethod
    def from_radius(cls, mean: float, sd: float, radius: float, count: int) -> Self:
        return cls.from_range(mean, sd, mean - radius, mean + radius, count)

    def can_resolve(self, mass: Floats) -> bool:
        is_too_coarse = mass.max() > _MAX_NODE_MASS
        return len(mass) == 1 or not (is_too_coarse or _detect_truncation(mass / self.widths).any())

    def recentre(self, mass: Floats) -> GridAxis:
        density = mass / self.widths
        ends = _extend_range(self.nodes, _detect_truncation(density))
        return GridAxis.from_range(*_locate_mode(self.nodes, mass, density), *ends, len(mass))


@dataclass(frozen=True, eq=False)
class Grid:
    """`edges` bound the cells of `log_alpha`, before each slice's entry of `shifts` is added."""

    beta: GridAxis
    extra: GridAxis
    shifts: Floats
    edges: Floats

    @classmethod
    def from_prior(cls, prior: Prior) -> Self:
        mean, sd = prior.mean, prior.sd
        beta_count, slice_count, cell_count = GRID_SHAPES[len(mean)]
        # The wide range allows estimates far outside a prior that is too narrow.
        edges = GridAxis.from_radius(mean[0], sd[0], max(7 * sd[0], 8), cell_count + 1).nodes
        beta = GridAxis.from_radius(mean[-1], sd[-1], max(5.5 * sd[-1], 4), beta_count)
        extra = GridAxis(np.zeros(1), np.ones(1))
        if slice_count > 1:
            extra = GridAxis.from_radius(mean[1], sd[1], 5.5 * sd[1], slice_count)
        return cls(beta, extra, np.zeros(slice_count), edges)

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.beta.nodes), len(self.shifts), len(self.edges) - 1

    @cached_property
    def midpoints(self) -> Floats:
        return (self.edges[1:] + self.edges[:-1]) / 2

    @cached_property
    def widths(self) -> Floats:
        return self.edges[1:] - self.edges[:-1]

    @cached_property
    def theta(self) -> list[Floats]:
        """Each parameter at the nodes, as arrays that broadcast to `shape`."""
        extra = [self.extra.nodes[:, None]] if len(self.shifts) > 1 else []
        return [self.midpoints + self.shifts[:, None], *extra, self.beta.nodes[:, None, None]]

    @property
    def volumes(self) -> Floats:
        """Each node's quadrature weight."""
        return self.beta.widths[:, None, None] * (self.extra.widths[:, None] * self.widths)

    def to_array(self) -> Floats:
        return np.concatenate([*self.beta, *self.extra, self.shifts, self.edges])

    @staticmethod
    def get_array_length(shape: tuple[int, int, int]) -> int:
        return 2 * shape[0] + 3 * shape[1] + shape[2] + 1

    @classmethod
    def from_array(cls, flat: Floats, shape: tuple[int, int, int]) -> Self:
        beta = flat[: 2 * shape[0]].reshape(2, -1)
        nodes, widths, shifts = flat[beta.size : beta.size + 3 * shape[1]].reshape(3, -1)
        return cls(GridAxis(*beta), GridAxis(nodes, widths), shifts, flat[-shape[2] - 1 :])

    def refine(self, utility_mass: Floats, beta_mass: Floats) -> Grid | None:
        """Return a grid that resolves these marginals better, or None if this one is adequate.

        `utility_mass` is (slices, alpha cells), and `beta_mass` is (beta nodes,).
        """
        alpha_mass, extra_mass = utility_mass.sum(axis=0), utility_mass.sum(axis=1)
        variance_terms = (self.midpoints - alpha_mass @ self.midpoints) ** 2 + self.widths**2 / 12
        variance_terms /= alpha_mass @ variance_terms
        # A cell at a sharp edge may hold mass that the density at its midpoint misses.
        smoothed = np.convolve(alpha_mass, (0.25, 0.5, 0.25), "same")
        truncated, cell_count = _detect_truncation(alpha_mass / self.widths), len(alpha_mass)
        if (
            smoothed.max() * cell_count < _MAX_ALPHA_MASS
            and utility_mass.max(axis=1).sum() * cell_count < _MAX_SLICE_MASS
            and (smoothed * variance_terms).max() * cell_count < _MAX_ALPHA_VARIANCE
            and not truncated.any()
            and self.beta.can_resolve(beta_mass)
            and self.extra.can_resolve(extra_mass)
        ):
            return None
        extra, shifts = self.extra, self.shifts
        if len(shifts) > 1:
            extra = extra.recentre(extra_mass)
            shifts = self._fit_shifts(utility_mass, extra.nodes)
        edges = self._compute_edges(smoothed, variance_terms, truncated)
        return Grid(self.beta.recentre(beta_mass), extra, shifts, edges)

    def _fit_shifts(self, utility_mass: Floats, nodes: Floats) -> Floats:
        """Return shifts at the new `nodes` that align the slices' modes. They lie on a weighted
        least-squares parabola, extrapolated linearly beyond 3 SD."""
        mode_weights = utility_mass**2 / self.widths
        modes = mode_weights @ self.midpoints / mode_weights.sum(axis=1)
        weights, old_nodes = utility_mass.sum(axis=1), self.extra.nodes
        centre = weights @ old_nodes
        radius = 3 * np.sqrt(weights @ ((old_nodes - centre) ** 2 + self.extra.widths**2 / 12))

        def build_basis(values: Floats) -> Floats:
            z = (values - centre) / radius
            clipped = z.clip(-1, 1)
            return np.array([np.ones_like(z), z, clipped * (2 * z - clipped)]).T

        scale = np.sqrt(weights + 1e-4)
        target = modes + self.shifts - weights @ modes
        return np.asarray(
            build_basis(nodes)
            @ np.linalg.lstsq(build_basis(old_nodes) * scale[:, None], target * scale)[0]
        )

    def _compute_edges(self, mass: Floats, variance_terms: Floats, truncated: Bools) -> Floats:
        """Return cell edges that equalise a blend of mass, variance, cube-root density and asinh
        distance from the mode. The last term limits the width ratio of adjacent cells."""
        centre, scale = _locate_mode(self.midpoints, mass, mass / self.widths)
        low, high = _extend_range(self.edges, truncated)
        distance = np.arcsinh((np.concatenate([[low], self.edges, [high]]) - centre) / scale)
        flattened = np.cbrt(mass * self.widths**2)
        criteria = np.array([mass, mass * variance_terms, flattened, np.diff(distance[1:-1])])
        allocation = (np.array([0.35, 0.25, 0.2, 0.2]) / criteria.sum(axis=1)) @ criteria
        total = np.concatenate([[0, 0.3 * truncated[0]], allocation, [0.3 * truncated[1]]]).cumsum()
        levels = np.linspace(0, total[-1], len(self.edges))
        return np.asarray(centre + scale * np.sinh(np.interp(levels, total, distance)))


def _locate_mode(nodes: Floats, mass: Floats, density: Floats) -> tuple[float, float]:
    """Return the location and approximate width of a marginal's high-density region."""
    mode_weights = mass * density
    return float(mode_weights @ nodes / mode_weights.sum()), float(0.5 / density.max())


def _detect_truncation(density: Floats) -> Bools:
    """Return whether the density is too high at the axis's lower and upper end, (2,)."""
    return np.asarray(density[:: len(density) - 1] > _MAX_END_DENSITY * density.max())


def _extend_range(axis: Floats, truncated: Bools) -> tuple[float, float]:
    """Return the axis's ends, each moved out by a quarter of the range where `truncated`."""
    radius = (axis[-1] - axis[0]) / 4
    return axis[0] - radius * truncated[0], axis[-1] + radius * truncated[1]
