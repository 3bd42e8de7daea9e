"""The live view, quality flags, exclusion and erasure."""

import itertools
import re
from pathlib import Path

import numpy as np
import pytest
from sqlalchemy import inspect, text, update

from tests.support import simulated_sessions
from tests.support.dashboard import (
    BONUS,
    FormParser,
    open_write_transaction,
    parse_csv_response,
    read_audit_log,
)
from tests.support.pacing import finish_slowly
from tests.support.servers import DELAY_BLOCK, make_unique_name
from tradeoff.design.session.estimates import PhaseSummary
from tradeoff.server.monitoring.quality import compute_phase_flags
from tradeoff.server.storage.tables import sessions


def test_the_funnel_departures_and_balance_count_all_sessions_except_pilots(any_server):
    server = any_server
    slug = server.create_study({"trials": 8}, conditions=[{"name": "a"}, {"name": "b"}])
    study_path = f"/api/v1/studies/{slug}"
    pilot_key = server.admin.get(study_path).json()["links"]["pilot"].partition("=")[2]
    server.join(slug, pilot=pilot_key).submit_answer("low")
    for _ in range(2):
        server.join(slug).finish_session()
    server.join(slug, consent=False)
    idle, active, expired = (server.join(slug) for _ in range(3))
    for participant, answer_count in ((active, 6), (expired, 2)):
        for _ in range(answer_count):
            participant.submit_answer("low", previous_request_ms=80)
    with open_write_transaction(server) as connection:
        statement = update(sessions).where(sessions.c.id.in_([idle.id, expired.id]))
        connection.execute(statement.values(expires_at=0))
    progress = server.admin.get(f"{study_path}/progress").json()
    assert [stage["people"] for stage in progress["funnel"]] == [6, 5, 4, 4, 3, 3, 2]
    assert {departure["place"]: departure["people"] for departure in progress["departures"]} == {
        "At consent": {"declined": 1},
        "Before the first trial": {"expired": 1},
        "delay, decision1": {"expired": 1},
    }
    assert [
        (session["id"], session["answered"], session["length"]) for session in progress["under_way"]
    ] == [(active.id, 6, 8)]
    assert [cell["finished"] for cell in progress["cells"]] == [1, 1]
    latency = server.admin.get(f"{study_path}/health").json()["client"]
    assert (latency["answers"], latency["median_ms"]) == (8, 80)


def test_a_browsers_error_is_shown_without_the_recruiters_id(server, members):
    participant = server.join(slug := server.create_study(), "5f3a9c")
    message = (
        "Boom for 5f3a9c at https://lab.example/s/x?PROLIFIC_PID=5f3a9c&SESSION_ID=77aa line 3"
    )
    participant.request("PUT", "/events/e1", {"kind": "error", "message": message})
    for path in (f"/admin/studies/{slug}", f"/admin/sessions/{participant.id}"):
        html = members["viewer"].get(path).text
        assert "Boom for [id] at https://lab.example/s/x line 3" in html
        assert "5f3a9c" not in html


def test_each_poor_response_pattern_raises_its_flag(server):
    slug = server.create_study({"trials": 30, "catch_trials": 2})

    def choose_consistently(trial):
        offer = trial["offer"]
        low, high = (
            offer[f"reward_{side}"] / (1 + 0.02 * offer[f"cost_{side}"]) for side in ("low", "high")
        )
        return "low" if low > high else "high"

    def fail_catch_trials(trial):
        is_catch = trial["offer"]["cost_high"] == 0
        return "low" if is_catch else choose_consistently(trial)

    def choose_larger_reward(trial):
        return "low" if trial["offer"]["reward_low"] == 100 else "high"

    choosers_by_flags = {
        (): choose_consistently,
        ("failed_catch",): fail_catch_trials,
        ("fast",): lambda trial: {"choice": choose_consistently(trial), "rt_ms": 150},
        ("lost_focus",): lambda trial: {"choice": choose_consistently(trial), "lost_focus": True},
        ("one_sided", "beyond_offers"): choose_larger_reward,
    }
    for chooser in choosers_by_flags.values():
        finish_slowly(server, server.join(slug), chooser)
    participants = server.admin.get(f"/api/v1/studies/{slug}/sessions").json()
    assert [tuple(participant["flags"]) for participant in participants] == list(choosers_by_flags)


@pytest.mark.parametrize("cost_type", ["delay", "effort", "risk"])
def test_most_random_responders_and_few_typical_participants_are_flagged(cost_type):
    protocol = simulated_sessions.compile_study({"cost_type": cost_type, "trials": 30})
    (block,), rng = protocol.study.blocks, np.random.default_rng(0)

    def simulate_flags(chooser):
        *_, (_, _, final_session) = steps = list(
            simulated_sessions.iterate_steps(protocol, chooser)
        )
        mean, sd = tuple(final_session.posterior.mean), tuple(final_session.posterior.sd)
        low_count = sum(low for _, low, _ in steps)
        summary = PhaseSummary(
            block=cost_type, phase="", trials=30, lows=low_count, mean=mean, sd=sd
        )
        return compute_phase_flags(protocol, summary)

    random_flags = [simulate_flags(lambda _: rng.random() < 0.5) for _ in range(15)]
    thetas = rng.normal(block.compiled.model.prior.mean, 0.5, (15, 2))
    typical_flags = [
        simulate_flags(simulated_sessions.build_softmax_chooser(block, theta, rng))
        for theta in thetas
    ]
    assert sum("near_random" in raised for raised in random_flags) >= 10
    assert sum(map(bool, typical_flags)) <= 1


def test_an_exclusion_requires_a_reason_filters_exports_and_can_be_undone(any_server):
    server, slug = any_server, any_server.create_study()
    included, excluded = server.join(slug), server.join(slug)
    for participant in (included, excluded):
        participant.finish_session()
    path = f"{excluded.path}/exclusion"
    assert server.admin.put(path, json={"reason": "  "}).status_code == 422
    server.admin.put(path, json={"reason": "asleep"}).raise_for_status()
    assert {row["participant"] for row in server.fetch_export_rows(slug)} == {included.id}
    export_path = f"/api/v1/studies/{slug}/exports/participants.csv?excluded=true"
    assert sorted(
        row["exclusion"] for row in parse_csv_response(server.admin.get(export_path))
    ) == [
        "",
        "asleep",
    ]
    server.admin.delete(path).raise_for_status()
    assert {row["participant"] for row in server.fetch_export_rows(slug)} == {
        included.id,
        excluded.id,
    }
    assert [entry[1:] for entry in read_audit_log(server, excluded.id)] == [
        ("exclude participant", "asleep"),
        ("undo exclusion", ""),
    ]


def test_an_admin_cannot_undo_a_withdrawal(server):
    participant = server.join(slug := server.create_study())
    participant.finish_session()
    participant.request("POST", "/leave", {"reason": "withdrawn"})
    path = f"{participant.path}/exclusion"
    assert server.admin.put(path, json={"reason": "another"}).status_code == 409
    assert server.admin.delete(path).status_code == 409
    for name in ("trials", "participants", "estimates"):
        response = server.admin.get(f"/api/v1/studies/{slug}/exports/{name}.csv?excluded=true")
        assert parse_csv_response(response) == []


def test_erasure_leaves_only_a_pseudonym_in_the_log(any_server):
    server, name, reason = any_server, make_unique_name("erasable"), make_unique_name("private")
    slug = server.create_study(bonus=BONUS)
    other_participant, participant = server.join(slug), server.join(slug, name)
    participant.request("PUT", "/events/e", {"kind": "step", "name": "consent"})
    other_participant.finish_session()
    participant.finish_session()
    server.admin.put(f"{participant.path}/exclusion", json={"reason": reason})
    assert server.admin.delete(participant.path).status_code == 204
    assert participant.request("GET").status_code == 401
    with open_write_transaction(server) as connection:
        rows = {
            table_name: str(connection.execute(text(f"SELECT * FROM {table_name}")).all())
            for table_name in inspect(connection).get_table_names()
        }
    candidates = itertools.product(rows, (participant.id, name, reason))
    assert [
        (table_name, value) for table_name, value in candidates if value in rows[table_name]
    ] == [("logbook", participant.id)]
    assert {row["participant"] for row in server.fetch_export_rows(slug)} == {other_participant.id}
    if server.database_url.startswith("sqlite"):
        for file in Path(server.database_url.removeprefix("sqlite:///")).parent.iterdir():
            assert name.encode() not in file.read_bytes()


def test_a_model_with_a_third_parameter_and_a_rival_has_its_pages(server, members):
    block = {"utility": "R / (1 + alpha * C ^ s)", "rivals": ["exponential"], "trials": 4}
    slug = server.create_study(block | {"prior": {"log_s": {"mean": 0, "sd": 0.5}}})
    participant = server.join(slug)
    participant.finish_session()
    html = members["viewer"].get(f"/admin/sessions/{participant.id}").text
    assert "<dt>log s</dt>" in html
    assert "<dt>P(exponential)</dt>" in html
    for tab in ("/participants", "/design"):
        assert "<svg" in members["viewer"].get(f"/admin/studies/{slug}{tab}").text
    assert [row["parameter"] for row in server.fetch_export_rows(slug, "estimates")] == [
        *("log_alpha", "log_s", "log_beta", f"p({block['utility']})", "p(exponential)")
    ]


def test_a_fit_is_started_once_by_a_double_click_and_can_be_cancelled(server, experimenter):
    server.join(slug := server.create_study()).finish_session()
    path = f"/admin/studies/{slug}/fits"
    form = FormParser(experimenter.get(path).text).values
    assert FormParser(experimenter.post_form(path, form | {"more": "laps=0"}).text).invalid == [
        "more"
    ]
    (fit_page,) = {experimenter.post_form(path, form).headers["location"] for _ in range(2)}
    experimenter.post_form(f"{fit_page}/cancel")
    (fit,) = server.admin.get(f"/api/v1/fits?study={slug}").json()
    assert (fit["status"], fit["started_by"]) == ("cancelled", experimenter.name)


def test_a_resume_link_from_the_page_opens_the_session(server, experimenter):
    participant = server.join(server.create_study())
    response = experimenter.post_form(f"/admin/sessions/{participant.id}/resume-link")
    html = experimenter.get(response.headers["location"]).text
    participant.headers = {
        "Authorization": "Bearer " + re.search(r"#resume=\w+\.([\w-]+)", html)[1]
    }
    assert participant.fetch_view()["trial"] == participant.trial


def test_a_participant_who_always_presses_one_key_is_flagged(server):
    slug = server.create_study({"trials": 20})
    server.join(slug).finish_session(lambda trial: "low" if trial["low_side"] == "left" else "high")
    (participant,) = server.admin.get(f"/api/v1/studies/{slug}/sessions").json()
    assert "same_side" in participant["flags"]


def test_a_sessions_length_depends_on_its_condition(server):
    two_others_condition = {"name": "two", "blocks": {"delay": {"other": ["same", "noisy"]}}}
    slug = server.create_study(
        {"kind": "alignment", "trials": 4}, conditions=[{"name": "one"}, two_others_condition]
    )
    for _ in range(2):
        server.join(slug)
    under_way = server.admin.get(f"/api/v1/studies/{slug}/progress").json()["under_way"]
    assert sorted(participant["length"] for participant in under_way) == [3 * 4, 5 * 4]
    assert "Up to 20 trials" in server.admin.get(f"/admin/studies/{slug}/design").text


def test_a_phase_that_stopped_early_is_still_checked_for_flags():
    protocol = simulated_sessions.compile_study(
        {"cost_type": "delay", "stop": {"sd": 1, "min_trials": 5}}
    )
    summary = PhaseSummary(block="delay", phase="decision1", trials=6, mean=(9, -1.6), sd=(0.9, 1))
    assert compute_phase_flags(protocol, summary) == ["beyond_offers", "outside_prior"]


def test_a_withdrawal_after_finishing_is_listed_as_withdrawn(server, experimenter):
    participant = server.join(slug := server.create_study())
    participant.finish_session()
    participant.request("POST", "/leave", {"reason": "withdrawn"})
    html = experimenter.get(f"/admin/studies/{slug}/participants?show=withdrawn").text
    assert "withdrew after finishing" in html
    assert "pill excluded" not in html
    identities = parse_csv_response(server.admin.get(f"/api/v1/studies/{slug}/identities.csv"))
    assert [row["participant"] for row in identities] == [participant.id]


def test_live_estimates_pool_the_versions_whose_block_has_the_same_scale(server, experimenter):
    slug = server.create_study()
    for block, expected_count in (({}, 1), ({"pause_ms": 0}, 2), ({"utility": "exponential"}, 1)):
        study = {"slug": slug, "blocks": [DELAY_BLOCK | {"trials": 4} | block]}
        server.admin.put(f"/api/v1/studies/{slug}", json=study).raise_for_status()
        server.join(slug).finish_session()
        html = experimenter.get(f"/admin/studies/{slug}/participants").text
        assert f"A histogram of {expected_count} estimate" in html


def test_a_phase_with_no_answer_has_no_row_in_the_estimates_export(server):
    slug = server.create_study({"trials": 2})
    server.join(slug).finish_session(lambda _: None)
    assert server.fetch_export_rows(slug, "estimates") == []


def test_an_oversized_form_gets_an_html_error(server, experimenter):
    response = experimenter.post_form(
        f"/admin/studies/{server.create_study()}/status", {"status": "x" * 20_000}
    )
    assert (response.status_code, response.headers["content-type"][:9]) == (413, "text/html")
