"""The instructions and the comprehension check that come before each phase."""

from collections.abc import Sequence
from decimal import Decimal

from babel import Locale
from babel.numbers import format_currency
from babel.units import format_unit

from tradeoff.design.phases.base import Phase
from tradeoff.design.study.blocks import ChoiceBlock
from tradeoff.design.study.items import ItemsBlock
from tradeoff.design.study.participant_flow import Question
from tradeoff.design.study.study import AnyBlock, Study
from tradeoff.server.markdown import to_html
from tradeoff.server.task.schemas import PhaseView


def build_phase_view(
    study: Study, phase: Phase[AnyBlock], previous_phases: Sequence[Phase[AnyBlock]]
) -> PhaseView:
    block, wording = phase.block, study.wording
    is_first_in_block = all(previous.block.label != block.label for previous in previous_phases)
    if isinstance(block, ItemsBlock):
        passages = _build_item_passages(study, block, phase.name)
    elif phase.kind == "prediction":
        has_previous_other = any(previous.kind == "prediction" for previous in previous_phases)
        passages = [
            wording.next_prediction_instructions
            if has_previous_other
            else wording.prediction_instructions
        ]
    elif is_first_in_block:
        passages = [*_build_choice_passages(study, block), *_build_bonus_passages(study, block)]
    else:
        passages = [wording.later_decision_instructions]
    if block.time_limit_ms and phase.kind != "rating":
        time_limit = _format_seconds(study, block.time_limit_ms / 1000)
        passages.append(wording.time_limit_instructions.replace("{seconds}", time_limit))
    screens = ["".join(map(to_html, passages))]
    if study.instructions and not previous_phases:
        screens.insert(0, to_html(study.instructions))
    return PhaseView(
        name=phase.name,
        kind=phase.kind,
        instructions_html=screens,
        questions=_select_questions(study, phase, previous_phases),
    )


def _build_choice_passages(study: Study, block: ChoiceBlock) -> list[str]:
    if block.instructions:
        return [block.instructions]
    wording = study.wording
    passages = [getattr(wording, f"{block.cost_type}_instructions")]
    if block.uses_tapping:
        seconds = _format_seconds(study, block.effort.seconds)
        passages.append(wording.tapping_instructions.replace("{seconds}", seconds))
        if block.effort.performed or study.bonus:
            passages.append(wording.exertion_instructions)
    if not study.bonus:
        passages.append(wording.no_bonus_instructions)
    return [*passages, wording.answer_instructions]


def _build_bonus_passages(study: Study, block: ChoiceBlock) -> list[str]:
    """Return the bonus terms. They are shown even with custom instructions, to state the real
    pay."""
    if not study.bonus:
        return []
    wording, text = study.wording, study.wording.bonus_instructions
    amounts = {
        "rate": _format_money(study, study.bonus.rate, study.payout_currency),
        "unit": _format_money(study, 1, study.currency),
        "cap": _format_money(study, study.bonus.cap, study.payout_currency),
    }
    for name, amount in amounts.items():
        text = text.replace(f"{{{name}}}", amount)
    terms = (
        (block.cost_type == "delay", wording.bonus_delay),
        (block.cost_type == "risk", wording.bonus_risk),
        (block.uses_tapping, wording.bonus_effort),
        (block.time_limit_ms, wording.bonus_missed),
    )
    return [" ".join([text, *(term for applies, term in terms if applies)])]


def _build_item_passages(study: Study, block: ItemsBlock, phase: str) -> list[str]:
    wording = study.wording
    if phase == "rating":
        default_text = wording.rating_instructions.replace("{scale}", str(block.scale))
        return [block.instructions or default_text]
    custom_text = dict(block.recipients).get(phase)
    return [custom_text or getattr(wording, f"{phase}_instructions"), wording.yes_no_instructions]


def _select_questions(
    study: Study, phase: Phase[AnyBlock], previous_phases: Sequence[Phase[AnyBlock]]
) -> list[Question]:
    """Return the custom questions before the first phase, and each standard question once."""
    if not study.comprehension:
        return []
    questions = [] if previous_phases else list(study.comprehension.questions)
    topic = _get_question_topic(phase)
    if study.comprehension.standard and topic not in map(_get_question_topic, previous_phases):
        questions.append(getattr(study.wording, f"{topic}_check"))
    return questions


def _get_question_topic(phase: Phase[AnyBlock]) -> str:
    if isinstance(phase.block, ItemsBlock):
        return "rating"
    return "prediction" if phase.kind == "prediction" else phase.block.cost_type


def _format_seconds(study: Study, seconds: float) -> str:
    return format_unit(seconds, "duration-second", locale=Locale.parse(study.locale, sep="-"))


def _format_money(study: Study, amount: float, currency: str) -> str:
    """Format `amount` without rounding, since a rate may be a fraction of a cent."""
    return format_currency(
        Decimal(str(amount)),
        currency,
        locale=Locale.parse(study.locale, sep="-"),
        decimal_quantization=False,
    )
