import json
import subprocess
import sys

import pytest

from tradeoff.analysis.kind_settings import parse_settings
from tradeoff.analysis.settings import KINDS, parse_assignments
from tradeoff.models.errors import InputError


def test_settings_round_trip_through_json():
    lines = ["kind=choice", "models=linear, cara", "prior.log_alpha=-4.5,2", "prior.log_beta.sd=1"]
    settings = parse_settings(parse_assignments(lines))
    assert settings.models == ("linear", "cara")
    assert (settings.prior["log_alpha"].mean, settings.prior["log_beta"].sd) == (-4.5, 1)
    assert parse_settings(json.loads(settings.model_dump_json())) == settings


@pytest.mark.parametrize(
    ("line", "field", "message"),
    [
        ("laspe=0", "laspe", "did you mean 'lapse'"),
        ("contaminant=0", "contaminant", "not a setting of choice fits"),
        ("prior.log_alpha.var=1", "prior.log_alpha.var", "not a setting"),
        ("prior.log_alpha=1", "prior.log_alpha", "a mean and an SD"),
        ("lapse=nan", "lapse", "finite"),
        ("method=mcmc", "method", "'exact', 'laplace' or 'ml'"),
        ("lapse", "lapse", "KEY=VALUE"),
        ("kind=prediction", "kind", "set twice"),
    ],
)
def test_an_invalid_setting_raises_an_error_with_its_field(line, field, message):
    with pytest.raises(InputError, match=message) as error:
        parse_settings(parse_assignments(["kind=choice", line]))
    assert error.value.field == field


def test_checking_settings_loads_no_heavy_library():
    script = f"""
import sys
import tradeoff.analysis.spreadsheet, tradeoff.cli.fit
from tradeoff.analysis.kind_settings import parse_settings
for kind in {KINDS}:
    parse_settings({{"kind": kind}})
print(*sys.modules)
"""
    loaded_modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"numba", "scipy", "polars", "plotly"}.intersection(loaded_modules)
