"""Simulation settings. They are JSON-serializable, so that a job can store them."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from tradeoff.analysis.settings import (
    CommaSeparated,
    PartialGaussian,
    StrictSettingsModel,
    validate_settings,
)
from tradeoff.design.selection.rules import RuleName

MAX_PARTICIPANTS = 10_000
MIN_SAMPLE_SIZE, MAX_SAMPLE_SIZE = 6, 5000
MAX_TRIALS = 2_000_000  # over all sessions, including those of the rule comparison

_Key = Annotated[str, Field(max_length=140)]


class SimulationSettings(StrictSettingsModel):
    """`population` and `difference` are keyed by PARAMETER, or by BLOCK.PARAMETER."""

    kind: Literal["simulation"] = "simulation"
    participants: int = Field(
        200, ge=1, le=MAX_PARTICIPANTS, description="How many people to simulate."
    )
    seed: int = Field(0, ge=0, lt=2**63, description="Seeds every random draw.")

    population: dict[_Key, PartialGaussian] = Field(
        {}, max_length=64, description="The true mean and SD of a parameter among people."
    )
    correlation: float = Field(
        0, gt=-1, lt=1, description="Between log alpha and log beta among people."
    )
    lapse: float = Field(0.05, ge=0, le=1, description="The share of answers given at random.")
    rival_share: float = Field(
        0.5, ge=0, le=1, description="The share of people who follow a block's rival utilities."
    )
    difference: dict[_Key, Annotated[float, Field(ge=-10, le=10)]] = Field(
        {}, max_length=64, description="The second group's mean less the first's, by parameter."
    )
    influence: float = Field(
        0.2, ge=0, le=1, description="The share of the way that people move towards an Other."
    )
    consensus: float = Field(
        0.3, ge=0, le=1, description="How far people expect an Other to be like themselves."
    )
    drift: float = Field(
        0.4, ge=0, le=5, description="The SD of other change in log alpha between decision phases."
    )

    sample_sizes: CommaSeparated[Annotated[int, Field(ge=MIN_SAMPLE_SIZE, le=MAX_SAMPLE_SIZE)]] = (
        Field(
            (20, 40, 60, 100, 150, 200, 300, 500),
            max_length=16,
            description="The numbers of participants, over all groups, at which to give the power.",
        )
    )
    rules: CommaSeparated[RuleName] = Field(
        ("a_optimal", "mutual_information", "laplace", "random"),
        max_length=6,
        description="The selection rules to compare with each block's own.",
    )
    compared: int = Field(
        40, ge=0, le=2000, description="The most people on whom to compare the rules."
    )

    seconds_per_trial: float = Field(3, ge=0.2, le=600, description="The mean response time.")
    reading_seconds: float = Field(
        45, ge=0, le=3600, description="For instructions and questions, before each phase."
    )
    hourly_pay: float = Field(0, ge=0, le=1e7, description="Apart from the bonus.")

    @field_validator("population", "difference", mode="before")
    @classmethod
    def _flatten_keys(cls, values: Any) -> Any:
        """Flatten {"delay": {"log_beta": x}} to {"delay.log_beta": x}. A scalar is `log_alpha`."""
        if not isinstance(values, Mapping):
            return {"log_alpha": values}
        flattened: dict[str, Any] = {}
        for key, value in values.items():
            if isinstance(value, Mapping) and not {"mean", "sd"} & value.keys():
                flattened |= {f"{key}.{name}": item for name, item in value.items()}
            else:
                flattened[key] = value
        return flattened


def parse_simulation_settings(values: Mapping[str, Any]) -> SimulationSettings:
    return validate_settings(SimulationSettings, values, "simulations")
