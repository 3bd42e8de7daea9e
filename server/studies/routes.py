"""Admin routes for studies."""

import json
from typing import Any

from fastapi import APIRouter, Request
from pydantic import BaseModel, Field

from tradeoff.design.study.fields import Name, StrictModel
from tradeoff.design.study.study import Status, Study
from tradeoff.server.access.actors import Actor
from tradeoff.server.access.guards import VIEWER, Experimenter, Viewer
from tradeoff.server.context import AppContextDependency, get_public_url
from tradeoff.server.studies import audited_service, service
from tradeoff.server.studies.links import Links, build_study_links
from tradeoff.study_file import MAX_STUDY_BYTES

router = APIRouter(prefix="/api/v1/studies", tags=["studies"], dependencies=[VIEWER])


class StudySummary(BaseModel):
    slug: str
    title: str
    status: Status
    version: int
    simulated: bool
    links: Links


class StudyDetails(StudySummary):
    study: dict[str, Any] = Field(description="The current version, with its defaults filled in")


class StatusChange(StrictModel):
    status: Status


class Clone(StrictModel):
    slug: Name


def _build_summary(request: Request, actor: Actor, stored: service.StoredStudy) -> StudySummary:
    with_pilot = actor.may_act_as("experimenter")
    return StudySummary(
        slug=stored.slug,
        title=stored.protocol.study.title,
        status=stored.status,
        version=stored.protocol.version,
        simulated=stored.simulated,
        links=build_study_links(get_public_url(request), stored, with_pilot=with_pilot),
    )


@router.post("", status_code=201, max_body_size=MAX_STUDY_BYTES)
def create_study(
    study: Study, context: AppContextDependency, actor: Experimenter, request: Request
) -> StudySummary:
    """Create a study. It is open immediately unless the body sets another `status`."""
    return _build_summary(request, actor, audited_service.create_study(context, actor, study))


@router.get("")
def list_studies(
    context: AppContextDependency, actor: Viewer, request: Request
) -> list[StudySummary]:
    return [_build_summary(request, actor, stored) for stored in service.list_studies(context)]


@router.get("/{slug}")
def read_study(
    slug: Name, context: AppContextDependency, actor: Viewer, request: Request
) -> StudyDetails:
    stored = service.get_study(context, slug)
    study = json.loads(stored.protocol.study.to_resolved_json())
    if not actor.may_act_as("experimenter"):
        del study["recruitment"]  # its codes and SONA token grant pay and credit
    return StudyDetails(**dict(_build_summary(request, actor, stored)), study=study)


@router.put("/{slug}", max_body_size=MAX_STUDY_BYTES)
def update_study(
    slug: Name, study: Study, context: AppContextDependency, actor: Experimenter, request: Request
) -> StudySummary:
    """Replace the protocol. This creates a new version if a non-pilot has joined the current
    one."""
    return _build_summary(request, actor, audited_service.update_study(context, actor, slug, study))


@router.put("/{slug}/status")
def set_status(
    slug: Name,
    change: StatusChange,
    context: AppContextDependency,
    actor: Experimenter,
    request: Request,
) -> StudySummary:
    """Set the status. Only an open study accepts new participants; active sessions can finish."""
    return _build_summary(
        request, actor, audited_service.set_status(context, actor, slug, change.status)
    )


@router.post("/{slug}/clone", status_code=201)
def clone_study(
    slug: Name, clone: Clone, context: AppContextDependency, actor: Experimenter, request: Request
) -> StudySummary:
    """Create a draft with the current protocol, without its completion codes and SONA URL."""
    return _build_summary(
        request, actor, audited_service.clone_study(context, actor, slug, clone.slug)
    )
