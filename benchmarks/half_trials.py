"""15 trials against 30 of ADOpy's rule: python -m benchmarks.half_trials [STUDIES] [CASE]...

Each study has 200 participants with 5% lapses, and every arm uses the same random numbers. The
error is the summed squared error of (log_alpha, log_beta). Each participant contributes its
expectation given their answers, under the true population and lapse rate. That has the same mean as
the realized error and less variance; the realized mean is printed as a check.
"""

import sys
from dataclasses import dataclass

import numpy as np
from scipy.stats import multivariate_normal

from benchmarks.cohorts import build_case, build_study, format_mean_se, simulate_cohort
from tradeoff.analysis.simulation.participants import (
    build_generating_distributions,
    sample_participants,
)
from tradeoff.models.choice.model import ChoiceModel
from tradeoff.models.choice.priors import Prior
from tradeoff.models.inference.posterior import Posterior
from tradeoff.models.population.hierarchy import fit_population

ADOPY_SETTINGS = {"selection": "mutual_information", "lapse": 0, "learn_prior": False}
ARMS = {
    "ADOpy's rule, 30": ADOPY_SETTINGS | {"trials": 30},
    "declared prior, 15": {"trials": 15, "learn_prior": False},
    "learned prior, 15": {"trials": 15, "learn_prior": True},
    "learned prior, 20": {"trials": 20, "learn_prior": True},
}
# An upper bound on the gain from learning the lapse rate.
KNOWN_LAPSE_ARM = {"learned prior, known lapse, 15": ARMS["learned prior, 15"] | {"lapse": 0.05}}


@dataclass(frozen=True)
class CorrelatedPrior(Prior):
    covariance: object

    def log_density(self, theta):
        nodes = np.stack(np.broadcast_arrays(*theta), axis=-1)
        density = multivariate_normal(self.mean, self.covariance).logpdf(nodes)
        return density.reshape(nodes.shape[:-1])


def compute_errors(block, overrides, settings):
    """Return squared errors of shape (individual or hierarchical, expected or realized,
    participants)."""
    study = build_study(block, **overrides)
    (distribution,) = build_generating_distributions(study, settings)
    cohort_result = simulate_cohort(study, sample_participants(study, settings), settings)
    phases = [record.phases[0] for record in cohort_result.records]
    prior = CorrelatedPrior(
        tuple(distribution.mean), tuple(distribution.sd), distribution.covariance
    )
    model = ChoiceModel(distribution.block.compiled.utility, prior, settings.lapse)
    ideal_posteriors = [Posterior.fit(model, phase.choices) for phase in phases]
    ideal_mean, ideal_variance = (
        np.array([p.mean for p in ideal_posteriors]),
        np.array([p.sd @ p.sd for p in ideal_posteriors]),
    )
    theta = np.array([phase.theta for phase in phases])
    pooled = fit_population(dict(enumerate(cohort_result.particles_by_block["task"]))).pooled_mean
    return [
        [
            ideal_variance + ((estimate - ideal_mean) ** 2).sum(axis=1),
            ((estimate - theta) ** 2).sum(axis=1),
        ]
        for estimate in (np.array([phase.estimate.mean for phase in phases]), pooled)
    ]


def report_case(name, study_count):
    block, settings = build_case(name)
    print(f"{name}: {settings.population}, correlation {settings.correlation:.2f}")
    errors_by_arm = {}
    for arm, overrides in (ARMS | (KNOWN_LAPSE_ARM if name == "delay" else {})).items():
        seeded_settings = [
            settings.model_copy(update={"seed": seed}) for seed in range(study_count)
        ]
        errors_by_arm[arm] = np.concatenate(
            [
                compute_errors(block, overrides, study_settings)
                for study_settings in seeded_settings
            ],
            axis=-1,
        )
        (individual, realized_individual), (pooled, realized_pooled) = errors_by_arm[arm]
        print(
            f"  {arm}: individual {format_mean_se(individual)}, "
            f"hierarchical {format_mean_se(pooled)}; "
            f"realized {format_mean_se(realized_individual)}, {format_mean_se(realized_pooled)}",
            flush=True,
        )
    adopy, declared, learned = (errors_by_arm[arm][:, 0] for arm in list(ARMS)[:3])
    print(f"  gain from pooled estimation: {format_mean_se(declared[0] - declared[1])}")
    print(f"  further gain from offer selection: {format_mean_se(declared[1] - learned[1])}")
    print(f"  offer selection without pooling: {format_mean_se(declared[0] - learned[0])}")
    for arm in list(ARMS)[2:]:
        print(
            f"  {arm} minus ADOpy's 30: {format_mean_se(errors_by_arm[arm][1, 0] - adopy[0])}",
            flush=True,
        )


if __name__ == "__main__":
    for name in sys.argv[2:] or ("delay", "effort", "risk", "su2024"):
        report_case(name, int((sys.argv[1:] or [4])[0]))
