"""The rows of a choice fit's participants.csv."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tradeoff.analysis.choice.declaration import BlockSpecification
from tradeoff.analysis.choice.participant_fit import ChoiceFit, ChoiceFitTask, ParticipantFits
from tradeoff.analysis.execution.batch import Failure, build_status_columns
from tradeoff.models.arrays import Floats
from tradeoff.models.choice.model import ChoiceModel
from tradeoff.models.choice.priors import Prior
from tradeoff.models.choice.subjective_value import compute_half_value_cost


class FitUnit(NamedTuple):
    """The key of one fit."""

    participant: str
    phase: str
    condition: str


def select_model_fits(
    outcomes: Mapping[FitUnit, ParticipantFits | Failure], model_index: int
) -> dict[FitUnit, ChoiceFit | Failure]:
    return {
        unit: outcome.fits[model_index] if isinstance(outcome, ParticipantFits) else outcome
        for unit, outcome in outcomes.items()
    }


def build_estimate_rows(
    block: BlockSpecification,
    model: ChoiceModel,
    fits: Mapping[FitUnit, ChoiceFit | Failure],
    tasks: Mapping[FitUnit, ChoiceFitTask],
    catch_counts: Mapping[FitUnit, int],
    reference_reward: float,
) -> list[dict[str, Any]]:
    """Return one row per unit, all with the same keys. Half-value costs use `reference_reward`."""
    parameters = _build_parameter_columns(block, model, list(fits.values()), reference_reward)
    values = np.array(list(parameters.values())).T.tolist()
    statistic_names = next(
        (fit.statistics for fit in fits.values() if isinstance(fit, ChoiceFit)), {}
    )
    missing_statistics = dict.fromkeys(statistic_names) | {"log_likelihood": np.nan}
    rows = []
    for (unit, fit), row_values in zip(fits.items(), values, strict=True):
        chose_low = tasks[unit].choices.chose_low
        rows.append(
            {
                "participant": unit.participant,
                "block": block.name,
                "phase": unit.phase,
                "condition": unit.condition,
                "model": model.utility.name,
                **build_status_columns(fit.flags if isinstance(fit, ChoiceFit) else fit),
                **dict(zip(parameters, row_values, strict=True)),
                **(fit.statistics if isinstance(fit, ChoiceFit) else missing_statistics),
                "trials": len(chose_low),
                "missed": len(tasks[unit].offers) - len(chose_low),
                "catch_trials": catch_counts.get(unit, 0),
                "share_low": np.count_nonzero(chose_low) / len(chose_low)
                if len(chose_low)
                else None,
            }
        )
    return rows


def summarize_prior(parameters: Sequence[str], prior: Prior) -> dict[str, dict[str, float]]:
    """Return the mean and SD of `prior` by parameter name, as result.json stores them."""
    return {
        name: {"mean": mean, "sd": sd}
        for name, mean, sd in zip(parameters, prior.mean, prior.sd, strict=True)
    }


def _build_parameter_columns(
    block: BlockSpecification,
    model: ChoiceModel,
    fits: list[ChoiceFit | Failure],
    reference_reward: float,
) -> dict[str, Floats]:
    values = np.full((4, len(model.parameters), len(fits)), np.nan)
    for fit_index, fit in enumerate(fits):
        if isinstance(fit, ChoiceFit):
            values[:, :, fit_index] = fit.estimate, fit.sd, *fit.interval.T
    columns = {
        name + suffix: values[statistic_index, parameter_index]
        for parameter_index, name in enumerate(model.parameters)
        for statistic_index, suffix in enumerate(("", "_sd", "_lower", "_upper"))
    }
    estimate, _, lower, upper = values
    for name, value in zip(model.parameters, estimate, strict=True):
        if name.startswith("log_"):
            columns[name.removeprefix("log_")] = np.exp(value)
    # The half-value cost decreases with `log_alpha`, so the interval bounds are swapped.
    utility_parameters = [np.array([estimate[0], upper[0], lower[0]]), *estimate[1:-1]]
    costs = compute_half_value_cost(
        model.utility, block.cost_type, reference_reward, utility_parameters
    )
    names = (f"half_value_cost{suffix}" for suffix in ("", "_lower", "_upper"))
    return columns | dict(zip(names, costs, strict=True))
