"""The participant flow: links, consent, comprehension checks and session endings."""

from playwright.sync_api import expect

from tests.support.servers import wait_until
from tests.support.task_page import (
    execute_sql,
    get_only_session,
    list_sessions,
    open_driver,
    read_events,
    read_trials,
)

SHORT_BLOCK = {"trials": 2, "pause_ms": 0}
ALIGNMENT_BLOCK = SHORT_BLOCK | {"kind": "alignment", "feedback_ms": 0}
RECRUITMENT = {
    "codes": {"finished": "DONE", "declined": "NO", "screened_out": "OUT", "withdrawn": "BYE"}
}
PROLIFIC_QUERY = "?PROLIFIC_PID=p1&STUDY_ID=s1&SESSION_ID=k1"


def test_nothing_is_stored_before_consent_and_declining_is_recorded(server, driver):
    slug = server.create_study(
        SHORT_BLOCK, consent="We *record* your choices.", recruitment=RECRUITMENT
    )
    assert (
        "We record your choices."
        in driver.open_url(f"{server.url}/s/{slug}{PROLIFIC_QUERY}")["text"]
    )
    driver.page.locator("[data-action=decline]").click()
    assert driver.press_button("go_back")["screen"] == "consent"
    assert list_sessions(server, slug) == []
    assert slug not in driver.page.evaluate("JSON.stringify(localStorage)")
    assert driver.context.cookies() == []

    assert driver.press_and_confirm("decline")["status"] == "declined"
    assert get_only_session(server, slug)["status"] == "declined"
    assert driver.page.locator("[data-action=leave]").get_attribute("href").endswith("?cc=NO")
    assert driver.reload_page()["status"] == "declined"


def test_a_failed_check_returns_to_the_instructions_and_a_reload_adds_no_attempt(server, driver):
    question = {"question": "Which colour?", "options": ["Red", "Blue"], "answer": "Blue"}
    checks = {"questions": [question], "attempts": 2}
    slug = server.create_study(
        SHORT_BLOCK, instructions="It is blue.", comprehension=checks, recruitment=RECRUITMENT
    )
    driver.correct_answers.add("Blue")
    driver.open_url(f"{server.url}/s/{slug}{PROLIFIC_QUERY}")
    driver.advance_to("check")
    assert "It is blue." in driver.press_button("check_reread")["text"]
    assert "the study will end" not in driver.advance_to("check")["text"]
    assert "not quite right" in driver.answer_comprehension_check(is_correct=False)["text"]
    driver.reload_page()
    assert "the study will end" in driver.advance_to("check")["text"]
    ending = driver.answer_comprehension_check(is_correct=False)
    assert (ending["status"], "OUT" in ending["text"]) == ("screened_out", True)
    assert [event["passed"] for event in read_events(server, slug, "comprehension")] == [False] * 2

    driver.open_url(f"{server.url}/s/{slug}?participant=second")
    driver.advance_to("check")
    driver.answer_comprehension_check(is_correct=False)
    assert driver.advance_to()["status"] == "finished"


def test_practice_is_not_stored_and_breaks_follow_break_every(server, driver):
    slug = server.create_study({"trials": 5, "pause_ms": 0, "practice_trials": 2, "break_every": 2})
    screens = []
    driver.open_url(f"{server.url}/s/{slug}")
    driver.advance_to("practice-over", on_screen=screens.append)
    assert get_only_session(server, slug)["answered"] == 0
    assert "does not count" in screens[1]["text"]
    driver.press_button("start")
    driver.advance_to(on_screen=screens.append)
    assert [s.get("index", s["screen"]) for s in screens] == [
        *("instructions", "practice", "practice", "practice-over"),
        *("0", "1", "break", "2", "3", "break", "4", "ending"),
    ]


def test_a_timed_study_records_misses_and_pauses_after_three(server, driver):
    slug = server.create_study({"trials": 6, "pause_ms": 0, "time_limit_ms": 200})
    assert "0.2 seconds" in driver.open_url(f"{server.url}/s/{slug}")["text"]
    driver.page.keyboard.press("Enter")
    driver.page.get_by_text("Too slow").wait_for()
    driver.page.get_by_text("Ready to go on?").wait_for()
    assert [(t["choice"], t["rt_ms"]) for t in read_trials(server, slug)] == [(None, None)] * 3
    assert driver.reload_page()["screen"] == "ready"


def test_feedback_marks_the_others_choice_and_is_shown_again_after_a_reload(server, driver):
    slug, page = server.create_study(ALIGNMENT_BLOCK | {"feedback_ms": 10_000}), driver.page
    driver.open_url(f"{server.url}/s/{slug}")
    driver.submit_answer(driver.advance_to(index=2))
    for _ in range(2):
        other_choice = page.locator("[data-answer]", has_text="Their choice").get_attribute(
            "data-answer"
        )
        assert other_choice == read_trials(server, slug)[2]["other_choice"]
        expected_outcome = (
            "You guessed right."
            if other_choice == driver.sent_answers["2"]
            else "They chose the other"
        )
        expect(page.locator(".outcome")).to_contain_text(expected_outcome)
        page.reload()


def test_withdrawing_midway_debriefs_and_is_not_a_dropout(server, driver):
    slug = server.create_study(ALIGNMENT_BLOCK, recruitment=RECRUITMENT)
    driver.open_url(f"{server.url}/s/{slug}{PROLIFIC_QUERY}")
    driver.advance_to(index=3)
    driver.page.locator("[data-action=withdraw]").click()
    driver.page.keyboard.press("ArrowLeft")
    ending = driver.press_button("withdraw_confirm")
    assert "not a real person" in ending["text"]
    assert "BYE" in ending["text"]
    session = get_only_session(server, slug)
    assert (session["status"], session["answered"]) == ("withdrawn", 3)


def test_no_timed_trial_starts_behind_the_withdraw_dialog(server, driver_with_clock):
    driver = driver_with_clock
    slug, page = (
        server.create_study({"trials": 6, "pause_ms": 0, "time_limit_ms": 200}),
        driver.page,
    )
    driver.open_url(f"{server.url}/s/{slug}")
    page.keyboard.press("Enter")
    page.get_by_text("Too slow").wait_for()
    page.locator("[data-action=withdraw]").click()
    started_count = int(page.locator("[data-screen=trial]").get_attribute("data-index")) + 1
    wait_until(lambda: len(read_trials(server, slug)) >= started_count)
    page.clock.run_for(1700)
    assert page.locator(f"[data-index='{started_count}']").count() == 0
    assert len(read_trials(server, slug)) == started_count
    page.locator("[data-action=go_back]").click()
    page.locator(f"[data-index='{started_count}']").wait_for()


def test_withdrawing_while_the_last_answer_is_in_flight_is_not_lost(server, driver):
    slug, handlers, pending_routes = (
        server.create_study(SHORT_BLOCK),
        driver.intercept_responses(),
        [],
    )
    driver.open_url(f"{server.url}/s/{slug}")
    last_trial = driver.advance_to(index=1)
    handlers.append(pending_routes.append)
    driver.submit_answer(last_trial)
    driver.page.locator("[data-action=withdraw]").click()
    pending_routes[0].continue_()
    assert driver.wait_for_screen()["status"] == "finished"
    assert "left out of the results" in driver.press_button("withdraw_confirm")["text"]
    assert server.fetch_export_rows(slug) == []


def test_withdrawing_after_the_debrief_keeps_the_code_and_the_bonus(server, driver):
    offers = {"reward_low": [10, 20, 30], "cost_low": 0, "reward_high": 100, "cost_high": 14}
    bonus = {"rate": 0.045, "cap": 4.5, "trials": 1}
    slug = server.create_study(
        ALIGNMENT_BLOCK | {"offers": offers}, recruitment=RECRUITMENT, bonus=bonus
    )
    driver.open_url(f"{server.url}/s/{slug}{PROLIFIC_QUERY}")
    text = driver.advance_to()["text"]
    (paid,) = [t for t in read_trials(server, slug) if t["paid"]]
    expected_text = {
        "low": f"Your bonus is ${paid['reward_low'] * 0.045:.2f}.",
        "high": "Your bonus is $4.50, to be paid in 2 weeks.",
    }[paid["choice"]]
    assert expected_text in text
    for ending in (driver.press_and_confirm("withdraw"), driver.reload_page()):
        assert all(
            part in ending["text"] for part in ("left out of the results", "DONE", expected_text)
        )
    assert server.fetch_export_rows(slug) == []


def test_the_code_is_shown_after_the_last_commit_and_again_on_return(server, driver, browser):
    slug, page = server.create_study(SHORT_BLOCK, recruitment=RECRUITMENT), driver.page
    link = f"{server.url}/s/{slug}{PROLIFIC_QUERY}"
    driver.open_url(link)
    last_trial = driver.advance_to(index=1)
    driver.stub_external_requests()
    driver.go_offline()
    driver.submit_answer(last_trial)
    page.get_by_text("We cannot reach the study").wait_for()
    assert "DONE" not in page.content()
    driver.context.set_offline(False)
    assert "DONE" in driver.wait_for_screen()["text"]

    with open_driver(browser) as other_driver:
        ending = other_driver.open_url(link)
        assert "DONE" in ending["text"]
        assert "in a moment" not in ending["text"]
    page.wait_for_url("https://app.prolific.com/submissions/complete?cc=DONE")
    assert get_only_session(server, slug)["answered"] == 2


def test_a_sona_participant_resumes_on_another_device_by_a_resume_link(server, driver, browser):
    credit_url = "https://school.example/webstudy_credit.aspx?credit_token=t0ken&survey_code=XXXX"
    slug = server.create_study(
        SHORT_BLOCK, recruitment={"sona_url": credit_url}, debrief="It was about time."
    )
    link = f"{server.url}/s/{slug}?id=4711"
    driver.open_url(link)
    pending_trial = driver.advance_to(index=1)
    with open_driver(browser) as other_driver:
        assert "another browser" in other_driver.open_url(link)["text"]
        path = f"/api/v1/sessions/{get_only_session(server, slug)['id']}/resume-link"
        old_link, new_link = (server.admin.post(path).json()["url"] for _ in range(2))
        assert "no longer valid" in other_driver.open_url(old_link)["text"]
        with other_driver.page.expect_event("load"):
            other_driver.page.goto(new_link)
        assert other_driver.wait_for_screen()["labels"] == pending_trial["labels"]
        other_driver.advance_to()
        exit_url = other_driver.page.locator("[data-action=leave]").get_attribute("href")
    assert exit_url == credit_url.replace("XXXX", "4711")


def test_an_expired_session_is_reported_and_its_unsent_answer_is_stored_after_reopening(
    server, driver
):
    slug = server.create_study(SHORT_BLOCK)
    driver.open_url(f"{server.url}/s/{slug}")
    pending_trial, session = driver.advance_to(index=0), get_only_session(server, slug)["id"]
    execute_sql(server, "UPDATE sessions SET expires_at = 1 WHERE id = ?", session)
    driver.submit_answer(pending_trial)
    ending = driver.wait_for_screen()
    assert (ending["status"], session in ending["text"]) == ("expired", True)
    server.admin.post(f"/api/v1/sessions/{session}/resume-link").raise_for_status()
    assert driver.reload_page()["index"] == "1"
    assert [t["choice"] for t in read_trials(server, slug)] == [driver.sent_answers["0"]]


def test_a_study_that_rejects_joins_states_why_and_lets_active_sessions_finish(server, driver):
    slug = server.create_study(SHORT_BLOCK, consent="Agree?", max_participants=1)
    link = f"{server.url}/s/{slug}?participant="
    driver.open_url(link + "first")
    driver.advance_to(index=1)
    assert "all the participants" in driver.open_url(link + "late")["text"]
    for status, expected_text in (
        ("draft", "not opened"),
        ("paused", "paused"),
        ("closed", "has closed"),
    ):
        server.admin.put(f"/api/v1/studies/{slug}/status", json={"status": status})
        assert expected_text in driver.open_url(link + "late")["text"]
    assert driver.open_url(link + "first")["index"] == "1"
    assert driver.advance_to()["status"] == "finished"


def test_a_link_with_unsubstituted_placeholders_starts_no_session(server, driver):
    slug = server.create_study(SHORT_BLOCK)
    links = server.admin.get(f"/api/v1/studies/{slug}").json()["links"]
    plain_link = links["plain"]
    for link in (
        links["prolific"],
        links["sona"],
        f"{plain_link}?participant=",
        f"{plain_link}#resume=x",
    ):
        assert "link is incomplete" in driver.open_url(link)["text"], link
    assert list_sessions(server, slug) == []


def test_a_pilot_of_a_draft_is_marked_can_restart_and_is_not_counted(server, driver):
    slug = server.create_study(SHORT_BLOCK, status="draft")
    driver.open_url(server.admin.get(f"/api/v1/studies/{slug}").json()["links"]["pilot"])
    driver.advance_to()
    expect(driver.page.get_by_text("Pilot run")).to_be_visible()
    assert driver.press_button("pilot_again")["screen"] == "instructions"
    assert [s["status"] for s in list_sessions(server, slug, pilot=True)] == ["finished", "active"]
    assert list_sessions(server, slug) == server.fetch_export_rows(slug) == []


def test_a_browser_that_blocks_storage_still_resumes(server, driver):
    slug = server.create_study(SHORT_BLOCK)
    blocking_script = (
        "Object.defineProperty(window, 'localStorage', {get() { throw new Error('no') }})"
    )
    driver.add_init_script(blocking_script)
    driver.open_url(f"{server.url}/s/{slug}?participant=p1")
    driver.advance_to(index=1)
    assert driver.reload_page()["index"] == "1"
