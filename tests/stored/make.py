"""Save a database of the current schema, with its expected outputs: python -m tests.stored.make"""

import gzip
import json
import sqlite3
import tempfile
from pathlib import Path

from tests.support.fit_jobs import (
    DELAY_SETTINGS,
    build_delay_csv,
    submit_fit,
    upload_file,
    wait_for_fit_status,
)
from tests.support.servers import Server, choose_response, wait_until

STORED_DIRECTORY = Path(__file__).parent
SLUG = "stored"
ACTIVE_RESPONSE_COUNTS = (0, 2, 7, 12, 16, 20, 25, 30)  # response counts of the active sessions
BLOCKS = [
    {"kind": "alignment", "trials": 4, "catch_trials": 1, "learn_prior": True},
    {"cost_type": "effort", "trials": 4, "effort": {"performed": 1}},
    {"kind": "items", "items": ["Pear", "=Fig"]},
    {"cost_type": "risk", "trials": 4, "utility": "prelec", "rivals": ["R * (1 - C) ^ alpha"]},
]


def populate_database(server):
    """Create finished sessions, fits, payments, and an active session in each kind of phase."""
    slug = server.create_study(*BLOCKS, slug=SLUG, bonus={"cap": 5}, expiry_minutes=500_000)
    finished = [server.join(slug, f"done{index}", source="prolific") for index in range(9)]
    for participant in finished:
        participant.finish_session()
    wait_until(lambda: server.admin.get(f"/api/v1/studies/{slug}/population").json())
    wait_until(lambda: server.admin.get(f"{finished[0].path}/fit").json()["status"] == "done")
    server.admin.put(f"{finished[1].path}/exclusion", json={"reason": "a test"}).raise_for_status()
    server.join(slug, "declined", consent=False)
    for response_count in ACTIVE_RESPONSE_COUNTS:
        participant = server.join(slug, f"after{response_count}")
        participant.request("PUT", "/events/read", {"kind": "step", "name": "instructions"})
        for _ in range(response_count):
            participant.submit_answer(choose_response(participant.trial))
    bonuses_path = f"/api/v1/studies/{slug}/bonuses"
    # Scripted sessions are held for their timing. The last one stays held.
    for bonus in server.admin.get(bonuses_path).json()["held"][:-1]:
        decision = {"decision": "release", "reason": "a test"}
        server.admin.put(f"/api/v1/sessions/{bonus['session_id']}/bonus", json=decision)
    due = server.admin.get(bonuses_path).json()["due"][0] | {"prolific_currency": "USD"}
    server.admin.post(f"{bonuses_path}/batches", json=due).raise_for_status()
    server.admin.post("/api/v1/accounts", json={"name": "analyst", "role": "viewer"})
    server.admin.post("/api/v1/tokens", json={"name": "metrics", "role": "viewer"})
    fit_ids = [
        submit_fit(server, study=slug, settings={"models": ["linear"], "hierarchical": False})
    ]
    fit_ids.append(
        submit_fit(
            server, uploads=[upload_file(server, build_delay_csv(2))], settings=DELAY_SETTINGS
        )
    )
    for fit_id in fit_ids:
        wait_for_fit_status(server, fit_id)


def collect_outputs(server):
    """Return the API's outputs for the database. This finishes its active sessions."""
    study_path = f"/api/v1/studies/{SLUG}"
    sessions = server.admin.get(f"{study_path}/sessions").json()
    outputs = {
        "tables": {
            name: server.fetch_export_rows(SLUG, name)
            for name in ("trials", "items", "ratings", "events")
        },
        "identities": server.admin.get(f"{study_path}/identities.csv").text,
        "estimates": [
            server.admin.get(f"/api/v1/sessions/{session['id']}/estimates").json()
            for session in sessions
        ],
        "population": server.admin.get(f"{study_path}/population").json(),
        "batches": server.admin.get(f"{study_path}/bonuses").json()["batches"],
        "accounts": server.admin.get("/api/v1/accounts").json(),
        "fits": server.admin.get("/api/v1/fits").json(),
        "ending": server.join(SLUG, "done0").joined["ending"],
        "continued": {},
    }
    outputs["results"] = [
        server.admin.get(f"/api/v1/fits/{fit['id']}/files/participants.csv").text
        for fit in outputs["fits"]
    ]
    for response_count in ACTIVE_RESPONSE_COUNTS:
        participant = server.join(SLUG, f"after{response_count}")
        # A new selection algorithm may change later offers, but not the pending trial or the plan.
        pending, remaining = participant.trial, participant.finish_session()
        plan = [
            (trial["phase"], trial["low_side"], reply["feedback"]) for trial, reply in remaining
        ]
        outputs["continued"][str(response_count)] = {
            "waiting": pending,
            "plan": list(map(list, plan)),
        }
    return outputs


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "stored.db")
        with Server(f"sqlite:///{directory}/live.db", fit_workers=1) as server:
            populate_database(server)
            server.run_command("backup", path).check_returncode()
            expected = collect_outputs(server)
        database = sqlite3.connect(path)
        # Disable expiry, and delete the reports, each of which embeds Plotly.
        database.executescript("""
            UPDATE sessions SET expires_at = 1e11;
            DELETE FROM fit_file_parts WHERE file_id IN
                (SELECT id FROM fit_files WHERE name = 'report.html');
            DELETE FROM backup_directories;
            VACUUM
        """)
        (revision,) = database.execute("SELECT version_num FROM alembic_version").fetchone()
        for suffix, content in (("db", path.read_bytes()), ("json", json.dumps(expected).encode())):
            with (STORED_DIRECTORY / f"{revision}.{suffix}.gz").open("xb") as file:
                file.write(gzip.compress(content))
