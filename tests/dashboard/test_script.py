"""The confirmations and size checks that dashboard.js reads from the templates' data attributes."""

import pytest
from playwright.sync_api import expect

from tests.support.dashboard import BonusStudy


@pytest.mark.parametrize(("role", "name"), [("link", "Download"), ("button", "Cancel: never paid")])
def test_a_declined_confirmation_sends_no_request(server, owner_page, role, name):
    study = BonusStudy(server)
    study.earn_bonus("ann")
    study.fetch_batch_file(
        study.create_batch(study.fetch_ledger()["due"][0]).json()
    ).raise_for_status()
    owner_page.goto(f"/admin/studies/{study.slug}/bonuses")
    batches = study.fetch_ledger()["batches"]
    questions = []

    def decline_dialog(dialog):
        questions.append(dialog.message)
        dialog.dismiss()

    owner_page.on("dialog", decline_dialog)
    owner_page.get_by_role(role, name=name, exact=True).click()
    owner_page.reload()
    (question,) = questions
    assert "twice" in question
    assert study.fetch_ledger()["batches"] == batches


def test_a_file_over_the_size_limit_is_invalid_before_it_is_sent(owner_page):
    owner_page.goto("/admin/new-study")
    file_input = owner_page.locator('[type="file"]')
    content = b" " * (8 * 2**20 + 1)
    file_input.set_input_files({"name": "a.toml", "mimeType": "text/plain", "buffer": content})
    expect(file_input).to_have_js_property("validationMessage", "This is over the limit of 8 MB.")
