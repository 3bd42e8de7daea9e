import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from tests.support.servers import Server
from tests.support.task_page import DESKTOP, TaskDriver, open_driver, open_isolated_context


@pytest.fixture(scope="session")
def shared_tab(browser):
    """One tab for all tests, since a new one takes a second. Each test creates its studies."""
    with open_isolated_context(browser, **DESKTOP) as context:
        yield context.new_page()


@pytest.fixture
def driver(shared_tab):
    """A `TaskDriver` that fails the test on a page error or content security policy violation."""
    task_driver = TaskDriver(shared_tab)
    yield task_driver
    task_driver.reset_tab()
    for other_tab in shared_tab.context.pages[1:]:
        other_tab.close()
    assert task_driver.errors == []


@pytest.fixture
def driver_with_clock(browser):
    """A `TaskDriver` whose page clock can be advanced."""
    with open_driver(browser) as task_driver:
        task_driver.page.clock.install()
        yield task_driver
    assert task_driver.errors == []


class _SilentFileHandler(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@pytest.fixture(scope="session")
def lab_site(tmp_path_factory):
    """A static web server on a second origin, which represents a lab's website."""
    directory = tmp_path_factory.mktemp("site")
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(_SilentFileHandler, directory=directory)
    ) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        yield SimpleNamespace(directory=directory, url=f"http://127.0.0.1:{site.server_port}")
        site.shutdown()


@pytest.fixture(scope="session")
def demo_server(tmp_path_factory, lab_site):
    """`serve --demo` with CORS enabled for `lab_site`. A test may restart it."""
    database = tmp_path_factory.mktemp("demo") / "tradeoff.db"
    with Server(f"sqlite:///{database}", "--demo", cors_origins=lab_site.url) as server:
        yield server
