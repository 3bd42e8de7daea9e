"""Whether the simulated Other matches its specification: python -m benchmarks.other [SESSIONS]

Each session's Decision 1 estimate is sampled from the default prior.
"""

import os
import sys

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np

from tests.support import simulated_sessions
from tradeoff.design.phases.base import PhaseContext
from tradeoff.design.seeded_random import SeededRandom
from tradeoff.design.trial import History
from tradeoff.models.choice.offers import Choices, Offers
from tradeoff.models.inference.posterior import Posterior


def simulate_prediction_phase(phase, own_log_alpha, seed):
    """Return the fields of each trial of one Prediction phase."""
    context = PhaseContext(
        SeededRandom(seed), History(), History((0,), (0,), own_log_alpha), phase.create_posteriors()
    )
    trials = []
    while selection := phase.select_trial(context):
        trials.append(selection[1])
        history = History((*context.history.shown, selection[0]), (*context.history.answers, 0))
        context = PhaseContext(context.random, history, context.baseline, context.posteriors)
        context = PhaseContext(
            context.random, history, context.baseline, phase.update_posteriors(context)
        )
    return trials


def score_guessing_strategies(chose_low):
    """Return the accuracy of strategies that use only the Other's past choices. `chose_low` has
    shape (sessions, trials)."""
    low_surplus = np.cumsum(2 * chose_low - 1, axis=1) - (2 * chose_low - 1)
    previous = np.roll(chose_low, 1, axis=1)[:, 1:]
    counting = np.where(low_surplus == 0, 0.5, (low_surplus < 0) == chose_low).mean()
    return {
        "counting": counting,
        "repeating": (previous == chose_low[:, 1:]).mean(),
        "switching": (previous != chose_low[:, 1:]).mean(),
    }


def measure_other(cost_type, kind, session_count):
    protocol = simulated_sessions.compile_study(
        {"kind": "alignment", "cost_type": cost_type, "other": kind}
    )
    model, phase = (
        protocol.study.blocks[0].compiled.model,
        protocol.build_plan(protocol.cells[0], 0).phases[1],
    )
    chose_low, errors, log_beta_offsets, repeat_count = [], [], [], 0
    for seed, (own_log_alpha, _) in enumerate(
        model.prior.sample(np.random.default_rng(0), session_count)
    ):
        trials = simulate_prediction_phase(phase, own_log_alpha, seed)
        chose_low.append([trial["other_choice"] == "low" for trial in trials])
        offers = [trial["offer"] for trial in trials]
        repeat_count += len(offers) - len(set(offers))
        mean = Posterior.fit(
            model, Choices(Offers.from_columns(*np.array(offers).T), np.array(chose_low[-1]))
        ).mean
        errors.append((mean[0] - trials[0]["other_log_alpha"]) / model.prior.sd[0])
        log_beta_offsets.append(mean[1] - model.prior.mean[1])
    return {
        "lows": set(np.sum(chose_low, axis=1).tolist()),
        "repeats": repeat_count,
        "bias": float(np.mean(errors)),
        "log_beta": float(np.mean(log_beta_offsets)),
        "guesser": float(max(score_guessing_strategies(np.array(chose_low)).values())),
    }


if __name__ == "__main__":
    for cost_type in ("delay", "effort", "risk"):
        for kind in ("same", "different", "noisy"):
            print(cost_type, kind, measure_other(cost_type, kind, int((sys.argv[1:] or [500])[0])))
