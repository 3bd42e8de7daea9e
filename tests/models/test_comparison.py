import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose
from scipy.stats import beta

from tests.support.paths import REFERENCE_DIRECTORY
from tradeoff.models.population.comparison import compare_models


@pytest.mark.parametrize(
    "case", json.loads((REFERENCE_DIRECTORY / "group_selection.json").read_bytes())
)
def test_random_effects_match_the_vba_toolbox(case):
    actual = compare_models(np.array(case["log_evidence"]))
    assert_allclose(actual.dirichlet, case["dirichlet"], atol=0.01)
    assert_allclose(actual.frequency, case["expected_frequency"], atol=0.005)
    for name in ("exceedance", "omnibus_risk", "protected_exceedance"):
        assert_allclose(getattr(actual, name), case[name], atol=0.005)


def test_one_outlier_changes_fixed_but_not_random_effects():
    actual = compare_models(np.array([[-10.0, -30.0]] * 9 + [[-5000.0, -10.0]]))
    assert actual.fixed_posterior[1] > 0.999
    assert actual.best_counts.tolist() == [9, 1]
    assert actual.exceedance[0] == pytest.approx(beta.sf(0.5, 9.5, 1.5), abs=1e-4)


def test_fixed_effects_follow_the_summed_evidence_however_large():
    actual = compare_models(np.array([[0.0, -5000.0], [-900.0, 0.0], [-900.0, 0.0]]))
    assert_allclose(actual.fixed_posterior, [1, 0], atol=1e-12)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(arrays(float, st.tuples(st.integers(1, 20), st.integers(2, 5)), elements=st.floats(-1e4, 0)))
def test_any_evidence_gives_probabilities_independent_of_model_order(log_evidence):
    original, reversed_order = compare_models(log_evidence), compare_models(log_evidence[:, ::-1])
    assert original.protected_exceedance.sum() == pytest.approx(1)
    assert original.dirichlet.sum() == pytest.approx(len(log_evidence) + 1)
    assert_allclose(original.omnibus_risk, reversed_order.omnibus_risk, atol=1e-3)
