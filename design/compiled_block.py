"""The compiled form of a choice block: the arrays and models that are built from its keys."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from tradeoff.design.interning import intern_value
from tradeoff.design.model_resolution import ModelResolver, OptionalMoments, PriorSource
from tradeoff.design.selection.rules import RuleName, SelectionRule
from tradeoff.models.arrays import Floats
from tradeoff.models.choice.formula import Formula
from tradeoff.models.choice.model import ChoiceModel
from tradeoff.models.choice.offers import CostType, Offers
from tradeoff.models.choice.priors import (
    PopulationPrior,
    Prior,
    build_prior_from_points,
    require_indifference_points,
)
from tradeoff.models.choice.utilities import Utility
from tradeoff.models.errors import InputError

# Indifference points closer than this differ by rounding error only.
INDIFFERENCE_TOLERANCE = 1e-6


class _Moments(NamedTuple):
    mean: float
    sd: float


@dataclass(frozen=True, eq=False)
class CompiledBlock:
    offers: Offers
    max_cost: float
    indifference_points: Floats
    """The `log_alpha` at which both options have equal utility, for the offers that have one."""
    measurable_range: tuple[float, float]
    """The minimum and maximum of `indifference_points`."""
    default_prior: Prior
    models: tuple[ChoiceModel, ...]
    """The block's primary model, then its rivals."""
    population: PopulationPrior | None
    """The prior in the block's `population` key. A learned prior replaces it."""
    rule: SelectionRule = field(default_factory=SelectionRule)
    _inner_ranges: dict[int, tuple[float, float]] = field(default_factory=dict)

    @classmethod
    def build(
        cls,
        offers: Offers,
        *,
        cost_type: CostType,
        utility_name: str,
        rival_names: Sequence[str],
        prior: Mapping[str, OptionalMoments],
        population: Mapping[str, OptionalMoments],
        lapse: float,
    ) -> Self:
        """Raises InputError, with the block's key as `field`, if a model cannot be built."""

        def create_resolver(moments: Mapping[str, OptionalMoments]) -> ModelResolver:
            return ModelResolver(cost_type, offers, [PriorSource(utility_name, moments)])

        offers = intern_value(offers, offers.table)
        resolver = create_resolver(prior)
        utility = _resolve_valid_utility(resolver, utility_name)
        points = require_indifference_points(utility, offers)
        default_prior = build_prior_from_points(points, utility, offers)
        primary_prior = resolver.resolve_prior(utility, default_prior)
        models = [ChoiceModel(utility, primary_prior, lapse)]

        # Rivals inherit the primary model's log_alpha and log_beta, stated or not.
        moments = zip(models[0].parameters, primary_prior.mean, primary_prior.sd, strict=True)
        inherited = {
            name: _Moments(mean, sd)
            for name, mean, sd in moments
            if name in ("log_alpha", "log_beta")
        }
        rival_resolver = create_resolver({**prior, **inherited})
        for index, name in enumerate(rival_names):
            try:
                rival = _resolve_valid_utility(rival_resolver, name)
                models.append(ChoiceModel(rival, rival_resolver.resolve_prior(rival), lapse))
            except InputError as error:
                key = f"rivals.{index}" if error.field == "utility" else error.field
                raise InputError(str(error), key) from None

        population_prior = None
        if population:
            configured_prior = create_resolver(population).resolve_prior(utility, primary_prior)
            identity = tuple(map(tuple, np.eye(len(configured_prior.mean)).tolist()))
            population_prior = PopulationPrior(
                configured_prior.mean, configured_prior.sd, identity, primary_prior
            )
        return cls(
            offers=offers,
            max_cost=float(offers.cost_high.max()),
            indifference_points=intern_value(points, points),
            measurable_range=(float(points.min()), float(points.max())),
            default_prior=default_prior,
            models=tuple(models),
            population=population_prior,
        )

    @property
    def model(self) -> ChoiceModel:
        return self.models[0]

    @property
    def utility(self) -> Utility:
        return self.model.utility

    @property
    def parameters(self) -> tuple[str, ...]:
        return self.model.parameters

    def replace_rule(self, name: RuleName, weights: Mapping[str, float]) -> Self:
        """`weights` are by parameter name, and 1 by default."""
        return replace(
            self,
            rule=SelectionRule(
                name, tuple(weights.get(parameter, 1) for parameter in self.parameters)
            ),
        )

    def get_inner_range(self, offer_count: int) -> tuple[float, float]:
        """The range of `log_alpha` with `offer_count` indifference points on each side, or a
        quarter of all points if that is fewer. Each bound is midway between two distinct points."""
        if offer_count not in self._inner_ranges:
            points = np.sort(self.indifference_points)
            gaps = np.flatnonzero(np.diff(points) > INDIFFERENCE_TOLERANCE)
            midpoints = (points[gaps] + points[gaps + 1]) / 2
            side_counts = np.minimum(gaps + 1, len(points) - gaps - 1)
            valid = midpoints[side_counts >= min(offer_count, len(points) // 4, side_counts.max())]
            self._inner_ranges[offer_count] = float(valid[0]), float(valid[-1])
        return self._inner_ranges[offer_count]


def _resolve_valid_utility(resolver: ModelResolver, name: str) -> Utility:
    """A formula needs a prior for its extra parameter, and a finite value for every option."""
    utility, prior = resolver.resolve_utility(name), resolver.sources[0].moments
    if not isinstance(formula := utility.value, Formula):
        return utility
    if missing := [parameter for parameter in utility.parameters[1:] if parameter not in prior]:
        raise InputError(
            "a formula's extra parameter needs a mean and an sd", f"prior.{missing[0]}"
        )
    extra_means = [np.array(prior[parameter].mean) for parameter in utility.parameters[1:]]
    for rewards, costs in resolver.offers.table.reshape(2, 2, -1):
        values = formula.evaluate_unclipped(
            rewards, costs, np.array([[-20], [0], [20]]), *extra_means
        )
        if len(invalid := np.flatnonzero(~np.isfinite(values).any(axis=0))):
            option = f"R = {rewards[invalid[0]]:g}, C = {costs[invalid[0]]:g}"
            raise InputError(f"{name} has no finite value at {option}", "utility")
    return utility
