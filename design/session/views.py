"""The participant's view of a session, without the fields that must stay hidden from them."""

from typing import Any

from tradeoff.design.session.bonus import Payout
from tradeoff.design.session.messages import BonusView, EffortDue, Feedback, Reply, TrialView
from tradeoff.design.session.plan import SessionPlan
from tradeoff.design.trial import Choice, Trial
from tradeoff.models.choice.offers import OFFER_FIELDS


def get_visible_fields(plan: SessionPlan, trial: Trial) -> dict[str, Any]:
    """The fields of `TrialView`, with the offer as a dict by attribute name."""
    phase, preceding_count = plan.locate_trial(trial)
    return {
        "index": trial.index,
        "block": trial.block,
        "phase": trial.phase,
        "kind": phase.kind,
        "position": trial.position,
        "phase_length": phase.length,
        "progress": preceding_count / plan.length,
        "offer": dict(zip(OFFER_FIELDS, trial.offer, strict=True)) if trial.offer else None,
        "low_side": trial.low_side,
        "item": trial.item,
        "attribute": trial.attribute,
    }


def build_trial_view(plan: SessionPlan, trial: Trial) -> TrialView:
    return TrialView(**get_visible_fields(plan, trial))


def build_feedback(answered_trial: Trial) -> Feedback | None:
    return (
        Feedback(other_choice=answered_trial.other_choice) if answered_trial.other_choice else None
    )


def build_effort_due(answered_trial: Trial, choice: Choice | None) -> EffortDue | None:
    level = answered_trial.get_required_effort(choice)
    return (
        EffortDue(index=answered_trial.index, block=answered_trial.block, level=level)
        if level
        else None
    )


def build_reply(
    plan: SessionPlan, answered_trial: Trial, choice: Choice | None, next_trial: Trial | None
) -> Reply:
    return Reply(
        trial=build_trial_view(plan, next_trial) if next_trial else None,
        feedback=build_feedback(answered_trial),
        effort=build_effort_due(answered_trial, choice),
    )


def build_bonus_view(payout: Payout, currency: str) -> BonusView:
    return BonusView(
        amount=payout.thousandths / 1000,
        currency=currency,
        delay_days=payout.delay_days,
        zero_reason=None if payout.thousandths else payout.zero_reason,
    )
