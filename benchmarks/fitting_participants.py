"""Simulated participants for the fitting benchmarks."""

import numpy as np
import polars as pl

from tradeoff.design.selection.rules import SelectionRule
from tradeoff.models.choice.model import ChoiceModel
from tradeoff.models.choice.offers import OFFER_FIELDS, Choices, Offers
from tradeoff.models.choice.priors import compute_default_prior
from tradeoff.models.choice.utilities import DEFAULT_UTILITY, UTILITIES
from tradeoff.models.inference.posterior import Posterior

COSTS = {
    "delay": [3, 7, 14, 30, 60, 120, 240, 365],
    "effort": np.linspace(0.2, 1, 9),
    "risk": np.linspace(0.1, 0.9, 9),
}


def build_task(cost_type):
    """Return offers of a cost-free reward against 100 at a cost, and the default model."""
    reward, cost = np.meshgrid(np.arange(4, 100, 4), COSTS[cost_type])
    offers = Offers.from_columns(reward.ravel(), 0, 100, cost.ravel())
    utility = UTILITIES[DEFAULT_UTILITY[cost_type]]
    return offers, ChoiceModel(utility, compute_default_prior(utility, offers))


def sample_population(model, rng, participant_count):
    """Sample (participants, parameters) from a population that is narrower than the prior and
    offset from its mean."""
    mean, sd = np.array(model.prior.mean), np.array(model.prior.sd)
    return rng.normal(
        mean + np.array([0.3, -0.2]) * sd, np.array([0.6, 0.35]) * sd, (participant_count, 2)
    )


def simulate_session(model, offers, theta, trial_count, rng, rule="a_optimal"):
    if rule == "random":
        shown = offers[rng.choice(len(offers), trial_count, replace=False)]
        return Choices(shown, rng.random(trial_count) < model.compute_p_low(shown, theta))
    posterior, remaining = Posterior.from_prior(model), np.arange(len(offers))
    selected, answers = [], []
    choices = Choices(offers[:0], np.zeros(0, bool))
    for _ in range(trial_count):
        selected.append(
            SelectionRule(rule).select(posterior, choices, offers, remaining, rng.random())
        )
        remaining = remaining[remaining != selected[-1]]
        answers.append(rng.random() < model.compute_p_low(offers[selected[-1:]], theta)[0])
        choices = Choices(offers[selected], np.array(answers))
        posterior = posterior.update(choices)
    return choices


def build_table(sessions):
    offers = np.hstack([choices.offers.table for choices in sessions])
    chose_low = np.concatenate([choices.chose_low for choices in sessions])
    participant_ids = np.repeat(np.arange(len(sessions)), [len(choices) for choices in sessions])
    columns = dict(zip(OFFER_FIELDS, offers, strict=True))
    return pl.DataFrame(
        {"participant": participant_ids, **columns, "choice": np.where(chose_low, "low", "high")}
    )
