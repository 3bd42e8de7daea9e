"""The keys that define what a block measures: its offers, utility, prior and selection rule."""

from dataclasses import dataclass
from operator import attrgetter
from typing import Annotated, Self
from weakref import WeakValueDictionary

import numpy as np
from pydantic import Field, field_validator, model_validator

from tradeoff.design.compiled_block import CompiledBlock
from tradeoff.design.interning import intern_value
from tradeoff.design.selection.rules import RuleName
from tradeoff.design.study import offer_grids
from tradeoff.design.study.fields import Line, Name, Number, StrictModel
from tradeoff.design.study.offers import Offer, OfferGrid, OfferSet, build_offers
from tradeoff.models.choice.model import DEFAULT_LAPSE
from tradeoff.models.choice.offers import OFFER_FIELDS, CostType
from tradeoff.models.choice.utilities import DEFAULT_UTILITY
from tradeoff.models.errors import InputError

# Within these limits a posterior's grid stays finite in single precision.
_MAX_ABSOLUTE_MEAN = 40
MAX_PRIOR_SD = 6


class Gaussian(StrictModel):
    mean: Annotated[Number, Field(ge=-_MAX_ABSOLUTE_MEAN, le=_MAX_ABSOLUTE_MEAN)]
    sd: Annotated[Number, Field(ge=0.01, le=MAX_PRIOR_SD)]


class _OfferList(list[Offer]):
    """A plain list cannot be weakly referenced, and so cannot be interned."""


@dataclass(frozen=True, eq=False)
class _CacheEntry:
    compiled: CompiledBlock
    offers: OfferSet | None
    """Referenced so that its `id`, which is part of the cache key, is not reused."""


# Copies of a block that differ only in keys outside the cache key are compiled once.
_cache: WeakValueDictionary[tuple[int, str], _CacheEntry] = WeakValueDictionary()


class Measurement(StrictModel):
    # Unlike `__dict__`, slots are not copied by `model_copy`, so an override cannot be stale.
    __slots__ = ("_cache_entry", "_compiled")

    cost_type: CostType
    offers: OfferSet | None = None
    largest_reward: Annotated[Number, Field(ge=1e-3, le=1e12)] | None = None
    """Scales the default offers; 100 by default."""
    utility: Line | None = None
    """A name, or a formula such as "R / (1 + alpha * C ^ s)"."""
    rivals: Annotated[list[Line], Field(max_length=3)] = []
    """Other utilities, whose posterior probabilities are updated with the primary one's."""
    prior: dict[Name, Gaussian] = {}
    """Keyed by parameter, such as `log_alpha`. The default depends on the scale of the offers."""
    lapse: Annotated[Number, Field(ge=0, le=0.5)] = DEFAULT_LAPSE
    selection: RuleName = "a_optimal"
    weights: dict[Name, Annotated[Number, Field(ge=0, le=1e6)]] = {}
    """The weight of each parameter's variance in the trace; 1 by default."""
    learn_prior: bool = False
    """Select offers under a population prior fitted to earlier participants."""
    population: dict[Name, Gaussian] = {}
    """The initial population prior, such as an earlier study's. It affects the selection of offers
    and predictions, not estimates."""

    @property
    def offer_set(self) -> OfferSet:
        if self.offers is not None:
            return self.offers
        return OfferGrid(
            **offer_grids.get_default_value_lists(self.cost_type, self.largest_reward or 100)
        )

    @property
    def compiled(self) -> CompiledBlock:
        """Built on first access, from this instance's field values."""
        compiled: CompiledBlock | None = getattr(self, "_compiled", None)
        if compiled is None:
            keys = Measurement.model_fields.keys() - {"offers", "selection", "weights"}
            cache_key = id(self.offers), self.model_dump_json(include=keys)
            entry = _cache.get(cache_key) or _CacheEntry(self._compile_block(), self.offers)
            _cache[cache_key] = entry
            compiled = entry.compiled.replace_rule(self.selection, self.weights)
            object.__setattr__(self, "_cache_entry", entry)
            object.__setattr__(self, "_compiled", compiled)
        return compiled

    def _compile_block(self) -> CompiledBlock:
        return CompiledBlock.build(
            build_offers(self.offer_set, self.cost_type),
            cost_type=self.cost_type,
            utility_name=self.utility or DEFAULT_UTILITY[self.cost_type],
            rival_names=self.rivals,
            prior=self.prior,
            population=self.population,
            lapse=self.lapse,
        )

    @field_validator("offers")
    @classmethod
    def _intern_offer_list(cls, offers: OfferSet | None) -> OfferSet | None:
        if not isinstance(offers, list):
            return offers
        table = np.array(list(map(attrgetter(*OFFER_FIELDS), offers)))
        return intern_value(_OfferList(offers), table)

    @model_validator(mode="after")
    def _validate_measurement(self) -> Self:
        if self.offers is not None and self.largest_reward is not None:
            raise InputError("scales the default offers only; leave it out", "largest_reward")
        models = self.compiled.models
        if len({model.utility.name for model in models}) < len(models):
            raise InputError("must differ from the utility and from each other", "rivals")
        if self.selection == "discriminate" and not self.rivals:
            raise InputError("discriminate needs at least one other utility here", "rivals")
        all_names = dict.fromkeys(name for model in models for name in model.parameters)
        for key, values, names in (
            ("prior", self.prior, all_names),
            ("weights", self.weights, models[0].parameters),
            ("population", self.population, models[0].parameters),
        ):
            if unknown := sorted(set(values) - set(names)):
                message = f"unknown parameter; use {', '.join(names)}"
                raise InputError(message, f"{key}.{unknown[0]}")
        if not any(self.compiled.rule.weights):
            raise InputError("at least one weight must be above 0", "weights")
        for model in models:
            max_mean, max_sd = max(map(abs, model.prior.mean)), max(model.prior.sd)
            if max_mean > _MAX_ABSOLUTE_MEAN or max_sd > MAX_PRIOR_SD:
                raise InputError(
                    f"rewards or costs span too many orders of magnitude: the prior under "
                    f"{model.utility.name} has |mean| {max_mean:.3g} and sd {max_sd:.3g}, and the "
                    f"limits are {_MAX_ABSOLUTE_MEAN} and {MAX_PRIOR_SD}",
                    "offers",
                )
        return self
