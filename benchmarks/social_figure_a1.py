"""Devaine and Daunizeau's Figure A1: change of own value against mismatch with the Other.

128 participants under m4 are each paired with 128 Others. The paper states neither its parameters
nor its offers, so the parameters are Table A3's prior means, and the offers are those of the
default Prediction phase.

python -m benchmarks.social_figure_a1 [FIGURE.html]
"""

import sys

import numpy as np

from benchmarks import social_participants as social
from benchmarks.formatting import print_table
from tradeoff.models.alignment import ALIGNMENT_MODELS
from tradeoff.models.social.learner import Learner

GRID_SIZE = 128
BIN_COUNT = 20


def simulate_other(protocol, log_alpha, rng):
    """Return the choices and `log_alpha` of the `same` Other of a participant with high `beta`."""
    model = social.get_model(protocol)
    theta = [log_alpha, model.prior.mean[1] + 2]
    return social.run_prediction_phase(
        social.run_decision_phase(social.start_session(protocol, rng), model, theta, rng)[0]
    )[1:]


def simulate_pairs(cost_type, rng):
    """Return the mismatch and change of every pair, over `other_log_alpha_range`."""
    protocol = social.build_protocol(cost_type, ["same"])
    variant, sample_means = ALIGNMENT_MODELS["m4"], social.get_sample_means(protocol)
    own_log_alpha = np.linspace(*protocol.study.blocks[0].other_log_alpha_range, GRID_SIZE)
    parameters = {
        key: np.full(GRID_SIZE, mean) for key, mean in variant.get_prior_means(sample_means).items()
    }
    pairs = []
    for log_alpha in own_log_alpha:
        choices, other = simulate_other(protocol, log_alpha, rng)
        learner = Learner.from_observed_choices(
            choices, social.get_model(protocol).utility, sample_means.log_alpha
        )
        pairs.append(
            (
                other - own_log_alpha,
                variant.run_prediction_phase(learner, parameters, own_log_alpha).log_alpha_after
                - own_log_alpha,
            )
        )
    return np.hstack(pairs)


def summarize_bins(mismatch, change):
    """Return each bin's mean mismatch, and the mean and SD of its change."""
    edges = np.linspace(mismatch.min(), mismatch.max(), BIN_COUNT + 1)[1:-1]
    bins = [np.digitize(mismatch, edges) == index for index in range(BIN_COUNT)]
    return np.array([(mismatch[b].mean(), change[b].mean(), change[b].std()) for b in bins]).T


def write_figure(results, path):
    from plotly.subplots import make_subplots

    figure = make_subplots(
        len(results), 3, row_titles=list(results), x_title="Mismatch", y_title="Change"
    )
    for row, (mismatch, change) in enumerate(results.values(), start=1):
        x, y, sd = summarize_bins(mismatch, change)
        figure.add_scattergl(x=mismatch, y=change, mode="markers", marker_size=2, row=row, col=1)
        figure.add_histogram2d(x=mismatch, y=change, showscale=False, row=row, col=2)
        figure.add_scatter(x=x, y=y, error_y={"array": sd}, row=row, col=3)
    figure.update_layout(showlegend=False).write_html(path)


def main(path=None):
    rng = np.random.default_rng(3)
    results = {cost_type: simulate_pairs(cost_type, rng) for cost_type in social.COST_TYPES}
    rows = []
    for cost_type, (mismatch, change) in results.items():
        x, y, _ = summarize_bins(mismatch, change)
        print(cost_type, *(f"{a:.1f}:{b:.2f}" for a, b in zip(x, y, strict=True)), end="\n\n")
        slope = np.polyfit(
            x[BIN_COUNT // 2 - 3 : BIN_COUNT // 2 + 3],
            y[BIN_COUNT // 2 - 3 : BIN_COUNT // 2 + 3],
            1,
        )[0]
        for side, attraction in (
            ("lower", -y[: BIN_COUNT // 2][::-1]),
            ("higher", y[BIN_COUNT // 2 :]),
        ):
            is_inverted_u = "yes" if attraction[-1] < 0.9 * attraction.max() else "no"
            rows.append([cost_type, side, slope, attraction.max(), attraction[-1], is_inverted_u])
    headers = ["cost", "Other", "central slope", "max attraction", "last bin", "inverted U"]
    print_table(headers, rows)
    if path:
        write_figure(results, path)


if __name__ == "__main__":
    main(*sys.argv[1:])
