"""The planner's speed and power: python -m benchmarks.planner speed|difference|influence [N]

speed: the whole command on N participants of 40 trials, with default settings.
The others repeat a study N times with new participants, and count how often the fit's test detects
the effect. A smaller study is a prefix of the largest. The planner is run five times.
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.cohorts import build_study, format_mean_se, simulate_cohort
from tradeoff.analysis.simulation.metrics import collect_influence_data
from tradeoff.analysis.simulation.participants import sample_participants
from tradeoff.analysis.simulation.run import simulate
from tradeoff.analysis.simulation.settings import SimulationSettings
from tradeoff.models.population.hierarchy import compute_mean_difference, fit_population

SAMPLE_SIZES = (12, 24, 40)
SHORT_BLOCK = {"cost_type": "delay", "trials": 10, "learn_prior": False}


def time_planner(participant_count):
    with tempfile.TemporaryDirectory() as directory:
        study = Path(directory, "study.toml")
        study.write_text('slug = "s"\n[[blocks]]\nkind = "decision"\ncost_type = "delay"\n')
        command = ["simulate", study, "--participants", str(participant_count), "--out", directory]
        start_time = time.perf_counter()
        subprocess.run([sys.executable, "-m", "tradeoff.cli", *command], check=True)
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(
        f"{time.perf_counter() - start_time:.1f} s; {usage.ru_utime + usage.ru_stime:.1f} s of CPU"
    )


def detect_difference(_, cohort_result, size):
    particles = list(enumerate(cohort_result.particles_by_block["task"][:size]))
    return (
        compute_mean_difference(*(fit_population(dict(particles[group::2])) for group in (0, 1))).p
        < 0.05
    )


def detect_influence(study, cohort_result, size):
    influence_data = collect_influence_data(study.blocks[0], cohort_result.records[:size], 1)
    return [bool(influence_data.detect_influence(np.arange(size), influence_data.after))]


def compare_power(study, detect, repetition_count, **options):
    settings = SimulationSettings(sample_sizes=SAMPLE_SIZES, compared=0, **options)
    plans = [simulate(study, settings, seed=seed).summary["power"] for seed in range(5)]
    plans = [[row for row in rows if row["test"] in options] for rows in plans]
    planned, detections = np.array([[row["power"] for row in rows] for rows in plans]), []
    for seed in range(5, 5 + repetition_count):
        study_settings = settings.model_copy(
            update={"seed": seed, "participants": max(SAMPLE_SIZES)}
        )
        cohort_result = simulate_cohort(
            study, sample_participants(study, study_settings), study_settings
        )
        detections.append(
            np.concatenate([detect(study, cohort_result, size) for size in SAMPLE_SIZES])
        )
    for row, planned_power, detected in zip(
        plans[0], planned.T, np.transpose(detections), strict=True
    ):
        print(
            f"{row['of']}, {row['participants']} participants: planner {planned_power.mean():.3f} "
            f"(SD between runs {planned_power.std(ddof=1):.3f}), "
            f"repetition {format_mean_se(detected)}"
        )


def check_difference_power(repetition_count):
    effect_sizes = {"log_alpha": 1.3, "log_beta": -0.9}
    compare_power(
        build_study(SHORT_BLOCK), detect_difference, repetition_count, difference=effect_sizes
    )


def check_influence_power(repetition_count):
    other = {"kind": "different", "direction": "either"}
    study = build_study(SHORT_BLOCK, kind="alignment", other=other, prediction_trials=2)
    compare_power(study, detect_influence, repetition_count, influence=0.15)


if __name__ == "__main__":
    run_check = {
        "speed": time_planner,
        "difference": check_difference_power,
        "influence": check_influence_power,
    }[sys.argv[1]]
    run_check(int((sys.argv[2:] or [1000 if run_check is time_planner else 300])[0]))
