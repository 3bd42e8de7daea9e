"""Simulated participants for the social models, and reference implementations of the models."""

import numpy as np
from scipy.special import expit

from tradeoff.models.alignment import AlignmentPhases
from tradeoff.models.choice.offers import Choices, Offers
from tradeoff.models.social.learner import PredictionTrials
from tradeoff.models.social.prediction import SampleMeans

SAMPLE_MEANS = SampleMeans(-4.0, -1.6)


def sample_offers(log_alpha, rng, offer_count=40, log_alpha_sd=0.8):
    """Return delay offers whose indifference points are normal around `log_alpha`."""
    reward_ratio = rng.uniform(0.3, 0.8, offer_count)
    delay = (1 / reward_ratio - 1) / np.exp(rng.normal(log_alpha, log_alpha_sd, offer_count))
    return Offers.from_columns(100 * reward_ratio, 0, 100, delay)


def compute_reference_logit(offers, log_alpha, log_beta):
    value_high = offers.reward_high / (1 + np.exp(log_alpha) * offers.cost_high)
    return np.exp(log_beta) * (offers.reward_low - value_high)


def simulate_choices(offers, log_alpha, log_beta, rng):
    p = expit(compute_reference_logit(offers, log_alpha, log_beta))
    return Choices(offers, rng.random(len(offers)) < p)


def run_reference_learner(other, mean, variances):
    """Return the logit `f` of each trial and the final mean, by Equation A3 with matrices and an
    analytic gradient."""
    mean, covariance, logits = np.array(mean, float), np.diag(variances), []
    for trial, low in enumerate(other.chose_low):
        offer = other.offers[[trial]]
        f = compute_reference_logit(offer, *mean)[0]
        cost = np.exp(mean[0]) * offer.cost_high[0]
        g = np.array([np.exp(mean[1]) * offer.reward_high[0] * cost / (1 + cost) ** 2, f])
        p = expit(f)
        covariance = np.linalg.inv(np.linalg.inv(covariance) + p * (1 - p) * np.outer(g, g))
        mean = mean + covariance @ g * (low - p)
        logits.append(f)
    return np.array(logits), mean


def simulate_participant(
    rng, own_log_alpha=-4.0, assumed_log_alpha=-4.0, others=(-2.5,), rate=0.0, trials=40
):
    """Simulate a learner whose `log_alpha` shifts by `rate` times the belief update for each
    Other."""
    offers = sample_offers(own_log_alpha, rng, trials)
    decisions, predictions = [simulate_choices(offers, own_log_alpha, -1.2, rng)], []
    for other_log_alpha in others:
        other = simulate_choices(
            sample_offers((other_log_alpha + assumed_log_alpha) / 2, rng, trials, 1.2),
            other_log_alpha,
            -1.6,
            rng,
        )
        logits, final_mean = run_reference_learner(other, [assumed_log_alpha, -1.8], [0.8, 0.4])
        predictions.append(
            PredictionTrials(
                other, rng.random(trials) < expit(2 * logits), np.ones(len(other), bool)
            )
        )
        own_log_alpha += rate * (final_mean[0] - assumed_log_alpha)
        decisions.append(simulate_choices(offers, own_log_alpha, -1.2, rng))
    return AlignmentPhases(tuple(decisions), tuple(predictions))


def build_export_rows(participant, phases, **constants):
    """Return a participant's trials in the columns of the server's export."""

    def build_phase_rows(phase, choices, other_low=None):
        return [
            {
                "participant": participant,
                **constants,
                "phase": phase,
                "trial": trial,
                "reward_low": float(choices.offers.reward_low[trial]),
                "cost_low": 0.0,
                "reward_high": 100.0,
                "cost_high": float(choices.offers.cost_high[trial]),
                "choice": "low" if low else "high",
                "other_choice": None
                if other_low is None
                else ("low" if other_low[trial] else "high"),
            }
            for trial, low in enumerate(choices.chose_low)
        ]

    table = build_phase_rows("decision1", phases.decisions[0])
    for number, predictions in enumerate(phases.predictions, start=1):
        table += build_phase_rows(
            f"prediction{number}", predictions.guesses, predictions.other.chose_low
        )
        table += build_phase_rows(f"decision{number + 1}", phases.decisions[number])
    return table
