"""Admin routes for fits."""

from collections.abc import Mapping
from typing import Annotated, Any, BinaryIO

from fastapi import APIRouter, Header, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError
from pydantic_core import from_json
from starlette.datastructures import FormData, UploadFile
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.requests import empty_send
from starlette.types import Receive, Scope, Send

from tradeoff.analysis.simulation.settings import SimulationSettings
from tradeoff.design.study.fields import Name
from tradeoff.models.errors import InputError
from tradeoff.server.access.guards import VIEWER, Experimenter
from tradeoff.server.context import AppContextDependency
from tradeoff.server.fits import diffusion, previews, service, submission, uploads
from tradeoff.server.fits.downloads import MEDIA_TYPES, stream_result_file
from tradeoff.server.fits.messages import (
    MAX_JSON_BYTES,
    MAX_UPLOAD_COUNT,
    Analysis,
    Fit,
    FitRequest,
    FitStatus,
    SessionFit,
    StoredUpload,
    UploadPreview,
)
from tradeoff.server.fits.validation import parse_request_settings

router = APIRouter(prefix="/api/v1", tags=["fits"], dependencies=[VIEWER])
router.include_router(diffusion.router)

# `start_fit` and `store_uploads` parse their request bodies manually. FastAPI would read a whole
# upload before authentication, and supports only one media type per route.
_FILE_PROPERTIES = {"files": {"type": "array", "items": {"type": "string", "format": "binary"}}}
_ANALYSIS_PROPERTIES = {
    "kind": Analysis.model_json_schema()["properties"]["kind"],
    "settings": {"type": "string", "contentMediaType": "application/json"},
}


def _describe_request_body(properties: Mapping[str, Any], **other_media: Any) -> dict[str, Any]:
    required = [name for name in properties if name != "settings"]
    form = {"schema": {"type": "object", "properties": properties, "required": required}}
    return {
        "requestBody": {"required": True, "content": {**other_media, "multipart/form-data": form}}
    }


@router.post(
    "/fits",
    status_code=202,
    max_body_size=uploads.MAX_UPLOAD_BYTES,
    openapi_extra=_describe_request_body(
        _ANALYSIS_PROPERTIES | _FILE_PROPERTIES,
        **{"application/json": {"schema": FitRequest.model_json_schema()}},
    ),
)
async def start_fit(
    request: Request,
    response: Response,
    context: AppContextDependency,
    actor: Experimenter,
    idempotency_key: Annotated[str | None, Header(max_length=255)] = None,
) -> Fit:
    """Queue a fit. JSON names a study, a session or stored uploads; a form contains the files."""
    if request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        async with request.form(max_files=MAX_UPLOAD_COUNT, max_part_size=MAX_JSON_BYTES) as form:
            fields: dict[str, Any] = {name: form[name] for name in form if name != "files"}
            fields["settings"] = _parse_json(fields.get("settings", "{}"), "settings")
            analysis = _validate_body(Analysis, fields)
            parse_request_settings(analysis.kind, analysis.settings)
            stored = await run_in_threadpool(uploads.store_uploads, context, _list_form_files(form))
        fit_request = FitRequest(**dict(analysis), uploads=[upload.id for upload in stored])
    else:
        fit_request = _validate_body(
            FitRequest, _parse_json(await _read_limited_body(request), "body")
        )
    fit = await run_in_threadpool(
        submission.start_fit, context, fit_request, actor.name, idempotency_key
    )
    response.headers["Location"] = f"{router.prefix}/fits/{fit.id}"
    return fit


@router.post("/studies/{slug}/simulations", status_code=202)
def start_simulation(
    slug: Name,
    settings: SimulationSettings,
    context: AppContextDependency,
    actor: Experimenter,
    idempotency_key: Annotated[str | None, Header(max_length=255)] = None,
) -> Fit:
    """Queue a run of the study, in any status, on simulated participants. Poll it under /fits."""
    return submission.start_simulation(context, slug, settings, actor.name, idempotency_key)


@router.get("/fits")
def list_fits(
    context: AppContextDependency,
    study: Name | None = None,
    session: Name | None = None,
    status: FitStatus | None = None,
    limit: Annotated[int, Query(ge=1, le=200)] = 50,
    offset: Annotated[int, Query(ge=0, le=10**9)] = 0,
) -> list[Fit]:
    """List fits, newest first. Automatic session fits are not included."""
    return service.list_fits(
        context, study=study, session=session, status=status, limit=limit, offset=offset
    )


@router.get("/fits/{id}")
def read_fit(id: Name, context: AppContextDependency) -> Fit:
    return service.get_fit(context, id)


@router.delete("/fits/{id}")
def cancel_fit(id: Name, context: AppContextDependency, _: Experimenter) -> Fit:
    """Cancel a queued or running fit. A fit in any other status is unchanged."""
    return service.cancel_fit(context, id)


@router.delete("/fits/{id}/record", status_code=204)
def delete_fit(id: Name, context: AppContextDependency, _: Experimenter) -> None:
    """Delete a fit permanently, with its results and the uploads that no other fit uses."""
    service.delete_fit(context, id)


@router.get(
    "/fits/{id}/files/{name}",
    response_class=Response,
    responses={200: {"content": {media_type: {} for media_type in MEDIA_TYPES.values()}}},
)
def download_fit_file(id: Name, name: str, context: AppContextDependency) -> Response:
    """Download one of the fit's `files`."""
    return stream_result_file(context, id, name)


@router.get("/sessions/{id}/fit")
def read_session_fit(id: Name, context: AppContextDependency) -> SessionFit:
    """Return the automatic choice fit of a finished session."""
    return service.get_session_fit(context, id)


@router.post(
    "/uploads",
    status_code=201,
    max_body_size=uploads.MAX_UPLOAD_BYTES,
    openapi_extra=_describe_request_body(_FILE_PROPERTIES),
)
async def store_uploads(
    request: Request, context: AppContextDependency, _: Experimenter
) -> list[StoredUpload]:
    """Store files to preview and fit. One that no fit uses is deleted after a day."""
    async with request.form(max_files=MAX_UPLOAD_COUNT) as form:
        return await run_in_threadpool(uploads.store_uploads, context, _list_form_files(form))


@router.post("/uploads/{id}/preview", max_body_size=MAX_JSON_BYTES)
def preview_upload(
    id: Name, analysis: Analysis, context: AppContextDependency, _: Experimenter
) -> UploadPreview:
    """Return the first rows, and how a fit with these settings would read them."""
    return previews.preview_upload(context, id, analysis.kind, analysis.settings)


@router.delete("/uploads/{id}", status_code=204)
def delete_upload(id: Name, context: AppContextDependency, _: Experimenter) -> None:
    uploads.delete_upload(context, id)


def _list_form_files(form: FormData) -> list[tuple[str, BinaryIO]]:
    parts = form.getlist("files")
    files = [(part.filename or "", part.file) for part in parts if isinstance(part, UploadFile)]
    if not files or len(files) < len(parts):
        raise InputError("send each file as a multipart/form-data part called `files`", "files")
    return files


async def _read_limited_body(request: Request) -> bytes:
    body = bytearray()

    async def read_body(scope: Scope, receive: Receive, _: Send) -> None:
        body.extend(await Request(scope, receive).body())

    # Nested in the route's limit, this middleware only lowers it and sends no response.
    await RequestBodyLimitMiddleware(read_body, MAX_JSON_BYTES)(
        request.scope, request.receive, empty_send
    )
    return bytes(body)


def _parse_json(text: object, field: str) -> Any:
    try:
        return from_json(text if isinstance(text, str | bytes) else b"", allow_inf_nan=False)
    except ValueError as error:
        raise InputError(f"is not JSON: {error}", field) from None


def _validate_body[Model: Analysis](model: type[Model], body: object) -> Model:
    try:
        return model.model_validate(body)
    except ValidationError as error:
        problems = [{**problem, "loc": ("body", *problem["loc"])} for problem in error.errors()]
        raise RequestValidationError(problems) from None
