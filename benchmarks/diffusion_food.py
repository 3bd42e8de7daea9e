"""HajiHosseini and Hutcherson's 50 participants: python -m benchmarks.diffusion_food

The file is fitted with default settings. Each fit is then compared with local optimizations from
random starting points.
"""

import os
import time

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
import polars as pl

from tests.support.paths import DATA_DIRECTORY
from tradeoff.analysis.fitting import fit
from tradeoff.models.diffusion.likelihood import LOG_SLOPE, ONSET, Likelihood, encode_point
from tradeoff.models.diffusion.optimizer import BoundedOptimizer
from tradeoff.models.diffusion.parameters import Assumptions, Process, Trials
from tradeoff.models.diffusion.search import ModelSearch

FOOD_DIRECTORY = DATA_DIRECTORY / "food-hajihosseini"
TERMS = ("w_taste", "w_health", "intercept")
FREE_SHIFT_PARAMETERS = {"1": (ONSET,), "2": (LOG_SLOPE,), "3": (ONSET, LOG_SLOPE)}
START_COUNT = 25


def maximize_from_random_starts(rows, baseline_fit, row, rng):
    attributes = np.column_stack([rows["taste", "health"].to_numpy() - 3.5, np.ones(len(rows))])
    choice = np.where(rows["choice"] == "yes", 1, -1)
    anchor = np.array([row[f"anchor_{term}"] for term in TERMS])
    trials = Trials(attributes, choice, rows["rt_ms"].to_numpy() / 1000)
    likelihood = Likelihood(trials, Assumptions(), anchor)
    free, latest_onset = FREE_SHIFT_PARAMETERS[row["model"]], ModelSearch(likelihood).latest_onset
    optimize, weights = (
        BoundedOptimizer(likelihood, free, (0, latest_onset)),
        np.array([baseline_fit[t] for t in TERMS]),
    )
    log_likelihoods = []
    for _ in range(START_COUNT):
        non_decision_time = baseline_fit["non_decision_time"] * rng.uniform(0.7, 1.2)
        start = weights + (weights - anchor) * rng.uniform(0, 2) + rng.normal(0, 0.015, 3)
        point = encode_point(start, Process(baseline_fit["bound"], non_decision_time))
        if ONSET in free:
            point[ONSET] = non_decision_time + rng.random() * (latest_onset - non_decision_time)
        if LOG_SLOPE in free:
            point[LOG_SLOPE] = rng.uniform(-2, 5)
        log_likelihoods.append(optimize(point, 1e-3, 30).log_likelihood)
    return max(log_likelihoods)


def main():
    start_time = time.process_time()
    result = fit("diffusion", FOOD_DIRECTORY / "AllSubjData.csv")
    result.render_files()
    fits = result.participants
    print(
        f"{len(fits)} fits in {time.process_time() - start_time:.0f} s:",
        *fits["status"].value_counts().rows(),
    )
    self_fits = fits.filter(condition="Respond Naturally")
    published_fits = pl.read_csv(FOOD_DIRECTORY / "authors_fits.csv").sort("participant")
    for name in ("taste", "health"):
        r = np.corrcoef(self_fits[f"w_{name}"], published_fits[f"v_{name.title()}_centered"])[0, 1]
        print(f"{name} weights against the authors': r = {r:.3f}")
    for name, summary in result.summary["conditions"].items():
        print(name, "best by BIC:", [row["best_by_bic"] for row in summary["models"]])

    rng, margins = np.random.default_rng(0), {model: [] for model in FREE_SHIFT_PARAMETERS}
    for (participant, condition), rows in fits.group_by(
        "participant", "condition", maintain_order=True
    ):
        baseline_fit, *shift_fits = rows.to_dicts()
        trials = result.trials.filter(participant=participant, condition=condition)
        for row in shift_fits:
            random_start_maximum = maximize_from_random_starts(trials, baseline_fit, row, rng)
            margins[row["model"]].append(row["log_likelihood"] - random_start_maximum)
    for model, margin in margins.items():
        print(
            f"Model {model} against {START_COUNT} random starts: over 0.1 higher in "
            f"{np.sum(np.array(margin) > 0.1)} of {len(margin)}, over 0.1 lower in "
            f"{np.sum(np.array(margin) < -0.1)}, at worst by {-min(margin):.2f}"
        )


if __name__ == "__main__":
    main()
