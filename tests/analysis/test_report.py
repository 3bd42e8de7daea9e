"""The files that a fit writes."""

import csv
import hashlib
import json

import polars as pl
import pytest

from tests.support.choosers import simulate_choice_table
from tradeoff.analysis.fitting import fit
from tradeoff.analysis.report.parts import format_mean_sd
from tradeoff.analysis.social.prediction.report import build_fit_table
from tradeoff.analysis.tables.files import Upload
from tradeoff.models.errors import InputError

MARKUP = "</script><b id=injected>x</b>"
FORMULA = "=1+1"
TABLE = simulate_choice_table([-5, -4, -3, -5, -4, -3]).with_columns(
    pl.col("participant").replace({"p1": MARKUP, "p2": FORMULA}),
    block=pl.lit(f"@{MARKUP}"),
    condition=pl.when(pl.col("participant") < "p4").then(pl.lit("<b>x</b>")).otherwise(pl.lit("-")),
)
UPLOAD = Upload(f"{MARKUP}.csv", TABLE.write_csv().encode())


@pytest.fixture(scope="module")
def output_directory(tmp_path_factory):
    path = tmp_path_factory.mktemp("results")
    fit("choice", UPLOAD, cost_type="delay", seed=7).write(path)
    return path


def test_a_result_is_reproducible_from_its_provenance(output_directory):
    record = json.loads((output_directory / "result.json").read_bytes())
    assert record["data"]["files"][0]["sha256"] == hashlib.sha256(UPLOAD.content).hexdigest()
    assert (record["seed"], record["version"].count(".")) == (7, 2)
    options = record["settings"]
    assert (
        json.loads(fit(options.pop("kind"), UPLOAD, **options).to_json())["participants"]
        == record["participants"]
    )


@pytest.mark.parametrize("name", ["participants", "trials", "groups", "differences"])
def test_formulas_in_tables_are_escaped(output_directory, name):
    with (output_directory / f"{name}.csv").open(encoding="utf-8") as stream:
        rows = list(csv.DictReader(stream))
    assert {row["block"] for row in rows} == {f"'@{MARKUP}"}
    assert {row["condition"] for row in rows} <= {"<b>x</b>", "'-"}
    assert FORMULA not in {row.get("participant") for row in rows}


def test_results_never_overwrite_the_data(tmp_path):
    TABLE.write_csv(tmp_path / "trials.csv")
    result = fit("choice", tmp_path / "trials.csv", cost_type="delay", models="linear")
    with pytest.raises(InputError, match="would overwrite"):
        result.write(tmp_path)
    assert (tmp_path / "trials.csv").read_bytes() == UPLOAD.content


def test_the_report_renders_offline_and_escapes_markup(output_directory, browser):
    requests, errors = [], []
    with browser.new_page(viewport={"width": 390, "height": 800}) as page:
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: errors.append(message.text))
        page.on("pageerror", errors.append)
        page.goto((output_directory / "report.html").as_uri())
        page.wait_for_selector("body[data-drawn]")
        assert page.locator(".js-plotly-plot").count() == page.locator("figure").count() == 8
        assert page.locator("#injected").count() == 0
        assert MARKUP in page.locator("td").all_text_contents()
        assert "<b>x</b>" in page.locator(".legendtext").all_text_contents()
        assert "loses half its value after" in page.inner_text("main")
        assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert (len(requests), errors) == (1, [])


def test_mean_sd_limits_the_precision_of_nearly_equal_values():
    assert format_mean_sd([-2.0696, -2.0697, -2.0698]) == "-2.0697 (0.0001)"
    assert format_mean_sd([1, 2, 3]) == "2.00 (1.00)"


def test_the_fit_table_counts_participants_with_an_accuracy():
    common_columns = {"model": "learner", "status": "ok", "log_evidence": -1.0, "converged": True}
    rows = pl.DataFrame(
        [common_columns | {"balanced_accuracy": accuracy} for accuracy in (0.5, None, float("nan"))]
    )
    (row,) = build_fit_table(rows, "").rows
    assert (row["People fitted"], row["People with an accuracy"]) == (3, 1)
