"""Cell notations are parsed correctly, and a column that changes the offer is never ignored."""

import re

import polars as pl
import pytest

from tests.support.saved_tables import ROLES, build_session, read_files
from tradeoff.analysis.fitting import fit
from tradeoff.models.errors import InputError

CLEAN = build_session()
EXPECTED = CLEAN.select(ROLES).rows()
IS_LOW, IS_THIRD = pl.col("choice") == "low", pl.col("trial") % 3 == 0


def select_literal(condition, first, second):
    return pl.when(condition).then(pl.lit(first)).otherwise(pl.lit(second))


def replace_first_cell(name, value):
    cells = pl.when(pl.col("trial") == 1).then(pl.lit(value)).otherwise(pl.col(name).cast(str))
    return CLEAN.with_columns(cells.alias(name))


FIXATIONS = CLEAN.with_columns(choice=None, rt_ms=None, screen=pl.lit("cross"))
EQUIVALENT = {
    "currency": (
        CLEAN.with_columns(
            reward_high=pl.lit("100,00 €"),
            reward_low=pl.format("{} €", pl.col("reward_low").cast(str).str.replace(r"\.", ",")),
        ),
        "",
    ),
    "days": (
        CLEAN.with_columns(cost_low=pl.lit("today"), cost_high=pl.format("{} days", "cost_high")),
        "",
    ),
    "a phrase": (CLEAN.with_columns(cost_high=pl.format("in {} days", "cost_high")), ""),
    "listed keys": (
        CLEAN.with_columns(choice=select_literal(IS_LOW, "['f']", "['j']")),
        "codes.low=f codes.high=j",
    ),
    "labels with commas": (
        CLEAN.with_columns(choice=select_literal(IS_LOW, "Now, please", "Later, please")),
        "'codes.low=Now, please' 'codes.high=Later, please'",
    ),
    "keys and the later side": (
        CLEAN.with_columns(
            choice=select_literal(IS_LOW == IS_THIRD, "f", "j"),
            later_side=select_literal(IS_THIRD, "R", "L"),
        ),
        "codes.left=f codes.right=j",
    ),
    "fixation rows": (
        pl.concat(
            [FIXATIONS, CLEAN.with_columns(screen=pl.lit("offer"))], how="vertical_relaxed"
        ).sort("trial", maintain_order=True),
        "",
    ),
    "subtotal and note": (CLEAN.write_csv() + "a Mean,,37,0,100,40,,900\nSaved by the lab\n", ""),
    "neutral attributes": (CLEAN.with_columns(ambig=0, probability_high=1), ""),
    "the delay restated": (CLEAN.with_columns(delay=pl.col("cost_high") / 7), ""),
    "the delay by side": (CLEAN.with_columns(delay_left=pl.col("cost_high") * IS_LOW), ""),
    "an ignored attribute": (CLEAN.with_columns(loss="trial"), "ignore=loss"),
}


@pytest.mark.parametrize("case", EQUIVALENT)
def test_another_notation_gives_the_same_trials(case):
    assert read_files(*EQUIVALENT[case]).trials.select(ROLES).rows() == EXPECTED


THOUSANDS = CLEAN.with_columns(reward_high=select_literal(IS_THIRD, "1.000", "800"))
REFUSED = {
    "a chance under a short header": (
        CLEAN.with_columns(p=select_literal(IS_THIRD, 0.5, 1)),
        'keep={"p": "1.0"}',
    ),
    "ambiguity": (
        CLEAN.with_columns(ambig=select_literal(IS_THIRD, 0.5, 0)),
        'keep={"ambig": "0.0"}',
    ),
    "a constant chance": (CLEAN.with_columns(prob=0.5), "holds a chance"),
    "a qualified chance": (CLEAN.with_columns(lottery_prob_pct=50), "holds a chance"),
    "a qualified loss": (CLEAN.with_columns(potential_loss="trial"), "holds a loss"),
    "a column of units": (
        CLEAN.with_columns(delay_unit=select_literal(IS_THIRD, "weeks", "days")),
        "holds several units",
    ),
    "a miss code": (replace_first_cell("cost_high", "9999"), 'missing_values="9999"'),
    "a multiplier": (replace_first_cell("reward_high", "1k"), "has the unit 'k'"),
    "some cells in weeks": (replace_first_cell("cost_high", "2 weeks"), "has no unit"),
    "two currencies": (
        CLEAN.with_columns(reward_low=pl.lit("50¢"), reward_high=pl.lit("$1")),
        "several units",
    ),
    "an unknown answer with a split accent": (
        replace_first_cell("choice", "e\u0301"),
        "is not known",
    ),
    "a list": (replace_first_cell("reward_low", "[1,200]"), "list of several values"),
    "thousands beside decimals": (THOUSANDS, "decimals or thousands"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_an_ambiguous_value_is_refused(case):
    table, message = REFUSED[case]
    with pytest.raises(InputError, match=re.escape(message)):
        read_files(table)


def test_a_real_value_that_looks_like_a_miss_code_can_be_kept():
    dataset = read_files(replace_first_cell("cost_high", "9999"), "missing_values=none")
    assert dataset.trials["cost_high"][0] == 9999


def test_a_listed_miss_code_in_an_offer_leaves_its_row_out():
    dataset = read_files(replace_first_cell("cost_high", "9999"), "missing_values=9999")
    assert dataset.trials.select(ROLES).rows() == EXPECTED[1:]
    assert dataset.describe()["left_out"] == {"no cost_high": 1}


def test_delays_in_other_units_become_days_with_a_warning():
    dataset = read_files(
        CLEAN.with_columns(cost_high=select_literal(IS_THIRD, "1 year", "2 weeks"))
    )
    assert set(dataset.trials["cost_high"]) == {14, 365}
    assert "converted to days" in dataset.warnings[0]


def test_missed_trials_are_kept_even_if_a_column_marks_them():
    table = CLEAN.with_columns(
        choice=pl.when(pl.col("trial") > 5).then("choice"),
        status=select_literal(pl.col("trial") > 5, "ok", "timeout"),
    )
    assert read_files(table).describe()["missed"] == 5


@pytest.mark.parametrize("kind", ["choice", "diffusion", "prediction"])
def test_unused_columns_are_copied_to_the_result_rows(kind):
    table = pl.concat([build_session("b", length=20), build_session("a", 1, length=20)]).reverse()
    table = table.with_columns(onset=-pl.col("reward_low"), code=pl.lit("007"), model=pl.lit("x"))
    if kind == "prediction":
        table = table.with_columns(other_choice="choice")
    models = {"choice": "hyperbolic,linear", "diffusion": "0", "prediction": "random"}[kind]
    trials = fit(kind, table, cost_type="delay", models=models).trials
    assert len(trials) >= 40
    assert trials["onset"].equals(-trials["reward_low"])
    assert trials.select("code", "input_model").unique().rows() == [("007", "x")]


@pytest.mark.parametrize(
    ("first_id", "message"),
    [("\N{FULLWIDTH DIGIT ONE}", "similar_ids"), ("#REF!", "spreadsheet error")],
)
def test_a_corrupted_id_does_not_become_another_participant(first_id, message):
    ids = pl.Series("participant", [first_id, *["1"] * (len(CLEAN) - 1)])
    with pytest.raises(InputError, match=message):
        read_files(CLEAN.with_columns(ids), "")
