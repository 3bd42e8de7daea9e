"""Helpers that submit fits, poll them and control worker processes."""

import csv
import io
import json
import subprocess
import zlib
from contextlib import contextmanager, suppress

import numpy as np
import psutil
from sqlalchemy import select

from tests.support.servers import TRADEOFF_COMMAND, wait_until
from tradeoff.server.fits import tables

FITS_PATH, UPLOADS_PATH = "/api/v1/fits", "/api/v1/uploads"
DELAY_SETTINGS = {"cost_type": "delay", "hierarchical": False}


def build_delay_csv(participant_count, trial_count=40, seed=0):
    """Return the CSV bytes of hyperbolic discounters with `log_alpha` evenly from -6 to -3."""
    rng, lines = np.random.default_rng(seed), []
    for index, log_alpha in enumerate(np.linspace(-6, -3, participant_count)):
        rewards, days = (
            rng.integers(5, 100, trial_count),
            rng.choice([7, 30, 90, 180, 365], trial_count),
        )
        chose_low = rewards - 100 / (1 + np.exp(log_alpha) * days) > rng.logistic(0, 3, trial_count)
        lines += [
            f"p{index},{reward},0,100,{day},{'low' if low else 'high'}"
            for reward, day, low in zip(rewards, days, chose_low, strict=True)
        ]
    header = "participant,reward_low,cost_low,reward_high,cost_high,choice"
    return "\n".join([header, *lines]).encode()


def upload_file(server, content, name="trials.csv"):
    response = server.admin.post(UPLOADS_PATH, files={"files": (name, content)})
    assert response.status_code == 201, response.text
    return response.json()[0]["id"]


def post_files(server, files, settings=DELAY_SETTINGS, kind="choice", **request_options):
    form = {"kind": kind, "settings": json.dumps(settings)}
    return server.admin.post(
        FITS_PATH, data=form, files=[("files", file) for file in files], **request_options
    )


def submit_fit(server, kind="choice", **request):
    response = server.admin.post(FITS_PATH, json={"kind": kind, **request})
    assert response.status_code == 202, response.text
    return response.json()["id"]


def fetch_fit(server, fit_id):
    """Return the fit's JSON, or `{}` while the database is unavailable."""
    response = server.admin.get(f"{FITS_PATH}/{fit_id}")
    return {} if response.status_code == 503 else response.raise_for_status().json()


def wait_for_fit(server, fit_id, condition, interval_seconds=0.1):
    return wait_until(
        lambda: (fit := fetch_fit(server, fit_id)) and condition(fit) and fit, 180, interval_seconds
    )


def wait_for_fit_status(server, fit_id, status="done"):
    fit = wait_for_fit(server, fit_id, lambda fit: fit["status"] not in ("queued", "running"))
    assert fit["status"] == status, fit
    return fit


def download_fit_file(server, fit_id, name):
    return server.admin.get(f"{FITS_PATH}/{fit_id}/files/{name}").raise_for_status().content


def download_fit_files(server, fit_id):
    return {
        f["name"]: download_fit_file(server, fit_id, f["name"])
        for f in wait_for_fit_status(server, fit_id)["files"]
    }


def download_fit_rows(server, fit_id, name="participants.csv"):
    return list(csv.DictReader(io.StringIO(download_fit_file(server, fit_id, name).decode())))


def dump_fit_tables(database):
    """Return every cell of the fit tables, decompressed and concatenated."""
    fit_tables = (tables.fits, tables.files, tables.parts, tables.mentions, tables.session_fits)
    with database.read() as connection:
        cells = [cell for t in fit_tables for row in connection.execute(select(t)) for cell in row]
    return b"".join(zlib.decompress(c) if isinstance(c, bytes) else str(c).encode() for c in cells)


def list_spawned_children(process):
    """Return the running children, without multiprocessing's resource tracker."""
    children = []
    for child in process.children():
        with suppress(psutil.Error):
            if "spawn_main" in " ".join(child.cmdline()):
                children.append(child)
    return children


def has_exited(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def wait_for_fit_stage(server, fit_id, stage="Fitting"):
    def has_reached_stage(fit):
        assert fit["status"] in ("queued", "running"), fit
        return fit["progress"] and fit["progress"]["stage"].startswith(stage)

    return wait_for_fit(server, fit_id, has_reached_stage, interval_seconds=0.04)


@contextmanager
def suspend_process(process):
    process.suspend()
    try:
        yield process
    finally:
        with suppress(psutil.NoSuchProcess):
            process.resume()


class Worker:
    """A `tradeoff worker` process on a server's database."""

    def __init__(self, server, *arguments, environment=None):
        command = [*TRADEOFF_COMMAND, "worker", "--processes", "1", *map(str, arguments)]
        variables = server.environment | (environment or {})
        self.process = psutil.Popen(command, env=variables, stdout=subprocess.PIPE)
        assert self.process.stdout.readline().startswith(b"Taking fits from")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with suppress(psutil.NoSuchProcess):
            for process in [self.process, *self.process.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
        self.process.wait()
        self.process.stdout.close()
