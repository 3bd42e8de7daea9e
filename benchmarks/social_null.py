"""The false positive rate and power of the group tests.

A pool of participants completes Decision 1 of the real protocol. Each study samples from the pool,
assigns Others by the protocol's rule, and uses one of several independent Decision 2 estimates.

python -m benchmarks.social_null [POOL]
"""

import sys

import numpy as np
from scipy.stats import pearsonr

from benchmarks import social_participants as social
from benchmarks.formatting import print_table
from tradeoff.design.phases.prediction import compute_other_theta
from tradeoff.design.study.blocks import Other
from tradeoff.models.alignment import ALIGNMENT_MODELS
from tradeoff.models.choice.offers import Choices
from tradeoff.models.errors import InputError
from tradeoff.models.inference.fitting import SamplingEngine
from tradeoff.models.inference.posterior import Posterior
from tradeoff.models.influence import SIGNIFICANCE_LEVEL, estimate_false_consensus, influence
from tradeoff.models.social.prediction import LearnerModel

STUDY_COUNT = 2000
RETEST_COUNT = 4
GROUP_SIZE = 56
POPULATIONS = {"typical": ([-3.6, -1.9], [1.2, 0.5]), "wide, noisy": ([-5.5, -2.5], [2.2, 0.9])}
DESIGNS = {
    "different": [Other(kind="different")],
    "same, different, noisy": [Other(kind=kind) for kind in social.OTHER_KINDS],
    "higher, lower": [Other(kind="different", direction=side) for side in ("higher", "lower")],
    "same": [Other(kind="same")],
}
DRIFT_SD = 0.3  # of a change in log_alpha that is independent of the Other
INFLUENCE_WEIGHT = 0.1


def simulate_retests(model, offers, own_log_alpha, log_beta, rng):
    """Return `RETEST_COUNT` Decision 2 estimates of one participant."""
    estimates = []
    for log_alpha in own_log_alpha + DRIFT_SD * rng.normal(size=RETEST_COUNT) * (
        np.arange(RETEST_COUNT) % 2
    ):
        chose_low = rng.random(len(offers)) < model.compute_p_low(
            offers, np.array([log_alpha, log_beta])
        )
        estimates.append(Posterior.fit(model, Choices(offers, chose_low)).mean[0])
    return estimates


def measure_influence_rates(population, pool_size, rng):
    protocol = social.build_protocol("delay")
    block, model = protocol.study.blocks[0], social.get_model(protocol)
    thetas = rng.normal(*POPULATIONS[population], (pool_size, 2))
    first_phases = [
        social.run_decision_phase(social.start_session(protocol, rng), model, t, rng)[1:]
        for t in thetas
    ]
    before, sd = np.array([(estimate.mean[0], estimate.sd[0]) for _, estimate in first_phases]).T

    def simulate_after(own_log_alpha):
        cases = zip(first_phases, own_log_alpha, thetas[:, 1], strict=True)
        return np.array([simulate_retests(model, c.offers, a, b, rng) for (c, _), a, b in cases])

    def simulate_studies(get_other, after, group_size):
        """Yield (is positive, weight) for each study. An `InputError` counts as not positive."""
        for _ in range(STUDY_COUNT):
            indices = rng.choice(pool_size, group_size, replace=False)
            # Half of the studies have drift.
            after_sample = after[
                indices, 2 * rng.integers(RETEST_COUNT // 2, size=group_size) + rng.integers(2)
            ]
            try:
                effect = influence(before[indices], sd[indices], after_sample, get_other(indices))
            except InputError:
                yield False, np.nan
            else:
                yield effect.positive, effect.weight

    null_after = simulate_after(thetas[:, 0])
    for design, kinds in DESIGNS.items():
        options = np.array(
            [
                [compute_other_theta(block, kind, own_log_alpha)[0] for kind in kinds]
                for own_log_alpha in before
            ]
        )

        def sample_other(indices, options=options):
            return options[indices, rng.integers(options.shape[1], size=len(indices))]

        row = [population, design]
        for group_size in (GROUP_SIZE, 200):
            results = simulate_studies(sample_other, null_after, group_size)
            row.append(f"{np.mean([is_positive for is_positive, _ in results]):.3f}")
        if design == "same":
            yield [*row, "", ""]
            continue
        assigned_others = sample_other(np.arange(pool_size))
        shifted_after = simulate_after(
            thetas[:, 0] + INFLUENCE_WEIGHT * (assigned_others - thetas[:, 0])
        )
        positive, weight = np.array(
            list(simulate_studies(assigned_others.take, shifted_after, GROUP_SIZE))
        ).T
        yield [*row, positive.mean(), f"{np.nanmean(weight):.3f}"]


def measure_consensus_rates(name, pool_size, rng):
    protocol = social.build_protocol("delay")
    model, rows = social.get_model(protocol), []
    for _ in range(pool_size):
        phases, true_values = social.simulate_participant(protocol, name, rng)
        learner = LearnerModel(
            phases.predictions[0], model.lapse, model.utility, social.get_sample_means(protocol)
        )
        own_log_alpha = Posterior.fit(model, phases.decisions[0]).mean[0]
        rows.append(
            (
                own_log_alpha,
                SamplingEngine(learner, rng).fit("exact").estimate[0],
                true_values["other_log_alpha"],
            )
        )
    groups = [rng.choice(rows, GROUP_SIZE, replace=False).T for _ in range(STUDY_COUNT)]
    positive_rate = np.mean([estimate_false_consensus(*group).positive for group in groups])
    correlation_rate = np.mean(
        [pearsonr(*g[:2], alternative="greater").pvalue < SIGNIFICANCE_LEVEL for g in groups]
    )
    return [
        f"{name} ({'with' if ALIGNMENT_MODELS[name].false_consensus else 'none'})",
        positive_rate,
        correlation_rate,
    ]


def main(pool_size=1500):
    rng = np.random.default_rng(2)
    print_table(
        [
            "population",
            "Others",
            "null, 56",
            "null, 200",
            f"power at {INFLUENCE_WEIGHT}, 56",
            "mean weight",
        ],
        [
            row
            for population in POPULATIONS
            for row in measure_influence_rates(population, pool_size, rng)
        ],
    )
    print_table(
        ["false consensus", "test positive, 56", "Pearson correlation positive"],
        [
            measure_consensus_rates("m1", pool_size * 2 // 3, rng),
            measure_consensus_rates("m2", pool_size // 4, rng),
        ],
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
