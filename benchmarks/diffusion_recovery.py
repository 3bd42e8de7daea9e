"""Recovery at Table S1's values: python -m benchmarks.diffusion_recovery

For each true model, 38 participants answer 200 trials for themselves, a similar and a dissimilar
other. The table goes through the whole analysis, so each anchor is estimated.
"""

import numpy as np
import polars as pl

from tests.support.diffusion_cases import (
    SELF_PROCESS,
    SELF_WEIGHTS,
    TABLE_S1,
    simulate_rating_study,
)
from tradeoff.analysis.fitting import fit
from tradeoff.models.diffusion.parameters import MODELS, SHIFT_PARAMETERS

PARTICIPANT_COUNT = 38


def print_recovery(rows, weights, process, model):
    """Print each true value, its median estimate, and the count of intervals that cover it."""
    true_values = dict(zip(("w_taste", "w_health"), weights.tolist(), strict=True))
    for name in ("bound", "non_decision_time", *SHIFT_PARAMETERS[model]):
        true_values[name] = getattr(process, name)
    for name, true_value in true_values.items():
        covered = ((rows[f"{name}_low"] <= true_value) & (true_value <= rows[f"{name}_high"])).sum()
        median = np.median(rows[name])
        line = f"    {name}: true {true_value:.4g}, median {median:.4g}, covered {covered}"
        if name in SHIFT_PARAMETERS[model]:
            line += f", identified {rows[f'{name}_identified'].sum()}"
        print(line)


def main():
    for model in MODELS:
        true_values = {name: by_model[model] for name, by_model in TABLE_S1.items()}
        result = fit(
            "diffusion",
            simulate_rating_study(PARTICIPANT_COUNT, true_values, np.random.default_rng(model)),
            contaminant=0,
        )
        if model == 0:
            print("self")
            print_recovery(
                result.participants.filter(condition="self"), SELF_WEIGHTS, SELF_PROCESS, 0
            )
        for name, true_parameters in true_values.items():
            table = result.summary["conditions"][name]["models"]
            best_counts = {
                criterion: [row[f"best_by_{criterion}"] for row in table]
                for criterion in ("bic", "aic")
            }
            print(f"true Model {model}, {name}: selected as Models 0 to 3 {best_counts}")
            rows = result.participants.filter(pl.col("condition") == name, model=str(model))
            print_recovery(rows, *true_parameters, model)


if __name__ == "__main__":
    main()
