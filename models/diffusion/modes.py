"""The eigenmodes of the evidence between bounds at +-1, under unit noise.

With drift m(t), put p = exp(m x - int m^2 / 2) q. Then q_t = q_xx / 2 - m' x q, which on
Gauss-Lobatto nodes is a symmetric matrix. One eigendecomposition serves every constant drift,
and one more serves every ramp of a given slope, since a falling ramp mirrors a rising one.
"""

import math
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import eval_legendre, roots_jacobi

from tradeoff.models.arrays import Floats

NODE, ROOT_WEIGHT, BARYCENTRIC = range(3)
DECAY, FLUX_UP, FLUX_DOWN = range(3)


class Modes(NamedTuple):
    """`grid` is (3, n): each node, the root of its weight, and its interpolation weight.

    `steady` and `ramp` are (3 + n, n): each mode's decay rate and its flux through the upper and
    the lower bound, then the modes. Row 3 + j of `steady` is steady mode j on the nodes; row
    3 + j of `ramp` is the coefficient of steady mode j in each of the ramp's modes.
    """

    grid: Floats
    steady: Floats
    ramp: Floats


def select_node_count(shift: float, slope: float, start: float) -> int:
    """Return a node count that resolves the factor exp(shift x) of a drift change, from `start`.

    On a slow ramp, diffusion smooths the density before the full factor accumulates.
    """
    resolution = min(shift, 1.2 * math.sqrt(slope)) + 12 * max(abs(start) - 0.15, 0) if shift else 0
    return 32 if resolution <= 4.5 else 48 if resolution <= 8 else 64 if resolution <= 12 else 96


@lru_cache(maxsize=128)
def compute_modes(count: int, slope: float) -> Modes:
    """Return the modes on `count` interior nodes, for a drift that rises at `slope`."""
    grid, steady, position = _compute_steady_modes(count)
    if math.isinf(slope):
        return Modes(grid, steady, steady)
    decay, vectors = np.linalg.eigh(np.diag(steady[DECAY]) + slope * position)
    return Modes(grid, steady, np.vstack([decay, steady[FLUX_UP:3] @ vectors, vectors]))


@cache
def _compute_steady_modes(count: int) -> tuple[Floats, Floats, Floats]:
    """Return `Modes.grid`, `Modes.steady`, and the position operator in the steady basis."""
    degree = count + 1
    nodes = np.concatenate([[-1], roots_jacobi(count, 1, 1)[0], [1]])
    legendre = eval_legendre(degree, nodes)
    weights = 2 / (degree * (degree + 1) * legendre**2)
    derivative = legendre[:, None] / legendre / (nodes[:, None] - nodes + np.eye(count + 2))
    derivative -= np.diag(derivative.sum(axis=1))
    root_weights = np.sqrt(weights[1:-1])
    # The singular values of the derivative keep the slow modes' rates to full precision, which
    # the eigenvalues of its square would not.
    weighted_derivative = np.sqrt(weights / 2)[:, None] * derivative
    _, singular, vectors = np.linalg.svd(
        weighted_derivative[:, 1:-1] / root_weights, full_matrices=False
    )
    vectors = vectors[::-1]
    # The weak form's flux converges twice as fast as the derivative at the bound.
    flux = (
        -weighted_derivative[:, [-1, 0]].T
        @ (weighted_derivative[:, 1:-1] / root_weights)
        @ vectors.T
    )
    grid = np.array([nodes[1:-1], root_weights, 1 / (degree * (degree + 1) * legendre[1:-1])])
    steady = np.ascontiguousarray(np.vstack([singular[::-1] ** 2, flux, vectors]))
    return grid, steady, vectors * nodes[1:-1] @ vectors.T
