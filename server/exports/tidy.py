"""The tidy tables, and the blocks that each applies to."""

from collections.abc import Callable
from dataclasses import dataclass

from tradeoff.design.session.data_dictionary import Variable, get_variable
from tradeoff.design.study.blocks import ChoiceBlock
from tradeoff.design.study.items import EXPORT_COLUMNS, ItemsBlock
from tradeoff.design.study.study import AnyBlock
from tradeoff.server.context import AppContext
from tradeoff.server.exports.participants import (
    export_estimates,
    export_events,
    export_participants,
)
from tradeoff.server.exports.trials import (
    Export,
    SessionFilter,
    export_choices,
    export_items,
    export_ratings,
)

Reader = Callable[[AppContext, SessionFilter], Export]
BlockPredicate = Callable[[list[AnyBlock]], bool]


def has_choices(blocks: list[AnyBlock]) -> bool:
    return any(isinstance(block, ChoiceBlock) for block in blocks)


def has_items(blocks: list[AnyBlock]) -> bool:
    return any(isinstance(block, ItemsBlock) for block in blocks)


@dataclass(frozen=True)
class TidyTable:
    description: str
    read: Reader
    applies_to: BlockPredicate = bool

    def list_variables(self, export: Export) -> list[Variable]:
        is_item_table = self.read is export_items
        attributes = tuple(
            name for name in export.columns if is_item_table and name not in EXPORT_COLUMNS
        )
        return [get_variable(name, attributes) for name in export.columns]


TABLES = {
    "trials": TidyTable("A row for each choice or guess.", export_choices, has_choices),
    "items": TidyTable("A row for each item accepted or rejected.", export_items, has_items),
    "ratings": TidyTable("A row for each rating of an item.", export_ratings, has_items),
    "participants": TidyTable(
        "A row for each participant, with quality flags.", export_participants
    ),
    "estimates": TidyTable("Each phase's posterior mean and SD.", export_estimates, has_choices),
    "events": TidyTable("Calibrations, efforts, comprehension checks and returns.", export_events),
}
