"""A driver that operates the task page with real key presses, clicks and taps."""

import json
import re
import socket
import sqlite3
from contextlib import ExitStack, closing, contextmanager

from playwright.sync_api import Error

from tests.support.servers import wait_until

DESKTOP = {"viewport": {"width": 800, "height": 640}}
PHONE = {"viewport": {"width": 360, "height": 640}, "is_mobile": True, "has_touch": True}
LANDSCAPE = PHONE | {"viewport": {"width": 640, "height": 300}}
RESPONSE_URL_GLOB = "**/response"
EXTERNAL_URL_PATTERN = re.compile(r"^https?://(?!127\.0\.0\.1[:/])")

# Polls inside the page, since Playwright's waits either need eval or have a long interval.
_AWAIT_SCREEN = """(seconds) => new Promise((resolve, reject) => {
  const deadline = performance.now() + 1000 * seconds;
  (function poll() {
    const node = document.querySelector("[data-screen]");
    const { screen, state = "waiting" } = node?.dataset ?? {};
    if (screen && !["loading", "fixation"].includes(screen) && state === "waiting" && !node.used) {
      const answers = [...node.querySelectorAll("[data-answer]")];
      return resolve({
        ...node.dataset,
        text: node.innerText,
        answers: answers.map((answer) => answer.dataset.answer),
        labels: answers.map((answer) => answer.innerText.split(/\\n+/)),
      });
    }
    if (performance.now() > deadline) return reject(new Error(document.body.innerText));
    setTimeout(poll, 4);
  })();
})"""


def choose_button_index(screen):
    """Return a button index that varies deterministically with the trial index."""
    number = int(screen["index"]) if screen["index"].isdigit() else 0
    return number * 7 % 11 % len(screen["answers"])


class TaskDriver:
    """Drives one tab. `sent_answers` maps each trial's index to the answer that it entered."""

    def __init__(self, page):
        self.page, self.context, self.has_touch = page, page.context, False
        self.external_requests, self.errors, self.sent_answers = [], [], {}
        self.correct_answers = set(DEFAULT_CHECK_ANSWERS)
        self.console_messages, self._cleanup = [], ExitStack()
        self._add_listener("pageerror", lambda error: self.errors.append(str(error)))
        self._add_listener("console", self._record_console_message)

    def _add_listener(self, event, listener):
        self.page.on(event, listener)
        self._cleanup.callback(self.page.remove_listener, event, listener)

    def add_init_script(self, script):
        self._cleanup.enter_context(self.page.add_init_script(script))

    def reset_tab(self):
        """Remove listeners, scripts and routes, so that another test can reuse the tab."""
        self._cleanup.close()
        self.page.goto("about:blank")
        self.page.unroute_all(behavior="ignoreErrors")
        self.context.set_offline(False)

    def stub_external_requests(self):
        """Fulfill later requests to other hosts with a stub, and record them in
        `external_requests`."""

        def fulfill_with_stub(route):
            self.external_requests.append(route.request)
            route.fulfill(content_type="text/html", body="<title>External</title>")

        self.page.route(EXTERNAL_URL_PATTERN, fulfill_with_stub)

    def intercept_responses(self):
        """Return a queue of route handlers, each of which handles one response request.

        Call it before the page loads, since a route that is added later may miss a request.
        """
        handlers = []
        self.page.route(
            RESPONSE_URL_GLOB,
            lambda route: handlers.pop(0)(route) if handlers else route.continue_(),
        )
        return handlers

    def go_offline(self):
        self.context.set_offline(True)
        wait_until(lambda: self.page.evaluate("fetch('/healthz').then(() => false, () => true)"))

    def _record_console_message(self, message):
        self.console_messages.append(message.text)
        if "Content Security Policy" in message.text:
            self.errors.append(message.text)

    def open_url(self, url):
        self.page.goto(url)
        return self.wait_for_screen()

    def reload_page(self):
        self.page.reload()
        return self.wait_for_screen()

    def wait_for_screen(self, timeout_seconds=30):
        """Return the next screen that waits for input."""
        while True:
            try:
                return self.page.evaluate(_AWAIT_SCREEN, timeout_seconds)
            except Error as error:
                if "context was destroyed" not in str(error):
                    raise

    def press_button(self, action):
        """Press the button with this `data-action`, and return the next screen."""
        button = self.page.locator(f"[data-action={action}]")
        self.page.evaluate("document.querySelector('[data-screen]').used = true")
        button.tap() if self.has_touch else button.click()
        return self.wait_for_screen()

    def press_and_confirm(self, action):
        """Press a button, confirm its dialog, and return the next screen."""
        self.page.locator(f"[data-action={action}]").click()
        return self.press_button(f"{action}_confirm")

    def get_exit_url(self):
        """Return the link back to the recruiter, without following it."""
        links = self.page.locator("[data-action=leave]")
        return links.get_attribute("href") if links.count() else None

    def submit_answer(self, screen, button_index=None):
        button_index = choose_button_index(screen) if button_index is None else button_index
        self.sent_answers[screen["index"]] = screen["answers"][button_index]
        if self.has_touch:
            self.page.locator("[data-answer]").nth(button_index).tap()
        elif screen["kind"] == "rating":
            self.page.keyboard.press(str(button_index + 1))
        else:
            self.page.keyboard.press(["ArrowLeft", "ArrowRight"][button_index])

    def send_taps(self, tap_count):
        box = self.has_touch and self.page.locator(".pad").bounding_box()
        for _ in range(tap_count):
            if self.has_touch:
                self.page.touchscreen.tap(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
            else:
                self.page.keyboard.press("Space")
        self.page.locator("[data-state=waiting] .pad").wait_for(state="detached")

    def answer_comprehension_check(self, is_correct=True):
        for question in self.page.locator("fieldset").all():
            labels = question.locator("label").all()
            next(
                x for x in labels if (x.inner_text() in self.correct_answers) == is_correct
            ).click()
        return self.press_button("go_on")

    def complete_screen(self, screen):
        """Complete `screen` as a cooperative participant, and return the next screen."""
        match screen["screen"]:
            case "trial":
                self.submit_answer(screen)
            case "tapping":
                match = re.search(r"Make (\d+) tap", screen["text"])
                self.send_taps(int(match[1]) if match else 4)
            case "check":
                return self.answer_comprehension_check()
            case "consent":
                return self.press_button("agree")
            case "instructions" | "attribute" | "break" | "ready" | "practice-over":
                # Not Enter, whose presses in quick succession count as one.
                return self.press_button(
                    "start" if screen["screen"] == "practice-over" else "go_on"
                )
            case _:
                raise AssertionError(f"unexpected screen: {screen['text']}")
        return self.wait_for_screen()

    def advance_to(self, name="ending", index=None, on_screen=lambda screen: None):
        """Complete screens until the one called `name`, or the trial with `index`."""
        screen = self.wait_for_screen()
        while True:
            on_screen(screen)
            if screen["screen"] == name if index is None else screen.get("index") == str(index):
                return screen
            screen = self.complete_screen(screen)


DEFAULT_CHECK_ANSWERS = (
    *("It comes later", "I get nothing", "More effort", "Rate each item"),
    "The one I think the other person chose",
)


@contextmanager
def open_isolated_context(browser, **options):
    """Yield a browser context that cannot reach other hosts: their proxy is a local port that
    refuses connections."""
    with socket.socket() as unlistening_socket:
        unlistening_socket.bind(("127.0.0.1", 0))
        proxy = {
            "server": f"127.0.0.1:{unlistening_socket.getsockname()[1]}",
            "bypass": "127.0.0.1",
        }
        with browser.new_context(proxy=proxy, **options) as context:
            yield context


@contextmanager
def open_driver(browser, device=DESKTOP, **options):
    """Yield a `TaskDriver` in a new browser context."""
    with open_isolated_context(browser, **device, **options) as context:
        driver = TaskDriver(context.new_page())
        driver.has_touch = "has_touch" in device
        yield driver


def read_session_rows(server, table, session_id):
    """Read a session's `trials` or `events` rows from the SQLite file, oldest first."""
    order = {"trials": "number", "events": "at"}[table]
    with closing(sqlite3.connect(server.database_url.removeprefix("sqlite:///"))) as database:
        database.row_factory = sqlite3.Row
        query = f"SELECT * FROM {table} WHERE session_id = ? ORDER BY {order}"
        rows = [dict(row) for row in database.execute(query, [session_id])]
    return [row | json.loads(row["data"]) for row in rows] if table == "events" else rows


def execute_sql(server, statement, *parameters):
    path = server.database_url.removeprefix("sqlite:///")
    with closing(sqlite3.connect(path)) as database, database:
        return database.execute(statement, parameters).fetchall()


def list_sessions(server, slug, **query):
    return server.admin.get(f"/api/v1/studies/{slug}/sessions", params=query).json()


def get_only_session(server, slug):
    (session,) = list_sessions(server, slug)
    return session


def read_trials(server, slug):
    return read_session_rows(server, "trials", get_only_session(server, slug)["id"])


def read_events(server, slug, kind):
    events = read_session_rows(server, "events", get_only_session(server, slug)["id"])
    return [event for event in events if event["kind"] == kind]
