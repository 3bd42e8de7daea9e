"""The payout currency, and Prolific's batches."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.dashboard import BonusStudy, parse_csv_response
from tests.support.servers import DELAY_BLOCK


def get_only_due(study):
    (due,) = study.fetch_ledger()["due"]
    return due


@pytest.mark.parametrize("currency", [None, "JPY", "EUR"])
def test_a_prolific_batch_needs_a_confirmed_currency_that_prolific_pays(server, currency):
    study = BonusStudy(server, "USD")
    study.earn_bonus("ann")
    reply = study.create_batch(get_only_due(study), prolific_currency=currency)
    assert (reply.status_code, reply.json()["errors"][0]["field"]) == (422, "prolific_currency")


@pytest.mark.parametrize("currency", ["USD", "JPY"])
def test_a_currency_mismatch_with_prolific_requires_an_exchange_rate(server, currency):
    study = BonusStudy(server, currency)
    study.earn_bonus("ann")
    reply = study.create_batch(get_only_due(study), prolific_currency="GBP")
    assert (reply.status_code, reply.json()["errors"][0]["field"]) == (422, "exchange_rate")


def test_converted_bonuses_are_rounded_up_and_add_up_to_the_batch(any_server):
    study = BonusStudy(any_server, "JPY", rate=4, cap=400)
    study.earn_bonus("ann")
    study.earn_bonus("bob")
    batch = study.create_batch(get_only_due(study), exchange_rate=0.00521).json()
    assert (batch["currency"], batch["amount"]) == ("GBP", "1.06")
    assert study.fetch_batch_file(batch).text == "ann,0.53\nbob,0.53\n"


def test_the_payout_currency_may_differ_from_the_displayed_one(server):
    block = {"offers": [{"reward_low": 2500, "cost_low": 0, "reward_high": 9000, "cost_high": 9}]}
    bonus = {"currency": "gbp", "rate": 0.0005, "cap": 5, "trials": 1}
    slug = server.create_study(block, bonus=bonus, currency="JPY")
    participant = server.join(slug, source="prolific")
    participant.submit_answer("low")
    displayed = participant.fetch_view()["ending"]["bonus"]
    (due,) = server.admin.get(f"/api/v1/studies/{slug}/bonuses").json()["due"]
    assert (displayed["amount"], displayed["currency"]) == (1.25, "GBP")
    assert (due["amount"], due["currency"]) == ("1.25", "GBP")


def test_dinars_are_paid_in_thousandths(server):
    study = BonusStudy(server, "KWD", rate=0.04932)
    participant = study.earn_bonus("ann", source="link")
    assert participant.fetch_view()["ending"]["bonus"]["amount"] == 1.233
    assert (
        parse_csv_response(study.fetch_batch_file(study.create_batch(get_only_due(study)).json()))[
            0
        ]["amount"]
        == "1.233"
    )


@pytest.mark.parametrize(
    ("keys", "field"),
    [
        ({"currency": "XYZ"}, "currency"),
        ({"bonus": {"cap": 1, "currency": "XYZ"}}, "bonus.currency"),
    ],
)
def test_a_new_study_with_an_unknown_currency_is_rejected(server, keys, field):
    reply = server.admin.post(
        "/api/v1/studies", json={"slug": "xyz", "blocks": [DELAY_BLOCK], **keys}
    )
    assert (reply.status_code, reply.json()["errors"][0]["field"]) == (422, field)


def test_batches_are_split_by_prolific_study_and_at_200_ids(server):
    study = BonusStudy(server)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: study.earn_bonus(f"p{n}", recruiter_study="first"), range(203)))
    study.earn_bonus("other", recruiter_study="Second ")
    due = study.fetch_ledger()["due"]
    assert [(total["recruiter_study"], total["people"]) for total in due] == [
        ("second", 1),
        ("first", 200),
        ("first", 3),
    ]
    files = [study.fetch_batch_file(study.create_batch(total).json()) for total in due]
    assert len({line for file in files for line in file.text.splitlines()}) == 204
    assert "GBP-second.csv" in files[0].headers["content-disposition"]


def test_a_semicolon_in_an_id_is_quoted_in_the_bonus_file(server):
    study = BonusStudy(server)
    study.earn_bonus("x;=1+1")
    assert (
        "\nx;=" not in study.fetch_batch_file(study.create_batch(get_only_due(study)).json()).text
    )


def test_a_cancelled_batch_is_due_again_unless_it_was_downloaded(any_server):
    study = BonusStudy(any_server)
    study.earn_bonus("ann")
    batch = study.create_batch(get_only_due(study)).json()
    any_server.admin.delete(f"{study.path}/batches/{batch['id']}").raise_for_status()
    batch = study.create_batch(get_only_due(study)).json()
    study.fetch_batch_file(batch)
    any_server.admin.delete(f"{study.path}/batches/{batch['id']}").raise_for_status()
    ledger = study.fetch_ledger()
    assert (ledger["due"], ledger["held"][0]["reasons"]) == ([], ["possibly_paid"])
