"""The settings of prediction fits, and those that alignment fits share."""

from typing import ClassVar, Literal

from pydantic import Field, field_validator

from tradeoff.analysis.choice.settings import UtilitySettings
from tradeoff.analysis.setting_notation import format_setting
from tradeoff.analysis.settings import CommaSeparated
from tradeoff.models.social.prediction import PREDICTION_MODELS


class SocialSettings(UtilitySettings):
    available_models: ClassVar[tuple[str, ...]]
    grouping_roles = ("phase", "block")

    method: Literal["exact", "laplace", "ml"] = "exact"
    utility: str | None = Field(
        None, description="The utility of the decisions and of the learner, unless the file says."
    )
    phases: CommaSeparated[str] = Field(
        (), description="The phases to use, in order: a decision, a prediction, a decision, ..."
    )
    centre: CommaSeparated[float] = Field(
        (), description="The log alpha and log beta on which priors centre: the sample's means."
    )
    evidence_error: float = Field(
        0.05, ge=0.005, le=1, description="The standard error at which `exact` stops, in nats."
    )

    @field_validator("phases")
    @classmethod
    def _validate_phases(cls, phases: tuple[str, ...]) -> tuple[str, ...]:
        if len(phases) == 1 or len({phase.casefold() for phase in phases}) < len(phases):
            raise ValueError(
                "name at least 2 phases, each once and in order, such as before,guess,after"
            )
        return phases

    @field_validator("centre")
    @classmethod
    def _validate_centre(cls, centre: tuple[float, ...]) -> tuple[float, ...]:
        if len(centre) not in (0, 2) or any(abs(mean) > 30 for mean in centre):
            raise ValueError("give a log alpha and a log beta from -30 to 30, such as -4.5,-1")
        return centre

    @field_validator("models")
    @classmethod
    def _validate_models(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        for name in names:
            if name.lower() not in cls.available_models:
                raise ValueError(
                    f"{name!r} is not a model of {cls.model_fields['kind'].default}; use any of "
                    f"{', '.join(cls.available_models)}. A utility is chosen with "
                    f"{format_setting('utility', 'NAME')}"
                )
        return names

    @property
    def utilities(self) -> tuple[str, ...]:
        return (self.utility,) if self.utility else ()

    @property
    def model_names(self) -> list[str]:
        """The distinct names in `models`, in lower case, or `available_models` if it is empty."""
        return list(dict.fromkeys(name.lower() for name in self.models or self.available_models))


class PredictionSettings(SocialSettings):
    available_models = PREDICTION_MODELS

    kind: Literal["prediction"] = "prediction"
