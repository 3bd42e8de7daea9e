"""Likelihoods and whole fits against PyDDM 0.9: python -m benchmarks.diffusion_speed [--all]

One simulated participant for each model, 200 trials, with 16 rating types and then with continuous
attributes. Times are CPU time on one core. Errors are relative to a Chebyshev solution of the
Fokker-Planck equation. PyDDM's fits with continuous attributes take about 20 minutes, so they time
out after 100 s without --all.
"""

import json
import math
import os
import resource
import subprocess
import sys
import time
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np

from benchmarks.peers import ensure_environment
from tests.support.diffusion_cases import (
    NO_CONTAMINANT,
    SELF_WEIGHTS,
    build_attributes,
    solve_log_likelihood,
)
from tradeoff.models.diffusion.fit import fit_models
from tradeoff.models.diffusion.likelihood import Likelihood, encode_point
from tradeoff.models.diffusion.modes import compute_modes
from tradeoff.models.diffusion.parameters import Assumptions, Process
from tradeoff.models.diffusion.simulation import sample_trials

WEIGHTS = np.array([0.013, 0.0987])
SHIFTS = [(0, math.inf), (0.3, math.inf), (0, 0.32), (0.15, 0.5)]


def run_peer_job(peer, trials, model, **job):
    rows = [trials.rt, trials.choice > 0, *trials.attributes.T]
    job |= {"model": model, "anchor": SELF_WEIGHTS.tolist(), "rows": np.array(rows).tolist()}
    print(json.dumps(job), file=peer.stdin, flush=True)
    return json.loads(peer.stdout.readline())


def time_call(function, *arguments, repeats):
    """Return the median CPU time of a call with an empty `compute_modes` cache, and its result."""
    times = []
    for _ in range(repeats):
        compute_modes.cache_clear()
        start_time = time.process_time()
        value = function(*arguments)
        times.append(time.process_time() - start_time)
    return np.median(times), value


def compare_likelihoods(peer, participants):
    for model, (trials, process) in enumerate(participants):
        values = [*WEIGHTS, process.bound, process.non_decision_time, *SHIFTS[model]]
        parameters = dict(
            zip(("w_taste", "w_health", "z", "ter", "switch", "rate"), values, strict=True)
        )
        likelihood, point = (
            Likelihood(trials, NO_CONTAMINANT, SELF_WEIGHTS),
            encode_point(WEIGHTS, process),
        )
        tradeoff_result, pyddm_result = [], []
        for _ in range(5):
            tradeoff_result.append(time_call(likelihood, point, repeats=200))
            pyddm_result.append(
                run_peer_job(peer, trials, model, parameters=parameters, contaminant=0)
            )
        (tradeoff_time, tradeoff_value), (pyddm_time, pyddm_value) = np.median(
            [tradeoff_result, pyddm_result], axis=1
        )
        reference = solve_log_likelihood(trials, WEIGHTS, process)
        print(
            f"  likelihood, Model {model}: {1e6 * tradeoff_time:.0f} us against "
            f"{1e3 * pyddm_time:.0f} ms, {pyddm_time / tradeoff_time:,.0f}x; "
            f"errors {abs(tradeoff_value - reference):.0e} against "
            f"{abs(pyddm_value - reference):.2f}"
        )


def compare_fits(peer, participants, timeout_seconds):
    for model, (trials, _) in enumerate(participants[:2]):
        tradeoff_time, _ = time_call(
            fit_models, trials, Assumptions(), SELF_WEIGHTS, [model], repeats=9
        )
        pyddm_time, value = run_peer_job(
            peer, trials, model, contaminant=0.02, timeout_seconds=timeout_seconds
        )
        prefix = "over " if math.isnan(value) else ""
        print(
            f"  fit, Model {model}: {1e3 * tradeoff_time:.1f} ms "
            f"against {prefix}{pyddm_time:.0f} s, "
            f"{prefix}{pyddm_time / tradeoff_time:,.0f}x"
        )
    times = [
        time_call(fit_models, trials, Assumptions(), SELF_WEIGHTS, repeats=3)[0]
        for trials, _ in participants
    ]
    print(f"  all four models: {min(times):.2f} to {max(times):.2f} s")


def main():
    command = [ensure_environment("pyddm-env", sys.executable, "pyddm==0.9.*", "pandas"), "-I"]
    command.append(Path(__file__).with_name("diffusion_peer.py"))
    rng = np.random.default_rng(0)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as peer:
        designs = {
            "16 types": build_attributes(200),
            "continuous": rng.uniform(-1.9, 1.9, (200, 2)),
        }
        for name, attributes in designs.items():
            print(name)
            processes = [Process(0.1111, 0.395, *shift) for shift in SHIFTS]
            participants = [
                (sample_trials(attributes, SELF_WEIGHTS, WEIGHTS, p, NO_CONTAMINANT, rng), p)
                for p in processes
            ]
            compare_likelihoods(peer, participants)
            compare_fits(peer, participants, math.inf if "--all" in sys.argv else 100)
    peak_rss = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(
        f"tradeoff's peak memory: {peak_rss / 2 ** (20 if sys.platform == 'darwin' else 10):.0f} MB"
    )


if __name__ == "__main__":
    main()
