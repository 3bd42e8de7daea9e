"""Parameter and model recovery for the prediction and alignment models.

Participants are sampled from each model's prior, complete the default protocol with the three kinds
of Other, and are fitted with default settings. Groups of 56 are then resampled from them.

python -m benchmarks.social_recovery [PARTICIPANTS_PER_MODEL_AND_COST]
"""

import sys
from dataclasses import replace

import numpy as np
import polars as pl

from benchmarks import social_participants as social
from benchmarks.formatting import print_table
from tradeoff.analysis.fitting import fit
from tradeoff.models.alignment import ALIGNMENT_MODELS, AlignmentHyperparameters
from tradeoff.models.choice.priors import compute_default_prior
from tradeoff.models.choice.utilities import UTILITIES
from tradeoff.models.inference.posterior import Posterior
from tradeoff.models.population.comparison import compare_models
from tradeoff.models.social import prediction
from tradeoff.models.social.prediction import SampleMeans

GROUP_SIZE = 56
STUDY_COUNT = 200


def simulate_alignment(protocol, name, rng):
    phases, true_values = social.simulate_participant(protocol, name, rng)
    if name == "m4":
        hyperparameters = AlignmentHyperparameters.from_parameters(true_values)
        true_values |= {
            "learning_rate": hyperparameters.learning_rate,
            "consensus_weight": hyperparameters.consensus_weight,
        }
        true_values["assumed_log_alpha"] = hyperparameters.compute_prior_belief(
            true_values["log_alpha"]
        )[0]
    return phases, true_values


def simulate_alignment_models(protocol, rng):
    return {name: simulate_alignment(protocol, name, rng) for name in ALIGNMENT_MODELS}


def simulate_prediction_models(protocol, rng):
    """Simulate each prediction model on one session, whose offers do not depend on predictions."""
    session = social.simulate_participant(protocol, "m1", rng)
    names = prediction.PREDICTION_MODELS
    return {name: simulate_predictions(protocol, *session, name, rng) for name in names}


def simulate_predictions(protocol, phases, alignment_values, name, rng):
    predictions, choice_model = phases.predictions[0], social.get_model(protocol)
    common_arguments = predictions, choice_model.lapse
    if name == "learner":
        model = prediction.LearnerModel(
            *common_arguments, choice_model.utility, social.get_sample_means(protocol)
        )
    elif name == "linear_learner":
        linear = UTILITIES["linear"]
        prior = compute_default_prior(linear, protocol.study.blocks[0].compiled.offers)
        model = prediction.LearnerModel(*common_arguments, linear, SampleMeans(*prior.mean))
    elif name == "self_preference":
        theta = Posterior.fit(choice_model, phases.decisions[0]).mean
        model = prediction.SelfPreferenceModel(*common_arguments, choice_model.utility, theta)
    elif name == "random":
        model = prediction.RandomModel(*common_arguments)
    else:
        model = prediction.FictitiousPlayModel(*common_arguments)
    theta = model.prior.sample(rng, 1)[0]
    guesses = rng.random(len(predictions.other)) < model.compute_p_low(theta[:, None])[:, 0]
    true_values = model.unpack_parameters(theta) | {
        "other_log_alpha": alignment_values["other_log_alpha"]
    }
    return replace(phases, predictions=(replace(predictions, guessed_low=guesses),)), true_values


def fit_simulated_study(kind, simulate, participant_count, rng):
    """Return the fits' rows, joined with each participant's true model and values."""
    tables, true_rows = [], []
    for cost_type in social.COST_TYPES:
        protocol = social.build_protocol(cost_type)
        for index in range(participant_count):
            for name, (phases, true_values) in simulate(protocol, rng).items():
                participant = f"{name}-{index}"
                tables.append(
                    social.build_export_table(
                        participant, protocol, phases, true_values["other_log_alpha"]
                    )
                )
                values = {f"true_{key}": float(value) for key, value in true_values.items()}
                true_rows.append(
                    {"participant": participant, "block": cost_type, "generating_model": name}
                    | values
                )
    rows = fit(kind, pl.concat(tables)).participants
    print(
        f"{kind}: {len(rows)} fits, {rows['converged'].not_().sum()} of them not converged,",
        end=" ",
    )
    print(f"{(rows['status'] == 'failed').sum()} failed\n")
    return rows.join(pl.DataFrame(true_rows, infer_schema_length=None), on=["participant", "block"])


def print_confusion_matrix(rows, names, rng):
    table = []
    for index, name in enumerate(names):
        wide = rows.filter(generating_model=name).pivot(
            "model", index=["participant", "block"], values="log_evidence"
        )
        evidence_by_cost = np.array(
            [part.select(names).to_numpy() for part in wide.partition_by("block")]
        )
        fractions = np.bincount(
            evidence_by_cost.argmax(axis=2).ravel(), minlength=len(names)
        ) / len(wide)
        one_cost_groups = [
            rng.choice(np.vstack(evidence_by_cost), GROUP_SIZE) for _ in range(STUDY_COUNT)
        ]
        three_cost_groups = [
            sum(rng.choice(cost, GROUP_SIZE) for cost in evidence_by_cost)
            for _ in range(STUDY_COUNT)
        ]
        hits = []
        for groups in (one_cost_groups, three_cost_groups):
            exceedance = np.array([compare_models(group).protected_exceedance for group in groups])
            hits += [
                np.mean(exceedance.argmax(axis=1) == index),
                np.mean(exceedance[:, index] > 0.95),
            ]
        table.append([name, *fractions, *hits])
    groups = ["group hit", "with PEP > 0.95", "hit, 3 costs", "with PEP > 0.95"]
    print_table(["true model", *names, *groups], table)


def print_parameter_recovery(rows, name):
    rows = rows.filter(generating_model=name, model=name)
    table = []
    for column in rows.columns:
        key = column.removeprefix("true_")
        if key == column or key not in rows.columns or rows[key].has_nulls():
            continue
        # Each cost type has its own scale, which must not count as recovered.
        pair = rows.select((pl.col(c) - pl.col(c).mean().over("block")) for c in (key, column))
        covered = rows[column].is_between(rows[f"{key}_lower"], rows[f"{key}_upper"]).mean()
        error = float(np.sqrt(((rows[key] - rows[column]) ** 2).mean()))
        table.append([key, np.corrcoef(pair.to_numpy().T)[0, 1], error, covered])
    print_table([name, "r", "RMS error", "95% coverage"], table)


def main(participant_count=24):
    rng = np.random.default_rng(1)
    for kind, names, simulate, reported_model in (
        ("prediction", list(prediction.PREDICTION_MODELS), simulate_prediction_models, "learner"),
        ("alignment", list(ALIGNMENT_MODELS), simulate_alignment_models, "m4"),
    ):
        rows = fit_simulated_study(kind, simulate, participant_count, rng)
        print_confusion_matrix(rows, names, rng)
        print_parameter_recovery(rows, reported_model)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
