"""A session as a pure state machine. The same plan and answers always give the same trials."""

from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Self

from tradeoff.design.phases.base import Posteriors
from tradeoff.design.session.plan import SessionPlan
from tradeoff.design.trial import MISSED, History, Trial, TrialAnswer
from tradeoff.models.inference.posterior import Posterior, compute_model_probabilities


@dataclass(frozen=True)
class SessionCursor:
    """A session's position. `history` includes the pending `trial`, which has no answer yet. The
    field names are stored JSON keys."""

    phase: int
    trial: Trial | None
    history: History
    baseline: History


@dataclass(frozen=True)
class Estimate:
    """The participant's posterior after `trials` choices of one decision phase. `models` are the
    probabilities of the block's utility and of its rivals, if it has any."""

    trials: int
    mean: tuple[float, ...]
    sd: tuple[float, ...]
    models: tuple[float, ...]

    @classmethod
    def from_posteriors(cls, history: History, posteriors: Posteriors) -> Self:
        pairs = zip(history.shown, history.answers, strict=True)
        return cls(
            sum(offer_index >= 0 and code != MISSED for offer_index, code in pairs),
            tuple(posteriors[0].mean.tolist()),
            tuple(posteriors[0].sd.tolist()),
            tuple(compute_model_probabilities(posteriors).tolist()) if len(posteriors) > 1 else (),
        )


@dataclass(frozen=True, eq=False)
class Session:
    plan: SessionPlan
    cursor: SessionCursor
    posteriors: Posteriors

    @classmethod
    def start(cls, plan: SessionPlan) -> Self:
        return cls._advance_to_trial(
            plan, 0, 0, History(), History(), plan.phases[0].create_posteriors()
        )

    @property
    def trial(self) -> Trial | None:
        """The pending trial, or None when the session is finished."""
        return self.cursor.trial

    @property
    def posterior(self) -> Posterior:
        """The posterior of the block's primary model. An items block has none."""
        return self.posteriors[0]

    def replace_trial(self, trial: Trial, stimulus_index: int) -> Self:
        """The session with a recorded `trial` pending instead of the selected one, for replay."""
        pending, history = self.cursor.trial, self.cursor.history
        get_key = attrgetter("index", "block", "phase", "position")
        if pending is None or get_key(trial) != get_key(pending):
            raise ValueError(f"trial {trial.index} of {trial.block}/{trial.phase} is out of order")
        history = History((*history.shown[:-1], stimulus_index), history.answers)
        return replace(self, cursor=replace(self.cursor, trial=trial, history=history))

    def apply_answer(self, answer: TrialAnswer) -> tuple[Self, Estimate | None]:
        """The session after the pending trial, and the estimate if that was a decision trial."""
        plan, cursor = self.plan, self.cursor
        assert cursor.trial is not None
        phase = plan.phases[cursor.phase]
        answers = (*cursor.history.answers, phase.encode_answer(answer))
        history, baseline = History(cursor.history.shown, answers), cursor.baseline
        context = plan.build_context(cursor.phase, history, baseline, self.posteriors)
        posteriors = phase.update_posteriors(context)
        is_decision = phase.kind == "decision"
        estimate = Estimate.from_posteriors(history, posteriors) if is_decision else None
        next_index = cursor.trial.index + 1
        session = self._advance_to_trial(
            plan, cursor.phase, next_index, history, baseline, posteriors
        )
        return session, estimate

    @classmethod
    def _advance_to_trial(
        cls,
        plan: SessionPlan,
        phase_index: int,
        trial_index: int,
        history: History,
        baseline: History,
        posteriors: Posteriors,
    ) -> Self:
        phase = plan.phases[phase_index]
        context = plan.build_context(phase_index, history, baseline, posteriors)
        if selection := phase.select_trial(context):
            stimulus_index, fields = selection
            trial = Trial(trial_index, phase.block.label, phase.name, len(history.shown), **fields)
            history = History((*history.shown, stimulus_index), history.answers)
            return cls(plan, SessionCursor(phase_index, trial, history, baseline), posteriors)
        if phase_index + 1 == len(plan.phases):
            return cls(plan, SessionCursor(phase_index, None, history, baseline), posteriors)
        next_phase = plan.phases[phase_index + 1]
        if next_phase.block is not phase.block:
            baseline = History()
        elif not baseline.shown:
            baseline = replace(history, log_alpha=phase.estimate_log_alpha(context))
        return cls._advance_to_trial(
            plan, phase_index + 1, trial_index, History(), baseline, next_phase.create_posteriors()
        )
