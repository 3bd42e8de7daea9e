"""Write the snapshots in release/. With the release installed: python -m tests.contract.record"""

import gzip
import json
import sqlite3
import tempfile
import time
from contextlib import closing
from pathlib import Path

from tests.contract import analyses, database, interfaces
from tests.contract.snapshots import RELEASE_DIRECTORY

FAR_OTHER = {"kind": "different", "direction": "either"}
# With these orders every label of a session's random draws is used, and effort is never last.
STUDY = {
    "slug": "contract",
    "bonus": {"cap": 5, "trials": 2},
    "expiry_minutes": 500_000,
    "order": [["delay", "effort", "items", "risk"], ["items", "effort", "risk", "delay"]],
    "conditions": [
        {"name": "far", "blocks": {"delay": {"other": FAR_OTHER}}},
        {"name": "noisy", "blocks": {"delay": {"other": "noisy", "selection": "random"}}},
    ],
    "blocks": [
        {"kind": "alignment", "cost_type": "delay", "trials": 6, "catch_trials": 1}
        | {"learn_prior": True, "time_limit_ms": 4000},
        {"kind": "decision", "cost_type": "effort", "trials": 5, "effort": {"performed": 0.5}}
        | {"selection": "mutual_information"},
        {"kind": "items", "items": ["Pear", "=Fig", "Kale", "Cake", "Plum", "Rice"], "trials": 4},
        {"kind": "alignment", "cost_type": "risk", "trials": 4, "later_offers": "adaptive"}
        | {"rivals": ["cara"]},
    ],
}  # fmt: skip
# Values that depend on the clock, and text whose wording is not promised.
_UNPINNED_COLUMNS = {"flags", "fast", "minutes", "seconds"}


def write_snapshot(name, content):
    path = RELEASE_DIRECTORY / f"{name}.json.gz"
    path.write_bytes(gzip.compress(json.dumps(content).encode(), mtime=0))


def blank_unpinned(table):
    return {name: None if name in _UNPINNED_COLUMNS else values for name, values in table.items()}


def record_database(directory):
    with database.serve_database(directory / "live.db", fit_worker_count=1) as server:
        server.admin.post("/api/v1/studies", json=STUDY).raise_for_status()
        for index in range(8):
            database.run_session(server, f"finished{index}")
        while not server.admin.get(f"{database.STUDY_PATH}/population").json():
            time.sleep(0.1)
        for answer_count in database.ANSWER_COUNTS:
            database.run_session(server, f"after{answer_count}", answer_count)
        with closing(sqlite3.connect(server.database_path)) as connection:
            connection.execute("UPDATE sessions SET expires_at = 1e11")
            connection.commit()
            connection.execute("VACUUM INTO ?", [str(directory / "copy.db")])
    content = gzip.compress((directory / "copy.db").read_bytes(), mtime=0)
    (RELEASE_DIRECTORY / "tradeoff.db.gz").write_bytes(content)


def record_server(directory):
    with database.serve_release_database(directory) as server:
        document = server.client.get("/openapi.json").json()
        sessions = {n: database.continue_session(server, n) for n in database.ANSWER_COUNTS}
        tables = {
            name: database.download_table(server, name)
            for name in (*database.EXPORTS, "identities.csv")
        }
    for session in sessions.values():
        for estimate in session["estimates"]:
            del estimate["flags"]
    write_snapshot("sessions", sessions)
    exports = {
        name: dict.fromkeys(table.columns)
        if name in ("trials.parquet", "events.csv")  # a copy of the CSV; clock readings
        else blank_unpinned(table.to_dict(as_series=False))
        for name, table in tables.items()
    }
    write_snapshot("exports", exports)
    write_snapshot(
        "interfaces",
        {
            "api": interfaces.list_api_facts(document),
            "required_inputs": interfaces.list_required_inputs(document),
            "commands": interfaces.describe_commands(),
        },
    )


def record_analyses(directory):
    results = {name: analyses.describe_results(name, directory / name) for name in analyses.RUNS}
    for result in results.values():
        result["tables"] = {name: blank_unpinned(t) for name, t in result["tables"].items()}
    write_snapshot("analyses", results)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        for record in (record_database, record_server, record_analyses):
            record(Path(temporary_directory))
