"""Every page in a browser: empty, populated and with errors, with markup in all user input.

If SCREENSHOTS is set to a directory, each page is also saved there at desktop and phone width,
and axe-core also runs on `REDUNDANT_STATES`, whose components other states already cover.
"""

import os
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support.dashboard import BONUS, ITEMS, PASSWORD, open_checked_page
from tests.support.npm import list_accessibility_violations
from tests.support.servers import Server, wait_until

MARKUP = """"'><img src=x id=injected onerror=alert(1)></textarea></title></script>"""
SIMULATED_STUDY_PATH = "/studies/demo-simulated"
TABS = ("", "/participants", "/design", "/fits", "/export", "/bonuses")
REDUNDANT_STATES = {
    *("login", "welcome", "link-spent", "team-error", "study-form", "fits-error", "fit-waiting"),
    *("empty-participants", "empty-design", "empty-fits", "empty-export", "empty-bonuses"),
    *("markup-design", "markup-participant", "participant"),
}
DESKTOP, PHONE = {"width": 1280, "height": 860}, {"width": 360, "height": 740}


@pytest.fixture(scope="module")
def demo_server(tmp_path_factory):
    url = f"sqlite:///{tmp_path_factory.mktemp('demo')}/lab.db"
    with Server(url, "--demo", fit_workers=1) as server:
        yield server


@pytest.fixture
def page(browser, demo_server):
    expect.set_options(timeout=120_000)
    with open_checked_page(browser, demo_server, viewport=DESKTOP) as page:
        yield page


@pytest.fixture
def owner_page(page, demo_server):
    page.set_extra_http_headers({"Authorization": demo_server.admin.headers["Authorization"]})
    return page


def check_page(page, name, path=None, status=200):
    output_directory = os.environ.get("SCREENSHOTS")
    if path is not None:
        assert page.goto(f"/admin{path}").status == status
    page.wait_for_load_state()
    assert page.locator("#injected").count() == 0, name
    if name in REDUNDANT_STATES and not output_directory:
        return
    for label, size in (("phone", PHONE), ("desktop", DESKTOP)):
        page.set_viewport_size(size)
        assert page.evaluate("document.documentElement.scrollWidth") <= size["width"], name
        if output_directory:
            page.screenshot(path=Path(output_directory, f"{label}-{name}.png"), full_page=True)
    assert list_accessibility_violations(page) == [], name


def submit_form(page, button, **fields):
    for name, text in fields.items():
        page.locator(f'[name="{name}"]').first.fill(text)
    with page.expect_navigation():
        page.get_by_role("button", name=button, exact=True).first.click()


def is_fit_done(demo_server, fit_id):
    return demo_server.admin.get(f"/api/v1/fits/{fit_id}").json()["status"] == "done"


def test_the_authentication_and_owner_pages(page, demo_server):
    check_page(page, "login", "/team")
    submit_form(page, "Sign in", name=MARKUP, password="wrong")
    check_page(page, "login-error")
    page.goto(link := re.search(r"Create your account: (\S+)", demo_server.read_log())[1])
    check_page(page, "welcome")
    submit_form(page, "Save and sign in", name="ada", password=PASSWORD, again="differs")
    check_page(page, "welcome-error")
    submit_form(page, "Save and sign in", password=PASSWORD, again=PASSWORD)
    check_page(page, "link-spent", link.partition("/admin")[2], 410)
    check_page(page, "account", "/account")
    page.goto("/admin/team")
    submit_form(page, "Add account", name="bo@lab.example")
    submit_form(page, "Issue token", purpose=MARKUP)
    check_page(page, "team")
    submit_form(page, "Add account", name=MARKUP)
    check_page(page, "team-error")
    check_page(page, "log", "/log")
    expect(page.locator("main")).to_contain_text(MARKUP)


def test_the_pages_of_a_study_with_no_participants(owner_page):
    for tab in TABS:
        check_page(owner_page, f"empty{tab.replace('/', '-')}", f"/studies/demo{tab}")
    owner_page.goto("/admin/studies/demo/fits")
    submit_form(owner_page, "Start fit")
    check_page(owner_page, "fits-error")
    check_page(owner_page, "new-study", "/new-study")
    owner_page.get_by_label("A TOML or JSON file").set_input_files(
        {"name": f"{MARKUP}.toml", "mimeType": "text/plain", "buffer": MARKUP.encode()}
    )
    submit_form(owner_page, "Create from file")
    check_page(owner_page, "study-file-error")
    check_page(owner_page, "study-form", "/new-study/delay")
    submit_form(owner_page, "Create draft", slug=MARKUP, consent=MARKUP, **{"blocks.0.trials": "0"})
    check_page(owner_page, "study-form-error")


def test_markup_in_ids_and_texts_is_escaped(owner_page, demo_server):
    slug = demo_server.create_study(
        {"trials": 2, "cost_type": "effort", "effort": {"unit": MARKUP}},
        ITEMS | {"items": [MARKUP, "Pear"]},
        title=MARKUP,
        consent=MARKUP,
        bonus=BONUS,
    )
    participant = demo_server.join(slug, MARKUP)
    participant.request(
        "PUT", "/events/e", {"kind": "error", "message": f"<b id=injected>{MARKUP}"}
    )
    participant.finish_session()
    demo_server.admin.put(f"{participant.path}/exclusion", json={"reason": MARKUP})
    for name, path in (
        *((tab.strip("/") or "live", f"/studies/{slug}{tab}") for tab in ("", "/design")),
        ("participant", f"/sessions/{participant.id}?block=items"),
    ):
        check_page(owner_page, f"markup-{name}", path)
        expect(owner_page.locator("h1")).to_have_text(MARKUP)
    for path in ("", *(f"/studies/{slug}{tab}" for tab in (*TABS, "/edit", "/file"))):
        html = demo_server.admin.get(f"/admin{path}").text
        assert "&lt;img src=x" in html, path
        assert "<img src=x" not in html, path


def test_an_upload_is_mapped_and_fitted_and_its_markup_is_escaped(owner_page, demo_server):
    participant_ids = ('"' + MARKUP.replace('"', '""') + '"', "=1+1")
    lines = ["Who,reward_low,cost_low,reward_high,cost_high,Picked"]
    lines += [
        f"{participant_id},{low},0,100,30,{'AB'[low < 50]}"
        for participant_id in participant_ids
        for low in range(10, 100, 10)
    ]
    check_page(owner_page, "upload", "/new-fit")
    owner_page.get_by_label("Data files").set_input_files(
        {"name": f"{MARKUP}.csv", "mimeType": "text/csv", "buffer": "\n".join(lines).encode()}
    )
    submit_form(owner_page, "Upload and preview")
    check_page(owner_page, "mapping-error")
    owner_page.get_by_label("Column for participant", exact=True).select_option("Who")
    owner_page.get_by_label("choice (needed)").select_option("Picked")
    owner_page.get_by_label("Cost type").select_option("delay")
    submit_form(
        owner_page, "Check again", **{"settings.codes.low": "A", "settings.codes.high": "B"}
    )
    expect(owner_page.get_by_text("The file can be read")).to_be_visible()
    submit_form(owner_page, "Start fit")
    check_page(owner_page, "fit-waiting")
    expect(owner_page.locator("dt:text-is('codes.low') + dd")).to_have_text("A")
    report = owner_page.frame_locator("iframe")
    expect(report.locator("body")).to_have_attribute("data-drawn", "all")
    expect(report.locator("main")).to_contain_text(MARKUP)
    assert report.locator("#injected").count() == 0
    check_page(owner_page, "fit")
    table = demo_server.admin.get(
        f"/api/v1/fits/{owner_page.url.rpartition('/')[2]}/files/participants.csv"
    )
    assert "\n'=1+1," in table.text


def test_a_probability_and_a_fixed_cost_are_mapped_with_a_warning(owner_page, demo_server):
    lines = ["participant,sure,reward_high,prob,choice"]
    lines += [
        f"p,{sure},100,{tenths / 10},{'low' if sure > 10 * tenths else 'high'}"
        for sure in range(15, 95, 10)
        for tenths in range(1, 10)
    ]

    def fit_with_column(role):
        owner_page.goto("/admin/new-fit")
        owner_page.get_by_label("Data files").set_input_files(
            {"name": "gamble.csv", "mimeType": "text/csv", "buffer": "\n".join(lines).encode()}
        )
        submit_form(owner_page, "Upload and preview")
        owner_page.get_by_label("reward_low (needed)").select_option("sure")
        owner_page.get_by_label("Fixed value for cost_low").fill("0")
        owner_page.get_by_label(role).select_option("prob")
        owner_page.get_by_label("Cost type").select_option("risk")
        submit_form(owner_page, "Start fit", **{"settings.models": "power"})
        expect(owner_page.get_by_role("link", name="Open the report")).to_be_visible()
        return owner_page.locator("#fit .banner.warn")

    expect(fit_with_column("cost_high (needed)")).to_contain_text("look like chances of winning")
    assert fit_with_column("Column for probability_high").count() == 0


def test_the_demo_populates_every_page(owner_page, demo_server):
    (fit,) = wait_until(
        lambda: demo_server.admin.get("/api/v1/fits?study=demo-simulated").json(), 180, 0.3
    )
    wait_until(lambda: is_fit_done(demo_server, fit["id"]), 180, 0.3)
    owner_page.goto(f"/admin{SIMULATED_STUDY_PATH}/bonuses")
    owner_page.get_by_label("Currency of the study on Prolific").select_option("USD")
    submit_form(owner_page, "Make a batch")
    for tab in TABS:
        check_page(owner_page, f"full{tab.replace('/', '-')}", SIMULATED_STUDY_PATH + tab)
        expect(owner_page.get_by_text("simulated participants")).to_be_visible()
    owner_page.goto(f"/admin{SIMULATED_STUDY_PATH}/participants?show=fast")
    owner_page.locator("tbody a").click()
    submit_form(owner_page, "Erase for good", confirm="someone else")
    check_page(owner_page, "participant-error")
    owner_page.goto(f"/admin{SIMULATED_STUDY_PATH}/participants?show=finished")
    owner_page.locator("tbody a").last.click()
    check_page(owner_page, "participant")
    owner_page.emulate_media(color_scheme="dark")
    check_page(owner_page, "participant-dark")
    owner_page.emulate_media(color_scheme="light")
    for name, path in (("studies", ""), ("fits", "/fits")):
        check_page(owner_page, name, path)
    check_page(owner_page, "not-found", "/studies/nothing", 404)


def test_a_study_is_planned_on_simulated_participants(owner_page, demo_server):
    check_page(owner_page, "plan", f"/studies/{demo_server.create_study(status='draft')}/plan")
    submit_form(owner_page, "Simulate", **{"settings.lapse": "2"})
    expect(owner_page.locator('[id="f-settings.lapse-error"]')).to_contain_text("must be at most 1")
    settings = {"settings.lapse": "", "settings.participants": "12", "settings.difference": "1"}
    submit_form(owner_page, "Simulate", more="compared=4\nsample_sizes=20", **settings)
    expect(
        owner_page.frame_locator("iframe").get_by_role("heading", name="Recovery").first
    ).to_be_visible()
    check_page(owner_page, "simulation")
