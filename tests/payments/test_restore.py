"""Payments and erasures between a backup and its restore."""

import gzip
import shutil
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import pytest

from tests.support.dashboard import BonusStudy
from tests.support.paths import ROOT
from tests.support.servers import Server
from tradeoff.models.errors import InputError
from tradeoff.server.operations.backup import create_backup
from tradeoff.server.payments.pasted_ids import parse_paid_ids
from tradeoff.server.storage.backup_journal import read_journal
from tradeoff.server.storage.database import Database


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def restored(request, tmp_path_factory):
    """Four studies that changed after the backup, on a server restored from that backup."""
    directory = tmp_path_factory.mktemp("restore")
    with Server(f"sqlite:///{directory}/old.db") as source_server:
        held, paid, erased, batched = studies = [BonusStudy(source_server) for _ in range(4)]
        for name in ("unlisted", "listed"):
            batched.earn_bonus(name)
            batched.fetch_batch_file(
                batched.create_batch(batched.fetch_ledger()["due"][0]).json()
            ).raise_for_status()
        held.earn_bonus("ann")
        batch = held.create_batch(held.fetch_ledger()["due"][0]).json()
        held.earn_bonus("bob")
        paid.earn_bonus("paid")
        paid.earn_bonus("unpaid")
        withheld = paid.earn_bonus("withheld")
        source_server.join(paid.slug, "halfway", source="prolific")
        participants = [erased.earn_bonus(name) for name in ("erased", "withdrawn", "kept")]
        with closing(Database(source_server.database_url)) as database:
            create_backup(database, directory / "backup.db")
        decision = {"decision": "withhold", "reason": "a script"}
        source_server.admin.put(f"{withheld.path}/bonus", json=decision).raise_for_status()
        source_server.admin.delete(participants[0].path).raise_for_status()
        participants[1].request("POST", "/leave", {"reason": "withdrawn"}).raise_for_status()
    moved_directory = shutil.copytree(directory, tmp_path_factory.mktemp("moved") / "backups")
    url = f"sqlite:///{directory}/new.db"
    if request.param == "postgresql":
        url = request.getfixturevalue("postgresql").create_database()
    with Server(url) as target_server:
        output = target_server.run_command("restore", moved_directory / "backup.db")
        for study in studies:
            study.server = target_server
        yield SimpleNamespace(**locals())


def reconcile_bonuses(study, paid, **fields):
    return study.server.admin.post(f"{study.path}/reconciliation", json={"paid": paid, **fields})


def request_join(study, participant):
    body = {"participant": participant, "key": "secret"}
    return study.server.client.post(f"/api/v1/studies/{study.slug}/sessions", json=body)


def test_nothing_can_be_paid_before_the_study_is_reconciled(restored):
    study = restored.held
    due = {"channel": "prolific", "currency": "GBP", "people": 1, "hundredths": 125}
    assert f"the bonuses of {study.slug} are held" in restored.output.stderr
    assert study.fetch_ledger()["due"] == []
    assert study.create_batch(due).json()["code"] == "needs_reconciliation"
    assert study.fetch_batch_file(restored.batch).json()["code"] == "needs_reconciliation"


def test_a_participant_reconciled_as_paid_is_not_paid_again(restored):
    study, paid_ids = restored.paid, ["PAID", "halfway", "later"]
    assert "later" in reconcile_bonuses(study, paid_ids).json()["detail"]
    reconcile_bonuses(study, paid_ids, accept_unknown=True).raise_for_status()
    study.earn_bonus("halfway")
    assert request_join(study, "later").json()["code"] == "already_participated"
    (due,) = study.fetch_ledger()["due"]
    assert study.fetch_batch_file(study.create_batch(due).json()).text == "unpaid,1.25\n"


def test_reconciliation_keeps_a_downloaded_batch_unless_a_member_is_listed(restored):
    study = restored.batched
    reconcile_bonuses(study, ["listed"]).raise_for_status()
    ledger = study.fetch_ledger()
    assert ledger["due"] == []
    assert [batch["downloads"] for batch in ledger["batches"]] == [1]
    assert study.fetch_batch_file(ledger["batches"][0]).text == "unlisted,1.25\n"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("ann, bob;cy\tdee\n\neve", ["ann", "bob", "cy", "dee", "eve"]),
        ("101,102", ["101", "102"]),
        ("ann,1.25\r\nbob;1,25\ncy\t4\n101,1.25", ["ann", "bob", "cy", "101"]),
        ("recruiter_id,source,amount,currency\n101,sona,1.25,GBP", ["101"]),
        (""""Doe, J",link,100,JPY\n'+4477;link;1,25;EUR""", ["Doe, J", "+4477"]),
        ('''"x;'=1+1","link","1.250","KWD"''', ["x;=1+1"]),
    ],
)
def test_every_pasted_id_is_read(text, expected):
    assert parse_paid_ids(text) == expected


def test_an_erasure_is_journaled_in_the_directory_of_the_restored_backup(restored):
    participant = restored.target_server.join(restored.target_server.create_study())
    restored.target_server.admin.delete(participant.path).raise_for_status()
    assert ("erased", participant.id) in read_journal(restored.moved_directory)


def test_a_bonus_that_was_withheld_after_the_backup_stays_withheld(restored):
    held = {bonus["session_id"]: bonus["reasons"] for bonus in restored.paid.fetch_ledger()["held"]}
    assert held[restored.withheld.id] == ["withheld"]


def test_later_erasures_and_withdrawals_are_replayed(restored):
    study, (erased, _, kept) = restored.erased, restored.participants
    assert study.server.admin.get(f"{erased.path}/record").status_code == 404
    assert request_join(study, "erased").json()["code"] == "already_participated"
    assert [row["participant"] for row in study.server.fetch_export_rows(study.slug)] == [kept.id]


def test_a_backup_into_a_missing_directory_names_it(restored, tmp_path):
    with closing(Database(restored.url)) as database, pytest.raises(InputError, match="missing"):
        create_backup(database, tmp_path / "missing" / "backup.db")


def test_a_backup_that_is_used_without_restore_also_holds_bonuses(restored):
    with closing(sqlite3.connect(restored.directory / "backup.db")) as backup:
        assert backup.execute("SELECT restored FROM studies").fetchall() == [(1,)] * 4


def test_the_unpaid_bonuses_of_schema_0003_are_checked_when_it_is_migrated(tmp_path):
    path = tmp_path / "old.db"
    path.write_bytes(gzip.decompress((ROOT / "tests" / "stored" / "0003.db.gz").read_bytes()))
    with closing(sqlite3.connect(path)) as database:
        ids = dict(database.execute("SELECT participant, session_id FROM identities"))
        database.executescript(f"""
            DELETE FROM batched_bonuses WHERE session_id != '{ids["done8"]}';
            UPDATE bonus_batches SET currency = 'JPY';
            UPDATE bonuses SET hundredths = 100, due_at = 0, trial_number = 0;
            UPDATE sessions SET ended_at = started_at + 600 WHERE status = 'finished';
            UPDATE sessions SET ended_at = started_at + 1 WHERE id = '{ids["done0"]}';
            UPDATE identities SET participant = 'DONE1 ' WHERE participant = 'done2';
            UPDATE trials SET performed = 1, cost_low = 1 WHERE number = 0
                AND session_id IN ('{ids["done3"]}', '{ids["done4"]}');
            INSERT INTO events VALUES ('{ids["done4"]}', 'effort-0', 'effort', 0,
                '{{"kind":"effort","index":0,"achieved":9.0,"reached":true}}');
            UPDATE identities SET source = 'prolific', submission = '0a1b2c3d4z5y'
                WHERE participant = 'done5';
            -- The last trial is the paid one. Only done7 failed an earlier effort.
            UPDATE sessions SET answered = 1 WHERE id IN ('{ids["done6"]}', '{ids["done7"]}');
            UPDATE trials SET performed = 1, cost_low = 1 WHERE number = 0
                AND session_id IN ('{ids["done6"]}', '{ids["done7"]}');
            INSERT INTO events VALUES ('{ids["done7"]}', 'effort-999', 'effort', 0,
                '{{"kind":"effort","index":999,"achieved":1.0,"reached":false}}');
        """)
    with Server(f"sqlite:///{path}") as server:
        ledger = server.admin.get("/api/v1/studies/stored/bonuses").json()
        download = server.admin.get("/api/v1/studies/stored/bonuses/batches/1/file")
        resumed = [server.join("stored", name).id for name in ("done1", "DONE1 ")]
    assert {bonus["session_id"]: bonus["reasons"] for bonus in ledger["held"]} == {
        ids["done0"]: ["impossible_timing"],
        ids["done2"]: ["duplicate"],
        ids["done3"]: ["effort_unreported"],
        ids["done5"]: ["preview"],
        ids["done7"]: ["effort_unreported"],
    }
    assert ledger["due"][0]["amount"] == "3.00"
    assert download.json()["code"] == "wrong_currency"
    assert resumed == [ids["done1"], ids["done2"]]


def test_a_batch_of_schema_0003_does_not_pay_two_spellings_of_an_id(tmp_path):
    path = tmp_path / "old.db"
    path.write_bytes(gzip.decompress((ROOT / "tests" / "stored" / "0003.db.gz").read_bytes()))
    with closing(sqlite3.connect(path)) as database:
        ids = dict(database.execute("SELECT participant, session_id FROM identities"))
        database.executescript(f"""
            DELETE FROM batched_bonuses;
            INSERT INTO batched_bonuses VALUES ('{ids["done1"]}', 1), ('{ids["done2"]}', 1);
            UPDATE bonus_batches SET paid_at = NULL, downloads = 0;
            UPDATE bonuses SET hundredths = 100, due_at = 0;
            UPDATE sessions SET ended_at = started_at + 600 WHERE status = 'finished';
            UPDATE identities SET participant = 'DONE1' WHERE participant = 'done2';
            -- An abandoned session that started earlier is no reason to hold done3's bonus.
            UPDATE identities SET participant = 'DONE3' WHERE session_id =
                (SELECT id FROM sessions WHERE status = 'active' AND NOT pilot LIMIT 1);
            UPDATE sessions SET started_at = 0 WHERE status = 'active';
        """)
    with Server(f"sqlite:///{path}") as server:
        bonuses_path = "/api/v1/studies/stored/bonuses"
        download = server.admin.get(f"{bonuses_path}/batches/1/file")
        server.admin.delete(f"{bonuses_path}/batches/1").raise_for_status()
        held = server.admin.get(bonuses_path).json()["held"]
    assert download.json()["code"] == "duplicate_ids"
    duplicate_ids = [bonus["session_id"] for bonus in held if "duplicate" in bonus["reasons"]]
    assert duplicate_ids == [ids["done2"]]
