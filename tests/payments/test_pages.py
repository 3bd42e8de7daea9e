"""The Bonuses tab, in a browser."""

import pytest
from playwright.sync_api import expect
from sqlalchemy import update

from tests.support.dashboard import (
    BonusStudy,
    MemberClient,
    open_signed_in_page,
    open_write_transaction,
    read_audit_log,
)
from tradeoff.server.storage.tables import studies


@pytest.fixture(scope="module")
def page(browser, server):
    with open_signed_in_page(browser, server, MemberClient(server, "owner")) as owner_page:
        yield owner_page


def test_a_currency_mismatch_with_prolific_prompts_for_an_exchange_rate(server, page):
    study = BonusStudy(server, "USD")
    study.earn_bonus("ann", recruiter_study="65f0c1")
    page.goto(f"/admin/studies/{study.slug}/bonuses")
    page.get_by_label("Currency of the study on Prolific").select_option("GBP")
    page.get_by_role("button", name="Make a batch").click()
    page.get_by_label("Value of 1 USD").fill("0.8")
    page.get_by_role("button", name="Make a batch").click()
    expect(page.get_by_role("group", name="Batches")).to_contain_text("1.00 GBP")


def test_a_downloaded_batch_that_was_never_paid_is_due_again(server, page):
    study = BonusStudy(server)
    study.earn_bonus("ann")
    study.fetch_batch_file(
        study.create_batch(study.fetch_ledger()["due"][0]).json()
    ).raise_for_status()
    page.goto(f"/admin/studies/{study.slug}/bonuses")
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Cancel: never paid").click()
    expect(page.get_by_text("To 1 person.")).to_be_visible()
    assert read_audit_log(server, study.slug)[-1][2].endswith("stated as never paid")


def test_an_owner_withholds_a_bonus_from_the_participant_page(server, page):
    study = BonusStudy(server)
    participant = study.earn_bonus("ann")
    page.goto(f"/admin/sessions/{participant.id}")
    page.get_by_role("link", name="Review the bonus").click()
    page.get_by_label("Decision").select_option("withhold")
    page.get_by_label("Reason").fill("a script")
    page.get_by_role("button", name="Save the decision").click()
    expect(page.get_by_text("Nothing is due.")).to_be_visible()
    assert read_audit_log(server, participant.id)[-1][1:] == ("withhold bonus", "a script")


def test_an_owner_reconciles_a_restored_study_by_pasting_the_paid_file(server, page):
    study = BonusStudy(server)
    study.earn_bonus("ann")
    study.earn_bonus("bob")
    with open_write_transaction(server) as connection:
        connection.execute(
            update(studies).where(studies.c.slug == study.slug).values(restored=True)
        )
    page.goto(f"/admin/studies/{study.slug}/bonuses")
    page.get_by_label("Paid since the backup").fill("ann,1.25\nlater,1.25\n")
    page.get_by_role("button", name="Reconcile").click()
    page.get_by_label("Those people joined after").check()
    page.get_by_role("button", name="Reconcile").click()
    expect(page.get_by_text("To 1 person.")).to_be_visible()


def test_an_excluded_participant_does_not_count_towards_max_participants(server, page):
    slug = server.create_study(max_participants=1)
    for is_excluded in (True, False):
        participant = server.join(slug)
        participant.finish_session()
        if is_excluded:
            server.admin.put(f"{participant.path}/exclusion", json={"reason": "noisy"})
    page.goto(f"/admin/studies/{slug}")
    expect(page.locator("#totals")).to_contain_text("1 of 1")
    page.goto("/admin")
    expect(page.get_by_role("row").filter(has_text=slug)).to_contain_text("1 of 1")
