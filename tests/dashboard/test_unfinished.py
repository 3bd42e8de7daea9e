"""Fits of a study with unfinished sessions."""

import pytest

from tests.support.dashboard import ITEMS
from tests.support.servers import choose_response
from tradeoff.analysis.fitting import fit
from tradeoff.analysis.tables.files import Upload


@pytest.mark.parametrize(
    ("kind", "table", "block", "options"),
    [
        ("choice", "trials", {"trials": 4}, {"models": "linear", "hierarchical": False}),
        ("diffusion", "items", ITEMS, {"models": "0", "intercept": False}),
    ],
)
def test_a_fit_warns_of_unfinished_sessions_and_the_form_can_filter_them(
    server, experimenter, kind, table, block, options
):
    slug = server.create_study(block)
    finished, unfinished = server.join(slug), server.join(slug)
    for trial, _ in finished.finish_session()[:-1]:
        unfinished.submit_answer(choose_response(unfinished.trial), rt_ms=500 + trial["index"])
    export = server.admin.get(f"/api/v1/studies/{slug}/exports/{table}.csv").content
    data = Upload("export.csv", export)
    assert "1 of 2 participants had not finished" in fit(kind, data, **options).warnings[0]

    form = {"kind": kind, "more": "keep.session_status=finished"}
    fit_path = experimenter.post_form(f"/admin/studies/{slug}/fits", form).headers["location"]
    queued_fit = server.admin.delete(fit_path.replace("/admin", "/api/v1")).json()
    filtered_result = fit(kind, data, keep=queued_fit["settings"]["keep"], **options)
    assert set(filtered_result.participants["participant"]) == {finished.id}
    assert "had not finished" not in " ".join(filtered_result.warnings)
