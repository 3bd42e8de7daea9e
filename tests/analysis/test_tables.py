"""Each file format of a table yields the same trials, or an error that names the cause."""

import gzip
import io
import json
import zipfile

import polars as pl
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from tradeoff.analysis.choice.table import CHOICES
from tradeoff.analysis.kind_settings import parse_settings
from tradeoff.analysis.preview import build_preview
from tradeoff.analysis.settings import parse_assignments
from tradeoff.analysis.spreadsheet import escape_cell
from tradeoff.analysis.tables import inputs, limits, reading
from tradeoff.analysis.tables.files import Upload
from tradeoff.models.errors import InputError

CLEAN = """participant,reward_low,cost_low,reward_high,cost_high,choice
Zoë,10.5,0,100,30,low
Zoë,20,0,1000.25,60,high
p2,30,7,100,14,
"""
HEADERS = CLEAN.split("\n")[0].split(",")
TRIALS = [
    ("Zoë", 10.5, 0, 100, 30, "low"),
    ("Zoë", 20, 0, 1000.25, 60, "high"),
    ("p2", 30, 7, 100, 14, None),
]
OTHER_PARTICIPANTS = CLEAN.replace("p2", "p3").replace("Zoë", "Ann")
SEMICOLONS = CLEAN.replace(",", ";")
NOTE_TEMPLATE = CLEAN.replace("\n", ",{}\n")


def build_choice_settings(*assignments):
    return parse_settings({"kind": "choice", **parse_assignments(assignments)})


def read_data(data, *assignments):
    if isinstance(data, str | bytes):
        data = Upload("lab.csv", data.encode() if isinstance(data, str) else data)
    return reading.read_dataset(data, build_choice_settings(*assignments), lambda *_: CHOICES)


def write_workbook(**sheets):
    stream = io.BytesIO()
    with xlsxwriter.Workbook(stream) as workbook:
        for name, rows in sheets.items():
            sheet = workbook.add_worksheet(name)
            for row_index, row in rows.items() if isinstance(rows, dict) else enumerate(rows):
                sheet.write_row(row_index, 0, row)
    return stream.getvalue()


def write_parquet():
    stream = io.BytesIO()
    pl.read_csv(CLEAN.encode()).write_parquet(stream)
    return stream.getvalue()


SAVED_FORMS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": SEMICOLONS.replace(".", ","),
    "thousands points": SEMICOLONS.replace(".", ",").replace("1000", "1.000"),
    "thousands commas": CLEAN.replace("1000.25", '"1,000.25"'),
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "title": "Pilot study, May\n\n" + CLEAN,
    "sep line": "sep=;\n" + SEMICOLONS,
    "empty rows": CLEAN.replace("low\n", "low\n\n  \n,,,,,\n") + "\n\n",
    "totals": CLEAN + "Total,60.5,7,1200.25,104,\n",
    "case and spaces": CLEAN.replace("reward_low", "Reward Low ").replace(",high", ", HIGH "),
    "split accent": CLEAN.replace("ë", "e\u0308", 1),
    "a note of two lines": NOTE_TEMPLATE.format(
        "note", '"well, yes,\nno, maybe, so, or, not"', "", ""
    ),
    "NA": CLEAN.replace("14,", "14,NA"),
    "subject": CLEAN.replace("participant", "Subject"),
    "gzip": gzip.compress(CLEAN.encode()),
    "xlsx": write_workbook(notes=[["Read me"]], data=[["Pilot"], [], HEADERS, *TRIALS]),
    "parquet": write_parquet(),
    "columns": dict(zip(HEADERS, map(list, zip(*TRIALS, strict=True)), strict=True)),
    "records": [dict(zip(HEADERS, trial, strict=True)) for trial in TRIALS],
}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_every_file_format_yields_the_same_trials(form):
    data = read_data(SAVED_FORMS[form])
    assert data.trials.rows() == TRIALS
    assert data.describe()["sha256"] == read_data(CLEAN).describe()["sha256"]


INVALID_FILES = [
    ("", "is empty"),
    (CLEAN.split("\n")[0], "no trials"),
    ("1,2,3\n4,5,6\n", "no row of column names"),
    (CLEAN.replace("cost_high", "delay"), "no column for cost_high.*'delay'.*columns=.*cost_high"),
    (CLEAN.replace("cost_low", "choice"), "2 columns named 'choice'"),
    ("Title\n\n" + CLEAN.replace("20,", "2o0,"), "row 5, column 'reward_low': '2o0'"),
    (CLEAN.replace("20,", "inf,"), "'inf' is not a number"),
    (CLEAN.replace("20,", ","), "row 3.*gives no reward_low"),
    (CLEAN.replace("p2", ""), "row 4.*gives no participant"),
    (CLEAN.replace("10.5", "10,5"), "row 2 has more cells than the header"),
    (SEMICOLONS.replace("10.5", "10").replace("1000.25", "1.250"), "decimals or thousands"),
    (SEMICOLONS.replace("10.5", "10,5"), "'10,5' is not a number with a decimal point"),
    (CLEAN.replace(",low", ",0").replace(",high", ",1"), "holds '0', '1'.*codes=.*CODE"),
    (CLEAN.replace("participant", "id") + "p2,1,0,2,3,low\n", '"participant": "id"'),
    (NOTE_TEMPLATE.format("note", '"odd', "", '12"'), "a quote in row 2, column 7"),
    (NOTE_TEMPLATE.format("note", "", '"odd', '12"'), "a quote in row 3"),
    (CLEAN.encode("cp1252"), 'encoding="cp1252"'),
    (gzip.compress(CLEAN.encode())[:-12], "damaged"),
    (SAVED_FORMS["xlsx"][:-40], "damaged"),
    (write_workbook(a=[HEADERS, *TRIALS], b=[HEADERS, *TRIALS]), 'sheets a, b; .*sheet="a"'),
    (write_workbook(a={0: HEADERS, 1_000_000: [None] * 900 + ["x"]}), "over the limit"),
    ('[{"a": 1},', "not valid JSON"),
    ('[{"a": ' + "[" * 100_000, "not valid JSON"),
    ("a,b," + "c," * 3000 + "\n", "over the limit"),
    (
        "phase," + CLEAN.replace("\nZ", "\npre,Z").replace("\np2", "\nPre,p2"),
        "both 'pre' and 'Pre'",
    ),
]


@pytest.mark.parametrize(
    ("content", "message"), INVALID_FILES, ids=[case[1] for case in INVALID_FILES]
)
def test_an_ambiguous_or_corrupt_file_is_refused_with_the_cause(content, message):
    with pytest.raises(InputError, match=message):
        read_data(content)


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("columns.rewrd=x", "'rewrd' is not a role"),
        ("columns.choice=choise", "did you mean 'choice'"),
        ("codes.later=1", "'later' is not an answer"),
        ("keep.participant=nobody", "no trials that pass"),
        ("columns.probability_high=cost_high", 'probability_unit="percent"'),
        ("columns.probability_high=cost_high constants.cost_high=1", "not both"),
        ("encoding=klingon", "not a text encoding"),
    ],
)
def test_an_invalid_reading_option_is_refused_by_name(assignment, message):
    with pytest.raises(InputError, match=message):
        read_data(CLEAN, *assignment.split())


def test_settings_resolve_ambiguous_files():
    ambiguous = SEMICOLONS.replace("10.5", "10").replace("1000.25", "1.250")
    assert read_data(ambiguous, "decimal=comma").trials["reward_high"][1] == 1250
    assert read_data(CLEAN.encode("cp1252"), "encoding=cp1252").trials.rows() == TRIALS
    workbook = write_workbook(a=[HEADERS, TRIALS[0]], b=[HEADERS, *TRIALS])
    assert read_data(workbook, "sheet=b").trials.rows() == TRIALS


def test_a_workbook_keeps_whole_ids_and_every_digit():
    trial = (101, 1.23456789012e-7, 0, 100, 1 / 3, "low")
    row = read_data(write_workbook(a=[HEADERS, trial])).trials.row(0)
    assert row == (
        "101",
        pytest.approx(trial[1], rel=1e-12, abs=0),
        0,
        100,
        pytest.approx(1 / 3, rel=1e-12),
        "low",
    )


def test_the_size_limit_counts_all_files_unpacked(monkeypatch):
    monkeypatch.setattr(inputs, "Budget", lambda: limits.Budget(max_bytes=100_000))
    padded = CLEAN.encode() + b"\n" * 60_000
    assert len(read_data(gzip.compress(padded)).trials) == 3
    archive_stream = io.BytesIO()
    with zipfile.ZipFile(archive_stream, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", padded * 2)
    two_files = [
        Upload("a.gz", gzip.compress(padded)),
        Upload("b.gz", gzip.compress(padded + b"\n")),
    ]
    for data in (gzip.compress(padded * 2), archive_stream.getvalue(), two_files):
        with pytest.raises(InputError, match=r"over the limit of \d+ MB, unpacked"):
            read_data(data)
    with pytest.raises(InputError, match="files are over the limit"):
        read_data(two_files[:1] * (limits.MAX_FILES + 1))


def test_hbayesdm_files_are_detected_by_their_headers():
    text = "subjID\tdelay_later\tamount_later\tdelay_sooner\tamount_sooner\tchoice\tmine\n"
    data = read_data(text + "7\t30\t100\t0\t10\t1\t1\n7\t60\t90\t2\t20\t0\t0\n")
    assert data.trials.rows() == [("7", 10, 0, 100, 30, "high"), ("7", 20, 2, 90, 60, "low")]
    assert (data.layout, data.cost_type) == ("hBayesDM", "delay")
    with pytest.raises(InputError, match="not known as low or high"):
        read_data(text + "7\t30\t100\t0\t10\t1\t1\n", "columns.choice=mine")


def test_file_names_are_ids_if_no_column_is(tmp_path):
    for name in ("s10.txt", "s2.TXT", "._s2.txt"):
        (tmp_path / name).write_text("A\tDA\tB\tDB\tR\n80\t0\t85\t157\t0\n")
    data = read_data(tmp_path)
    assert data.trials.rows() == [(name, 80, 0, 85, 157, "low") for name in ("s2", "s10")]
    assert data.warnings == []
    with pytest.raises(InputError, match="TXT is a copy of s2"):
        read_data([tmp_path, tmp_path / "s2.TXT"])


def test_unread_directory_entries_are_named(tmp_path):
    (tmp_path / "wave2").mkdir()
    (tmp_path / "wave2" / "b.csv").write_text(OTHER_PARTICIPANTS)
    with pytest.raises(InputError, match="subdirectories"):
        read_data(tmp_path)
    for name in ("a.csv", "c.dat"):
        (tmp_path / name).write_text(CLEAN)
    assert "'c.dat', 'wave2/'." in read_data(tmp_path).warnings[0]
    assert "directory: 'c.dat'." in read_data([tmp_path, tmp_path / "wave2"]).warnings[0]


def test_a_filter_value_that_no_file_has_gives_a_warning():
    files = [Upload("a", CLEAN.encode()), Upload("b", OTHER_PARTICIPANTS.encode())]
    assert read_data(files, "drop.participant=p2,p3").warnings == []
    (warning,) = read_data(files, "keep.participant=p2,p3,Zoe").warnings
    assert warning.startswith("keep.participant: no row has 'Zoe'.")


def test_a_duplicate_input_file_is_rejected():
    with pytest.raises(InputError, match="b is a copy of a"):
        read_data([Upload(name, CLEAN.encode()) for name in "ab"])


@pytest.mark.parametrize("form", ["json", "csv"])
def test_a_raw_jspsych_export_keeps_only_its_offers(form):
    offer = {"trial_type": "button", "now": 10, "later": 100, "delay": 30}
    steps = [
        {"trial_type": "survey", "rt": 5000, "response": '{"age": 30}', "subject": "s1"},
        {
            "trial_type": "button",
            "rt": 700,
            "response": 0,
            "stimulus": '<p style="a;b">Go,\non</p>',
        },
        offer | {"rt": 812, "response": 1},
        offer | {"rt": "null", "response": "null"},
    ]
    steps = [step | {"trial_index": i} for i, step in enumerate(steps)]
    saved = json.dumps(steps) if form == "json" else pl.DataFrame(steps, strict=False).write_csv()
    mapping = ["columns.reward_low=now", "columns.reward_high=later", "columns.cost_high=delay"]
    data = read_data(saved, *mapping, "constants.cost_low=0", "codes.low=0", "codes.high=1")
    assert data.trials.rows() == [
        ("s1", 10, 0, 100, 30, "high", 812),
        ("s1", 10, 0, 100, 30, None, None),
    ]


def test_columns_codes_constants_filters_chances_and_units_are_configurable():
    text = "who,part.name,sure,gamble,win,key,RT\n1,practice,5,9,50,f,1\n1,main,5,9,70,J,0.75\n"
    text += "1,main,5,8,20,99,\n2,main,5,9,50,f,1\n"
    options = """columns.participant=who columns.reward_low=sure columns.reward_high=gamble
        columns.probability_high=win probability_unit=percent constants.cost_low=0
        columns.choice=key codes.low=f codes.high=j,k codes.missed=99 columns.rt=RT rt_unit=s
        keep.part.name=main drop.who=2"""
    data = read_data(text, *options.split())
    assert data.trials.rows() == [("1", 5, 0, 9, 0.3, "high", 750), ("1", 5, 0, 8, 0.8, None, None)]
    assert data.files[0]["rows_left_out"] == 2


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.text("=+-@'\", a1", min_size=1, max_size=5).filter(lambda text: text == text.strip()))
def test_escaped_ids_are_not_formulas_and_read_back_exactly(name):
    cell = escape_cell(name)
    assert cell[0] not in "=+-@"
    table = pl.read_csv(CLEAN.encode()).with_columns(participant=pl.lit(cell))
    assert set(read_data(table.write_csv()).trials["participant"]) == {name}


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.integers(0, len(CLEAN)), st.text('",;\t\n\r\0.e-x1', max_size=4), st.integers(0, 8))
def test_a_corrupt_file_is_read_or_refused_but_never_crashes(index, inserted, removed):
    try:
        trials = read_data(CLEAN[:index] + inserted + CLEAN[index + removed :]).trials
    except InputError:
        return
    assert set(trials["choice"]) <= {"low", "high", None}
    assert not any(c.has_nulls() for c in trials.drop_nulls("choice").select(HEADERS))


def test_a_preview_shows_mapped_roles_and_suggests_missing_ones():
    content = CLEAN.replace("reward_high", "reward_hi").encode()
    result = build_preview(build_choice_settings(), Upload("lab.csv", content), rows=1)
    assert result.rows == [("Zoë", "10.5", "0", "100", "30", "low")]
    assert (result.missing, result.suggested["reward_high"]) == (("reward_high",), "reward_hi")
    assert (result.row_count, result.values["choice"]) == (3, ["high", "low"])
    assert result.problem_field == "columns.reward_high"
    known_layout = build_preview(
        build_choice_settings(), Upload("p1.txt", b"A\tDA\tB\tDB\tR\n80\t0\t85\t157\t0\n")
    )
    assert (known_layout.layout, known_layout.cost_type, known_layout.problem) == (
        "Vincent's toolbox",
        "delay",
        "",
    )
