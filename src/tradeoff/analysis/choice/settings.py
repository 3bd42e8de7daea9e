"""Settings of choice fits, and the utility settings that other analyses share."""

from typing import Literal

from pydantic import Field, field_validator

from tradeoff.analysis.settings import FitSettings, PartialGaussian
from tradeoff.models.choice.utilities import EXTENDED_UTILITIES, UTILITIES, get_utility


class UtilitySettings(FitSettings):
    lapse: float | None = Field(
        None, ge=0, lt=1, description="The share of answers given at random."
    )
    prior: dict[str, PartialGaussian] = Field(
        {}, description="The prior of the first model, by parameter."
    )

    @property
    def utilities(self) -> tuple[str, ...]:
        """The requested utility names. `prior` applies to the first that is valid for a block."""
        return self.models


class ChoiceSettings(UtilitySettings):
    kind: Literal["choice"] = "choice"
    method: Literal["exact", "laplace", "ml"] = "exact"
    cost_unit: str | None = Field(
        None, max_length=40, description="The report's word for the unit of cost; days for delay."
    )
    hierarchical: bool = Field(
        True, description="Whether to estimate each group's mean and spread under the first model."
    )

    @field_validator("models")
    @classmethod
    def _validate_models(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        utilities = UTILITIES | EXTENDED_UTILITIES
        for name in map(normalize_utility_name, names):
            if name.isidentifier() and name not in utilities:
                raise ValueError(
                    f"{name!r} is not a utility; use one of {', '.join(utilities)}, or a formula"
                )
            # Every utility accepts cost_type "risk", so this raises only for an invalid formula.
            get_utility(name, "risk")
        return tuple(dict.fromkeys(map(normalize_utility_name, names)))


def normalize_utility_name(text: str) -> str:
    """Convert a utility name to lower case, and return a formula unchanged."""
    return text.lower() if text.isidentifier() else text
