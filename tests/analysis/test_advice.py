"""Error messages format a setting in the notation of the active interface."""

import pytest

from tradeoff.analysis import setting_notation
from tradeoff.analysis.fitting import validate_fit
from tradeoff.models.errors import InputError

SETTINGS = {"columns.phase": "visit no", "codes.low": "0", "codes.high": ["1", "2"]}
TRIAL = {"reward_low": 5, "cost_low": 0, "reward_high": 9, "cost_high": 30, "choice": "low"}


@pytest.mark.parametrize(
    ("formatter", "expected"),
    [
        (
            setting_notation.format_options,
            "--column 'phase=visit no' --set codes.low=0 --set codes.high=1,2",
        ),
        (
            setting_notation.format_keywords,
            'columns={"phase": "visit no"}, codes={"low": "0", "high": ["1", "2"]}',
        ),
        (
            setting_notation.format_json,
            '"columns": {"phase": "visit no"}, "codes": {"low": "0", "high": ["1", "2"]}',
        ),
        (
            setting_notation.format_assignments,
            "columns.phase=visit no and codes.low=0 and codes.high=1,2",
        ),
    ],
)
def test_each_formatter_uses_its_notation(formatter, expected):
    with setting_notation.use_formatter(formatter):
        assert setting_notation.format_settings(SETTINGS) == expected


def test_validate_fit_names_a_missing_setting_as_a_python_keyword():
    with pytest.raises(InputError, match='cost_type="delay"'):
        validate_fit("choice", [TRIAL])
    assert len(validate_fit("choice", [TRIAL], cost_type="delay").trials) == 1
