"""Whether a learned prior does harm: python -m benchmarks.learned_prior_safety CHECK [N]

outliers: N participants 3 SD from the population mean, in eight directions, after 200 typical ones.
ordinary: N studies of 200 participants and 40 trials, with and without a learned prior.
groups: N studies in which 40 participants of one group join, and then 16 of another.
"""

import sys
from dataclasses import replace

import numpy as np

from benchmarks.cohorts import build_case, build_study, format_mean_se, simulate_cohort
from benchmarks.half_trials import compute_errors
from tradeoff.analysis.simulation.participants import (
    ParticipantParameters,
    build_generating_distributions,
    sample_participants,
)
from tradeoff.analysis.simulation.session_simulator import SessionSimulator
from tradeoff.design.session.plan import compile_study_json
from tradeoff.models.population.hierarchy import compute_mean_difference, fit_population

GROUP_SIZES, TRIAL_COUNT = (40, 16), 15
DIFFERENCE = np.array([1.2, 0.5])  # one SD of each parameter


def learn_prior(block, settings):
    study = build_study(block, trials=40, learn_prior=True)
    return simulate_cohort(study, sample_participants(study, settings), settings).learned_priors


def compute_outlier_errors(block, settings, learned, participant_count):
    """Return the summed squared error, of shape (trials, directions, participants)."""
    study = build_study(block, trials=40)
    protocol, (distribution,) = (
        compile_study_json(study.to_resolved_json()),
        build_generating_distributions(study, settings),
    )
    participants = sample_participants(
        study, settings.model_copy(update={"seed": 1, "participants": participant_count})
    )
    squared_errors = []
    for index, participant in enumerate(participants):
        angle = index % 8 * np.pi / 4
        theta = (
            distribution.mean
            + np.linalg.cholesky(distribution.covariance) @ [np.cos(angle), np.sin(angle)] * 3
        )
        participant = replace(
            participant, parameters_by_block={"task": ParticipantParameters(theta)}
        )
        phase = SessionSimulator(protocol, participant, settings, learned).run_session().phases[0]
        squared_errors.append(((phase.mean_history - theta) ** 2).sum(axis=1))
    return np.reshape(squared_errors, (-1, 8, 40)).T


def format_ratio(numerator, denominator):
    """Format the ratio of paired means, with its SE by the delta method."""
    value = numerator.mean() / denominator.mean()
    se = (
        np.sqrt((numerator - value * denominator).var(axis=-1, ddof=1).mean() / numerator.size)
        / denominator.mean()
    )
    return f"{value:.2f} ({se:.2f})"


def check_outliers(participant_count):
    block, settings = build_case("delay")
    priors = (learn_prior(block, settings), {})
    learned, declared = (
        compute_outlier_errors(block, settings, prior, participant_count) for prior in priors
    )
    for trial_count in (15, 40):
        learned_errors, declared_errors = learned[trial_count - 1], declared[trial_count - 1]
        means = f"{learned_errors.mean():.3f} / {declared_errors.mean():.3f}"
        print(f"{trial_count} trials: {means} = {format_ratio(learned_errors, declared_errors)}")
        for index, pair in enumerate(zip(learned_errors, declared_errors, strict=True)):
            print(f"  {45 * index} degrees from +log_alpha to +log_beta: {format_ratio(*pair)}")


def check_ordinary(study_count):
    block, settings = build_case("effort")  # the learned prior gains least here at 15 trials
    seeded_settings = [settings.model_copy(update={"seed": seed}) for seed in range(study_count)]
    learned, declared = (
        np.concatenate(
            [compute_errors(block, {"learn_prior": learn}, s) for s in seeded_settings], axis=-1
        )
        for learn in (True, False)
    )
    for index, name in enumerate(("individual", "hierarchical")):
        print(
            f"{name}, learned over declared: {format_ratio(learned[index, 0], declared[index, 0])}"
        )


def simulate_two_groups(seed, difference, **overrides):
    """Return the estimated difference minus the sample's true difference, and the p values."""
    block, settings = build_case("delay")
    settings = settings.model_copy(update={"seed": seed, "participants": sum(GROUP_SIZES)})
    study = build_study(block, trials=TRIAL_COUNT, **overrides)
    participants = sample_participants(study, settings)
    theta = np.array(
        [participant.parameters_by_block["task"].theta for participant in participants]
    )
    theta[GROUP_SIZES[0] :] += difference
    participants = [
        replace(p, parameters_by_block={"task": ParticipantParameters(t)})
        for p, t in zip(participants, theta, strict=True)
    ]
    particles = list(
        enumerate(simulate_cohort(study, participants, settings).particles_by_block["task"])
    )
    group_slices = slice(GROUP_SIZES[0]), slice(GROUP_SIZES[0], None)
    result = compute_mean_difference(
        *(fit_population(dict(particles[group])) for group in group_slices)
    )
    return result.estimate - (
        theta[group_slices[1]].mean(axis=0) - theta[group_slices[0]].mean(axis=0)
    ), result.p


def check_groups(study_count):
    for learn in (True, False):
        biases = [
            simulate_two_groups(seed, DIFFERENCE, learn_prior=learn)[0]
            for seed in range(study_count // 4)
        ]
        relative_biases = [format_mean_se(values) for values in (biases / DIFFERENCE).T]
        print(f"learn_prior={learn}: bias / difference {relative_biases}", flush=True)
    p = np.array(
        [
            simulate_two_groups(seed, 0, learn_prior=True)[1]
            for seed in range(study_count, 2 * study_count)
        ]
    )
    print(f"a true null is rejected at 5% in {[format_mean_se(values) for values in p.T < 0.05]}")


if __name__ == "__main__":
    checks = {
        "outliers": (check_outliers, 1600),
        "ordinary": (check_ordinary, 2),
        "groups": (check_groups, 240),
    }
    run_check, default_count = checks[sys.argv[1]]
    run_check(int((sys.argv[2:] or [default_count])[0]))
