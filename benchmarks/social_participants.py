"""Simulated participants who complete the real three-phase protocol, for the social benchmarks."""

import numpy as np
import polars as pl

from tradeoff.design.session.plan import CompiledStudy
from tradeoff.design.session.state import Session
from tradeoff.design.study.study import Study
from tradeoff.design.trial import TrialAnswer
from tradeoff.models.alignment import ALIGNMENT_MODELS, AlignmentPhases, simulate_meeting
from tradeoff.models.choice.offers import OFFER_FIELDS, Choices, Offers
from tradeoff.models.social.learner import PredictionTrials
from tradeoff.models.social.prediction import SampleMeans

COST_TYPES = ("delay", "effort", "risk")
OTHER_KINDS = ("same", "different", "noisy")


def build_protocol(cost_type, others=OTHER_KINDS):
    """Compile one default alignment block, with a condition for each kind of Other."""
    conditions = [
        {"name": f"c{index}", "blocks": {cost_type: {"other": other}}}
        for index, other in enumerate(others)
    ]
    block = {"kind": "alignment", "name": cost_type, "cost_type": cost_type}
    return CompiledStudy(
        Study.model_validate({"slug": "s", "blocks": [block], "conditions": conditions})
    )


def get_model(protocol):
    return protocol.study.blocks[0].compiled.model


def get_sample_means(protocol):
    return SampleMeans(*get_model(protocol).prior.mean)


def start_session(protocol, rng):
    cell = protocol.cells[rng.integers(len(protocol.cells))]
    return Session.start(protocol.build_plan(cell, int(rng.integers(2**62))))


def run_decision_phase(session, model, theta, rng):
    """Answer the current decision phase. Return the session, the choices and the last estimate."""
    phase, offers, chose_low = session.trial.phase, [], []
    while session.trial and session.trial.phase == phase:
        offers.append(session.trial.offer)
        chose_low.append(
            rng.random() < model.compute_p_low(Offers.from_columns(*offers[-1]), np.array(theta))[0]
        )
        session, estimate = session.apply_answer(TrialAnswer("low" if chose_low[-1] else "high"))
    return session, Choices(Offers.from_columns(*np.array(offers).T), np.array(chose_low)), estimate


def run_prediction_phase(session):
    """Answer the prediction phase. Return the session, and the Other's choices and `log_alpha`.

    Predictions do not affect offer selection, so the caller can sample them afterwards.
    """
    trials = []
    while session.trial.other_choice:
        trials.append(session.trial)
        session, _ = session.apply_answer(TrialAnswer("low"))
    offers = Offers.from_columns(*np.array([trial.offer for trial in trials]).T)
    chose_low = np.array([trial.other_choice == "low" for trial in trials])
    return session, Choices(offers, chose_low), trials[0].other_log_alpha


def simulate_participant(protocol, name, rng):
    """Sample from the prior of the alignment model `name`. Return the phases and true values."""
    model, variant = get_model(protocol), ALIGNMENT_MODELS[name]
    true_values = {
        k: rng.normal(mean)
        for k, mean in variant.get_prior_means(get_sample_means(protocol)).items()
    }
    own_theta = [true_values["log_alpha"], true_values["log_beta"]]
    session, first_choices, _ = run_decision_phase(
        start_session(protocol, rng), model, own_theta, rng
    )
    session, other, other_log_alpha = run_prediction_phase(session)
    guesses, after = simulate_meeting(variant, true_values, model.utility, other, rng, model.lapse)
    _, second_choices, _ = run_decision_phase(session, model, [after, own_theta[1]], rng)
    true_values |= {"shift": after - own_theta[0], "other_log_alpha": other_log_alpha}
    return AlignmentPhases(
        (first_choices, second_choices),
        (PredictionTrials(other, guesses, np.ones(len(other), bool)),),
    ), true_values


def build_export_table(participant, protocol, phases, other_log_alpha):
    """Return one participant's block in the columns of the server's export."""
    block, predictions = protocol.study.blocks[0], phases.predictions[0]

    def format_choices(chose_low):
        return np.where(chose_low, "low", "high")

    def build_phase_table(phase, choices, **extra_columns):
        offers = dict(zip(OFFER_FIELDS, choices.offers.table, strict=True))
        return pl.DataFrame(
            {"phase": phase, **offers, "choice": format_choices(choices.chose_low), **extra_columns}
        )

    other_columns = {
        "other_choice": format_choices(predictions.other.chose_low),
        "other_log_alpha": other_log_alpha,
    }
    tables = [
        build_phase_table("decision1", phases.decisions[0]),
        build_phase_table("prediction1", predictions.guesses, **other_columns),
        build_phase_table("decision2", phases.decisions[1]),
    ]
    constant_columns = {
        "participant": participant,
        "block": block.label,
        "cost_type": block.cost_type,
    }
    prior = block.compiled.model.prior
    for name, mean, sd in zip(block.compiled.model.parameters, prior.mean, prior.sd, strict=True):
        constant_columns |= {f"prior_{name}_mean": mean, f"prior_{name}_sd": sd}
    return pl.concat(tables, how="diagonal").with_columns(
        pl.lit(value).alias(name) for name, value in constant_columns.items()
    )
