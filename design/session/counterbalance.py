"""A study's cells (conditions x block orders), and the assignment of participants to them."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from tradeoff.design.study.study import Study


class Cell(NamedTuple):
    condition: str
    """Empty in a study that has no conditions."""
    order: str
    """Space-separated block names."""


def list_cells(study: Study) -> list[Cell]:
    names = [block.label for block in study.blocks]
    if study.order == "fixed":
        orders = [names]
    elif study.order == "counterbalanced":
        orders = [[names[i] for i in row] for row in build_williams_square(len(names))]
    else:
        orders = study.order
    conditions = [condition.name for condition in study.conditions] or [""]
    return list(
        dict.fromkeys(Cell(name, " ".join(order)) for name in conditions for order in orders)
    )


def build_williams_square(size: int) -> list[list[int]]:
    """A balanced Latin square: each block appears at each index, and directly after each other
    block, equally often."""
    first_row = [(i + 1) // 2 if i % 2 else -(i // 2) for i in range(size)]
    rows = [[(block + shift) % size for block in first_row] for shift in range(size)]
    return rows + [row[::-1] for row in rows] if size % 2 else rows


def select_least_filled_cell(
    candidates: list[Cell], counts: Mapping[Cell, int], draw: float
) -> Cell:
    """The candidate with the lowest count. Ties are broken by the condition's total count, then by
    the order's, then by `draw`, which is uniform on [0, 1)."""
    conditions: Counter[str] = Counter()
    orders: Counter[str] = Counter()
    for cell, count in counts.items():
        conditions[cell.condition] += count
        orders[cell.order] += count
    sort_keys = {
        cell: (counts.get(cell, 0), conditions[cell.condition], orders[cell.order])
        for cell in candidates
    }
    min_key = min(sort_keys.values())
    tied = [cell for cell in candidates if sort_keys[cell] == min_key]
    return tied[int(draw * len(tied))]
