"""The simulated Other, and the phase in which the participant predicts the Other's choices."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tradeoff.design.phases.base import PhaseContext, Posteriors, TrialSelection
from tradeoff.design.phases.decision import OfferPhase
from tradeoff.design.selection.rules import SelectionRule
from tradeoff.design.study.blocks import AlignmentBlock, Other
from tradeoff.design.trial import TrialKind
from tradeoff.models.arrays import Bools, Floats
from tradeoff.models.choice.model import compute_probability
from tradeoff.models.choice.offers import Choices
from tradeoff.models.inference.posterior import Posterior


def compute_other_theta(
    block: AlignmentBlock, other: Other, participant_log_alpha: float, draw: float = 0
) -> Floats:
    """The Other's parameters, given the participant's decision1 estimate and a uniform `draw`.

    `log_alpha` is clipped to `block.other_log_alpha_range`, so that offers exist on both sides.
    """
    lower, upper = block.other_log_alpha_range
    theta = np.array(block.compiled.model.prior.mean)
    theta[0] = np.clip(participant_log_alpha, lower, upper)
    if other.kind == "different":
        step = other.distance * block.compiled.default_prior.sd[0]
        upper_margin, lower_margin = upper - theta[0], theta[0] - lower
        if other.direction in ("higher", "lower"):
            is_higher = other.direction == "higher"
        elif other.direction == "either" and min(upper_margin, lower_margin) >= step:
            is_higher = draw < 0.5
        else:
            is_higher = upper_margin > lower_margin
        step = step if is_higher else -step
        theta[0] = np.clip(participant_log_alpha + step, lower, upper)
    if other.kind == "noisy":
        theta[-1] -= other.noise
    return theta


@dataclass(frozen=True, eq=False)
class PredictionPhase(OfferPhase[AlignmentBlock]):
    """Exactly half of the Other's choices are low, in an order shuffled in advance.

    An ideal observer of the Other selects the best offer on each side of their indifference
    point, with P(low) = p1 > 1/2 > p2. With w such that w p1 + (1 - w) p2 = 1/2, the first is shown
    with probability 2 w p1 if a low choice is scheduled, and 2 w (1 - p1) otherwise. By Bayes' rule
    the choice, given the offer, then follows the Other's softmax. The error is about 0.03, since
    the exact half correlates the schedule with the choices that the observer has seen.
    """

    other: Other

    @property
    def kind(self) -> TrialKind:
        return "prediction"

    @property
    def length(self) -> int:
        return self.block.prediction_count

    def select_trial(self, context: PhaseContext) -> TrialSelection | None:
        position, offers = len(context.history.shown), self.block.compiled.offers
        if position == self.length:
            return None
        assert context.baseline.log_alpha is not None
        direction_draw = context.random.draw_uniform(f"{self.name}/direction")
        theta = compute_other_theta(
            self.block, self.other, context.baseline.log_alpha, direction_draw
        )
        logit = self.block.compiled.model.compute_logit(offers, theta)
        low_offer_index = self._select_offer(logit > 0, context)
        high_offer_index = self._select_offer(logit < 0, context)
        p1, p2 = compute_probability(logit[[low_offer_index, high_offer_index]], 0)
        weight = (0.5 - p2) / (p1 - p2) if p1 > p2 else 0.5
        is_low = self._draw_choice_schedule(context)[position]
        p_low_offer = 2 * weight * (p1 if is_low else 1 - p1)
        shows_low_offer = context.random.draw_uniform(f"{self.name}/offer/{position}") < p_low_offer
        return self._build_selection(
            low_offer_index if shows_low_offer else high_offer_index,
            context,
            other_choice="low" if is_low else "high",
            other_log_alpha=float(theta[0]),
            other_log_beta=float(theta[-1]),
        )

    def create_posteriors(self) -> Posteriors:
        return (Posterior.from_prior(self.block.compiled.model),)

    def update_posteriors(self, context: PhaseContext) -> Posteriors:
        """The ideal observer's posterior. It depends on the Other's choices, not on the guesses."""
        return (context.posteriors[0].update(self._get_observed_choices(context)),)

    @cached_property
    def _observer_rule(self) -> SelectionRule:
        return SelectionRule("a_optimal", self.block.compiled.rule.weights)

    def _draw_choice_schedule(self, context: PhaseContext) -> Bools:
        """Whether the Other chooses low, for each position."""
        ranks = context.random.draw_permutation(f"{self.name}/choices", self.length)
        return np.array(ranks) < self.length / 2

    def _get_observed_choices(self, context: PhaseContext) -> Choices:
        shown = np.array(context.history.shown, np.intp)
        chose_low = self._draw_choice_schedule(context)[: len(shown)]
        return Choices(self.block.compiled.offers[shown], chose_low)

    def _select_offer(self, is_candidate: Bools, context: PhaseContext) -> int:
        offers, choices = self.block.compiled.offers, self._get_observed_choices(context)
        # A small grid can exhaust one side. Repeating an offer then preserves the Other's softmax.
        shown_counts = np.bincount(np.array(context.history.shown, np.intp), minlength=len(offers))
        allowed = (is_candidate & (shown_counts == shown_counts[is_candidate].min())).nonzero()[0]
        return self._observer_rule.select(context.posteriors[0], choices, offers, allowed, 0)
