"""The task page's HTML, and the client's static files."""

from dataclasses import dataclass
from functools import cache
from hashlib import sha256
from importlib.resources import files

from fastapi import Response
from fastapi.responses import HTMLResponse
from jinja2 import Environment, Template
from sqlalchemy import exists, or_, select

from tradeoff.design.study.wording import EntryWording
from tradeoff.server.context import AppContext
from tradeoff.server.errors import ApiError
from tradeoff.server.sessions.exits import PROLIFIC_SUBMISSIONS_URL
from tradeoff.server.storage.tables import protocols
from tradeoff.server.studies.service import get_study
from tradeoff.server.task.presentation import build_entrance

_PACKAGE_DIRECTORY = files("tradeoff.server.task")
# Not from `mimetypes`, which on Windows may map .js to text/plain.
_MEDIA_TYPES = {"js": "text/javascript", "css": "text/css"}
_CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; img-src data:"
)


@dataclass(frozen=True)
class _StaticFile:
    content: bytes
    media_type: str
    etag: str


def render_task_page(
    context: AppContext, slug: str, pilot: str | None, from_prolific: bool
) -> HTMLResponse:
    """Render the task page. Its loading and invalid-link messages need no JavaScript."""
    try:
        study = get_study(context, slug)
        landing_info = build_entrance(context, study, pilot)
    except ApiError as error:
        prolific_url = PROLIFIC_SUBMISSIONS_URL if from_prolific else None
        page = _load_template().render(words=EntryWording(), prolific_url=prolific_url)
        return _build_html_response(page, error.status, _CONTENT_SECURITY_POLICY)
    modules = [
        name for name in _load_static_files() if name.endswith(".js") and name != "jspsych.js"
    ]
    page = _load_template().render(
        slug=slug, entrance=landing_info.model_dump(), words=landing_info.wording, modules=modules
    )
    return _build_html_response(
        page,
        200,
        _CONTENT_SECURITY_POLICY + (" https:" if _has_remote_images(context, study.id) else ""),
    )


def serve_client_file(name: str, if_none_match: str) -> Response:
    """Serve a file with ETag revalidation, so that no browser mixes files of two releases."""
    if not (file := _load_static_files().get(name)):
        raise ApiError(404, "not_found", "there is no such file; the client is tradeoff.js", "name")
    headers = {"ETag": file.etag, "Cache-Control": "no-cache", "X-Content-Type-Options": "nosniff"}
    if file.etag in if_none_match:
        return Response(status_code=304, headers=headers)
    return Response(file.content, headers=headers, media_type=file.media_type)


def _build_html_response(page: str, status: int, policy: str) -> HTMLResponse:
    headers = {
        "Content-Security-Policy": policy,
        "Referrer-Policy": "no-referrer",
        "Cache-Control": "no-store",
        "X-Content-Type-Options": "nosniff",
    }
    return HTMLResponse(page, status, headers)


def _has_remote_images(context: AppContext, study_id: int) -> bool:
    """Check every protocol, since the page is served before the session's version is known."""
    markers = ('"picture":"https://', "![")
    has_marker = or_(*(protocols.c.given.contains(marker) for marker in markers))
    query = select(exists().where(protocols.c.study_id == study_id, has_marker))
    return bool(context.database.fetch_scalar(query))


@cache
def _load_template() -> Template:
    environment = Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    return environment.from_string((_PACKAGE_DIRECTORY / "page.html").read_text(encoding="utf-8"))


@cache
def _load_static_files() -> dict[str, _StaticFile]:
    static_files = {}
    for path in (_PACKAGE_DIRECTORY / "client").iterdir():
        if media_type := _MEDIA_TYPES.get(path.name.rpartition(".")[2]):
            content = path.read_bytes()
            static_files[path.name] = _StaticFile(
                content, media_type, f'"{sha256(content).hexdigest()[:20]}"'
            )
    return static_files
