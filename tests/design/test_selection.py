"""The offer selection rules."""

import numpy as np
import pytest

from benchmarks.accuracy import compare_with_oracle, measure_coverage
from tests.support import oracle, simulated_sessions
from tradeoff.design.study import offer_grids
from tradeoff.models.choice.offers import OFFER_FIELDS, Choices
from tradeoff.models.inference.grid_engine import GridEngine

COST_TYPES = ["delay", "effort", "risk"]


@pytest.mark.parametrize(
    "block",
    [
        *({"cost_type": cost_type} for cost_type in COST_TYPES),
        {"cost_type": "delay", "weights": {"log_beta": 0}},
        {"cost_type": "risk", "selection": "mutual_information"},
        {"cost_type": "effort", "lapse": 0},
    ],
    ids=str,
)
def test_the_selected_offers_gain_matches_brute_force(block):
    protocol, rng = simulated_sessions.compile_study(block), np.random.default_rng(1)
    prior = protocol.study.blocks[0].compiled.model.prior
    thetas = np.array(prior.mean) + np.array(prior.sd) * [[0.6, 0], [-1, 2]]
    gain_ratios = np.concatenate(
        [compare_with_oracle(protocol, theta, rng, 5)[:, 0] for theta in thetas]
    )
    assert gain_ratios.mean() > 0.995
    assert gain_ratios.min() > 0.95


def test_intervals_cover_participants_drawn_from_the_prior():
    protocol = simulated_sessions.compile_study({"cost_type": "delay", "trials": 12})
    covered = measure_coverage(protocol, 1000, np.random.default_rng(0))[:2]
    assert ((covered > 0.93) & (covered < 0.97)).all()


def test_laplace_selects_the_offer_that_minimizes_the_updated_trace():
    protocol = simulated_sessions.compile_study(
        {"cost_type": "delay", "selection": "laplace", "lapse": 0}
    )
    block, answers = protocol.study.blocks[0], []
    chooser = simulated_sessions.build_softmax_chooser(block, (-4, -1), np.random.default_rng(0))
    r_low, _, r_high, delay = block.compiled.offers.table
    for before, low, _ in simulated_sessions.iterate_steps(protocol, chooser):
        *earlier_indices, chosen = before.cursor.history.shown
        fit = GridEngine(
            before.posterior,
            Choices(block.compiled.offers[earlier_indices], np.array(answers, bool)),
        ).find_posterior_mode()
        alpha, beta = np.exp(fit.theta)
        logit = beta * (r_low - r_high / (1 + alpha * delay))
        gradient = np.array([beta * r_high * alpha * delay / (1 + alpha * delay) ** 2, logit]).T
        p = oracle.compute_p_low("hyperbolic", block.compiled.offers.table, *fit.theta, 0)
        information = (p * (1 - p))[:, None, None] * gradient[:, :, None] * gradient[:, None, :]
        traces = np.linalg.inv(np.linalg.inv(fit.covariance) + information).trace(axis1=1, axis2=2)
        traces[earlier_indices] = np.inf
        assert traces[chosen] == pytest.approx(traces.min(), rel=1e-4)
        answers.append(low)


@pytest.mark.parametrize(
    ("cost_type", "utility", "reward", "cost"),
    [
        *((cost_type, None, 100, 1) for cost_type in COST_TYPES),
        ("delay", None, 1, 7),
        ("delay", "exponential", 0.01, 1 / 7),
        ("effort", None, 1, 50),
        ("risk", "cara", 100, 1),
    ],
)
def test_selection_is_invariant_to_units(cost_type, utility, reward, cost):
    def get_shown_indices(scales, seed):
        lists = offer_grids.get_default_value_lists(cost_type, 100)
        offers = {
            field: [value * scale for value in lists[field]]
            for field, scale in zip(OFFER_FIELDS, scales, strict=True)
        }
        protocol = simulated_sessions.compile_study(
            {"cost_type": cost_type, "utility": utility, "offers": offers}
        )
        rng = np.random.default_rng(seed)
        *_, (_, _, session) = simulated_sessions.iterate_steps(
            protocol, lambda offer: offer[0] / offer[2] > rng.normal(0.6, 0.1)
        )
        return session.cursor.history.shown

    for seed in range(4):
        assert get_shown_indices((reward, cost) * 2, seed) == get_shown_indices((1, 1) * 2, seed)


@pytest.mark.parametrize("rule", ["a_optimal", "laplace", "mutual_information", "random", "fixed"])
def test_no_offer_is_shown_twice_even_when_all_are_needed(rule):
    offers = {
        "reward_low": [20, 50, 80],
        "cost_low": [0, 7],
        "reward_high": [70, 100],
        "cost_high": [7, 90],
    }
    protocol = simulated_sessions.compile_study(
        {"cost_type": "delay", "offers": offers, "selection": rule}
    )
    shown = [trial.offer for trial in simulated_sessions.simulate_trials(protocol, lambda _: True)]
    assert len(shown) == len(set(shown)) == 15
    assert all(r_low < r_high and c_low < c_high for r_low, c_low, r_high, c_high in shown)
    assert (shown == sorted(shown)) == (rule == "fixed")


def test_random_offers_follow_the_seed():
    protocol = simulated_sessions.compile_study({"cost_type": "delay", "selection": "random"})
    first, repeated, other = (
        simulated_sessions.simulate_trials(protocol, lambda _: True, seed) for seed in (1, 1, 2)
    )
    assert first == repeated
    assert len({trial.offer for trial in first} & {trial.offer for trial in other}) < 8
    assert 10 < sum(trial.low_side == "left" for trial in first) < 30
