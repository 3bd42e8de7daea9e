"""The speed of the social models: one participant on one core, and a whole study on two.

python -m benchmarks.social_speed [PARTICIPANTS]
"""

import os
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks import social_participants as social
from benchmarks.formatting import print_table
from benchmarks.timing import measure_cpu_seconds
from tradeoff.analysis.fitting import fit
from tradeoff.models.alignment import ALIGNMENT_MODELS, AlignmentModel, simulate_meeting
from tradeoff.models.choice.utilities import Utility
from tradeoff.models.inference.fitting import SamplingEngine
from tradeoff.models.influence import influence


def time_call(function, *arguments):
    return measure_cpu_seconds(partial(function, *arguments), repeat_count=1)


def time_participant(rng):
    protocol = social.build_protocol("delay")
    sample = [social.simulate_participant(protocol, "m4", rng) for _ in range(20)]
    utility, sample_means = social.get_model(protocol).utility, social.get_sample_means(protocol)
    custom_utility = Utility(
        "custom", lambda r, c, log_alpha: r * (1 + np.exp(log_alpha) * c) ** -0.9, ("delay",)
    )

    def fit_all_models(phases, utility):
        for variant in ALIGNMENT_MODELS.values():
            SamplingEngine(AlignmentModel(variant, phases, utility, sample_means), rng).fit("exact")

    def simulate_predictions(phases, true_values):
        simulate_meeting(
            ALIGNMENT_MODELS["m4"], true_values, utility, phases.predictions[0].other, rng
        )

    times = {
        "m1 to m4, one participant": [
            time_call(fit_all_models, phases, utility) for phases, _ in sample
        ],
        "the same, with a custom utility": [
            time_call(fit_all_models, p, custom_utility) for p, _ in sample
        ],
        "simulating one participant's predictions": [
            time_call(simulate_predictions, *participant) for participant in sample
        ],
        "the group test of 56": [time_call(influence, *rng.uniform(0, 4, (4, 56))) for _ in sample],
    }
    rows = [
        [name, 1e3 * np.mean(durations), 1e3 * max(durations)] for name, durations in times.items()
    ]
    print_table(["one core", "mean (ms)", "max (ms)"], rows)


def time_study(participant_count, rng):
    tables = []
    for cost_type in social.COST_TYPES:
        protocol = social.build_protocol(cost_type)
        for index in range(participant_count):
            phases, true_values = social.simulate_participant(protocol, f"m{index % 4 + 1}", rng)
            tables.append(
                social.build_export_table(index, protocol, phases, true_values["other_log_alpha"])
            )
    trials, rows = pl.concat(tables), []
    with tempfile.TemporaryDirectory() as directory:
        for size in (participant_count // 10, participant_count):
            trials.filter(pl.col("participant") < size).write_csv(
                path := Path(directory, "data.csv")
            )
            durations, start_cpu_seconds = [], sum(os.times()[:4])
            for kind in ("choice", "prediction", "alignment"):
                start_time = time.perf_counter()
                fit(kind, path, processes=2).write(Path(directory, kind), replace=True)
                durations.append(time.perf_counter() - start_time)
            rows.append([size, *durations, sum(durations), sum(os.times()[:4]) - start_cpu_seconds])
    headers = ["choice (s)", "prediction (s)", "alignment (s)", "all (s)", "CPU time (s)"]
    print_table(["participants, 3 costs", *headers], rows)


def main(participant_count=300):
    rng = np.random.default_rng(5)
    time_participant(rng)
    time_study(participant_count, rng)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
