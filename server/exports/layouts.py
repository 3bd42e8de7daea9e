"""Trials in the input formats of other packages, without missed and catch trials."""

from collections.abc import Iterator
from operator import itemgetter
from typing import NamedTuple

from sqlalchemy import ColumnElement

from tradeoff.design.session.export_rows import Row
from tradeoff.design.study.blocks import AlignmentBlock, ChoiceBlock
from tradeoff.design.study.study import AnyBlock
from tradeoff.server.context import AppContext
from tradeoff.server.exports.trials import (
    Export,
    SessionFilter,
    export_choices,
    export_items,
    list_blocks_run,
)
from tradeoff.server.storage.tables import trials


class DiffusionLayout(NamedTuple):
    """A diffusion package's participant column, and its response code for the lower boundary."""

    participant_column: str
    lower_response: int


HDDM = DiffusionLayout("subj_idx", 0)
HSSM = DiffusionLayout("participant_id", -1)


def list_delay_blocks(blocks: list[AnyBlock]) -> list[ChoiceBlock]:
    return [b for b in blocks if isinstance(b, ChoiceBlock) and b.cost_type == "delay"]


def export_hbayesdm(context: AppContext, session_filter: SessionFilter) -> Export:
    """Export delay decisions for the `dd_*` models. These fit one parameter set per `subjID`, so
    if the study has several delay phases, `subjID` includes the block and the phase."""
    blocks = list_delay_blocks(list_blocks_run(context, session_filter.study_id))
    labels = {block.label for block in blocks}
    has_several_phases = len(labels) > 1 or any(isinstance(b, AlignmentBlock) for b in blocks)
    source_columns = (
        *("session_status", "cost_type"),
        *("cost_high", "reward_high", "cost_low", "reward_low"),
    )
    batches = (
        [
            (
                f"{participant}_{block}_{phase}" if has_several_phases else participant,
                *(*offer, int(choice == "high"), status),
            )
            for participant, block, phase, choice, status, cost_type, *offer in rows
            if cost_type == "delay"
        ]
        for rows in _read_decisions(
            context, session_filter, source_columns, trials.c.block.in_(labels)
        )
    )
    columns = ("subjID", "delay_later", "amount_later", "delay_sooner", "amount_sooner", "choice")
    return Export((*columns, "session_status"), batches)


def export_diffusion_choices(
    layout: DiffusionLayout, context: AppContext, session_filter: SessionFilter
) -> Export:
    """`rt` is in seconds, and `response` is 1 for the high option."""
    copied_columns = (
        *("condition", "cost_type", "reward_low", "cost_low", "reward_high", "cost_high"),
        "session_status",
    )
    batches = (
        [
            (
                participant,
                _convert_to_seconds(rt_ms),
                1 if choice == "high" else layout.lower_response,
                *(block, phase, *copied),
            )
            for participant, block, phase, choice, rt_ms, *copied in rows
            if rt_ms is not None
        ]
        for rows in _read_decisions(context, session_filter, ("rt_ms", *copied_columns))
    )
    columns = (layout.participant_column, "rt", "response", "block", "phase", *copied_columns)
    return Export(columns, batches)


def export_diffusion_items(
    layout: DiffusionLayout, context: AppContext, session_filter: SessionFilter
) -> Export:
    """`rt` is in seconds, and `response` is 1 for yes."""
    export = export_items(context, session_filter)
    converted_columns = ("participant", "rt_ms", "choice")
    copied_columns = [column for column in export.columns if column not in converted_columns]
    batches = (
        [
            (
                participant,
                _convert_to_seconds(rt_ms),
                1 if choice == "yes" else layout.lower_response,
                *copied,
            )
            for participant, rt_ms, choice, *copied in rows
            if choice and rt_ms is not None
        ]
        for rows in _select_columns(export, (*converted_columns, *copied_columns))
    )
    return Export((layout.participant_column, "rt", "response", *copied_columns), batches)


def _read_decisions(
    context: AppContext,
    session_filter: SessionFilter,
    extra_columns: tuple[str, ...],
    *trial_filters: ColumnElement[bool],
) -> Iterator[list[Row]]:
    """Yield answered decision trials as (participant, block, phase, choice, *extra_columns)."""
    filters = ~trials.c.catch, trials.c.choice.is_not(None), trials.c.phase.startswith("decision")
    export = export_choices(context, session_filter, *filters, *trial_filters)
    return _select_columns(export, ("participant", "block", "phase", "choice", *extra_columns))


def _select_columns(export: Export, columns: tuple[str, ...]) -> Iterator[list[Row]]:
    get_cells = itemgetter(*map(export.columns.index, columns))
    return (list(map(get_cells, rows)) for rows in export.batches)


def _convert_to_seconds(milliseconds: float) -> float:
    return round(milliseconds / 1000, 6)
