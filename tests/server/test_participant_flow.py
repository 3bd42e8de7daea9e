"""A participant's flow through a paid study, over the API."""

import json
import re
import sqlite3
import time
import tomllib
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest
from sqlalchemy import select, update

from tests.support.servers import Participant, Server, choose_response, wait_until
from tradeoff.server.storage.database import Database
from tradeoff.server.storage.tables import bonuses, events, sessions, trials
from tradeoff.study_file import read_template_text

CODES = {"finished": "FINISHED1", "declined": "DECLINED1", "screened_out": "SCREENED1"}
SONA_URL = (
    "https://school.sona-systems.com/webstudy_credit.aspx?experiment_id=7&credit_token=s3cret"
)


def read_rows(server, query):
    with Database(server.database_url).read() as connection:
        return connection.execute(query).all()


def get_statuses(server, slug):
    return {
        summary["id"]: summary["status"]
        for summary in server.admin.get(f"/api/v1/studies/{slug}/sessions").json()
    }


def load_alignment_design(**block_keys):
    study = tomllib.loads(read_template_text("alignment"))
    del study["slug"]
    return [block | block_keys for block in study.pop("blocks")], study


def test_no_participant_response_reveals_the_design(server):
    blocks, study = load_alignment_design(trials=4, catch_trials=1)
    for condition in study["conditions"]:
        condition["name"] = f"cellname{condition['name']}"
    recruitment = {"codes": CODES, "sona_url": SONA_URL}
    slug = server.create_study(*blocks, **study, recruitment=recruitment, bonus={"cap": 5})
    paths = server.client.get("/openapi.json").json()["paths"]
    participant = server.join(slug, "p", source="sona", consent=True)
    bodies, feedback = [participant.joined], []
    while trial := participant.trial:
        for template in paths:
            path = re.sub(
                r"{\w+}", "0", template.replace("{id}", participant.id).replace("{slug}", slug)
            )
            if "get" in paths[template] and path.startswith("/api") and trial["position"] < 2:
                bodies.append(server.client.get(path, headers=participant.headers).json())
        bodies.append(server.client.get(f"/s/{slug}").text)
        bodies += [server.join(slug, "p").joined, participant.request("POST", "/resume").json()]
        bodies.append(participant.put_response(trial["index"] + 1, "low").json())
        reply = participant.submit_answer(choose_response(trial))
        feedback.append(reply.pop("feedback"))
        bodies.append(reply)
        assert (feedback[-1] is not None) == (trial["kind"] == "prediction")
    text = json.dumps(bodies)
    forbidden_strings = ["log_alpha", "log_beta", "cellname", "s3cret", "seed", "not a real person"]
    forbidden_values = (
        "other_choice",
        "same",
        "different",
        "noisy",
        "catch",
        "paid",
        "mean",
        "condition",
    )
    for secret in (
        *forbidden_strings,
        *CODES.values(),
        *(f'"{word}"' for word in forbidden_values),
    ):
        assert secret not in text
    trial_rows = read_rows(
        server,
        select(trials).where(trials.c.session_id == participant.id).order_by(trials.c.number),
    )
    numbers = {n for row in trial_rows for n in (row.other_log_alpha, row.mean_log_alpha) if n}
    assert not [number for number in numbers if f"{abs(number):.8f}"[:7] in text]
    assert [f and f["other_choice"] for f in feedback] == [row.other_choice for row in trial_rows]
    ending = participant.fetch_view()["ending"]
    assert ending["redirect_url"] == f"{SONA_URL}&survey_code=p"
    assert "not a real person" in ending["debrief_html"]


def test_the_completion_code_is_sent_after_the_last_response_and_on_resume(any_server):
    slug = any_server.create_study(recruitment={"codes": CODES})
    participant = any_server.join(slug, "p", source="prolific")
    while participant.trial:
        assert participant.fetch_view()["ending"] is None
        participant.submit_answer("low")
    for ending in (participant.fetch_view()["ending"], any_server.join(slug, "p").joined["ending"]):
        assert ending["code"] == "FINISHED1"
        assert (
            ending["redirect_url"] == "https://app.prolific.com/submissions/complete?cc=FINISHED1"
        )
        assert ending["debrief_html"] is None


def test_the_redirect_url_and_debrief_are_escaped(server):
    recruitment = {"redirect_url": "https://lab.example/?p={participant}&c={code}"}
    slug = server.create_study(recruitment=recruitment, debrief="<script>x</script> **Thanks**")
    participant, other = server.join(slug, "a&b={code}#"), server.join(slug)
    participant.finish_session(), other.finish_session()
    ending = participant.fetch_view()["ending"]
    assert (
        ending["redirect_url"] == f"https://lab.example/?p=a%26b%3D%7Bcode%7D%23&c={ending['code']}"
    )
    assert ending["code"] != other.fetch_view()["ending"]["code"]
    assert (
        ending["debrief_html"] == "<p>&lt;script&gt;x&lt;/script&gt; <strong>Thanks</strong></p>\n"
    )


def test_each_early_ending_has_a_distinct_status(any_server):
    slug = any_server.create_study(recruitment={"codes": CODES}, expiry_minutes=0.03)
    declined = any_server.join(slug, consent=False, source="prolific")
    assert (declined.trial, declined.joined["ending"]["code"]) == (None, "DECLINED1")
    participants = {"declined": declined}
    for status in ("withdrawn", "screened_out", "expired"):
        participant = participants[status] = any_server.join(slug, consent=True)
        participant.submit_answer("low")
        if status != "expired":
            view = participant.request("POST", "/leave", {"reason": status}).json()
            assert (view["status"], view["ending"]["code"]) == (status, CODES.get(status))
    wait_until(lambda: get_statuses(any_server, slug)[participants["expired"].id] == "expired")
    assert get_statuses(any_server, slug) == {
        participant.id: status for status, participant in participants.items()
    }
    for status, participant in participants.items():
        reply = participant.put_response(int(status != "declined"), "low")
        assert (reply.status_code, reply.json()["code"]) == (410, status)
    assert {row["session_status"] for row in any_server.fetch_export_rows(slug)} == {
        "screened_out",
        "expired",
    }


def test_withdrawal_after_the_debrief_keeps_the_bonus_and_excludes_the_data(server):
    slug = server.create_study(bonus={"cap": 5})
    participant = server.join(slug)
    participant.finish_session()
    ending = participant.fetch_view()["ending"]
    assert participant.request("POST", "/leave", {"reason": "withdrawn"}).json()["ending"] == ending
    assert server.fetch_export_rows(slug) == []


def test_a_resume_link_reopens_a_session_and_records_the_idle_time(any_server):
    slug = any_server.create_study()
    participant = any_server.join(slug, "p")
    participant.submit_answer("low")
    with Database(any_server.database_url).write() as connection:
        past_times = {"expires_at": time.time() - 1, "last_seen_at": time.time() - 9000}
        connection.execute(
            update(sessions).where(sessions.c.id == participant.id).values(past_times)
        )
    assert participant.fetch_view()["status"] == "expired"
    lookup = any_server.admin.post(
        f"/api/v1/studies/{slug}/sessions/lookup", json={"participant": "p"}
    )
    link = any_server.admin.post(f"/api/v1/sessions/{lookup.json()['id']}/resume-link").json()[
        "url"
    ]
    session_id, token = urlsplit(link).fragment.removeprefix("resume=").split(".")
    resumed = Participant(
        any_server.client, {"id": session_id, "token": token, "trial": participant.trial}
    )
    assert resumed.request("POST", "/resume").json()["trial"] == participant.trial
    assert len(resumed.finish_session()) == 3
    ((data,),) = read_rows(
        any_server, select(events.c.data).where(events.c.session_id == participant.id)
    )
    assert json.loads(data)["gap_s"] == pytest.approx(9000, abs=60)


def test_concurrent_final_responses_create_one_bonus(any_server):
    slug = any_server.create_study(bonus={"rate": 0.03, "cap": 50})
    participant = any_server.join(slug)
    for _ in range(3):
        participant.submit_answer("high")
    with ThreadPoolExecutor(6) as pool:
        assert set(
            pool.map(lambda _: participant.put_response(3, "high").status_code, range(6))
        ) == {200}
    (bonus,) = read_rows(any_server, select(bonuses).where(bonuses.c.session_id == participant.id))
    delay = float(any_server.fetch_export_rows(slug)[bonus.trial_number]["cost_high"])
    assert bonus.thousandths == 3000
    assert participant.fetch_view()["ending"]["bonus"] == {
        "amount": 3,
        "currency": "USD",
        "delay_days": delay,
        "zero_reason": None,
    }


@pytest.mark.parametrize("reached", [True, False])
def test_a_chosen_effort_stays_due_until_reported_and_decides_the_bonus(server, reached):
    block = {"cost_type": "effort", "trials": 3, "effort": {"performed": 1}}
    items_block = {"trials": 3, "kind": "items", "items": ["a", "b"]}
    participant = server.join(server.create_study(block, items_block, bonus={"cap": 5}))
    calibration = {
        "kind": "calibration",
        "block": "effort",
        "maximum": 310.5,
        "unit": "N",
        "device": "grip",
    }
    for maximum in (310.5, 1):  # a retry changes nothing
        assert (
            participant.request("PUT", "/events/c", calibration | {"maximum": maximum}).status_code
            == 204
        )
    assert participant.fetch_view()["calibrations"] == {"effort": calibration}
    for index in range(3):
        due = {"index": index, "block": "effort", "level": participant.trial["offer"]["cost_high"]}
        assert (
            participant.submit_answer("high")["effort"] == participant.fetch_view()["effort"] == due
        )
        report = {"kind": "effort", "index": index, "achieved": 200, "reached": reached}
        participant.request("PUT", f"/events/e{index}", report)
        assert participant.fetch_view()["effort"] is None
    participant.finish_session()
    assert participant.fetch_view()["ending"]["bonus"]["amount"] == (5 if reached else 0)


def test_a_recruiter_id_is_in_one_table_and_no_ip_address_is_stored(server):
    slug = server.create_study(bonus={"cap": 5})
    server.client.get(f"/s/{slug}?PROLIFIC_PID=5f3a-recruiter")
    participant = server.join(
        slug, "5f3a-recruiter", "5f3a-submission", submission="5f3a-submission"
    )
    participant.finish_session()
    dump = list(sqlite3.connect(server.database_url.removeprefix("sqlite:///")).iterdump())
    assert {line.split()[2] for line in dump if "5f3a-" in line} == {'"identities"'}
    assert not [line for line in dump if participant.id in line and "127.0.0.1" in line]
    assert "5f3a-" not in server.read_log()


def test_300_joins_fill_the_cells_evenly_and_dropouts_are_replaced(database_url):
    blocks, study = load_alignment_design(trials=2)
    with Server(database_url, workers=2) as server, ThreadPoolExecutor(100) as pool:
        slug = server.create_study(*blocks, **study)

        def request_join(name):
            body = {"participant": str(name), "key": "k"}
            return server.client.post(f"/api/v1/studies/{slug}/sessions", json=body).status_code

        def list_active_sessions():
            summaries = server.admin.get(f"/api/v1/studies/{slug}/sessions").json()
            return [summary for summary in summaries if summary["status"] == "active"]

        def count_cells():
            return sorted(
                Counter(
                    (summary["condition"], summary["block_order"])
                    for summary in list_active_sessions()
                ).values()
            )

        assert Counter(pool.map(request_join, range(320))) == {200: 300, 403: 20}
        assert count_cells() == [16] * 6 + [17] * 12
        assert set(
            Counter(summary["condition"] for summary in list_active_sessions()).values()
        ) == {100}
        dropouts = [
            summary["id"] for summary in list_active_sessions() if summary["condition"] == "a"
        ][:60]
        with Database(database_url).write() as connection:
            connection.execute(
                update(sessions).where(sessions.c.id.in_(dropouts)).values(expires_at=0)
            )
        assert Counter(pool.map(request_join, range(400, 470))) == {200: 60, 403: 10}
        assert count_cells() == [16] * 6 + [17] * 12


def test_joins_over_the_rate_limit_get_429(tmp_path):
    with Server(f"sqlite:///{tmp_path}/db", joins_per_minute=3) as server:
        slug = server.create_study()
        bodies = [{"participant": str(number), "key": "k"} for number in range(8)]
        replies = [server.client.post(f"/api/v1/studies/{slug}/sessions", json=b) for b in bodies]
        assert [reply.status_code for reply in replies[:3]] == [200] * 3
        assert any(r.status_code == 429 and r.headers["retry-after"] for r in replies)
        assert server.join(slug, "0", "k").trial
