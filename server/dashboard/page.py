"""`Page`, the dependency of every dashboard route: context, actor, form and response helpers."""

import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Annotated, Any
from urllib.parse import urlencode

from fastapi import APIRouter, Depends, Request, Response, params
from fastapi.responses import HTMLResponse, RedirectResponse
from starlette.datastructures import FormData, UploadFile

from tradeoff.models.errors import InputError
from tradeoff.server.access.actors import Actor, Role
from tradeoff.server.access.cookies import get_login_secret, is_plain_http
from tradeoff.server.access.guards import VIEWER
from tradeoff.server.context import AppContext, get_public_url
from tradeoff.server.dashboard import form_results
from tradeoff.server.dashboard.submissions import LOGIN_FIELDS, FormRoute
from tradeoff.server.dashboard.templating import TEMPLATES
from tradeoff.server.errors import ApiError
from tradeoff.study_file import StudyError

# The URL holds only a key, so that a crafted link cannot inject text into a page.
NOTICES = {
    "created": "The study is created, as a draft. Try it as a pilot before you open it.",
    "saved": "Saved.",
    "saved_without_status": "Saved. The file's status was not applied: the buttons above set it.",
    "cloned": "This is the copy, as a draft. Completion codes and the SONA address were left out.",
    "excluded": "Excluded. Fits and exports started from now on leave this participant out.",
    "included": "The exclusion is undone.",
    "erased": "The participant is erased.",
    "batched": "The batch is made. Download its file, pay it once, and mark it as paid.",
    "password": "Your password is changed, and your other devices are signed out.",
    "removed": "Removed.",
}
WARNINGS = {
    "status_changed": "Nothing was done: this study's status had changed since you opened the "
    "page. Its status now is shown above.",
}
_RESULT_LIFETIME_SECONDS = 600
_PASSWORD_FIELDS = ("password", "again", "current")


def create_page_router(guard: params.Depends = VIEWER) -> APIRouter:
    """Return a router under /admin whose routes require the role of `guard`. A POST route that
    changes state must return `page.redirect(...)`, which makes it idempotent."""
    return APIRouter(
        prefix="/admin", dependencies=[guard], include_in_schema=False, route_class=FormRoute
    )


class Page:
    """The state of one request. `errors` maps field names to messages, which templates render
    beside the fields. Rendering a field also records its label in `labels`, for the error
    summary at the top of the page."""

    def __init__(self, request: Request, form: FormData | None = None) -> None:
        fields = form.multi_items() if form else []
        self.request = request
        self.form = FormData([field for field in fields if field[0] not in LOGIN_FIELDS])
        self.context: AppContext = request.app.state.context
        self.errors: dict[str, str] = {}
        self.labels: dict[str, str] = {}
        self.status_code = 200

    @property
    def optional_actor(self) -> Actor | None:
        return getattr(self.request.state, "actor", None)

    @property
    def actor(self) -> Actor:
        assert self.optional_actor is not None, "page.actor requires a route with a guard"
        return self.optional_actor

    @property
    def base_url(self) -> str:
        return get_public_url(self.request)

    @property
    def notice(self) -> str:
        return NOTICES.get(self.request.query_params.get("done", ""), "")

    @property
    def warning(self) -> str:
        return WARNINGS.get(self.request.query_params.get("done", ""), "")

    @property
    def is_plain_http(self) -> bool:
        return is_plain_http(self.request)

    @cached_property
    def submission_id(self) -> str:
        """A random id that the page's forms submit, to identify duplicate submissions."""
        return secrets.token_urlsafe(24)

    @property
    def submitted_fields(self) -> list[tuple[str, str]]:
        """The submitted text fields that are safe to render back into a page."""
        omitted_names = ("csrf", "submission", *_PASSWORD_FIELDS)
        fields = self.form.multi_items()
        return [
            (name, value)
            for name, value in fields
            if isinstance(value, str) and name not in omitted_names
        ]

    @property
    def has_password(self) -> bool:
        return any(name in self.form for name in _PASSWORD_FIELDS)

    @property
    def file_names(self) -> dict[str, list[str]]:
        """The names of the submitted files, by field."""
        uploads = {name: self.get_files(name) for name in self.form}
        return {
            name: [str(file.filename) for file in files] for name, files in uploads.items() if files
        }

    def has_role(self, role: Role) -> bool:
        return self.optional_actor is not None and self.optional_actor.may_act_as(role)

    def get_text(self, name: str) -> str:
        value = self.form.get(name)
        return value.replace("\r\n", "\n") if isinstance(value, str) else ""

    def parse_option[Option: str](self, name: str, options: Sequence[Option]) -> Option:
        """Return the value of the field `name`, which must be one of `options`."""
        for option in options:
            if option == self.get_text(name):
                return option
        raise InputError(f"must be one of {', '.join(options)}", name)

    def get_files(self, name: str) -> list[UploadFile]:
        return [
            file
            for file in self.form.getlist(name)
            if isinstance(file, UploadFile) and file.filename
        ]

    def build_query_string(self, **overrides: object) -> str:
        """Return the current query string with `overrides` applied. An empty value removes its
        key."""
        query = {**self.request.query_params, "done": "", **overrides}
        return "?" + urlencode({key: value for key, value in query.items() if value})

    @contextmanager
    def catch_errors(self) -> Iterator[None]:
        """Catch input and API errors into `errors` and `status_code`, so that the route can
        render its form again."""
        try:
            yield
        except StudyError as error:
            self.errors, self.status_code = dict(error.problems), 422
        except (InputError, ApiError) as error:
            self.errors, self.status_code = {error.field: str(error)}, getattr(error, "status", 422)

    def render(self, template: str, **values: Any) -> Response:
        html = TEMPLATES.get_template(template).render(page=self, **values)
        return HTMLResponse(html, self.status_code)

    def redirect(self, path: str, message_key: str = "") -> Response:
        """Redirect to `path`. `message_key` selects a banner from `NOTICES` or `WARNINGS`."""
        return RedirectResponse(f"{path}?done={message_key}" if message_key else path, 303)

    def redirect_with_result(
        self, path: str, name: str, value: str, lifetime_seconds: float = _RESULT_LIFETIME_SECONDS
    ) -> Response:
        """Redirect to `path`, where `get_result(name)` returns `value` for this login only.
        `value` is stored encrypted and is not in the URL, so it may be secret or long."""
        key = self._get_result_key(name, self.submission_id)
        form_results.store_result(self.context, key, value, path, lifetime_seconds)
        return self.redirect(f"{path}?result={self.submission_id}")

    def get_result(self, name: str) -> str:
        """Return the value that `redirect_with_result` stored under `name`, or an empty string."""
        if not (result_id := self.request.query_params.get("result")):
            return ""
        return form_results.find_result(self.context, self._get_result_key(name, result_id)) or ""

    def _get_result_key(self, name: str, result_id: str) -> str:
        is_login = self.actor.account_id is not None
        credential = (
            get_login_secret(self.request) if is_login else self.request.headers["authorization"]
        )
        return f"{credential} {name} {result_id}"


async def _create_page(request: Request) -> Page:
    return Page(request, await request.form() if request.method == "POST" else None)


PageDependency = Annotated[Page, Depends(_create_page)]
