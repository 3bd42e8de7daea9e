"""The posterior over a choice model's parameters, by quadrature on an adaptive grid."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import Self

import numpy as np

from tradeoff.models.arrays import Floats
from tradeoff.models.choice.model import ChoiceModel, compute_log_joint_probability
from tradeoff.models.choice.offers import Choices
from tradeoff.models.choice.priors import Prior
from tradeoff.models.inference.grid import GRID_SHAPES, Grid, GridAxis

_MAX_REFINEMENTS = 12
_CHUNK_SIZE = 42_000  # keeps temporary arrays in the CPU cache
_MAX_FLOAT32_TRIALS = 200
_MIN_REVERSAL_GAIN = 3.0  # nats: a Bayes factor of 20
_MAX_DIFFERENCE = 1e15  # beta times a utility difference stays finite in float32


@dataclass(frozen=True, eq=False)
class Posterior:
    """`log_likelihood + offset` is the log likelihood at the grid's nodes. The array is float32."""

    model: ChoiceModel
    grid: Grid
    log_likelihood: Floats
    offset: float = 0.0

    @classmethod
    def from_prior(cls, model: ChoiceModel) -> Self:
        grid = Grid.from_prior(model.prior)
        return cls(model, grid, np.zeros(grid.shape, np.float32))

    @classmethod
    def fit(cls, model: ChoiceModel, choices: Choices) -> Posterior:
        """Return the posterior given all of `choices`."""
        return cls._from_grid(Grid.from_prior(model.prior), model, choices)._refine_grid(choices)

    def update(self, choices: Choices) -> Posterior:
        """Return the posterior after the last of `choices`. The earlier ones are read only if the
        grid is refined."""
        increment = _compute_log_likelihood(self.grid, self.model, choices[-1:])
        updated = Posterior(self.model, self.grid, self.log_likelihood + increment, self.offset)
        return updated._refine_grid(choices)

    def replace_prior(self, prior: Prior) -> Posterior:
        """Return the posterior of the same choices under `prior`, which this grid must resolve."""
        return Posterior(
            replace(self.model, prior=prior), self.grid, self.log_likelihood, self.offset
        )

    @property
    def mass(self) -> Floats:
        """Each node's probability."""
        return self._normalised[0]

    @property
    def log_evidence(self) -> float:
        """The log probability of the choices under the model."""
        return self._normalised[1]

    @cached_property
    def utility_mass(self) -> Floats:
        """The marginal over the utility's parameters, (slices, alpha cells)."""
        return np.asarray(self.mass.sum(axis=0))

    @cached_property
    def beta_mass(self) -> Floats:
        return np.asarray(self.mass.sum(axis=(1, 2)))

    @cached_property
    def mean(self) -> Floats:
        return np.array([(mass * theta).sum() for mass, theta in self._marginals])

    @cached_property
    def sd(self) -> Floats:
        pairs = zip(self._marginals, self.mean, strict=True)
        return np.sqrt([(mass * (theta - mean) ** 2).sum() for (mass, theta), mean in pairs])

    def get_nodes(self) -> tuple[Floats, Floats]:
        """Return every node's theta (parameters, nodes) and probability (nodes,)."""
        theta = np.array(np.broadcast_arrays(*self.grid.theta))
        return theta.reshape(len(theta), -1), self.mass.ravel()

    def compute_quantiles(self, levels: Floats) -> Floats:
        """Return the marginal quantiles at `levels`, (parameters, levels)."""
        grid, utility_mass = self.grid, self.utility_mass
        edges = grid.edges + grid.shifts[:, None]
        cumulative = np.hstack([np.zeros((len(utility_mass), 1)), utility_mass.cumsum(axis=1)])
        points = np.sort(edges.ravel())
        total = sum(np.interp(points, *pair) for pair in zip(edges, cumulative, strict=True))
        extra = (
            [_compute_axis_quantiles(grid.extra, utility_mass.sum(axis=1), levels)]
            if len(utility_mass) > 1
            else []
        )
        beta = _compute_axis_quantiles(grid.beta, self.beta_mass, levels)
        return np.array([np.interp(levels, total, points), *extra, beta])

    def to_bytes(self) -> bytes:
        header = np.append(self.offset, self.grid.to_array())
        return header.astype("<f8").tobytes() + self.log_likelihood.astype("<f4").tobytes()

    @classmethod
    def from_bytes(cls, models: Sequence[ChoiceModel], stored: bytes) -> tuple[Self, ...]:
        """Parse concatenated `to_bytes` outputs. `models` may outnumber the stored posteriors."""
        posteriors, position = [], 0
        for model in models:
            if position == len(stored):
                break
            shape = GRID_SHAPES[len(model.parameters)]
            header = np.frombuffer(stored, "<f8", 1 + Grid.get_array_length(shape), position)
            table = np.frombuffer(stored, "<f4", prod(shape), position + header.nbytes).reshape(
                shape
            )
            posteriors.append(
                cls(model, Grid.from_array(header[1:], shape), table, float(header[0]))
            )
            position += header.nbytes + table.nbytes
        return tuple(posteriors)

    @classmethod
    def _from_grid(cls, grid: Grid, model: ChoiceModel, choices: Choices) -> Posterior:
        total, step = np.zeros(grid.shape), _MAX_FLOAT32_TRIALS
        for start in range(0, len(choices), step):
            total += _compute_log_likelihood(grid, model, choices[start : start + step])
        maximum = float(total.max())
        return cls(model, grid, (total - maximum).astype(np.float32), maximum)

    def _refine_grid(self, choices: Choices) -> Posterior:
        posterior = self
        for _ in range(_MAX_REFINEMENTS):
            if (grid := posterior.grid.refine(posterior.utility_mass, posterior.beta_mass)) is None:
                break
            posterior = self._from_grid(grid, self.model, choices)
        return posterior

    @cached_property
    def _normalised(self) -> tuple[Floats, float]:
        log_joint = self.log_likelihood + self.model.prior.compute_log_density(self.grid.theta)
        maximum = log_joint.max()
        # The floor avoids subnormal numbers, which would slow later float32 sums.
        mass = np.exp(np.maximum(log_joint - maximum, -50)) * self.grid.volumes
        total = mass.sum()
        return mass / total, float(self.offset + maximum + np.log(total))

    @cached_property
    def _marginals(self) -> list[tuple[Floats, Floats]]:
        """For each parameter, masses and the values that they broadcast against."""
        utility_marginals = ((self.utility_mass, theta) for theta in self.grid.theta[:-1])
        return [*utility_marginals, (self.beta_mass, self.grid.beta.nodes)]


def _compute_axis_quantiles(axis: GridAxis, mass: Floats, levels: Floats) -> Floats:
    """Return quantiles along `axis`, interpolating the log density between its few nodes."""
    fine_nodes = np.interp(np.arange(0, len(mass) - 1, 1 / 32), np.arange(len(mass)), axis.nodes)
    fine_mass = np.exp(np.interp(fine_nodes, axis.nodes, np.log(mass / axis.widths))) * np.gradient(
        fine_nodes
    )
    return np.asarray(
        np.interp(levels, (fine_mass.cumsum() - fine_mass / 2) / fine_mass.sum(), fine_nodes)
    )


def _compute_log_likelihood(grid: Grid, model: ChoiceModel, choices: Choices) -> Floats:
    """Return the log likelihood of `choices` at each node, with the grid's shape."""
    difference = model.utility.compute_difference(
        choices.offers, [values[..., None] for values in grid.theta[:-1]]
    )
    signed_difference = np.where(choices.chose_low, difference, -difference).clip(
        -_MAX_DIFFERENCE, _MAX_DIFFERENCE
    )
    signed_difference = signed_difference.reshape(-1, len(choices)).T.astype(np.float32, order="C")[
        :, None, :
    ]
    beta = np.exp(grid.beta.nodes.clip(-50, 50)).astype(np.float32)[:, None]
    total = np.zeros((len(beta), signed_difference.shape[-1]), np.float32)
    step = max(_CHUNK_SIZE // total.size, 1)
    for start in range(0, len(choices), step):
        total += compute_log_joint_probability(
            signed_difference[start : start + step] * beta, model.lapse
        )
    return total.reshape(grid.shape)


def is_reverse_coded(posterior: Posterior, choices: Choices) -> bool:
    """Return whether swapping low and high in `choices` clearly raises `posterior`'s evidence."""
    if choices.chose_low.all() or not choices.chose_low.any():
        return False
    swapped = Posterior.fit(posterior.model, Choices(choices.offers, ~choices.chose_low))
    return swapped.log_evidence > posterior.log_evidence + _MIN_REVERSAL_GAIN


def compute_model_probabilities(posteriors: Sequence[Posterior]) -> Floats:
    """Return the posterior probabilities of rival models of the same choices, (models,), under a
    uniform prior."""
    evidence = np.array([posterior.log_evidence for posterior in posteriors])
    odds = np.exp(evidence - evidence.max())
    return np.asarray(odds / odds.sum())
