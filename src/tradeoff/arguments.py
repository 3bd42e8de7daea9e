"""Validation of `Experiment`'s arguments. Each failure is an InputError that names the field."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from tradeoff.design.seeded_random import SeededRandom
from tradeoff.design.session.counterbalance import Cell, select_least_filled_cell
from tradeoff.design.study.fields import Count, Line, Name
from tradeoff.design.study.offers import Offer, check_costs
from tradeoff.design.study.validation_errors import parse_validation_errors
from tradeoff.models.choice.offers import OFFER_FIELDS, CostType, Offers
from tradeoff.models.errors import InputError


class SessionOptions(BaseModel):
    """None means not specified: a default for a new session, or the file's value on resuming."""

    model_config = ConfigDict(frozen=True)

    seed: Annotated[Count, Field(ge=0, lt=2**63)] | None
    participant: Line | None
    condition: Name | None
    block_order: list[Name] | None

    def get_header_values(self) -> dict[str, Any]:
        """Return the specified options, as `Header` stores them."""
        order = {} if self.block_order is None else {"block_order": " ".join(self.block_order)}
        return self.model_dump(exclude_none=True) | order

    def select_cell(self, cells: list[Cell], seed: int) -> Cell:
        """Return the matching cell that a server would assign to its first participant."""
        values = self.get_header_values()
        for field, attribute in (("condition", "condition"), ("block_order", "order")):
            if field in values:
                allowed_values = list(dict.fromkeys(getattr(cell, attribute) for cell in cells))
                if values[field] not in allowed_values:
                    expected = ", ".join(map(repr, filter(None, allowed_values))) or "none"
                    message = f"{field} is {values[field]!r}, but the study has {expected}"
                    raise InputError(message, field)
                cells = [cell for cell in cells if getattr(cell, attribute) == values[field]]
        return select_least_filled_cell(cells, {}, SeededRandom(seed).draw_uniform("cell"))


def validate_arguments[Model: BaseModel](
    model: type[Model], values: Mapping[str, Any], field_prefix: str = ""
) -> Model:
    """NumPy scalars are accepted wherever Python's are."""
    native = {key: v.item() if isinstance(v, np.generic) else v for key, v in values.items()}
    try:
        return model.model_validate(native)
    except ValidationError as error:
        problem = parse_validation_errors(error.errors())[0]
    field = field_prefix + problem.field
    value = f" (got {native[problem.field]!r:.80})" if problem.field in native else ""
    raise InputError(f"{field}: {problem.message}{value}", field)


def parse_offers(offers: Iterable[Mapping[str, float]], cost_type: CostType) -> Offers:
    """Unlike a study's offers, these may repeat or have a dominant option."""
    if isinstance(offers, Mapping | str) or not isinstance(offers, Iterable):
        message = f"offers must be a list of mappings, not {type(offers).__name__}"
        raise InputError(message, "offers")
    rows = []
    for index, values in enumerate(offers):
        field = f"offers.{index}"
        if not isinstance(values, Mapping):
            raise InputError(f"{field} must be a mapping of {', '.join(OFFER_FIELDS)}", field)
        offer = validate_arguments(Offer, values, f"{field}.")
        check_costs(offer.cost_low, offer.cost_high, cost_type, field)
        rows.append([getattr(offer, name) for name in OFFER_FIELDS])
    return Offers.from_columns(*np.reshape(rows, (-1, len(OFFER_FIELDS))).T)
