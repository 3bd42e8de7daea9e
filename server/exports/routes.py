"""Admin routes for exports."""

import io
from typing import Annotated

from fastapi import APIRouter, Path, Response

from tradeoff.design.study.fields import Name
from tradeoff.server.access.audit_log import commit_audit_entry
from tradeoff.server.access.guards import VIEWER, Owner, Viewer
from tradeoff.server.context import AppContextDependency
from tradeoff.server.errors import ApiError
from tradeoff.server.exports import catalogue
from tradeoff.server.exports.formats import encode_csv
from tradeoff.server.exports.participants import export_identity_key
from tradeoff.server.exports.responses import (
    CsvResponse,
    SubprocessResponse,
    build_attachment_headers,
)
from tradeoff.server.studies.service import get_study

router = APIRouter(prefix="/api/v1/studies", tags=["exports"], dependencies=[VIEWER])

_MEDIA_TYPES: dict[str, dict[str, str]] = {file.media_type: {} for file in catalogue.FILES.values()}
FileName = Annotated[str, Path(json_schema_extra={"enum": list(catalogue.FILES)})]


@router.get(
    "/{slug}/exports/{name}", response_class=Response, responses={200: {"content": _MEDIA_TYPES}}
)
def export_study(
    slug: Name, name: FileName, context: AppContextDependency, actor: Viewer, excluded: bool = False
) -> Response:
    """Download a pseudonymous export, without pilot, withdrawn or excluded sessions.

    With `excluded=true`, excluded sessions are included.
    """
    study = get_study(context, slug)
    if name not in catalogue.FILES:
        message = f"there is no export {name!r}; use one of {', '.join(catalogue.FILES)}"
        raise ApiError(404, "no_such_export", message, "name")
    detail = catalogue.describe_export(name, excluded)
    commit_audit_entry(context, actor, "export", study.slug, detail)
    request = catalogue.ExportRequest(study.slug, name, excluded)
    media_type = catalogue.FILES[name].media_type
    headers = build_attachment_headers(
        f"{slug}-simulated-{name}" if study.simulated else f"{slug}-{name}"
    )
    if not catalogue.can_write_in_process(context, study, name):
        return SubprocessResponse(context, catalogue.write_export, request, media_type, headers)
    catalogue.write_export(context, request, content := io.BytesIO())
    return Response(content.getvalue(), media_type=media_type, headers=headers)


@router.get("/{slug}/identities.csv", response_class=CsvResponse)
def export_identities(slug: Name, context: AppContextDependency, actor: Owner) -> Response:
    """Download the mapping from pseudonyms to recruiter ids."""
    study = get_study(context, slug)
    commit_audit_entry(context, actor, "export recruiter ids", study.slug)
    content = b"".join(encode_csv(export_identity_key(context, study.id)))
    return CsvResponse(content, headers=build_attachment_headers(f"{slug}-identities.csv"))
