"""The Other, the phases of a session, counterbalancing and the bonus."""

from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.other import measure_other, simulate_prediction_phase
from tests.support import oracle, simulated_sessions
from tradeoff.design.seeded_random import SeededRandom
from tradeoff.design.session.bonus import compute_payout
from tradeoff.design.session.counterbalance import build_williams_square
from tradeoff.design.session.state import Session
from tradeoff.design.trial import TrialAnswer

ALIGNMENT = {"kind": "alignment", "cost_type": "delay"}


def group_by_phase(trials):
    names = dict.fromkeys(trial.phase for trial in trials)
    return {name: [trial for trial in trials if trial.phase == name] for name in names}


def choose_deterministically(offer):
    return oracle.compute_p_low("hyperbolic", offer, -5, 0, 0) > 0.5


@pytest.mark.parametrize(
    ("cost_type", "kind"), [("delay", "same"), ("effort", "different"), ("risk", "noisy")]
)
def test_the_other_chooses_low_half_the_time_and_is_recoverable_and_unpredictable(cost_type, kind):
    statistics = measure_other(cost_type, kind, 60)
    assert (statistics["lows"], statistics["repeats"]) == ({20}, 0)
    assert abs(statistics["bias"]) < 0.1
    assert statistics["log_beta"] == pytest.approx(-1.5 if kind == "noisy" else 0, abs=0.25)
    assert statistics["guesser"] < 0.62


def test_given_the_offer_the_other_follows_the_softmax():
    protocol = simulated_sessions.compile_study(ALIGNMENT | {"other": "same"})
    phase = protocol.build_plan(protocol.cells[0], 0).phases[1]
    shown = [trial for seed in range(100) for trial in simulate_prediction_phase(phase, -4, seed)]
    p = np.array(
        [oracle.compute_p_low("hyperbolic", trial["offer"], -4, np.log(0.2), 0) for trial in shown]
    )
    low = np.array([trial["other_choice"] == "low" for trial in shown])
    for mask in (p < 0.2, (p > 0.2) & (p < 0.5), (p > 0.5) & (p < 0.8), p > 0.8):
        standard_error = np.sqrt((p * (1 - p))[mask].sum()) / mask.sum()
        assert low[mask].mean() == pytest.approx(p[mask].mean(), abs=3 * standard_error)


@pytest.mark.parametrize("other", ["same", "different", "noisy"])
@pytest.mark.parametrize("constant_choice", [True, False, None])
@pytest.mark.parametrize("is_small_grid", [False, True])
def test_a_participant_outside_the_measurable_range_gets_a_valid_phase(
    other, constant_choice, is_small_grid
):
    offers = {
        "reward_low": [10, 30, 50, 70, 90],
        "cost_low": [0, 7],
        "reward_high": 100,
        "cost_high": [14, 30, 90, 180, 365],
    }
    protocol = simulated_sessions.compile_study(
        ALIGNMENT | {"other": other, "offers": offers if is_small_grid else None}
    )
    shown = group_by_phase(simulated_sessions.simulate_trials(protocol, lambda _: constant_choice))[
        "prediction1"
    ]
    assert Counter(trial.other_choice for trial in shown) == {"low": 20, "high": 20}
    assert is_small_grid or len({trial.offer for trial in shown}) == 40


def test_each_other_derives_from_decision_1_whose_offers_are_repeated_shuffled():
    others = ["same", "different", {"kind": "different", "direction": "lower", "distance": 0.5}]
    protocol = simulated_sessions.compile_study(ALIGNMENT | {"other": others, "trials": 20})
    steps = list(simulated_sessions.iterate_steps(protocol, choose_deterministically))
    phases = group_by_phase([before.trial for before, _, _ in steps])
    assert " ".join(phases) == (
        "decision1 prediction1 decision2 prediction2 decision3 prediction3 decision4"
    )
    log_alpha = steps[19][0].apply_answer(TrialAnswer("low" if steps[19][1] else "high"))[1].mean[0]
    sd = 2.7504
    other_log_alphas = [phases[f"prediction{number}"][0].other_log_alpha for number in (1, 2, 3)]
    assert other_log_alphas == pytest.approx(
        [log_alpha, log_alpha + sd, log_alpha - sd / 2], abs=1e-3
    )
    first, second = ([trial.offer for trial in phases[name]] for name in ("decision1", "decision2"))
    assert first != second
    assert sorted(first) == sorted(second)


def test_later_phases_can_restart_adaptation_from_the_prior():
    protocol = simulated_sessions.compile_study(
        ALIGNMENT | {"later_offers": "adaptive", "trials": 10}
    )
    phases = group_by_phase(simulated_sessions.simulate_trials(protocol, choose_deterministically))
    assert [trial.offer for trial in phases["decision1"]] == [
        trial.offer for trial in phases["decision2"]
    ]


@settings(max_examples=40)
@given(
    seed=st.integers(0, 2**63 - 1),
    selection=st.sampled_from(["a_optimal", "random", "fixed"]),
    later_offers=st.sampled_from(["repeated", "adaptive"]),
    stop=st.sampled_from([None, {"sd": 0.9, "min_trials": 4}]),
    catch_count=st.integers(0, 3),
)
def test_one_trial_is_paid_and_no_answer_can_change_its_offer(
    seed, selection, later_offers, stop, catch_count
):
    block = {"trials": 8, "selection": selection, "stop": stop, "catch_trials": catch_count}
    protocol = simulated_sessions.compile_study(
        ALIGNMENT | block | {"later_offers": later_offers},
        block | {"cost_type": "risk"},
        bonus={"cap": 5},
    )
    paid = set()
    for chooser in (lambda _: True, lambda _: False, lambda _: None):
        trials = simulated_sessions.simulate_trials(protocol, chooser, seed)
        (trial,) = [trial for trial in trials if trial.paid]
        paid.add((trial.block, trial.phase, trial.offer))
        assert sum(trial.catch for trial in trials) == 3 * catch_count
        regular_trials = [
            (trial.block, trial.phase, trial.offer) for trial in trials if not trial.catch
        ]
        assert len(regular_trials) == len(set(regular_trials))
    assert len(paid) == 1


def test_a_gamble_pays_with_its_stated_probability():
    offer = {"reward_low": 10, "cost_low": 0, "reward_high": 90, "cost_high": 0.7}
    bonus = {"rate": 0.1, "cap": 9, "trials": 1}
    protocol = simulated_sessions.compile_study(
        {"cost_type": "risk", "offers": [offer]}, bonus=bonus
    )
    payout_counts = Counter()
    for seed in range(1000):
        plan = protocol.build_plan(protocol.cells[0], seed)
        trial = Session.start(plan).trial
        for choice in ("low", "high", None):
            payout_counts[
                choice, compute_payout(protocol.study, plan, trial, choice).thousandths
            ] += 1
    assert (
        payout_counts["low", 1000]
        == payout_counts[None, 0]
        == payout_counts["high", 0] + payout_counts["high", 9000]
        == 1000
    )
    assert payout_counts["high", 9000] == pytest.approx(300, abs=45)


def test_a_phase_stops_at_the_target_precision_within_its_bounds():
    protocol = simulated_sessions.compile_study(
        {"cost_type": "delay", "stop": {"sd": 0.3, "min_trials": 8}}
    )
    sds = [
        after.posterior.sd[0]
        for _, _, after in simulated_sessions.iterate_steps(protocol, choose_deterministically)
    ]
    assert 8 <= len(sds) < 40
    assert sds[-1] <= 0.3 < min(sds[7:-1], default=1)
    assert len(simulated_sessions.simulate_trials(protocol, lambda _: None)) == 40


@pytest.mark.parametrize("size", range(1, 7))
def test_counterbalanced_orders_balance_positions_and_neighbours(size):
    rows = build_williams_square(size)
    positions = Counter(pair for row in rows for pair in enumerate(row))
    neighbours = Counter(pair for row in rows for pair in pairwise(row))
    assert (len(positions), len(set(positions.values()))) == (size**2, 1)
    assert len(neighbours) == size * (size - 1)
    assert len(set(neighbours.values())) <= 1


def test_shuffles_are_uniform_and_never_change():
    counts = Counter(tuple(SeededRandom(seed).draw_permutation("x", 3)) for seed in range(6000))
    assert len(counts) == 6
    assert all(abs(count - 1000) < 110 for count in counts.values())
    # The first eight bytes of SHAKE128("1/x"). Stored seeds must keep producing the same offers.
    assert (
        SeededRandom(1).draw_uniform("x")
        == (int.from_bytes(bytes.fromhex("4112c39d611b1c9f"), "little") >> 11) / 2**53
    )


def test_items_are_stratified_by_rating_type():
    items = [f"item {number}" for number in range(64)]
    protocol = simulated_sessions.compile_study({"kind": "items", "items": items, "trials": 32})
    session, trials = Session.start(protocol.build_plan(protocol.cells[0], 3)), []
    while trial := session.trial:
        number = int(trial.item.split()[1])
        # One item of each type, and all remaining items of one type.
        ratings = (
            {"taste": 1 + number % 4, "health": 1 + number // 4}
            if number < 16
            else {"taste": 4, "health": 1}
        )
        assert trial.ratings in (None, ratings)
        trials.append(trial)
        session, _ = session.apply_answer(
            TrialAnswer(rating=ratings[trial.attribute]) if trial.attribute else TrialAnswer("no")
        )
    phases = group_by_phase(trials)
    assert len(phases["rating"]) == 128
    for recipient in ("self", "similar", "dissimilar"):
        types = Counter(tuple(trial.ratings.values()) for trial in phases[recipient])
        assert list(types.values()) == [2] * 16
