"""Unsaved input survives a change of view, an expired login and a concurrent edit."""

import json
import secrets

import pytest
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import expect
from sqlalchemy import update

from tests.support.dashboard import (
    PASSWORD,
    FormParser,
    MemberClient,
    click_and_wait,
    open_signed_in_page,
    open_write_transaction,
)
from tests.support.servers import DELAY_BLOCK, make_unique_name
from tradeoff.server.access.tables import logins
from tradeoff.server.dashboard.study_merge import Difference, find_differences, merge_changes

FILE_FIELD_LABEL = "The study, in TOML or JSON"
CONSENT = 'Line one\n\n"Line" <two> & three'


def get_study(server, slug):
    return server.admin.get(f"/api/v1/studies/{slug}").json()["study"]


def save_through_api(server, slug, **keys):
    study = {"slug": slug, "blocks": [DELAY_BLOCK | {"trials": 4}], **keys}
    server.admin.put(f"/api/v1/studies/{slug}", json=study).raise_for_status()


def expire_login(server, member):
    with open_write_transaction(server) as connection:
        expiry = update(logins).where(logins.c.account_id == member.id).values(expires_at=0)
        connection.execute(expiry)


def sign_in(page, member, password=PASSWORD):
    page.get_by_label("Name", exact=True).fill(member.name)
    page.get_by_label("Password").fill(password)
    click_and_wait(page, "Sign in")


@pytest.fixture
def member(server):
    return MemberClient(server, "experimenter")


@pytest.fixture
def page(browser, server, member):
    with open_signed_in_page(browser, server, member) as page:
        yield page


@pytest.mark.parametrize("is_new", [False, True])
def test_edits_survive_switching_to_the_file_view_and_back(server, owner_page, is_new):
    page, slug = owner_page, make_unique_name("new") if is_new else server.create_study()
    page.goto("/admin/new-study/delay" if is_new else f"/admin/studies/{slug}/edit")
    if is_new:
        page.get_by_label("Short name").fill(slug)
    page.get_by_label("Consent").fill(CONSENT)
    with page.expect_navigation():
        page.get_by_text("Edit as a file").click()
    study = json.loads(page.get_by_label(FILE_FIELD_LABEL).input_value())
    assert study["consent"] == CONSENT
    study["blocks"][0]["pause_ms"] = 123
    page.get_by_label(FILE_FIELD_LABEL).fill(json.dumps(study))
    click_and_wait(page, "Edit as a form")
    page.get_by_label("Title").fill("Typed last")
    click_and_wait(page, "Check and preview")
    click_and_wait(page, "Create draft" if is_new else "Save")
    saved = get_study(server, slug)
    assert (saved["consent"], saved["title"]) == (CONSENT, "Typed last")
    assert saved["blocks"][0]["pause_ms"] == 123


def test_invalid_values_survive_a_switch_of_view(server, owner_page):
    owner_page.goto(f"/admin/studies/{server.create_study()}/edit")
    owner_page.get_by_text("Offers and model").click()
    owner_page.get_by_label("Low rewards").fill("10 twenty")
    click_and_wait(owner_page, "Edit as a file")
    click_and_wait(owner_page, "Edit as a form")
    assert "10 twenty" in owner_page.get_by_label(FILE_FIELD_LABEL).input_value()
    expect(owner_page.get_by_role("alert")).to_contain_text("blocks.0.offers.reward_low")


def test_a_form_is_sent_after_signing_in_again(server, member, page):
    page.goto(f"/admin/studies/{(slug := server.create_study())}/edit")
    page.get_by_label("Consent").fill(CONSENT)
    expire_login(server, member)
    click_and_wait(page, "Save")
    sign_in(page, member, "a mistyped password")
    expect(page.get_by_role("alert")).to_contain_text("the name or the password is wrong")
    assert "a mistyped password" not in page.content()
    assert "consent" not in get_study(server, slug)
    sign_in(page, member)
    expect(page.get_by_text("Saved.")).to_be_visible()
    assert get_study(server, slug)["consent"] == CONSENT


def test_a_file_is_requested_again_after_an_expired_login(server, member, page):
    content = json.dumps(
        {"slug": (slug := make_unique_name("file")), "blocks": [DELAY_BLOCK]}
    ).encode()
    file = {"name": "mine.json", "mimeType": "text/plain", "buffer": content}
    page.goto("/admin/new-study")
    page.get_by_label("A TOML or JSON file").set_input_files(file)
    page.context.clear_cookies()
    click_and_wait(page, "Create from file")
    page.get_by_label("Choose again: mine.json").set_input_files(file)
    sign_in(page, member)
    assert get_study(server, slug)["slug"] == slug


def test_a_form_survives_a_new_login_in_another_tab(server, member, page):
    participant = server.join(server.create_study())
    page.goto(f"/admin/sessions/{participant.id}")
    page.get_by_label("Reason").fill("Typed before")
    expire_login(server, member)
    (other_tab := page.context.new_page()).goto("/admin")
    sign_in(other_tab, member)
    click_and_wait(page, "Exclude")
    click_and_wait(page, "Send again")
    expect(page.locator("#summary")).to_contain_text("Excluded: Typed before")


@pytest.mark.parametrize("is_signed_in", [False, True])
def test_a_cross_site_form_is_not_offered_for_resubmission(server, experimenter, is_signed_in):
    client = experimenter if is_signed_in else server.client
    fields = {"submission": secrets.token_hex(), "slug": "planted"}
    path = f"/admin/studies/{server.create_study()}/clone"
    response = client.post(path, data=fields, headers={"Sec-Fetch-Site": "cross-site"})
    assert response.status_code == (403 if is_signed_in else 303)
    assert "planted" not in response.text


def test_signing_in_with_a_form_grants_no_more_than_the_role(server, members):
    fields = {"submission": secrets.token_hex(), "purpose": "Typed", "role": "owner"}
    fields |= {"login.name": members["viewer"].name, "login.password": PASSWORD}
    response = server.client.post("/admin/tokens", data=fields)
    server.client.cookies.clear()
    assert response.status_code == 403
    assert "Typed" in response.text
    assert PASSWORD not in response.text


@pytest.mark.parametrize("view", ["edit", "file"])
def test_a_second_save_shows_the_differences_and_keeps_both_changes(server, owner_page, view):
    page, slug = owner_page, server.create_study(title="Original")
    page.goto(f"/admin/studies/{slug}/{view}")
    field = page.get_by_label("Title" if view == "edit" else FILE_FIELD_LABEL)
    field.fill(edited_text := field.input_value().replace("Original", "My title"))
    save_through_api(server, slug, title="Their title", consent="Their consent")
    click_and_wait(page, "Save")
    expect(field).to_have_value(edited_text)
    assert page.locator("#differences dd").all_inner_texts() == [
        *("Original", "Their title", "My title"),
        *("(not set)", "Their consent", "(not set)"),
    ]
    assert get_study(server, slug)["title"] == "Their title"
    click_and_wait(page, "Save")
    saved = get_study(server, slug)
    assert (saved["title"], saved["consent"]) == ("My title", "Their consent")


def test_a_preview_does_not_hide_another_editors_save(server, experimenter):
    path = f"/admin/studies/{(slug := server.create_study())}/edit"
    initial_fields = FormParser(experimenter.get(path).text).values
    save_through_api(server, slug, title="Theirs")
    previewed_fields = FormParser(
        experimenter.post_form(path, initial_fields | {"preview": "yes"}).text
    ).values
    assert experimenter.post_form(path, previewed_fields).status_code == 409


def test_a_change_made_after_the_comparison_is_shown_too(any_server):
    editor, path = any_server.admin, f"/admin/studies/{(slug := any_server.create_study())}/edit"
    response = editor.get(path)
    for title in ("Second", "Third"):
        save_through_api(any_server, slug, title=title)
        response = editor.post(path, data=FormParser(response.text).values)
        assert response.status_code == 409
        assert title in response.text


def test_blocks_that_were_reordered_are_not_merged_by_index():
    first, second = {"name": "a", "trials": 1}, {"name": "b", "trials": 1}
    base, statement = {"blocks": [first, second]}, {"blocks": [second, first]}
    ours = {"blocks": [first | {"trials": 2}, second]}
    assert merge_changes(base, statement, ours) == ours
    assert [
        difference.path
        for difference in find_differences(base, statement, ours)
        if difference.is_conflict
    ] == ["blocks"]


def test_a_difference_in_a_long_text_shows_the_changed_lines():
    texts = [f"same\nsame\n{line}\nsame" for line in ("old", "theirs", "old")]
    assert Difference("consent", *texts).format_values()[1] == "…\ntheirs\n…"


KEYS = st.sampled_from("abc")
TABLES = st.dictionaries(KEYS, st.integers(0, 2) | st.dictionaries(KEYS, st.integers(0, 2)))


@given(TABLES, TABLES)
def test_a_change_on_one_side_alone_is_the_result_of_the_merge(base, changed):
    assert merge_changes(base, changed, base) == changed
    assert merge_changes(base, base, changed) == changed
