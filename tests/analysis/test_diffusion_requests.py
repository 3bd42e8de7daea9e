import subprocess
import sys

import numpy as np
import pytest
from pydantic import ValidationError

from tradeoff.analysis.diffusion.requests import (
    PredictionRequest,
    SimulationRequest,
    predict,
    simulate_trials,
)
from tradeoff.analysis.fitting import fit
from tradeoff.models.errors import InputError

FIGURE_S1 = {
    "model": 1,
    "anchor": {"value": 0.08},
    "weights": {"value": -0.08},
    "items": [{"value": 1}],
    "bound": 0.117,
    "switch_time": 0.3,
    "non_decision_time": 0.4,
}


def test_predictions_are_of_response_times():
    (item,) = predict(PredictionRequest(**FIGURE_S1, times=[0.2, 1.4])).items
    assert (item.no.probability, item.no.mean_rt) == pytest.approx((0.70135823, 1.75450906))
    assert item.no.density == pytest.approx([0, 0.435569888454])


def test_a_deadline_gives_the_same_miss_rate_in_predictions_and_simulations():
    (item,) = predict(PredictionRequest(**FIGURE_S1, deadline=1.5)).items
    assert item.yes.probability + item.no.probability + item.p_missed == pytest.approx(1)
    trials = simulate_trials(SimulationRequest(**FIGURE_S1, deadline=1.5, trials=10_000)).trials
    assert np.mean([trial["choice"] is None for trial in trials]) == pytest.approx(
        item.p_missed, abs=0.015
    )


def test_simulated_trials_are_reproducible_from_the_seed_and_can_be_fitted():
    parameters = {
        "weights": {"taste": 0.09, "health": 0.02},
        "bound": 0.1,
        "non_decision_time": 0.4,
    }
    request = SimulationRequest(**parameters, trials=1600, participants=2)
    trials = simulate_trials(request).trials
    assert trials == simulate_trials(request).trials
    assert len({(trial["taste"], trial["health"]) for trial in trials}) == 16
    fits = fit("diffusion", trials, contaminant=0).participants
    assert fits["w_taste"].to_list() == pytest.approx([0.09, 0.09], abs=0.008)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"bound": float("nan")}, "finite"),
        ({"model": 3}, "model 3 needs rate"),
        ({"model": 0}, "model 0 has no anchor"),
        ({"items": [{"price": 1}]}, "must have the keys of weights: value"),
        ({"times": [1] * 2001}, "at most 2000"),
    ],
)
def test_a_malformed_request_is_rejected(overrides, message):
    with pytest.raises(ValidationError, match=message):
        PredictionRequest(**FIGURE_S1 | overrides)


def test_a_request_over_a_limit_is_rejected():
    with pytest.raises(InputError, match="is 1,000,000, over the limit of 100,000"):
        simulate_trials(SimulationRequest(**FIGURE_S1, trials=1000, participants=1000))
    with pytest.raises(InputError, match="over the limit"):
        predict(PredictionRequest(**FIGURE_S1 | {"items": [{"value": 1e5}]}))


def test_the_requests_and_settings_do_not_import_numba_scipy_or_polars():
    code = (
        "import sys, tradeoff.analysis.diffusion.requests;"
        "print(*{'numba', 'scipy', 'polars'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
