"""`Experiment` in memory: asking, telling, predicting, misuse and display."""

import json

import numpy as np
import pytest
from scipy.stats import norm

import tradeoff
from tests.support import oracle
from tests.support.api_studies import EFFORT, ITEMS, OFFER, answer_trials, build_study
from tradeoff import Experiment, InputError, StateError

CONDITIONS = [{"name": "a"}, {"name": "b", "blocks": {"delay": {"selection": "fixed"}}}]


def test_ask_is_idempotent_even_if_the_trial_is_mutated():
    experiment = Experiment(build_study(), seed=1)
    expected = dict(experiment.ask().offer)
    experiment.ask().offer["reward_low"] = -1
    assert experiment.ask().offer == expected


def test_a_study_file_and_a_dict_give_the_same_session(tmp_path):
    path = tmp_path / "study.json"
    path.write_text(json.dumps(build_study()))
    sources = (build_study(), path, str(path), tradeoff.load_study(path))
    first, *others = (answer_trials(Experiment(source, seed=3)).to_frame() for source in sources)
    assert all(first.equals(other) for other in others)


def test_condition_and_block_order_can_be_chosen():
    study = build_study({}, {"cost_type": "risk"}, conditions=CONDITIONS, order="counterbalanced")
    for seed in range(6):
        experiment = Experiment(study, seed=seed, condition="b", block_order=["risk", "delay"])
        assert (experiment.condition, experiment.ask().block) == ("b", "risk")


def test_numpy_scalars_are_accepted():
    experiment = Experiment(build_study(ITEMS), seed=np.int64(1))
    experiment.ask()
    experiment.tell(rating=np.int64(2), rt_ms=np.float32(512))
    assert experiment.to_frame("ratings")["rating", "rt_ms"].row(0) == (2, 512)


@pytest.mark.parametrize(
    ("arguments", "field"),
    [
        ({"study": "missing.toml"}, "study"),
        ({"study": 5}, "study"),
        ({"seed": -1}, "seed"),
        ({"seed": 1.5}, "seed"),
        ({"participant": ""}, "participant"),
        ({"condition": "c"}, "condition"),
        ({"block_order": ["risk"]}, "block_order"),
        ({"block_order": "delay"}, "block_order"),
        ({"path": 3}, "path"),
    ],
)
def test_an_invalid_argument_is_named(arguments, field):
    with pytest.raises(InputError, match=field) as raised:
        Experiment(**{"study": build_study(conditions=CONDITIONS)} | arguments)
    assert raised.value.field == field


@pytest.mark.parametrize(
    ("arguments", "field"),
    [
        ({}, "choice"),
        ({"choice": "left"}, "choice"),
        ({"choice": "yes"}, "choice"),
        ({"choice": 1}, "choice"),
        ({"rating": 2}, "rating"),
        ({"choice": "low", "rt_ms": -1}, "rt_ms"),
        ({"choice": "low", "rt_ms": float("nan")}, "rt_ms"),
    ],
)
def test_an_invalid_answer_leaves_the_trial_pending(arguments, field):
    experiment = Experiment(build_study(), seed=1)
    trial = experiment.ask()
    with pytest.raises(InputError, match=field) as raised:
        experiment.tell(**arguments)
    assert (raised.value.field, experiment.ask()) == (field, trial)


def test_a_second_tell_does_not_answer_an_unseen_trial():
    experiment = Experiment(build_study(), seed=1)
    experiment.ask()
    experiment.tell("low")
    with pytest.raises(StateError, match="before ask"):
        experiment.tell("low")


def test_tell_after_the_last_trial_raises():
    with pytest.raises(StateError, match="after the last trial"):
        answer_trials(Experiment(build_study())).tell("low")


def choose_high(experiment):
    while experiment.ask():
        experiment.tell("high")
    return experiment


@pytest.mark.parametrize("reached", [True, False])
def test_the_bonus_needs_the_report_of_the_paid_effort(reached):
    experiment = choose_high(Experiment(build_study(EFFORT, bonus={"cap": 2}), seed=1))
    index = experiment.to_frame()["paid"].arg_max()
    with pytest.raises(StateError, match=f"index={index}"):
        experiment.get_bonus()
    experiment.report_effort(20, reached=reached, index=index)
    assert experiment.get_bonus().amount == (2 if reached else 0)


def test_an_effort_cannot_be_reported_twice():
    experiment = choose_high(Experiment(build_study(EFFORT | {"effort": {"performed": 1}})))
    experiment.report_effort(3, reached=False)
    with pytest.raises(StateError, match="already reported"):
        experiment.report_effort(30, reached=True)


def test_an_effort_that_is_not_due_is_refused():
    with pytest.raises(StateError, match="no effort is due"):
        answer_trials(Experiment(build_study())).report_effort(3, reached=True)


def test_the_bonus_is_unavailable_before_the_end():
    with pytest.raises(StateError, match="pending"):
        Experiment(build_study(bonus={"cap": 2})).get_bonus()


@pytest.mark.parametrize("trial_count", [0, 4, 10])
@pytest.mark.parametrize("population_sd", [None, 0.05, 0.8])
def test_predict_matches_numerical_integration(trial_count, population_sd):
    prior = {"log_alpha": {"mean": -4, "sd": 2}, "log_beta": {"mean": -1.5, "sd": 1}}
    population = {"log_alpha": {"mean": -3, "sd": population_sd}} if population_sd else {}
    block = {"trials": 12, "catch_trials": 1, "prior": prior, "population": population}
    experiment = answer_trials(Experiment(build_study(block), seed=2), trial_count)
    offers = [OFFER | {"reward_low": reward} for reward in (20, 41, 50, 77, 120)]

    log_alpha, log_beta = np.linspace(-14, 6, 2001)[:, None], np.linspace(-7, 4, 89)
    density = norm.pdf(log_alpha, -4, 2)
    if population_sd:
        density = 0.02 * density + 0.98 * norm.pdf(log_alpha, -3, population_sd)
    mass = density * norm.pdf(log_beta, -1.5, 1)
    for row in experiment.to_frame().filter(catch=0).drop_nulls("choice").to_dicts():
        p_low = oracle.compute_p_low(
            "hyperbolic", [row[key] for key in OFFER], log_alpha, log_beta, 0.02
        )
        mass = mass * (p_low if row["choice"] == "low" else 1 - p_low)
    expected = [
        np.average(
            oracle.compute_p_low("hyperbolic", [*o.values()], log_alpha, log_beta, 0.02),
            weights=mass,
        )
        for o in offers
    ]
    assert experiment.predict(offers) == pytest.approx(expected, abs=0.01)


def test_predict_averages_rivals_by_their_probabilities():
    def run_experiment(**keys):
        offers = [OFFER | {"reward_low": 20 + 9 * n, "cost_high": 200 - 25 * n} for n in range(8)]
        block = {"selection": "fixed", "offers": offers, **keys}
        return answer_trials(Experiment(build_study(block), seed=1))

    both = run_experiment(rivals=["exponential"])
    prior = both.study.blocks[0].compiled.models[1].prior
    moments = zip(("log_alpha", "log_beta"), prior.mean, prior.sd, strict=True)
    rival = run_experiment(
        utility="exponential", prior={n: {"mean": m, "sd": sd} for n, m, sd in moments}
    )
    weights = list(both.get_estimates()[0]["models"].values())
    expected = np.dot(weights, [run_experiment().predict([OFFER]), rival.predict([OFFER])])
    assert both.predict([OFFER]) == pytest.approx(expected, abs=1e-3)


def test_predict_defaults_to_the_latest_answered_decision_phase():
    experiment = Experiment(build_study({"kind": "alignment", "trials": 4}), seed=1)
    while trial := experiment.ask():
        experiment.tell("low" if trial.phase == "decision2" else "high")
    assert experiment.predict([OFFER], phase="decision1") < 0.5 < experiment.predict([OFFER])


@pytest.mark.parametrize(
    ("arguments", "field"),
    [
        ({"offers": OFFER}, "offers"),
        ({"offers": [(1, 0, 2, 0.5)]}, "offers.0"),
        ({"offers": [{"reward_low": 1}]}, "offers.0.cost_low"),
        ({"offers": [OFFER]}, "offers.0.cost_high"),
        ({"offers": [], "block": "delay"}, "block"),
        ({"offers": [], "phase": "decision2"}, "phase"),
    ],
)
def test_predict_names_an_invalid_argument(arguments, field):
    with pytest.raises(InputError) as raised:
        Experiment(build_study({"cost_type": "risk"})).predict(**arguments)
    assert raised.value.field == field


@pytest.fixture(scope="module")
def result():
    experiment = answer_trials(Experiment(build_study({"trials": 12}), participant="<b>&"))
    return tradeoff.fit("choice", experiment.to_frame())


def test_a_fit_of_the_frame_gives_the_live_estimate():
    experiment = answer_trials(Experiment(build_study({"trials": 12}), seed=1))
    fitted = tradeoff.fit("choice", experiment.to_frame(), models=["hyperbolic"]).participants
    expected = experiment.get_estimates()[0]["log_alpha"]["mean"]
    assert fitted["log_alpha"].item() == pytest.approx(expected, abs=0.01)


def test_notebook_output_escapes_text(result):
    experiment = Experiment(build_study(title="<b>&"), participant="<b>&")
    for html in (result._repr_html_(), experiment._repr_html_()):
        assert "&lt;b&gt;&amp;" in html
        assert "<b>" not in html


def test_a_result_converts_to_pandas(result):
    frame = result.to_pandas()
    assert list(frame.columns) == result.participants.columns
    assert frame["log_alpha"].tolist() == result.participants["log_alpha"].to_list()


def test_missed_trials_are_missing_values_in_pandas():
    frame = answer_trials(Experiment(build_study())).to_pandas()
    assert frame["choice"].isna().tolist() == [False] * 5 + [True]


def test_simulate_takes_a_dict():
    assert tradeoff.simulate(build_study(), participants=2, compared=0).trials.height == 12
