"""Predictions and simulated trials for specified parameters, with the API's request models.

The numba kernels are imported on the first call, not with this module.
"""

import math
from itertools import product
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, StringConstraints, model_validator

from tradeoff.analysis.diffusion.settings import MAX_ATTRIBUTES
from tradeoff.models.arrays import Floats
from tradeoff.models.diffusion.parameters import (
    MAX_BIAS,
    NOISE,
    SHIFT_PARAMETERS,
    Assumptions,
    Process,
)
from tradeoff.models.errors import InputError
lazy from tradeoff.models.diffusion.predictions import (
    compute_density,
    compute_outcomes,
    compute_timeout_probability,
)
lazy from tradeoff.models.diffusion.simulation import sample_trials

MAX_DENSITY_COUNT = 200_000
MAX_SIMULATED_TRIALS = 100_000
# The limit on |drift| * bound / NOISE**2. Above it, decision times are effectively zero.
_MAX_NORMALIZED_DRIFT = 100.0

Number = Annotated[float, Field(ge=-1e6, le=1e6)]
Name = Annotated[str, StringConstraints(pattern=r"^[A-Za-z][A-Za-z0-9_]{0,39}$")]
Weights = Annotated[dict[Name, Number], Field(min_length=1, max_length=MAX_ATTRIBUTES)]
_CENTRED_RATINGS = (-1.5, -0.5, 0.5, 1.5)
_RESERVED_NAMES = {"participant", "trial", "choice", "rt_ms"}


class DiffusionParameters(BaseModel):
    """A model on the paper's scale: noise 0.1 per root second, and times in seconds."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    model: Annotated[int, Field(ge=0, le=3)] = 0
    weights: Weights = Field(description="The weight of each attribute, after any shift.")
    anchor: Weights | None = Field(None, description="The weights that Models 1 to 3 start from.")
    intercept: Number = 0
    anchor_intercept: Number = 0
    bound: float = Field(ge=0.005, le=2)
    non_decision_time: float = Field(0, ge=0, le=60)
    switch_time: float | None = Field(None, ge=0, le=60, description="For Models 1 and 3.")
    rate: float | None = Field(None, ge=1e-4, le=1e4, description="For Models 2 and 3.")
    bias: float = Field(0, ge=-MAX_BIAS, le=MAX_BIAS, description="Starting point / bound.")
    deadline: float | None = Field(None, ge=0.01, le=600)
    items: list[Weights] | None = Field(
        None,
        min_length=1,
        max_length=256,
        description="Each trial type's attributes, used as given. With one or two attributes, "
        "the default is every combination of four ratings, centred: -1.5 to 1.5.",
    )

    @model_validator(mode="after")
    def _validate_consistency(self) -> Self:
        required = {"anchor", *SHIFT_PARAMETERS[self.model]} if self.model else set()
        values = {"anchor": self.anchor, "switch_time": self.switch_time, "rate": self.rate}
        for name, value in values.items():
            if (value is None) == (name in required):
                verb = "needs" if name in required else "has no"
                raise ValueError(f"model {self.model} {verb} {name}")
        if reserved := _RESERVED_NAMES & self.weights.keys():
            raise ValueError(
                f"{min(reserved)} is a reserved column name, so it cannot name an attribute"
            )
        if any(
            mapping.keys() != self.weights.keys()
            for mapping in (self.anchor, *(self.items or ()))
            if mapping
        ):
            raise ValueError(
                f"anchor and every item must have the keys of weights: {', '.join(self.weights)}"
            )
        if self.items is None and len(self.weights) > 2:
            raise ValueError(
                f"weights has {len(self.weights)} attributes; with more than 2, items is required"
            )
        return self


class PredictionRequest(DiffusionParameters):
    times: list[Annotated[float, Field(ge=0, le=600)]] = Field(
        [], max_length=2000, description="The response times at which densities are evaluated."
    )


class SimulationRequest(DiffusionParameters):
    trials: int = Field(200, ge=1, le=MAX_SIMULATED_TRIALS, description="For each participant.")
    participants: int = Field(1, ge=1, le=1000)
    contaminant: float = Field(0, ge=0, le=0.5, description="The fraction of uniform guesses.")
    seed: int = Field(0, ge=0, lt=2**63)


class Answer(BaseModel):
    """`density` is per second, at each of the request's `times`. It integrates to `probability`."""

    probability: float
    mean_rt: float | None
    density: list[float]


class ItemPrediction(BaseModel):
    attributes: dict[str, float]
    anchor_value: float
    value: float
    yes: Answer
    no: Answer
    p_missed: float


class Predictions(BaseModel):
    noise: float = NOISE
    time_unit: Literal["s"] = "s"
    times: list[float]
    items: list[ItemPrediction]


class Simulation(BaseModel):
    """Rows of participant, trial, the attributes, choice and rt_ms, as `fit` reads them."""

    trials: list[dict[str, Any]]


def predict(request: PredictionRequest) -> Predictions:
    """Return each item's choice probabilities, mean response times and densities."""
    items, attributes, anchor, weights = _build_arrays(request)
    if (density_count := len(items) * len(request.times)) > MAX_DENSITY_COUNT:
        raise InputError(
            f"len(items) * len(times) is {density_count:,}, over the limit of "
            f"{MAX_DENSITY_COUNT:,}; reduce items or times",
            "times",
        )
    process, initial_drift, final_drift = (
        _build_process(request),
        attributes @ anchor,
        attributes @ weights,
    )
    decision_times = np.array(request.times) - process.non_decision_time
    max_decision_time = (request.deadline or math.inf) - process.non_decision_time
    outcomes = compute_outcomes(process, initial_drift, final_drift, max_decision_time)
    p_missed = (
        compute_timeout_probability(process, initial_drift, final_drift, max_decision_time)
        if request.deadline
        else np.zeros(len(items))
    )
    sides = np.array([1, -1])[:, None, None]
    densities = compute_density(
        process, initial_drift[:, None], final_drift[:, None], sides, decision_times
    )
    densities = np.where(decision_times <= max_decision_time, densities, 0.0)

    def build_answer(side: int, index: int) -> Answer:
        probability = float(outcomes.probability[side, index])
        mean_rt = float(outcomes.mean_time[side, index]) + process.non_decision_time
        return Answer(
            probability=min(probability, 1.0),
            mean_rt=mean_rt if probability > 1e-250 else None,
            density=densities[side, index].tolist(),
        )

    predictions = [
        ItemPrediction(
            attributes=item,
            anchor_value=initial_drift[index],
            value=final_drift[index],
            yes=build_answer(0, index),
            no=build_answer(1, index),
            p_missed=p_missed[index],
        )
        for index, item in enumerate(items)
    ]
    return Predictions(times=request.times, items=predictions)


def simulate_trials(request: SimulationRequest) -> Simulation:
    """Simulate trials with the items balanced and shuffled separately for each participant."""
    if (trial_count := request.trials * request.participants) > MAX_SIMULATED_TRIALS:
        raise InputError(
            f"trials * participants is {trial_count:,}, over the limit of "
            f"{MAX_SIMULATED_TRIALS:,}; reduce trials or participants",
            "trials",
        )
    items, attributes, anchor, weights = _build_arrays(request)
    rng = np.random.default_rng(request.seed)
    process = _build_process(request)
    assumptions = Assumptions(request.contaminant, free_bias=False, deadline=request.deadline)
    rows = []
    for participant in range(1, request.participants + 1):
        order = rng.permutation(np.resize(rng.permutation(len(items)), request.trials))
        trials = sample_trials(attributes[order], anchor, weights, process, assumptions, rng)
        responses = zip(order.tolist(), trials.choice.tolist(), trials.rt.tolist(), strict=True)
        rows += [
            {
                "participant": str(participant),
                "trial": trial,
                **items[index],
                "choice": (None, "yes", "no")[choice],
                "rt_ms": round(1000 * rt, 1) if choice else None,
            }
            for trial, (index, choice, rt) in enumerate(responses)
        ]
    return Simulation(trials=rows)


def _build_process(request: DiffusionParameters) -> Process:
    return Process(
        bound=request.bound,
        non_decision_time=request.non_decision_time,
        switch_time=request.switch_time or 0.0,
        rate=request.rate or math.inf,
        bias=request.bias,
    )


def _build_arrays(
    request: DiffusionParameters,
) -> tuple[list[dict[str, float]], Floats, Floats, Floats]:
    """Return the items, their attribute matrix with an intercept column, anchor and weights."""
    names = list(request.weights)
    items = request.items or [
        dict(zip(names, ratings, strict=True))
        for ratings in product(_CENTRED_RATINGS, repeat=len(names))
    ]
    attributes = np.array([[*(item[name] for name in names), 1] for item in items], dtype=float)
    weights = np.array([*request.weights.values(), request.intercept])
    anchor = weights
    if request.anchor:
        anchor = np.array([*(request.anchor[name] for name in names), request.anchor_intercept])
    max_drift = float(np.abs(attributes @ np.array([anchor, weights]).T).max())
    if max_drift > (limit := _MAX_NORMALIZED_DRIFT * _build_process(request).drift_unit):
        raise InputError(
            f"a drift of {max_drift:.3g} is over the limit of {limit:.3g} for this bound; check "
            f"that values are on the scale where the noise is {NOISE}",
            "weights",
        )
    return items, attributes, anchor, weights
