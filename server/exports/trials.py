"""A study's trials as tidy rows, read in batches of sessions to bound memory."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import batched, groupby
from operator import itemgetter

from sqlalchemy import ColumnElement, Integer, cast, select

from tradeoff.design.session.counterbalance import Cell
from tradeoff.design.session.export_rows import (
    Row,
    SessionInfo,
    TrialTable,
    define_choice_table,
    define_item_table,
    define_rating_table,
)
from tradeoff.design.study.study import AnyBlock, Study
from tradeoff.server.context import AppContext
from tradeoff.server.sessions.ending import WITHDREW_AFTER_FINISHING
from tradeoff.server.sessions.service import build_status_expression
from tradeoff.server.storage.database import AnyRow
from tradeoff.server.storage.tables import protocols, sessions, trials

_SESSION_BATCH_SIZE = 20


@dataclass(frozen=True)
class SessionFilter:
    """The sessions to export: a study's, without pilot, withdrawn and excluded ones, or the one
    named by `session_id`, whatever its status."""

    study_id: int
    session_id: str | None = None
    with_excluded: bool = False

    def build_conditions(self) -> list[ColumnElement[bool]]:
        if self.session_id:
            return [sessions.c.id == self.session_id]
        study_filters = [sessions.c.study_id == self.study_id, ~sessions.c.pilot]
        is_included: ColumnElement[bool] = sessions.c.exclusion.is_(None)
        if self.with_excluded:
            is_included |= sessions.c.exclusion != WITHDREW_AFTER_FINISHING
        return [*study_filters, sessions.c.status != "withdrawn", is_included]


@dataclass(frozen=True)
class Export:
    """`batches` can be read once. Each row follows `columns`."""

    columns: tuple[str, ...]
    batches: Iterator[list[Row]]
    constant_column_count: int = 0
    """The number of trailing columns whose values rarely change between consecutive rows. If it is
    positive, each column's values must be of one type or None."""


def export_choices(
    context: AppContext, session_filter: SessionFilter, *trial_filters: ColumnElement[bool]
) -> Export:
    table = define_choice_table(
        list_studies_run(context, session_filter.study_id, session_filter.session_id)
    )
    return _export_trials(context, session_filter, table, *trial_filters)


def export_items(context: AppContext, session_filter: SessionFilter) -> Export:
    table = define_item_table(
        list_studies_run(context, session_filter.study_id, session_filter.session_id)
    )
    return _export_trials(context, session_filter, table)


def export_ratings(context: AppContext, session_filter: SessionFilter) -> Export:
    return _export_trials(context, session_filter, define_rating_table())


def _export_trials(
    context: AppContext,
    session_filter: SessionFilter,
    table: TrialTable,
    *trial_filters: ColumnElement[bool],
) -> Export:
    """No connection is held between batches, so a slow download blocks nothing."""
    columns = sessions.c["id", "protocol_id", "condition", "block_order", "seed"]
    # As integers, booleans need no conversion in Python for each row.
    source_columns = (
        cast(column, Integer) if column.type.python_type is bool else column
        for column in trials.c[table.source_fields]
    )
    trial_query = (
        select(trials.c.session_id, *source_columns)
        .where(trials.c[table.required_field].is_not(None), *trial_filters)
        .order_by(trials.c.session_id, trials.c.number)
    )

    def read_batches() -> Iterator[list[Row]]:
        query = select(*columns, build_status_expression(time.time()).label("status")).order_by(
            sessions.c.id
        )
        session_rows = context.database.fetch_all(query.where(*session_filter.build_conditions()))
        for batch in batched(session_rows, _SESSION_BATCH_SIZE, strict=False):
            infos = {row.id: _build_session_info(context, row) for row in batch}
            rows = context.database.fetch_all(trial_query.where(trials.c.session_id.in_(infos)))
            yield [
                row
                for session_id, group in groupby(rows, itemgetter(0))
                for row in table.build_rows(infos[session_id], (trial[1:] for trial in group))
            ]

    return Export(table.columns, read_batches(), table.constant_column_count)


def _build_session_info(context: AppContext, row: AnyRow) -> SessionInfo:
    protocol = context.get_protocol(row.protocol_id)
    plan = protocol.build_plan(Cell(row.condition, row.block_order), row.seed)
    return SessionInfo(row.id, row.status, row.condition, protocol.version, plan)


def list_blocks_run(context: AppContext, study_id: int) -> list[AnyBlock]:
    """Return the blocks of every version in `list_studies_run`."""
    return [block for study in list_studies_run(context, study_id) for block in study.blocks]


def list_studies_run(
    context: AppContext, study_id: int, session_id: str | None = None
) -> list[Study]:
    """Return the current version, and each one run by a non-pilot session or by `session_id`."""
    protocol_ids = (
        select(protocols.c.id).where(protocols.c.study_id == study_id).order_by(protocols.c.id)
    )
    is_relevant = ~sessions.c.pilot | (sessions.c.id == session_id)
    used_ids = select(sessions.c.protocol_id).where(sessions.c.study_id == study_id, is_relevant)
    with context.database.read() as connection:
        ids = {*connection.scalars(used_ids.distinct()), connection.scalars(protocol_ids).all()[-1]}
    return [context.get_protocol(protocol_id).study for protocol_id in sorted(ids)]
