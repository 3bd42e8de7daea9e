"""The participant list, the page of one participant, and the actions on that page."""

from collections import Counter
from typing import Annotated

import numpy as np
from fastapi import Query, Response

from tradeoff.design.study.fields import Name
from tradeoff.models.errors import InputError
from tradeoff.server.access.guards import EXPERIMENTER, OWNER
from tradeoff.server.dashboard.charts import Chart
from tradeoff.server.dashboard.page import PageDependency, create_page_router
from tradeoff.server.dashboard.participant_figures import (
    build_estimate_histogram,
    build_phase_panels,
    build_response_time_chart,
)
from tradeoff.server.monitoring import participants
from tradeoff.server.monitoring.session_record import list_events, list_trial_rows
from tradeoff.server.payments.holds import find_bonus_status
from tradeoff.server.privacy.erasure import erase_participant
from tradeoff.server.sessions import exclusion, joining
from tradeoff.server.sessions.service import get_session
from tradeoff.server.storage.tables import sessions
from tradeoff.server.studies.service import StoredStudy, get_study

router = create_page_router()

_PAGE_SIZE = 50


@router.get("/studies/{slug}/participants")
def show_participants(
    slug: Name, page: PageDependency, show: str = "", start: Annotated[int, Query(ge=0)] = 0
) -> Response:
    """`show` filters the list: a status, a quality flag, `flagged`, `excluded` or `pilots`."""
    study = get_study(page.context, slug)
    enrolled = participants.list_study_participants(page.context, study.id, pilot=False)
    pilots = participants.list_study_participants(page.context, study.id, pilot=True)
    counts = Counter(key for participant in enrolled for key in _list_filter_keys(participant))
    matching = [
        participant
        for participant in enrolled
        if not show or show in _list_filter_keys(participant)
    ]
    selected = pilots if show == "pilots" else matching
    return page.render(
        "participants.html",
        study=study,
        show=show,
        counts={"": len(enrolled), **counts, "pilots": len(pilots)},
        participants=selected[::-1][start : start + _PAGE_SIZE],
        has_next_page=start + _PAGE_SIZE < len(selected),
        start=start,
        page_size=_PAGE_SIZE,
        charts=_build_estimate_histograms(study, enrolled) if not (show or start) else [],
    )


@router.post("/studies/{slug}/lookup", dependencies=[EXPERIMENTER])
def look_up_participant(slug: Name, page: PageDependency) -> Response:
    study = get_study(page.context, slug)
    with page.catch_errors():
        session = participants.look_up_session(
            page.context, page.actor, study.id, page.get_text("participant").strip()
        )
        return page.redirect(f"/admin/sessions/{session.id}")
    return show_participants(slug, page)


@router.get("/sessions/{id}")
def show_participant(id: Name, page: PageDependency, block: str = "") -> Response:
    stored = get_session(page.context, id)
    (participant,) = participants.read_participants(page.context, sessions.c.id == id)
    blocks = {phase.block.label: phase.block for phase in stored.plan.phases}
    label = block if block in blocks else next(iter(blocks))
    rows = list_trial_rows(page.context, id)
    left, right = participant.response_summary.left, participant.response_summary.right
    return page.render(
        "participant.html",
        study=get_study(page.context, stored.protocol.study.slug),
        participant=participant,
        is_pilot=stored.row.pilot,
        trial_count=stored.plan.length,
        blocks=list(blocks),
        block=label,
        phases=build_phase_panels(blocks[label], [row for row in rows if row.block == label]),
        estimates={
            estimate.phase: estimate.model_dump()
            for estimate in stored.list_estimates()
            if estimate.block == label and estimate.trials
        },
        response_time_chart=build_response_time_chart(rows),
        left_fraction=left / (left + right) if left or right else None,
        events=list_events(page.context, id),
        link=page.get_result("link"),
        bonus=find_bonus_status(page.context, id),
    )


@router.post("/sessions/{id}/exclude", dependencies=[EXPERIMENTER])
def exclude_participant(id: Name, page: PageDependency) -> Response:
    with page.catch_errors():
        exclusion.exclude_session(page.context, page.actor, id, page.get_text("reason"))
        return page.redirect(f"/admin/sessions/{id}", "excluded")
    return show_participant(id, page)


@router.post("/sessions/{id}/include", dependencies=[EXPERIMENTER])
def undo_exclusion(id: Name, page: PageDependency) -> Response:
    exclusion.undo_exclusion(page.context, page.actor, id)
    return page.redirect(f"/admin/sessions/{id}", "included")


@router.post("/sessions/{id}/resume-link", dependencies=[EXPERIMENTER])
def issue_resume_link(id: Name, page: PageDependency) -> Response:
    with page.catch_errors():
        link = joining.issue_resume_link(page.context, page.actor, id, page.base_url)
        return page.redirect_with_result(f"/admin/sessions/{id}", "link", link)
    return show_participant(id, page)


@router.post("/sessions/{id}/erase", dependencies=[OWNER])
def confirm_erasure(id: Name, page: PageDependency) -> Response:
    slug = get_session(page.context, id).protocol.study.slug
    with page.catch_errors():
        if page.get_text("confirm").strip() != id:
            raise InputError(f"type {id} to show that you mean this participant", "confirm")
        erase_participant(page.context, page.actor, id)
        return page.redirect(f"/admin/studies/{slug}/participants", "erased")
    return show_participant(id, page)


def _list_filter_keys(participant: participants.ParticipantRecord) -> tuple[str, ...]:
    conditions = {
        "flagged": participant.flags,
        "excluded": participant.exclusion,
        "withdrawn": participant.withdrew_after_finishing,
    }
    return (
        participant.status,
        *participant.flags,
        *(key for key, is_met in conditions.items() if is_met),
    )


def _build_estimate_histograms(
    study: StoredStudy, enrolled: list[participants.ParticipantRecord]
) -> list[Chart]:
    """Return a histogram of `log_alpha` per block, pooling the protocol versions in which the
    block has the same scale as in the current version."""
    included = [
        participant
        for participant in enrolled
        if participant.status == "finished" and not participant.exclusion
    ]
    protocols, charts = {participant.protocol for participant in included}, []
    for label, scale in study.protocol.scales.items():
        protocol_ids = {
            protocol.id for protocol in protocols if protocol.scales.get(label) == scale
        }
        comparable = (
            participant.first_log_alphas
            for participant in included
            if participant.protocol.id in protocol_ids
        )
        if estimates := [log_alphas[label] for log_alphas in comparable if label in log_alphas]:
            block = study.protocol.study.get_choice_block(label)
            charts.append(build_estimate_histogram(block, np.array(estimates)))
    return charts
