"""One update plus one selection, against ADOpy 0.4.1: python -m benchmarks.adopy [PYTHON]

PYTHON creates ADOpy's environment, and must be 3.8 to 3.11. One ADOpy trial alternates with one
whole tradeoff session, on one core. Times are mean CPU time.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np

import tradeoff
from benchmarks.peers import ensure_environment
from tests.support import simulated_sessions
from tradeoff.models.choice.offers import OFFER_FIELDS

DELAY_WEEKS = [
    0.43,
    0.714,
    1,
    2,
    3,
    4.3,
    6.44,
    8.6,
    10.8,
    12.9,
    17.2,
    21.5,
    26,
    52,
    104,
    156,
    260,
    520,
]
TUTORIAL_OFFER_AXES = [np.arange(12.5, 800, 12.5).tolist(), [0], [800], DELAY_WEEKS]
LARGE_OFFER_AXES = [
    np.linspace(2, 98, 50).tolist(),
    [0, 1, 7, 30],
    [100, 150],
    np.geomspace(31, 730, 25).round().tolist(),
]
JOBS = [(TUTORIAL_OFFER_AXES, 50, 10, 40), (LARGE_OFFER_AXES, 100, 20, 20)]


def time_session(protocol, rng):
    block = protocol.study.blocks[0]
    chooser = simulated_sessions.build_softmax_chooser(
        block, block.compiled.model.prior.sample(rng, 1)[0], rng
    )
    start_time = time.process_time()
    trials = simulated_sessions.simulate_trials(protocol, chooser)
    return (time.process_time() - start_time) / len(trials)


def time_experiment(study, rng):
    """Return the seconds per `ask` and `tell` through the public API, without a file."""
    block = study.blocks[0]
    chooser = simulated_sessions.build_softmax_chooser(
        block, block.compiled.model.prior.sample(rng, 1)[0], rng
    )
    experiment = tradeoff.Experiment(study, seed=0)
    start_time = time.process_time()
    while (trial := experiment.ask()) is not None:
        experiment.tell("low" if chooser(tuple(trial.offer.values())) else "high", rt_ms=800)
    # The constructor selected the first offer.
    return (time.process_time() - start_time) / (block.trial_count - 1)


def main():
    interpreter = sys.argv[1] if len(sys.argv) > 1 else sys.executable
    requirements = ("adopy==0.4.1", "numpy==1.23.*", "pandas<2", "scipy<1.12")
    command = [ensure_environment("adopy", interpreter, *requirements), "-I"]
    command.append(Path(__file__).with_name("peer_adopy.py"))
    rng = np.random.default_rng(0)
    for offer_axes, alpha_count, beta_count, round_count in JOBS:
        offers = dict(zip(OFFER_FIELDS, offer_axes, strict=True))
        protocol = simulated_sessions.compile_study({"cost_type": "delay", "offers": offers})
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, **pipes) as peer:
            job = {"offer_axes": offer_axes, "alpha_count": alpha_count, "beta_count": beta_count}
            print(json.dumps(job), file=peer.stdin, flush=True)
            offer_count = int(peer.stdout.readline())
            assert offer_count == len(protocol.study.blocks[0].compiled.offers)
            session_times, adopy_times, experiment_times = [], [], []
            for _ in range(round_count):
                print(file=peer.stdin, flush=True)
                seconds, peak_mb = map(float, peer.stdout.readline().split())
                adopy_times.append(seconds)
                session_times.append(time_session(protocol, rng))
                experiment_times.append(time_experiment(protocol.study, rng))
            peer.stdin.close()
        adopy_ms, session_ms, experiment_ms = 1000 * np.mean(
            [adopy_times, session_times, experiment_times], axis=1
        )
        print(
            f"{offer_count:,} offers: ADOpy ({alpha_count} x {beta_count}) {adopy_ms:.1f} ms and "
            f"{peak_mb:.0f} MB, tradeoff {session_ms:.3f} ms: {adopy_ms / session_ms:.0f}x, "
            f"Experiment {experiment_ms:.3f} ms: {adopy_ms / experiment_ms:.0f}x"
        )


if __name__ == "__main__":
    main()
