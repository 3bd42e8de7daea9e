"""The migration computes `failures` for fits that an earlier release stored."""

import gzip
import json
import sqlite3
import zlib
from contextlib import closing

from tests.stored.make import STORED_DIRECTORY
from tests.support.servers import Server


def test_failed_rows_of_a_stored_fit_are_counted(tmp_path):
    path = tmp_path / "stored.db"
    path.write_bytes(gzip.decompress((STORED_DIRECTORY / "0003.db.gz").read_bytes()))
    with closing(sqlite3.connect(path)) as connection, connection:
        file_id, fit_id, deflated = connection.execute(
            "SELECT id, fit_id, deflated FROM fit_files JOIN fit_file_parts ON id = file_id "
            "WHERE name = 'result.json'"
        ).fetchone()
        result = json.loads(zlib.decompress(deflated))
        result["participants"][0] |= {"status": "failed", "flags": "no answered trials"}
        connection.execute(
            "UPDATE fit_file_parts SET deflated = ? WHERE file_id = ?",
            [zlib.compress(json.dumps(result).encode()), file_id],
        )
    with Server(f"sqlite:///{path}") as server:
        fits = server.admin.get("/api/v1/fits").json()
    assert {fit["id"]: fit["failures"] for fit in fits if fit["failures"]} == {
        fit_id: {
            "fit_count": len(result["participants"]),
            "failed_fit_count": 1,
            "participant_count": 1,
            "reasons": {"no answered trials": 1},
        }
    }
