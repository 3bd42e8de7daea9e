"""The page's rendering of costs, wording and pictures, and its accessibility."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.npm import list_accessibility_violations
from tests.support.servers import wait_until
from tests.support.task_page import PHONE, open_driver, read_events, read_trials

SQUARE_SVG = '<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"/>'


def build_offer(*values):
    return dict(zip(("reward_low", "cost_low", "reward_high", "cost_high"), values, strict=True))


def build_fixed_block(cost_type, *offers, **fields):
    offer_fields = [build_offer(*values) for values in offers]
    return {
        "cost_type": cost_type,
        "offers": offer_fields,
        "selection": "fixed",
        "pause_ms": 0,
        **fields,
    }


def collect_option_labels(driver, url):
    """Return the text of each trial's low and high option."""
    screens = []
    driver.open_url(url)
    driver.advance_to(on_screen=screens.append)
    options = [dict(zip(s["answers"], s["labels"], strict=True)) for s in screens if s["answers"]]
    return [
        [" | ".join(labels[c]).replace("\xa0", " ") for c in ("low", "high")] for labels in options
    ]


def test_each_cost_is_formatted_as_text_and_no_amount_is_rounded(server, driver):
    slug = server.create_study(
        build_fixed_block(
            "delay", (20, 0, 55, 1), (19.5, 14, 55, 117), (0.125, 0.5, 1, 180), (5, 30, 9, 730)
        ),
        build_fixed_block("risk", (20, 0, 55, 0.35), (20, 0.1, 55, 0.995)),
        build_fixed_block("effort", (2, 0, 5, 20), effort={"unit": "push-ups"}),
        build_fixed_block("effort", (2, 0.2, 5, 0.7), effort={"task": "none"}, name="grip"),
    )
    assert collect_option_labels(driver, f"{server.url}/s/{slug}") == [
        ["$20 | today", "$55 | in 1 day"],
        ["$19.50 | in 2 weeks | 14 days", "$55.00 | in 117 days"],
        ["$0.125 | in 12 hours", "$1.000 | in 6 months | 180 days"],
        ["$5 | in 1 month | 30 days", "$9 | in 2 years | 730 days"],
        ["$20 | for sure", "$55 | 65% chance | otherwise nothing"],
        ["$20 | 90% chance | otherwise nothing", "$55 | 0.5% chance | otherwise nothing"],
        ["$2 | no effort", "$5 | 20 push-ups"],
        ["$2 | 20% of your maximum", "$5 | 70% of your maximum"],
    ]


def test_money_and_delays_follow_the_locale_and_wording_is_replaced(server, driver):
    blocks = (
        build_fixed_block("delay", (1200.5, 0, 2000, 21)),
        build_fixed_block("risk", (20, 0, 55, 0.35)),
    )
    wording = {"risk_none": "sicher", "risk_some": "zu {chance}", "risk_otherwise": "sonst nichts"}
    slug = server.create_study(*blocks, locale="de-DE", currency="EUR", wording=wording)
    assert collect_option_labels(driver, f"{server.url}/s/{slug}") == [
        ["1.200,50 € | heute", "2.000,00 € | in 3 Wochen | 21 Tage"],
        ["20 € | sicher", "55 € | zu 65 % | sonst nichts"],
    ]
    assert driver.page.locator("html").get_attribute("lang") == "de-DE"


def test_low_side_is_the_physical_side_in_a_right_to_left_locale(server, driver):
    slug = server.create_study({"trials": 2, "cost_type": "risk", "pause_ms": 0}, locale="he")
    driver.open_url(f"{server.url}/s/{slug}")
    driver.advance_to(index=0)
    low, high = (driver.page.locator(f"[data-answer={c}]") for c in ("low", "high"))
    side = "left" if low.bounding_box()["x"] < high.bounding_box()["x"] else "right"
    filled_fraction = float(high.locator(".share").get_attribute("stroke-dasharray").split()[0])
    low.click()
    driver.wait_for_screen()
    (trial,) = read_trials(server, slug)
    assert (trial["low_side"], trial["choice"]) == (side, "low")
    assert filled_fraction == pytest.approx(1 - trial["cost_high"])
    assert driver.page.locator("html").get_attribute("dir") == "rtl"


def test_effort_is_a_fraction_of_the_calibrated_maximum_and_a_held_key_counts_once(server, driver):
    effort = {"seconds": 1, "calibration_rounds": 1, "performed": 1}
    slug = server.create_study(
        build_fixed_block("effort", (1, 0, 5, 0.5), (2, 0, 5, 1), (3, 0, 5, 1), effort=effort)
    )
    keyboard = driver.page.keyboard
    driver.open_url(f"{server.url}/s/{slug}")
    driver.advance_to("tapping")
    for _ in range(5):
        keyboard.down("Space")
    keyboard.up("Space")
    driver.send_taps(0)
    assert "That was slow" in driver.wait_for_screen()["text"]
    driver.send_taps(4)

    first = driver.wait_for_screen()
    assert "2 taps in 1 second" in first["text"]
    driver.submit_answer(first, first["answers"].index("high"))
    assert "Make 2 taps" in driver.wait_for_screen()["text"]
    assert "Make 2 taps" in driver.reload_page()["text"]
    driver.send_taps(2)
    second = driver.wait_for_screen()
    driver.submit_answer(second, second["answers"].index("high"))
    assert "Make 4 taps" in driver.wait_for_screen()["text"]
    driver.send_taps(1)
    third = driver.wait_for_screen()
    driver.submit_answer(third, third["answers"].index("low"))
    driver.advance_to()

    (calibration,) = read_events(server, slug, "calibration")
    assert (calibration["maximum"], calibration["device"]) == (4, "keyboard")
    effort_results = [
        (e["index"], e["achieved"], e["reached"]) for e in read_events(server, slug, "effort")
    ]
    assert effort_results == [(0, 2, True), (1, 1, False)]


def test_a_trial_waits_for_its_picture_and_a_broken_one_is_reported(server, driver_with_clock):
    driver = driver_with_clock
    items = [{"name": name, "picture": f"https://lab.example/{name}"} for name in ("fig", "kale")]
    slug = server.create_study(
        {"kind": "items", "items": items, "attributes": ["price"], "pause_ms": 0}
    )
    page, pending_routes = driver.page, []
    page.route("https://lab.example/fig", lambda route: pending_routes.append(route))
    page.route("https://lab.example/kale", lambda route: route.fulfill(status=404))
    driver.add_init_script("""window.drawn = {};
      new MutationObserver(() => {
        const item = document.querySelector(".item");
        if (item) drawn[item.textContent] ??= item.querySelector("img")?.naturalWidth ?? null;
      }).observe(document, {childList: true, subtree: true})""")
    driver.open_url(f"{server.url}/s/{slug}")
    assert "How do you rate its price?" in driver.advance_to("attribute")["text"]
    page.locator("[data-action=go_on]").click()
    wait_until(lambda: page.evaluate("true") and pending_routes)  # evaluate runs route handlers
    page.clock.run_for(300)
    assert "fig" not in page.evaluate("drawn")
    pending_routes[0].fulfill(content_type="image/svg+xml", body=SQUARE_SVG)
    driver.advance_to()
    assert page.evaluate("drawn") == {"fig": 9, "kale": None}
    assert "referer" not in pending_routes[0].request.headers
    assert "picture of kale" in wait_until(lambda: read_events(server, slug, "error"))[0]["message"]


def test_study_text_is_escaped(server, driver):
    text = "</script><b id=injected>x</b> {{7*7}}"
    question = {"question": text, "options": [text, "no"], "answer": text}
    slug = server.create_study(
        {"kind": "items", "items": [text, f"{text}2"], "attributes": ["taste"], "pause_ms": 0},
        title=text,
        consent=f"{text} [a](javascript:void(0)) [b](https://lab.example/)",
        instructions=text,
        debrief=text,
        comprehension={"questions": [question]},
        wording={"go_on": "<b id=injected>", "loading": "<b id=injected>"},
    )
    driver.correct_answers.add(text)
    page, screens_with_text = driver.page, set()

    def check_screen(screen):
        assert page.locator("#injected").count() == 0
        if text in screen["text"]:
            screens_with_text.add(screen["screen"])

    driver.open_url(f"{server.url}/s/{slug}")
    links = page.locator(".prose a").evaluate_all("all => all.map(a => [a.href, a.target, a.rel])")
    assert links == [["https://lab.example/", "_blank", "noreferrer"]]
    driver.advance_to(on_screen=check_screen)
    assert screens_with_text == {"consent", "instructions", "check", "trial", "ending"}
    assert page.title() == text


def test_the_page_shows_a_message_without_javascript_or_with_a_missing_module(
    server, browser, driver
):
    link = f"{server.url}/s/{server.create_study()}"
    with open_driver(browser, java_script_enabled=False) as no_script_driver:
        no_script_driver.page.goto(link)
        assert (
            "This study needs JavaScript"
            in no_script_driver.page.locator("noscript p").inner_text()
        )
        no_script_driver.page.goto(f"{server.url}/s/no-such-study")
        assert "link is incomplete" in no_script_driver.page.locator("main").inner_text()
    driver.page.route("**/client/outbox.js", lambda route: route.abort())
    driver.page.goto(link)
    expect(driver.page.get_by_text("Loading")).to_be_visible()
    driver.page.evaluate("document.getAnimations().forEach((animation) => animation.finish())")
    expect(driver.page.get_by_text("reload this page, or open")).to_be_visible()


def test_every_screen_is_accessible_and_works_by_touch_on_a_phone(server, browser):
    short_block = {"trials": 2, "pause_ms": 0}
    effort = {"seconds": 0.5, "calibration_rounds": 1, "performed": 0}
    slug = server.create_study(
        short_block
        | {"kind": "alignment", "cost_type": "risk", "feedback_ms": 0, "practice_trials": 1},
        short_block | {"cost_type": "effort", "effort": effort, "largest_reward": 1e6},
        {"kind": "items", "items": ["Brussels sprouts", "Fig"], "scale": 9, "pause_ms": 0},
        consent="# Consent\n\nSee [the notice](https://lab.example/).",
        comprehension={},
        recruitment={"redirect_url": "https://lab.example/done"},
    )
    checked_kinds = set()
    with open_driver(browser, PHONE) as driver:

        def check_screen(screen):
            kind = (screen["screen"], screen.get("kind"), "maximum" in screen["text"])
            if kind not in checked_kinds:
                checked_kinds.add(kind)
                assert list_accessibility_violations(driver.page) == [], kind
                width = driver.page.evaluate("document.documentElement.scrollWidth")
                assert width == PHONE["viewport"]["width"], kind

        driver.open_url(server.admin.get(f"/api/v1/studies/{slug}").json()["links"]["pilot"])
        driver.advance_to(on_screen=check_screen)
        driver.page.locator("[data-action=withdraw]").click()
        assert list_accessibility_violations(driver.page) == []
    assert len(checked_kinds) == 12
    assert driver.errors == []


def test_every_screen_works_by_keyboard(server, driver):
    slug = server.create_study({"trials": 3, "pause_ms": 0}, consent="Agree?", comprehension={})
    steps = [
        ("consent", ["Enter", "Tab", "Enter"]),
        ("instructions", ["Tab", "Space"]),
        ("check", ["Tab", "ArrowDown", "Tab", "Enter"]),
        ("trial", ["Alt+j", "f"]),
        ("trial", ["j"]),
        ("trial", ["Tab", "Tab", "Enter"]),
    ]
    screen, expected = driver.open_url(f"{server.url}/s/{slug}"), []
    for name, keys in steps:
        assert screen["screen"] == name
        assert expected or list_accessibility_violations(driver.page) == []
        if name == "trial":
            expected.append(screen["answers"][0 if keys[-1] == "f" else 1])
        driver.page.evaluate("document.querySelector('[data-screen]').used = true")
        for key in keys:
            driver.page.keyboard.press(key)
        screen = driver.wait_for_screen()
    assert re.match("Thank you", screen["text"])
    assert [trial["choice"] for trial in read_trials(server, slug)] == expected
