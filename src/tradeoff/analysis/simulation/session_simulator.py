"""One simulated participant, run through the server's session state machine."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tradeoff.analysis.simulation.participants import SimulatedParticipant
from tradeoff.analysis.simulation.records import (
    DecisionPhaseRecord,
    ItemPhaseRecord,
    PredictionPhaseRecord,
    SimulatedSession,
)
from tradeoff.analysis.simulation.settings import SimulationSettings
from tradeoff.design.session.bonus import Payout, compute_payout
from tradeoff.design.session.plan import CompiledStudy, PopulationPriors
from tradeoff.design.session.state import Estimate, Session
from tradeoff.design.study.blocks import AlignmentBlock, Block, ChoiceBlock
from tradeoff.design.study.items import ItemsBlock
from tradeoff.design.trial import MISSED, Choice, Trial, TrialAnswer
from tradeoff.models.arrays import Bools, Floats
from tradeoff.models.choice.model import compute_probability
from tradeoff.models.choice.offers import Choices, Offers
lazy from tradeoff.models.diffusion.parameters import Assumptions, Process
lazy from tradeoff.models.diffusion.simulation import sample_trials
lazy from tradeoff.models.social.learner import Belief, Learner

_BETWEEN_PARTICIPANT_SD, _WITHIN_PARTICIPANT_SD = 0.25, 0.4  # of log response time
_BREAK_SECONDS = 15
# A recipient's weights are N(fraction * the participant's weights, sd), with (fraction, sd) below.
_RECIPIENT_WEIGHTS = {"self": (1, 0), "similar": (1, 0.02), "dissimilar": (0, 0.06)}
_CHOICES: dict[int, Choice | None] = {1: "low", 0: "high", MISSED: None}


class SessionSimulator:
    """Simulates one session. A block's true `log_alpha` shifts after each prediction phase."""

    def __init__(
        self,
        compiled_study: CompiledStudy,
        participant: SimulatedParticipant,
        settings: SimulationSettings,
        learned_priors: PopulationPriors,
    ) -> None:
        self._study, self._participant, self._settings = compiled_study.study, participant, settings
        self._session = Session.start(
            compiled_study.build_plan(participant.cell, participant.seed, learned_priors)
        )
        self._rng = np.random.default_rng(participant.seed)
        self._mean_seconds = settings.seconds_per_trial * self._rng.lognormal(
            -(_BETWEEN_PARTICIPANT_SD**2) / 2, _BETWEEN_PARTICIPANT_SD
        )
        self._log_alpha = {
            name: float(parameters.theta[0])
            for name, parameters in participant.parameters_by_block.items()
        }
        self._self_weights: dict[str, Floats] = {}
        self._seconds = 0.0
        self._bonus: Payout | None = None

    def run_session(self) -> SimulatedSession:
        phases: list[DecisionPhaseRecord | PredictionPhaseRecord | ItemPhaseRecord] = []
        for phase in self._session.plan.phases:
            block = phase.block
            self._seconds += self._settings.reading_seconds
            if isinstance(block, ItemsBlock):
                phases.append(
                    self._simulate_ratings(block)
                    if phase.kind == "rating"
                    else self._simulate_acceptances(block)
                )
            elif isinstance(block, AlignmentBlock) and phase.kind == "prediction":
                phases.append(self._simulate_predictions(block, phase.length))
            else:
                phases.append(self._simulate_decisions(block, phase.length))
        return SimulatedSession(self._participant, phases, self._seconds, self._bonus)

    def _simulate_decisions(self, block: ChoiceBlock, trial_count: int) -> DecisionPhaseRecord:
        parameters, log_alpha = (
            self._participant.parameters_by_block[block.label],
            self._log_alpha[block.label],
        )
        model, theta = (
            block.compiled.models[parameters.model_index],
            parameters.compute_model_parameters(block, log_alpha),
        )
        # Drawn in advance, so that the same trials lapse under every selection rule.
        lapse_draws, choice_draws = self._rng.random((trial_count, 2)).T
        seconds, is_answered = self._draw_response_times(block, trial_count)
        trials, answers, estimates = [], [], []
        for index, trial in enumerate(self._iterate_phase_trials()):
            assert trial.offer is not None
            logit = model.compute_logit(Offers(np.array(trial.offer)[:, None]), theta)[0]
            chose_low = choice_draws[index] < compute_probability(
                logit, float(lapse_draws[index] < self._settings.lapse)
            )
            answer_code = int(chose_low) if is_answered[index] else MISSED
            estimate = self._submit_answer(
                block, TrialAnswer(_CHOICES[answer_code]), seconds[index]
            )
            assert estimate is not None
            trials.append(trial)
            answers.append(answer_code)
            estimates.append(estimate)
            if trial.get_required_effort(_CHOICES[answer_code]):
                self._seconds += block.effort.seconds
            if trial.paid and self._study.bonus:
                plan = self._session.plan
                self._bonus = compute_payout(self._study, plan, trial, _CHOICES[answer_code])
        if trials[0].phase == "decision1":
            self._seconds += block.practice_trials * (self._mean_seconds + block.pause_ms / 1000)
            if block.uses_tapping:
                self._seconds += block.effort.calibration_rounds * block.effort.seconds
        return DecisionPhaseRecord(
            **_get_trial_columns(trials),
            answers=np.array(answers),
            seconds=seconds[: len(trials)],
            theta=np.array([log_alpha, *parameters.theta[1:]]),
            mean_history=np.array([estimate.mean for estimate in estimates]),
            estimate=estimates[-1],
        )

    def _simulate_predictions(
        self, block: AlignmentBlock, trial_count: int
    ) -> PredictionPhaseRecord:
        """Predictions do not affect trial selection, so they are sampled after the phase ends."""
        seconds, is_answered = self._draw_response_times(block, trial_count)
        trials = []
        for index, trial in enumerate(self._iterate_phase_trials()):
            trials.append(trial)
            self._submit_answer(block, TrialAnswer(), seconds[index] + block.feedback_ms / 1000)
        columns, first_trial, settings = _get_trial_columns(trials), trials[0], self._settings
        assert first_trial.other_log_alpha is not None
        assert first_trial.other_log_beta is not None
        other = Choices(
            columns["offers"], np.array([trial.other_choice == "low" for trial in trials])
        )
        self_log_alpha = self._log_alpha[block.label] + self._participant.parameters_by_block[
            block.label
        ].compute_other_scale_shift(block)
        logits = self._compute_guess_logits(block, self_log_alpha, other)
        chose_low = self._rng.random(trial_count) < compute_probability(logits, settings.lapse)
        mean_shift = settings.influence * (first_trial.other_log_alpha - self_log_alpha)
        self._log_alpha[block.label] += self._rng.normal(mean_shift, settings.drift)
        return PredictionPhaseRecord(
            **columns,
            answers=np.where(is_answered, chose_low, MISSED),
            seconds=seconds,
            other_low=other.chose_low,
            other_log_alpha=first_trial.other_log_alpha,
            other_log_beta=first_trial.other_log_beta,
        )

    def _compute_guess_logits(
        self, block: AlignmentBlock, self_log_alpha: float, other: Choices
    ) -> Floats:
        """Return the log odds of predicting low on each trial of `other`."""
        model = block.compiled.model.fix_extra_parameters()
        log_alpha, log_beta = model.prior.mean
        log_alpha += self._settings.consensus * (self_log_alpha - log_alpha)
        learner = Learner.from_observed_choices(other, model.utility, log_alpha)
        return learner.update_beliefs(Belief(log_alpha, 1.0, log_beta, 1.0))[0][:, 0]

    def _simulate_ratings(self, block: ItemsBlock) -> ItemPhaseRecord:
        rows = []
        for trial in self._iterate_phase_trials():
            rating = int(self._rng.integers(block.scale)) + 1
            self._submit_answer(block, TrialAnswer(rating=rating), self._mean_seconds)
            rows.append(
                {"item": trial.item, "attribute": trial.attribute, "rating": rating}
                | {"rt_ms": round(1000 * self._mean_seconds)}
            )
        self._self_weights[block.label] = self._rng.normal(0.06, 0.03, len(block.attributes))
        return ItemPhaseRecord(block.label, "rating", rows, {})

    def _simulate_acceptances(self, block: ItemsBlock) -> ItemPhaseRecord:
        """Sample a diffusion whose weights step from the participant's to the recipient's.

        The parameter values are typical of food choices, for ratings centred on the scale's
        midpoint.
        """
        assert self._session.trial is not None
        recipient, self_weights = self._session.trial.phase, self._self_weights[block.label]
        self_fraction, weight_sd = _RECIPIENT_WEIGHTS[recipient]
        weights = self._rng.normal(self_fraction * self_weights, weight_sd)
        process = Process(
            bound=0.1, non_decision_time=0.5, switch_time=0.0 if recipient == "self" else 0.3
        )
        deadline = block.time_limit_ms / 1000 if block.time_limit_ms else None
        assumptions, rows = Assumptions(contaminant=0, deadline=deadline), []
        for trial in self._iterate_phase_trials():
            assert trial.ratings is not None
            centred_ratings = np.array([[*trial.ratings.values()]]) - (block.scale + 1) / 2
            outcome = sample_trials(
                centred_ratings, self_weights, weights, process, assumptions, self._rng
            )
            choice: Choice | None = (None, "yes", "no")[outcome.choice[0]]
            self._submit_answer(
                block, TrialAnswer(choice), outcome.rt[0] if choice else deadline or 0
            )
            rows.append(
                {"trial": trial.position + 1, "item": trial.item, "choice": choice}
                | {"rt_ms": round(1000 * outcome.rt[0]) if choice else None, **trial.ratings}
            )
        true_parameters = {
            f"w_{attribute.name}": weight
            for attribute, weight in zip(block.attributes, weights.tolist(), strict=True)
        }
        true_parameters |= {
            "bound": process.bound,
            "non_decision_time": process.non_decision_time,
            "switch_time": process.switch_time,
        }
        return ItemPhaseRecord(block.label, recipient, rows, true_parameters)

    def _iterate_phase_trials(self) -> Iterator[Trial]:
        """Yield the pending trial until the current phase ends."""
        phase = self._session.cursor.phase
        while (trial := self._session.trial) and self._session.cursor.phase == phase:
            yield trial

    def _submit_answer(self, block: Block, answer: TrialAnswer, seconds: float) -> Estimate | None:
        answer_count = len(self._session.cursor.history.answers)
        has_break = block.break_every and answer_count and answer_count % block.break_every == 0
        self._seconds += (
            float(seconds) + block.pause_ms / 1000 + (_BREAK_SECONDS if has_break else 0)
        )
        self._session, estimate = self._session.apply_answer(answer)
        return estimate

    def _draw_response_times(self, block: Block, trial_count: int) -> tuple[Floats, Bools]:
        """Return each trial's duration in seconds, and whether it is below the time limit."""
        seconds = self._mean_seconds * self._rng.lognormal(
            -(_WITHIN_PARTICIPANT_SD**2) / 2, _WITHIN_PARTICIPANT_SD, trial_count
        )
        limit = (block.time_limit_ms or np.inf) / 1000
        return seconds.clip(max=limit), seconds < limit


def _get_trial_columns(trials: list[Trial]) -> dict[str, Any]:
    return {
        "block": trials[0].block,
        "phase": trials[0].phase,
        "offers": Offers.from_columns(*np.array([trial.offer for trial in trials]).T),
        "low_left": np.array([trial.low_side == "left" for trial in trials]),
        "catch": np.array([trial.catch for trial in trials]),
        "paid": np.array([trial.paid for trial in trials]),
    }
