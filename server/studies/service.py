"""Creating, reading and updating studies."""

import secrets
import time
from dataclasses import dataclass

from sqlalchemy import Connection, bindparam, exists, func, insert, literal, select, update

from tradeoff.design.session.population_prior_schedule import list_learning_blocks
from tradeoff.design.study.study import Status, Study
from tradeoff.models.errors import InputError
from tradeoff.server.context import AppContext, StoredProtocol, compute_block_scales
from tradeoff.server.errors import ApiError
from tradeoff.server.storage.database import AnyRow
from tradeoff.server.storage.tables import identities, populations, protocols, sessions, studies

_LATEST_PROTOCOL_ID = select(func.max(protocols.c.id)).where(protocols.c.study_id == studies.c.id)
_STUDIES_QUERY = select(studies, _LATEST_PROTOCOL_ID.scalar_subquery().label("protocol_id"))
_STUDY_BY_SLUG_QUERY = _STUDIES_QUERY.where(studies.c.slug == bindparam("slug"))


@dataclass(frozen=True)
class StoredStudy:
    id: int
    slug: str
    status: Status
    pilot_key: str
    simulated: bool
    restored: bool
    """True from a restore until an owner has reconciled the study's bonuses."""
    created_at: float
    protocol: StoredProtocol
    """The current protocol, which new sessions use."""


def get_study(context: AppContext, slug: str) -> StoredStudy:
    with context.database.read() as connection:
        row = get_study_row(connection, slug)
    return _build_stored_study(context, row)


def get_study_row(connection: Connection, slug: str) -> AnyRow:
    row = connection.execute(_STUDY_BY_SLUG_QUERY, {"slug": slug}).first()
    if row is None:
        raise ApiError(404, "no_such_study", "there is no such study; check the link", "slug")
    return row


def lock_study(connection: Connection, slug: str) -> AnyRow:
    """Lock and return the study's row. Joins and payments block until the transaction ends."""
    statement = update(studies).where(studies.c.slug == slug)
    connection.execute(statement.values(status=studies.c.status))
    return get_study_row(connection, slug)


def list_studies(context: AppContext, status: Status | None = None) -> list[StoredStudy]:
    query = _STUDIES_QUERY.where(studies.c.status == status) if status else _STUDIES_QUERY
    rows = context.database.fetch_all(query.order_by(studies.c.id.desc()))
    return [_build_stored_study(context, row) for row in rows]


def get_submitted_json(context: AppContext, stored: StoredStudy) -> str:
    """Return the current protocol as submitted, in JSON, without resolved defaults."""
    return str(find_submitted_json(context, stored, stored.protocol.id))


def find_submitted_json(context: AppContext, stored: StoredStudy, protocol_id: int) -> str | None:
    """Return protocol `protocol_id` as submitted, or None if it is not one of this study's."""
    query = select(protocols.c.given).where(
        protocols.c.id == protocol_id, protocols.c.study_id == stored.id
    )
    submitted_json: str | None = context.database.fetch_scalar(query)
    return submitted_json


def create_study(context: AppContext, study: Study, *, simulated: bool = False) -> StoredStudy:
    json_columns = _serialize_study(study)
    row = {
        "slug": study.slug,
        "status": study.status,
        "pilot_key": secrets.token_urlsafe(16),
        "simulated": simulated,
        "created_at": time.time(),
        "join_minute": 0,
        "joins_in_minute": 0,
    }
    statement = context.database.insert(studies).values(row).on_conflict_do_nothing()
    with context.database.write() as connection:
        study_id = connection.scalar(statement.returning(studies.c.id))
        if study_id is None:
            message = f"a study called {study.slug!r} exists; pick another name, or edit that study"
            raise ApiError(409, "slug_taken", message, "slug")
        _insert_protocol(connection, study_id, 1, json_columns)
    return get_study(context, study.slug)


def update_study(
    context: AppContext, slug: str, study: Study, expected_protocol_id: int | None = None
) -> StoredStudy:
    """Make `study` the current protocol. Active sessions keep the protocol that they started with.

    The version is incremented if a non-pilot has joined the current protocol.
    """
    if study.slug != slug:
        raise InputError(f"must stay {slug!r}, since participants' links hold it", "slug")
    json_columns = _serialize_study(study)
    with context.database.write() as connection:
        # Joining takes the same row lock, so no session starts between the check and the insert.
        status = study.status if "status" in study.model_fields_set else studies.c.status
        connection.execute(update(studies).where(studies.c.slug == slug).values(status=status))
        row = get_study_row(connection, slug)
        if expected_protocol_id not in (None, row.protocol_id):
            message = (
                "someone else saved this study while you were editing; compare, then save again"
            )
            raise ApiError(409, "changed", message)
        current = context.get_protocol(row.protocol_id)
        # Serialize again, since this release may have keys that the stored JSON lacks.
        if json_columns["written_out"] != current.study.to_resolved_json():
            has_non_pilot = exists().where(
                sessions.c.study_id == row.id,
                sessions.c.protocol_id == current.id,
                ~sessions.c.pilot,
            )
            is_frozen = bool(connection.scalar(select(has_non_pilot)))
            new_protocol_id = _insert_protocol(
                connection, row.id, current.version + int(is_frozen), json_columns
            )
            _copy_populations(connection, current, study, new_protocol_id)
            # Rename existing pilot identities, so that the same link starts a new session.
            pilot_update = update(identities).where(
                identities.c.study_id == row.id, identities.c.pilot
            )
            session_id = identities.c.session_id
            connection.execute(pilot_update.values(participant=session_id, canonical_id=session_id))
    return get_study(context, slug)


def set_status(
    context: AppContext, slug: str, status: Status, expected_status: Status | None = None
) -> StoredStudy:
    """Set the study's status.

    Raises 409 if `expected_status` is set and the current status is neither it nor `status`.
    """
    statement = update(studies).where(studies.c.slug == slug).values(status=status)
    if expected_status:
        statement = statement.where(studies.c.status.in_([expected_status, status]))
    with context.database.write() as connection:
        is_changed = connection.execute(statement).rowcount > 0
    stored = get_study(context, slug)
    if not is_changed:
        raise ApiError(
            409, "status_changed", f"the study is {stored.status}, not {expected_status}"
        )
    return stored


def _serialize_study(study: Study) -> dict[str, str]:
    return {"given": study.to_submitted_json(), "written_out": study.to_resolved_json()}


def _insert_protocol(
    connection: Connection, study_id: int, version: int, json_columns: dict[str, str]
) -> int:
    row = {"study_id": study_id, "version": version, "created_at": time.time(), **json_columns}
    return int(connection.execute(insert(protocols).returning(protocols.c.id), row).scalar_one())


def _copy_populations(
    connection: Connection, old_protocol: StoredProtocol, new_study: Study, new_protocol_id: int
) -> None:
    """Copy the learned prior of each block whose scale is unchanged to the new protocol."""
    scales, labels = (
        compute_block_scales(new_study),
        (block.label for block in list_learning_blocks(new_study)),
    )
    unchanged_labels = [
        label for label in labels if old_protocol.scales.get(label) == scales[label]
    ]
    query = select(literal(new_protocol_id), *populations.c["block", "people", "prior"])
    query = query.where(
        populations.c.protocol_id == old_protocol.id, populations.c.block.in_(unchanged_labels)
    )
    connection.execute(insert(populations).from_select(populations.c.keys(), query))


def _build_stored_study(context: AppContext, row: AnyRow) -> StoredStudy:
    protocol = context.get_protocol(row.protocol_id)
    return StoredStudy(
        row.id,
        row.slug,
        row.status,
        row.pilot_key,
        row.simulated,
        row.restored,
        row.created_at,
        protocol,
    )
