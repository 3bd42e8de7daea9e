"""File formats and layouts of other tools, and the size limits on them."""

import gzip
import json
import math
import zipfile

import polars as pl
import pytest

from tests.support.paths import DATA_DIRECTORY
from tests.support.saved_tables import (
    ROLES,
    build_session,
    build_upload,
    read_files,
    write_ods,
    write_r_table,
    write_zip,
)
from tradeoff.analysis.fitting import fit
from tradeoff.analysis.kind_settings import parse_settings
from tradeoff.analysis.preview import build_preview
from tradeoff.analysis.tables import inputs, limits
from tradeoff.models.errors import InputError

FIRST, SECOND = build_session(), build_session("b", 1)
CLEAN = pl.concat([FIRST, SECOND])
EMPTY_ROWS = (
    '<table:table-row table:number-rows-repeated="1048000">'
    '<table:table-cell table:number-columns-repeated="1024"{}/></table:table-row>'
)
REORDERED = SECOND.select(pl.lit("x").alias("browser"), *SECOND.columns[::-1], pl.lit(1).alias("z"))
SAVED_FORMS = {
    "ods": write_ods(CLEAN, EMPTY_ROWS.format("")),
    "write.table": write_r_table(CLEAN),
    "write.table with tabs": write_r_table(CLEAN, "\t"),
    "write.table with commas": write_r_table(CLEAN, ","),
    "write.csv": '"",' + write_r_table(CLEAN, ","),
    "aligned columns": CLEAN.write_csv(separator=" ").replace(" ", "   "),
    "UTF-16 BE": ("\ufeff" + CLEAN.write_csv()).encode("utf-16-be"),
    "joined CSV with other columns": FIRST.write_csv() + "\n" + REORDERED.write_csv(),
    "JSON lists with no gap": FIRST.write_json() + SECOND.write_json(),
    "JSON results": "\n".join(
        json.dumps({"subject": s["participant"][0], "trials": s.drop("participant").to_dicts()})
        for s in (FIRST, SECOND)
    ),
    "zip with other files": write_zip(
        {
            "a.csv": FIRST,
            "more/b.ods": write_ods(SECOND),
            "README.txt": "Wave 2, May\nAsk Ann, Bo, or Cy, please\n",
            "metadata.json": '{"data": [{"studyId": 1}]}',
            "empty.csv": "",
            "aborted.csv": FIRST[:1].drop("choice"),
            "variables.csv": "name,meaning\nparticipant,an id\nchoice,low or high\n",
            "a.log.gz": gzip.compress(b"1.5\tDATA\tKeydown f\n" * 20),
            "photo.png": b"\x89PNG",
            "__MACOSX/._a.csv": b"\0\5",
        }
    ),
}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_each_layout_gives_the_same_trials(form):
    assert read_files(SAVED_FORMS[form]).trials.select(ROLES).rows() == CLEAN.select(ROLES).rows()


def test_members_of_nested_json_objects_can_be_mapped():
    table = CLEAN.select(pl.exclude("cost_high"), variables=pl.struct(delay="cost_high"))
    dataset = read_files(table.write_json(), "columns.cost_high=variables.delay")
    assert dataset.trials.select(ROLES).rows() == CLEAN.select(ROLES).rows()


def test_a_file_with_trials_under_other_headers_is_skipped_only_if_listed():
    files = {"a.csv": FIRST, "b.csv": SECOND.rename({"choice": "key"})}
    with pytest.raises(InputError, match=r'no column for choice.*skip_files="b\.csv"'):
        read_files(files)
    assert read_files(files, "skip_files=b.*").files[1]["note"] == "skipped: listed in skip_files"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (write_zip({"a.csv": b"\n" * 300_000}), "MB, unpacked"),
        (write_zip(dict.fromkeys(map(str, range(30)), "")), "files are over the limit"),
        (write_zip({"a.csv": CLEAN}, zipfile.ZIP_BZIP2), "does not use Deflate"),
        (write_zip({"a.txt": write_zip({"a.csv": CLEAN})}), "inside another archive"),
        (write_ods(CLEAN, EMPTY_ROWS.format(' office:value="1"')), "columns are over the limit"),
    ],
    ids=["bytes", "members", "bzip2", "nested", "ods extent"],
)
def test_an_archive_beyond_the_limits_is_refused(content, message, monkeypatch):
    monkeypatch.setattr(inputs, "Budget", lambda: limits.Budget(max_bytes=100_000))
    monkeypatch.setattr(limits, "MAX_FILES", 20)
    with pytest.raises(InputError, match=message):
        read_files(content)


# Three magnitudes, each with an item at k = 0.001, 0.01 and 0.1.
ITEMS = pl.DataFrame(
    {"item": f"mcq_{3 * i + j}", "reward_low": low, "cost_low": 0, "reward_high": low * 2}
    | {"cost_high": delay}
    for i, delay in enumerate((1000, 100, 10))
    for j, low in enumerate((15, 30, 45))
)
SURVEY_CODES = "codes.low=1 codes.high=2"


def build_survey(**answers):
    return pl.DataFrame(
        {"record_id": name, "age": 30, **dict(zip(ITEMS["item"], codes, strict=True))}
        for name, codes in answers.items()
    )


def test_kirby_scores_follow_the_most_consistent_switch_point():
    survey = build_survey(consistent="111112222", later="222222222", inconsistent="111211122")
    result = fit("choice", [survey, ITEMS], cost_type="delay", codes={"low": "1", "high": "2"})
    rows = {row["participant"]: row for row in result.participants.to_dicts()}
    names = ["k", "k_small", "k_medium", "k_large", "consistency", "consistency_small"]
    scores = {
        participant: [row[f"kirby_{name}"] for name in names] for participant, row in rows.items()
    }
    low, high = math.sqrt(0.001 * 0.01), math.sqrt(0.01 * 0.1)
    assert scores["consistent"] == pytest.approx([0.01, high, high, low, 1, 1])
    assert scores["later"] == pytest.approx([0.001] * 4 + [1, 1])
    tied = math.sqrt(low * 0.1)
    assert scores["inconsistent"] == pytest.approx([0.1, tied, high, high, 8 / 9, 2 / 3])
    assert "Kirby scores" in result.to_html()


@pytest.mark.skipif(not DATA_DIRECTORY.exists(), reason="the shared data are absent")
def test_the_standard_questionnaire_is_scored_in_a_long_table_too():
    result = fit("choice", DATA_DIRECTORY / "delay-kirby", models="hyperbolic", hierarchical=False)
    table = result.participants
    assert table.select(pl.corr(pl.col("kirby_k").log(), "log_alpha")).item() > 0.95


@pytest.mark.skipif(not DATA_DIRECTORY.exists(), reason="the shared data are absent")
def test_a_copy_of_the_standard_questionnaire_with_one_altered_delay_is_scored():
    trials = pl.read_csv(DATA_DIRECTORY / "retest-eisenberg" / "trials.csv", n_rows=27)
    assert "kirby_k" in fit("choice", trials, cost_type="delay", models="hyperbolic").participants


def test_a_list_of_offers_is_detected_by_its_items_under_any_header():
    files = {"survey.csv": build_survey(x="111112222"), "items.csv": ITEMS.rename({"item": "var"})}
    assert len(read_files(files, SURVEY_CODES).trials) == len(ITEMS)


def test_a_list_of_offers_may_give_each_item_its_own_codes():
    items = ITEMS[:2].with_columns(code_low=pl.Series(["$15 today", "2"]), code_high=pl.lit("1"))
    files = {"survey.csv": "id,mcq_0,mcq_1\nx,$15 today,1\ny,,\nz,1,2\n", "items.csv": items}
    dataset = read_files(files)
    assert dataset.trials["choice"].to_list() == ["low", "high", "high", "low"]
    assert dataset.describe()["left_out"] == {"no answers": 1}


def test_labels_that_name_a_reward_need_no_codes():
    survey = 'id,mcq_0,mcq_1\nx,$15 today,$60 in 1000 days\ny,"In 1000 days, 30 €",$30.00 now\n'
    dataset = read_files({"survey.csv": survey, "items.csv": ITEMS[:2]})
    assert dataset.trials["choice"].to_list() == ["low", "high", "high", "low"]


def test_qualtrics_previews_are_left_out():
    survey = build_survey(x="111112222", y="222222222")
    survey = survey.with_columns(Status=pl.Series(["Survey Preview", "IP Address"]))
    dataset = read_files({"survey.csv": survey, "items.csv": ITEMS}, SURVEY_CODES)
    assert set(dataset.trials["participant"]) == {"y"}
    assert dataset.describe()["left_out"] == {"survey preview": 1}


def test_a_questionnaire_takes_ids_from_a_column_with_another_usual_name():
    survey = build_survey(x="111112222").rename({"record_id": "study_id"})
    dataset = read_files({"survey.csv": survey, "items.csv": ITEMS}, SURVEY_CODES)
    assert set(dataset.trials["participant"]) == {"x"}


def test_a_questionnaire_with_every_offer_twice_is_not_pooled():
    items = pl.concat([ITEMS[:3]] * 2).with_columns(item=ITEMS["item"][:6])
    with pytest.raises(InputError, match="trial numbers repeat"):
        read_files({"survey.csv": build_survey(x="111222222"), "items.csv": items}, SURVEY_CODES)


def test_a_list_of_offers_that_matches_no_header_names_the_headers():
    files = {"survey.csv": build_survey(x="111112222"), "items.csv": ITEMS.with_columns(item=1)}
    with pytest.raises(InputError, match=r"wide table.*'mcq_0'"):
        read_files(files)


def test_a_preview_shows_a_questionnaire_joined_to_its_offers():
    files = [
        build_upload("items.csv", ITEMS),
        build_upload("survey.csv", build_survey(x="111112222")),
    ]
    result = build_preview(parse_settings({"kind": "choice"}), files)
    assert (result.file, result.missing, result.values["choice"]) == ("survey.csv", (), ["1", "2"])
