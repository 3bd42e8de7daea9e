"""Every ending and refusal: its next step, link back, code, debrief and bonus."""

import json

import pytest

from tests.support.servers import DELAY_BLOCK, wait_until
from tests.support.task_page import (
    execute_sql,
    get_only_session,
    list_sessions,
    open_driver,
    read_events,
)

SHORT_BLOCK = {"trials": 2, "pause_ms": 0}
ALIGNMENT_BLOCK = SHORT_BLOCK | {"kind": "alignment", "feedback_ms": 0}
PARTICIPANT_ID = "5f3a" * 6
SUBMISSIONS_URL = "https://app.prolific.com/submissions"
RETURN_REQUEST = "return your submission"
SONA_URL = "https://school.example/webstudy_credit.aspx?credit_token=t0ken&survey_code=XXXX"


def build_prolific_link(server, slug, submission="a" * 24, study="b" * 24, pid=PARTICIPANT_ID):
    return f"{server.url}/s/{slug}?PROLIFIC_PID={pid}&STUDY_ID={study}&SESSION_ID={submission}"


def update_study(server, slug, block, **fields):
    study = {"slug": slug, "blocks": [DELAY_BLOCK | block], **fields}
    server.admin.put(f"/api/v1/studies/{slug}", json=study).raise_for_status()


def expire_session(server, slug):
    session_id = get_only_session(server, slug)["id"]
    execute_sql(server, "UPDATE sessions SET expires_at = 1 WHERE id = ?", session_id)


def end_early(server, driver, slug, status):
    """End the session with `status`, from the consent screen of `create_screening_study`."""
    if status == "declined":
        return driver.press_and_confirm("decline")
    driver.advance_to("check")
    if status == "withdrawn":
        return driver.press_and_confirm("withdraw")
    if status == "expired":
        expire_session(server, slug)
        return driver.reload_page()
    driver.answer_comprehension_check(is_correct=False)
    driver.advance_to("check")
    return driver.answer_comprehension_check(is_correct=False)


def create_screening_study(server, **recruitment):
    checks = {"attempts": 2}
    return server.create_study(
        SHORT_BLOCK, consent="Agree?", comprehension=checks, recruitment=recruitment
    )


@pytest.mark.parametrize("status", ["declined", "withdrawn", "screened_out", "expired"])
def test_an_early_ending_without_a_code_asks_to_return_the_submission(server, driver, status):
    slug = create_screening_study(server, codes={"finished": "DONE"})
    driver.open_url(build_prolific_link(server, slug))
    ending = end_early(server, driver, slug, status)
    assert ending["status"] == status
    assert RETURN_REQUEST in ending["text"]
    assert driver.get_exit_url() == SUBMISSIONS_URL


@pytest.mark.parametrize("status", ["declined", "withdrawn", "screened_out"])
def test_an_early_endings_code_is_not_called_a_completion_code(server, driver, status):
    slug = create_screening_study(server, codes={status: "EARLY"})
    driver.open_url(build_prolific_link(server, slug))
    text = end_early(server, driver, slug, status)["text"]
    assert "Your exit code" in text
    assert "completion" not in text
    assert driver.get_exit_url() == f"{SUBMISSIONS_URL}/complete?cc=EARLY"


@pytest.mark.parametrize(
    ("query", "recruitment", "expected_text", "expected_url"),
    [
        ("?id=4711", {"sona_url": SONA_URL}, "No credit", "https://school.example/"),
        ("", {"redirect_url": "https://lab.example/credit"}, "close this page", None),
        ("", {"return_url": "https://lab.example/"}, "go back", "https://lab.example/"),
    ],
    ids=["sona", "link", "return_url"],
)
def test_other_recruiters_get_a_next_step_that_grants_no_credit(
    server, driver, query, recruitment, expected_text, expected_url
):
    driver.open_url(f"{server.url}/s/{create_screening_study(server, **recruitment)}{query}")
    assert expected_text in driver.press_and_confirm("decline")["text"]
    assert driver.get_exit_url() == expected_url


def test_finishing_without_codes_links_to_prolific_with_the_session_code(server, driver):
    driver.open_url(
        build_prolific_link(server, server.create_study(SHORT_BLOCK, debrief="Thanks."))
    )
    driver.advance_to()
    code = driver.page.locator(".code code").inner_text()
    assert driver.get_exit_url() == f"{SUBMISSIONS_URL}/complete?cc={code}"


def test_a_corrected_code_applies_to_an_active_session(server, driver):
    slug = server.create_study(
        SHORT_BLOCK, debrief="Thanks.", recruitment={"codes": {"finished": "TYPO"}}
    )
    driver.open_url(build_prolific_link(server, slug))
    driver.advance_to(index=1)
    update_study(server, slug, SHORT_BLOCK, recruitment={"codes": {"finished": "FIXED"}})
    assert "FIXED" in driver.advance_to()["text"]
    assert driver.get_exit_url().endswith("?cc=FIXED")


@pytest.mark.parametrize("status", ["draft", "paused", "closed", "full", "no_such_study"])
def test_a_refusal_asks_to_return_the_submission(server, driver, status):
    slug = server.create_study(SHORT_BLOCK, max_participants=1)
    server.join(slug).submit_answer("low")
    if status in ("draft", "paused", "closed"):
        server.admin.put(f"/api/v1/studies/{slug}/status", json={"status": status})
    link = build_prolific_link(server, "missing" if status == "no_such_study" else slug)
    assert RETURN_REQUEST in driver.open_url(link)["text"]
    assert driver.get_exit_url() == SUBMISSIONS_URL


@pytest.mark.parametrize("request_kind", ["join", "resume", "event", "answer"])
def test_an_idle_session_whose_slot_was_taken_sees_the_study_full_message(
    server, driver, request_kind
):
    slug = server.create_study(SHORT_BLOCK, max_participants=1)
    if request_kind == "resume":
        participant = server.join(slug, PARTICIPANT_ID, source="prolific")
    else:
        screen = driver.open_url(build_prolific_link(server, slug))
    if request_kind == "answer":
        screen = driver.advance_to(index=0)
    session_id = get_only_session(server, slug)["id"]
    execute_sql(server, "UPDATE sessions SET last_seen_at = 1 WHERE id = ?", session_id)
    server.join(slug).submit_answer("low")

    if request_kind == "resume":
        ending = driver.open_url(
            f"{server.url}/s/{slug}#resume={participant.id}.{participant.joined['token']}"
        )
    else:
        ending = driver.reload_page() if request_kind == "join" else driver.complete_screen(screen)
    assert "all the participants" in ending["text"]
    assert driver.get_exit_url() == SUBMISSIONS_URL
    assert driver.page.locator("[data-action=withdraw]").count() == 0


def test_an_erased_participant_who_had_a_bonus_sees_that_they_already_participated(server, driver):
    slug = server.create_study(SHORT_BLOCK, bonus={"cap": 5, "trials": 1})
    participant = server.join(slug, PARTICIPANT_ID, source="prolific")
    participant.finish_session()
    server.admin.delete(participant.path).raise_for_status()
    assert "already taken part" in driver.open_url(build_prolific_link(server, slug))["text"]
    assert driver.get_exit_url() == SUBMISSIONS_URL


def test_an_expired_session_is_debriefed_and_the_debrief_is_recorded(server, driver):
    slug = server.create_study(ALIGNMENT_BLOCK)
    driver.open_url(build_prolific_link(server, slug))
    driver.advance_to(index=3)
    expire_session(server, slug)
    assert "not a real person" in driver.reload_page()["text"]
    wait_until(
        lambda: "debriefed" in [step["name"] for step in read_events(server, slug, "step")], 5
    )
    assert get_only_session(server, slug)["status"] == "expired"


@pytest.mark.parametrize("status", ["expired", "screened_out"])
def test_a_session_that_ended_early_can_still_withdraw_its_answers(server, driver, status):
    slug = server.create_study(SHORT_BLOCK)
    participant = server.join(slug)
    participant.submit_answer("low")
    if status == "expired":
        expire_session(server, slug)
    else:
        participant.request("POST", "/leave", {"reason": status})
    driver.open_url(f"{server.url}/s/{slug}#resume={participant.id}.{participant.joined['token']}")
    assert len(server.fetch_export_rows(slug)) == 1
    assert "You have withdrawn" in driver.press_and_confirm("withdraw")["text"]
    assert server.fetch_export_rows(slug) == []


def open_after_withdrawal(server, driver, slug, answer_count):
    participant = server.join(slug)
    for _ in range(answer_count):
        participant.submit_answer("low")
    participant.request("POST", "/leave", {"reason": "withdrawn"})
    return driver.open_url(
        f"{server.url}/s/{slug}#resume={participant.id}.{participant.joined['token']}"
    )


@pytest.mark.parametrize(
    ("answer_count", "expected"),
    [(1, None), (2, "You were about to"), (5, "The other person"), (13, "The other people")],
)
def test_the_debrief_matches_the_number_of_others_shown(server, driver, answer_count, expected):
    slug = server.create_study(ALIGNMENT_BLOCK | {"other": ["same", "different", "noisy"]})
    text = open_after_withdrawal(server, driver, slug, answer_count)["text"]
    assert expected in text if expected else "About this study" not in text


def test_a_stored_study_without_the_variant_keys_keeps_the_labs_debrief(server, driver):
    slug = server.create_study(
        ALIGNMENT_BLOCK | {"other": ["same", "noisy"]}, wording={"debrief": "Simuliert."}
    )
    # A copy of the protocol as an earlier release stored it, which the server has not cached.
    query = "SELECT p.id, written_out FROM protocols p JOIN studies s ON s.id = study_id"
    ((protocol_id, text),) = execute_sql(server, f"{query} WHERE slug = ?", slug)
    study = json.loads(text)
    study["wording"] = {
        key: value
        for key, value in study["wording"].items()
        if not key.startswith(("debrief_", "next_"))
    }
    execute_sql(
        server,
        "INSERT INTO protocols (study_id, version, created_at, given, written_out) "
        "SELECT study_id, 2, created_at, given, ? FROM protocols WHERE id = ?",
        json.dumps(study),
        protocol_id,
    )
    text = open_after_withdrawal(server, driver, slug, 9)["text"]
    assert "Simuliert." in text
    assert "close this page" in text


@pytest.mark.parametrize("consent", [{}, {"consent": "Agree?"}], ids=["direct", "consent"])
def test_a_new_prolific_submission_resumes_in_the_same_browser(server, driver, consent):
    slug = server.create_study(SHORT_BLOCK, **consent)
    driver.open_url(build_prolific_link(server, slug))
    driver.advance_to(index=1)
    link = build_prolific_link(server, slug, "c" * 24, pid=PARTICIPANT_ID.upper())
    assert driver.open_url(link).get("index") == "1"
    assert driver.reload_page().get("index") == "1"
    assert len(list_sessions(server, slug)) == 1


def test_a_new_prolific_submission_in_another_browser_is_refused(server, driver, browser):
    slug = server.create_study(SHORT_BLOCK)
    driver.open_url(build_prolific_link(server, slug))
    with open_driver(browser) as other_driver:
        assert (
            "another browser"
            in other_driver.open_url(build_prolific_link(server, slug, "c" * 24))["text"]
        )
        assert other_driver.get_exit_url() == SUBMISSIONS_URL


def test_a_second_prolific_study_gets_no_code_for_a_finished_session(server, driver):
    slug = server.create_study(
        SHORT_BLOCK, debrief="Thanks.", recruitment={"codes": {"finished": "DONE"}}
    )
    driver.open_url(build_prolific_link(server, slug))
    driver.advance_to()
    refusal = driver.open_url(build_prolific_link(server, slug, "c" * 24, study="d" * 24))
    assert "already taken part" in refusal["text"]


def test_another_spelling_of_an_id_resumes_in_the_same_browser(server, driver):
    link = f"{server.url}/s/{server.create_study(SHORT_BLOCK)}?participant="
    driver.open_url(f"{link}P01%E2%80%8B")
    driver.advance_to(index=1)
    assert driver.open_url(f"{link}p01").get("index") == "1"


def test_a_prolific_preview_runs_as_a_pilot_without_a_pilot_key(server, driver):
    slug = server.create_study(SHORT_BLOCK, debrief="Thanks.")
    driver.open_url(build_prolific_link(server, slug, "0a1b2c3d4e5f"))
    assert driver.advance_to()["status"] == "finished"
    assert driver.page.locator(".pilot").inner_text() == "Pilot run: it is not counted or paid."
    assert list_sessions(server, slug) == []


def test_a_check_after_the_first_trial_does_not_screen_out(server, driver):
    slug = server.create_study(
        SHORT_BLOCK, SHORT_BLOCK | {"cost_type": "risk"}, comprehension={"attempts": 2}
    )
    driver.open_url(f"{server.url}/s/{slug}")
    driver.advance_to(index=1)
    for _ in range(3):
        assert "the study will end" not in driver.advance_to("check")["text"]
        assert driver.answer_comprehension_check(is_correct=False)["screen"] == "instructions"
    assert driver.advance_to()["status"] == "finished"


def build_one_offer_block(cost_type, reward_low, cost_high, **fields):
    offer = {"reward_low": reward_low, "cost_low": 0, "reward_high": 100, "cost_high": cost_high}
    return {"cost_type": cost_type, "offers": [offer], "pause_ms": 0, **fields}


@pytest.mark.parametrize(
    ("block", "choice", "expected"),
    [
        (build_one_offer_block("delay", 50, 7, time_limit_ms=200), None, "in time"),
        (build_one_offer_block("risk", 50, 0.999999), "high", "played and lost"),
        (build_one_offer_block("delay", 0.01, 7), "low", "too little"),
    ],
    ids=["missed", "gamble_lost", "zero_reward"],
)
def test_a_zero_bonus_states_its_reason(server, driver, block, choice, expected):
    slug = server.create_study(block, bonus={"cap": 5, "trials": 1})
    participant = server.join(slug)
    participant.submit_answer(choice)
    link = f"{server.url}/s/{slug}#resume={participant.id}.{participant.joined['token']}"
    assert expected in driver.open_url(link)["text"]


@pytest.mark.parametrize(
    ("currency", "terms", "amount"),
    [
        ("GBP", "£0.0247 for every ¥1 in the option that you chose, up to £3.00", "£1.48."),
        ("KWD", "KWD0.0247 for every ¥1 in the option that you chose, up to KWD3.000", "1.482."),
    ],
)
def test_the_bonus_is_stated_in_the_payout_currency(server, driver, currency, terms, amount):
    bonus = {"currency": currency, "rate": 0.0247, "cap": 3, "trials": 1}
    slug = server.create_study(build_one_offer_block("delay", 60, 7), currency="JPY", bonus=bonus)
    assert terms in driver.open_url(f"{server.url}/s/{slug}")["text"]
    trial = driver.advance_to(index=0)
    driver.submit_answer(trial, trial["answers"].index("low"))
    text = driver.wait_for_screen()["text"]
    assert amount in text
    assert "¥" not in text
