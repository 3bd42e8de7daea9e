"""A job gives the same result after a worker crash, a database restart or a full disk."""

from contextlib import ExitStack

import psutil
import pytest

from tests.conftest import DATABASE_KINDS
from tests.support.fit_jobs import (
    DELAY_SETTINGS,
    FITS_PATH,
    Worker,
    build_delay_csv,
    download_fit_file,
    download_fit_files,
    fetch_fit,
    has_exited,
    list_spawned_children,
    submit_fit,
    suspend_process,
    upload_file,
    wait_for_fit,
    wait_for_fit_stage,
    wait_for_fit_status,
)
from tests.support.servers import PostgreSQL, Server, wait_until
from tradeoff.analysis.fitting import fit
from tradeoff.analysis.tables.files import Upload
from tradeoff.server.storage.database import Database
from tradeoff.server.worker.leases import LeaseLostError, claim_fit

TRIALS = build_delay_csv(250, trial_count=20)


@pytest.fixture(scope="module")
def expected_files():
    return fit("choice", Upload("trials.csv", TRIALS), **DELAY_SETTINGS).render_files()


def start_long_fit(server):
    return submit_fit(server, uploads=[upload_file(server, TRIALS)], settings=DELAY_SETTINGS)


@pytest.fixture(scope="module", params=DATABASE_KINDS)
def fit_server(request, tmp_path_factory):
    """A server with no built-in worker, and one separate `tradeoff worker` process."""
    with ExitStack() as stack:
        cluster, url = None, f"sqlite:///{tmp_path_factory.mktemp('jobs') / 'tradeoff.db'}"
        if request.param == "postgresql":
            cluster = stack.enter_context(PostgreSQL())
            url = cluster.create_database()
        server = stack.enter_context(Server(url))
        server.cluster, server.worker = cluster, stack.enter_context(Worker(server)).process
        yield server


def test_another_worker_completes_a_job_after_sigkill(fit_server, expected_files):
    with Worker(fit_server, "--lease", 2) as killed_worker, suspend_process(fit_server.worker):
        fit_id = start_long_fit(fit_server)
        assert wait_for_fit_stage(fit_server, fit_id)["progress"]["total"] == 250
        (subprocess,) = list_spawned_children(killed_worker.process)
        killed_worker.process.kill()
        wait_until(lambda: has_exited(subprocess))
        assert fetch_fit(fit_server, fit_id)["status"] == "running"
    assert download_fit_files(fit_server, fit_id) == expected_files


def test_a_job_continues_after_a_database_restart_or_a_full_disk(fit_server, expected_files):
    fit_id = start_long_fit(fit_server)
    started_at = wait_for_fit_stage(fit_server, fit_id)["started_at"]
    (subprocess,) = list_spawned_children(fit_server.worker)
    with suspend_process(subprocess):
        if fit_server.cluster:
            fit_server.cluster.stop()
        else:
            original_limits = fit_server.worker.rlimit(psutil.RLIMIT_FSIZE)
            fit_server.worker.rlimit(psutil.RLIMIT_FSIZE, (0, original_limits[1]))
    wait_until(
        lambda: subprocess.cpu_percent(0.3) == 0 and subprocess.status() == psutil.STATUS_SLEEPING
    )
    if fit_server.cluster:
        fit_server.cluster.start()
    else:
        assert fetch_fit(fit_server, fit_id)["status"] == "running"
        fit_server.worker.rlimit(psutil.RLIMIT_FSIZE, original_limits)
    assert download_fit_files(fit_server, fit_id) == expected_files
    assert fetch_fit(fit_server, fit_id)["started_at"] == started_at


def test_a_superseded_lease_cannot_write(fit_server):
    database = Database(fit_server.database_url)
    with suspend_process(fit_server.worker):
        fit_id = start_long_fit(fit_server)
        slow = claim_fit(database, "slow", lease_seconds=0.01)
        successor = wait_until(lambda: claim_fit(database, "successor", lease_seconds=60))
    assert slow.fit_id == successor.fit_id == fit_id
    assert claim_fit(database, "third", lease_seconds=60) is None
    with pytest.raises(LeaseLostError):
        slow.mark_failed("too late")
    successor.mark_failed("in time")
    assert wait_for_fit_status(fit_server, fit_id, "failed")["error"]["message"] == "in time"
    database.close()


@pytest.mark.parametrize("fit_server", ["sqlite"], indirect=True)
def test_sigterm_requeues_a_job_and_repeated_crashes_fail_it(fit_server):
    with (
        Worker(fit_server, "--lease", 3600) as terminated_worker,
        suspend_process(fit_server.worker),
    ):
        for subprocess in list_spawned_children(fit_server.worker):
            subprocess.kill()
        fit_id, next_fit_id = start_long_fit(fit_server), start_long_fit(fit_server)
        wait_for_fit(fit_server, fit_id, lambda fit: fit["status"] == "running")
        terminated_worker.process.terminate()
        assert terminated_worker.process.wait(60) == 0
        assert fetch_fit(fit_server, fit_id)["status"] == "queued"
    for _ in range(5):
        (subprocess,) = wait_until(lambda: list_spawned_children(fit_server.worker))
        assert fetch_fit(fit_server, fit_id)["status"] == "running"
        subprocess.kill()
        wait_until(lambda subprocess=subprocess: has_exited(subprocess))
    assert (
        "interrupted 5 times"
        in wait_for_fit_status(fit_server, fit_id, "failed")["error"]["message"]
    )
    wait_for_fit(fit_server, next_fit_id, lambda fit: fit["status"] == "running")
    fit_server.admin.delete(f"{FITS_PATH}/{next_fit_id}")


def test_serve_restarts_a_killed_worker_and_the_fit_keeps_its_snapshot(tmp_path):
    with Server(f"sqlite:///{tmp_path / 'lab.db'}", fit_workers=1) as server:
        (worker,) = wait_until(lambda: list_spawned_children(server.list_processes()[0]))
        slug = server.create_study()
        participant = server.join(slug)
        participant.submit_answer("low")
        expected_snapshot = server.admin.get(f"/api/v1/studies/{slug}/exports/trials.csv").content
        assert sum(process.memory_info().rss for process in server.list_processes()) < 280 * 2**20
        fit_id = submit_fit(server, study=slug, settings=DELAY_SETTINGS)
        wait_for_fit_stage(server, fit_id, "Starting")
        worker.kill()
        participant.submit_answer("high")
        wait_for_fit_status(server, fit_id)
        assert download_fit_file(server, fit_id, f"{slug}-trials.csv") == expected_snapshot
        server_process, *others = server.list_processes()
        server_process.kill()
        wait_until(lambda: all(map(has_exited, others)))
