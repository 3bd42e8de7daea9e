"""One bonus per participant, for any spelling of their id and also after an erasure."""

import sqlite3

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.dashboard import BonusStudy
from tradeoff.server.sessions.identifiers import to_canonical_id

RECRUITER_ID = "5f3a9c0e1b2d4a6f8c7e9d01"
SPELLINGS = [
    RECRUITER_ID.upper(),
    f" {RECRUITER_ID} ",
    f"{RECRUITER_ID[:4]} {RECRUITER_ID[4:]}",
    f"{RECRUITER_ID[:4]}\u200b{RECRUITER_ID[4:]}",
    f"\ufeff{RECRUITER_ID}",
]


def request_join(study, participant, **fields):
    body = {"participant": participant, "key": "secret", "source": "prolific"} | fields
    return study.server.client.post(f"/api/v1/studies/{study.slug}/sessions", json=body)


def test_every_spelling_of_an_id_resumes_one_session(any_server):
    study = BonusStudy(any_server)
    first = study.earn_bonus(SPELLINGS[0])
    assert {
        request_join(study, spelling).json()["id"] for spelling in [RECRUITER_ID, *SPELLINGS]
    } == {first.id}
    assert (
        study.fetch_batch_file(study.create_batch(study.fetch_ledger()["due"][0]).json()).text
        == f"{RECRUITER_ID},1.25\n"
    )


def test_a_prolific_id_cannot_start_again_through_the_plain_link(server):
    study = BonusStudy(server)
    study.earn_bonus(RECRUITER_ID)
    reply = request_join(study, RECRUITER_ID.upper(), source="link", key="another")
    assert reply.json()["code"] == "key_differs"


def test_an_id_of_invisible_characters_is_rejected(server):
    assert request_join(BonusStudy(server), "\u200b \u3164").status_code == 422


@given(st.lists(st.text(" \u00a0\u00ad\u200b\u200d\u2060\u3164\ufe0f"), min_size=24, max_size=24))
def test_invisible_characters_do_not_change_the_canonical_id(fillers):
    spelling = "".join(map(str.__add__, RECRUITER_ID.upper(), fillers, strict=True))
    assert to_canonical_id(spelling) == RECRUITER_ID


def test_a_lookup_ignores_the_spelling(server):
    study = BonusStudy(server)
    participant = study.earn_bonus(RECRUITER_ID)
    lookup = {"participant": f" {RECRUITER_ID.upper()}"}
    reply = server.admin.post(f"/api/v1/studies/{study.slug}/sessions/lookup", json=lookup)
    assert reply.json()["id"] == participant.id


def test_an_erased_participant_who_earned_a_bonus_cannot_join_again(any_server):
    study = BonusStudy(any_server)
    any_server.admin.delete(study.earn_bonus(RECRUITER_ID).path).raise_for_status()
    reply = request_join(study, RECRUITER_ID.upper(), key="another")
    assert (reply.status_code, reply.json()["code"]) == (409, "already_participated")
    assert request_join(BonusStudy(any_server), RECRUITER_ID).status_code == 200


def test_an_erased_participant_with_no_bonus_can_join_again(server):
    study = BonusStudy(server)
    server.admin.delete(study.earn_bonus(RECRUITER_ID, choice=None).path).raise_for_status()
    assert request_join(study, RECRUITER_ID, key="another").status_code == 200


def test_an_erasure_leaves_no_copy_of_the_id(server):
    study, participant = BonusStudy(server), "0123456789abcdef01234567"
    server.admin.delete(study.earn_bonus(participant).path).raise_for_status()
    dump = "".join(sqlite3.connect(server.database_url.removeprefix("sqlite:///")).iterdump())
    assert participant not in dump


@pytest.mark.parametrize("status", ["open", "draft"])
def test_a_prolific_preview_is_a_pilot_of_an_open_study(server, status):
    study = BonusStudy(server)
    server.admin.put(f"/api/v1/studies/{study.slug}/status", json={"status": status})
    replies = [
        request_join(study, RECRUITER_ID, submission=submission, key=submission).json()
        for submission in ("0a1b2c3d4z5y", "0k9j8h7g6f5e")
    ]
    expected = {"pilot": True} if status == "open" else {"code": "draft"}
    assert [reply.items() >= expected.items() for reply in replies] == [True, True]


def test_a_bonus_belongs_to_the_prolific_study_under_which_the_session_finishes(server):
    study = BonusStudy(server)
    request_join(study, RECRUITER_ID, recruiter_study="first", submission="a" * 24)
    study.earn_bonus(RECRUITER_ID, recruiter_study="second", submission="b" * 24)
    assert study.fetch_ledger()["due"][0]["recruiter_study"] == "second"
