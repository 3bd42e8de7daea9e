"""Refitting each open study's population priors as participants finish."""

from contextlib import suppress
from itertools import groupby

import numpy as np
from sqlalchemy import ColumnElement, func, select

from tradeoff.design.session.population_prior_schedule import (
    MAX_TRAINING_PARTICIPANTS,
    is_refresh_due,
    list_learning_blocks,
)
from tradeoff.models.choice.offers import OFFER_FIELDS, Choices, Offers
from tradeoff.models.errors import InputError
from tradeoff.server.context import AppContext
from tradeoff.server.populations.service import PRIOR_ADAPTER
from tradeoff.server.storage.tables import populations, sessions, trials
from tradeoff.server.studies.service import list_studies
from tradeoff.server.subprocesses.pool import TaskFailedError, TaskSubprocess
lazy from tradeoff.analysis.choice.population_prior import learn_population


def refresh_populations(context: AppContext, subprocess: TaskSubprocess) -> None:
    """Refit the priors that are due. Concurrent workers store equal priors, so need no lease."""
    for study in list_studies(context, status="open"):
        for block in list_learning_blocks(study.protocol.study):
            _refresh_block(context, subprocess, study.id, study.protocol.id, block.label)


def _refresh_block(
    context: AppContext, subprocess: TaskSubprocess, study_id: int, protocol_id: int, label: str
) -> None:
    key = {"protocol_id": protocol_id, "block": label}
    count_query = select(func.count()).where(
        *_build_training_filter(context, study_id, protocol_id, label)
    )
    with context.database.read() as connection:
        previous_count = connection.scalar(select(populations.c.people).filter_by(**key))
        finished_count = connection.execute(count_query).scalar_one()
    if not is_refresh_due(finished_count, previous_count or 0):
        return
    values: dict[str, object] = {"people": finished_count}
    # On failure, keep the previous prior until the next refresh is due. An immediate retry would
    # fail again and delay the other studies.
    with suppress(TaskFailedError, InputError):
        values["prior"] = subprocess.run(lambda _: None, learn_prior, study_id, protocol_id, label)
    statement = context.database.insert(populations).values(**key, **values)
    context.database.execute_write(
        statement.on_conflict_do_update(index_elements=populations.primary_key, set_=values)
    )


def learn_prior(context: AppContext, study_id: int, protocol_id: int, label: str) -> str | None:
    """Fit a prior to phase `decision1` of the most recently finished sessions; return its JSON."""
    block = context.get_protocol(protocol_id).study.get_choice_block(label)
    session_ids = select(sessions.c.id).where(
        *_build_training_filter(context, study_id, protocol_id, label)
    )
    query = select(trials.c.session_id, trials.c.choice == "low", *trials.c[OFFER_FIELDS]).where(
        trials.c.session_id.in_(
            session_ids.order_by(sessions.c.ended_at.desc()).limit(MAX_TRAINING_PARTICIPANTS)
        ),
        trials.c.block == label,
        trials.c.phase == "decision1",
        trials.c.choice.is_not(None),
        ~trials.c.catch,
    )
    rows = context.database.fetch_all(query.order_by(trials.c.session_id, trials.c.number))
    tables = [
        np.array([row[1:] for row in session_rows]).T
        for _, session_rows in groupby(rows, lambda row: row[0])
    ]
    prior = learn_population(
        block.compiled.model, [Choices(Offers(table[1:]), table[0] == 1) for table in tables]
    )
    return PRIOR_ADAPTER.dump_json(prior).decode() if prior else None


def _build_training_filter(
    context: AppContext, study_id: int, protocol_id: int, label: str
) -> list[ColumnElement[bool]]:
    """Return conditions that select the study's finished, non-pilot, non-excluded sessions whose
    block `label` has the same scale as in `protocol_id`."""
    conditions = [
        sessions.c.study_id == study_id,
        sessions.c.pilot == False,  # noqa: E712  (NOT would not use the index)
        sessions.c.status == "finished",
        sessions.c.exclusion.is_(None),
    ]
    protocol_ids = context.database.fetch_column(
        select(sessions.c.protocol_id).where(*conditions).distinct()
    )
    scale = context.get_protocol(protocol_id).scales[label]
    matching_ids = [
        other_id
        for other_id in protocol_ids
        if context.get_protocol(other_id).scales.get(label) == scale
    ]
    return [*conditions, sessions.c.protocol_id.in_(matching_ids)]
