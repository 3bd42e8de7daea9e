"""Holds on bonuses with impossible timing or an unreported effort."""

import pytest

from tests.support.dashboard import BonusStudy, read_audit_log
from tradeoff.design.session.messages import Response
from tradeoff.design.trial import Trial
from tradeoff.server.sessions.response_summary import ResponseSummary

EFFORT_OFFER = {"reward_low": 20, "cost_low": 0, "reward_high": 100, "cost_high": 0.8}


def read_ledger(server, slug):
    return server.admin.get(f"/api/v1/studies/{slug}/bonuses").json()


def decide_bonus(server, participant, decision):
    body = {"decision": decision, "reason": "checked"}
    return server.admin.put(f"{participant.path}/bonus", json=body)


def report_effort(participant, key, reached):
    event = {"kind": "effort", "index": 0, "achieved": 9, "reached": reached}
    participant.request("PUT", f"/events/{key}", event).raise_for_status()


def choose_effort_on_last_trial(server):
    block = {"cost_type": "effort", "offers": [EFFORT_OFFER], "trials": 1}
    slug = server.create_study(block, bonus={"cap": 5, "trials": 1})
    participant = server.join(slug)
    return slug, participant, participant.submit_answer("high")


def test_a_scripted_session_is_flagged_and_held_until_it_is_released(any_server):
    slug = any_server.create_study({"trials": 12}, bonus={"cap": 5})
    participant = any_server.join(slug)
    participant.finish_session(lambda _: {"choice": "low", "rt_ms": 15_000})
    (session,) = any_server.admin.get(f"/api/v1/studies/{slug}/sessions").json()
    ledger = read_ledger(any_server, slug)
    assert "impossible_timing" in session["flags"]
    assert (ledger["due"], ledger["held"][0]["reasons"]) == ([], ["impossible_timing"])
    decide_bonus(any_server, participant, "release").raise_for_status()
    assert read_ledger(any_server, slug)["due"][0]["people"] == 1


@pytest.mark.parametrize(
    ("interval_ms", "rt_ms", "fast_count", "is_impossible"),
    [
        (50, 1500, 10, True),
        (50, None, 10, True),
        (400, 1500, 0, True),
        (250, 200, 10, False),
        (1510, 1500, 0, False),
        (1400, 1500, 0, False),
    ],
)
def test_timing_uses_both_server_interval_and_reported_rt(
    interval_ms, rt_ms, fast_count, is_impossible
):
    summary, response = ResponseSummary(), Response(choice="low", rt_ms=rt_ms)
    for index in range(10):
        answered_at = 1000 + (index + 1) * interval_ms / 1000
        trial = Trial(index, "delay", "decision1", index)
        summary.add_response(trial, response, None, started_at=1000, answered_at=answered_at)
    assert (summary.fast, summary.has_impossible_timing(10)) == (fast_count, is_impossible)


def test_a_withheld_bonus_is_audited_and_excluded_from_batches(any_server):
    study = BonusStudy(any_server)
    withheld, _ = study.earn_bonus("ann"), study.earn_bonus("bob")
    decide_bonus(any_server, withheld, "withhold").raise_for_status()
    assert (
        study.fetch_batch_file(study.create_batch(study.fetch_ledger()["due"][0]).json()).text
        == "bob,1.25\n"
    )
    assert [entry[1:] for entry in read_audit_log(any_server, withheld.id)] == [
        ("withhold bonus", "checked")
    ]


def test_a_bonus_in_a_batch_cannot_be_withheld(server):
    study = BonusStudy(server)
    participant = study.earn_bonus("ann")
    study.create_batch(study.fetch_ledger()["due"][0])
    assert decide_bonus(server, participant, "withhold").json()["code"] == "in_batch"


def test_the_effort_of_the_last_trial_is_requested_until_it_is_reported(server):
    _, participant, reply = choose_effort_on_last_trial(server)
    assert (reply["trial"], reply["effort"]["level"]) == (None, 0.8)
    assert participant.fetch_view()["effort"] == reply["effort"]
    report_effort(participant, "first", reached=True)
    assert participant.fetch_view()["effort"] is None


def test_an_unreported_effort_is_held_and_a_reached_one_is_due(any_server):
    slug, participant, _ = choose_effort_on_last_trial(any_server)
    ledger = read_ledger(any_server, slug)
    assert (ledger["due"], ledger["held"][0]["reasons"]) == ([], ["effort_unreported"])
    report_effort(participant, "first", reached=True)
    assert read_ledger(any_server, slug)["due"][0]["amount"] == "5.00"


def test_a_failed_effort_on_the_last_trial_pays_nothing_even_after_a_retry(any_server):
    slug, participant, _ = choose_effort_on_last_trial(any_server)
    report_effort(participant, "first", reached=False)
    report_effort(participant, "second", reached=True)
    bonus, ledger = participant.fetch_view()["ending"]["bonus"], read_ledger(any_server, slug)
    assert (bonus["amount"], bonus["zero_reason"]) == (0, "effort_failed")
    assert ledger["due"] == ledger["held"] == []
