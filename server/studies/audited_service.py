"""Study changes that write an audit log entry."""

import json

from tradeoff.design.study.study import Status, Study
from tradeoff.server.access.actors import Actor
from tradeoff.server.access.audit_log import commit_audit_entry
from tradeoff.server.context import AppContext
from tradeoff.server.studies import service
from tradeoff.study_file import check_study


def create_study(context: AppContext, actor: Actor, study: Study) -> service.StoredStudy:
    stored = service.create_study(context, study)
    commit_audit_entry(context, actor, "create study", stored.slug, stored.status)
    return stored


def update_study(
    context: AppContext,
    actor: Actor,
    slug: str,
    study: Study,
    expected_protocol_id: int | None = None,
) -> service.StoredStudy:
    stored = service.update_study(context, slug, study, expected_protocol_id)
    detail = f"version {stored.protocol.version}, {stored.status}"
    commit_audit_entry(context, actor, "change study", slug, detail)
    return stored


def set_status(
    context: AppContext,
    actor: Actor,
    slug: str,
    status: Status,
    expected_status: Status | None = None,
) -> service.StoredStudy:
    stored = service.set_status(context, slug, status, expected_status)
    commit_audit_entry(context, actor, "set status", slug, status)
    return stored


def clone_study(context: AppContext, actor: Actor, slug: str, new_slug: str) -> service.StoredStudy:
    """Create a draft with the current protocol, without `codes` and `sona_url`.

    Those would credit the clone's participants to the original study.
    """
    definition = json.loads(service.get_submitted_json(context, service.get_study(context, slug)))
    for key in ("codes", "sona_url"):
        definition.get("recruitment", {}).pop(key, None)
    stored = service.create_study(
        context, check_study(definition | {"slug": new_slug, "status": "draft"})
    )
    commit_audit_entry(context, actor, "clone study", new_slug, f"from {slug}")
    return stored
