"""The input files and variables that each page's examples require."""

import io

import numpy as np
import polars as pl

from tests.support import diffusion_cases
from tests.support.fit_jobs import build_delay_csv
from tests.support.manual import read_examples
from tests.support.social_data import sample_offers, simulate_choices
from tradeoff.models.choice.utilities import UTILITIES


def write_inputs(page, directory, server):
    match page:
        case "fitting.md":
            (directory / "trials.csv").write_bytes(build_delay_csv(1))
        case "fit-api.md":
            for seed, name in enumerate(("p01.csv", "p02.csv")):
                _build_delay_table(seed).drop("participant").write_csv(directory / name)
            _build_delay_table().rename({"choice": "resp"}).write_excel(directory / "trials.xlsx")
        case "input-files.md":
            _build_delay_table().select(
                id="participant",
                payoff_sure="reward_low",
                payoff_risky="reward_high",
                prob=1 - pl.col("cost_high") / 400,
                choice=pl.col("choice").replace({"low": "sure", "high": "risky"}),
            ).write_csv(directory / "gamble.csv")
        case "social-models.md":
            slug = server.create_study({"kind": "alignment", "trials": 10})
            server.join(slug).finish_session()
            pl.DataFrame(server.fetch_export_rows(slug)).write_csv(
                directory / "trials.csv", quote_style="never"
            )
        case "diffusion.md":
            table = diffusion_cases.simulate_rating_study(
                1, {}, np.random.default_rng(0), trials=48
            )
            table.filter(pl.col("rt_ms") < 4000).write_csv(directory / "trials.csv")
        case "planning.md":
            (directory / "pilot.toml").write_text(read_examples("first-study.md", "toml")[0])


def build_social_example_variables():
    """Return the free variables of the simulation example in social-models.md."""
    rng = np.random.default_rng(0)
    before, other_log_alpha = rng.normal(-4, 1, (2, 20))
    return {
        "parameters": {"log_alpha": -4, "log_beta": -1, "phi": -1, "l1": 0, "l2": 0, "l3": 0}
        | {"l4": -4, "assumed_log_beta": -2, "log_variance_beta": -1},
        "utility": UTILITIES["hyperbolic"],
        "other": simulate_choices(sample_offers(-3, rng, offer_count=12), -3, -1.6, rng),
        "rng": rng,
        "before": before,
        "before_sd": np.full(20, 0.2),
        "after": 0.8 * before + 0.2 * other_log_alpha + rng.normal(0, 0.1, 20),
        "other_log_alpha": other_log_alpha,
    }


def _build_delay_table(seed=0):
    return pl.read_csv(io.BytesIO(build_delay_csv(1, seed=seed)))
