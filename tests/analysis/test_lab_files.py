"""Each file in tests/cases gives the estimates of its clean version, or advice that leads to
them."""

import json
import re
import shlex

import pytest
from typer.testing import CliRunner

from tests.support.paths import ROOT
from tradeoff.analysis.fitting import fit, validate_fit
from tradeoff.analysis.setting_notation import format_options, use_formatter
from tradeoff.analysis.settings import parse_assignments
from tradeoff.cli.main import app
from tradeoff.design.study.study import Study
from tradeoff.models.errors import InputError
from tradeoff.study_file import parse_study, read_study

CASES = ROOT / "tests" / "cases"
DELAY = "cost_type=delay models=hyperbolic"
GAMBLE = "columns.probability_high=chance constants.cost_low=0 models=power"
THREE_LOG_ALPHAS, TWO_LOG_ALPHAS = [-5.928, -4.015, -2.073], [-5.865, -4.190]

# The files, the settings, and the log alphas of the clean version.
UNAMBIGUOUS = [
    ("jspsych-many-people-read-as-one/all.csv", DELAY, THREE_LOG_ALPHAS),
    ("one-empty-file-stops-the-directory/data", DELAY, TWO_LOG_ALPHAS),
    ("one-empty-file-stops-the-directory/noted one-empty*/data/p2.csv", DELAY, TWO_LOG_ALPHAS),
    ("jatos-exports/arrays.txt", DELAY, TWO_LOG_ALPHAS),
    ("jatos-exports/csvs.txt", DELAY, TWO_LOG_ALPHAS),
    ("jatos-exports/lines.jsonl", DELAY, TWO_LOG_ALPHAS),
    ("jatos-exports/results.zip", DELAY, TWO_LOG_ALPHAS),
    ("totals-rows/rating.csv", DELAY, [-4.010]),
    ("totals-rows/summary.csv", DELAY, [-4.010]),
    ("binary*/trials.xls", DELAY, [-4.186]),
    ("binary*/eprime.txt", DELAY, [-4.186]),
    ("units-in-cells/dollars.csv", DELAY, [-4.186]),
    ("units-in-cells/percent.csv", GAMBLE, [0.490]),
    ("units-in-cells/percent.csv", f"{GAMBLE} probability_unit=percent", [0.490]),
    ("jspsych-fixations*/trials.csv", DELAY, [-4.333]),
    ("key-and-side/trials.csv", f"{DELAY} columns.choice=key", [-4.010]),
    ("options*/labels.csv", f"{DELAY} codes.low=Now 'codes.high=Later, larger'", [-4.186]),
    ("options*/named-trials.csv", DELAY, [-4.186]),
    ("options*/lapse.csv", DELAY, [-4.186]),
    ("wide*/qualtrics.csv wide*/items.csv", f"{DELAY} codes.low=1 codes.high=2", [-5.629, -3.455]),
]
# The same, with a setting that the refusal must name and that then gives those values.
AMBIGUOUS = [
    ("thousands*/amounts.tsv", DELAY, "decimal=comma", [-4.057]),
    ("placeholder*/undefined.csv", DELAY, "drop.participant=undefined", [-4.010]),
    ("placeholder*/padded.csv", DELAY, "similar_ids=same", [-4.017, -2.097]),
    (
        "same-ids*/controls.txt same-ids*/patients.txt",
        DELAY,
        "id_scope=file",
        [-5.926, -4.014, -2.070, -2.987],
    ),
    (
        "same-ids*/controls.txt same-ids*/patients.txt",
        DELAY,
        "file_pattern={phase}",
        [-5.926, -2.070, -4.014, -2.987],
    ),
    ("sessions-pooled/trials.csv", DELAY, "columns.phase=session", [-5.931, -2.075]),
    ("sessions-pooled/trials.csv", DELAY, "pool=session", [-3.845]),
    ("chance*/mixed.csv", DELAY, "keep.probability_high=1", [-4.010]),
    ("chance*/vincent.txt", "models=power", "columns.probability_high=PB", [0.490]),
    ("excel*/gambles.xlsx", f"{GAMBLE} probability_unit=percent", "probability_unit=share", [0.49]),
]
HDDM = "attributes=value deadline=1.5"
DIFFUSION = [
    ("units*/mouse.csv", "cost_type=delay columns.rt_ms=mouse.time rt_unit=s", [-4.048]),
    ("jspsych-fixations*/trials.csv", "cost_type=delay deadline=8", [-4.051]),
    ("diffusion-pools*/trials.csv", "cost_type=delay", [-5.994, -2.604]),
]


def find_files(patterns):
    return [next(CASES.glob(pattern)) for pattern in patterns.split()]


def parse_options(text):
    assignments = dict(item.split("=", 1) for item in shlex.split(text))
    return parse_assignments(f"{key}={value}" for key, value in assignments.items())


def fit_case(patterns, options, kind="choice"):
    return fit(kind, find_files(patterns), **parse_options(options))


def assert_log_alphas(result, expected):
    assert result.participants["log_alpha"].to_list() == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(("patterns", "options", "expected"), UNAMBIGUOUS)
def test_an_unambiguous_file_gives_the_expected_estimates(patterns, options, expected):
    result = fit_case(patterns, options)
    assert_log_alphas(result, expected)
    assert result.participants["missed"].sum() == 0


@pytest.mark.parametrize(("patterns", "options", "advice", "expected"), AMBIGUOUS)
def test_an_ambiguous_file_is_refused_with_advice_that_works(patterns, options, advice, expected):
    with use_formatter(format_options), pytest.raises(InputError) as raised:
        validate_fit("choice", find_files(patterns), **parse_options(options))
    assert format_options(dict([advice.split("=")])) in str(raised.value)
    assert_log_alphas(fit_case(patterns, f"{options} {advice}"), expected)


@pytest.mark.parametrize(("patterns", "options", "expected"), DIFFUSION)
def test_a_diffusion_fit_gives_the_expected_estimates(patterns, options, expected):
    assert_log_alphas(fit_case(patterns, options, "diffusion"), expected)


@pytest.mark.parametrize(
    ("patterns", "options"), [("hddm*/minus1.csv", "codes.missed=-1"), ("hddm*/rt999.csv", "")]
)
def test_hddm_miss_codes_are_missed_trials(patterns, options):
    row = fit_case(patterns, f"{HDDM} {options}", "diffusion").participants.row(0, named=True)
    assert (row["trials"], row["missed"]) == (136, 14)
    assert row["w_value"] == pytest.approx(0.088, abs=1e-3)


@pytest.mark.parametrize(
    ("kind", "patterns", "options", "message"),
    [
        ("diffusion", "hddm*/minus1.csv", HDDM, 'codes={"missed": "-1"}'),
        ("choice", "thousands*/all1000.tsv", DELAY, "decimals or thousands"),
        ("choice", "binary*/trials.sav", DELAY, "is an SPSS file"),
        ("choice", "binary*/trials.mat", DELAY, "is a MATLAB file"),
        ("choice", "binary*/trials.rda", DELAY, "is an R data file"),
        ("choice", "wide*/qualtrics.csv", DELAY, "is a wide table"),
        (
            "choice",
            "key-and-side/trials.csv",
            f"{DELAY} columns.choice=key codes.low=left codes.high=right",
            "the sides change",
        ),
    ],
)
def test_a_refusal_names_the_cause(kind, patterns, options, message):
    with pytest.raises(InputError, match=re.escape(message)):
        validate_fit(kind, find_files(patterns), **parse_options(options))


@pytest.mark.parametrize(
    ("kind", "patterns", "options", "trial_count"),
    [
        ("choice", "options*/hbayesdm.txt", "drop.participant=1", 12),
        ("choice", "options*/coin.csv", "constants.probability_high=.5 constants.cost_low=0", 8),
        ("diffusion", "options*/rt.csv", "cost_type=delay rt_unit=ms", 24),
    ],
)
def test_documented_options_work_on_ordinary_files(kind, patterns, options, trial_count):
    dataset = validate_fit(kind, find_files(patterns), **parse_options(options))
    assert len(dataset.trials) == trial_count


def test_the_command_its_record_and_its_report_describe_the_input(tmp_path):
    paths = map(str, find_files("totals-rows/summary.csv one-empty*/data/p3.csv"))
    arguments = ["fit", "choice", *paths, "--cost-type", "delay", "--out", str(tmp_path)]
    summary = (
        "Files read: 1 (1 skipped). Participants: 1. Trials: 24, of which 0 missed. "
        "Rows left out: 2 (summary row)."
    )
    assert summary in CliRunner().invoke(app, arguments).output
    assert summary in (tmp_path / "report.html").read_text("utf-8")
    assert '"summary row":2' in (tmp_path / "result.json").read_text("utf-8")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("exact", "'Apple' is listed twice"),
        ("twins", "'Apple' is listed twice, also as 'Apple '"),
        ("thousands", "reward_low: 1,250 would be read as separate values"),
        ("pictures", "cannot load a local path"),
    ],
)
def test_a_list_pasted_into_a_study_file_is_refused_with_the_cause(name, message):
    with pytest.raises(InputError, match=message):
        read_study(CASES / "study-file-lists" / f"{name}.toml")


def test_a_stored_study_with_similar_items_still_opens():
    stored = {"slug": "food", "blocks": [{"kind": "items", "items": ["Apple", "apple"]}]}
    assert len(Study.from_stored(json.dumps(stored)).blocks[0].items) == 2


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_a_study_files_byte_order_mark_gives_its_encoding(encoding):
    text = '\ufeffslug = "food"\n[[blocks]]\nkind = "items"\nitems = ["Crêpe", "Tea"]\n'
    assert parse_study(text.encode(encoding), "a.toml").blocks[0].items[0].name == "Crêpe"
