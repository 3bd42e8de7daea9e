"""Accuracy of offers and posteriors against brute force: python -m benchmarks.accuracy

Participants are sampled from each cost type's default prior and answer 40 trials.
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np

from tests.support import oracle, simulated_sessions


def compare_with_oracle(protocol, theta, rng, trial_stride=1):
    """Return a row per checked trial: the selected offer's fraction of the maximum gain, the
    error of the mean in SDs, and the relative error of the SD."""
    block = protocol.study.blocks[0]
    nodes, reach, min_mass = ((300, 61), 6, 1e-13) if len(theta) == 2 else ((200, 51, 31), 5, 1e-9)
    reference, rows = oracle.Oracle(block.compiled.model, theta[0], nodes, reach), []
    for before, chose_low, after in simulated_sessions.iterate_steps(
        protocol, simulated_sessions.build_softmax_chooser(block, theta, rng)
    ):
        *previous_indices, selected_index = before.cursor.history.shown
        if is_checked := before.trial.index % trial_stride == 0:
            gains = reference.compute_gains(
                block.compiled.offers.table, block.selection, block.compiled.rule.weights, min_mass
            )
            gains[previous_indices] = 0
        reference.apply_choice(before.trial.offer, chose_low)
        if is_checked:
            mean_error = np.abs(
                (after.posterior.mean - reference.compute_mean()) / reference.compute_sd()
            ).max()
            rows.append(
                (
                    gains[selected_index] / gains.max(),
                    mean_error,
                    np.abs(after.posterior.sd / reference.compute_sd() - 1).max(),
                )
            )
    return np.array(rows)


def measure_coverage(protocol, participant_count, rng):
    """Return the coverage of the 95% intervals of `log_alpha` and `log_beta`: first the quantile
    intervals, then mean +- 1.96 SD."""
    block, covered = protocol.study.blocks[0], []
    for theta in block.compiled.model.prior.sample(rng, participant_count):
        *_, (_, _, final_session) = simulated_sessions.iterate_steps(
            protocol, simulated_sessions.build_softmax_chooser(block, theta, rng)
        )
        lower, upper = final_session.posterior.compute_quantiles(np.array([0.025, 0.975])).T
        within_normal_interval = (
            np.abs(final_session.posterior.mean - theta) < 1.96 * final_session.posterior.sd
        )
        covered.append([*((lower < theta) & (theta < upper)), *within_normal_interval])
    return np.mean(covered, axis=0)


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    for cost_type in ("delay", "effort", "risk"):
        protocol = simulated_sessions.compile_study({"cost_type": cost_type})
        thetas = protocol.study.blocks[0].compiled.model.prior.sample(rng, 12)
        gain, mean, sd = np.vstack(
            [compare_with_oracle(protocol, theta, rng) for theta in thetas]
        ).T
        print(
            f"{cost_type}: {len(gain)} offers had {gain.mean():.3%} of the best gain, and at least "
            f"{gain.min():.1%}; means within {mean.max():.3f} SD, SDs within {sd.max():.1%}; "
            f"coverage {measure_coverage(protocol, 1000, rng)}"
        )
