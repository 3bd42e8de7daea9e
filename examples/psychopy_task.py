"""A delay study in PsychoPy, with its offers from a tradeoff server.

    tradeoff serve --demo
    python psychopy_task.py http://127.0.0.1:8000 demo p01

Restarting it with the same participant resumes at the pending trial.
"""

import json
import secrets
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPException
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen


def send_request(method, url, body=None, token=""):
    """Return the response's JSON. Every request is idempotent, so transient errors are retried."""
    headers = {"Content-Type": "application/json", "Authorization": f"Bearer {token}"}
    data = json.dumps(body).encode() if body else None
    request = Request(url, data, headers, method=method)
    while True:
        try:
            with urlopen(request, timeout=10) as response:
                return json.load(response)
        except HTTPError as error:
            if error.code != 429 and error.code < 500:
                raise RuntimeError(error.read().decode()) from None
            print(f"Retrying: {error}", file=sys.stderr)
        except (OSError, HTTPException) as error:
            print(f"Retrying: {error}", file=sys.stderr)
        time.sleep(1)


def run(server, study, participant, key, ask, pause):
    """Return the completion code. `ask(trial)` returns a choice and a response time in ms."""
    credentials = {"participant": participant, "key": key}
    joined = send_request("POST", f"{server}/api/v1/studies/{study}/sessions", credentials)
    session_url = f"{server}/api/v1/sessions/{joined['id']}"
    token = joined["token"]
    trial = joined["trial"]
    with ThreadPoolExecutor(1) as executor:
        while trial:
            choice, rt_ms = ask(trial)
            url = f"{session_url}/trials/{trial['index']}/response"
            answer = {"choice": choice, "rt_ms": rt_ms}
            future = executor.submit(send_request, "PUT", url, answer, token)
            pause()  # The request runs concurrently.
            trial = future.result()["trial"]
    return send_request("GET", session_url, token=token)["ending"]["code"]


def main(server, study, participant):
    from psychopy import core, visual
    from psychopy.hardware.keyboard import Keyboard

    window = visual.Window(fullscr=True, units="height")
    keyboard = Keyboard()
    labels = {
        side: visual.TextStim(window, pos=(x, 0), height=0.06)
        for side, x in (("left", -0.3), ("right", 0.3))
    }

    def ask(trial):
        choices = {side: "low" if side == trial["low_side"] else "high" for side in labels}
        for side, choice in choices.items():
            reward, days = trial["offer"][f"reward_{choice}"], trial["offer"][f"cost_{choice}"]
            labels[side].text = f"${reward:g}\n" + (f"in {days:g} days" if days else "today")
            labels[side].draw()
        window.callOnFlip(keyboard.clock.reset)
        window.flip()
        key_press = keyboard.waitKeys(keyList=["left", "right", "escape"], waitRelease=False)[0]
        if key_press.name == "escape":
            core.quit()
        return choices[key_press.name], 1000 * key_press.rt

    def pause():
        window.flip()
        time.sleep(0.5)

    # The key is this computer's secret. It is stored so that a session can be resumed.
    key_file = Path("tradeoff-key.txt")
    if not key_file.exists():
        key_file.write_text(secrets.token_hex(16))
    code = run(server, study, participant, key_file.read_text(), ask, pause)
    window.close()
    print("Completion code:", code)


if __name__ == "__main__":
    main(*sys.argv[1:])
