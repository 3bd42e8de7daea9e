"""A study's progress: funnel, active sessions, dropout positions and cell counts."""

import json
import statistics
import time
from collections import Counter, defaultdict
from typing import Any

from pydantic import BaseModel, Field
from sqlalchemy import case, func, select

from tradeoff.design.session.counterbalance import Cell
from tradeoff.server.context import AppContext
from tradeoff.server.sessions.service import build_status_expression
from tradeoff.server.storage.database import AnyRow
from tradeoff.server.storage.tables import sessions
from tradeoff.server.studies.service import StoredStudy

MAX_ACTIVE_SESSIONS = 100
_BEFORE_TRIALS = "Before the first trial"

_PlanKey = tuple[int, Cell]


class UnderWay(BaseModel):
    id: str
    place: str = Field(examples=["delay, decision1"])
    answered: int
    length: int = Field(description="The session's maximum trial count")
    last_seen_at: float


class Stage(BaseModel):
    name: str
    people: int


class Departure(BaseModel):
    place: str
    people: dict[str, int] = Field(description="By status")


class CellCount(BaseModel):
    condition: str
    block_order: str
    finished: int = 0
    active: int = 0
    left: int = 0
    excluded: int = Field(0, description="Of the finished")


class Progress(BaseModel):
    statuses: dict[str, int]
    excluded: int
    trials: int
    median_seconds: float | None = Field(description="Of those who finished")
    under_way: list[UnderWay] = Field(description=f"The {MAX_ACTIVE_SESSIONS} most recently active")
    funnel: list[Stage]
    departures: list[Departure] = Field(description="Dropout positions, most frequent first")
    cells: list[CellCount]


def get_study_progress(context: AppContext, study: StoredStudy) -> Progress:
    """Return the progress of the study's non-pilot sessions."""
    cursor = case((sessions.c.status != "finished", sessions.c.place)).label("place")
    query = select(
        *sessions.c["id", "protocol_id", "condition", "block_order", "exclusion", "answered"],
        *sessions.c["started_at", "last_seen_at", "ended_at"],
        build_status_expression(time.time()).label("status"),
        cursor,
    ).where(sessions.c.study_id == study.id, ~sessions.c.pilot)
    rows = context.database.fetch_all(query)
    by_status: dict[str, list[AnyRow]] = defaultdict(list)
    for row in rows:
        by_status[row.status].append(row)
    finished, active = by_status.pop("finished", []), by_status.pop("active", [])
    dropouts = [row for group in by_status.values() for row in group]
    lengths = {
        (protocol_id, cell): context.get_protocol(protocol_id).build_plan(cell, 0).length
        for protocol_id, cell in set(map(_get_plan_key, (*active, *dropouts)))
    }
    recent = sorted(active, key=lambda row: -row.last_seen_at)[:MAX_ACTIVE_SESSIONS]
    durations = [row.ended_at - row.started_at for row in finished]
    return Progress(
        statuses=Counter(row.status for row in rows),
        excluded=sum(row.exclusion is not None for row in rows),
        trials=sum(row.answered for row in rows),
        median_seconds=statistics.median(durations) if durations else None,
        under_way=[
            UnderWay(
                id=row.id,
                place=_format_position(row),
                answered=row.answered,
                length=lengths[_get_plan_key(row)],
                last_seen_at=row.last_seen_at,
            )
            for row in sorted(recent, key=lambda row: row.started_at)
        ],
        funnel=_build_funnel(len(finished), [*active, *dropouts], lengths),
        departures=_count_departures(dropouts),
        cells=_count_cells(study, {"finished": finished, "active": active, "left": dropouts}),
    )


def count_sessions_by_status(context: AppContext) -> dict[int, Counter[str]]:
    """Count non-pilot sessions by study id and status. Excluded ones count as `excluded`."""
    status_or_excluded = case(
        (sessions.c.exclusion.is_not(None), "excluded"), else_=build_status_expression(time.time())
    )
    statuses = select(sessions.c.study_id, status_or_excluded.label("effective_status"))
    subquery = statuses.where(~sessions.c.pilot).subquery()
    counts: dict[int, Counter[str]] = defaultdict(Counter)
    for study_id, status, count in context.database.fetch_all(
        select(subquery, func.count()).group_by(*subquery.c)
    ):
        counts[study_id][status] = count
    return counts


def _get_plan_key(row: AnyRow) -> _PlanKey:
    """Return what determines a session's length: conditions may differ in their number of
    Others."""
    return row.protocol_id, Cell(row.condition, row.block_order)


def _format_position(row: AnyRow) -> str:
    trial: dict[str, Any] | None = row.answered and json.loads(row.place)["trial"]
    return f"{trial['block']}, {trial['phase']}" if trial else _BEFORE_TRIALS


def _build_funnel(
    finished_count: int, unfinished: list[AnyRow], lengths: dict[_PlanKey, int]
) -> list[Stage]:
    fractions = [row.answered / lengths[_get_plan_key(row)] for row in unfinished]
    stage_counts = {
        "Arrived": len(unfinished),
        "Did not decline": sum(row.status != "declined" for row in unfinished),
        "Began the trials": sum(fraction > 0 for fraction in fractions),
        "A quarter done": sum(fraction >= 0.25 for fraction in fractions),
        "Half done": sum(fraction >= 0.5 for fraction in fractions),
        "Three quarters done": sum(fraction >= 0.75 for fraction in fractions),
        "Finished": 0,
    }
    return [Stage(name=name, people=finished_count + count) for name, count in stage_counts.items()]


def _count_departures(dropouts: list[AnyRow]) -> list[Departure]:
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for row in dropouts:
        counts["At consent" if row.status == "declined" else _format_position(row)][row.status] += 1
    sorted_counts = sorted(counts.items(), key=lambda pair: (-pair[1].total(), pair[0]))
    return [
        Departure(place=position, people=status_counts) for position, status_counts in sorted_counts
    ]


def _count_cells(study: StoredStudy, groups: dict[str, list[AnyRow]]) -> list[CellCount]:
    """Count the current version's cells, followed by cells of earlier versions only."""
    counts: dict[Cell, Counter[str]] = defaultdict(Counter)
    counts.update((cell, Counter()) for cell in study.protocol.cells)
    groups = {**groups, "excluded": [row for row in groups["finished"] if row.exclusion]}
    for name, rows in groups.items():
        for pair, count in Counter((row.condition, row.block_order) for row in rows).items():
            counts[Cell(*pair)][name] = count
    return [
        CellCount(condition=cell.condition, block_order=cell.order, **cell_counts)
        for cell, cell_counts in counts.items()
    ]
