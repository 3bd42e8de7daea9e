"""Starting, polling and downloading fits, with the worker that `serve` starts."""

import gzip
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest
from sqlalchemy import select, update

from tests.conftest import DATABASE_KINDS
from tests.support.fit_jobs import (
    DELAY_SETTINGS,
    FITS_PATH,
    UPLOADS_PATH,
    build_delay_csv,
    download_fit_files,
    download_fit_rows,
    dump_fit_tables,
    fetch_fit,
    has_exited,
    list_spawned_children,
    post_files,
    submit_fit,
    suspend_process,
    upload_file,
    wait_for_fit_stage,
    wait_for_fit_status,
)
from tests.support.servers import Server, choose_response, make_unique_name, wait_until
from tradeoff.analysis.fitting import fit
from tradeoff.analysis.tables.files import Upload
from tradeoff.server.access.actors import Actor
from tradeoff.server.access.tokens import issue_token
from tradeoff.server.context import AppContext
from tradeoff.server.errors import ApiError
from tradeoff.server.fits.messages import FitRequest
from tradeoff.server.fits.service import cancel_fit, list_fits
from tradeoff.server.fits.submission import start_fit
from tradeoff.server.fits.tables import files, parts, session_fits
from tradeoff.server.privacy.erasure import erase_participant
from tradeoff.server.settings import Settings
from tradeoff.server.storage.database import Database
from tradeoff.server.storage.tables import sessions

FAST_SETTINGS = {"hierarchical": False, "models": ["hyperbolic"]}


@pytest.fixture(scope="module", params=DATABASE_KINDS)
def fit_server(request, tmp_path_factory):
    """A server with a fit worker, on each kind of database."""
    if request.param == "sqlite":
        url = f"sqlite:///{tmp_path_factory.mktemp('fits') / 'tradeoff.db'}"
    else:
        url = request.getfixturevalue("postgresql").create_database()
    with Server(url, fit_workers=1) as server:
        server.database = Database(url)
        yield server
        server.database.close()


on_sqlite = pytest.mark.parametrize("fit_server", ["sqlite"], indirect=True)


def finish_sessions(server, slug, count=1, **keys):
    participants = [server.join(slug, **keys) for _ in range(count)]
    for participant in participants:
        participant.finish_session()
    return participants


def download_export(server, slug, table="trials"):
    response = server.admin.get(f"/api/v1/studies/{slug}/exports/{table}.csv")
    return response.raise_for_status().content


def get_pilot_key(server, slug):
    link = server.admin.get(f"/api/v1/studies/{slug}").json()["links"]["pilot"]
    return link.rpartition("=")[2]


def wait_for_session_fit(server, participant):
    def find_session_fit():
        session_fit = server.admin.get(f"{participant.path}/fit").json()
        return None if session_fit["status"] == "waiting" else session_fit

    return wait_until(find_session_fit)


def wait_for_busy_subprocess(server):
    """Return the worker subprocess that is using CPU time."""
    subprocesses = [
        subprocess
        for child in list_spawned_children(server.list_processes()[0])
        for subprocess in list_spawned_children(child)
    ]
    before = {subprocess: subprocess.cpu_times().user for subprocess in subprocesses}
    return wait_until(
        lambda: next((s for s in subprocesses if s.cpu_times().user > before[s] + 0.1), None)
    )


def erase_session(server, participant):
    erase_participant(
        AppContext(Settings(), server.database), Actor("someone", "owner"), participant.id
    )


def test_a_study_fit_matches_a_fit_of_its_export(fit_server):
    slug = fit_server.create_study({"trials": 5})
    first, excluded = finish_sessions(fit_server, slug, 2)
    finish_sessions(fit_server, slug, pilot=get_pilot_key(fit_server, slug))
    blocks = [{"kind": "decision", "cost_type": "delay", "trials": 6}]
    fit_server.admin.put(f"/api/v1/studies/{slug}", json={"slug": slug, "blocks": blocks})
    (second,) = finish_sessions(fit_server, slug)
    with fit_server.database.write() as connection:
        connection.execute(update(sessions).where(sessions.c.id == excluded.id), {"exclusion": "x"})
    fit_id = submit_fit(fit_server, study=slug, settings=FAST_SETTINGS)
    exported = Upload(f"{slug}-trials.csv", download_export(fit_server, slug))
    expected = fit("choice", exported, **FAST_SETTINGS).render_files()
    assert download_fit_files(fit_server, fit_id) == expected | {exported.name: exported.content}
    assert {row["participant"] for row in download_fit_rows(fit_server, fit_id)} == {
        first.id,
        second.id,
    }
    study_fit = fetch_fit(fit_server, fit_id)
    assert (study_fit["versions"], study_fit["participants"]) == ([1, 2], 2)
    with_excluded = submit_fit(fit_server, study=slug, excluded=True, settings=FAST_SETTINGS)
    assert wait_for_fit_status(fit_server, with_excluded)["participants"] == 3
    session_fit = wait_for_fit_status(
        fit_server, submit_fit(fit_server, session=second.id, settings=FAST_SETTINGS)
    )
    assert (session_fit["participants"], session_fit["versions"], session_fit["study"]) == (
        1,
        [2],
        slug,
    )
    listed = fit_server.admin.get(FITS_PATH, params={"study": slug}).json()
    assert (len(listed), listed[0]["id"], listed[-1]["id"]) == (3, session_fit["id"], fit_id)


def test_a_finished_session_is_fitted_automatically_during_a_long_job(fit_server):
    slug = fit_server.create_study({"trials": 8})
    (pilot,) = finish_sessions(fit_server, slug, pilot=get_pilot_key(fit_server, slug))
    long_job = submit_fit(
        fit_server,
        uploads=[upload_file(fit_server, build_delay_csv(1000))],
        settings=DELAY_SETTINGS,
    )
    wait_for_fit_stage(fit_server, long_job)
    with suspend_process(wait_for_busy_subprocess(fit_server)) as subprocess:
        (participant,), unfinished = finish_sessions(fit_server, slug), fit_server.join(slug)
        session_fit = wait_for_session_fit(fit_server, participant)
        assert subprocess.nice() > fit_server.list_processes()[0].nice() or subprocess.nice() == 19
        assert fit_server.admin.delete(f"{FITS_PATH}/{long_job}").json()["status"] == "cancelled"
        wait_until(lambda: has_exited(subprocess))
    assert wait_for_fit_status(fit_server, long_job, "cancelled")["files"] == []
    (live,) = fit_server.admin.get(f"{participant.path}/estimates").json()
    (row,) = [row for row in session_fit["rows"] if row["model"] == "hyperbolic"]
    assert row["log_alpha"] == pytest.approx(live["log_alpha"]["mean"], abs=0.02)
    assert len(session_fit["rows"]) > 1
    assert len(json.dumps(session_fit)) < 5000
    for other in (pilot, unfinished):
        assert fit_server.admin.get(f"{other.path}/fit").json()["code"] == "no_fit"
    with fit_server.database.read() as connection:
        assert pilot.id not in connection.scalars(select(session_fits.c.session_id)).all()
    assert fit_server.admin.get(FITS_PATH, params={"study": slug}).json() == []


def test_an_automatic_fit_matches_a_fit_of_the_export(fit_server):
    slug = fit_server.create_study(
        {"name": "a", "kind": "alignment", "trials": 8, "catch_trials": 2, "time_limit_ms": 5000},
        {"name": "b", "cost_type": "risk", "utility": "prelec", "trials": 4, "lapse": 0.1},
        conditions=[{"name": "only"}],
    )
    participant = fit_server.join(slug)
    participant.finish_session(
        lambda trial: None if trial["index"] == 3 else choose_response(trial)
    )
    export = fit_server.admin.get(f"/api/v1/studies/{slug}/exports/trials.csv").content
    expected = fit("choice", Upload("trials.csv", export), hierarchical=False).participants
    rows = wait_for_session_fit(fit_server, participant)["rows"]
    assert {row["phase"] for row in rows} == {"decision1", "decision2"}
    for row, expected_row in zip(rows, expected.to_dicts(), strict=True):
        assert dict.fromkeys(expected_row) | row == pytest.approx(expected_row)


def test_a_running_fit_restarts_without_an_erased_participant(fit_server):
    slug = fit_server.create_study({"trials": 4})
    erased, *kept = finish_sessions(fit_server, slug, 3)
    running, queued = (
        submit_fit(fit_server, study=slug),
        submit_fit(fit_server, study=slug, settings=FAST_SETTINGS),
    )
    wait_for_fit_stage(fit_server, running, stage="Starting")
    erase_session(fit_server, erased)
    assert fetch_fit(fit_server, running)["erasures"] == 1
    for fit_id in (running, queued):
        wait_for_fit_status(fit_server, fit_id)
        assert {row["participant"] for row in download_fit_rows(fit_server, fit_id)} == {
            p.id for p in kept
        }
    assert erased.id.encode() not in dump_fit_tables(fit_server.database)


def test_erasure_removes_the_participant_from_every_fit(fit_server):
    slug = fit_server.create_study({"trials": 4})
    (kept,) = finish_sessions(fit_server, slug)
    earlier = wait_for_fit_status(
        fit_server, submit_fit(fit_server, study=slug, settings=FAST_SETTINGS)
    )
    (erased,) = finish_sessions(fit_server, slug)
    wait_for_session_fit(fit_server, erased)
    exported = download_export(fit_server, slug)
    full_fit = submit_fit(fit_server, study=slug, settings=FAST_SETTINGS)
    dropped = submit_fit(
        fit_server, study=slug, settings=FAST_SETTINGS | {"drop": {"participant": [erased.id]}}
    )
    session_fit = submit_fit(fit_server, session=erased.id, settings=FAST_SETTINGS)
    upload_fit = submit_fit(
        fit_server, uploads=[upload_file(fit_server, exported)], settings=FAST_SETTINGS
    )
    wait_for_fit_status(fit_server, upload_fit)
    copies = [upload_file(fit_server, gzip.compress(exported), "a.csv.gz")]
    copies.append(upload_file(fit_server, exported.decode().encode("utf-16")))
    finish_sessions(fit_server, slug)  # after the snapshots were taken
    assert erased.id.encode() in dump_fit_tables(fit_server.database)

    erase_session(fit_server, erased)

    assert erased.id.encode() not in dump_fit_tables(fit_server.database)
    assert fit_server.admin.get(f"{FITS_PATH}/{session_fit}").status_code == 404
    assert "erased" in wait_for_fit_status(fit_server, upload_fit, "failed")["error"]["message"]
    assert {fit_server.admin.delete(f"{UPLOADS_PATH}/{copy}").status_code for copy in copies} == {
        404
    }
    assert fetch_fit(fit_server, earlier["id"]) == earlier
    assert wait_for_fit_status(fit_server, full_fit)["erasures"] == 1
    assert wait_for_fit_status(fit_server, dropped)["participants"] == 1
    assert download_fit_files(fit_server, full_fit) == download_fit_files(fit_server, earlier["id"])
    assert [row["participant"] for row in download_fit_rows(fit_server, full_fit)] == [kept.id]
    assert erased.id.encode() not in dump_fit_tables(fit_server.database)


def test_withdrawal_removes_the_participant_from_stored_fits_and_reruns(fit_server):
    slug = fit_server.create_study({"trials": 4})
    kept, finished_participant, concurrent = finish_sessions(fit_server, slug, 3)
    (unfinished := fit_server.join(slug)).submit_answer("low")
    fit_id = wait_for_fit_status(
        fit_server, submit_fit(fit_server, study=slug, settings=FAST_SETTINGS)
    )["id"]
    uploaded = upload_file(fit_server, download_export(fit_server, slug))
    # Simulates a withdrawal between the reading and the storing of the snapshot.
    with fit_server.database.write() as connection:
        statement = update(sessions).where(sessions.c.id == concurrent.id)
        connection.execute(statement.values(exclusion="withdrew after finishing"))
    for participant in (finished_participant, unfinished, finished_participant):
        participant.request("POST", "/leave", {"reason": "withdrawn"}).raise_for_status()
    assert wait_for_fit_status(fit_server, fit_id)["erasures"] == 2
    assert [row["participant"] for row in download_fit_rows(fit_server, fit_id)] == [kept.id]
    assert download_fit_files(fit_server, fit_id)[f"{slug}-trials.csv"] == download_export(
        fit_server, slug
    )
    assert fit_server.admin.delete(f"{UPLOADS_PATH}/{uploaded}").is_success


def test_a_multipart_request_recovers_the_generating_parameters(fit_server):
    header, *lines = build_delay_csv(4, 100).split(b"\n")
    halves = [b"\n".join([header, *lines[start : start + 200]]) for start in (0, 200)]
    started = post_files(
        fit_server,
        [("=a.csv", halves[0]), ("é <b>.csv", halves[1])],
        DELAY_SETTINGS | FAST_SETTINGS,
    )
    assert started.headers["Location"] == f"{FITS_PATH}/{started.json()['id']}"
    finished_fit = wait_for_fit_status(fit_server, started.json()["id"])
    assert finished_fit["inputs"] == ["=a.csv", "é <b>.csv"]
    estimates = [
        float(row["log_alpha"]) for row in download_fit_rows(fit_server, finished_fit["id"])
    ]
    assert estimates == pytest.approx([-6, -5, -4, -3], abs=0.3)
    assert fit_server.admin.delete(f"{FITS_PATH}/{finished_fit['id']}").json() == finished_fit
    assert (
        fit_server.admin.get(f"{FITS_PATH}/{finished_fit['id']}/files/other.csv").status_code == 404
    )
    assert (
        fit_server.admin.delete(f"{UPLOADS_PATH}/{finished_fit['uploads'][0]}").status_code == 409
    )
    assert fit_server.admin.delete(f"{FITS_PATH}/{finished_fit['id']}/record").status_code == 204
    assert fit_server.admin.get(f"{FITS_PATH}/{finished_fit['id']}").status_code == 404
    assert halves[0] not in dump_fit_tables(fit_server.database)


@on_sqlite
def test_a_preview_suggests_the_mapping_that_a_failed_fit_lacked(fit_server):
    stored = upload_file(fit_server, build_delay_csv(2).replace(b"choice", b"choices"))
    failed = wait_for_fit_status(
        fit_server, submit_fit(fit_server, uploads=[stored], settings=DELAY_SETTINGS), "failed"
    )
    assert failed["error"]["field"] == "settings.columns.choice"
    assert fit_server.admin.get(f"{FITS_PATH}/{failed['id']}/files/report.html").status_code == 409
    preview = fit_server.admin.post(
        f"{UPLOADS_PATH}/{stored}/preview", json={"kind": "choice"}
    ).json()
    assert (preview["missing"], preview["row_count"]) == (["choice"], 80)
    assert preview["values"]["choices"] == ["high", "low"]
    mapped_settings = DELAY_SETTINGS | {"columns": preview["suggested"]}
    fit_id = submit_fit(fit_server, uploads=[stored], settings=mapped_settings)
    assert wait_for_fit_status(fit_server, fit_id)["participants"] == 2


@on_sqlite
def test_a_report_renders_in_an_opaque_origin(fit_server, browser):
    fit_id = post_files(fit_server, [("a.csv", build_delay_csv(2))]).json()["id"]
    wait_for_fit_status(fit_server, fit_id)
    with browser.new_context(extra_http_headers=dict(fit_server.admin.headers)) as context:
        page = context.new_page()
        page.goto(f"{fit_server.url}{FITS_PATH}/{fit_id}/files/report.html")
        page.wait_for_selector(".plot svg")
        assert page.evaluate("origin") == "null"
        assert page.evaluate("() => { try { document.cookie } catch { return true } }")
        assert page.evaluate("fetch('/healthz').then(() => false, () => true)")


@on_sqlite
def test_a_model_of_another_analysis_is_refused_before_it_is_queued(fit_server):
    response = post_files(
        fit_server, [("a.csv", build_delay_csv(1))], {"models": ["m1"]}, "prediction"
    )
    assert (response.status_code, response.json()["errors"][0]["field"]) == (422, "settings.models")


@on_sqlite
def test_diffusion_predictions_match_the_closed_form_and_simulations(fit_server):
    model = {"weights": {"taste": 0.05}, "bound": 0.1, "items": [{"taste": 1}]}
    (item,) = fit_server.admin.post("/api/v1/diffusion/predictions", json=model).json()["items"]
    p_yes = 1 / (1 + np.exp(-2 * 0.05 * 0.1 / 0.1**2))
    assert item["yes"]["probability"] == pytest.approx(p_yes)
    simulated = fit_server.admin.post(
        "/api/v1/diffusion/simulations", json=model | {"trials": 4000}
    )
    proportion = np.mean([trial["choice"] == "yes" for trial in simulated.json()["trials"]])
    assert proportion == pytest.approx(p_yes, abs=0.03)
    response = fit_server.admin.post(
        "/api/v1/diffusion/predictions", json=model | {"weights": {"taste": 999}}
    )
    assert (response.status_code, response.json()["errors"][0]["field"]) == (422, "weights")
    mapped_paths = " ".join(part.path for part in fit_server.list_processes()[0].memory_maps())
    assert "numpy" in mapped_paths
    assert "llvmlite" not in mapped_paths
    assert "polars" not in mapped_paths


# The shared servers have no worker, so their fits stay queued.


@pytest.mark.parametrize("table", ["trials", "items"])
def test_a_diffusion_fit_reads_the_time_limit_and_scale_from_an_export(server, table):
    items = {"kind": "items", "items": [f"food {i}" for i in range(30)], "scale": 7}
    slug = server.create_study(
        ({"trials": 40} if table == "trials" else items) | {"time_limit_ms": 2500}
    )
    participant, rng = server.join(slug), np.random.default_rng(0)
    while trial := participant.trial:
        seconds = 0.4 + rng.gamma(2, 0.5)
        in_time = seconds < 2.5 or trial["kind"] == "rating"
        participant.submit_answer(
            choose_response(trial) if in_time else None, rt_ms=1000 * min(seconds, 2.5)
        )
    export = server.admin.get(f"/api/v1/studies/{slug}/exports/{table}.csv").content
    stripped = pl.read_csv(export).drop("time_limit_ms", "rating_scale", strict=False)

    def compute_log_likelihoods(content, **settings):
        result = fit("diffusion", Upload("a.csv", content), models="0", **settings)
        return result.participants["log_likelihood"].to_list()

    settings = {"deadline": 2.5} | ({"centre": 4} if table == "items" else {})
    stripped = stripped.write_csv().encode()
    assert compute_log_likelihoods(export) == pytest.approx(
        compute_log_likelihoods(stripped, **settings)
    )
    assert compute_log_likelihoods(export) != pytest.approx(compute_log_likelihoods(stripped))


def test_a_diffusion_fit_takes_the_items_if_the_study_has_them(server):
    items = {"kind": "items", "items": [{"name": f"food {i}"} for i in range(4)], "trials": 4}
    for blocks, table in (([{"trials": 2}], "trials"), ([{"trials": 2}, items], "items")):
        slug = server.create_study(*blocks)
        server.join(slug).submit_answer("low")
        fit_id = submit_fit(server, "diffusion", study=slug)
        assert fetch_fit(server, fit_id)["inputs"] == [f"{slug}-{table}.csv"]
    request = {"kind": "diffusion", "study": slug, "settings": {"cost_type": "delay"}}
    assert server.admin.post(FITS_PATH, json=request).json()["inputs"] == [f"{slug}-trials.csv"]


@pytest.mark.parametrize(
    ("change", "status", "field"),
    [
        ({"kind": "magic"}, 422, "kind"),
        ({"kind": "alignment"}, 422, "kind"),
        ({"setings": {}}, 422, "setings"),
        ({"settings": {"method": "best"}}, 422, "settings.method"),
        ({"settings": {"lapse": 2}}, 422, "settings.lapse"),
        ({"settings": {"metod": "ml"}}, 422, "settings.metod"),
        ({"settings": {"models": ["hyperbolik"]}}, 422, "settings.models"),
        ({"settings": {"cost_type": "risk"}}, 422, "settings.cost_type"),
        ({"settings": {"sheet": "x" * 300_000}}, 413, "body"),
        ({"session": "s1"}, 422, "session"),
        ({"study": None}, 422, "study"),
        ({"study": "nowhere"}, 404, "study"),
        ({"study": None, "session": "nobody"}, 404, "session"),
        ({"study": None, "uploads": ["nothing"]}, 404, "uploads.0"),
    ],
)
def test_an_invalid_request_is_rejected_with_its_field(server, change, status, field):
    slug = server.create_study()
    server.join(slug).submit_answer("low")
    response = server.admin.post(FITS_PATH, json={"kind": "choice", "study": slug} | change)
    assert (response.status_code, response.json()["errors"][0]["field"]) == (status, field)
    assert server.admin.get(FITS_PATH, params={"study": slug}).json() == []


def test_empty_sources_and_invalid_files_are_rejected(server):
    slug, valid_file = server.create_study(), ("a.csv", build_delay_csv(1))
    withdrawn = server.join(slug)
    withdrawn.submit_answer("low")
    withdrawn.request("POST", "/leave", {"reason": "withdrawn"}).raise_for_status()
    for response, field in (
        (server.admin.post(FITS_PATH, json={"kind": "choice", "study": slug}), "study"),
        (server.admin.post(FITS_PATH, json={"kind": "choice", "session": withdrawn.id}), "session"),
        (server.admin.post(FITS_PATH, content=b"{"), "body"),
        (server.admin.post(UPLOADS_PATH, json={}), "files"),
        (post_files(server, [("empty.csv", b"")]), "files"),
        (post_files(server, [("n" * 300, b"a,b")]), "files"),
        (post_files(server, [valid_file], {"seed": -1}), "settings.seed"),
        (post_files(server, [valid_file, valid_file]), "uploads"),
    ):
        assert (response.status_code, response.json()["errors"][0]["field"]) == (422, field)


def test_a_retried_request_starts_one_fit(any_server):
    key, file = {"Idempotency-Key": make_unique_name("key")}, ("a.csv", build_delay_csv(2, seed=1))
    with ThreadPoolExecutor(4) as pool:
        responses = list(pool.map(lambda _: post_files(any_server, [file], headers=key), range(4)))
    assert {response.status_code for response in responses} == {202}
    assert len({response.json()["id"] for response in responses}) == 1
    other = post_files(any_server, [("a.csv", build_delay_csv(3))], headers=key)
    assert (other.status_code, other.json()["code"]) == (409, "key_reused")
    assert post_files(any_server, [file]).json()["id"] != responses[0].json()["id"]


def test_the_queue_length_is_limited(any_server):
    database = Database(any_server.database_url)
    queued_count = len(list_fits(AppContext(Settings(), database), status="queued", limit=200))
    context = AppContext(Settings(queued_fits=queued_count + 2), database)
    request = FitRequest(kind="choice", uploads=[upload_file(any_server, build_delay_csv(1))])

    def submit_fit(key):
        try:
            return start_fit(context, request, "someone", key).id
        except ApiError as refusal:
            return refusal.status

    keys = [make_unique_name("key") for _ in range(6)]
    with ThreadPoolExecutor(6) as pool:
        outcomes = dict(zip(keys, pool.map(submit_fit, keys), strict=True))
    accepted = {key: fit_id for key, fit_id in outcomes.items() if fit_id != 429}
    assert len(accepted) == 2
    assert {key: submit_fit(key) for key in keys} == outcomes
    cancel_fit(context, accepted.popitem()[1])
    assert submit_fit(None) != 429
    database.close()


def test_an_upload_expires_unless_a_fit_uses_it(any_server):
    used, unused = (
        upload_file(any_server, build_delay_csv(1), make_unique_name("file")) for _ in range(2)
    )
    submit_fit(any_server, uploads=[used])
    database = Database(any_server.database_url)
    with database.write() as connection:
        statement = update(files).where(files.c.id.in_([used, unused]))
        connection.execute(statement.values(stored_at=files.c.stored_at - 25 * 3600))
    upload_file(any_server, build_delay_csv(1), make_unique_name("file"))
    with database.read() as connection:
        query = select(parts.c.file_id).where(parts.c.file_id.in_([used, unused]))
        assert connection.scalars(query).all() == [used]
    database.close()


def test_viewers_read_and_experimenters_start_and_cancel(server):
    context = AppContext(Settings(), Database(server.database_url))
    viewer, experimenter = (
        {"Authorization": f"Bearer {issue_token(context, make_unique_name(role), role)}"}
        for role in ("viewer", "experimenter")
    )
    request = {"kind": "choice", "uploads": [upload_file(server, build_delay_csv(1))]}
    path = server.client.post(FITS_PATH, json=request, headers=experimenter).headers["Location"]
    for headers, status in (({}, 401), (viewer, 403)):
        assert server.client.post(FITS_PATH, json=request, headers=headers).status_code == status
        assert server.client.post(UPLOADS_PATH, headers=headers).status_code == status
        assert server.client.delete(path, headers=headers).status_code == status
    assert server.client.get(path).status_code == 401
    assert server.client.get(path, headers=viewer).json()["status"] == "queued"
    assert server.client.delete(path, headers=experimenter).json()["status"] == "cancelled"
    context.database.close()
