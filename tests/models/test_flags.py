import pytest

from tradeoff.models.choice.flags import find_estimate_flags
from tradeoff.models.choice.model import ChoiceModel
from tradeoff.models.choice.priors import Prior
from tradeoff.models.choice.utilities import UTILITIES

MODEL = ChoiceModel(UTILITIES["hyperbolic"], Prior((-4, -1), (2, 1)))


@pytest.mark.parametrize(
    ("prefers_high", "expected"),
    [
        ([True, False], []),
        ([True, True], ["log_alpha is below the range that the offers measure"]),
        ([False, False], ["log_alpha is above the range that the offers measure"]),
        ([], ["these offers do not measure log_alpha"]),
    ],
)
def test_an_estimate_outside_the_measurable_range_is_flagged(prefers_high, expected):
    flags = find_estimate_flags(MODEL, (-4, -1), prefers_high)
    assert flags == [("beyond_offers", message) for message in expected]


def test_only_parameters_over_three_prior_sds_from_the_mean_are_flagged():
    flags = find_estimate_flags(MODEL, (1.9, 2.1), [True, False])
    assert flags == [("outside_prior", "log_beta is far outside the prior")]
