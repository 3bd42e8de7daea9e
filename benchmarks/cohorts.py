"""Studies and populations for the benchmarks of the learned prior."""

import numpy as np
from threadpoolctl import threadpool_limits

from tests.support.paths import DATA_DIRECTORY
from tradeoff.analysis.execution.batch import Batch
from tradeoff.analysis.fitting import fit
from tradeoff.analysis.simulation.cohort import run_cohort
from tradeoff.analysis.simulation.settings import SimulationSettings
from tradeoff.design.study.study import Study

threadpool_limits(1)

DELAY_DAYS = [1, 2, 3, 5, 7, 10, 14, 21, 30, 45, 60, 90, 120, 150, 180, 270, 365, 540, 730, 1095]
DELAY_BLOCK = {
    "cost_type": "delay",
    "offers": {  # 1,960 offers
        "reward_low": list(range(2, 100)),
        "cost_low": [0],
        "reward_high": [100],
        "cost_high": DELAY_DAYS,
    },
    "prior": {"log_alpha": {"mean": -4.5, "sd": 1.8}, "log_beta": {"mean": -1.2, "sd": 1}},
}


def build_study(block, **overrides):
    blocks = [{"kind": "decision", "name": "task", **block, **overrides}]
    return Study.model_validate({"slug": "study", "blocks": blocks})


def build_case(name):
    """Return a block and its population's settings.

    The effort and risk populations have the same position and width relative to their default
    priors as the delay population, N(-3.6, 1.2^2) x N(-1.9, 0.5^2), has relative to its prior.
    """
    if name == "su2024":
        return _build_su2024_case()
    block = DELAY_BLOCK if name == "delay" else {"cost_type": name}
    prior = build_study(block).blocks[0].compiled.model.prior
    mean = np.array(prior.mean) + np.array([0.5, -0.7]) * prior.sd
    return block, _build_population_settings(mean, np.array([2 / 3, 0.5]) * prior.sd)


def simulate_cohort(study, participants, settings):
    return run_cohort(study, participants, settings, Batch())


def _build_population_settings(mean, sd, correlation=0):
    population = {"log_alpha": (mean[0], sd[0]), "log_beta": (mean[1], sd[1])}
    return SimulationSettings(population=population, correlation=correlation, lapse=0.05)


def _build_su2024_case():
    """Use the hierarchical fit of Decision 1, with default offers up to that study's largest
    reward."""
    result = fit(
        "choice",
        DATA_DIRECTORY / "social-su2024" / "trials.csv",
        cost_type="delay",
        models="hyperbolic",
        keep={"phase": "decision1"},
    )
    groups, pooled = result.tables["groups"], result.participants
    correlation = np.corrcoef(pooled["log_alpha_pooled"], pooled["log_beta_pooled"])[0, 1]
    block = {"cost_type": "delay", "largest_reward": result.trials["reward_high"].max()}
    return block, _build_population_settings(groups["mean"], groups["sd"], correlation)


def format_mean_se(values):
    return f"{np.mean(values):.3f} ({np.std(values, ddof=1) / np.sqrt(len(values)):.3f})"
