"""Sessions that the release left half-way end as they do there, and export the same data."""

import pytest

from tests.contract.database import ANSWER_COUNTS, continue_session, download_table
from tests.contract.snapshots import assert_contains, assert_table_kept, load_snapshot

EXPECTED_SESSIONS, EXPECTED_EXPORTS = load_snapshot("sessions"), load_snapshot("exports")


@pytest.fixture(scope="module")
def continued_sessions(release_server):
    return {str(count): continue_session(release_server, count) for count in ANSWER_COUNTS}


@pytest.mark.parametrize("part", ["replies", "bonus", "estimates"])
def test_same_seed_and_answers_give_the_same_session(continued_sessions, part):
    for answer_count, expected in EXPECTED_SESSIONS.items():
        actual = continued_sessions[answer_count]
        assert_contains(actual[part], expected[part], f"after{answer_count}.{part}")


@pytest.mark.usefixtures("continued_sessions")
@pytest.mark.parametrize("name", EXPECTED_EXPORTS)
def test_export_keeps_its_columns_and_values(release_server, name):
    actual = download_table(release_server, name).to_dict(as_series=False)
    assert_table_kept(actual, EXPECTED_EXPORTS[name], name)
