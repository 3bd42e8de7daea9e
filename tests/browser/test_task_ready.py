"""The built-in study templates, from the link to the ending, in a real browser."""

import re
import tomllib
from collections import Counter

from playwright.sync_api import expect

from tests.support.task_page import get_only_session, read_events, read_trials
from tradeoff.study_file import read_template_text


def create_from_template(server, name, get_block_overrides, **study_fields):
    study = tomllib.loads(read_template_text(name))
    study["blocks"] = [block | get_block_overrides(block) for block in study["blocks"]]
    server.admin.post("/api/v1/studies", json=study | study_fields).raise_for_status()
    return study | study_fields


def remove_pauses(route):
    presentation = route.fetch().json()
    route.fulfill(
        json=presentation
        | {"blocks": [block | {"pause_ms": 0} for block in presentation["blocks"]]}
    )


def test_the_demo_completes_from_its_printed_link_across_reloads(demo_server, driver):
    link = re.search(r"Try the task: (\S+)", demo_server.read_log())[1]
    screens = []
    driver.open_url(link)
    driver.advance_to(index=3, on_screen=screens.append)
    # The remaining pauses would only add idle time.
    driver.page.route("**/presentation", remove_pauses)
    driver.reload_page()
    screens.pop()
    screen_before_reload = driver.advance_to(index=15, on_screen=screens.append)
    assert driver.page.locator("progress").evaluate("bar => bar.value") == 0.5
    assert driver.reload_page()["labels"] == screen_before_reload["labels"]
    ending = driver.advance_to(on_screen=screens.append)

    assert [s["screen"] for s in screens] == ["instructions", *["trial"] * 31, "ending"]
    assert re.search(r"completion code\s+[0-9A-F]{10}", ending["text"])
    trials = read_trials(demo_server, "demo")
    assert {str(t["number"]): t["choice"] for t in trials} == driver.sent_answers
    trial_screens = {s["index"]: s for s in screens if s["screen"] == "trial"}
    for trial in trials:
        low_label = trial_screens[str(trial["number"])]["labels"][trial["low_side"] == "right"]
        assert low_label == [f"${trial['reward_low']:g}", "today"]
    # An offer that was seen before the reload has no true RT.
    assert [t["number"] for t in trials if t["lost_focus"]] == [3, 15]
    assert [event["trial"] for event in read_events(demo_server, "demo", "resumed")] == [3, 15]


def test_the_alignment_study_survives_a_reload_a_dropped_connection_and_a_restart(
    demo_server, driver
):
    def get_fast_timing(block):
        effort = {"effort": {"seconds": 0.5}} if block["cost_type"] == "effort" else {}
        return {"pause_ms": 0, "feedback_ms": 0, **effort}

    server, page = demo_server, driver.page
    create_from_template(
        server, "alignment", get_fast_timing, recruitment={"codes": {"finished": "C0DE1234"}}
    )
    notice, screens = page.get_by_text("We cannot reach the study"), Counter()

    def advance_to(**target):
        return driver.advance_to(on_screen=lambda s: screens.update([s["screen"]]), **target)

    driver.open_url(f"{server.url}/s/alignment?PROLIFIC_PID=5f3a&STUDY_ID=77&SESSION_ID=9c1e")
    screen_before_reload = advance_to(index=60)
    assert driver.reload_page()["labels"] == screen_before_reload["labels"]

    pending_trial = advance_to(index=150)
    driver.go_offline()
    driver.submit_answer(pending_trial)
    notice.wait_for()
    driver.context.set_offline(False)

    pending_trial = advance_to(index=290)
    expect(notice).to_have_count(0)
    server.kill()
    driver.submit_answer(pending_trial)
    notice.wait_for()
    server.start()

    advance_to(index=359)
    driver.stub_external_requests()
    ending = advance_to()
    assert "The other people whose choices" in ending["text"]
    assert "C0DE1234" in ending["text"]
    assert "in a moment" not in ending["text"]
    assert driver.external_requests == []
    page.get_by_text("Finish and return").click()
    page.wait_for_url("https://app.prolific.com/submissions/complete?cc=C0DE1234")
    assert "referer" not in driver.external_requests[0].headers

    trials = read_trials(server, "alignment")
    driver.sent_answers.pop("practice")
    assert len(trials) == 360
    assert {str(t["number"]): t["choice"] for t in trials} == driver.sent_answers
    assert get_only_session(server, "alignment")["status"] == "finished"
    assert [screens[name] for name in ("consent", "instructions", "check")] == [1, 9, 4]
    assert screens["practice-over"] == 3
    expected_indices = [t["number"] for t in trials if t["performed"] and t["choice"] == "high"]
    effort_indices = [event["index"] for event in read_events(server, "alignment", "effort")]
    assert effort_indices == expected_indices


def test_the_food_study_is_completed_with_no_always_on_the_left(server, driver):
    study = create_from_template(
        server, "food", lambda _: {"pause_ms": 0, "trials": 16}, slug="food-browser"
    )
    screens = []
    driver.open_url(f"{server.url}/s/{study['slug']}")
    assert driver.advance_to(on_screen=screens.append)["status"] == "finished"

    trials = read_trials(server, study["slug"])
    trial_screens = [s for s in screens if s["screen"] == "trial"]
    assert Counter(t["phase"] for t in trials) == {
        "rating": 2 * len(study["blocks"][0]["items"]),
        **dict.fromkeys(["self", "similar", "dissimilar"], 16),
    }
    assert {
        str(t["number"]): t["choice"] or str(t["rating"]) for t in trials
    } == driver.sent_answers
    prompts = {"taste": "How tasty", "health": "How healthy", "self": "Would you eat"}
    prompts |= {"similar": "who is like you", "dissimilar": "who is unlike you"}
    for trial, screen in zip(trials, trial_screens, strict=True):
        assert trial["item"] in screen["text"].split("\n")
        assert prompts[trial["attribute"] or trial["phase"]] in screen["text"]
    assert {tuple(s["answers"]) for s in trial_screens if s["kind"] == "acceptance"} == {
        ("no", "yes")
    }
