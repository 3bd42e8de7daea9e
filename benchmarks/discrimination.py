"""Discrimination of two utilities: python -m benchmarks.discrimination [PARTICIPANTS]

Half of the participants are hyperbolic and half exponential, with parameters from `MEAN` and `SD`.
Each is classified by the more probable utility. Both rules select from the default delay offers.
"""

import os
import sys

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np

from tests.support import oracle, simulated_sessions
from tradeoff.models.inference.posterior import compute_model_probabilities

UTILITIES = ("hyperbolic", "exponential")
MEAN, SD, LAPSE = (-3.6, -1.9), (1.2, 0.5), 0.05


def measure_accuracy_by_trial(selection, trial_count, participant_count, mean=MEAN):
    block = {"cost_type": "delay", "rivals": ["exponential"], "selection": selection}
    protocol, is_correct = simulated_sessions.compile_study(block | {"trials": trial_count}), []
    for seed in range(participant_count):
        rng, utility_index = np.random.default_rng(seed), seed % 2
        theta = rng.normal(mean, SD)

        def choose_low(offer, rng=rng, utility_index=utility_index, theta=theta):
            return rng.random() < oracle.compute_p_low(
                UTILITIES[utility_index], offer, *theta, LAPSE
            )

        steps = simulated_sessions.iterate_steps(protocol, choose_low, seed=seed)
        is_correct.append(
            [
                compute_model_probabilities(after.posteriors)[utility_index] > 0.5
                for _, _, after in steps
            ]
        )
    return np.mean(is_correct, axis=0)


def find_trials_to_reach(accuracy, level):
    """Return the trial from which a five-trial running mean stays at or above `level`."""
    running_mean = np.convolve(accuracy, np.ones(5) / 5, "valid")
    below = np.flatnonzero(running_mean < level)
    return None if running_mean[-1] < level else int(below.max(initial=-1)) + 4


if __name__ == "__main__":
    participant_count = int((sys.argv[1:] or [400])[0])
    for selection, trial_count in (("discriminate", 80), ("random", 300)):
        accuracy = measure_accuracy_by_trial(selection, trial_count, participant_count)
        trials_by_level = {
            level: find_trials_to_reach(accuracy, level) for level in (0.7, 0.75, 0.8, 0.85)
        }
        print(
            f"{selection}: trials to each accuracy {trials_by_level}; "
            f"at 40 trials {accuracy[39]:.3f}"
        )
