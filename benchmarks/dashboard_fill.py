"""Builds a large study quickly: a few sessions run through the real code and are copied in SQL."""

import json
import secrets
import time
from functools import partial

import numpy as np
from anyio.from_thread import start_blocking_portal
from pydantic_core import to_json
from sqlalchemy import insert, select, update

from tests.support.dashboard import open_write_transaction
from tradeoff.design.session.messages import Response
from tradeoff.models.choice.offers import OFFER_FIELDS, Offers
from tradeoff.server.context import AppContext
from tradeoff.server.exports.trials import SessionFilter
from tradeoff.server.fits.tables import session_fits
from tradeoff.server.sessions.events import record_event
from tradeoff.server.sessions.joining import join_study
from tradeoff.server.sessions.responses import submit_response
from tradeoff.server.sessions.schemas import ClientError, Join, Step
from tradeoff.server.sessions.service import get_session
from tradeoff.server.settings import Settings
from tradeoff.server.storage.migrate import open_database
from tradeoff.server.storage.tables import bonuses, events, identities, sessions, studies, trials
from tradeoff.server.studies.service import create_study
from tradeoff.server.worker.tasks import fit_session
from tradeoff.study_file import check_study, load_template_study

ORIGINAL_COUNT = 9
DROPOUT_TRIAL_INDEX = 200  # the last original session and its copies stop at this trial


def populate_database(database_url, participant_count=3000, slug="large"):
    """Add the open `alignment` study (360 trials), in which one session in nine stops early.

    3,000 participants give 1.03 million trials. A copy shares its original's seed, answers and fit,
    and has a different id, response times and summary.
    """
    context = AppContext(Settings(database_url=database_url), open_database(database_url))
    study_fields = load_template_study("alignment").model_dump(by_alias=True, exclude_unset=True)
    study_fields |= {"slug": slug, "max_participants": None, "bonus": {"rate": 0.02, "cap": 2}}
    study = create_study(context, check_study(study_fields), simulated=True).protocol.study
    rng = np.random.default_rng(0)
    with start_blocking_portal() as portal:
        indices = range(min(ORIGINAL_COUNT, participant_count))
        original_ids = [_run_session(portal, context, study, index, rng) for index in indices]
    fits = [
        _build_session_fit_row(context, session_id)
        for session_id in original_ids[: ORIGINAL_COUNT - 1]
    ]
    with context.database.write() as connection:
        for fit in fits:
            connection.execute(context.database.insert(session_fits).on_conflict_do_nothing(), fit)
        if participant_count > len(original_ids):
            _copy_sessions(connection, original_ids, participant_count - len(original_ids), rng)
    with context.database.read() as connection:
        connection.exec_driver_sql(
            "PRAGMA wal_checkpoint(TRUNCATE)" if context.database.is_sqlite else "ANALYZE"
        )
    context.database.close()
    return slug


def prepare_bonus_review(timer):
    """Mark studies as restored and bonuses as due, and point `timer` at a bonus's session."""
    query = select(bonuses.c.session_id).where(bonuses.c.thousandths > 0)
    with open_write_transaction(timer.server) as connection:
        connection.execute(update(studies).values(restored=True))
        # The simulated sessions end in the future, so their bonuses would not be due yet.
        connection.execute(update(bonuses).values(due_at=time.time()))
        timer.path_parameters["sessions"] = connection.scalar(query)


def _run_session(portal, context, study, index, rng):
    models = {block.label: block.compiled.model for block in study.blocks}
    thetas = {label: rng.normal(model.prior.mean, 0.7) for label, model in models.items()}
    join_request = Join(participant=f"original{index}", key="k", consent=True, source="prolific")
    joined = join_study(context, study.slug, join_request, seed=index)
    stored, trial = get_session(context, joined.id), joined.trial
    for step in range(12):
        record_event(context, stored, f"step{step}", Step(kind="step", name=f"screen {step}"))
    if drops_out := index == ORIGINAL_COUNT - 1:
        record_event(context, stored, "error", ClientError(kind="error", message="Failed to fetch"))
    now = time.time()
    while trial and not (drops_out and trial.index == DROPOUT_TRIAL_INDEX):
        offer = Offers.from_columns(*(getattr(trial.offer, field) for field in OFFER_FIELDS))
        chose_low = rng.random() < models[trial.block].compute_p_low(offer, thetas[trial.block])[0]
        response = Response(
            choice="low" if chose_low else "high",
            rt_ms=round(1500 * rng.lognormal(0, 0.4), 1),
            previous_request_ms=round(60 * rng.lognormal(0, 0.4), 1),
        )
        now += 1 + response.rt_ms / 1000
        arguments = (context, joined.id, joined.token, trial.index, response, partial(float, now))
        trial = portal.call(submit_response, *arguments).trial
    return joined.id


def _build_session_fit_row(context, session_id):
    rows = fit_session(
        context, SessionFilter(get_session(context, session_id).row.study_id, session_id)
    )
    outcome = to_json({"status": "done", "rows": rows}, inf_nan_mode="null").decode()
    return {"session_id": session_id, "fitted_at": time.time(), "outcome": outcome}


def _copy_sessions(connection, original_ids, count, rng):
    query = select(sessions).where(sessions.c.id.in_(original_ids)).order_by(sessions.c.seed)
    rows = connection.execute(query).mappings().all()
    copies, identity_rows, now = [], [], time.time()
    for index in range(count):
        row = dict(rows[index % len(rows)])
        summary, age_seconds = json.loads(row["tally"]), rng.uniform(0, 6 * 3600)
        for phase in summary["phases"]:
            phase["mean"] = rng.normal(phase["mean"], 0.3).tolist()
        row |= {"id": f"s{secrets.token_hex(7)}", "tally": json.dumps(summary)}
        row |= {"started_at": now - age_seconds - 2000, "last_seen_at": now - age_seconds}
        row |= {
            "ended_at": row["ended_at"] and now - age_seconds,
            "expires_at": now - age_seconds + 7200,
        }
        copies.append(row)
        identity = dict.fromkeys(("participant", "canonical_id"), secrets.token_hex(12))
        identity |= {"source": "prolific", "pilot": False}
        identity_rows.append({"session_id": row["id"], "study_id": row["study_id"], **identity})
    connection.execute(insert(sessions), copies)
    connection.execute(insert(identities), identity_rows)
    original, copy = sessions.alias("original"), sessions.alias("copy")
    pairs = (original.c.seed == copy.c.seed) & (original.c.study_id == copy.c.study_id)
    for table in (trials, events, bonuses, session_fits):
        overrides = {"session_id": copy.c.id}
        if table is trials:
            overrides["rt_ms"] = trials.c.rt_ms + (now - copy.c.last_seen_at) / 100
        source = (
            select(*(overrides.get(column.name, column) for column in table.c))
            .select_from(
                copy.join(original, pairs).join(table, table.c.session_id == original.c.id)
            )
            .where(original.c.id.in_(original_ids), copy.c.id.not_in(original_ids))
            .order_by(copy.c.id)
        )
        connection.execute(insert(table).from_select(list(table.c), source))
