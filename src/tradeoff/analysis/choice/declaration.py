"""Resolve a block's models from the settings, the data's declared columns and its offers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from tradeoff.analysis.choice.settings import UtilitySettings, normalize_utility_name
from tradeoff.analysis.settings import PartialGaussian
from tradeoff.design.model_resolution import ModelResolver, PriorSource
from tradeoff.models.choice.model import DEFAULT_LAPSE, ChoiceModel
from tradeoff.models.choice.offers import CostType, Offers
from tradeoff.models.choice.utilities import DEFAULT_UTILITY, UTILITIES, get_utility
from tradeoff.models.errors import InputError


@dataclass(frozen=True, eq=False, kw_only=True)
class BlockSpecification(ABC):
    """A block's model specification. `declared` has the data's model columns, by name."""

    name: str
    cost_type: CostType
    declared: dict[str, Any]
    settings: UtilitySettings
    _model_cache: dict[str, ChoiceModel] = field(default_factory=dict)

    @property
    @abstractmethod
    def offers(self) -> Offers:
        """The distinct offers over all participants."""

    @property
    def utility(self) -> str:
        """The declared utility, or the default for `cost_type`."""
        return normalize_utility_name(self.declared.get("utility", DEFAULT_UTILITY[self.cost_type]))

    @property
    def first_utility(self) -> str:
        """The utility to which `settings.prior` applies."""
        for name in self.settings.utilities:
            with suppress(InputError):
                return get_utility(name, self.cost_type).name
        return self.utility

    def get_model(self, utility: str | None = None) -> ChoiceModel:
        """Return the model of `utility`, or of the declared utility by default.

        The prior and lapse come from the settings, the data or the defaults, in that order.
        """
        name = utility or self.utility
        if name not in self._model_cache:
            resolved_utility = self._resolver.resolve_utility(name)
            if (lapse := self.settings.lapse) is None:
                lapse = self.declared.get("lapse", DEFAULT_LAPSE)
            self._model_cache[name] = ChoiceModel(
                resolved_utility, self._resolver.resolve_prior(resolved_utility), lapse
            )
        return self._model_cache[name]

    def list_models(self, names: Sequence[str] = ()) -> tuple[ChoiceModel, ...]:
        """Return the models in `names`, or else all for `cost_type`, the declared one first."""
        models = [self.get_model(name) for name in names or [self.utility]]
        for utility in () if names else UTILITIES.values():
            if self.cost_type in utility.cost_types and utility.name != self.utility:
                # Skip an unrequested rival that these offers cannot identify.
                with suppress(InputError):
                    models.append(self.get_model(utility.name))
        if self.settings.method == "ml":
            return tuple(replace(model, lapse=self.settings.lapse or 0.0) for model in models)
        return tuple(models)

    @cached_property
    def _resolver(self) -> ModelResolver:
        """The settings take precedence over the data's `prior_NAME_mean` and `prior_NAME_sd`."""
        columns = (column for column in self.declared if column.startswith("prior_"))
        declared = {
            name: PartialGaussian.model_construct(
                mean=self.declared.get(f"prior_{name}_mean"),
                sd=self.declared.get(f"prior_{name}_sd"),
            )
            for name in (column.removeprefix("prior_").rpartition("_")[0] for column in columns)
        }
        sources = [
            PriorSource(self.first_utility, self.settings.prior),
            PriorSource(self.utility, declared),
        ]
        return ModelResolver(self.cost_type, self.offers, sources)
