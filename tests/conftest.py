import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import pytest
from hypothesis import settings

from tests.support import scheduling
from tests.support.servers import (
    PostgreSQL,
    Server,
    find_chromium,
    find_postgresql_directory,
    make_unique_name,
)

settings.register_profile("tradeoff", derandomize=True, deadline=None, database=None)
settings.load_profile("tradeoff")

DATABASE_KINDS = ["sqlite", "postgresql"]


def pytest_configure():
    """Make child processes import tests/support/site/sitecustomize.py."""
    search_path = [str(scheduling.TESTS_DIRECTORY / "support" / "site"), os.getenv("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, search_path))


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(items):
    """Add markers before `-m` selects by them, then sort the selected tests."""
    for item in items:
        scheduling.add_markers(item)
    yield
    scheduling.sort_longest_files_first(items)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"Skipped tests fail in CI: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def postgresql():
    if not find_postgresql_directory():
        pytest.skip("PostgreSQL is not installed")
    with PostgreSQL() as cluster:
        yield cluster


def _create_database(request, kind, tmp_path_factory):
    if kind == "sqlite":
        return f"sqlite:///{tmp_path_factory.mktemp(make_unique_name('db')) / 'tradeoff.db'}"
    return request.getfixturevalue("postgresql").create_database()


@pytest.fixture(params=DATABASE_KINDS)
def database_url(request, tmp_path_factory):
    """An empty database of each kind."""
    return _create_database(request, request.param, tmp_path_factory)


@pytest.fixture(scope="session")
def server(request, tmp_path_factory):
    """One server on SQLite that tests share. Each test creates separate studies."""
    with Server(_create_database(request, "sqlite", tmp_path_factory)) as shared_server:
        yield shared_server


@pytest.fixture(scope="session")
def server_on_postgresql(request, tmp_path_factory):
    with Server(_create_database(request, "postgresql", tmp_path_factory)) as shared_server:
        yield shared_server


@pytest.fixture(params=DATABASE_KINDS)
def any_server(request):
    """The shared server of each kind of database."""
    return request.getfixturevalue(
        "server" if request.param == "sqlite" else "server_on_postgresql"
    )


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import sync_playwright

    if not (executable := find_chromium()):
        pytest.skip("Chromium is not on PATH")
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=executable, args=["--disable-quic"])
        yield chromium
        chromium.close()
