"""The same study, seed and answers give the same results over HTTP and through `Experiment`."""

import io

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sqlalchemy import create_engine, select

import tradeoff
from tests.support.api_studies import EFFORT, ITEMS, build_study, get_response
from tests.support.servers import make_unique_name
from tradeoff.server.storage.tables import sessions

STUDIES = {
    "decision": build_study(
        {
            "trials": 12,
            "catch_trials": 2,
            "time_limit_ms": 4000,
            "stop": {"sd": 1, "min_trials": 4},
        },
        {"cost_type": "risk", "trials": 5, "utility": "prelec", "rivals": ["power"]},
        order="counterbalanced",
        bonus={"cap": 2},
    ),
    "alignment": build_study(
        {"kind": "alignment", "trials": 4, "population": {"log_alpha": {"mean": -3, "sd": 1}}},
        conditions=[
            {"name": "a", "blocks": {"delay": {"other": ["same", "noisy"]}}},
            {"name": "b", "blocks": {"delay": {"selection": "random"}}},
        ],
    ),
    "effort": build_study(EFFORT | {"effort": {"performed": 1}}, bonus={"cap": 2}),
    "items": build_study(ITEMS | {"time_limit_ms": 3000}, {"trials": 3}),
}


def read_seed(server, session_id):
    engine = create_engine(server.database_url)
    with engine.connect() as connection:
        seed = connection.scalar(select(sessions.c.seed).where(sessions.c.id == session_id))
    engine.dispose()
    return seed


@pytest.mark.parametrize("name", STUDIES)
def test_experiment_matches_the_server(server, name):
    study = STUDIES[name] | {"slug": make_unique_name("parity")}
    server.admin.post("/api/v1/studies", json=study).raise_for_status()
    remote = server.join(study["slug"])
    local = tradeoff.Experiment(study, seed=read_seed(server, remote.id), participant=remote.id)

    while trial := remote.trial:
        assert local.ask().model_dump() == trial
        assert local.get_estimates() == server.admin.get(f"{remote.path}/estimates").json()
        reply = remote.submit_answer(get_response(trial))
        feedback = local.tell(**get_response(trial))
        assert (feedback and feedback.model_dump()) == reply["feedback"]
        assert (local.effort_due and local.effort_due.model_dump()) == reply["effort"]
        if reply["effort"]:
            report = {"index": trial["index"], "achieved": 9, "reached": trial["index"] % 2 == 0}
            path = f"/events/effort{trial['index']}"
            remote.request("PUT", path, {"kind": "effort", **report}).raise_for_status()
            local.report_effort(**report)

    assert local.ask() is None
    bonus = local.get_bonus()
    assert (bonus and bonus.model_dump()) == remote.fetch_view()["ending"]["bonus"]
    for table in ("trials", "items", "ratings", "estimates", "events"):
        export = server.admin.get(f"/api/v1/studies/{study['slug']}/exports/{table}.csv")
        actual = local.to_frame(table)
        assert export.text.partition("\n")[0].split(",") == actual.columns
        expected = pl.read_csv(io.StringIO(export.text), schema=actual.schema)
        # CSV cannot distinguish an empty condition from null, and `seconds` is a clock reading.
        actual = actual.with_columns(pl.col(pl.String).replace("", None))
        columns = pl.exclude("seconds")
        assert_frame_equal(actual.select(columns), expected.select(columns), check_exact=True)
