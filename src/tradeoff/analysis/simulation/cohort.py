"""Simulate sessions in arrival order, updating the population prior as the server does."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from tradeoff.analysis.choice.population_prior import compute_predictive_prior
from tradeoff.analysis.execution.batch import Batch, Failure
from tradeoff.analysis.simulation.participants import SimulatedParticipant
from tradeoff.analysis.simulation.records import SimulatedSession
from tradeoff.analysis.simulation.session_simulator import SessionSimulator
from tradeoff.analysis.simulation.settings import SimulationSettings
from tradeoff.design.session.plan import PopulationPriors, compile_study_json
from tradeoff.design.session.population_prior_schedule import (
    MAX_TRAINING_PARTICIPANTS,
    is_refresh_due,
    list_learning_blocks,
)
from tradeoff.design.study.study import Study
from tradeoff.models.errors import TradeoffError
from tradeoff.models.inference.particles import WeightedParticles
from tradeoff.models.inference.posterior import Posterior

MAX_POOLED_PARTICIPANTS = 600  # a larger hierarchical fit costs memory and adds little precision
_CONVERGED_PARTICIPANT_COUNT = 80


@dataclass(frozen=True, eq=False)
class SimulatedSessionTask:
    """The inputs of one simulated session. `study_json` is the study as the server stores it."""

    study_json: str
    participant: SimulatedParticipant
    settings: SimulationSettings
    learned_priors: PopulationPriors = field(default_factory=dict)
    needs_particles: bool = False


@dataclass(frozen=True, eq=False)
class Cohort:
    """`particles_by_block` has the Decision 1 posteriors of the first participants.

    There are at most `MAX_POOLED_PARTICIPANTS` per block. `learned_priors` are the priors used to
    select the last participant's offers.
    """

    records: list[SimulatedSession]
    particles_by_block: dict[str, list[WeightedParticles]]
    learned_priors: PopulationPriors


def run_cohort(
    study: Study,
    participants: Sequence[SimulatedParticipant],
    settings: SimulationSettings,
    batch: Batch,
) -> Cohort:
    study_json = study.to_resolved_json()
    learning_blocks = list_learning_blocks(study)
    records: list[SimulatedSession] = []
    particles_by_block: dict[str, list[WeightedParticles]] = {
        block.label: [] for block in study.choice_blocks
    }
    learned_priors: PopulationPriors = {}
    for start, end in pairwise(
        [
            0,
            *(_list_refresh_counts(len(participants)) if learning_blocks else ()),
            len(participants),
        ]
    ):
        for block in learning_blocks:
            if prior := compute_predictive_prior(
                block.compiled.model.prior,
                particles_by_block[block.label][-MAX_TRAINING_PARTICIPANTS:],
            ):
                learned_priors = learned_priors | {block.label: prior}

        def report_progress(stage: str, completed_count: int, _: int, offset: int = start) -> None:
            batch.progress(stage, offset + completed_count, len(participants))

        tasks = [
            SimulatedSessionTask(
                study_json,
                participants[index],
                settings,
                learned_priors,
                index < MAX_POOLED_PARTICIPANTS,
            )
            for index in range(start, end)
        ]
        segment_batch = replace(batch, progress=report_progress)
        for record, session_particles in map_or_raise(
            segment_batch, "Simulating sessions", simulate_session, tasks
        ):
            records.append(record)
            for name, particles in session_particles.items():
                particles_by_block[name].append(particles)
    return Cohort(records, particles_by_block, learned_priors)


def simulate_session(
    task: SimulatedSessionTask, _: np.random.Generator
) -> tuple[SimulatedSession, Mapping[str, WeightedParticles]]:
    compiled_study = compile_study_json(task.study_json)
    record = SessionSimulator(
        compiled_study, task.participant, task.settings, task.learned_priors
    ).run_session()
    particles_by_block = {}
    if task.needs_particles:
        for block in compiled_study.study.choice_blocks:
            choices, model = (
                record.list_decision_phases(block.label)[0].choices,
                block.compiled.model,
            )
            posterior = (
                Posterior.fit(model, choices) if len(choices) else Posterior.from_prior(model)
            )
            particles_by_block[block.label] = WeightedParticles.from_posterior(posterior)
    return record, particles_by_block


def map_or_raise[Task, Value](
    batch: Batch,
    stage: str,
    function: Callable[[Task, np.random.Generator], Value],
    tasks: Sequence[Task],
    *,
    seed_label: str = "",
) -> list[Value]:
    """Map `function` over `tasks`. Raise on any failure: omitting it would bias the results."""
    values = []
    for outcome in batch.map(
        stage, function, dict(enumerate(tasks)), seed_label=seed_label
    ).values():
        if isinstance(outcome, Failure):
            raise TradeoffError(f"{stage} failed: {outcome.message}")
        values.append(outcome)
    return values


def _list_refresh_counts(participant_count: int) -> list[int]:
    """List the participant counts at which the population prior is refitted.

    The simulated population is stationary. Above `MAX_TRAINING_PARTICIPANTS`, refitting therefore
    stops after `_CONVERGED_PARTICIPANT_COUNT`, and the remaining sessions run as one batch.
    """
    counts = [0]
    for finished_count in range(participant_count):
        has_converged = (
            participant_count > MAX_TRAINING_PARTICIPANTS
            and counts[-1] >= _CONVERGED_PARTICIPANT_COUNT
        )
        if not has_converged and is_refresh_due(finished_count, counts[-1]):
            counts.append(finished_count)
    return counts[1:]
