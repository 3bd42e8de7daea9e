"""Runs one measurement on a small and a large database, and prints a Markdown table."""

import sys
import tempfile
from pathlib import Path

from benchmarks.dashboard_fill import populate_database
from benchmarks.formatting import print_table

SMALL_PARTICIPANT_COUNT, LARGE_PARTICIPANT_COUNT = 18, 3000  # participants in the study `large`


def compare_sizes(measure, format_seconds):
    """Print the seconds by name that `measure(url, directory, is_large)` returns for each size.

    The command-line option `--small` omits the large database.
    """
    participant_counts = {"small": SMALL_PARTICIPANT_COUNT, "large": LARGE_PARTICIPANT_COUNT}
    if "--small" in sys.argv:
        del participant_counts["large"]
    results = []
    for size, participant_count in participant_counts.items():
        with tempfile.TemporaryDirectory() as directory:
            populate_database(url := f"sqlite:///{directory}/db", participant_count)
            results.append(measure(url, Path(directory), size == "large"))
    rows = [[name, *(format_seconds(result[name]) for result in results)] for name in results[0]]
    print_table(["", *participant_counts], rows)


def require_timed(expected_names, timed_names):
    if missing := set(expected_names) - set(timed_names):
        raise SystemExit(f"Not timed: {', '.join(sorted(missing))}")
