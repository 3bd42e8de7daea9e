"""Three-parameter models and formulas in a live session: python -m benchmarks.third_parameter

Each selects from 2,000 offers. Times are CPU time for one update and one selection.
"""

import os
import time

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np

from benchmarks.accuracy import compare_with_oracle
from tests.support import simulated_sessions

COSTS = {
    "delay": np.geomspace(1, 730, 25).round(1).tolist(),
    "risk": np.linspace(0.05, 0.95, 25).tolist(),
    "effort": np.linspace(0.2, 1, 25).tolist(),
}
MODELS = {
    "hyperboloid": "delay",
    "quasi_hyperbolic": "delay",
    "prelec": "risk",
    "effort_power": "effort",
}


def build_protocol(utility, cost_type, **overrides):
    rewards = np.linspace(4, 98, 80).tolist()
    offers = {
        "reward_low": rewards,
        "cost_low": 0,
        "reward_high": 100,
        "cost_high": COSTS[cost_type],
    }
    return simulated_sessions.compile_study(
        {"cost_type": cost_type, "utility": utility, "offers": offers, **overrides}
    )


def measure_trial_ms(protocol, generating_block, participant_count=20):
    """Return the ms per trial, for participants simulated from the built-in `generating_block`."""
    rng, start_time = np.random.default_rng(0), time.process_time()
    for theta in generating_block.compiled.model.prior.sample(rng, participant_count):
        simulated_sessions.simulate_trials(
            protocol, simulated_sessions.build_softmax_chooser(generating_block, theta, rng)
        )
    return 1000 * (time.process_time() - start_time) / participant_count / 40


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    for utility, cost_type in MODELS.items():
        protocol = build_protocol(utility, cost_type)
        block = protocol.study.blocks[0]
        thetas = block.compiled.model.prior.sample(rng, 3)
        gain, mean, sd = np.vstack(
            [compare_with_oracle(protocol, theta, rng, 9) for theta in thetas]
        ).T
        print(
            f"{utility}: {measure_trial_ms(protocol, block):.1f} ms; {gain.mean():.2%} of the best "
            f"gain, at least {gain.min():.1%}; means within {mean.max():.3f} SD, "
            f"SDs within {sd.max():.1%}"
        )
    for name, formula, prior in [
        ("hyperbolic", "R / (1 + alpha * C)", {}),
        ("hyperboloid", "R / (1 + alpha * C) ^ s", {"log_s": {"mean": 0, "sd": 0.6}}),
    ]:
        built_in, custom = (
            build_protocol(name, "delay"),
            build_protocol(formula, "delay", prior=prior),
        )
        times = [
            measure_trial_ms(protocol, built_in.study.blocks[0]) for protocol in (custom, built_in)
        ]
        print(f"{formula}: {times[0] / times[1]:.2f} times the time of {name}")
