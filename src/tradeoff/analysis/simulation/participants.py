"""The generating distribution of each block, and the participants sampled from it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from tradeoff.analysis.simulation.settings import SimulationSettings
from tradeoff.design.session.counterbalance import Cell, list_cells
from tradeoff.design.study.blocks import ChoiceBlock
from tradeoff.design.study.study import Study
from tradeoff.models.arrays import Floats
from tradeoff.models.choice.priors import compute_alpha_shift
from tradeoff.models.errors import InputError

# The default population SD, relative to the prior SD. A prior is wider than any one population.
_PRIOR_SD_FRACTION = 0.5


@dataclass(frozen=True, eq=False)
class ParticipantParameters:
    """One participant's true parameters in one block. `theta` is under the block's utility.

    The participant chooses by `block.compiled.models[model_index]`. For a rival model,
    `extra_parameters` are its parameters between `log_alpha` and `log_beta`.
    """

    theta: Floats
    model_index: int = 0
    extra_parameters: tuple[float, ...] = ()

    def compute_model_parameters(self, block: ChoiceBlock, log_alpha: float) -> Floats:
        """Return the generating model's parameters, for `log_alpha` on the block's scale."""
        if self.model_index == 0:
            return np.array([log_alpha, *self.theta[1:]])
        rival_mean = block.compiled.models[self.model_index].prior.mean
        block_mean = block.compiled.model.prior.mean
        log_beta = self.theta[-1] + rival_mean[-1] - block_mean[-1]
        return np.array(
            [log_alpha + rival_mean[0] - block_mean[0], *self.extra_parameters, log_beta]
        )

    def compute_other_scale_shift(self, block: ChoiceBlock) -> float:
        """Return the `log_alpha` shift to the Other's scale, where extra parameters are fixed."""
        if len(self.theta) == 2:
            return 0
        utility = block.compiled.model.utility.fix_extra_parameter(self.theta[1])
        return compute_alpha_shift(
            utility, block.compiled.model.fix_extra_parameters().utility, block.compiled.offers
        )


@dataclass(frozen=True, eq=False)
class SimulatedParticipant:
    """`seed` determines the session and the response noise, so rule comparisons are paired."""

    cell: Cell
    group: str
    seed: int
    parameters_by_block: dict[str, ParticipantParameters]


@dataclass(frozen=True, eq=False)
class GeneratingDistribution:
    """A block's population. `mean` is the first group's, and other groups add `difference`."""

    block: ChoiceBlock
    mean: Floats
    covariance: Floats
    difference: Floats
    settings: SimulationSettings

    @classmethod
    def from_settings(cls, block: ChoiceBlock, settings: SimulationSettings) -> Self:
        mean, sd = np.array(
            [_resolve_mean_and_sd(block, 0, name, settings) for name in block.compiled.parameters]
        ).T
        correlation = np.eye(len(mean))
        correlation[0, -1] = correlation[-1, 0] = settings.correlation
        differences = [
            _find_parameter_setting(settings.difference, block, name) or 0.0
            for name in block.compiled.parameters
        ]
        return cls(block, mean, correlation * np.outer(sd, sd), np.array(differences), settings)

    @property
    def sd(self) -> Floats:
        return np.sqrt(self.covariance.diagonal())

    def sample_parameters(
        self, add_difference: bool, rng: np.random.Generator
    ) -> ParticipantParameters:
        deviation = np.linalg.cholesky(self.covariance) @ rng.standard_normal(len(self.mean))
        theta = (self.mean + self.difference if add_difference else self.mean) + deviation
        if not self.block.rivals or rng.random() >= self.settings.rival_share:
            return ParticipantParameters(theta)
        model_index = 1 + int(rng.integers(len(self.block.rivals)))
        names = self.block.compiled.models[model_index].parameters[1:-1]
        extra_parameters = (
            rng.normal(*_resolve_mean_and_sd(self.block, model_index, name, self.settings))
            for name in names
        )
        return ParticipantParameters(theta, model_index, tuple(extra_parameters))


def build_generating_distributions(
    study: Study, settings: SimulationSettings
) -> list[GeneratingDistribution]:
    """Build one per choice block. Raise InputError if `settings` name an unknown parameter."""
    # `population` may name a rival model's parameter, and `difference` may not.
    for field, keys, model_count in (
        ("population", list(settings.population), None),
        ("difference", list(settings.difference), 1),
    ):
        pairs = [
            (block.label, name)
            for block in study.choice_blocks
            for model in block.compiled.models[:model_count]
            for name in model.parameters
        ]
        valid_keys = dict.fromkeys([*(name for _, name in pairs), *map(".".join, pairs)])
        if unknown_keys := [key for key in keys if key not in valid_keys]:
            remedy = f"use {', '.join(valid_keys)}" if valid_keys else "it has no reward/cost block"
            raise InputError(
                f"is not a parameter of this study; {remedy}", f"{field}.{unknown_keys[0]}"
            )
    return [GeneratingDistribution.from_settings(block, settings) for block in study.choice_blocks]


def list_group_names(study: Study, settings: SimulationSettings) -> list[str]:
    """Return the condition names, or a and b if `difference` is set with under two conditions."""
    names = [condition.name for condition in study.conditions]
    if len(names) > 1 or not settings.difference:
        return names or [""]
    return ["a", "b"]


def sample_participants(study: Study, settings: SimulationSettings) -> list[SimulatedParticipant]:
    """Assign participants round-robin to groups, and within each group to block orders."""
    distributions, groups = (
        build_generating_distributions(study, settings),
        list_group_names(study, settings),
    )
    cells, participants = list_cells(study), []
    cells_by_group = [
        [cell for cell in cells if cell.condition == name] or cells for name in groups
    ]
    for index in range(settings.participants):
        index_in_group, group_index = divmod(index, len(groups))
        group_cells = cells_by_group[group_index]
        rng = np.random.default_rng([settings.seed, index])
        seed, cell = int(rng.integers(2**62)), group_cells[index_in_group % len(group_cells)]
        parameters = {
            distribution.block.label: distribution.sample_parameters(group_index > 0, rng)
            for distribution in distributions
        }
        participants.append(SimulatedParticipant(cell, groups[group_index], seed, parameters))
    return participants


def _resolve_mean_and_sd(
    block: ChoiceBlock, model_index: int, name: str, settings: SimulationSettings
) -> tuple[float, float]:
    """Return a parameter's mean and SD from `settings`, else `block.population`, else the prior."""
    model = block.compiled.models[model_index]
    index = model.parameters.index(name)
    mean, sd = model.prior.mean[index], _PRIOR_SD_FRACTION * model.prior.sd[index]
    for override in (
        block.population.get(name),
        _find_parameter_setting(settings.population, block, name),
    ):
        if override:
            mean, sd = mean if override.mean is None else override.mean, override.sd or sd
    return mean, sd


def _find_parameter_setting[Value](
    values: Mapping[str, Value], block: ChoiceBlock, name: str
) -> Value | None:
    return values.get(f"{block.label}.{name}", values.get(name))
