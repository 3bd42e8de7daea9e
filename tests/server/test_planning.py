"""Learned priors, custom models and simulations, on a server with a fit worker."""

import csv

import numpy as np
import pytest
from sqlalchemy import update

from tests.support import oracle
from tests.support.dashboard import open_write_transaction
from tests.support.fit_jobs import (
    download_fit_file,
    download_fit_rows,
    submit_fit,
    wait_for_fit_status,
)
from tests.support.servers import DELAY_BLOCK, Server, choose_response, wait_until
from tradeoff.design.session.state import Session
from tradeoff.design.trial import TrialAnswer
from tradeoff.server.context import AppContext
from tradeoff.server.sessions.service import get_session
from tradeoff.server.settings import Settings
from tradeoff.server.storage.database import Database
from tradeoff.server.storage.tables import trials


@pytest.fixture(scope="module")
def fit_server(postgresql):
    with Server(postgresql.create_database(), fit_workers=1) as server:
        yield server


def build_chooser(utility, *theta):
    def choose_option(trial):
        return (
            "low"
            if oracle.compute_p_low(utility, list(trial["offer"].values()), *theta, 0, 0) > 0.5
            else "high"
        )

    return choose_option


def test_new_sessions_use_the_learned_prior_and_existing_sessions_keep_theirs(fit_server):
    slug = fit_server.create_study({"trials": 10, "learn_prior": True})
    early = fit_server.join(slug)
    for log_alpha in np.linspace(-7.5, -6.5, 8):
        fit_server.join(slug).finish_session(build_chooser("hyperbolic", log_alpha))
    population = wait_until(
        lambda: fit_server.admin.get(f"/api/v1/studies/{slug}/population").json()
    )
    assert population["delay"]["log_alpha"]["mean"] == pytest.approx(-7, abs=0.4)
    assert (
        "population.log_alpha = { mean = -"
        in fit_server.run_command("study", "population", slug).stdout
    )
    late, seeded = (
        fit_server.join(slug),
        fit_server.join(fit_server.create_study({"population": population["delay"]})),
    )
    for participant, expected_log_alpha in ((early, -4), (late, -7), (seeded, -7)):
        r_low, _, r_high, delay = participant.trial["offer"].values()
        assert np.log((r_high / r_low - 1) / delay) == pytest.approx(expected_log_alpha, abs=1.3)
    context = AppContext(Settings(), Database(fit_server.database_url))
    for participant in (early, late):
        estimate = fit_server.admin.get(f"{participant.path}/estimates").json()[0]["log_alpha"]
        assert estimate["mean"] == pytest.approx(-3.96, abs=0.01)
        replay = Session.start(get_session(context, participant.id).plan)
        for trial, _ in participant.finish_session(lambda _: "low"):
            assert tuple(trial["offer"].values()) == replay.trial.offer
            replay, _ = replay.apply_answer(TrialAnswer("low"))


def test_versions_with_the_same_block_scale_share_a_population(fit_server):
    block = DELAY_BLOCK | {"trials": 2, "learn_prior": True}
    slug = fit_server.create_study(block)
    path = f"/api/v1/studies/{slug}"

    def get_population():
        return fit_server.admin.get(f"{path}/population").json()

    def update_study(block, **keys):
        fit_server.admin.put(
            path, json={"slug": slug, "blocks": [block], **keys}
        ).raise_for_status()

    for max_participants in (20, 30):
        update_study(block, max_participants=max_participants)
        for _ in range(4):
            fit_server.join(slug).finish_session()
    pooled = wait_until(get_population, 30)
    update_study(block | {"instructions": "Choose."}, status="paused")
    assert get_population() == pooled
    update_study(block | {"utility": "exponential"})
    assert get_population() == {}


def test_a_failed_population_fit_does_not_block_other_studies(fit_server):
    block = {"trials": 2, "learn_prior": True}
    valid_slug, corrupt_slug = fit_server.create_study(block), fit_server.create_study(block)
    (corrupted := fit_server.join(corrupt_slug)).finish_session()
    with open_write_transaction(fit_server) as connection:
        statement = update(trials).where(trials.c.session_id == corrupted.id)
        connection.execute(statement.values(cost_high=None))
    for slug in [corrupt_slug] * 7 + [valid_slug] * 8:
        fit_server.join(slug).finish_session()
    assert wait_until(
        lambda: fit_server.admin.get(f"/api/v1/studies/{valid_slug}/population").json()
    )
    assert fit_server.admin.get(f"/api/v1/studies/{corrupt_slug}/population").json() == {}


def test_a_formula_with_a_rival_runs_live_and_its_export_is_fitted_under_its_prior(fit_server):
    formula, prior = "-0 + R / (1 + alpha * C) ^ s", {"log_s": {"mean": -0.3, "sd": 0.4}}
    block = {"utility": formula, "prior": prior, "rivals": ["exponential"], "trials": 20}
    slug = fit_server.create_study(block | {"selection": "discriminate"})
    participant = fit_server.join(slug)
    participant.finish_session(build_chooser("hyperboloid", -2, -0.7))
    (live,) = fit_server.admin.get(f"{participant.path}/estimates").json()
    assert live["models"][formula] > 0.9
    exported = fit_server.admin.get(f"/api/v1/studies/{slug}/exports/estimates.csv").text
    means = {row["parameter"]: float(row["mean"]) for row in csv.DictReader(exported.splitlines())}
    assert {name: means[f"p({name})"] for name in live["models"]} == pytest.approx(live["models"])
    assert fit_server.fetch_export_rows(slug)[0]["utility"] == f"'{formula}"
    fit_id = wait_for_fit_status(fit_server, submit_fit(fit_server, study=slug))["id"]
    fitted = download_fit_rows(fit_server, fit_id)[0]
    for name in ("log_alpha", "log_s", "log_beta"):
        assert float(fitted[name]) == pytest.approx(live[name]["mean"], abs=0.05 * live[name]["sd"])


def test_a_draft_is_simulated_as_a_job(fit_server):
    slug = fit_server.create_study({"trials": 8}, status="draft")
    path = f"/api/v1/studies/{slug}/simulations"
    reply = fit_server.admin.post(path, json={"participants": 0})
    assert (reply.status_code, reply.json()["errors"][0]["field"]) == (422, "participants")
    settings = {"participants": 12, "compared": 4, "sample_sizes": [20]}
    job = wait_for_fit_status(fit_server, fit_server.admin.post(path, json=settings).json()["id"])
    assert (job["kind"], job["participants"], job["versions"]) == ("simulation", 12, [1])
    assert len(download_fit_rows(fit_server, job["id"], "trials.csv")) == 12 * 8
    assert b"<html" in download_fit_file(fit_server, job["id"], "report.html")
    assert fit_server.fetch_export_rows(slug) == []


@pytest.mark.parametrize("kind", ["prediction", "alignment", "diffusion"])
def test_every_kind_of_fit_runs_as_a_job(fit_server, kind):
    items = {"kind": "items", "items": [f"item {number}" for number in range(30)]}
    slug = fit_server.create_study(
        items if kind == "diffusion" else {"kind": "alignment", "trials": 10}
    )
    participant, rng = fit_server.join(slug), np.random.default_rng(0)
    while participant.trial:
        participant.submit_answer(choose_response(participant.trial), rt_ms=400 + rng.gamma(2, 300))
    rows = download_fit_rows(
        fit_server, wait_for_fit_status(fit_server, submit_fit(fit_server, kind, study=slug))["id"]
    )
    assert {row["participant"] for row in rows} == {participant.id}
    assert all(float(row["log_likelihood"]) for row in rows)
