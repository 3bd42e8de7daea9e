"""Compare selection rules on the same participants with the same response noise."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import softmax

from tradeoff.analysis.execution.batch import Batch
from tradeoff.analysis.simulation.cohort import (
    Cohort,
    SimulatedSessionTask,
    map_or_raise,
    simulate_session,
)
from tradeoff.analysis.simulation.participants import (
    GeneratingDistribution,
    ParticipantParameters,
    SimulatedParticipant,
)
from tradeoff.analysis.simulation.settings import SimulationSettings
from tradeoff.design.selection.rules import POPULATION_PRIOR_RULES, RuleName
from tradeoff.design.session.counterbalance import Cell
from tradeoff.design.session.plan import compile_study_json
from tradeoff.design.study.blocks import ChoiceBlock, DecisionBlock
from tradeoff.design.study.study import Study
from tradeoff.design.trial import MISSED
from tradeoff.models.arrays import Floats
from tradeoff.models.choice.model import compute_log_probability

_POPULATION_DRAW_COUNT = 1000


def list_comparison_arms(
    block: ChoiceBlock, settings: SimulationSettings
) -> list[tuple[RuleName, bool]]:
    """List `(rule, uses_population_prior)` pairs, starting with the block's configuration."""
    uses_population_prior = block.selection in POPULATION_PRIOR_RULES and (
        block.learn_prior or bool(block.population)
    )
    rules = [rule for rule in settings.rules if rule != "discriminate" or block.rivals]
    default_prior_arms = [(rule, False) for rule in (block.selection, *rules)]
    return list(dict.fromkeys([(block.selection, uses_population_prior), *default_prior_arms]))


def compare_rules(
    distribution: GeneratingDistribution, cohort: Cohort, groups: Sequence[str], batch: Batch
) -> list[dict[str, Any]]:
    """Return the mean squared error of the online estimates, per arm and trial count.

    All participants choose by the block's utility, and early stopping is disabled.
    """
    block, settings, label = distribution.block, distribution.settings, distribution.block.label
    participants = [
        _restrict_to_block(record.participant, label)
        for record in cohort.records[: settings.compared]
    ]
    if not participants:
        return []
    population = cohort.learned_priors.get(label, block.compiled.population)
    arms = [
        (rule, uses_population_prior)
        for rule, uses_population_prior in list_comparison_arms(block, settings)
        if population or not uses_population_prior
    ]
    studies = {rule: _build_single_phase_study(block, rule) for rule, _ in arms}
    learned_priors = {label: population} if population else {}
    tasks = [
        (
            SimulatedSessionTask(
                studies[rule],
                participant,
                settings,
                learned_priors if uses_population_prior else {},
            ),
            distribution.mean
            if participant.group == groups[0]
            else distribution.mean + distribution.difference,
            distribution.covariance,
        )
        for participant in participants
        for rule, uses_population_prior in arms
    ]
    errors = np.array(
        map_or_raise(
            batch,
            f"Comparing rules ({label})",
            _compute_squared_errors,
            tasks,
            seed_label=f"Comparing rules ({label})",
        )
    )
    # Shape (arms, trials, participants, parameters).
    errors_by_arm = np.moveaxis(errors.reshape(-1, len(arms), *errors.shape[1:]), 0, 2)
    return [
        {
            "block": label,
            "rule": rule,
            "population_prior": uses_population_prior,
            "trials": trial_count,
        }
        | {"people": len(participants), "error": squared_errors.sum(axis=1).mean()}
        | {"error_se": squared_errors.sum(axis=1).std() / np.sqrt(max(len(participants) - 1, 1))}
        | {
            f"error_{parameter}": error
            for parameter, error in zip(
                block.compiled.parameters, squared_errors.mean(axis=0), strict=True
            )
        }
        for (rule, uses_population_prior), arm_errors in zip(arms, errors_by_arm, strict=True)
        for trial_count, squared_errors in enumerate(arm_errors, start=1)
    ]


def _compute_squared_errors(
    task: tuple[SimulatedSessionTask, Floats, Floats], rng: np.random.Generator
) -> Floats:
    """Return squared errors (trials, parameters) for a participant from N(mean, covariance).

    The error is averaged over the true `theta` and `_POPULATION_DRAW_COUNT` population draws,
    weighted by their likelihood of the answers so far. This has the same expectation as the error
    at the true `theta`, and much lower variance.
    """
    session_task, mean, covariance = task
    (block,) = compile_study_json(session_task.study_json).study.choice_blocks
    (phase,) = simulate_session(session_task, rng)[0].list_decision_phases(block.label)
    population_draws = rng.multivariate_normal(
        mean, covariance, _POPULATION_DRAW_COUNT, method="cholesky"
    )
    theta = np.vstack([phase.theta, population_draws])
    logits = block.compiled.model.compute_logit(phase.offers, theta.T[..., None])
    chosen_logits = np.where(phase.answers == 1, logits, -logits).clip(-40, 40).astype(np.float32)
    log_likelihoods = compute_log_probability(chosen_logits, session_task.settings.lapse) * (
        phase.answers != MISSED
    )
    weights = softmax(log_likelihoods.cumsum(axis=1, dtype=np.float64), axis=0).T
    posterior_mean = weights @ theta
    return np.asarray(
        (weights @ theta**2 - posterior_mean**2).clip(min=0)
        + (phase.mean_history - posterior_mean) ** 2
    )


def _restrict_to_block(participant: SimulatedParticipant, block: str) -> SimulatedParticipant:
    return replace(
        participant,
        cell=Cell("", block),
        parameters_by_block={
            block: ParticipantParameters(participant.parameters_by_block[block].theta)
        },
    )


def _build_single_phase_study(block: ChoiceBlock, rule: RuleName) -> str:
    included_fields = set(DecisionBlock.model_fields) - {"stop", "catch_trials", "population"}
    block_fields = block.model_dump(include=included_fields, by_alias=True, exclude_none=True)
    block_fields |= {"kind": "decision", "name": block.label, "selection": rule}
    return Study.model_validate({"slug": "rules", "blocks": [block_fields]}).to_resolved_json()
