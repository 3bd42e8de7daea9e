"""Locations of reference values and of real participants' data."""

from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
REFERENCE_DIRECTORY = ROOT / "tests" / "reference"
DATA_DIRECTORY = ROOT.parent / "shared" / "data"

requires_data = pytest.mark.skipif(
    not DATA_DIRECTORY.is_dir(), reason=f"{DATA_DIRECTORY} does not exist"
)
