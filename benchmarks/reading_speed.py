"""The CPU time of reading a million trials: python -m benchmarks.reading_speed

Each figure is the minimum of five runs, from the files to an analysis's input table.
"""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.timing import measure_cpu_seconds
from tradeoff.analysis.choice.run import build_schema
from tradeoff.analysis.kind_settings import parse_settings
from tradeoff.analysis.tables.reading import read_dataset

TRIAL_COUNT, SESSION_LENGTH = 1_000_000, 100


def build_trials():
    rng, index = np.random.default_rng(1), np.arange(TRIAL_COUNT)
    return pl.DataFrame(
        {
            "participant": "p" + pl.Series(index // SESSION_LENGTH).cast(pl.String),
            "trial": index % SESSION_LENGTH + 1,
            "reward_low": rng.integers(10, 190, TRIAL_COUNT) / 2,
            "cost_low": 0,
            "reward_high": 100,
            "cost_high": rng.integers(1, 365, TRIAL_COUNT),
            "choice": rng.choice(["low", "high"], TRIAL_COUNT),
            "rt_ms": rng.integers(400, 4000, TRIAL_COUNT),
        }
    )


def main():
    trials, settings = build_trials(), parse_settings({"kind": "choice"})
    declared = {"block": "delay", "phase": "decision1", "condition": "a", "cost_type": "delay"}
    declared |= {"utility": "hyperbolic", "lapse": 0.02, "low_side": "left", "catch": 0}
    layouts = {
        "one file": [trials],
        "one file with no trial numbers": [trials.drop("trial")],
        "one export": [trials.with_columns(**{k: pl.lit(v) for k, v in declared.items()})],
        "1,000 files": trials.iter_slices(TRIAL_COUNT // 1000),
    }
    for name, tables in layouts.items():
        with tempfile.TemporaryDirectory() as directory:
            for index, table in enumerate(tables):
                table.write_csv(Path(directory, f"{index}.csv"))
            seconds = measure_cpu_seconds(
                partial(read_dataset, directory, settings, build_schema), 5
            )
            print(f"{name}: {seconds:.2f} s")


if __name__ == "__main__":
    main()
