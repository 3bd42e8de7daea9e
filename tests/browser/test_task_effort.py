"""The tapping task: counting, calibration, one attempt per effort, and the last trial's effort."""

import pytest
from playwright.sync_api import expect

from tests.browser.test_jspsych import publish_example
from tests.support.servers import wait_until
from tests.support.task_page import LANDSCAPE, PHONE, open_driver, read_events

OFFER = {"reward_low": 1, "cost_low": 0, "reward_high": 5, "cost_high": 0.5}
BONUS = {"cap": 5, "trials": 1}


def create_study(server, seconds, **study_fields):
    """Create a study of one trial, whose high option requires half of the maximum."""
    effort = {"seconds": seconds, "calibration_rounds": 1, "performed": 1}
    block = {"cost_type": "effort", "offers": [OFFER], "pause_ms": 0, "effort": effort}
    return server.create_study(block, **study_fields)


def join_with_calibration(server, slug, maximum):
    """Join, record the instructions and calibration, and return the resume fragment."""
    participant = server.join(slug)
    calibration = {"kind": "calibration", "block": "effort", "maximum": maximum}
    participant.request("PUT", "/events/calibration", calibration).raise_for_status()
    step = {"kind": "step", "name": "instructions:effort/decision1"}
    participant.request("PUT", "/events/step", step).raise_for_status()
    return f"#resume={participant.id}.{participant.joined['token']}"


def open_effort(server, driver, seconds=2, maximum=8, **study_fields):
    """Choose the effortful option on the only trial. Return the slug and the resume link."""
    slug = create_study(server, seconds, **study_fields)
    link = f"{server.url}/s/{slug}{join_with_calibration(server, slug, maximum)}"
    trial = driver.open_url(link)
    driver.submit_answer(trial, trial["answers"].index("high"))
    assert driver.wait_for_screen()["screen"] == "tapping"
    return slug, link


def open_calibration(server, driver, seconds=60):
    slug = create_study(server, seconds)
    driver.open_url(f"{server.url}/s/{slug}")
    driver.advance_to("tapping")
    return slug


def press_space(driver, count):
    for _ in range(count):
        driver.page.keyboard.press("Space")


def expect_tap_count(driver, count):
    expect(driver.page.locator(".tap-count")).to_have_text(str(count))


def get_effort_results(server, slug):
    return [(event["achieved"], event["reached"]) for event in read_events(server, slug, "effort")]


class Touchscreen:
    """Multi-touch input, which Playwright's touchscreen does not support."""

    def __init__(self, driver):
        self.devtools = driver.context.new_cdp_session(driver.page)
        box = driver.page.locator(".pad").bounding_box()
        self.x, self.y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
        self.points = {}

    def press_finger(self, finger):
        self.points[finger] = {"id": finger, "x": self.x - 20 + 40 * finger, "y": self.y}
        self._dispatch_touch_event("touchStart", list(self.points.values()))

    def release_finger(self, finger):
        self._dispatch_touch_event("touchEnd", [self.points.pop(finger)])

    def _dispatch_touch_event(self, event_type, points):
        self.devtools.send("Input.dispatchTouchEvent", {"type": event_type, "touchPoints": points})


@pytest.fixture
def phone_driver(browser):
    with open_driver(browser, PHONE) as driver:
        yield driver
    assert driver.errors == []


def test_the_space_bar_counts_after_a_click(server, driver):
    open_calibration(server, driver)
    driver.page.locator(".pad").click()
    press_space(driver, 20)
    expect_tap_count(driver, 20)


def test_a_key_and_a_mouse_together_count_as_one_device(server, driver):
    open_calibration(server, driver)
    for _ in range(5):
        press_space(driver, 1)
        driver.page.mouse.click(400, 300)
    expect_tap_count(driver, 5)


def test_overlapping_fingers_all_count(server, phone_driver):
    open_calibration(server, phone_driver)
    screen = Touchscreen(phone_driver)
    screen.press_finger(0)
    for index in range(1, 13):
        screen.press_finger(index % 2)
        screen.release_finger(1 - index % 2)
    screen.release_finger(0)
    expect_tap_count(phone_driver, 13)


def test_taps_count_beside_a_resting_thumb_and_the_thumb_does_not(server, phone_driver):
    open_calibration(server, phone_driver)
    screen = Touchscreen(phone_driver)
    screen.press_finger(0)
    expect_tap_count(phone_driver, 0)
    for _ in range(8):
        screen.press_finger(1)
        screen.release_finger(1)
    screen.release_finger(0)
    expect_tap_count(phone_driver, 8)


def test_taps_count_anywhere_and_an_accidental_one_does_not_open_the_dialog(server, phone_driver):
    open_calibration(server, phone_driver)
    page = phone_driver.page
    for x, y in ((10, 10), (350, 320), (10, 630)):
        page.touchscreen.tap(x, y)
    page.locator("[data-action=withdraw]").tap()
    expect_tap_count(phone_driver, 4)
    assert page.locator("dialog").count() == 0


def test_the_space_bar_taps_after_going_back_from_the_withdraw_dialog(server, driver):
    open_calibration(server, driver)
    driver.page.locator("[data-action=withdraw]").click()
    driver.page.locator("[data-action=go_back]").click()
    press_space(driver, 3)
    expect_tap_count(driver, 3)


def test_a_maximum_of_one_is_never_accepted(server, driver):
    slug = open_calibration(server, driver, seconds=1)
    for _ in range(2):
        driver.send_taps(1)
        screen = driver.wait_for_screen()
    assert "at least 2 taps" in screen["text"]
    assert read_events(server, slug, "calibration") == []
    driver.send_taps(3)
    assert wait_until(lambda: read_events(server, slug, "calibration"))[0]["maximum"] == 3


def test_a_stored_maximum_of_one_is_measured_again(server, driver):
    slug = create_study(server, 5)
    screen = driver.open_url(f"{server.url}/s/{slug}{join_with_calibration(server, slug, 1)}")
    assert "How fast can you tap?" in screen["text"]


def test_one_tap_is_singular(server, driver):
    slug = create_study(server, 2)
    trial = driver.open_url(f"{server.url}/s/{slug}{join_with_calibration(server, slug, 2)}")
    assert "1 tap in 2 seconds" in trial["text"]
    driver.submit_answer(trial, trial["answers"].index("high"))
    assert "Make 1 tap within" in driver.wait_for_screen()["text"]


def test_a_prediction_is_about_the_others_maximum(server, driver):
    block = {"kind": "alignment", "cost_type": "effort", "trials": 2, "effort": {"performed": 0}}
    slug = server.create_study(block | {"pause_ms": 0})
    driver.open_url(f"{server.url}/s/{slug}{join_with_calibration(server, slug, 30)}")
    text = driver.advance_to(index=2)["text"]
    assert "of their maximum" in text
    assert "your maximum" not in text
    assert "taps" not in text


def test_the_last_trials_effort_is_made_before_the_bonus_is_shown(server, driver):
    slug, _ = open_effort(server, driver, seconds=4, bonus=BONUS)
    driver.send_taps(4)
    assert "Your bonus is $5." in driver.wait_for_screen()["text"]
    assert get_effort_results(server, slug) == [(4, True)]


def test_a_failed_effort_is_reported_in_the_landscape_viewport_and_explains_the_bonus(
    server, browser
):
    with open_driver(browser, LANDSCAPE) as driver:
        open_effort(server, driver, seconds=1, bonus=BONUS)
        page = driver.page
        for selector in (".pad", ".pad + progress", "[data-action=withdraw]"):
            expect(page.locator(selector)).to_be_in_viewport(ratio=1)
        driver.send_taps(1)
        expect(page.get_by_text("You fell short: 1 of 4 taps")).to_be_in_viewport(ratio=1)
        assert "paid nothing. You fell short of the effort" in driver.wait_for_screen()["text"]


def test_a_reload_before_the_first_tap_keeps_the_attempt(server, driver):
    slug, _ = open_effort(server, driver, seconds=4)
    assert "Make 4 taps" in driver.reload_page()["text"]
    driver.send_taps(4)
    assert wait_until(lambda: get_effort_results(server, slug)) == [(4, True)]


def test_a_reload_allows_no_second_attempt(server, driver):
    slug, _ = open_effort(server, driver, seconds=20, maximum=40)
    press_space(driver, 3)
    driver.page.reload()
    driver.page.get_by_text("The effort was interrupted").wait_for()
    assert driver.wait_for_screen()["screen"] == "ending"
    assert get_effort_results(server, slug) == [(3, False)]


def test_another_browser_allows_no_second_attempt(server, driver, browser):
    slug, link = open_effort(server, driver, seconds=20, maximum=40)
    with driver.page.expect_response("**/events/*"):
        press_space(driver, 1)
    driver.page.goto("about:blank")
    with open_driver(browser) as other_driver:
        assert other_driver.open_url(link)["screen"] == "ending"
    assert get_effort_results(server, slug) == [(0, False)]


def test_a_custom_display_allows_no_second_attempt(server, driver):
    slug = create_study(server, 2)
    script = """async (study) => {
      const { join } = await import("/client/tradeoff.js");
      const session = await join({ study, participant: "p01" });
      return new Promise((resolve) => session.run({
        show: (trial, respond) => respond({ choice: "high" }),
        exert: () => new Promise(() => resolve("exert")),
      }).then(() => resolve("ending")));
    }"""
    outcomes = []
    for _ in range(2):
        driver.page.goto(f"{server.url}/healthz")
        outcomes.append(driver.page.evaluate(script, slug))
    assert outcomes == ["exert", "ending"]
    assert get_effort_results(server, slug) == [(0, False)]


def test_jspsych_runs_the_last_trials_effort_after_a_reload(demo_server, lab_site, driver):
    slug = create_study(demo_server, 4, bonus=BONUS)
    trial = driver.open_url(
        publish_example(lab_site, demo_server, slug) + join_with_calibration(demo_server, slug, 8)
    )
    driver.submit_answer(trial, trial["answers"].index("high"))
    assert "Make 4 taps" in driver.wait_for_screen()["text"]
    assert "Make 4 taps" in driver.reload_page()["text"]
    driver.send_taps(4)
    assert "Your bonus is $5." in driver.wait_for_screen()["text"]
    assert get_effort_results(demo_server, slug) == [(4, True)]
