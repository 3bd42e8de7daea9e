"""Uploads in every format can be erased, and oversized archives are response."""

import gzip
import io

import polars as pl
import pytest
import xlsxwriter

from tests.support.fit_jobs import UPLOADS_PATH, build_delay_csv, upload_file
from tests.support.saved_tables import write_ods, write_zip


def build_workbook(text):
    """Return an xlsx file whose second sheet has `text`, half of it in bold."""
    with xlsxwriter.Workbook(content := io.BytesIO()) as workbook:
        workbook.add_worksheet().write_row(0, 0, ["participant", "choice", "rt_ms"])
        bold = workbook.add_format({"bold": True})
        workbook.add_worksheet().write_rich_string(0, 0, text[:7], bold, text[7:])
    return content.getvalue()


def build_parquet(text):
    table = pl.DataFrame({"participant": [f"{'x' * 200} {text}"] * 50})
    table.write_parquet(content := io.BytesIO(), statistics=False)
    return content.getvalue()


BUILDERS = {
    "a.jsonl": lambda text: b'{"participant": "%s"}\n' % text.encode(),
    "a.xlsx": build_workbook,
    "a.ods": lambda text: write_ods(pl.DataFrame({"participant": [text]})),
    "a.parquet": build_parquet,
    "utf16.txt.gz": lambda text: gzip.compress(text.encode("utf-16")),
    "a.zip": lambda text: write_zip({"1/data.txt": build_delay_csv(1), "notes.md": text * 3}),
    "named.zip": lambda text: write_zip({f"{text}.csv": build_delay_csv(1)}),
    "nested.zip": lambda text: write_zip({"a.xlsx": build_workbook(text)}),
}


@pytest.mark.parametrize("name", BUILDERS)
def test_erasure_deletes_only_the_uploads_that_name_the_participant(server, name):
    slug = server.create_study()
    erased, other = server.join(slug), server.join(slug)
    ids = [
        upload_file(server, BUILDERS[name](participant.id), name) for participant in (erased, other)
    ]
    server.admin.delete(erased.path).raise_for_status()
    assert [server.admin.delete(f"{UPLOADS_PATH}/{id}").status_code for id in ids] == [404, 204]


def test_an_archive_that_unpacks_past_the_limit_is_refused(server):
    content = gzip.compress(bytes(2**20)) * 513
    response = server.admin.post(UPLOADS_PATH, files={"files": ("large.csv.gz", content)})
    assert response.status_code == 422
    assert "large.csv.gz: the data are over the limit of 512 MB" in response.json()["detail"]


def test_a_preview_reports_a_validation_error_with_api_keys(server):
    path = f"{UPLOADS_PATH}/{upload_file(server, build_delay_csv(1))}/preview"
    preview = server.admin.post(path, json={"kind": "choice"}).json()
    assert preview["problem_field"] == "cost_type"
    assert '"cost_type": "delay"' in preview["problem"]
