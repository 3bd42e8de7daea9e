"""Loading the release's recorded output, and comparing with it."""

import gzip
import json
from pathlib import Path

import pytest

RELEASE_DIRECTORY = Path(__file__).parent / "release"


def load_snapshot(name):
    return json.loads(gzip.decompress((RELEASE_DIRECTORY / f"{name}.json.gz").read_bytes()))


def assert_contains(actual, expected, path="", tolerance=1e-6):
    """`actual` may have more keys than `expected`. Floats match within `tolerance`."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert key in actual, f"{path}.{key} is missing"
            assert_contains(actual[key], value, f"{path}.{key}", tolerance)
    elif isinstance(expected, list):
        assert len(actual) == len(expected), path
        for index, value in enumerate(expected):
            assert_contains(actual[index], value, f"{path}[{index}]", tolerance)
    elif isinstance(expected, float):
        assert actual == pytest.approx(expected, rel=tolerance, abs=tolerance, nan_ok=True), path
    else:
        assert actual == expected, path


def assert_columns_in_order(actual, expected):
    assert [column for column in actual if column in expected] == list(expected)


def assert_table_kept(actual, expected, name, tolerance=1e-6):
    """Both map columns to values. Where `expected` has None, only the column is promised."""
    assert_columns_in_order(actual, expected)
    pinned = {column: values for column, values in expected.items() if values is not None}
    assert_contains(actual, pinned, name, tolerance)
