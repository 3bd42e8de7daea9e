"""Group commit of concurrent responses."""

import asyncio

import pytest
from anyio.from_thread import start_blocking_portal
from sqlalchemy import event, insert, select
from sqlalchemy.exc import IntegrityError

from tests.support.servers import DELAY_BLOCK
from tradeoff.design.session.messages import Response
from tradeoff.server.context import AppContext
from tradeoff.server.sessions.joining import join_study
from tradeoff.server.sessions.responses import submit_response
from tradeoff.server.sessions.schemas import Join
from tradeoff.server.settings import Settings
from tradeoff.server.storage.migrate import open_database
from tradeoff.server.storage.tables import bonuses, sessions, trials
from tradeoff.server.studies.service import create_study
from tradeoff.study_file import check_study


@pytest.fixture
def context(database_url):
    context = AppContext(Settings(database_url=database_url), open_database(database_url))
    study = {
        "slug": "s",
        "blocks": [DELAY_BLOCK | {"trials": 2}],
        "bonus": {"cap": 100, "trials": 1},
    }
    create_study(context, check_study(study))
    yield context
    context.database.close()


def join_participants(context, count):
    return [
        join_study(context, "s", Join(participant=f"p{index}", key="k", consent=True))
        for index in range(count)
    ]


def submit_concurrently(context, index, answers):
    async def submit_all():
        calls = (
            submit_response(
                context,
                participant.id,
                participant.token,
                index,
                Response(choice=choice, rt_ms=900),
            )
            for participant, choice in answers
        )
        return await asyncio.gather(*calls, return_exceptions=True)

    with start_blocking_portal() as portal:  # the browser tests leave a loop in this thread
        return portal.call(submit_all)


def read_rows(context, *columns):
    with context.database.read() as connection:
        return sorted(map(tuple, connection.execute(select(*columns))))


def test_concurrent_responses_share_one_commit_and_are_stored_once(context):
    participants, commits = join_participants(context, 3), []
    event.listen(context.database.engine, "commit", commits.append)
    for index in range(2):
        duplicates = [(participants[0], "low"), (participants[0], "high")]
        first, *_, retry, conflict = submit_concurrently(
            context, index, [(participant, "low") for participant in participants] + duplicates
        )
        assert (retry, conflict.code) == (first, "already_answered")
    assert len(commits) == 2
    expected = sorted(
        (participant.id, index, "low") for participant in participants for index in range(2)
    )
    assert read_rows(context, *trials.c["session_id", "number", "choice"]) == expected
    assert read_rows(context, bonuses.c.session_id) == sorted(
        (participant.id,) for participant in participants
    )


def test_a_failed_insert_does_not_fail_other_responses_in_the_batch(context):
    participants = join_participants(context, 3)
    submit_concurrently(context, 0, [(participant, "low") for participant in participants])
    with context.database.write() as connection:
        row = connection.execute(
            select(trials).where(trials.c.session_id == participants[1].id)
        ).one()
        connection.execute(insert(trials), row._asdict() | {"number": 1})
    before, failure, after = submit_concurrently(
        context, 1, [(participant, "high") for participant in participants]
    )
    assert isinstance(failure, IntegrityError)
    assert (before.trial, after.trial) == (None, None)
    counts = dict(read_rows(context, sessions.c.id, sessions.c.answered))
    assert [counts[participant.id] for participant in participants] == [2, 1, 2]
