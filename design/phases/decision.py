"""Decision phases: the participant's choices on adaptive or repeated offers."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tradeoff.design.phases.base import (
    Phase,
    PhaseContext,
    Posteriors,
    TrialSelection,
    encode_choice,
)
from tradeoff.design.seeded_random import SeededRandom
from tradeoff.design.selection.rules import POPULATION_PRIOR_RULES
from tradeoff.design.study.blocks import AlignmentBlock, DecisionBlock
from tradeoff.design.trial import MISSED, OfferValues, TrialAnswer, TrialKind
from tradeoff.models.arrays import Ints
from tradeoff.models.choice.offers import Choices
from tradeoff.models.inference.posterior import Posterior

# Offer indices of catch trials. -1: equal costs, so high dominates. -2: equal rewards, so low does.
_CATCH_INDICES = (-1, -2)


def get_dominant_option(offer: OfferValues) -> str:
    """The dominant option of a catch trial's `offer`."""
    return "high" if offer[2] > offer[0] else "low"


@dataclass(frozen=True, eq=False)
class OfferPhase[B: DecisionBlock | AlignmentBlock](Phase[B]):
    """A phase whose trials show an offer."""

    def encode_answer(self, answer: TrialAnswer) -> int:
        return encode_choice(answer, "low", "high")

    def create_posteriors(self) -> Posteriors:
        return tuple(map(Posterior.from_prior, self.block.compiled.models))

    def _get_unused_indices(self, *used_indices: int) -> Ints:
        is_unused = np.ones(len(self.block.compiled.offers), bool)
        is_unused[[offer_index for offer_index in used_indices if offer_index >= 0]] = False
        return is_unused.nonzero()[0]

    def _build_selection(
        self, offer_index: int, context: PhaseContext, **fields: Any
    ) -> TrialSelection:
        offers = self.block.compiled.offers
        if offer_index >= 0:
            offer = tuple(offers.table[:, offer_index].tolist())
        else:
            min_reward, max_reward = float(offers.reward_low.min()), float(offers.reward_high.max())
            min_cost, max_cost = float(offers.cost_low.min()), float(offers.cost_high.max())
            is_high_dominant = offer_index == _CATCH_INDICES[0]
            offer = (
                (min_reward, min_cost, max_reward, min_cost)
                if is_high_dominant
                else (max_reward, min_cost, max_reward, max_cost)
            )
        is_low_left = (
            context.random.draw_uniform(f"{self.name}/side/{len(context.history.shown)}") < 0.5
        )
        low_side = "left" if is_low_left else "right"
        return offer_index, {"offer": offer, "low_side": low_side, **fields}


@dataclass(frozen=True, eq=False)
class DecisionPhase(OfferPhase[DecisionBlock | AlignmentBlock]):
    """`payable_count` offers are drawn in advance, so that no answer influences which can be paid.
    The first of them is the paid trial in the one phase where `has_paid_trial` is true. With
    `repeats_baseline`, the offers of decision1 are shown again in a new order."""

    repeats_baseline: bool = False
    payable_count: int = 0
    has_paid_trial: bool = False

    @property
    def kind(self) -> TrialKind:
        return "decision"

    @property
    def length(self) -> int:
        return self.block.trial_count + self.block.catch_trials

    def select_trial(self, context: PhaseContext) -> TrialSelection | None:
        position = len(context.history.shown)
        payable_indices = self._draw_payable_indices(context.random)
        offer_index = (
            self._select_repeated_offer(context)
            if self.repeats_baseline
            else self._select_adaptive_offer(context, payable_indices)
        )
        if offer_index is None:
            return None
        paid = self.has_paid_trial and offer_index == payable_indices[0]
        performed = self.block.uses_tapping and (
            paid
            or context.random.draw_uniform(f"{self.name}/effort/{position}")
            < self.block.effort.performed
        )
        return self._build_selection(
            offer_index, context, catch=offer_index < 0, paid=paid, performed=performed
        )

    def update_posteriors(self, context: PhaseContext) -> Posteriors:
        if context.history.shown[-1] < 0 or context.history.answers[-1] == MISSED:
            return context.posteriors
        choices = self._get_choices(context)
        return tuple(posterior.update(choices) for posterior in context.posteriors)

    def estimate_log_alpha(self, context: PhaseContext) -> float:
        """The posterior mean with any third parameter fixed at its prior mean, as the Other's is.
        Otherwise `log_alpha` would be confounded with that parameter."""
        posterior = context.posteriors[0]
        fixed_model = self.block.compiled.model.fix_extra_parameters()
        if fixed_model is not self.block.compiled.model:
            posterior = Posterior.fit(fixed_model, self._get_choices(context))
        return float(posterior.mean[0])

    def _get_choices(self, context: PhaseContext) -> Choices:
        shown, answers = np.array([context.history.shown, context.history.answers], np.intp)
        is_valid = (shown >= 0) & (answers != MISSED)
        return Choices(self.block.compiled.offers[shown[is_valid]], answers[is_valid] == 1)

    def _select_repeated_offer(self, context: PhaseContext) -> int | None:
        baseline_indices, position = context.baseline.shown, len(context.history.shown)
        if position == len(baseline_indices):
            return None
        order = context.random.draw_permutation(f"{self.name}/order", len(baseline_indices))
        return baseline_indices[order[position]]

    def _select_adaptive_offer(
        self, context: PhaseContext, payable_indices: list[int]
    ) -> int | None:
        block, shown, (posterior, *rivals) = self.block, context.history.shown, context.posteriors
        min_length = block.min_trial_count + block.catch_trials
        meets_stop_rule = (
            block.stop and len(shown) >= min_length and posterior.sd[0] <= block.stop.sd
        )
        if meets_stop_rule or len(shown) == self.length:
            return None
        # With selection="fixed", all offers are independent of the answers, and keep their order.
        reserved_indices = [] if block.selection == "fixed" else payable_indices
        scheduled = [*(_CATCH_INDICES[i % 2] for i in range(block.catch_trials)), *reserved_indices]
        if scheduled:
            positions = context.random.draw_sample(
                f"{self.name}/places", min_length, len(scheduled)
            )
            if len(shown) in positions:
                return scheduled[positions.index(len(shown))]
        draw = context.random.draw_uniform(f"{self.name}/offer/{len(shown)}")
        allowed = self._get_unused_indices(*shown, *reserved_indices)
        if context.population and block.selection in POPULATION_PRIOR_RULES:
            posterior = posterior.replace_prior(context.population)
        choices, offers = self._get_choices(context), block.compiled.offers
        return block.compiled.rule.select(posterior, choices, offers, allowed, draw, rivals)

    def _draw_payable_indices(self, random: SeededRandom) -> list[int]:
        block = self.block
        if not self.payable_count:
            return []
        is_fixed = block.selection == "fixed"
        candidate_count = block.min_trial_count if is_fixed else len(block.compiled.offers)
        return random.draw_sample("payable", candidate_count, self.payable_count)
