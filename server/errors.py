"""`ApiError`, and the handlers that convert every error to RFC 9457 problem details."""

import logging
from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException
from starlette.middleware.body_limit import MAX_BODY_SIZE_SCOPE_KEY
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tradeoff.design.study.validation_errors import Problem, parse_validation_errors
from tradeoff.models.errors import InputError, TradeoffError
from tradeoff.server.storage.database import DATABASE_UNAVAILABLE_ERRORS

log = logging.getLogger("tradeoff")

PROBLEM_JSON = "application/problem+json"
_DEFAULT_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "10"}}


class ApiError(TradeoffError):
    """A well-formed request that is rejected. Clients branch on `code`."""

    def __init__(self, status: int, code: str, message: str, field: str = "") -> None:
        super().__init__(message)
        self.status, self.code, self.field = status, code, field


class FieldProblem(BaseModel):
    field: str = Field(examples=["blocks.0.trials"])
    message: str


class ProblemDetails(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    detail: str
    code: str = Field(examples=["invalid"])
    errors: list[FieldProblem]


_PROBLEM_RESPONSE_SPEC = {
    "description": "Problem details",
    "content": {PROBLEM_JSON: {"schema": {"$ref": "#/components/schemas/ProblemDetails"}}},
}
PROBLEM_RESPONSES: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": ProblemDetails, **_PROBLEM_RESPONSE_SPEC},
    503: _PROBLEM_RESPONSE_SPEC,
}


def build_problem_response(
    status: int, code: str, problems: Sequence[Problem], headers: Mapping[str, str] | None = None
) -> Response:
    details = ProblemDetails(
        title=HTTPStatus(status).phrase,
        status=status,
        detail="; ".join(map(str, problems)),
        code=code,
        errors=[FieldProblem(**problem._asdict()) for problem in problems if problem.field],
    )
    return Response(
        details.model_dump_json(), status, headers or _DEFAULT_HEADERS.get(status), PROBLEM_JSON
    )


def add_error_handlers(app: FastAPI) -> None:
    @app.exception_handler(ApiError)
    async def handle_api_error(_: Request, error: ApiError) -> Response:
        return build_problem_response(error.status, error.code, [Problem(error.field, str(error))])

    @app.exception_handler(InputError)
    async def handle_input_error(_: Request, error: InputError) -> Response:
        return build_problem_response(422, "invalid", [Problem(error.field, str(error))])

    @app.exception_handler(RequestValidationError)
    async def handle_validation_error(_: Request, error: RequestValidationError) -> Response:
        return build_problem_response(
            422, "invalid", parse_validation_errors(map(_normalize_request_error, error.errors()))
        )

    @app.exception_handler(HTTPException)
    async def handle_http_exception(request: Request, error: HTTPException) -> Response:
        if error.status_code == 413:
            return _build_too_large_response(request.scope)
        code = HTTPStatus(error.status_code).name.lower()
        field = "body" if error.status_code == 400 else ""
        return build_problem_response(
            error.status_code, code, [Problem(field, error.detail)], error.headers
        )

    async def handle_database_error(_: Request, error: Exception) -> Response:
        log.error("The database is unavailable: %s", getattr(error, "orig", error))
        message = Problem("", "the database is unavailable; send the same request again")
        return build_problem_response(503, "unavailable", [message], {"Retry-After": "1"})

    for error_type in DATABASE_UNAVAILABLE_ERRORS:
        app.add_exception_handler(error_type, handle_database_error)


class BodyLimitErrorMiddleware:
    """Replaces Starlette's plain-text 413 response by that of the `HTTPException` handler."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_replaced = False

        async def send_with_problem_details(message: Message) -> None:
            nonlocal is_replaced
            if message.get("status") == 413:
                is_replaced = True
                handler = scope["app"].exception_handlers[HTTPException]
                response = await handler(Request(scope), HTTPException(413))
                await response(scope, receive, send)
            elif not is_replaced:
                await send(message)

        await self.app(scope, receive, send_with_problem_details)


def _build_too_large_response(scope: Scope) -> Response:
    limit = scope[MAX_BODY_SIZE_SCOPE_KEY]
    message = Problem("body", f"exceeds this route's limit of {limit:,} bytes")
    return build_problem_response(413, "too_large", [message])


def _normalize_request_error(error: dict[str, Any]) -> dict[str, Any]:
    """Drop the request part, such as "body", from the start of `loc` unless it is all of `loc`."""
    request_part, *path = error["loc"]
    if error["type"] == "json_invalid":
        cause = f"is not JSON: {error['ctx']['error']} at character {path[0]}"
        return {"loc": [request_part], "type": error["type"], "msg": cause}
    if isinstance(error.get("input"), bytes):
        return {**error, "msg": "must be JSON, sent with Content-Type: application/json"}
    has_field = isinstance(error.get("ctx", {}).get("error"), InputError)
    return {**error, "loc": path or ([] if has_field else [request_part])}
