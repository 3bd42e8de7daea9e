"""The test suite's markers, scheduling lists and process priorities."""

import os
import re
import subprocess
import sys

import pytest

from tests.support.scheduling import LONGEST_FILES, SLOW_FILES, SLOW_TESTS, TESTS_DIRECTORY


def test_scheduling_lists_name_existing_tests():
    for path in (*LONGEST_FILES, *SLOW_FILES):
        assert (TESTS_DIRECTORY / path).exists()
    for path, function_names in SLOW_TESTS.items():
        source = (TESTS_DIRECTORY / path).read_text("utf-8")
        assert function_names <= set(re.findall(r"def (\w+)", source)), path


def test_only_the_postgresql_parameter_has_the_postgresql_marker(request, database_url):
    is_marked = request.node.get_closest_marker("postgresql") is not None
    assert is_marked == database_url.startswith("postgresql")


@pytest.mark.skipif(not hasattr(os, "nice"), reason="os.nice is not available")
def test_a_child_process_lowers_its_priority_by_one_step():
    output = subprocess.check_output([sys.executable, "-c", "import os; print(os.nice(15))"])
    assert int(output) == min(os.nice(0) + 1, 19)
