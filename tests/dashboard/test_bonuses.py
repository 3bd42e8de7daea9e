"""Bonus batches and their files, and the prevention of double payment."""

from concurrent.futures import ThreadPoolExecutor

from sqlalchemy import update

from tests.support.dashboard import OFFER, BonusStudy, open_write_transaction, parse_csv_response
from tradeoff.server.storage.tables import bonuses


def test_concurrent_requests_put_a_bonus_in_one_batch(any_server):
    study = BonusStudy(any_server)
    study.earn_bonus("ann")
    excluded = study.earn_bonus("bob")
    any_server.admin.put(f"{excluded.path}/exclusion", json={"reason": "noisy"})
    study.earn_bonus("missed", None)
    (due,) = study.fetch_ledger()["due"]
    expected = {"channel": "prolific", "currency": "GBP", "people": 2, "hundredths": 250}
    assert due.items() >= expected.items()
    with ThreadPoolExecutor() as pool:
        responses = sorted(
            pool.map(study.create_batch, [due] * 6), key=lambda response: response.status_code
        )
    assert [response.status_code for response in responses] == [201, 409, 409, 409, 409, 409]
    study.earn_bonus("cat")
    first, second = responses[0].json(), study.create_batch(study.fetch_ledger()["due"][0]).json()
    assert (
        study.fetch_batch_file(first).text
        == study.fetch_batch_file(first).text
        == "ann,1.25\nbob,1.25\n"
    )
    assert study.fetch_batch_file(second).text == "cat,1.25\n"
    assert study.fetch_ledger()["due"] == []
    assert [batch["downloads"] for batch in study.fetch_ledger()["batches"]] == [1, 2]


def test_a_batch_with_a_stale_total_is_rejected(server):
    study = BonusStudy(server)
    study.earn_bonus("ann")
    (stale_due,) = study.fetch_ledger()["due"]
    study.earn_bonus("bob")
    assert study.create_batch(stale_due).json()["code"] == "due_changed"


def test_a_delayed_bonus_is_not_due_until_its_delay_has_elapsed(server):
    study = BonusStudy(server)
    participant = study.earn_bonus("ann", "high")
    ledger = study.fetch_ledger()
    assert (ledger["due"], ledger["waiting"][0]["hundredths"]) == ([], 500)
    with open_write_transaction(server) as connection:
        statement = update(bonuses).where(bonuses.c.session_id == participant.id)
        connection.execute(statement.values(due_at=bonuses.c.due_at - 30 * 86_400))
    assert (
        study.fetch_batch_file(study.create_batch(study.fetch_ledger()["due"][0]).json()).text
        == "ann,5.00\n"
    )


def test_a_recruiter_id_cannot_inject_an_amount_or_a_formula_into_a_file(server):
    study = BonusStudy(server)
    for name in ("ann", "ann,99", "=1+1"):
        study.earn_bonus(name)
    study.earn_bonus("1234", source="sona")
    prolific, other = (study.create_batch(due).json() for due in study.fetch_ledger()["due"])
    assert study.fetch_batch_file(prolific).text == "ann,1.25\n"
    assert [row["recruiter_id"] for row in parse_csv_response(study.fetch_batch_file(other))] == [
        "1234",
        "'=1+1",
        "ann,99",
    ]


def test_a_paid_batch_is_labelled_and_keeps_its_total_after_an_erasure(server):
    study = BonusStudy(server)
    erased, _ = study.earn_bonus("ann"), study.earn_bonus("bob")
    batch = study.create_batch(study.fetch_ledger()["due"][0]).json()
    server.admin.put(f"{study.path}/batches/{batch['id']}/paid", json={"paid": True})
    server.admin.delete(erased.path)
    (batch_after_erasure,) = study.fetch_ledger()["batches"]
    assert (
        batch_after_erasure["people"],
        batch_after_erasure["hundredths"],
        batch_after_erasure["erased"],
    ) == (2, 250, 1)
    file = study.fetch_batch_file(batch)
    assert file.text == "bob,1.25\n"
    assert "ALREADY-PAID" in file.headers["content-disposition"]


def test_a_bonus_in_yen_has_no_decimals_in_any_output(server, experimenter):
    bonus = {"rate": 8.448, "cap": 900, "trials": 1}
    slug = server.create_study({"offers": [OFFER], "trials": 1}, bonus=bonus, currency="JPY")
    participant, path = server.join(slug, "ann"), f"/api/v1/studies/{slug}/bonuses"
    participant.submit_answer("low")
    assert participant.fetch_view()["ending"]["bonus"]["amount"] == 211
    (due,) = server.admin.get(path).json()["due"]
    batch = server.admin.post(f"{path}/batches", json=due).json()
    assert (
        parse_csv_response(server.admin.get(f"{path}/batches/{batch['id']}/file"))[0]["amount"]
        == "211"
    )
    assert ">211 JPY" in experimenter.get(f"/admin/studies/{slug}/bonuses").text
    assert "211 to 845 JPY" in experimenter.get(f"/admin/studies/{slug}/design").text


def test_the_minimum_bonus_is_zero_if_a_gamble_can_be_lost(server, experimenter):
    slug = server.create_study({"cost_type": "risk"}, bonus={"cap": 5})
    assert "0.00 to 5.00 USD" in experimenter.get(f"/admin/studies/{slug}/design").text
