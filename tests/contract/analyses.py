"""Seeded runs of each analysis on the inputs in release/."""

import json

import polars as pl

from tests.contract.snapshots import RELEASE_DIRECTORY
from tradeoff.analysis.fitting import fit
from tradeoff.analysis.simulation.run import simulate

CHOICES, ITEMS = RELEASE_DIRECTORY / "choices.csv", RELEASE_DIRECTORY / "items.csv"
STUDY = RELEASE_DIRECTORY / "study.toml"
_SAMPLED = {"seed": 3, "keep": {"participant": ["p1"]}, "cost_type": "delay"}

RUNS = {
    "choice-exact": lambda: fit("choice", CHOICES, cost_type="delay", models=["hyperbolic"]),
    **{
        f"choice-{method}": lambda method=method: fit(
            "choice", CHOICES, cost_type="delay", method=method, hierarchical=False
        )
        for method in ("laplace", "ml")
    },
    "prediction": lambda: fit("prediction", CHOICES, **_SAMPLED),
    "alignment": lambda: fit("alignment", CHOICES, **_SAMPLED),
    "diffusion": lambda: fit("diffusion", ITEMS, seed=3, recovery=2),
    "simulation": lambda: simulate(
        STUDY, participants=12, seed=3, compared=2, difference=0.5, sample_sizes=[60, 100]
    ),
}


def describe_results(name, output_directory):
    """Run one of RUNS. Returns its file names, result.json's keys and each table by column."""
    RUNS[name]().write(output_directory)
    return {
        "files": sorted(path.name for path in output_directory.iterdir()),
        "keys": list(json.loads((output_directory / "result.json").read_bytes())),
        "tables": {
            path.name: pl.read_csv(path, infer_schema_length=None).to_dict(as_series=False)
            for path in output_directory.glob("*.csv")
        },
    }
