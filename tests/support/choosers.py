"""Choice tables of hyperbolic discounters, simulated without the code under test."""

import numpy as np
import polars as pl


def simulate_choice_table(log_alphas, trial_count=40, log_beta=-1.5, seed=0, prefix="p"):
    rng = np.random.default_rng(seed)
    row_count = len(log_alphas) * trial_count
    reward = rng.integers(5, 96, row_count).astype(float)
    delay = rng.choice([7.0, 14, 30, 90, 180, 365], row_count)
    value_high = 100 / (1 + np.exp(np.repeat(log_alphas, trial_count)) * delay)
    p_low = 1 / (1 + np.exp(-np.exp(log_beta) * (reward - value_high)))
    return pl.DataFrame(
        {
            "participant": np.repeat(
                [f"{prefix}{i + 1}" for i in range(len(log_alphas))], trial_count
            ),
            "reward_low": reward,
            "cost_low": np.zeros(row_count),
            "reward_high": np.full(row_count, 100.0),
            "cost_high": delay,
            "choice": np.where(rng.random(row_count) < p_low, "low", "high"),
        }
    )


def swap_choices(table):
    return table.with_columns(pl.col("choice").replace({"low": "high", "high": "low"}))
