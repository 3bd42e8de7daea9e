"""Keys, the withdraw dialog's effect on clocks, and the size of touch targets."""

import pytest
from playwright.sync_api import expect

from tests.support.servers import wait_until
from tests.support.task_page import LANDSCAPE, PHONE, open_driver, read_trials


def test_a_timed_trial_is_suspended_and_hidden_behind_the_withdraw_dialog(
    server, driver_with_clock
):
    driver, page = driver_with_clock, driver_with_clock.page
    slug = server.create_study({"trials": 2, "pause_ms": 0, "time_limit_ms": 20_000})
    driver.open_url(f"{server.url}/s/{slug}")
    driver.advance_to(index=0)
    page.locator("[data-action=withdraw]").click()
    page.clock.fast_forward(60_000)
    assert page.locator("[data-screen]").get_attribute("data-state") == "waiting"
    expect(page.locator(".task")).to_have_css("opacity", "0")
    page.locator("[data-action=go_back]").click()
    page.keyboard.press("ArrowLeft")
    (trial,) = wait_until(lambda: read_trials(server, slug))
    assert trial["choice"] is not None
    assert trial["rt_ms"] < 20_000
    assert trial["lost_focus"]


def test_the_remaining_time_elapses_after_the_withdraw_dialog(server, driver_with_clock):
    driver, page = driver_with_clock, driver_with_clock.page
    slug = server.create_study({"trials": 2, "pause_ms": 0, "time_limit_ms": 100_000})
    driver.open_url(f"{server.url}/s/{slug}")
    driver.advance_to(index=0)
    page.clock.fast_forward(60_000)
    page.locator("[data-action=withdraw]").click()
    page.keyboard.press("Escape")
    page.clock.fast_forward(41_000)
    assert wait_until(lambda: read_trials(server, slug), 10)[0]["choice"] is None


def test_the_others_choice_is_still_shown_after_the_withdraw_dialog(server, driver_with_clock):
    driver, page = driver_with_clock, driver_with_clock.page
    slug = server.create_study(
        {"kind": "alignment", "trials": 2, "pause_ms": 0, "feedback_ms": 10_000}
    )
    driver.open_url(f"{server.url}/s/{slug}")
    driver.submit_answer(driver.advance_to(index=2))
    page.get_by_text("Their choice").wait_for()
    page.locator("[data-action=withdraw]").click()
    page.clock.fast_forward(60_000)
    page.locator("[data-action=go_back]").click()
    assert page.locator("[data-screen]").get_attribute("data-state") == "feedback"


def test_a_double_press_of_enter_advances_one_screen(server, driver):
    slug = server.create_study({"trials": 2, "pause_ms": 0}, instructions="First screen.")
    driver.open_url(f"{server.url}/s/{slug}")
    # With explicit times, so that the interval does not depend on the machine's load.
    devtools = driver.context.new_cdp_session(driver.page)
    start_time = driver.page.evaluate("Date.now() / 1000")

    def press_enter(offset_seconds):
        key = {"key": "Enter", "code": "Enter", "timestamp": start_time + offset_seconds}
        for event_type in ("keyDown", "keyUp"):
            devtools.send("Input.dispatchKeyEvent", key | {"type": event_type})

    press_enter(0)
    press_enter(0.25)
    assert "two amounts of money" in driver.wait_for_screen()["text"]
    press_enter(2)
    assert driver.wait_for_screen()["screen"] == "trial"


@pytest.mark.parametrize(("scale", "expected_row_count"), [(7, 1), (8, 2), (9, 2)])
def test_rating_buttons_are_44_px_on_a_phone(server, browser, scale, expected_row_count):
    slug = server.create_study({"kind": "items", "items": ["Fig", "Kale"], "scale": scale})
    with open_driver(browser, PHONE) as driver:
        driver.open_url(f"{server.url}/s/{slug}")
        driver.advance_to(index=0)
        boxes = [button.bounding_box() for button in driver.page.locator(".answer").all()]
    assert min(min(box["width"], box["height"]) for box in boxes) >= 44
    assert max(box["x"] + box["width"] for box in boxes) <= 360
    assert len({box["y"] for box in boxes}) == expected_row_count


def test_a_predictions_feedback_is_in_view_in_landscape(server, browser):
    block = {"kind": "alignment", "cost_type": "risk", "trials": 2, "feedback_ms": 10_000}
    slug = server.create_study(block | {"pause_ms": 0})
    with open_driver(browser, LANDSCAPE) as driver:
        driver.open_url(f"{server.url}/s/{slug}")
        driver.submit_answer(driver.advance_to(index=2))
        driver.page.get_by_text("Their choice").wait_for()
        for selector in ("h1", ".outcome"):
            expect(driver.page.locator(selector)).to_be_in_viewport(ratio=1)
