"""Simulated participants for the diffusion models, and an independent reference solver."""

from itertools import pairwise, product

import numpy as np
import polars as pl
from scipy.integrate import solve_ivp
from scipy.linalg import expm

from tests.support.paths import REFERENCE_DIRECTORY
from tradeoff.models.diffusion.parameters import Assumptions, Process, Trials
from tradeoff.models.diffusion.simulation import sample_trials

RATING_TYPES = np.array(list(product([-1.5, -0.5, 0.5, 1.5], repeat=2)))
SELF_WEIGHTS = np.array([0.0924, 0.022])
SELF_PROCESS = Process(0.1038, 0.416)
NO_CONTAMINANT = Assumptions(contaminant=0)
# Harris, Clithero and Hutcherson's Table S1: the weights and the process, by model.
TABLE_S1 = {
    "similar": [
        (np.array([0.0589, 0.0077]), Process(0.1076, 0.435)),
        (np.array([0.0589, 0.0086]), Process(0.1074, 0.437, 0.116)),
        (np.array([0.0603, 0.0096]), Process(0.1063, 0.437, 0, 552.9)),
        (np.array([0.0587, 0.0095]), Process(0.1068, 0.437, 0.1, 710.8)),
    ],
    "dissimilar": [
        (np.array([0.0163, 0.0984]), Process(0.1111, 0.395)),
        (np.array([0.0130, 0.0987]), Process(0.1116, 0.390, 0.090)),
        (np.array([0.0114, 0.0996]), Process(0.1111, 0.395, 0, 422)),
        (np.array([0.0096, 0.0989]), Process(0.1126, 0.397, 0.113, 500.9)),
    ],
}


def build_attributes(trial_count):
    return np.resize(RATING_TYPES, (trial_count, 2))


def load_reference_trials():
    table = pl.read_csv(REFERENCE_DIRECTORY / "diffusion_trials.csv")
    return {
        participant: Trials(
            rows["taste", "health"].to_numpy(),
            np.where(rows["choice"] == "yes", 1, -1),
            rows["rt_ms"].to_numpy() / 1000,
        )
        for (participant,), rows in table.partition_by("participant", as_dict=True).items()
    }


def simulate_rating_study(
    participant_count, conditions, rng, trials=200, assumptions=NO_CONTAMINANT
):
    """Return a table as the rating task exports it. `conditions` maps each name to (weights,
    process)."""
    tables = []
    for participant in range(1, participant_count + 1):
        for name, (weights, process) in {
            "self": (SELF_WEIGHTS, SELF_PROCESS),
            **conditions,
        }.items():
            sampled = sample_trials(
                build_attributes(trials), SELF_WEIGHTS, weights, process, assumptions, rng
            )
            columns = {
                "participant": f"p{participant}",
                "condition": name,
                "item": [f"food {i}" for i in range(trials)],
                "trial": np.arange(trials),
                "choice": [(None, "yes", "no")[side] for side in sampled.choice],
                "rt_ms": pl.Series(1000 * sampled.rt).fill_nan(None).round(),
                "taste": (sampled.attributes[:, 0] + 2.5).astype(int),
                "health": (sampled.attributes[:, 1] + 2.5).astype(int),
            }
            tables.append(pl.DataFrame(columns))
    return pl.concat(tables)


def solve_density(process, initial_drift, final_drift, choice, time, node_count=90):
    """Return one first-passage density, from the Fokker-Planck equation on a Chebyshev grid.

    The initial condition is the unbounded Gaussian at `start_time`, when absorption at a bound is
    still negligible.
    """
    x = process.bound * np.cos(np.pi * np.arange(node_count + 1) / node_count)
    c = np.r_[2, np.ones(node_count - 1), 2] * (-1.0) ** np.arange(node_count + 1)
    derivative = np.outer(c, 1 / c) / (x[:, None] - x + np.eye(node_count + 1))
    derivative -= np.diag(derivative.sum(axis=1))
    advection, diffusion = derivative[1:-1, 1:-1], 0.005 * (derivative @ derivative)[1:-1, 1:-1]
    ramp_start = process.switch_time
    ramp_end = ramp_start + abs(final_drift - initial_drift) / process.rate

    def compute_drift(t):
        if t < ramp_start:
            return initial_drift
        return (
            final_drift
            if t >= ramp_end
            else np.interp(t, [ramp_start, ramp_end], [initial_drift, final_drift])
        )

    def split_interval(start, stop):
        edges = sorted({start, stop, *(t for t in (ramp_start, ramp_end) if start < t < stop)})
        return list(pairwise(edges))

    def compute_operator(t, _=None):
        return diffusion - compute_drift(t) * advection

    start_time = 0.8 * process.bound**2
    mean = process.bias * process.bound + sum(
        (b - a) * compute_drift((a + b) / 2) for a, b in split_interval(0, start_time)
    )
    p = np.exp(-((x[1:-1] - mean) ** 2) / (0.02 * start_time)) / np.sqrt(0.02 * np.pi * start_time)
    for a, b in split_interval(start_time, time):
        if ramp_start < (a + b) / 2 < ramp_end:
            solution = solve_ivp(
                lambda t, p: compute_operator(t) @ p,
                (a, b),
                p,
                "Radau",
                jac=compute_operator,
                rtol=1e-8,
                atol=1e-10,
            )
            p = solution.y[:, -1]
        else:
            p = expm(compute_operator((a + b) / 2) * (b - a)) @ p
    return -choice * 0.005 * derivative[0 if choice > 0 else -1, 1:-1] @ p


def solve_log_likelihood(trials, weights, process):
    drifts = zip(trials.attributes @ SELF_WEIGHTS, trials.attributes @ weights, strict=True)
    return sum(
        np.log(
            solve_density(
                process, initial_drift, final_drift, choice, rt - process.non_decision_time
            )
        )
        for (initial_drift, final_drift), choice, rt in zip(
            drifts, trials.choice, trials.rt, strict=True
        )
    )
