"""The prior that is learned from a study's earlier participants."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import oracle, simulated_sessions
from tradeoff.analysis.choice.population_prior import learn_population
from tradeoff.design.session.population_prior_schedule import (
    MAX_TRAINING_PARTICIPANTS,
    MIN_TRAINING_PARTICIPANTS,
    is_refresh_due,
    list_learning_blocks,
)
from tradeoff.design.session.state import Session
from tradeoff.design.trial import TrialAnswer
from tradeoff.models.choice.offers import Choices
from tradeoff.models.choice.priors import POPULATION_PRIOR_TRIAL_COUNT
from tradeoff.models.inference.posterior import Posterior

PROTOCOL = simulated_sessions.compile_study({"cost_type": "delay", "trials": 6})
BLOCK = PROTOCOL.study.blocks[0]
MEAN, SD = np.array([-2.5, -2.0]), np.array([0.8, 0.4])


def sample_choices(participant_count, rng):
    participant_choices = []
    for theta in rng.normal(MEAN, SD, (participant_count, 2)):
        offers = BLOCK.compiled.offers[rng.choice(len(BLOCK.compiled.offers), 60)]
        p_low = oracle.compute_p_low("hyperbolic", offers.table, *theta, BLOCK.lapse)
        participant_choices.append(Choices(offers, rng.random(60) < p_low))
    return participant_choices


def test_a_large_sample_recovers_the_population():
    prior = learn_population(BLOCK.compiled.model, sample_choices(150, np.random.default_rng(0)))
    assert prior.mean == pytest.approx(MEAN, abs=0.2)
    assert prior.sd == pytest.approx(SD, abs=0.17)
    assert prior.declared == BLOCK.compiled.model.prior


def test_a_small_sample_gives_a_prior_that_covers_new_participants():
    rng, coverages = np.random.default_rng(1), []
    for _ in range(20):
        prior = learn_population(
            BLOCK.compiled.model, sample_choices(MIN_TRAINING_PARTICIPANTS, rng)
        )
        new_theta = rng.normal(MEAN, SD, (500, 2))
        coverages.append((np.abs(new_theta - prior.mean) < 1.96 * np.array(prior.sd)).mean(axis=0))
    assert np.mean(coverages, axis=0).min() > 0.93


def test_participants_without_answers_are_not_counted():
    participant_choices = sample_choices(MIN_TRAINING_PARTICIPANTS, np.random.default_rng(2))
    assert learn_population(BLOCK.compiled.model, []) is None
    assert (
        learn_population(
            BLOCK.compiled.model, [*participant_choices[1:], participant_choices[0][:0]]
        )
        is None
    )


@settings(derandomize=True, max_examples=12, deadline=None)
@given(
    trials=st.integers(1, 50),
    threshold=st.sampled_from([-30, -7, -4, 0, 30]),
    flip_probability=st.sampled_from([0, 0.5, 1]),
)
def test_identical_participants_give_a_prior_that_the_grid_resolves(
    trials, threshold, flip_probability
):
    rng = np.random.default_rng(trials)
    offers = BLOCK.compiled.offers[rng.choice(len(BLOCK.compiled.offers), trials)]
    chose_low = (oracle.compute_value_difference("hyperbolic", offers.table, threshold) > 0) ^ (
        rng.random(trials) < flip_probability
    )
    prior = learn_population(BLOCK.compiled.model, [Choices(offers, chose_low)] * 25)
    # With no choices, the evidence is the prior's integral over the grid.
    integral = np.exp(Posterior.from_prior(BLOCK.compiled.model).replace_prior(prior).log_evidence)
    assert integral == pytest.approx(1, abs=0.1)
    session = Session.start(PROTOCOL.build_plan(PROTOCOL.cells[0], 0, {"delay": prior}))
    while session.trial:
        session, estimate = session.apply_answer(
            TrialAnswer("low" if rng.random() < 0.5 else "high")
        )
    assert np.isfinite(estimate.mean).all()


def test_refreshes_start_early_and_continue_at_bounded_intervals():
    counts = [0]
    for finished_count in range(2001):
        if is_refresh_due(finished_count, counts[-1]):
            counts.append(finished_count)
    assert counts[1] == MIN_TRAINING_PARTICIPANTS
    assert len(counts) < 40
    assert np.diff([*counts, 2000]).max() <= MAX_TRAINING_PARTICIPANTS / 2


def test_excluding_many_participants_triggers_a_refresh():
    assert is_refresh_due(30, 60)
    assert not is_refresh_due(59, 60)


def test_only_blocks_whose_rule_uses_a_population_prior_learn_one():
    def build_block(name, **fields):
        return {"cost_type": "delay", "name": name, "learn_prior": True} | fields

    study = simulated_sessions.compile_study(
        build_block("default"),
        build_block("off", learn_prior=False),
        build_block("random", selection="random"),
        build_block("varied", selection="random"),
        conditions=[{"name": "a", "blocks": {"varied": {"selection": "mutual_information"}}}],
    ).study
    assert [block.label for block in list_learning_blocks(study)] == ["default", "varied"]


def test_a_population_prior_affects_only_the_first_offers():
    prior = learn_population(BLOCK.compiled.model, sample_choices(30, np.random.default_rng(3)))
    protocol = simulated_sessions.compile_study(
        {"cost_type": "delay", "trials": POPULATION_PRIOR_TRIAL_COUNT + 6}
    )
    session, offer_differs = (
        Session.start(protocol.build_plan(protocol.cells[0], 0, {"delay": prior})),
        [],
    )
    default_plan = protocol.build_plan(protocol.cells[0], 0)
    while session.trial:
        answer = TrialAnswer(
            "low"
            if oracle.compute_value_difference("hyperbolic", session.trial.offer, -2) > 0
            else "high"
        )
        default_session, default_estimate = replace(session, plan=default_plan).apply_answer(answer)
        session, estimate = session.apply_answer(answer)
        assert estimate == default_estimate
        offer_differs.append(session.trial != default_session.trial)
    assert sum(offer_differs[: POPULATION_PRIOR_TRIAL_COUNT - 1]) > POPULATION_PRIOR_TRIAL_COUNT / 2
    assert not any(offer_differs[POPULATION_PRIOR_TRIAL_COUNT - 1 :])
