"""The ES module: timing, retries, two tabs, and use from another origin."""

import pytest
from playwright.sync_api import Error, expect

from tests.support.servers import wait_until
from tests.support.task_page import (
    RESPONSE_URL_GLOB,
    TaskDriver,
    get_only_session,
    open_driver,
    read_events,
    read_trials,
)


def open_first_trial(server, driver, query="", **block):
    """Create and open a study. Return its slug and its first trial's screen."""
    slug = server.create_study({"trials": 4, "pause_ms": 0} | block)
    driver.open_url(f"{server.url}/s/{slug}{query}")
    return slug, driver.advance_to(index=0)


def test_rt_is_measured_from_the_onset_frame_to_the_event_timestamp(server, driver):
    # Record the onset frame's time independently, and block each keydown handler for 200 ms.
    driver.add_init_script("""
      new MutationObserver(() => {
        const shown = document.querySelector("[data-index='0']");
        if (shown) window.onset ??= document.timeline.currentTime;
      }).observe(document, {childList: true, subtree: true});
      addEventListener("keydown", (event) => {
        window.pressed = event.timeStamp;
        while (event.key !== "Enter" && performance.now() < pressed + 200);
      }, true);""")
    slug, first_trial = open_first_trial(server, driver)
    driver.submit_answer(first_trial)
    driver.wait_for_screen()
    expected = driver.page.evaluate("pressed - onset")
    assert read_trials(server, slug)[0]["rt_ms"] == pytest.approx(expected, abs=1)


def test_the_answer_is_sent_and_keys_are_ignored_during_the_pause(server, driver):
    slug, first_trial = open_first_trial(server, driver, pause_ms=1500)
    with driver.page.expect_response(RESPONSE_URL_GLOB):
        driver.page.keyboard.down("ArrowLeft")
    assert driver.page.locator("[data-index='0']").count() == 1
    driver.page.keyboard.press("ArrowRight")
    assert driver.wait_for_screen()["index"] == "1"
    driver.page.keyboard.down("ArrowLeft")  # still held, so this is an auto-repeat
    driver.page.keyboard.up("ArrowLeft")
    assert driver.wait_for_screen(timeout_seconds=0)["index"] == "1"
    assert [trial["choice"] for trial in read_trials(server, slug)] == [first_trial["answers"][0]]


def test_failed_requests_are_retried_and_their_duration_is_reported(server, driver):
    handlers = driver.intercept_responses()
    slug, _ = open_first_trial(server, driver)

    def drop_response(route):
        route.fetch()
        route.abort()

    def forward_request(route):
        route.continue_()

    handlers += [
        lambda route: route.fulfill(status=503),
        lambda route: route.fulfill(status=404, body="No backend"),
        forward_request,
        lambda route: route.fulfill(status=429, headers={"Retry-After": "1"}),
        forward_request,
        lambda route: route.fulfill(body="<html>Log in to the Wi-Fi</html>"),
        drop_response,
    ]
    driver.advance_to()
    assert handlers == []
    trials = read_trials(server, slug)
    assert {str(t["number"]): t["choice"] for t in trials} == driver.sent_answers
    assert trials[0]["previous_request_ms"] is None
    assert trials[2]["previous_request_ms"] >= 1000


def test_a_hanging_request_times_out_and_is_retried(server, browser):
    with open_driver(browser) as driver:
        driver.page.clock.install()
        driver.intercept_responses().append(lambda _: None)
        slug, first_trial = open_first_trial(server, driver)
        with driver.page.expect_request(RESPONSE_URL_GLOB):
            driver.submit_answer(first_trial)
        driver.page.clock.fast_forward(3000)
        expect(driver.page.get_by_text("We cannot reach the study")).to_be_visible()
        driver.page.clock.fast_forward(6000)
        assert driver.wait_for_screen()["index"] == "1"
        assert len(read_trials(server, slug)) == 1


def test_an_unsent_answer_survives_a_reload(server, driver):
    driver.page.route(RESPONSE_URL_GLOB, lambda route: route.abort())
    slug, first_trial = open_first_trial(server, driver)
    with driver.page.expect_request(RESPONSE_URL_GLOB) as unsent:
        driver.submit_answer(first_trial)
    driver.page.goto("about:blank")
    assert read_trials(server, slug) == []
    driver.page.unroute(RESPONSE_URL_GLOB)
    assert driver.open_url(f"{server.url}/s/{slug}")["index"] == "1"
    (trial,) = read_trials(server, slug)
    assert (trial["choice"], trial["rt_ms"]) == (
        driver.sent_answers["0"],
        unsent.value.post_data_json["rt_ms"],
    )


@pytest.mark.parametrize("stale_side", [0, 1], ids=["agreeing", "disagreeing"])
def test_a_stale_tab_resynchronizes_and_the_first_answer_is_kept(server, driver, stale_side):
    slug, first_trial = open_first_trial(server, driver)
    stale = TaskDriver(driver.context.new_page())
    assert stale.open_url(driver.page.url)["index"] == "0"
    driver.submit_answer(first_trial, 0)
    driver.advance_to(index=3)
    stale.submit_answer(first_trial, stale_side)
    assert stale.wait_for_screen()["index"] == "3"
    assert {str(t["number"]): t["choice"] for t in read_trials(server, slug)} == driver.sent_answers
    stale.advance_to()
    assert driver.advance_to()["text"] == stale.wait_for_screen()["text"]
    assert get_only_session(server, slug)["answered"] == 4


def test_lost_focus_and_errors_are_reported_without_the_recruiters_id(server, driver):
    slug, first_trial = open_first_trial(server, driver, "?participant=secret-id")
    driver.page.evaluate("dispatchEvent(new Event('blur'))")
    driver.complete_screen(driver.complete_screen(first_trial))
    assert [trial["lost_focus"] for trial in read_trials(server, slug)] == [True, False]
    driver.page.evaluate("setTimeout(() => { throw new Error('Failed at ' + location.href) })")
    (error,) = wait_until(lambda: read_events(server, slug, "error"))
    assert f"Failed at {server.url}/s/{slug}" in error["message"]
    assert "secret-id" not in error["message"]
    driver.wait_for_screen()
    driver.errors.pop()


def test_a_rejected_answer_shows_a_retry_button(server, driver):
    invalid_body = '{"choice": "middle"}'
    driver.intercept_responses().append(lambda route: route.continue_(post_data=invalid_body))
    slug, first_trial = open_first_trial(server, driver)
    assert driver.complete_screen(first_trial)["screen"] == "failure"
    assert "choice" in wait_until(lambda: read_events(server, slug, "error"))[0]["message"]
    assert driver.press_button("try_again")["labels"] == first_trial["labels"]


CUSTOM_PAGE_SCRIPT = """async ([server, study]) => {
  const { join } = await import(`${server}/client/tradeoff.js`);
  const session = await join({ study, participant: "p01" });
  await session.report({ kind: "calibration", block: "effort", maximum: 312.5, unit: "N" });
  return session.run({
    show: (trial, respond) => respond({ choice: "high" }),
    exert: async ({ level }) => ({ achieved: 312.5 * level, reached: true }),
  });
}"""


def test_a_page_on_an_allowed_origin_runs_a_study_with_a_custom_grip_device(
    demo_server, server, lab_site, driver
):
    block = {"cost_type": "effort", "trials": 3, "pause_ms": 0, "effort": {"performed": 1}}
    slug = demo_server.create_study(block, recruitment={"codes": {"finished": "GRIP"}})
    driver.page.goto(lab_site.url)
    assert driver.page.evaluate(CUSTOM_PAGE_SCRIPT, [demo_server.url, slug])["code"] == "GRIP"
    forces = [312.5 * trial["cost_high"] for trial in read_trials(demo_server, slug)]
    assert [event["achieved"] for event in read_events(demo_server, slug, "effort")] == forces
    assert read_events(demo_server, slug, "calibration")[0]["unit"] == "N"

    with pytest.raises(Error, match="Failed to fetch dynamically imported module"):
        driver.page.evaluate(CUSTOM_PAGE_SCRIPT, [server.url, server.create_study()])
