"""The speed and scaling of choice fits on one core: python -m benchmarks.fitting_speed

Times are CPU time, the minimum of three runs, from the CSV file to the result.
"""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.fitting_participants import (
    build_table,
    build_task,
    sample_population,
    simulate_session,
)
from benchmarks.timing import measure_cpu_seconds
from tradeoff.analysis.fitting import fit
from tradeoff.models.inference.particles import WeightedParticles
from tradeoff.models.inference.posterior import Posterior
from tradeoff.models.population.hierarchy import fit_population

PARTICIPANT_COUNT = 300


def run_analysis(path):
    fit("choice", path, cost_type="delay").write(path.parent / "results", replace=True)


def compute_estimates(model, choices):
    posterior = Posterior.fit(model, choices)
    return (
        posterior.sd,
        posterior.log_evidence,
        posterior.compute_quantiles(np.array([0.025, 0.975])),
    )


def main():
    rng = np.random.default_rng(1)
    offers, model = build_task("delay")
    sessions = [
        simulate_session(model, offers, theta, 40, rng)
        for theta in sample_population(model, rng, PARTICIPANT_COUNT)
    ]
    with tempfile.TemporaryDirectory() as directory:
        small_path, large_path = Path(directory, "small.csv"), Path(directory, "large.csv")
        build_table(sessions).write_csv(small_path)
        build_table(sessions * 10).write_csv(large_path)
        fit_one_model = partial(fit, "choice", small_path, cost_type="delay", models="hyperbolic")
        for method in ("exact", "laplace", "ml"):
            seconds = measure_cpu_seconds(partial(fit_one_model, method=method))
            fit_ms = 1000 * seconds / PARTICIPANT_COUNT
            print(f"{method}: {fit_ms:.2f} ms per 40-trial fit, with pooling")
        small_seconds, large_seconds = (
            measure_cpu_seconds(partial(run_analysis, path)) for path in (small_path, large_path)
        )
        print(
            f"three utilities, all files written, "
            f"{PARTICIPANT_COUNT} participants: {small_seconds:.2f} s"
        )
        print(
            f"ten times the participants: {large_seconds:.2f} s, "
            f"{large_seconds / small_seconds:.1f}x"
        )
    seconds = measure_cpu_seconds(
        lambda: [compute_estimates(model, choices) for choices in sessions]
    )
    print(f"posterior, evidence and intervals only: {1000 * seconds / PARTICIPANT_COUNT:.2f} ms")
    particles = [
        WeightedParticles.from_posterior(Posterior.fit(model, choices[:15])) for choices in sessions
    ]
    for participant_count in (20, 200):
        seconds = measure_cpu_seconds(
            partial(fit_population, dict(enumerate(particles[:participant_count])))
        )
        print(f"hierarchical fit of {participant_count} participants: {1000 * seconds:.1f} ms")


if __name__ == "__main__":
    main()
