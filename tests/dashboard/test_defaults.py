"""The dashboard's defaults and messages, in a browser."""

import json

import pytest
from playwright.sync_api import expect

from tests.support.dashboard import PASSWORD, click_and_wait
from tests.support.servers import (
    DELAY_BLOCK,
    Server,
    find_chromium,
    find_free_port,
    make_unique_name,
)
from tradeoff.study_file import StudyError, check_study

PHONE, DESKTOP = {"width": 360, "height": 640}, {"width": 1280, "height": 720}


def get_status(server, slug):
    return server.admin.get(f"/api/v1/studies/{slug}").json()["status"]


def choose_file(page, content, name="study.json"):
    file = {"name": name, "mimeType": "text/plain", "buffer": content}
    page.locator('[type="file"]').set_input_files(file)


def test_a_file_with_status_open_is_created_as_a_draft(server, owner_page):
    study = {"slug": make_unique_name("file"), "status": "open", "blocks": [DELAY_BLOCK]}
    owner_page.goto("/admin/new-study")
    choose_file(owner_page, json.dumps(study).encode())
    click_and_wait(owner_page, "Create from file")
    assert get_status(server, study["slug"]) == "draft"


def test_saving_a_file_with_status_open_leaves_a_study_closed(server, owner_page):
    study = {
        "slug": server.create_study(status="closed"),
        "status": "open",
        "blocks": [DELAY_BLOCK],
    }
    owner_page.goto(f"/admin/studies/{study['slug']}/file")
    choose_file(owner_page, json.dumps(study).encode())
    click_and_wait(owner_page, "Save")
    assert get_status(server, study["slug"]) == "closed"
    expect(owner_page.locator(".banner.good")).to_contain_text("status was not applied")


@pytest.mark.parametrize(
    ("status", "button"), [("open", "Pause"), ("paused", "Open to participants")]
)
def test_a_status_button_on_a_stale_page_changes_nothing(server, owner_page, status, button):
    slug = server.create_study(status=status)
    owner_page.goto(f"/admin/studies/{slug}/export")
    server.admin.put(f"/api/v1/studies/{slug}/status", json={"status": "closed"})
    click_and_wait(owner_page, button)
    assert get_status(server, slug) == "closed"
    expect(owner_page.get_by_role("alert")).to_contain_text("status had changed")


def test_a_live_update_leaves_unchanged_forms_in_the_page(server, owner_page):
    owner_page.clock.install()
    owner_page.goto(f"/admin/studies/{(slug := server.create_study())}")
    heading = owner_page.query_selector("#study-heading")
    server.join(slug)
    owner_page.clock.run_for(3000)
    expect(owner_page.get_by_role("heading", name="Under way")).to_be_visible(timeout=60_000)
    assert heading.evaluate("element => element.isConnected")


@pytest.mark.parametrize("is_valid", [True, False])
def test_the_selected_role_is_preserved_only_in_a_rejected_form(owner_page, is_valid):
    account_role, token_role = owner_page.locator("#f-role"), owner_page.locator("#f-token-role")
    owner_page.goto("/admin/team")
    owner_page.get_by_label("Name or email address").fill(
        make_unique_name("a" if is_valid else "a b")
    )
    account_role.select_option("owner")
    click_and_wait(owner_page, "Add account")
    expect(account_role).to_have_value("viewer" if is_valid else "owner")
    expect(token_role).to_have_value("viewer")


def test_a_participant_who_missed_every_trial_has_no_estimate(server, owner_page):
    slug = server.create_study({"trials": 2, "time_limit_ms": 2000})
    unresponsive = server.join(slug)
    unresponsive.finish_session(lambda trial: {"choice": None, "rt_ms": None})
    owner_page.goto(f"/admin/sessions/{unresponsive.id}")
    expect(owner_page.locator("#phases")).not_to_contain_text("log alpha")
    server.join(slug).finish_session()
    owner_page.goto(f"/admin/studies/{slug}/participants")
    expect(owner_page.locator("tr", has_text=unresponsive.id).locator(".n").last).to_have_text(
        "\u2013"
    )
    expect(owner_page.get_by_role("img", name="A histogram of 1 estimate")).to_be_visible()


def test_the_form_sets_the_payout_currency_independently_of_the_display_currency(
    server, owner_page
):
    owner_page.goto(f"/admin/studies/{(slug := server.create_study(currency='JPY'))}/edit")
    owner_page.get_by_label("Paid in").fill("gbp")
    owner_page.get_by_label("Most for one participant").fill("2")
    click_and_wait(owner_page, "Save")
    study = server.admin.get(f"/api/v1/studies/{slug}").json()["study"]
    assert (study["currency"], study["bonus"]["currency"]) == ("JPY", "GBP")


def test_participant_lookup_ignores_case(server, owner_page):
    participant = server.join(slug := server.create_study(), "MixedCase")
    owner_page.goto(f"/admin/studies/{slug}/participants")
    owner_page.get_by_label("Their Prolific, SONA or other id").fill("mIXEDcASE")
    click_and_wait(owner_page, "Find")
    assert owner_page.url.endswith(participant.id)


def test_participant_lookup_is_above_the_list(server, owner_page):
    server.join(slug := server.create_study()).finish_session()
    owner_page.goto(f"/admin/studies/{slug}/participants")
    find_box = owner_page.get_by_role("button", name="Find").bounding_box()
    assert find_box["y"] < owner_page.locator("table").bounding_box()["y"]


@pytest.mark.parametrize("viewport", [PHONE, DESKTOP], ids=["phone", "desktop"])
def test_the_button_bar_never_covers_the_focused_field(owner_page, viewport):
    owner_page.set_viewport_size(viewport)
    owner_page.goto("/admin/new-study/delay")
    owner_page.get_by_label("Title").focus()
    overlap_script = """() => {
        const [field, bar] = [document.activeElement, document.querySelector(".sticky")];
        if (bar.contains(field)) return null;
        return field.getBoundingClientRect().bottom - bar.getBoundingClientRect().top;
    }"""
    overlaps = []
    while (overlap := owner_page.evaluate(overlap_script)) is not None:
        overlaps.append(overlap)
        owner_page.keyboard.press("Tab")
    assert len(overlaps) > 15
    assert max(overlaps) <= 0


def test_an_out_of_range_value_gets_a_readable_error(owner_page):
    owner_page.goto("/admin/new-study/delay")
    owner_page.get_by_label("Most participants").fill("0")
    owner_page.get_by_label("Trials in each phase").fill("2.5")
    click_and_wait(owner_page, "Create draft")
    assert sorted(owner_page.locator(".error").all_inner_texts()) == [
        "Must be a whole number.",
        "Must be at least 1.",
    ]


@pytest.mark.parametrize("value", ["", "x y", -1, 1.5, 1e30, [], {}, [1], True])
def test_no_study_error_exposes_pydantic_wording(value):
    block = dict.fromkeys(("trials", "cost_type", "lapse", "learn_prior", "prior", "stop"), value)
    study = dict.fromkeys(("title", "status", "debrief", "order", "bonus", "conditions"), value)
    with pytest.raises(StudyError) as raised:
        check_study({"slug": "s", "blocks": [DELAY_BLOCK | block], **study})
    for jargon in ("should", "Input", "instance", "constrained-", "literal["):
        assert jargon not in str(raised.value)


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.toml", b'slug = "a"\ntitle = Mine', "Line 2 (title = Mine) cannot be read: a value"),
        ("a.toml", b"a = 0,5", "write decimals with a point"),
        ("a.json", b'{"slug": "a",\n}', "remove the comma after the last entry"),
        ("a.toml", "title = 'é'".encode("cp1252"), "save it from a text editor"),
    ],
)
def test_a_syntax_error_includes_its_remedy(owner_page, name, content, expected):
    owner_page.goto("/admin/new-study")
    choose_file(owner_page, content, name)
    click_and_wait(owner_page, "Create from file")
    expect(owner_page.locator(".error")).to_contain_text(expected)


class HttpsServer(Server):
    """A server with an HTTPS public URL, whose output therefore contains no port to parse."""

    def __init__(self, database_url):
        super().__init__(database_url, port=find_free_port(), public_url="https://lab.test")

    def _find_port_in_log(self):
        return "https://lab.test" in self.read_log() and self.port


def test_signing_in_over_http_links_to_the_https_url(browser, tmp_path):
    """The test server gets a host name, because Chromium treats a loopback address as secure."""
    with (
        HttpsServer(f"sqlite:///{tmp_path}/a.db") as server,
        browser.browser_type.launch(
            executable_path=find_chromium(),
            args=["--host-resolver-rules=MAP lab.test 127.0.0.1", "--no-proxy-server"],
        ) as resolving_browser,
    ):
        page = resolving_browser.new_page()
        page.goto(f"http://lab.test:{server.port}/admin")
        expect(page.get_by_role("link", name="https://lab.test/admin")).to_be_visible()
        page.get_by_label("Name").fill("ada")
        page.get_by_label("Password").fill(PASSWORD)
        click_and_wait(page, "Sign in")
        expect(page.get_by_role("alert")).to_contain_text("needs HTTPS")

        # Behind a proxy that terminates TLS and forwards no scheme, the password is checked.
        headers = {"Host": "lab.test", "Origin": "https://lab.test"}
        proxied = server.client.post("/admin/login", data={"name": "ada"}, headers=headers)
        assert "the name or the password is wrong" in proxied.text
        assert "HTTPS" not in proxied.text
