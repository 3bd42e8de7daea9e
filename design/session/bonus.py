"""The payout of a session's one paid trial."""

from dataclasses import dataclass
from typing import Literal

from tradeoff.design.session.plan import SessionPlan
from tradeoff.design.study.blocks import ChoiceBlock
from tradeoff.design.study.currencies import format_amount
from tradeoff.design.study.study import Study, get_reward_range
from tradeoff.design.trial import Choice, Trial

ZeroReason = Literal["missed", "gamble_lost", "effort_failed", "zero_reward"]


@dataclass(frozen=True)
class Payout:
    thousandths: int
    """The amount, in thousandths of the study's payout currency."""
    delay_days: float = 0
    """Days from the end of the session until payment, if a delayed reward was chosen."""
    zero_reason: ZeroReason | None = None


def compute_payout(
    study: Study,
    plan: SessionPlan,
    trial: Trial,
    choice: Choice | None,
    *,
    effort_failed: bool = False,
) -> Payout:
    block = plan.locate_trial(trial)[0].block
    assert study.bonus is not None
    assert trial.offer is not None
    assert isinstance(block, ChoiceBlock)
    if choice is None:
        return Payout(0, zero_reason="missed")
    reward, cost = trial.offer[:2] if choice == "low" else trial.offer[2:]
    if block.cost_type == "risk" and plan.random.draw_uniform("gamble") < cost:
        return Payout(0, zero_reason="gamble_lost")
    if effort_failed and trial.get_required_effort(choice):
        return Payout(0, zero_reason="effort_failed")
    thousandths = study.bonus.compute_thousandths(reward, study.payout_currency)
    delay_days = cost if block.cost_type == "delay" else 0
    return Payout(thousandths, delay_days, None if thousandths else "zero_reward")


def describe_bonus_terms(study: Study) -> str:
    """The range of payouts and the rate, or an empty string if `study.bonus` is None."""
    if not (bonus := study.bonus):
        return ""
    min_reward, max_reward = get_reward_range(study.blocks)
    if any(block.cost_type == "risk" for block in study.choice_blocks):
        min_reward = 0  # the reward of a lost gamble
    currency = study.payout_currency
    min_amount, max_amount = (
        format_amount(bonus.compute_thousandths(reward, currency), currency, ",")
        for reward in (min_reward, max_reward)
    )
    return f"{min_amount} to {max_amount} {currency}, at {bonus.rate:.12g} for each unit of reward"
