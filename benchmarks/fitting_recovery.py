"""Recovery of individual and group parameters: python -m benchmarks.fitting_recovery

Each pair of figures is for `log_alpha` and `log_beta`.
"""

import numpy as np

from benchmarks.fitting_participants import (
    COSTS,
    build_table,
    build_task,
    sample_population,
    simulate_session,
)
from tradeoff.analysis.fitting import fit
from tradeoff.models.inference.particles import WeightedParticles
from tradeoff.models.inference.posterior import Posterior
from tradeoff.models.population.hierarchy import compute_mean_difference, fit_population

PARAMETERS = ("log_alpha", "log_beta")
PARTICIPANT_COUNT = 300
POOL_SIZE = 1500
STUDY_COUNT = 600


def format_pair(values):
    return " / ".join(f"{value:.3f}" for value in values)


def select_parameters(rows, suffix=""):
    return rows.select(name + suffix for name in PARAMETERS).to_numpy()


def report_individual_recovery(cost_type, rng):
    offers, model = build_task(cost_type)
    true_theta = sample_population(model, rng, PARTICIPANT_COUNT)
    sessions = [simulate_session(model, offers, theta, 40, rng) for theta in true_theta]
    prior = dict(zip(PARAMETERS, zip(model.prior.mean, model.prior.sd, strict=True), strict=True))
    for trial_count, method in ((15, "exact"), (40, "exact"), (40, "laplace")):
        data = build_table([choices[:trial_count] for choices in sessions])
        options = {"cost_type": cost_type, "models": model.utility.name, "prior": prior}
        rows = fit("choice", data, method=method, **options).participants
        estimates = select_parameters(rows)
        covered = (select_parameters(rows, "_lower") < true_theta) & (
            true_theta < select_parameters(rows, "_upper")
        )
        pooled_covered = np.abs(
            select_parameters(rows, "_pooled") - true_theta
        ) < 1.96 * select_parameters(rows, "_pooled_sd")
        errors = [
            np.sqrt(((select_parameters(rows, s) - true_theta) ** 2).mean(axis=0))
            for s in ("", "_pooled")
        ]
        print(
            f"{cost_type}, {trial_count} trials, {method}:",
            f"r {format_pair(np.corrcoef(estimates.T, true_theta.T).diagonal(2))},",
            f"RMSE {format_pair(errors[0])}, coverage {format_pair(covered.mean(axis=0))},",
            f"pooled RMSE {format_pair(errors[1])},",
            f"pooled coverage {format_pair(pooled_covered.mean(axis=0))}",
        )


def report_group_recovery(rng):
    """Sample studies from two pools of 12-trial sessions whose mean `log_alpha` differs by 0.5."""
    offers, model = build_task("delay")
    true_theta_by_group = [
        sample_population(model, rng, POOL_SIZE) + np.array([shift, 0]) for shift in (0, 0.5)
    ]
    pools = [
        [
            WeightedParticles.from_posterior(
                Posterior.fit(model, simulate_session(model, offers, theta, 12, rng))
            )
            for theta in true_theta
        ]
        for true_theta in true_theta_by_group
    ]
    true_difference, true_sd = (
        true_theta_by_group[1].mean(axis=0) - true_theta_by_group[0].mean(axis=0),
        true_theta_by_group[0].std(axis=0),
    )

    def fit_sample(pool, size, label):
        indices = rng.integers(POOL_SIZE, size=size)
        return fit_population({(label, i): pools[pool][index] for i, index in enumerate(indices)})

    for sizes in ((10, 30), (50, 150)):
        rejected, covered, differences, sd_covered = [], [], [], []
        for study_index in range(STUDY_COUNT):
            first_group = fit_sample(0, sizes[0], "first")
            rejected.append(
                compute_mean_difference(first_group, fit_sample(0, sizes[1], "alike")).p < 0.05
            )
            difference = compute_mean_difference(first_group, fit_sample(1, sizes[1], "shifted"))
            covered.append(
                (difference.lower < true_difference) & (true_difference < difference.upper)
            )
            differences.append(difference.estimate[0])
            if study_index < STUDY_COUNT / 4:
                sd_interval = first_group.compute_sd_interval()
                sd_covered.append((sd_interval.lower < true_sd) & (true_sd < sd_interval.upper))
        print(
            f"groups of {sizes[0]} and {sizes[1]}:",
            f"true null rejected {format_pair(np.mean(rejected, axis=0))},",
            f"difference covered {format_pair(np.mean(covered, axis=0))},",
            f"estimated {np.mean(differences):.3f} for {true_difference[0]:.3f},",
            f"first SD covered {format_pair(np.mean(sd_covered, axis=0))}",
        )


def main():
    rng = np.random.default_rng(2)
    for cost_type in COSTS:
        report_individual_recovery(cost_type, rng)
    report_group_recovery(rng)


if __name__ == "__main__":
    main()
