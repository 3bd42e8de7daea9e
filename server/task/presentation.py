"""The participant's view of a study, before and after joining."""

import time
from itertools import groupby
from typing import Any, get_args

from babel import Locale

from tradeoff.design.study.blocks import AlignmentBlock, ChoiceBlock
from tradeoff.design.study.items import Attribute, ItemsBlock
from tradeoff.design.study.offers import Offer
from tradeoff.design.study.participant_flow import Recruitment
from tradeoff.design.study.study import AnyBlock, Study
from tradeoff.design.study.wording import EntryWording, ScreenWording, Wording
from tradeoff.models.choice.offers import OFFER_FIELDS
from tradeoff.server.context import AppContext
from tradeoff.server.markdown import to_html
from tradeoff.server.sessions.capacity import count_by_cell
from tradeoff.server.sessions.exits import build_early_exit, get_current_recruitment, get_identity
from tradeoff.server.sessions.joining import check_pilot_key
from tradeoff.server.sessions.schemas import Source
from tradeoff.server.sessions.service import StoredSession
from tradeoff.server.studies.service import StoredStudy
from tradeoff.server.task.instructions import build_phase_view
from tradeoff.server.task.schemas import (
    AttributeView,
    BlockView,
    CostView,
    Entrance,
    PhaseView,
    Presentation,
    RatingView,
    TappingView,
)

# The fractional parts of its multiples form a low-discrepancy sequence in [0, 1).
_GOLDEN_RATIO_CONJUGATE = 0.618034


def build_entrance(context: AppContext, stored: StoredStudy, pilot: str | None) -> Entrance:
    """Return the landing page's data. A pilot sees every study as open; others see no draft
    content."""
    check_pilot_key(stored, pilot)
    study, status = stored.protocol.study, "open" if pilot else stored.status
    is_draft = status == "draft"
    wording = EntryWording(draft=study.wording.draft) if is_draft else study.wording
    recruitment = Recruitment() if is_draft else study.recruitment
    return Entrance(
        title=None if is_draft else study.title,
        status="full" if status == "open" and not pilot and _is_full(context, stored) else status,
        consent_html=to_html(study.consent) if study.consent and not is_draft else None,
        exits={source: build_early_exit(recruitment, source) for source in get_args(Source)},
        wording=wording.model_dump(include=set(EntryWording.model_fields)),
        **_get_language_fields(study),
    )


def build_presentation(context: AppContext, session: StoredSession) -> Presentation:
    study, phases = session.protocol.study, session.plan.phases
    views = [
        (phase.block, build_phase_view(study, phase, phases[:index]))
        for index, phase in enumerate(phases)
    ]
    blocks = [list(group) for _, group in groupby(views, key=lambda pair: pair[0].label)]
    with context.database.read() as connection:
        recruitment = get_current_recruitment(connection, session.row.study_id)
        source = get_identity(connection, session.row.id).source
    return Presentation(
        title=study.title,
        version=session.protocol.version,
        currency=study.currency,
        attempts=study.comprehension.attempts if study.comprehension else None,
        exit=build_early_exit(recruitment, source),
        blocks=[
            _build_block_view(study, group[0][0], [view for _, view in group]) for group in blocks
        ],
        wording=study.wording.model_dump(include=set(ScreenWording.model_fields)),
        **_get_language_fields(study),
    )


def _is_full(context: AppContext, stored: StoredStudy) -> bool:
    if not (max_participants := stored.protocol.study.max_participants):
        return False
    with context.database.read() as connection:
        return sum(count_by_cell(connection, stored.id, time.time()).values()) >= max_participants


def _get_language_fields(study: Study) -> dict[str, Any]:
    """Return a BCP 47 tag and text direction. Babel accepts forms (de-DE.UTF-8) that Intl
    rejects."""
    locale = Locale.parse(study.locale, sep="-")
    tag = "-".join(filter(None, (locale.language, locale.script, locale.territory)))
    return {"locale": tag, "direction": locale.text_direction}


def _build_block_view(study: Study, block: AnyBlock, phases: list[PhaseView]) -> BlockView:
    return BlockView(
        name=block.label,
        phases=phases,
        pause_ms=block.pause_ms,
        feedback_ms=block.feedback_ms if isinstance(block, AlignmentBlock) else 0,
        time_limit_ms=block.time_limit_ms,
        break_every=block.break_every,
        practice=_select_practice_offers(block) if isinstance(block, ChoiceBlock) else [],
        cost=_build_cost_view(block) if isinstance(block, ChoiceBlock) else None,
        rating=_build_rating_view(block, study.wording) if isinstance(block, ItemsBlock) else None,
    )


def _select_practice_offers(block: ChoiceBlock) -> list[Offer]:
    """Return the same offers for every participant, so that any anchoring effect is constant."""
    offers = block.compiled.offers
    indices = [
        int((i + 1) * _GOLDEN_RATIO_CONJUGATE % 1 * len(offers))
        for i in range(block.practice_trials)
    ]
    rows = (offers.table[:, index].tolist() for index in indices)
    return [Offer(**dict(zip(OFFER_FIELDS, row, strict=True))) for row in rows]


def _build_cost_view(block: ChoiceBlock) -> CostView:
    effort = block.effort
    tapping = TappingView(seconds=effort.seconds, calibration_rounds=effort.calibration_rounds)
    return CostView(
        type=block.cost_type,
        largest=block.compiled.max_cost,
        unit=None if block.uses_tapping else effort.unit,
        tapping=tapping if block.uses_tapping else None,
    )


def _build_rating_view(block: ItemsBlock, wording: Wording) -> RatingView:
    attributes = [_build_attribute_view(attribute, wording) for attribute in block.attributes]
    return RatingView(items=block.items, attributes=attributes, scale=block.scale)


def _build_attribute_view(attribute: Attribute, wording: Wording) -> AttributeView:
    key = attribute.name if attribute.name in ("taste", "health") else "attribute"
    question = getattr(wording, f"{key}_question")
    return AttributeView(
        name=attribute.name,
        question=attribute.question
        or question.replace("{attribute}", attribute.name.replace("_", " ")),
        low=attribute.low or getattr(wording, f"{key}_low"),
        high=attribute.high or getattr(wording, f"{key}_high"),
    )
