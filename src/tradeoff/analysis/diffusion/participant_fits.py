"""One participant's fits in one condition, and their rows in the result tables."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Self

import numpy as np
import polars as pl

from tradeoff.analysis.diffusion.responses import SIDE, find_response_time_failure
from tradeoff.analysis.diffusion.trial_predictions import TrialPredictions
from tradeoff.analysis.execution.batch import Failure, build_status_columns
from tradeoff.models.arrays import Floats
from tradeoff.models.diffusion.fit import DiffusionFit
from tradeoff.models.diffusion.intervals import Interval
from tradeoff.models.diffusion.parameters import NOISE, SHIFT_PARAMETERS, Trials

type IntervalEstimates = dict[str, tuple[float, Interval]]

_NO_ANCHOR_FAILURE = Failure("this person has no fit of their own weights to start from")


@dataclass(frozen=True, eq=False)
class ParticipantFit:
    """The fits and predictions for one participant in one condition, keyed by model number.

    `fits` always contains Model 0, and only Model 0 if `anchor` is None. `terms` names the
    weights. `utility_estimates` holds the utility's parameters, for reward/cost trials.
    """

    trials: Trials
    anchor: Floats | None
    terms: Sequence[str]
    fits: Mapping[int, DiffusionFit]
    predictions: Mapping[int, TrialPredictions]
    anchor_flags: Sequence[str] = ()
    utility_estimates: IntervalEstimates = field(default_factory=dict)

    def get_estimates(self, model: int, include_bias: bool) -> IntervalEstimates:
        fit, process = self.fits[model], asdict(self.fits[model].process)
        weights = zip(fit.weights.tolist(), fit.intervals.weights, strict=True)
        bias_names = ["bias"] if include_bias else []
        names = ("bound", "non_decision_time", *bias_names, *SHIFT_PARAMETERS[model])
        return {
            **self.utility_estimates,
            **dict(zip(map(format_weight_name, self.terms), weights, strict=True)),
            **{name: (process[name], fit.intervals.parameters[name]) for name in names},
        }

    def select_best_model(self, models: Sequence[int], criterion: str = "bic") -> int:
        """Return the first of `models` with the lowest `criterion`, or 0 if none was fitted."""
        fitted_models = [model for model in models if model in self.fits] or [0]
        return min(fitted_models, key=lambda model: self.fits[model].criteria[criterion])


@dataclass(frozen=True, eq=False)
class FitGroup:
    """The trial `rows` and fit `outcomes` of one condition or phase, keyed by participant."""

    name: str
    models: tuple[int, ...]
    rows: Mapping[str, pl.DataFrame]
    outcomes: Mapping[str, ParticipantFit | Failure]

    @classmethod
    def from_partitions(
        cls,
        name: str,
        models: tuple[int, ...],
        partitions: Mapping[tuple[Any, ...], pl.DataFrame],
        outcomes: Mapping[tuple[Any, ...], ParticipantFit | Failure],
    ) -> Self:
        """Select the group `name` from mappings that are keyed by (group name, participant)."""
        rows = {key[1]: partition for key, partition in partitions.items() if key[0] == name}
        return cls(
            name, models, rows, {participant: outcomes[name, participant] for participant in rows}
        )

    @property
    def complete_fits(self) -> dict[str, ParticipantFit]:
        """The outcomes that include a fit of every model in `models`."""
        return {
            participant: outcome
            for participant, outcome in self.outcomes.items()
            if isinstance(outcome, ParticipantFit) and set(self.models) <= set(outcome.fits)
        }


def format_weight_name(term: str) -> str:
    return term if term == "intercept" else f"w_{term}"


def build_participant_rows(
    group: FitGroup, participant: str, labels: Mapping[str, Any], include_bias: bool
) -> list[dict[str, Any]]:
    """Return one row of participants.csv per model."""
    outcome, sides = group.outcomes[participant], group.rows[participant][SIDE]
    if isinstance(outcome, Failure):
        outcome = find_response_time_failure(group.rows[participant]) or outcome
    counts = {"trials": int((sides != 0).sum()), "missed": int((sides == 0).sum())}
    rows = []
    for model in group.models:
        row = {"participant": participant, **labels, "model": str(model)}
        if isinstance(outcome, Failure) or model not in outcome.fits:
            failure = outcome if isinstance(outcome, Failure) else _NO_ANCHOR_FAILURE
            rows.append(row | build_status_columns(failure) | counts)
            continue
        fit, estimates = outcome.fits[model], outcome.get_estimates(model, include_bias)
        row |= build_status_columns([*(outcome.anchor_flags if model else ()), *fit.flags]) | counts
        row |= {"log_likelihood": fit.log_likelihood, **fit.criteria}
        row |= {name: value for name, (value, _) in estimates.items()}
        for name, (_, (lower, upper)) in estimates.items():
            row |= {f"{name}_low": float(lower), f"{name}_high": float(upper)}
        row |= {
            f"{name}_identified": name not in fit.unidentified for name in SHIFT_PARAMETERS[model]
        }
        if model and outcome.anchor is not None:
            anchor_weights = zip(outcome.terms, outcome.anchor.tolist(), strict=True)
            row |= {f"anchor_{format_weight_name(term)}": weight for term, weight in anchor_weights}
        row |= _convert_to_hddm_scale(fit, outcome.terms)
        rows.append(row | {"parameters": fit.parameter_count, "converged": fit.converged})
    return rows


def build_trial_rows(
    group: FitGroup, participant: str, input_columns: Sequence[str], upper_response: str
) -> pl.DataFrame:
    """Return the answered trials, with the predictions of the participant's lowest-BIC model."""
    outcome = group.outcomes[participant]
    if isinstance(outcome, Failure):
        return pl.DataFrame()
    model = outcome.select_best_model(group.models)
    predicted, rows = outcome.predictions[model], group.rows[participant].filter(pl.col(SIDE) != 0)
    return rows.select(name for name in input_columns if name in rows.columns).with_columns(
        model=pl.lit(str(model)),
        **({} if predicted.anchor_drift is None else {"anchor_value": predicted.anchor_drift}),
        drift=predicted.final_drift,
        **{f"p_{upper_response}": predicted.probability[0]},
        expected_rt_ms=1000 * np.sum(predicted.probability * predicted.mean_rt, axis=0),
        p_contaminant=predicted.p_contaminant,
    )


def _convert_to_hddm_scale(fit: DiffusionFit, terms: Sequence[str]) -> dict[str, float]:
    """HDDM uses unit noise, the full boundary separation and a starting point in [0, 1]."""
    drifts = zip(terms, (fit.weights / NOISE).tolist(), strict=True)
    return {
        "hddm_a": 2 * fit.process.bound / NOISE,
        "hddm_t": fit.process.non_decision_time,
        "hddm_z": (1 + fit.process.bias) / 2,
        **{f"hddm_v_{term}": drift for term, drift in drifts},
    }
