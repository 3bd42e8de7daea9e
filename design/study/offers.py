"""A block's `offers`: four lists whose product is taken, or a plain list."""

from math import floor, prod
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Discriminator, Field, Tag, model_validator

from tradeoff.design.study import offer_grids
from tradeoff.design.study.fields import Number, StrictModel
from tradeoff.models.choice.offers import OFFER_FIELDS, CostType, Offers
from tradeoff.models.errors import InputError

MAX_OFFERS = 100_000
MAX_LIST_VALUES = 2_000
_MAX_PRODUCT_SIZE = 4 * MAX_OFFERS  # before dominated offers are dropped

Amount = Annotated[Number, Field(ge=0, le=1e12)]


class Steps(StrictModel):
    """Evenly spaced values, with both ends included."""

    start: Amount = Field(alias="from")
    to: Amount
    step: Annotated[Number, Field(ge=1e-9)]

    @model_validator(mode="after")
    def _validate_range(self) -> Self:
        if not 0 <= (self.to - self.start) / self.step < MAX_LIST_VALUES:
            raise InputError(f"`to` must be at least `from`, with at most {MAX_LIST_VALUES} values")
        return self

    def get_values(self) -> list[float]:
        count = floor((self.to - self.start) / self.step + 1e-9) + 1
        return [round(self.start + self.step * i, 10) for i in range(count)]


def _get_union_tag(specification: Any) -> str:
    if isinstance(specification, list):
        return "<list>"
    return "<table>" if isinstance(specification, dict | StrictModel) else "<number>"


Values = Annotated[
    Annotated[list[Amount], Field(min_length=1, max_length=MAX_LIST_VALUES), Tag("<list>")]
    | Annotated[Steps, Tag("<table>")]
    | Annotated[Amount, Tag("<number>")],
    Discriminator(_get_union_tag),
]


class OfferGrid(StrictModel):
    """Every combination, except those in which one option dominates."""

    reward_low: Values
    cost_low: Values
    reward_high: Values
    cost_high: Values

    def get_value_lists(self) -> list[list[float]]:
        specification = [getattr(self, field) for field in OFFER_FIELDS]
        return [
            values.get_values() if isinstance(values, Steps) else np.ravel(values).tolist()
            for values in specification
        ]


class Offer(StrictModel):
    """A low option (less reward, less cost) against a high one."""

    reward_low: Amount
    cost_low: Amount
    reward_high: Amount
    cost_high: Amount


OfferSet = Annotated[
    Annotated[OfferGrid, Tag("<table>")]
    | Annotated[list[Offer], Field(min_length=1, max_length=MAX_OFFERS), Tag("<list>")],
    Discriminator(
        _get_union_tag,
        custom_error_type="offers",
        custom_error_message="must be a table of four lists, or a list of offers",
    ),
]


def build_offers(specification: OfferGrid | list[Offer], cost_type: CostType) -> Offers:
    if isinstance(specification, OfferGrid):
        return _build_from_grid(specification.get_value_lists(), cost_type)
    rows = [
        (offer.reward_low, offer.cost_low, offer.reward_high, offer.cost_high)
        for offer in specification
    ]
    offers = Offers.from_columns(*np.array(rows).T)
    first_indices: dict[tuple[float, ...], int] = {}
    for index, (row, is_valid) in enumerate(
        zip(rows, offer_grids.is_tradeoff(offers), strict=True)
    ):
        check_costs(row[1], row[3], cost_type, f"offers.{index}")
        if not is_valid:
            raise InputError(
                "one option dominates: the high option needs more reward and more cost than the "
                "low one. For attention checks, set catch_trials",
                f"offers.{index}",
            )
        if (first_index := first_indices.setdefault(row, index)) != index:
            raise InputError(
                f"repeats offer {first_index}; no offer is shown twice in a phase",
                f"offers.{index}",
            )
    return offers


def _build_from_grid(lists: list[list[float]], cost_type: CostType) -> Offers:
    check_costs(max(lists[1]), max(lists[3]), cost_type, "offers")
    size = prod(len(values) for values in lists)
    if (
        size > _MAX_PRODUCT_SIZE
        or len(offers := offer_grids.build_offer_product(*lists)) > MAX_OFFERS
    ):
        raise InputError(
            f"the four lists make {size:,} combinations, and a block may have {MAX_OFFERS:,} "
            "offers; use fewer values",
            "offers",
        )
    if not len(offers):
        raise InputError(
            "one option dominates in every offer: some reward_high must exceed a reward_low, "
            "and some cost_high a cost_low",
            "offers",
        )
    return offers


def check_costs(cost_low: float, cost_high: float, cost_type: CostType, field_path: str) -> None:
    for field, cost in (("cost_low", cost_low), ("cost_high", cost_high)):
        if cost_type == "risk" and cost > 1:
            raise InputError(
                f"a risk cost is the chance of winning nothing, from 0 to 1, not {cost:g}",
                f"{field_path}.{field}",
            )
