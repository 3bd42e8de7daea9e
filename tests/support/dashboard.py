"""Dashboard clients for tests, over plain HTTP or in a browser."""

import csv
import io
import re
from contextlib import contextmanager
from html.parser import HTMLParser

import httpx

from tests.support.servers import make_unique_name
from tradeoff.server.storage.database import Database

PASSWORD = "correct horse battery"
BONUS = {"rate": 0.05, "cap": 5, "trials": 1}
OFFER = {"reward_low": 25, "cost_low": 0, "reward_high": 100, "cost_high": 30}
ITEMS = {"kind": "items", "items": ["Apple", "Pear", "Cake"], "trials": 2}


def invite_member(server, role, name=None):
    name = name or make_unique_name(role)
    response = server.admin.post("/api/v1/accounts", json={"name": name, "role": role})
    return name, response.raise_for_status().json()["url"]


class MemberClient(httpx.Client):
    """An HTTP client with a new account's login cookie and CSRF token."""

    def __init__(self, server, role):
        super().__init__(base_url=server.url, timeout=60)
        self.name, link = invite_member(server, role)
        assert self.post(link, data={"password": PASSWORD, "again": PASSWORD}).status_code == 303
        self.csrf = re.search(r'name="csrf" value="(\w+)"', self.get("/admin/account").text)[1]
        accounts = server.admin.get("/api/v1/accounts").json()
        (self.id,) = (account["id"] for account in accounts if account["name"] == self.name)

    def post_form(self, path, fields=None, files=None):
        return self.post(path, data={"csrf": self.csrf, **(fields or {})}, files=files)


class FormParser(HTMLParser):
    """Collects the values that a browser would submit from a page with one form, besides the
    sign-out form."""

    def __init__(self, html):
        super().__init__()
        self.values, self.invalid, self._open_field = {}, [], None
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        attribute_values = dict(attributes)
        if "aria-invalid" in attribute_values:
            self.invalid.append(attribute_values["name"])
        if (
            tag == "input"
            and "name" in attribute_values
            and attribute_values.get("type") != "checkbox"
        ):
            self.values[attribute_values["name"]] = attribute_values.get("value", "")
        elif tag in ("select", "textarea"):
            self._open_field = tag, attribute_values["name"]
        elif tag == "option" and (
            "selected" in attribute_values or self._open_field[1] not in self.values
        ):
            self.values[self._open_field[1]] = attribute_values["value"]

    def handle_data(self, data):
        if self._open_field and self._open_field[0] == "textarea":
            self.values[self._open_field[1]] = data.removeprefix("\n").replace("\n", "\r\n")

    def handle_endtag(self, tag):
        if tag in ("select", "textarea"):
            self._open_field = None


class BonusStudy:
    """A one-trial study with a bonus: `low` pays 1.25 immediately, `high` 5.00 in 30 days."""

    def __init__(self, server, currency="GBP", **bonus):
        self.server, bonus = server, BONUS | bonus
        self.slug = server.create_study(
            {"offers": [OFFER], "trials": 1}, bonus=bonus, currency=currency
        )
        self.path = f"/api/v1/studies/{self.slug}/bonuses"

    def earn_bonus(self, name, choice="low", source="prolific", **join_fields):
        participant = self.server.join(self.slug, name, source=source, **join_fields)
        participant.submit_answer(choice)
        return participant

    def fetch_ledger(self):
        return self.server.admin.get(self.path).json()

    def create_batch(self, due, **fields):
        request = due | {"prolific_currency": "GBP"} | fields
        return self.server.admin.post(f"{self.path}/batches", json=request)

    def fetch_batch_file(self, batch):
        return self.server.admin.get(f"{self.path}/batches/{batch['id']}/file")


def parse_csv_response(response, separator=","):
    text = io.StringIO(response.raise_for_status().text)
    return list(csv.DictReader(text, delimiter=separator))


def read_audit_log(server, search):
    """Return the matching entries as (actor, action, detail), oldest first."""
    entries = server.admin.get("/api/v1/log", params={"search": search}).json()
    return [(entry["actor"], entry["action"], entry["detail"]) for entry in reversed(entries)]


@contextmanager
def open_write_transaction(server):
    """Yield a connection to the server's database, such as to backdate timestamps."""
    database = Database(server.database_url)
    with database.write() as connection:
        yield connection
    database.close()


@contextmanager
def open_checked_page(browser, server, **options):
    """Yield a page that fails the test on a third-party request, a content security policy
    violation or an uncaught exception."""
    context, violations = browser.new_context(base_url=server.url, **options), []
    context.set_default_timeout(60_000)
    allowed_prefixes = (server.url + "/", "data:", "blob:")
    context.on("request", lambda r: r.url.startswith(allowed_prefixes) or violations.append(r.url))
    context.on("weberror", lambda error: violations.append(error.error))
    context.on("console", lambda m: "Security Policy" in m.text and violations.append(m.text))
    try:
        yield context.new_page()
    finally:
        context.close()
    assert violations == []


@contextmanager
def open_signed_in_page(browser, server, member, **options):
    """Yield an `open_checked_page` with the member's login cookie."""
    with open_checked_page(browser, server, **options) as page:
        cookie = {"name": "tradeoff", "value": member.cookies["tradeoff"], "url": server.url}
        page.context.add_cookies([cookie])
        yield page


def click_and_wait(page, name):
    """Click a form's button, and wait for the page that follows."""
    with page.expect_navigation():
        page.get_by_role("button", name=name, exact=True).first.click()
