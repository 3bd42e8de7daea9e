"""Joining, answering and estimates, through real HTTP."""

import csv

import numpy as np
import pytest
from sqlalchemy import func, select

from tests.support.paths import DATA_DIRECTORY, REFERENCE_DIRECTORY, requires_data
from tests.support.servers import choose_response
from tradeoff.server.storage.database import Database
from tradeoff.server.storage.tables import sessions


@requires_data
def test_kirby_participants_end_at_the_reference_posteriors(any_server):
    def load_choices(name):
        rows = np.loadtxt(DATA_DIRECTORY / "delay-kirby" / f"{name}.txt", skiprows=1)
        return {tuple(row[:4]): "high" if row[4] else "low" for row in rows}

    fields = ("reward_low", "cost_low", "reward_high", "cost_high")
    offers = [dict(zip(fields, offer, strict=True)) for offer in load_choices("p01-kirby27")]
    prior = {"log_alpha": {"mean": -4.5, "sd": 2}, "log_beta": {"mean": -1, "sd": 1.5}}
    slug = any_server.create_study({"offers": offers, "prior": prior})
    expected = list(csv.DictReader((REFERENCE_DIRECTORY / "kirby_exact_posteriors.csv").open()))
    assert len(expected) == 15
    for row in expected:
        participant, recorded = any_server.join(slug), load_choices(row["participant"])
        participant.finish_session(
            lambda trial, recorded=recorded: recorded[tuple(trial["offer"].values())]
        )
        (estimate,) = any_server.admin.get(f"{participant.path}/estimates").json()
        assert (estimate["block"], estimate["phase"], estimate["trials"]) == (
            "delay",
            "decision1",
            27,
        )
        for name in ("log_alpha", "log_beta"):
            assert estimate[name]["mean"] == pytest.approx(float(row[f"mean_{name}"]), abs=0.01)
            assert estimate[name]["sd"] == pytest.approx(float(row[f"sd_{name}"]), rel=0.02)


def test_the_same_key_resumes_and_another_key_is_rejected(any_server):
    slug = any_server.create_study()
    participant = any_server.join(slug, "p", "mine")
    participant.submit_answer("low")
    resumed = any_server.join(slug, "p", "mine")
    assert (resumed.id, resumed.trial) == (participant.id, participant.trial)
    assert resumed.fetch_view()["trial"] == participant.fetch_view()["trial"] == participant.trial
    reply = any_server.client.post(
        f"/api/v1/studies/{slug}/sessions", json={"participant": "p", "key": "theirs"}
    )
    assert (reply.status_code, reply.json()["errors"][0]["field"]) == (409, "key")


def test_a_join_without_create_stores_nothing(server):
    slug = server.create_study()
    body = {"participant": "p", "key": "k", "create": False}
    assert server.client.post(f"/api/v1/studies/{slug}/sessions", json=body).status_code == 204
    assert server.admin.get(f"/api/v1/studies/{slug}/sessions").json() == []


def test_a_retried_response_gets_the_original_reply(any_server):
    slug = any_server.create_study({"kind": "alignment", "trials": 4})
    participant = any_server.join(slug)
    exchanges = participant.finish_session()
    assert len(exchanges) == 12
    for trial, reply in exchanges:
        assert participant.put_response(trial["index"], choose_response(trial)).json() == reply
    assert len(any_server.fetch_export_rows(slug)) == 12


def test_a_conflicting_or_out_of_order_response_changes_nothing(any_server):
    slug = any_server.create_study()
    participant = any_server.join(slug)
    participant.submit_answer("low")
    for index, choice, field in [(0, "high", "choice"), (0, None, "choice"), (2, "low", "index")]:
        error_reply = participant.put_response(index, choice)
        assert (error_reply.status_code, error_reply.json()["errors"][0]["field"]) == (409, field)
    assert participant.put_response(10**30, "low").status_code == 409
    assert participant.fetch_view()["trial"] == participant.trial
    assert [row["choice"] for row in any_server.fetch_export_rows(slug)] == ["low"]


@pytest.mark.parametrize(
    ("body", "field"),
    [
        (b'{"choice": "left"}', "choice"),
        (b'{"choice": "yes"}', "choice"),
        (b'{"rt_ms": 5}', "choice"),
        (b'{"choice": "low", "rt_ms": NaN}', "rt_ms"),
        (b'{"choice": "low", "rt_ms": -1}', "rt_ms"),
        (b'{"choice": "low", "rating": 2}', "rating"),
        (b'{"choice": "low", "rt": 5}', "rt"),
        (b'{"choice": ', "body"),
        (b"[" * 15_000, "body"),
        (b"\xff\xfe\x00", "body"),
        (b'{"choice": "low"}' + b" " * 20_000, "body"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_an_invalid_response_is_rejected_with_its_field(server, body, field):
    participant = server.join(server.create_study())
    headers = participant.headers | {"Content-Type": "application/json"}
    for content in (body, iter([body])):  # with a length, and in chunks
        error_reply = server.client.put(
            f"{participant.path}/trials/0/response", content=content, headers=headers
        )
        assert error_reply.is_client_error
        assert error_reply.headers["content-type"] == "application/problem+json"
        assert error_reply.json()["errors"][0]["field"] == field
    assert participant.fetch_view()["trial"]["index"] == 0


def test_a_missed_trial_is_stored_and_does_not_update_the_posterior(server):
    slug = server.create_study()
    participant = server.join(slug)
    (prior,) = server.admin.get(f"{participant.path}/estimates").json()
    assert prior["trials"] == 0
    participant.submit_answer("low")
    before, missed = server.admin.get(f"{participant.path}/estimates").json(), participant.trial
    participant.submit_answer(None, rt_ms=None)
    assert server.admin.get(f"{participant.path}/estimates").json() == before != [prior]
    assert participant.trial["offer"] != missed["offer"]
    assert [(r["choice"], r["rt_ms"]) for r in server.fetch_export_rows(slug)] == [
        ("low", "900.0"),
        ("", ""),
    ]


def test_a_token_authenticates_only_its_session(server):
    slug = server.create_study()
    first, second = server.join(slug, key="same"), server.join(slug, key="same")
    for headers in ({}, second.headers, {"Authorization": "Bearer"}):
        assert server.client.get(first.path, headers=headers).status_code == 401
        reply = server.client.put(
            f"{first.path}/trials/0/response", json={"choice": "low"}, headers=headers
        )
        assert reply.status_code == 401
    assert first.request("GET", "/estimates").status_code == 401


def test_an_estimate_beyond_the_offers_or_the_prior_is_flagged(server):
    narrow_prior_block = {"trials": 30, "prior": {"log_alpha": {"mean": -8, "sd": 0.5}}}
    for block, chooser, flags in [
        ({"trials": 30}, choose_response, []),
        ({"trials": 30}, lambda _: "low", ["beyond_offers"]),
        (
            narrow_prior_block | {"selection": "random", "trials": 200},
            lambda _: "low",
            ["outside_prior"],
        ),
    ]:
        participant = server.join(server.create_study(block))
        participant.finish_session(chooser)
        assert server.admin.get(f"{participant.path}/estimates").json()[0]["flags"] == flags


def test_stored_state_is_under_16_kb_after_200_trials(server):
    participant = server.join(server.create_study({"trials": 200}))
    participant.finish_session()
    size = sum(func.length(sessions.c[name]) for name in ("posterior", "place", "tally"))
    with Database(server.database_url).read() as connection:
        assert (
            10_000 < connection.scalar(select(size).where(sessions.c.id == participant.id)) < 16_000
        )


def test_the_export_holds_every_trial_under_a_pseudonym(any_server):
    slug = any_server.create_study(
        {"trials": 3}, {"cost_type": "risk", "trials": 2, "catch_trials": 1}
    )
    participants = [any_server.join(slug, f"recruiter-id-{i}") for i in range(23)]
    exchanges_by_id = {participant.id: participant.finish_session() for participant in participants}
    rows = any_server.fetch_export_rows(slug)
    assert "recruiter-id" not in str(rows)
    assert len(rows) == 23 * 6
    for participant in participants:
        session_rows = [row for row in rows if row["participant"] == participant.id]
        assert [row["trial"] for row in session_rows] == list("123123")
        assert [row["cost_type"] for row in session_rows] == ["delay"] * 3 + ["risk"] * 3
        assert sum(int(row["catch"]) for row in session_rows) == 1
        for row, (trial, _) in zip(session_rows, exchanges_by_id[participant.id], strict=True):
            assert {key: float(row[key]) for key in trial["offer"]} == trial["offer"]
            assert (row["choice"], row["low_side"]) == (choose_response(trial), trial["low_side"])


def test_items_are_exported_with_ratings_and_escaped_formulas(any_server):
    slug = any_server.create_study(
        {"kind": "items", "items": ["=1+1", "Pear", "Fig"], "repeats": 1}
    )
    participant = any_server.join(slug)
    exchanges = participant.finish_session()
    ratings = {
        (trial["item"], trial["attribute"]): str(choose_response(trial)["rating"])
        for trial, _ in exchanges
        if trial["kind"] == "rating"
    }
    rows = any_server.fetch_export_rows(slug, "items")
    assert sorted(row["condition"] for row in rows) == sorted(["self", "similar", "dissimilar"] * 3)
    assert "'=1+1" in {row["item"] for row in rows}
    for row in rows:
        item = row["item"].lstrip("'")
        assert (row["taste"], row["health"]) == (ratings[item, "taste"], ratings[item, "health"])
    assert len(any_server.fetch_export_rows(slug, "ratings")) == 6


def test_a_stale_cached_session_is_not_used(any_server):
    slug = any_server.create_study()
    unauthorized, withdrawn, erased = (any_server.join(slug) for _ in range(3))
    for participant in (withdrawn, erased):
        participant.submit_answer("low")
    unauthorized.path = withdrawn.path
    assert unauthorized.put_response(1, "low").status_code == 401
    withdrawn.submit_answer("low")
    withdrawn.request("POST", "/leave", {"reason": "withdrawn"})
    any_server.admin.delete(erased.path).raise_for_status()
    assert (
        withdrawn.put_response(2, "low").status_code,
        erased.put_response(1, "low").status_code,
    ) == (410, 401)
