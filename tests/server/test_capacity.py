"""`max_participants` counts usable participants."""

import time

import pytest
from sqlalchemy import update

from tests.support.dashboard import MemberClient, open_write_transaction
from tests.support.servers import make_unique_name
from tradeoff.server.storage.tables import sessions


def try_join(server, slug, **fields):
    """Join as a new participant, and return False if the study is full."""
    body = {"participant": make_unique_name("participant"), "key": "secret", **fields}
    reply = server.client.post(f"/api/v1/studies/{slug}/sessions", json=body)
    assert reply.is_success or reply.json()["code"] == "full"
    return reply.is_success


def backdate_column(server, participant, column, seconds):
    with open_write_transaction(server) as connection:
        statement = update(sessions).where(sessions.c.id == participant.id)
        connection.execute(statement.values({column: time.time() - seconds}))


@pytest.mark.parametrize("reason", ["excluded", "withdrawn"])
def test_an_unusable_finished_participant_frees_their_slot(any_server, reason):
    slug = any_server.create_study(max_participants=1)
    participant = any_server.join(slug)
    participant.finish_session()
    assert not try_join(any_server, slug)
    if reason == "excluded":
        any_server.admin.put(f"{participant.path}/exclusion", json={"reason": "noisy"})
    else:
        participant.request("POST", "/leave", {"reason": "withdrawn"})
    assert try_join(any_server, slug)


def test_an_idle_session_keeps_its_slot_only_if_it_has_an_answer(any_server):
    slug = any_server.create_study(max_participants=2)
    started, idle = any_server.join(slug), any_server.join(slug)
    started.submit_answer("low")
    assert not try_join(any_server, slug)
    for participant in (started, idle):
        backdate_column(any_server, participant, "last_seen_at", 301)
    assert [try_join(any_server, slug) for _ in range(2)] == [True, False]


def test_an_idle_session_cannot_continue_once_its_slot_is_taken(any_server):
    slug = any_server.create_study(max_participants=1)
    idle = any_server.join(slug)
    backdate_column(any_server, idle, "last_seen_at", 301)
    any_server.join(slug)
    replies = [
        idle.request("POST", "/resume"),
        idle.request("PUT", "/events/read", {"kind": "step", "name": "read"}),
        idle.put_response(0, "low"),
    ]
    assert [reply.json()["code"] for reply in replies] == ["full"] * 3


def test_an_idle_session_takes_its_slot_again_if_it_is_free(any_server):
    slug = any_server.create_study(max_participants=1)
    idle = any_server.join(slug)
    backdate_column(any_server, idle, "last_seen_at", 301)
    idle.request("POST", "/resume").raise_for_status()
    assert not try_join(any_server, slug)


def test_a_prolific_preview_takes_no_slot(server):
    slug = server.create_study(max_participants=1)
    server.join(slug, source="prolific", submission="0a1b2c3d4z5y").finish_session()
    assert try_join(server, slug, source="prolific", submission="a" * 24)


def test_a_resume_link_does_not_exceed_max_participants(any_server):
    slug = any_server.create_study(max_participants=1)
    expired = any_server.join(slug)
    backdate_column(any_server, expired, "expires_at", 1)
    current = any_server.join(slug)
    assert any_server.admin.post(f"{expired.path}/resume-link").json()["code"] == "full"
    assert any_server.admin.post(f"{current.path}/resume-link").is_success


def test_participant_page_explains_a_rejected_resume_link(server):
    slug = server.create_study(max_participants=1)
    expired = server.join(slug)
    backdate_column(server, expired, "expires_at", 1)
    server.join(slug)
    page = MemberClient(server, "owner").post_form(f"/admin/sessions/{expired.id}/resume-link").text
    assert "the study is full" in page
    assert f"/admin/sessions/{expired.id}/exclude" in page
