"""Creating and changing studies, by form or from a file."""

from operator import itemgetter
from typing import get_args

from fastapi import Response

from tradeoff.design.session.plan import CompiledStudy
from tradeoff.design.study.fields import Name
from tradeoff.design.study.study import Status
from tradeoff.server.access.guards import EXPERIMENTER
from tradeoff.server.dashboard.page import PageDependency, create_page_router
from tradeoff.server.dashboard.pages.studies import show_design
from tradeoff.server.dashboard.study_editor import StudyEditor
from tradeoff.server.errors import ApiError
from tradeoff.server.studies import audited_service
from tradeoff.server.studies.service import get_study
from tradeoff.study_file import MAX_STUDY_BYTES, list_template_names, load_template_study

router = create_page_router(EXPERIMENTER)

_STATUSES: tuple[Status, ...] = get_args(Status)
_MAX_FORM_BYTES = 2**21
_MAX_UPLOAD_BYTES = MAX_STUDY_BYTES + _MAX_FORM_BYTES


@router.get("/new-study")
def show_study_templates(page: PageDependency) -> Response:
    protocols = {name: CompiledStudy(load_template_study(name)) for name in list_template_names()}
    templates = [
        (name, protocol.study, protocol.build_plan(protocol.cells[0], 0).length)
        for name, protocol in protocols.items()
    ]
    return page.render(
        "new_study.html", templates=sorted(templates, key=itemgetter(2)), max_bytes=MAX_STUDY_BYTES
    )


@router.get("/new-study/{template}")
def show_template_form(template: Name, page: PageDependency) -> Response:
    return StudyEditor(page, template=load_template_study(template)).open_form()


@router.post("/new-study/{template}", max_body_size=_MAX_FORM_BYTES)
def create_from_template(template: Name, page: PageDependency) -> Response:
    return StudyEditor(page, template=load_template_study(template)).submit_form()


@router.post("/new-study", max_body_size=_MAX_FORM_BYTES)
def create_from_form(page: PageDependency) -> Response:
    """Handle the form view of a new study that was started in the file view."""
    return StudyEditor(page).submit_form()


@router.get("/studies/{slug}/edit")
def show_study_form(slug: Name, page: PageDependency) -> Response:
    return StudyEditor(page, get_study(page.context, slug)).open_form()


@router.post("/studies/{slug}/edit", max_body_size=_MAX_FORM_BYTES)
def edit_study(slug: Name, page: PageDependency) -> Response:
    return StudyEditor(page, get_study(page.context, slug)).submit_form()


@router.post("/study-file", max_body_size=_MAX_UPLOAD_BYTES)
def create_from_file(page: PageDependency) -> Response:
    return StudyEditor(page).submit_file()


@router.get("/studies/{slug}/file")
def show_study_file(slug: Name, page: PageDependency) -> Response:
    return StudyEditor(page, get_study(page.context, slug)).open_file()


@router.post("/studies/{slug}/file", max_body_size=_MAX_UPLOAD_BYTES)
def replace_from_file(slug: Name, page: PageDependency) -> Response:
    return StudyEditor(page, get_study(page.context, slug)).submit_file()


@router.post("/studies/{slug}/status")
def set_status(slug: Name, page: PageDependency) -> Response:
    """The form field `expected` is the status that the page displayed when it was rendered."""
    status = page.parse_option("status", _STATUSES)
    expected = page.parse_option("expected", _STATUSES) if "expected" in page.form else None
    try:
        audited_service.set_status(page.context, page.actor, slug, status, expected)
    except ApiError as error:
        if error.code != "status_changed":
            raise
        page.actor.is_audited = True
        return page.redirect(f"/admin/studies/{slug}", "status_changed")
    return page.redirect(f"/admin/studies/{slug}")


@router.post("/studies/{slug}/clone")
def clone_study(slug: Name, page: PageDependency) -> Response:
    with page.catch_errors():
        clone = audited_service.clone_study(
            page.context, page.actor, slug, page.get_text("slug").strip()
        )
        return page.redirect(f"/admin/studies/{clone.slug}/design", "cloned")
    return show_design(slug, page)
