"""The default evidence estimate against a long run of a different algorithm.

The reference is sequential Monte Carlo with differential-evolution moves. It shares only the
likelihood with the product, and evaluates it about twenty times as often.

python -m benchmarks.social_evidence [PARTICIPANTS_PER_SAMPLE]
"""

import sys

import numpy as np
import polars as pl
from scipy.optimize import brentq
from scipy.special import logsumexp, softmax

from benchmarks import social_participants as social
from benchmarks.formatting import print_table
from tests.support.paths import DATA_DIRECTORY
from tradeoff.analysis.choice.table import extract_choices
from tradeoff.models.alignment import ALIGNMENT_MODELS, AlignmentModel, AlignmentPhases
from tradeoff.models.choice.utilities import UTILITIES
from tradeoff.models.inference.fitting import SamplingEngine
from tradeoff.models.social.learner import PredictionTrials
from tradeoff.models.social.prediction import LearnerModel, SampleMeans

PARTICLE_COUNT = 8000
MOVE_COUNT = 25
SU2024_SAMPLE_MEANS = SampleMeans(-5.1, -0.1)


def estimate_reference_evidence(model, rng):
    mean = np.array(model.prior.mean, np.float32)[:, None]
    points = rng.standard_normal((len(mean), PARTICLE_COUNT), dtype=np.float32)
    log_likelihood, inverse_temperature, log_evidence = (
        model.compute_log_likelihood(mean + points),
        0.0,
        0.0,
    )

    def compute_ess_surplus(step):
        return 1 / (softmax(step * log_likelihood) ** 2).sum() - 0.6 * PARTICLE_COUNT

    while True:
        is_last_step = compute_ess_surplus(1 - inverse_temperature) > 0
        step = (
            1 - inverse_temperature
            if is_last_step
            else brentq(compute_ess_surplus, 0, 1 - inverse_temperature)
        )
        log_evidence += logsumexp(step * log_likelihood) - np.log(PARTICLE_COUNT)
        if is_last_step:
            return log_evidence
        resampled = rng.choice(PARTICLE_COUNT, PARTICLE_COUNT, p=softmax(step * log_likelihood))
        points, log_likelihood, inverse_temperature = (
            points[:, resampled],
            log_likelihood[resampled],
            inverse_temperature + step,
        )
        for _ in range(MOVE_COUNT):
            first, second = (points.take(rng.permutation(PARTICLE_COUNT), axis=1) for _ in range(2))
            proposals = points + (first - second) * np.exp(
                rng.uniform(-2.5, -0.3, PARTICLE_COUNT), dtype="f4"
            )
            proposal_log_likelihood = model.compute_log_likelihood(mean + proposals)
            log_acceptance = (
                inverse_temperature * (proposal_log_likelihood - log_likelihood)
                - (proposals**2 - points**2).sum(axis=0) / 2
            )
            accepted = np.log(rng.random(PARTICLE_COUNT)) < log_acceptance
            points, log_likelihood = (
                np.where(accepted, proposals, points),
                np.where(accepted, proposal_log_likelihood, log_likelihood),
            )


def simulate_participants(participant_count, rng):
    protocols = [social.build_protocol(cost) for cost in social.COST_TYPES]
    for index in range(participant_count):
        protocol = protocols[index % 3]
        phases, _ = social.simulate_participant(protocol, f"m{index % 4 + 1}", rng)
        yield phases, social.get_model(protocol).utility, social.get_sample_means(protocol)


def load_real_participants(participant_count, rng):
    """Yield participants of Su et al. (2024), up to the decisions after their first Other."""
    trials = pl.read_csv(DATA_DIRECTORY / "social-su2024" / "trials.csv", infer_schema_length=None)
    participant_tables = trials.partition_by("participant")
    for index in rng.permutation(len(participant_tables))[:participant_count]:
        first_rows, prediction_rows, second_rows = (
            participant_tables[index].filter(phase=phase)
            for phase in ("decision1", "prediction1", "decision2")
        )
        predictions = PredictionTrials(
            extract_choices(prediction_rows, "other_choice"),
            extract_choices(prediction_rows).chose_low,
            np.ones(len(prediction_rows), bool),
        )
        phases = AlignmentPhases(
            (extract_choices(first_rows), extract_choices(second_rows)), (predictions,)
        )
        yield phases, UTILITIES["hyperbolic"], SU2024_SAMPLE_MEANS


def compute_errors(phases, utility, sample_means, rng):
    """Yield for each model: `exact` minus the reference, its reported error, and `laplace` minus
    the reference."""
    models = {"learner": LearnerModel(phases.predictions[0], 0.02, utility, sample_means)}
    models |= {
        n: AlignmentModel(v, phases, utility, sample_means) for n, v in ALIGNMENT_MODELS.items()
    }
    for model in models.values():
        reference = estimate_reference_evidence(model, rng)
        exact, laplace = (SamplingEngine(model, rng).fit(method) for method in ("exact", "laplace"))
        yield (
            exact.statistics["log_evidence"] - reference,
            exact.statistics["evidence_error"],
            laplace.statistics["log_evidence"] - reference,
        )


def main(participant_count=24):
    rng, rows = np.random.default_rng(4), []
    samples = {"simulated": simulate_participants} | (
        {"real": load_real_participants} if DATA_DIRECTORY.is_dir() else {}
    )
    for sample_name, sample in samples.items():
        errors = np.array(
            [
                list(compute_errors(*participant, rng))
                for participant in sample(participant_count, rng)
            ]
        )
        for name, column in zip(["learner", *ALIGNMENT_MODELS], errors.swapaxes(0, 1), strict=True):
            exact, reported_error, laplace = np.abs(column).T
            within = f"{(exact < 0.3).sum()} of {len(exact)}"
            figures = np.median(exact), exact.max(), np.median(reported_error), np.median(laplace)
            rows.append([sample_name, name, within, *figures, laplace.max()])
    headers = ["within 0.3", "median error", "max", "reported error", "Laplace median", "max"]
    print_table(["sample", "model", *headers], rows)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
