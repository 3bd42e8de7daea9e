"""The settings of diffusion fits."""

from typing import Annotated, Any, Literal

from pydantic import Field, field_validator, model_validator

from tradeoff.analysis.settings import CommaSeparated, FitSettings
from tradeoff.models.diffusion.parameters import DEFAULT_CONTAMINANT

MAX_ATTRIBUTES = 20


class DiffusionSettings(FitSettings):
    kind: Literal["diffusion"] = "diffusion"
    method: Literal["ml", "exact"] = Field(
        "ml", description="Either name means maximum likelihood, with the exact likelihood."
    )
    family: Literal["attributes", "values"] | None = Field(
        None, description="Whether drift weighs attributes, or own and recipient's decision values."
    )
    attributes: CommaSeparated[str] | None = Field(
        None, max_length=MAX_ATTRIBUTES, description="The columns that drift weighs, or `none`."
    )
    centre: Literal["midpoint", "mean", "none"] | CommaSeparated[float] | None = Field(
        None, description="What is subtracted from each attribute."
    )
    anchor: CommaSeparated[Annotated[float, Field(ge=-1e6, le=1e6)]] | None = Field(
        None, description="Fixed anchor weights, instead of a fitted condition."
    )
    anchor_condition: str | None = Field(
        None, description="The condition in which participants choose for themselves."
    )
    contaminant: float = Field(
        DEFAULT_CONTAMINANT, ge=0, le=0.5, description="The fraction of responses that are guesses."
    )
    intercept: bool | None = Field(
        None, description="Whether drift has an intercept. If unset, the summed BIC decides."
    )
    bias: bool = Field(False, description="Whether the starting point is fitted.")
    deadline: float | None = Field(
        None, ge=0.2, le=120, description="The seconds allowed for a response."
    )
    utility: str | None = Field(None, description="The utility, for reward/cost trials.")
    recovery: int = Field(
        0, ge=0, le=1000, description="Participants to simulate per model and condition."
    )
    recovery_switch_time: float | None = Field(
        None, gt=0, le=10, description="The simulated switch time, in seconds."
    )
    recovery_rate: float | None = Field(
        None, ge=0.001, le=1000, description="The simulated rate, in value units per second."
    )

    @property
    def is_reward_cost(self) -> bool:
        """Whether `cost_type` or `utility` is set, which implies reward/cost trials."""
        return bool(self.cost_type or self.utility)

    @model_validator(mode="before")
    @classmethod
    def _parse_anchor_name(cls, values: Any) -> Any:
        """Treat a non-numeric `anchor`, such as `anchor=own`, as `anchor_condition`."""
        anchor = values.get("anchor") if isinstance(values, dict) else None
        if isinstance(anchor, str) and anchor[:1].isalpha() and not values.get("anchor_condition"):
            return values | {"anchor": None, "anchor_condition": anchor}
        return values

    @model_validator(mode="after")
    def _validate_anchor(self) -> DiffusionSettings:
        if self.anchor is not None and self.anchor_condition is not None:
            raise ValueError("give anchor or anchor_condition, not both")
        return self

    @field_validator("models")
    @classmethod
    def _validate_models(cls, models: tuple[str, ...]) -> tuple[str, ...]:
        if not set(models) <= set("0123"):
            raise ValueError("the diffusion models are 0, 1, 2 and 3")
        return tuple(sorted(set(models)))

    @field_validator("centre", mode="before")
    @classmethod
    def _validate_centre(cls, centre: Any) -> Any:
        is_name = isinstance(centre, str) and centre[:1].isalpha()
        if is_name and centre not in ("midpoint", "mean", "none"):
            raise ValueError("use midpoint, mean, none, or a number for each attribute")
        return centre

    @field_validator("attributes")
    @classmethod
    def _parse_empty_attributes(cls, names: tuple[str, ...] | None) -> tuple[str, ...] | None:
        return () if names in (("",), ("none",)) else names
