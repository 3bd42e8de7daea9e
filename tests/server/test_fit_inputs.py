"""Fit inputs on a real server: its exports, and uploaded files."""

import pytest

from tests.support.dashboard import ITEMS
from tests.support.fit_jobs import download_fit_rows, post_files, wait_for_fit_status
from tests.support.paths import ROOT
from tests.support.servers import Server, choose_response
from tradeoff.analysis.fitting import validate_fit
from tradeoff.analysis.tables.files import Upload


@pytest.fixture(scope="module")
def slug(server):
    slug = server.create_study(
        {"kind": "alignment", "trials": 4}, {"cost_type": "risk", "trials": 3}, ITEMS
    )
    for _ in range(2):
        server.join(slug).finish_session(choose_response)
    return slug


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        *((kind, "trials.csv") for kind in ("choice", "prediction", "alignment", "diffusion")),
        ("choice", "trials.parquet"),
        ("choice", "hbayesdm.txt"),
        *(("diffusion", f"{name}.csv") for name in ("items", "hddm-items", "hssm-items")),
        *((kind, name) for kind in ("choice", "diffusion") for name in ("hddm.csv", "hssm.csv")),
    ],
)
def test_every_export_is_read_with_no_options(server, slug, kind, name):
    content = server.admin.get(f"/api/v1/studies/{slug}/exports/{name}").content
    description = validate_fit(kind, Upload(name, content)).describe()
    assert description["participants"] >= 2
    assert description["left_out"] == {}


def test_a_questionnaire_and_its_offers_are_fitted_as_uploads(tmp_path):
    directory = ROOT / "tests" / "cases" / "wide-questionnaire"
    files = [(name, (directory / name).read_bytes()) for name in ("qualtrics.csv", "items.csv")]
    settings = {"cost_type": "delay", "models": "hyperbolic", "codes": {"low": "1", "high": "2"}}
    with Server(f"sqlite:///{tmp_path / 'tradeoff.db'}", fit_workers=1) as server:
        fit_id = wait_for_fit_status(server, post_files(server, files, settings).json()["id"])["id"]
        log_alphas = [float(row["log_alpha"]) for row in download_fit_rows(server, fit_id)]
    assert log_alphas == pytest.approx([-5.629, -3.455], abs=1e-3)
