"""The task page, the client's files, and what a client needs to present a study.

They run on the event loop, for the reason that `sessions.routes` gives.
"""

from typing import Annotated

from fastapi import APIRouter, Header, Request, Response

from tradeoff.design.study.fields import Line, Name
from tradeoff.server.context import AppContextDependency
from tradeoff.server.sessions.routes import AuthenticatedSession
from tradeoff.server.studies.service import get_study
from tradeoff.server.task import page
from tradeoff.server.task.presentation import build_entrance, build_presentation
from tradeoff.server.task.schemas import Entrance, Presentation

router = APIRouter(tags=["participants"])


@router.get("/api/v1/studies/{slug}/entrance")
async def read_entrance(
    slug: Name, context: AppContextDependency, pilot: Line | None = None
) -> Entrance:
    """Return what a client shows before joining. Nothing is stored."""
    return build_entrance(context, get_study(context, slug), pilot)


@router.get("/api/v1/sessions/{id}/presentation")
async def read_presentation(
    session: AuthenticatedSession, context: AppContextDependency
) -> Presentation:
    """Return the presentation of this session's study version. Only `exit` can change."""
    return build_presentation(context, session)


# `slug` is not validated, so that an invalid one gets the HTML error page, not problem details.
@router.get("/s/{slug}", include_in_schema=False)
async def show_task(
    slug: str, context: AppContextDependency, request: Request, pilot: str | None = None
) -> Response:
    from_prolific = "PROLIFIC_PID" in request.query_params
    return page.render_task_page(context, slug if slug.isprintable() else "", pilot, from_prolific)


@router.get("/client/{name}", include_in_schema=False)
async def read_client_file(name: str, if_none_match: Annotated[str, Header()] = "") -> Response:
    return page.serve_client_file(name, if_none_match)
