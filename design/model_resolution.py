"""Resolving a utility's prior from stated values and defaults, for study blocks and for fits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from tradeoff.models.choice.offers import CostType, Offers
from tradeoff.models.choice.priors import (
    Prior,
    compute_alpha_shift,
    compute_beta_shift,
    compute_default_prior,
)
from tradeoff.models.choice.utilities import Utility, get_utility

# Parameters whose scale depends on the utility, with the offset between two utilities.
_SHIFT_FUNCTIONS = {"log_alpha": compute_alpha_shift, "log_beta": compute_beta_shift}


class OptionalMoments(Protocol):
    @property
    def mean(self) -> float | None: ...

    @property
    def sd(self) -> float | None: ...


@dataclass(frozen=True)
class PriorSource:
    """Prior `moments` by parameter name, stated on the scale of the utility `utility_name`."""

    utility_name: str
    moments: Mapping[str, OptionalMoments]


@dataclass(frozen=True, eq=False)
class ModelResolver:
    """For each mean and each SD, the first of `sources` that states it takes precedence."""

    cost_type: CostType
    offers: Offers
    sources: Sequence[PriorSource]

    def resolve_utility(self, name: str) -> Utility:
        """The utility, with its extra parameter's default at the stated prior mean. Indifference
        points, and all values derived from them, are computed at that mean."""
        utility = get_utility(name, self.cost_type)
        for parameter in utility.parameters[1:]:
            for source in self.sources:
                if (moments := source.moments.get(parameter)) and moments.mean is not None:
                    return replace(utility, extra_prior=(moments.mean, utility.extra_prior[1]))
        return utility

    def resolve_prior(self, utility: Utility, default: Prior | None = None) -> Prior:
        """A mean stated for another utility is shifted to the same indifference points and scale.
        Unstated values come from `default`, or else from the default prior for `offers`."""
        names = (*utility.parameters, "log_beta")
        means: dict[str, float] = {}
        sds: dict[str, float] = {}
        for source in self.sources:
            for name in names:
                if (moments := source.moments.get(name)) is None:
                    continue
                if moments.sd is not None:
                    sds.setdefault(name, moments.sd)
                if moments.mean is not None and name not in means:
                    means[name] = moments.mean
                    if name in _SHIFT_FUNCTIONS and source.utility_name != utility.name:
                        reference = self.resolve_utility(source.utility_name)
                        means[name] += _SHIFT_FUNCTIONS[name](reference, utility, self.offers)
        if min(len(means), len(sds)) < len(names):
            default = default or compute_default_prior(utility, self.offers)
            means = dict(zip(names, default.mean, strict=True)) | means
            sds = dict(zip(names, default.sd, strict=True)) | sds
        return Prior(tuple(means[name] for name in names), tuple(sds[name] for name in names))
