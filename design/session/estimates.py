"""A participant's live estimates, and the flags that qualify them."""

from collections.abc import Sequence

from pydantic import BaseModel, ConfigDict, Field

from tradeoff.design.session.plan import SessionPlan
from tradeoff.design.session.state import Estimate, SessionCursor
from tradeoff.design.study.blocks import ChoiceBlock
from tradeoff.design.study.study import Study
from tradeoff.design.trial import Choice, Trial
from tradeoff.models.choice.flags import find_estimate_flags


class Moments(BaseModel):
    mean: float
    sd: float


class PhaseEstimate(BaseModel):
    """A model with more parameters adds a key for each."""

    model_config = ConfigDict(extra="allow")

    block: str
    phase: str
    trials: int = Field(description="The answered trials, excluding catch trials")
    log_alpha: Moments
    log_beta: Moments
    models: dict[str, float] = Field(description="Each utility's probability, given rivals")
    flags: list[str] = Field(description="`beyond_offers`, `outside_prior`")


class PhaseSummary(BaseModel):
    """One decision phase. `mean` and `sd` are in the order of the model's parameters. The field
    names are stored JSON keys."""

    block: str
    phase: str
    trials: int = 0
    lows: int = 0
    mean: tuple[float, ...] = ()
    sd: tuple[float, ...] = ()
    models: tuple[float, ...] = ()


def record_estimate(
    summaries: list[PhaseSummary], trial: Trial, choice: Choice | None, estimate: Estimate
) -> None:
    """Update `summaries` in place with an answered decision trial."""
    if trial.position == 0:
        summaries.append(PhaseSummary(block=trial.block, phase=trial.phase))
    summary = summaries[-1]
    summary.lows += choice == "low" and not trial.catch
    summary.trials, summary.mean, summary.sd = estimate.trials, estimate.mean, estimate.sd
    summary.models = estimate.models


def list_estimates(
    study: Study, plan: SessionPlan, cursor: SessionCursor, summaries: Sequence[PhaseSummary]
) -> list[PhaseEstimate]:
    """Return an estimate per started decision phase: the prior, before its first answer."""
    phase, trial = plan.phases[cursor.phase], cursor.trial
    if trial and trial.position == 0 and phase.kind == "decision":
        assert isinstance(phase.block, ChoiceBlock)
        prior = phase.block.compiled.model.prior
        initial = PhaseSummary(block=trial.block, phase=trial.phase, mean=prior.mean, sd=prior.sd)
        summaries = [*summaries, initial]
    return [_build_estimate(study, summary) for summary in summaries]


def _build_estimate(study: Study, summary: PhaseSummary) -> PhaseEstimate:
    block = study.get_choice_block(summary.block)
    moments = zip(block.compiled.parameters, summary.mean, summary.sd, strict=True)
    return PhaseEstimate(
        block=summary.block,
        phase=summary.phase,
        trials=summary.trials,
        models={
            model.utility.name: probability
            for model, probability in zip(block.compiled.models, summary.models, strict=False)
        },
        flags=get_estimate_flags(block, summary),
        **{name: Moments(mean=mean, sd=sd) for name, mean, sd in moments},
    )


def get_estimate_flags(block: ChoiceBlock, summary: PhaseSummary) -> list[str]:
    """`beyond_offers`: the estimate is only a bound. `outside_prior`: the prior biases it."""
    if not summary.trials:
        return []
    prefers_high = [summary.mean[0] < point for point in block.compiled.measurable_range]
    flags = find_estimate_flags(block.compiled.model, summary.mean, prefers_high)
    return list(dict.fromkeys(flag.code for flag in flags))
