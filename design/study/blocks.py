"""Blocks of reward/cost choices: `decision` and `alignment`."""

from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, TypeAdapter, model_validator

from tradeoff.design.compiled_block import INDIFFERENCE_TOLERANCE
from tradeoff.design.study.fields import Count, Line, Name, Number, StrictModel, Text
from tradeoff.design.study.measurement import Gaussian, Measurement
from tradeoff.models.errors import InputError

DEFAULT_TRIALS = 40
MAX_TRIALS = 500

TrialCount = Annotated[Count, Field(ge=1, le=MAX_TRIALS)]
OtherKind = Literal["same", "different", "noisy"]


class Stop(StrictModel):
    """End a phase early once the posterior SD of log alpha is small enough."""

    sd: Annotated[Number, Field(gt=0)]
    """The posterior SD of log alpha at which the phase ends."""
    min_trials: TrialCount = 10


class Effort(StrictModel):
    """How an effort cost is shown and exerted."""

    task: Literal["tapping", "none"] | None = None
    """`tapping` needs costs from 0 to 1, as fractions of the participant's maximum, and is the
    default for them. With `none` a cost is only described."""
    seconds: Annotated[Number, Field(ge=0.5, le=60)] = 5
    calibration_rounds: Annotated[Count, Field(ge=1, le=5)] = 2
    performed: Annotated[Number, Field(ge=0, le=1)] = 0.1
    """The fraction of choices whose effort must then be exerted."""
    unit: Line | None = None
    """What a cost counts when there is no task, such as "minutes of running"."""


class Other(StrictModel):
    """A simulated agent, parameterized by the participant's Decision 1 estimate."""

    kind: OtherKind
    direction: Literal["roomier", "either", "higher", "lower"] = "roomier"
    """The direction of a `different` Other's log alpha: the side with the wider range of offers
    (`roomier`), a random side if both are wide enough (`either`), or the one named."""
    distance: Annotated[Number, Field(gt=0, le=5)] = 1
    """The offset of a `different` Other's log alpha, in SDs of the default prior."""
    noise: Annotated[Number, Field(gt=0, le=5)] = 1.5
    """How much lower a `noisy` Other's log beta is."""


def _parse_other(value: Any) -> Other:
    """Validates the short form before expanding it, so that an error has the path as given."""
    if isinstance(value, dict | Other):
        return Other.model_validate(value)
    return Other(kind=TypeAdapter(OtherKind).validate_python(value))


def _parse_others(value: Any) -> Any:
    return value if isinstance(value, list) else [_parse_other(value)]


Others = Annotated[
    list[Annotated[Other, BeforeValidator(_parse_other)]],
    Field(min_length=1, max_length=4),
    BeforeValidator(_parse_others, json_schema_input_type=str | Other | list[str | Other]),
]


class Block(StrictModel):
    """The keys of every block kind."""

    name: Name | None = None
    instructions: Text | None = None
    """Replaces the standard instructions."""
    time_limit_ms: Annotated[Count, Field(ge=200, le=600_000)] | None = None
    """A trial with no answer by then is missed."""
    pause_ms: Annotated[Count, Field(ge=0, le=10_000)] = 500
    """The interval between an answer and the next trial. The request runs during it."""
    break_every: TrialCount | None = None


class ChoiceBlock(Block, Measurement):
    trials: TrialCount | None = None
    """The trial count per phase. By default 40, or the offer count if that is lower."""
    stop: Stop | None = None
    catch_trials: Annotated[Count, Field(ge=0, le=20)] = 0
    """Extra trials in each decision phase, in which one option dominates."""
    practice_trials: Annotated[Count, Field(ge=0, le=10)] = 0
    effort: Effort = Effort()

    @property
    def trial_count(self) -> int:
        return self.trials or min(DEFAULT_TRIALS, len(self.compiled.offers))

    @property
    def min_trial_count(self) -> int:
        """The number of trials before `stop` can end a phase, without catch trials."""
        return self.stop.min_trials if self.stop else self.trial_count

    @property
    def label(self) -> str:
        return self.name or self.cost_type

    @property
    def uses_tapping(self) -> bool:
        """Whether effort is the tapping task."""
        is_fraction = self.compiled.max_cost <= 1 and not self.effort.unit
        task = self.effort.task or ("tapping" if is_fraction else "none")
        return self.cost_type == "effort" and task == "tapping"

    def resolve_defaults(self) -> dict[str, Any]:
        """The resolved value of every key whose default depends on other keys."""
        prior = self.compiled.model.prior
        return {
            "name": self.label,
            "utility": self.compiled.utility.name,
            "trials": self.trial_count,
            "offers": self.offer_set,
            "largest_reward": None,
            "prior": self.prior
            | {
                name: Gaussian(mean=mean, sd=sd)
                for name, mean, sd in zip(
                    self.compiled.parameters, prior.mean, prior.sd, strict=True
                )
            },
        }

    @model_validator(mode="after")
    def _validate_consistency(self) -> Self:
        self._check_trial_count("trials", self.trial_count)
        if self.stop and self.stop.min_trials > self.trial_count:
            raise InputError(f"must not exceed trials ({self.trial_count})", "stop.min_trials")
        if self.uses_tapping and self.compiled.max_cost > 1:
            raise InputError(
                "tapping needs costs from 0 to 1, as fractions of the calibrated maximum",
                "effort.task",
            )
        return self

    def _check_trial_count(self, key: str, trials: int) -> None:
        if trials > (offer_count := len(self.compiled.offers)):
            raise InputError(
                f"{trials} trials need as many offers, and there are {offer_count} in "
                f"which neither option dominates; reduce {key} or add offers",
                key,
            )


class DecisionBlock(ChoiceBlock):
    """One phase of the participant's choices, `decision1`."""

    kind: Literal["decision"]


class AlignmentBlock(ChoiceBlock):
    """Decision 1, then for each Other a Prediction phase and another Decision phase."""

    kind: Literal["alignment"]
    other: Others = [Other(kind="different")]
    prediction_trials: TrialCount | None = None
    """An even number. By default `trials`, rounded down."""
    later_offers: Literal["repeated", "adaptive"] = "repeated"
    """Later Decision phases shuffle the offers of Decision 1, or adapt again from the prior."""
    feedback_ms: Annotated[Count, Field(ge=0, le=10_000)] = 1200

    @property
    def prediction_count(self) -> int:
        return self.prediction_trials or max(self.trial_count // 2 * 2, 2)

    @property
    def other_log_alpha_range(self) -> tuple[float, float]:
        """The range that leaves enough offers on each side for a prediction phase."""
        return self.compiled.get_inner_range(self.prediction_count)

    def resolve_defaults(self) -> dict[str, Any]:
        return super().resolve_defaults() | {"prediction_trials": self.prediction_count}

    @model_validator(mode="after")
    def _validate_prediction(self) -> Self:
        if self.prediction_count % 2:
            raise InputError(
                "must be even, so that half of the Other's choices are low", "prediction_trials"
            )
        self._check_trial_count("prediction_trials", self.prediction_count)
        gaps = np.diff(np.sort(self.compiled.indifference_points))
        if not (gaps > INDIFFERENCE_TOLERANCE).any():
            raise InputError(
                "the Other needs offers on both sides of their indifference point, and these all "
                "have the same one; vary the rewards or costs",
                "offers",
            )
        return self
