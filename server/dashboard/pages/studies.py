"""The read-only study pages: the list, the live view, the design and the exports."""

from fastapi import Response

from tradeoff.design.session.description import list_study_warnings
from tradeoff.design.study.fields import Name
from tradeoff.server.dashboard.design_figures import build_block_previews
from tradeoff.server.dashboard.page import PageDependency, create_page_router
from tradeoff.server.exports.catalogue import ExportFile, list_export_files
from tradeoff.server.monitoring.health import get_study_health
from tradeoff.server.monitoring.progress import count_sessions_by_status, get_study_progress
from tradeoff.server.studies.links import build_study_links
from tradeoff.server.studies.service import get_study, list_studies

router = create_page_router()


@router.get("")
def show_studies(page: PageDependency) -> Response:
    return page.render(
        "studies.html",
        studies=list_studies(page.context),
        counts=count_sessions_by_status(page.context),
    )


@router.get("/studies/{slug}")
def show_live_view(slug: Name, page: PageDependency) -> Response:
    study = get_study(page.context, slug)
    return page.render(
        "live.html",
        study=study,
        progress=get_study_progress(page.context, study),
        health=get_study_health(page.context, study.id),
        links=build_study_links(page.base_url, study),
    )


@router.get("/studies/{slug}/design")
def show_design(slug: Name, page: PageDependency) -> Response:
    study = get_study(page.context, slug)
    protocol = study.protocol
    return page.render(
        "design.html",
        study=study,
        design=protocol.study,
        max_trial_count=protocol.max_trial_count,
        previews=build_block_previews(protocol.study),
        warnings=list_study_warnings(protocol.study),
        links=build_study_links(page.base_url, study),
    )


@router.get("/studies/{slug}/export")
def show_exports(slug: Name, page: PageDependency, excluded: bool = False) -> Response:
    study = get_study(page.context, slug)
    files_by_title: dict[str, dict[str, ExportFile]] = {}
    for name, file in list_export_files(page.context, study).items():
        files_by_title.setdefault(file.title, {})[name] = file
    return page.render("export.html", study=study, files_by_title=files_by_title, excluded=excluded)
