"""Uploading, mapping, starting, reading and editing fits, in a browser."""

import json
import re
import shlex

import pytest
from playwright.sync_api import expect

from tests.analysis.test_lab_files import (
    AMBIGUOUS,
    DIFFUSION,
    UNAMBIGUOUS,
    find_files,
    parse_options,
)
from tests.support.dashboard import MemberClient, click_and_wait, open_signed_in_page
from tests.support.fit_jobs import (
    DELAY_SETTINGS,
    build_delay_csv,
    download_fit_rows,
    post_files,
    submit_fit,
    upload_file,
    wait_for_fit_status,
)
from tests.support.npm import list_accessibility_violations
from tests.support.servers import Server
from tradeoff.server.fits.advice import find_field_label

FAST_SETTINGS = DELAY_SETTINGS | {"models": ["hyperbolic"]}
UNMAPPED_CSV = build_delay_csv(2).replace(b"choice", b"picked").replace(b"low\n", b"A\n")


@pytest.fixture(scope="module")
def fit_server(tmp_path_factory):
    with Server(f"sqlite:///{tmp_path_factory.mktemp('fits')}/db", fit_workers=1) as server:
        yield server


@pytest.fixture(scope="module")
def page(browser, fit_server):
    with open_signed_in_page(browser, fit_server, MemberClient(fit_server, "experimenter")) as page:
        # Rendering a report is slow, and test_pages.py covers it.
        page.route("**/report.html", lambda route: route.fulfill(body=""))
        yield page


@pytest.fixture(scope="module")
def slug(fit_server):
    slug = fit_server.create_study({"kind": "alignment", "trials": 4})
    fit_server.join(slug).finish_session()
    return slug


def upload_files(page, files, kind="choice"):
    page.goto("/admin/new-fit")
    page.get_by_label("Data files").set_input_files(
        [{"name": name, "mimeType": "text/csv", "buffer": data} for name, data in files.items()]
    )
    page.get_by_label("Analysis").select_option(kind)
    click_and_wait(page, "Upload and preview")


def locate_field(page, name):
    return page.locator(f'[name="{name}"]:enabled')


def fill_fields(page, values):
    for name, value in values.items():
        field = locate_field(page, name)
        is_select = field.evaluate(
            "field => (field.closest('details')?.setAttribute('open', ''), !!field.options)"
        )
        field.select_option(value) if is_select else field.fill(value)


def read_fields(page, names):
    return {name: locate_field(page, name).input_value() for name in names}


def start_from_form(page, server, status="done"):
    click_and_wait(page, "Start fit")
    assert "/admin/fits/" in page.url, page.locator(".banner").all_inner_texts()
    return wait_for_fit_status(server, page.url.rpartition("/")[2], status)


def open_fit(page, server, status="done", **request):
    fit = wait_for_fit_status(server, submit_fit(server, **request), status)
    page.goto(f"/admin/fits/{fit['id']}")
    return fit


def open_editor(page):
    with page.expect_navigation():
        page.get_by_role("link", name="Edit and run again").click()


@pytest.mark.parametrize(
    ("typo", "button"),
    [
        ("lapes=0", "Check again"),
        ("lapse", "Start fit"),
        ("decimal=coma", "Check again"),
        ("columns.trial=absent", "Start fit"),
    ],
)
def test_a_typo_preserves_every_submitted_value(page, typo, button):
    """The file's columns are known only with its encoding, which the typo must not discard."""
    upload_files(page, {"a.csv": UNMAPPED_CSV.replace(b"p0", "Zoë".encode("cp1252"))})
    fill_fields(page, {"more": "encoding=cp1252"})
    click_and_wait(page, "Check again")
    values = {
        "settings.columns.choice": "picked",
        "settings.constants.cost_low": "0",
        "settings.codes.low": "A",
        "settings.cost_type": "delay",
        "more": f"encoding=cp1252\n{typo}",
    }
    fill_fields(page, values)
    click_and_wait(page, button)
    assert read_fields(page, values) == values
    expect(page.locator(".banner.bad, #problem")).to_be_visible()
    assert page.get_by_text("can be read").count() == 0


def test_a_missing_cost_type_is_reported_by_its_field(page):
    upload_files(page, {"a.csv": build_delay_csv(1)})
    assert page.get_by_text("can be read").count() == 0
    expect(page.locator("#problem")).to_contain_text("“Cost type”")
    assert "--" not in page.locator("main").inner_text()


@pytest.fixture
def seven_files():
    files = {f"{n}.csv": build_delay_csv(1, seed=n).replace(b"p0", b"p%d" % n) for n in range(1, 8)}
    return files | {"7.csv": files["7.csv"].replace(b",100,", b",1O0,", 1)}


def test_a_bad_cell_in_the_seventh_file_is_reported(page, seven_files):
    upload_files(page, seven_files)
    fill_fields(page, {"settings.cost_type": "delay"})
    click_and_wait(page, "Check again")
    assert page.get_by_text("can be read").count() == 0
    expect(page.locator("#problem")).to_contain_text("7.csv, row 2")
    expect(page.get_by_role("cell", name="1O0")).to_be_visible()


def test_a_fit_that_must_fail_is_not_queued(page, fit_server, seven_files):
    fit_count = len(fit_server.admin.get("/api/v1/fits").json())
    upload_files(page, seven_files)
    fill_fields(page, {"settings.cost_type": "delay"})
    click_and_wait(page, "Start fit")
    assert len(fit_server.admin.get("/api/v1/fits").json()) == fit_count
    expect(page.get_by_role("alert")).to_contain_text("7.csv, row 2")


def test_adding_a_file_keeps_the_mapping(page, fit_server):
    upload_files(page, {"a.csv": build_delay_csv(1)})
    fill_fields(page, {"settings.cost_type": "delay", "settings.models": "linear"})
    added_file = {
        "name": "b.csv",
        "mimeType": "",
        "buffer": build_delay_csv(1).replace(b"p0", b"p1"),
    }
    page.get_by_label("Add files").set_input_files(added_file)
    click_and_wait(page, "Check again")
    fit = start_from_form(page, fit_server)
    assert (fit["inputs"], fit["settings"]["models"]) == (["a.csv", "b.csv"], ["linear"])


def test_a_fit_with_no_estimates_is_shown_as_failed(page, fit_server):
    too_short = b"participant,choice,rt_ms,taste\np1,yes,800,1\np1,no,900,2\np2,no,700,2"
    fit = open_fit(page, fit_server, kind="diffusion", uploads=[upload_file(fit_server, too_short)])
    assert page.locator(".pill").all_inner_texts() == ["failed"]
    expect(page.locator(".banner.bad")).to_contain_text("a fit needs 10 answered trials")
    page.goto("/admin/fits")
    expect(page.get_by_role("row", name=fit["id"]).locator(".pill").first).to_have_text("failed")


@pytest.fixture(scope="module")
def partly_failed_fit(fit_server):
    """Participant p2 is dropped by a setting, and p9 has only a missed trial."""
    upload_id = upload_file(fit_server, build_delay_csv(3) + b"\np9,50,0,100,30,")
    settings = FAST_SETTINGS | {"drop": {"participant": ["p2"]}}
    return wait_for_fit_status(
        fit_server, submit_fit(fit_server, uploads=[upload_id], settings=settings)
    )


def test_a_partial_failure_is_counted_with_its_reason(page, partly_failed_fit):
    page.goto(f"/admin/fits/{partly_failed_fit['id']}")
    assert page.locator(".pill").all_inner_texts() == ["partly failed"]
    expect(page.locator("#failures")).to_contain_text("in 1 of 3 participants")
    expect(page.locator("#failures")).to_contain_text("no answered trials")


def test_the_fit_page_summarizes_the_input_data(page, partly_failed_fit):
    page.goto(f"/admin/fits/{partly_failed_fit['id']}")
    summary = "81 trials (1 missed) of 3 participants from 1 file"
    expect(page.locator("#data")).to_contain_text(summary)
    expect(page.locator("#data li")).to_contain_text("40 rows")


def test_a_failed_fit_is_corrected_and_run_again(page, fit_server):
    upload_id = upload_file(fit_server, build_delay_csv(2).replace(b"choice", b"picked"))
    open_fit(page, fit_server, "failed", uploads=[upload_id], settings=FAST_SETTINGS)
    open_editor(page)
    fill_fields(page, {"settings.columns.choice": "picked"})
    assert start_from_form(page, fit_server)["participants"] == 2


@pytest.mark.parametrize("source", ["uploads", "study", "session"])
def test_an_unedited_form_starts_the_same_fit(page, fit_server, slug, source):
    request = {
        "uploads": {"uploads": [upload_file(fit_server, build_delay_csv(3))]},
        "study": {"study": slug, "excluded": True},
        "session": {"session": fit_server.fetch_export_rows(slug)[0]["participant"]},
    }[source]
    settings = DELAY_SETTINGS | {
        "method": "laplace",
        "models": ["linear", "R / (1 + alpha * C)"],
        "lapse": 0,
        "prior": {"log_alpha": {"mean": -2}},
        "codes": {"low": ["low", "Now"], "high": ["high"]},
        "drop": {"choice": ["none"]} if source == "uploads" else {},
        "decimal": "point",
    }
    original = open_fit(page, fit_server, settings=settings, **request)
    open_editor(page)
    rerun = start_from_form(page, fit_server)
    assert rerun["id"] != original["id"]
    for key in ("kind", "settings", "uploads", "study", "session", "excluded"):
        assert rerun[key] == original[key]


def test_an_unedited_plan_starts_the_same_simulation(page, fit_server, slug):
    settings = {"participants": 2, "compared": 0, "population": {"log_alpha": "-3,1"}}
    started = fit_server.admin.post(f"/api/v1/studies/{slug}/simulations", json=settings).json()
    page.goto(f"/admin/fits/{wait_for_fit_status(fit_server, started['id'])['id']}")
    open_editor(page)
    click_and_wait(page, "Simulate")
    assert (
        wait_for_fit_status(fit_server, page.url.rpartition("/")[2])["settings"]
        == started["settings"]
    )


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("choice", ["exact", "laplace", "ml"]),
        ("alignment", ["exact", "laplace"]),
        ("diffusion", ["ml", "exact"]),
    ],
)
def test_only_the_methods_of_the_selected_analysis_are_offered(page, slug, kind, expected):
    page.goto(f"/admin/studies/{slug}/fits")
    page.get_by_label("Analysis", exact=True).select_option(kind)
    options = page.get_by_role("combobox", name="Method").locator("option").all_inner_texts()
    assert [re.match(r"\w+", option)[0] for option in options] == expected


def test_an_invalid_value_is_explained_beside_its_field(page, slug):
    page.goto(f"/admin/studies/{slug}/fits")
    fill_fields(page, {"more": "lapse=2"})
    click_and_wait(page, "Start fit")
    expect(page.locator("#f-more-error")).to_contain_text("must be less than 1")
    assert list_accessibility_violations(page) == []


def read_case_files(patterns):
    paths = (file for path in find_files(patterns) for file in [*sorted(path.glob("*")), path])
    return {path.name: path.read_bytes() for path in paths if path.is_file()}


def assert_log_alphas(server, fit, expected):
    actual = [float(row["log_alpha"]) for row in download_fit_rows(server, fit["id"])]
    assert actual == pytest.approx(expected, abs=1e-3)


def open_case(page, patterns, options, kind="choice"):
    upload_files(page, read_case_files(patterns), kind)
    assignments = (item.split("=", 1) for item in shlex.split(options))
    fill_fields(page, {f"settings.{key}": value for key, value in assignments})


# tests/analysis has every case. These differ in the uploaded formats or the submitted fields.
UNAMBIGUOUS_CASES = [
    *(
        ("choice", *case)
        for case in UNAMBIGUOUS
        if re.search("zip|jsonl|xls|noted|labels|wide", case[0])
    ),
    ("diffusion", *DIFFUSION[0]),
]


@pytest.mark.parametrize(("kind", "patterns", "options", "expected"), UNAMBIGUOUS_CASES)
def test_an_unambiguous_file_gives_the_reference_estimates(
    page, fit_server, kind, patterns, options, expected
):
    open_case(page, patterns, options, kind)
    assert_log_alphas(fit_server, start_from_form(page, fit_server), expected)


@pytest.mark.parametrize(("patterns", "options", "advice", "expected"), AMBIGUOUS)
def test_advice_names_a_visible_field_and_works(
    page, fit_server, patterns, options, advice, expected
):
    open_case(page, patterns, options)
    click_and_wait(page, "Check again")
    key, value = advice.split("=")
    label, message = find_field_label(key), page.locator("#problem").inner_text()
    if label:
        assert f"“{label}” = “{value}”" in message
    else:
        assert f"the line “{advice}” in “More settings”" in message
    field = page.get_by_label(label or "More settings", exact=True).filter(visible=True)
    if field.evaluate("field => !!field.options"):
        field.select_option(field.get_by_text(value).first.get_attribute("value"))
    else:
        field.fill(value if label else advice)
    assert_log_alphas(fit_server, start_from_form(page, fit_server), expected)


@pytest.mark.parametrize(("patterns", "options", "advice", "expected"), AMBIGUOUS[:4])
def test_the_api_gives_the_same_advice_as_json(fit_server, patterns, options, advice, expected):
    files = read_case_files(patterns).items()
    started = post_files(fit_server, files, parse_options(options)).json()
    message = wait_for_fit_status(fit_server, started["id"], "failed")["error"]["message"]
    assert json.dumps(parse_options(advice))[1:-1] in message
    corrected = post_files(fit_server, files, parse_options(f"{options} {advice}")).json()
    assert_log_alphas(fit_server, wait_for_fit_status(fit_server, corrected["id"]), expected)
