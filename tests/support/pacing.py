"""Scripted participants whose responses are slow enough to pass the server's speed checks."""

import asyncio
import itertools
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from sqlalchemy import update

from tradeoff.design.session.messages import Response
from tradeoff.server.context import AppContext
from tradeoff.server.sessions.responses import submit_response
from tradeoff.server.settings import Settings
from tradeoff.server.storage.database import Database
from tradeoff.server.storage.tables import sessions

_INTERVAL_SECONDS = 2
_BACKDATE_SECONDS = 600


def finish_slowly(server, participant, chooser):
    """Answer the remaining trials `_INTERVAL_SECONDS` apart on a simulated clock. The session is
    backdated, so that it ends in the past and an immediate bonus is already due."""
    timestamps = itertools.count(time.time() - _BACKDATE_SECONDS, _INTERVAL_SECONDS)

    async def answer_trials(context):
        token = participant.joined["token"]
        while trial := participant.trial:
            choice = chooser(trial)
            fields = {"rt_ms": 900} | (choice if isinstance(choice, dict) else {"choice": choice})
            arguments = (participant.id, token, trial["index"], Response(**fields))
            result = await submit_response(context, *arguments, lambda: next(timestamps))
            participant.trial = result.model_dump()["trial"]

    with closing(Database(server.database_url)) as database:
        with database.write() as connection:
            statement = update(sessions).where(sessions.c.id == participant.id)
            connection.execute(statement.values(started_at=next(timestamps)))
        context = AppContext(Settings(database_url=server.database_url), database)
        # Playwright may be running an event loop in the main thread.
        with ThreadPoolExecutor(1) as pool:
            pool.submit(asyncio.run, answer_trials(context)).result()
