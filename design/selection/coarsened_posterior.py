"""A posterior merged into a few cells, for fast vectorised scoring of offers."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tradeoff.models.arrays import Floats, Ints
from tradeoff.models.choice.offers import Offers
from tradeoff.models.inference.posterior import Posterior

_CHUNK_SIZE = 200_000  # keeps the temporaries in the CPU cache


class ScoringResolution(NamedTuple):
    """The approximate number of bins for each parameter. None keeps every grid node."""

    beta_bin_count: int | None
    extra_bin_count: int | None = None
    alpha_bin_count: int | None = None
    dtype: type = np.float32


@dataclass(frozen=True, eq=False)
class CoarsenedPosterior:
    """Cells over the utility's parameters. `mass` is (`log_beta` nodes, cells), and `theta` has
    each parameter's mean within each cell, as (cells,)."""

    posterior: Posterior
    theta: list[Floats]
    mass: Floats

    @classmethod
    def from_posterior(
        cls, posterior: Posterior, resolution: ScoringResolution
    ) -> CoarsenedPosterior:
        """Bins are finer in the tails than equal-mass bins, since tails dominate the variance."""
        grid, mass, utility_mass = posterior.grid, posterior.mass, posterior.utility_mass
        if not resolution.alpha_bin_count:
            log_alpha, *extra = grid.theta[:-1]
            theta = [log_alpha.ravel(), *(np.repeat(nodes, log_alpha.shape[1]) for nodes in extra)]
            return cls(posterior, theta, mass.reshape(len(mass), -1))
        marginal = utility_mass.sum(axis=0)
        tail_weights = np.cbrt(marginal * grid.widths**2)
        alpha_weights = tail_weights / tail_weights.sum() + marginal / 2
        starts = {-1: compute_bin_starts(alpha_weights, resolution.alpha_bin_count)}
        if resolution.extra_bin_count:
            starts[-2] = compute_bin_starts(
                np.cbrt(utility_mass.sum(axis=1) * grid.extra.widths**2), resolution.extra_bin_count
            )
        merged = np.concatenate(
            [mass, [utility_mass, *(utility_mass * theta for theta in grid.theta[:-1])]]
        )
        for axis, bin_starts in starts.items():
            merged = np.add.reduceat(merged, bin_starts, axis=axis)
        merged, beta_count = merged.reshape(len(merged), -1), len(mass)
        return cls(
            posterior, list(merged[beta_count + 1 :] / merged[beta_count]), merged[:beta_count]
        )

    def iterate_differences(
        self, offers: Offers, indices: Ints, layer_count: int, dtype: type
    ) -> Iterator[tuple[Floats, Floats]]:
        """Yield u(low) - u(high) as (cells, offers) for each chunk of `offers[indices]`, with a
        buffer of shape (`layer_count`, cells, offers).

        Mapping new memory costs as much as filling it, so the buffer is reused. Its size does not
        depend on `indices`, which lets the allocator reuse it between calls too.
        """
        theta: list[Floats] = [values.astype(dtype)[:, None] for values in self.theta]
        values_per_offer = layer_count * self.mass.shape[1]
        step = max(_CHUNK_SIZE // values_per_offer, 8)
        buffer: Floats = np.empty(values_per_offer * step, dtype)
        for start in range(0, len(indices), step):
            chunk = offers[indices[start : start + step]].astype(dtype)
            difference = self.posterior.model.utility.compute_difference(chunk, theta)
            yield (
                difference,
                buffer[: values_per_offer * len(chunk)].reshape(layer_count, -1, len(chunk)),
            )


def compute_bin_starts(weights: Floats, bin_count: int) -> Ints:
    """The start indices of about `bin_count` contiguous bins with equal sums of `weights`."""
    cumulative = weights.cumsum()
    bin_indices = ((cumulative - weights / 2) * (bin_count / cumulative[-1])).astype(np.intp)
    return np.flatnonzero(np.concatenate([[True], bin_indices[1:] > bin_indices[:-1]]))
