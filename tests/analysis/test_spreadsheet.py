"""No CSV field is evaluated as a formula, whichever separator a spreadsheet uses."""

import csv
import io
import random
import re

import polars as pl
import pytest

from tests.support.choosers import simulate_choice_table
from tradeoff.analysis.fitting import fit
from tradeoff.analysis.spreadsheet import format_csv, unescape_column
from tradeoff.analysis.tables.files import Upload
from tradeoff.server.exports.formats import encode_csv
from tradeoff.server.exports.trials import Export

_RNG = random.Random(0)
TEXTS = [
    "x;=1+1",
    *("".join(_RNG.choices("x;,\t\n\r\"' =+-@", k=_RNG.randint(1, 7))) for _ in range(3000)),
]


def write_export(texts, constant_column_count=0):
    rows = [("s1", text, 1) for text in texts]
    export = Export(("participant", "recruiter_id", "version"), iter([rows]), constant_column_count)
    return b"".join(encode_csv(export)).decode()


WRITERS = {
    "export": write_export,
    "export by column": lambda texts: write_export(texts, constant_column_count=1),
    "result": lambda texts: format_csv(pl.DataFrame({"a": texts, "b": texts, "c": 1})),
}


def parse_csv(text, separator=","):
    return list(csv.reader(io.StringIO(text, newline=""), delimiter=separator))


@pytest.mark.parametrize("separator", [",", ";", "\t"])
@pytest.mark.parametrize("writer", WRITERS)
def test_no_field_starts_a_formula(writer, separator):
    fields = [field for row in parse_csv(WRITERS[writer](TEXTS), separator) for field in row]
    assert [field for field in fields if re.match(r" *[=+\-@]", field)] == []


@pytest.mark.parametrize("writer", WRITERS)
def test_a_cell_with_a_semicolon_is_quoted(writer):
    assert ',"x;y",' in WRITERS[writer](["x;y"])


@pytest.mark.parametrize("writer", WRITERS)
def test_unescaping_restores_the_text(writer):
    cells = pl.DataFrame({"text": [row[1] for row in parse_csv(WRITERS[writer](TEXTS))[1:]]})
    assert cells.select(unescape_column(pl.col("text"))).to_series().to_list() == TEXTS


def test_headers_and_categories_are_escaped():
    columns = {"=a": pl.Series(["=1"], dtype=pl.Enum(["=1"])), "b;=c": ["-2"]}
    table = pl.DataFrame(columns).cast({"b;=c": pl.Categorical})
    assert parse_csv(format_csv(table)) == [["'=a", "b;'=c"], ["'=1", "'-2"]]


def test_a_fit_reads_escaped_ids_back_unchanged():
    ids = {"p1": "x;=1+1", "p2": "y;'=2"}
    table = simulate_choice_table([-5, -4]).with_columns(pl.col("participant").replace(ids))
    upload = Upload("lab.csv", format_csv(table).encode())
    result = fit("choice", upload, cost_type="delay", models="linear", hierarchical=False)
    assert set(result.participants["participant"]) == set(ids.values())
