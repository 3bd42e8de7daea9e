"""The studies of `serve --demo`: an empty one, and one with simulated participants."""

import asyncio
import time
from contextlib import suppress
from functools import partial
from threading import Thread
from typing import IO

import numpy as np
from sqlalchemy import update

from tradeoff.design.session.counterbalance import Cell
from tradeoff.design.session.messages import Response
from tradeoff.server.context import AppContext
from tradeoff.server.errors import ApiError
from tradeoff.server.fits.messages import FitRequest
from tradeoff.server.fits.submission import start_fit
from tradeoff.server.sessions.joining import join_study
from tradeoff.server.sessions.responses import submit_response
from tradeoff.server.sessions.schemas import Join
from tradeoff.server.sessions.service import StoredSession, get_session
from tradeoff.server.storage.tables import sessions
from tradeoff.server.studies.service import create_study, get_study, set_status
from tradeoff.server.subprocesses.streaming import start_streaming_process
from tradeoff.study_file import check_study, load_template_study

# Only the child process simulates. The serving process must not load SciPy or Polars.
lazy from tradeoff.analysis.simulation.participants import (
    ParticipantParameters,
    SimulatedParticipant,
)
lazy from tradeoff.analysis.simulation.records import OfferPhaseRecord
lazy from tradeoff.analysis.simulation.session_simulator import SessionSimulator
lazy from tradeoff.analysis.simulation.settings import SimulationSettings

_SIMULATED_SLUG = "demo-simulated"

_PARTICIPANT_COUNT = 32
_SESSION_AGE_SECONDS = 360
_STUDY = {
    "slug": _SIMULATED_SLUG,
    "title": "Now or later, before and after another person",
    "consent": "This study is a demonstration. Its participants are simulated.",
    "bonus": {"rate": 0.02, "cap": 2},
    "blocks": [{"kind": "alignment", "cost_type": "delay", "trials": 20, "catch_trials": 2}],
    "conditions": [
        {"name": other, "blocks": {"delay": {"other": other}}} for other in ("same", "different")
    ],
}
# Participant indices with special behaviour, so that every dashboard page has data.
_RANDOM_INDEX, _HIGH_ALPHA_INDEX, _LOST_FOCUS_INDEX, _DECLINED_INDEX = 27, 22, 18, 9
# The trial index at which a participant stops, by participant index.
_DROPOUT_TRIALS = {5: 0, 12: 9, 20: 27}
_PENDING_TRIALS = {29: 51, 30: 30, 31: 12}


def create_demo_studies(context: AppContext) -> str:
    """Create the demo studies unless they exist, and return the slug of the empty one.

    A subprocess populates the simulated study, so that startup does not wait for it.
    """
    study = load_template_study("delay").model_copy(update={"slug": "demo"})
    with suppress(ApiError):
        create_study(context, check_study(_STUDY), simulated=True)
    with suppress(ApiError):
        create_study(context, study)
    simulated_study = get_study(context, _SIMULATED_SLUG)
    if simulated_study.simulated and simulated_study.status == "open":
        process = start_streaming_process(context.settings.database_url, simulate_study, None)
        Thread(target=process.wait, daemon=True).start()
    return study.slug


def simulate_study(context: AppContext, _: None, __: IO[bytes]) -> None:
    """Run simulated participants through the real join and response code. Safe to rerun."""
    for participant_index in range(_PARTICIPANT_COUNT):
        _run_participant(context, participant_index)
    set_status(context, _SIMULATED_SLUG, "closed")
    start_fit(context, FitRequest(kind="choice", study=_SIMULATED_SLUG), "demo", _SIMULATED_SLUG)


def _simulate_responses(stored: StoredSession, participant_index: int) -> list[Response]:
    """Return the planner's responses. The session's seed gives the server the same trials."""
    (block,) = stored.protocol.study.choice_blocks
    rng = np.random.default_rng([participant_index, 1])
    theta = rng.normal(block.compiled.model.prior.mean, 0.45)
    theta[0] += rng.normal(0, 1) + (9 if participant_index == _HIGH_ALPHA_INDEX else 0)
    lapse, seconds = (1, 0.22) if participant_index == _RANDOM_INDEX else (block.lapse, 1.8)
    settings = SimulationSettings(lapse=lapse, seconds_per_trial=seconds)
    cell = Cell(stored.row.condition, stored.row.block_order)
    participant = SimulatedParticipant(
        cell, cell.condition, stored.row.seed, {block.label: ParticipantParameters(theta)}
    )
    return [
        Response(
            choice="low" if is_low else "high",
            rt_ms=round(1000 * seconds),
            lost_focus=participant_index == _LOST_FOCUS_INDEX and rng.random() < 0.25,
        )
        for phase in SessionSimulator(stored.protocol, participant, settings, {})
        .run_session()
        .phases
        if isinstance(phase, OfferPhaseRecord)
        for is_low, seconds in zip(phase.answers.tolist(), phase.seconds.tolist(), strict=True)
    ]


def _run_participant(context: AppContext, participant_index: int) -> None:
    join_request = Join(
        participant=f"simulated{participant_index:02}",
        key="demo",
        consent=participant_index != _DECLINED_INDEX,
        source="prolific",
    )
    joined = join_study(context, _SIMULATED_SLUG, join_request, seed=participant_index)
    assert joined is not None
    # Backdate the session, so that response timestamps can have realistic intervals.
    now = time.time() - _SESSION_AGE_SECONDS
    _update_session(
        context, joined.id, started_at=now, **({"ended_at": now} if joined.ending else {})
    )
    trial = joined.trial
    responses = _simulate_responses(get_session(context, joined.id), participant_index)
    while trial and trial.index != (_DROPOUT_TRIALS | _PENDING_TRIALS).get(participant_index):
        response = responses[trial.index]
        now += 1 + (response.rt_ms or 0) / 1000
        request = submit_response(
            context, joined.id, joined.token, trial.index, response, partial(float, now)
        )
        trial = asyncio.run(request).trial
        time.sleep(0.001)  # yields SQLite's write lock to real participants
    if participant_index in _DROPOUT_TRIALS:
        _update_session(context, joined.id, expires_at=time.time())


def _update_session(context: AppContext, session_id: str, **columns: float) -> None:
    context.database.execute_write(
        update(sessions).where(sessions.c.id == session_id).values(columns)
    )
