"""Concurrent clients that keep answering during faults, and a check for lost answers."""

import random
import threading
import time
from collections import defaultdict

import httpx
from sqlalchemy import select

from tests.support.servers import wait_until
from tradeoff.design.session.serialization import deserialize_trial
from tradeoff.design.session.state import Session
from tradeoff.design.trial import TrialAnswer
from tradeoff.server.context import AppContext
from tradeoff.server.sessions.service import get_session
from tradeoff.server.settings import Settings
from tradeoff.server.storage.database import Database
from tradeoff.server.storage.tables import identities, sessions, trials


class Traffic:
    """`pair_count` pairs of tabs. The tabs of a pair race through the same sessions with
    independent choices, retry requests, discard 10% of responses and pick a random server for
    each request."""

    def __init__(self, urls, slug, pair_count, timeout_seconds=120, pause_seconds=0.0):
        self.urls, self.slug, self.timeout_seconds, self.pause_seconds = (
            urls,
            slug,
            timeout_seconds,
            pause_seconds,
        )
        self.acknowledged, self.conflicts, self.failures = defaultdict(set), 0, []
        self.unavailable_count, self._stopping = 0, threading.Event()
        tabs = [
            (pair_index, tab_index) for pair_index in range(pair_count) for tab_index in range(2)
        ]
        self._threads = [
            threading.Thread(target=self._run_tab, args=arguments, daemon=True)
            for arguments in tabs
        ]
        for thread in self._threads:
            thread.start()

    def wait_for_sessions(self):
        """Wait for every started session to finish."""
        self._stopping.set()
        for thread in self._threads:
            thread.join()
        assert not self.failures

    def _run_tab(self, pair_index, tab_index):
        rng = random.Random(f"{pair_index}/{tab_index}")
        try:
            with httpx.Client(timeout=30) as client:
                for session_index in range(100_000):
                    if self._stopping.is_set():
                        break
                    self._run_session(client, f"{pair_index}-{session_index}", rng)
        except Exception as error:
            self.failures.append(error)

    def _run_session(self, client, participant, rng):
        def send_with_retries(method, path, body=None, headers=None):
            deadline = time.monotonic() + self.timeout_seconds
            while time.monotonic() < deadline:
                try:
                    url = f"{rng.choice(self.urls)}/api/v1{path}"
                    response = client.request(method, url, json=body, headers=headers)
                    self.unavailable_count += response.status_code == 503
                    if response.status_code != 503 and rng.random() > 0.1:
                        assert response.status_code in (200, 409), response.text
                        return response
                except httpx.TransportError:
                    pass
                time.sleep(0.05 * rng.random() + self.pause_seconds)
            raise TimeoutError(f"{method} {path} timed out after {self.timeout_seconds} s")

        body = {"participant": participant, "key": "k"}
        joined = send_with_retries("POST", f"/studies/{self.slug}/sessions", body).json()
        path, trial = f"/sessions/{joined['id']}", joined["trial"]
        headers = {"Authorization": f"Bearer {joined['token']}"}
        while trial:
            time.sleep(self.pause_seconds)
            body = {"choice": rng.choice(["low", "high"]), "rt_ms": 800}
            response = send_with_retries(
                "PUT", f"{path}/trials/{trial['index']}/response", body, headers
            )
            if response.status_code == 200:
                record = (*trial["offer"].values(), body["choice"])
                self.acknowledged[joined["id"], trial["index"]].add(record)
            else:
                self.conflicts += 1
                response = send_with_retries("GET", path, headers=headers)
            trial = response.json()["trial"]

    def check_database(self, database_url):
        """Assert that every acknowledged answer is stored once, that every session is finished,
        and that a replay from its seed gives the same trials and posterior."""
        context = AppContext(Settings(), Database(database_url))
        with context.database.read() as connection:
            session_rows = connection.execute(select(sessions)).all()
            participant_ids = connection.scalars(select(identities.c.participant)).all()
            trial_rows = connection.execute(select(trials).order_by(trials.c.number)).all()
        stored = {
            (r.session_id, r.number): {(*deserialize_trial(r).offer, r.choice)} for r in trial_rows
        }
        assert stored == self.acknowledged
        assert len(set(participant_ids)) == len(session_rows)
        by_session = defaultdict(list)
        for trial in trial_rows:
            by_session[trial.session_id].append(trial)
        for row in session_rows:
            replay = Session.start(get_session(context, row.id).plan)
            for trial in by_session[row.id]:
                assert replay.trial == deserialize_trial(trial)
                replay, _ = replay.apply_answer(TrialAnswer(trial.choice))
            assert (row.status, replay.trial) == ("finished", None)
            assert replay.posterior.to_bytes() == row.posterior
        context.database.close()


def wait_for_answers(traffic, count=60):
    target = len(traffic.acknowledged) + count
    wait_until(
        lambda: len(traffic.acknowledged) >= target or traffic.failures, interval_seconds=0.002
    )
