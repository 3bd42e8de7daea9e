"""A server on the release's database, and the sessions that the release left half-way."""

import gzip
import io
import os
import re
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from types import SimpleNamespace

import httpx
import polars as pl
import psutil

from tests.contract.snapshots import RELEASE_DIRECTORY

COMMAND = [sys.executable, "-m", "tradeoff.cli"]
ADMIN_TOKEN = "a-token-for-contract-tests"
STUDY_PATH = "/api/v1/studies/contract"
# One session stopped after each of these numbers of answers.
ANSWER_COUNTS = (0, 1, 3, 6, 9, 13, 17, 22, 27, 33, 39, 45, 52, 58)
TABLES = ("trials", "items", "ratings", "participants", "estimates", "events")
EXPORTS = (
    *(f"{table}.csv" for table in TABLES),
    *("trials.parquet", "hbayesdm.txt", "hddm.csv", "hddm-items.csv"),
)


@contextmanager
def serve_database(path, fit_worker_count=0):
    environment = {k: v for k, v in os.environ.items() if not k.startswith("TRADEOFF_")} | {
        "TRADEOFF_DATABASE_URL": f"sqlite:///{path}",
        "TRADEOFF_ADMIN_TOKEN": ADMIN_TOKEN,
        "TRADEOFF_FIT_WORKERS": str(fit_worker_count),
    }
    command = [*COMMAND, "serve", "--port", "0", "--workers", "1"]
    with psutil.Popen(
        command, env=environment, cwd=path.parent, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            matches = (re.search(r"http://127\.0\.0\.1:\d+", line) for line in process.stdout)
            url = next(filter(None, matches))[0]
            headers = {"Authorization": f"Bearer {ADMIN_TOKEN}"}
            with (
                httpx.Client(base_url=url, timeout=60) as client,
                httpx.Client(base_url=url, timeout=60, headers=headers) as admin,
            ):
                yield SimpleNamespace(url=url, client=client, admin=admin, database_path=path)
        finally:
            process.terminate()


def serve_release_database(directory):
    path = directory / "tradeoff.db"
    path.write_bytes(gzip.decompress((RELEASE_DIRECTORY / "tradeoff.db.gz").read_bytes()))
    return serve_database(path)


def build_response(trial):
    """A function of the trial alone, with some missed, fast and unfocused trials."""
    index = trial["index"]
    response = {"rt_ms": 200 if index % 9 == 2 else 700 + 10 * index, "lost_focus": index % 8 == 1}
    if trial["kind"] == "rating":
        return response | {"choice": None, "rating": 1 + index * 7 % 11 % 4}
    if trial["kind"] == "acceptance":
        return response | {"choice": "yes" if index % 3 else "no"}
    if trial["block"] == "delay" and index % 13 == 4:
        return {"choice": None, "rt_ms": None}
    is_low = 1.6 * trial["offer"]["reward_low"] > trial["offer"]["reward_high"]
    return response | {"choice": "low" if is_low else "high"}


def join_study(server, participant):
    body = {"participant": participant, "key": "secret"}
    return server.client.post(f"{STUDY_PATH}/sessions", json=body).raise_for_status().json()


def run_session(server, participant, answer_count=None):
    """Join or resume, and answer until `answer_count` or the end. Returns the id and replies."""
    joined = join_study(server, participant)
    headers = {"Authorization": f"Bearer {joined['token']}"}

    def put(path, body):
        url = f"/api/v1/sessions/{joined['id']}/{path}"
        return server.client.put(url, json=body, headers=headers).raise_for_status()

    replies = [{"trial": joined["trial"]}]
    while (trial := replies[-1]["trial"]) and trial["index"] != answer_count:
        replies.append(put(f"trials/{trial['index']}/response", build_response(trial)).json())
        if effort := replies[-1]["effort"]:
            event = {"kind": "effort", "index": effort["index"], "achieved": 30, "reached": True}
            put(f"events/effort-{effort['index']}", event)
    return joined["id"], replies


def continue_session(server, answer_count):
    session_id, replies = run_session(server, f"after{answer_count}")
    with closing(sqlite3.connect(server.database_path)) as connection:
        query = "SELECT number FROM trials WHERE paid AND session_id = ?"
        (paid_trial,) = connection.execute(query, [session_id]).fetchone()
    ending = join_study(server, f"after{answer_count}")["ending"]
    return {
        "replies": replies,
        "bonus": {"paid_trial": paid_trial, **ending["bonus"]},
        "estimates": server.admin.get(f"/api/v1/sessions/{session_id}/estimates").json(),
    }


def download_table(server, name):
    path = name if name == "identities.csv" else f"exports/{name}"
    content = io.BytesIO(server.admin.get(f"{STUDY_PATH}/{path}").raise_for_status().content)
    if name.endswith(".parquet"):
        return pl.read_parquet(content)
    separator = "\t" if name.endswith(".txt") else ","
    return pl.read_csv(content, separator=separator, infer_schema_length=None)
