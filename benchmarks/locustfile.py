"""Simulated participants for Locust. Each user runs whole sessions in sequence.

locust -f benchmarks/locustfile.py --host http://127.0.0.1:8000 --slug demo -u 100 -r 20 -t 1m
"""

import math
import random
import secrets
import time
from urllib.parse import urlsplit

from locust import FastHttpUser, events, task
from locust.exception import StopUser


@events.init_command_line_parser.add_listener
def add_arguments(parser):
    parser.add_argument("--slug", default="demo", help="An open study of reward/cost choices")
    parser.add_argument("--pace", type=float, default=3.0, help="Mean seconds between answers")


class ParticipantUser(FastHttpUser):
    network_timeout = connection_timeout = 30

    def on_start(self):
        if urlsplit(self.host).hostname not in ("127.0.0.1", "localhost", "::1"):
            self.environment.process_exit_code = 2
            print(f"This generator loads a server on loopback only, not {self.host}")
            self.environment.runner.quit()
            raise StopUser

    @task
    def run_session(self):
        options = self.environment.parsed_options
        body = {"participant": secrets.token_hex(12), "key": secrets.token_hex(12)}
        joined = self.client.post(
            f"/api/v1/studies/{options.slug}/sessions", json=body, name="join"
        )
        if joined.status_code != 200:
            time.sleep(options.pace)
            return
        session, alpha = joined.json(), math.exp(random.gauss(-4, 1.2))
        path, trial = f"/api/v1/sessions/{session['id']}", session["trial"]
        headers = {"Authorization": f"Bearer {session['token']}"}
        while trial:
            seconds = options.pace * random.uniform(0.3, 1.7)
            time.sleep(seconds)
            offer = trial["offer"]
            value_difference = offer["reward_low"] - offer["reward_high"] / (
                1 + alpha * offer["cost_high"]
            )
            body = {
                "choice": "low" if random.gauss(value_difference, 10) > 0 else "high",
                "rt_ms": 1e3 * seconds,
            }
            response_path = f"{path}/trials/{trial['index']}/response"
            response = self.client.put(response_path, json=body, headers=headers, name="answer")
            trial = response.json()["trial"] if response.status_code == 200 else trial
        self.client.get(path, headers=headers, name="ending")
