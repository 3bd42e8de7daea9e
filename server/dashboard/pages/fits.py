"""Starting fits, and displaying their progress and results."""

import json
from contextlib import suppress
from typing import Annotated

from fastapi import Query, Response
from starlette.datastructures import FormData

from tradeoff.analysis.settings import KINDS, FitSettings, parse_assignments
from tradeoff.design.study.fields import Name
from tradeoff.models.errors import InputError
from tradeoff.server.access.audit_log import commit_audit_entry
from tradeoff.server.access.guards import EXPERIMENTER
from tradeoff.server.dashboard.fit_fields import collect_fields
from tradeoff.server.dashboard.page import Page, PageDependency, create_page_router
from tradeoff.server.dashboard.settings_form import (
    fill_form,
    flatten_settings,
    get_changed_settings,
    list_field_assignments,
    locate_field,
    parse_form_settings,
)
from tradeoff.server.errors import ApiError
from tradeoff.server.exports.trials import list_blocks_run
from tradeoff.server.fits import service, submission, uploads
from tradeoff.server.fits.messages import MAX_UPLOAD_COUNT, FitRequest
from tradeoff.server.fits.previews import Validation, validate_uploads
from tradeoff.server.fits.validation import parse_request_settings, select_export_table
from tradeoff.server.studies.service import StoredStudy, get_study
from tradeoff.study_file import validate_model

router = create_page_router()

_ANALYSIS_LABELS = {
    "choice": "Choice (discounting)",
    "prediction": "Prediction (learning)",
    "alignment": "Alignment (influence)",
    "diffusion": "Diffusion (response times)",
}
_PAGE_SIZE = 50

PageOffset = Annotated[int, Query(ge=0, le=10**9)]


@router.get("/fits")
def show_fits(page: PageDependency, start: PageOffset = 0) -> Response:
    return _render_fit_list(page, None, start)


@router.get("/studies/{slug}/fits")
def show_study_fits(
    slug: Name, page: PageDependency, start: PageOffset = 0, edit: Name | None = None
) -> Response:
    if edit:
        fill_form(page, service.get_fit(page.context, edit))
    return _render_fit_list(page, get_study(page.context, slug), start)


@router.post("/studies/{slug}/fits", dependencies=[EXPERIMENTER])
def fit_study(slug: Name, page: PageDependency) -> Response:
    with page.catch_errors():
        if session_id := page.get_text("session"):
            return _submit_fit(page, session=session_id)
        return _submit_fit(page, study=slug, excluded="excluded" in page.form)
    return show_study_fits(slug, page)


@router.get("/new-fit", dependencies=[EXPERIMENTER])
def show_upload_form(page: PageDependency, edit: Name | None = None) -> Response:
    if edit:
        fill_form(page, service.get_fit(page.context, edit))
    elif uploaded := page.get_result("uploaded"):
        page.form = FormData(json.loads(uploaded))
    if "uploads" in page.form:
        return _render_mapping(page)
    return page.render("upload.html", analyses=_ANALYSIS_LABELS, max_bytes=uploads.MAX_UPLOAD_BYTES)


@router.post("/uploads", dependencies=[EXPERIMENTER], max_body_size=uploads.MAX_UPLOAD_BYTES)
def upload_files(page: PageDependency) -> Response:
    with page.catch_errors():
        files = [(str(file.filename), file.file) for file in page.get_files("files")]
        added_ids = [upload.id for upload in uploads.store_uploads(page.context, files)]
        ids = dict.fromkeys([*page.get_text("uploads").split(), *added_ids])
        fields = json.dumps(dict(page.submitted_fields) | {"uploads": " ".join(ids)})
        return page.redirect_with_result(
            "/admin/new-fit", "uploaded", fields, uploads.UNUSED_LIFETIME_SECONDS
        )
    return show_upload_form(page)


@router.post("/new-fit", dependencies=[EXPERIMENTER], max_body_size=uploads.MAX_UPLOAD_BYTES)
def fit_uploads(page: PageDependency) -> Response:
    if page.get_files("files"):
        return upload_files(page)
    if "preview" in page.form:
        page.actor.is_audited = True
    return _render_mapping(page, should_start="preview" not in page.form)


@router.get("/fits/{id}")
def show_fit(id: Name, page: PageDependency) -> Response:
    fit = service.get_fit(page.context, id)
    return page.render(
        "fit.html", fit=fit, changed_settings=flatten_settings(get_changed_settings(fit))
    )


@router.post("/fits/{id}/cancel", dependencies=[EXPERIMENTER])
def cancel_fit(id: Name, page: PageDependency) -> Response:
    service.cancel_fit(page.context, id)
    return page.redirect(f"/admin/fits/{id}")


@router.post("/fits/{id}/delete", dependencies=[EXPERIMENTER])
def delete_fit(id: Name, page: PageDependency) -> Response:
    service.delete_fit(page.context, id)
    return page.redirect("/admin/fits", "removed")


def _render_fit_list(page: Page, study: StoredStudy | None, start: int) -> Response:
    slug = study.slug if study else None
    fits = service.list_fits(page.context, study=slug, limit=_PAGE_SIZE + 1, offset=start)
    analyses = _list_applicable_analyses(page, study) if study else {}
    return page.render(
        "fits.html",
        study=study,
        fits=fits[:_PAGE_SIZE],
        has_next_page=len(fits) > _PAGE_SIZE,
        start=start,
        page_size=_PAGE_SIZE,
        analyses=analyses,
        fields=collect_fields(analyses),
    )


def _list_applicable_analyses(page: Page, study: StoredStudy) -> dict[str, str]:
    blocks = list_blocks_run(page.context, study.id)
    applicable: dict[str, str] = {}
    for kind in KINDS:
        with suppress(InputError):
            select_export_table(parse_request_settings(kind, {}), blocks)
            applicable[kind] = _ANALYSIS_LABELS[kind]
    return applicable


def _submit_fit(page: Page, **source: object) -> Response:
    values = {"kind": page.get_text("kind"), "settings": parse_form_settings(page), **source}
    request = validate_model(FitRequest, values)
    try:
        fit = submission.start_fit(page.context, request, page.actor.name, interface="dashboard")
    except InputError as error:
        raise InputError(str(error), locate_field(page, error.field)) from None
    commit_audit_entry(
        page.context, page.actor, "start fit", fit.id, f"{fit.kind}, {fit.study or 'uploads'}"
    )
    return page.redirect(f"/admin/fits/{fit.id}")


def _render_mapping(page: Page, should_start: bool = False) -> Response:
    """Validate the form's uploads and settings, and render the column mapping. If `should_start`
    is true and both are valid, start the fit instead."""
    ids = page.get_text("uploads").split()
    if not (0 < len(ids) <= MAX_UPLOAD_COUNT and all(map(str.isalnum, ids))):
        raise uploads.build_unknown_upload_error("uploads")
    stored_uploads, validation = uploads.get_uploads(page.context, ids, "uploads"), Validation()
    with page.catch_errors():
        settings = _parse_valid_settings(page)
        try:
            validation = validate_uploads(page.context, stored_uploads, settings)
        except ApiError:
            # The validation subprocess is busy or timed out. The fit validates with no timeout.
            if not should_start:
                raise
        if should_start and not page.errors:
            if problem := validation.problem:
                raise InputError(problem.message, locate_field(page, problem.field))
            return _submit_fit(page, uploads=ids)
    problem = validation.problem
    return page.render(
        "mapping.html",
        uploads=stored_uploads,
        validation=validation,
        advice=" ".join([problem.message] if problem else validation.warnings),
        max_bytes=uploads.MAX_UPLOAD_BYTES,
        analyses=_ANALYSIS_LABELS,
        fields=collect_fields(_ANALYSIS_LABELS),
    )


def _parse_valid_settings(page: Page) -> FitSettings:
    """Return the form's settings without the invalid ones. Put the first error in `page.errors`."""
    values, errors = {}, []
    try:
        values = parse_form_settings(page)
    except InputError as error:
        errors.append(error)
        with suppress(InputError):
            values = parse_assignments(list_field_assignments(page))
    while True:
        try:
            settings = parse_request_settings(page.get_text("kind"), values, "dashboard")
            break
        except InputError as error:
            if not values:
                raise
            errors.append(error)
            key = error.field.removeprefix("settings.").partition(".")[0]
            if key in values:
                del values[key]
            else:
                values = {}
    if errors:
        page.errors, page.status_code = {locate_field(page, errors[0].field): str(errors[0])}, 422
    return settings
