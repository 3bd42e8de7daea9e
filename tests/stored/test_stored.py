"""A database of each earlier schema opens without data loss, and its sessions continue."""

import gzip
import json

import pytest

from tests.stored.make import STORED_DIRECTORY, collect_outputs
from tests.support.servers import Server
from tradeoff.server.operations.backup import restore_backup
from tradeoff.server.storage.migrate import open_database


def assert_preserved(expected, actual, key_path=""):
    """Assert that `actual` contains `expected`, allowing extra keys and float rounding."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_preserved(value, actual[key], f"{key_path}.{key}")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), key_path
        for index, value in enumerate(expected):
            assert_preserved(value, actual[index], f"{key_path}.{index}")
    else:
        assert actual == (pytest.approx(expected) if isinstance(expected, float) else expected), (
            key_path
        )


@pytest.mark.parametrize(
    "revision", sorted(path.name[:4] for path in STORED_DIRECTORY.glob("*.db.gz"))
)
def test_a_stored_database_opens_without_data_loss(revision, database_url, tmp_path):
    (database_path := tmp_path / "stored.db").write_bytes(
        gzip.decompress((STORED_DIRECTORY / f"{revision}.db.gz").read_bytes())
    )
    if database_url.startswith("sqlite"):
        database_url = f"sqlite:///{database_path}"
    else:
        restore_backup(database_path, open_database(database_url))
    expected = json.loads(gzip.decompress((STORED_DIRECTORY / f"{revision}.json.gz").read_bytes()))
    # Release 0.1.0 gave a Prolific participant no link unless the study had a code.
    ending = expected["ending"]
    ending["redirect_url"] = f"https://app.prolific.com/submissions/complete?cc={ending['code']}"
    with Server(database_url) as server:
        assert_preserved(expected, collect_outputs(server))
