"""Planning a study by running it on simulated participants."""

from fastapi import Response

from tradeoff.analysis.simulation.checks import NO_ITEMS_POWER_MESSAGE
from tradeoff.analysis.simulation.settings import SimulationSettings, parse_simulation_settings
from tradeoff.design.study.fields import Name
from tradeoff.server.access.audit_log import commit_audit_entry
from tradeoff.server.access.guards import EXPERIMENTER
from tradeoff.server.dashboard.page import PageDependency, create_page_router
from tradeoff.server.dashboard.settings_form import (
    fill_form,
    locate_settings_errors,
    parse_form_settings,
)
from tradeoff.server.fits.service import get_fit
from tradeoff.server.fits.submission import start_simulation
from tradeoff.server.studies.service import get_study

router = create_page_router(EXPERIMENTER)

# The settings that plan.html has a field for in every study.
_FIELD_KEYS = ("participants", "seconds_per_trial", "hourly_pay")


@router.get("/studies/{slug}/plan")
def show_plan(slug: Name, page: PageDependency, edit: Name | None = None) -> Response:
    if edit:
        fill_form(page, get_fit(page.context, edit), has_field=_FIELD_KEYS.__contains__)
    study = get_study(page.context, slug)
    return page.render(
        "plan.html",
        study=study,
        defaults=SimulationSettings(),
        block_kinds={block.kind for block in study.protocol.study.blocks},
        no_items_power=NO_ITEMS_POWER_MESSAGE,
    )


@router.post("/studies/{slug}/plan")
def simulate_study(slug: Name, page: PageDependency) -> Response:
    with page.catch_errors(), locate_settings_errors(page):
        settings = parse_simulation_settings(parse_form_settings(page))
        job = start_simulation(page.context, slug, settings, page.actor.name, interface="dashboard")
        commit_audit_entry(page.context, page.actor, "start simulation", job.id, slug)
        return page.redirect(f"/admin/fits/{job.id}")
    return show_plan(slug, page)
