"""A form that is submitted twice takes effect once: on reload, double click or concurrent
requests."""

import asyncio
import re
import secrets
from concurrent.futures import ThreadPoolExecutor
from importlib.resources import files

import httpx
import pytest
from fastapi.routing import iter_route_contexts
from playwright.sync_api import expect
from sqlalchemy import select, update
from sqlalchemy.exc import OperationalError

from tests.support.dashboard import (
    PASSWORD,
    FormParser,
    MemberClient,
    click_and_wait,
    invite_member,
    open_checked_page,
    open_signed_in_page,
    open_write_transaction,
    read_audit_log,
)
from tests.support.servers import Server, make_unique_name
from tradeoff.server.app import create_app
from tradeoff.server.dashboard import submissions
from tradeoff.server.dashboard.form_results import form_results
from tradeoff.server.settings import Settings

CSV = "participant,reward_low,cost_low,reward_high,cost_high,choice\np,20,0,100,30,low\n"


def double_click(page, name):
    """Click again after the server has handled the first request, but before its response
    arrives."""
    button = page.get_by_role("button", name=name, exact=True).first
    first_requests = []

    def intercept_first_post(route):
        if route.request.method == "POST" and not first_requests:
            first_requests.append(route.fetch(max_redirects=0))
            route.fulfill(status=204)
        else:
            route.fallback()

    page.route("**/admin/**", intercept_first_post)
    with page.expect_response(lambda response: response.status == 204):
        button.click()
    page.unroute("**/admin/**")
    click_and_wait(page, name)
    assert page.get_by_role("alert").all_inner_texts() == []


def get_latest_log_id(server):
    return server.admin.get("/api/v1/log").json()[0]["id"]


def read_results(server):
    with open_write_transaction(server) as connection:
        return connection.execute(select(form_results)).all()


@pytest.fixture(scope="module")
def post_routes(tmp_path_factory):
    app = create_app(Settings(database_url=f"sqlite:///{tmp_path_factory.mktemp('app')}/a.db"))
    routes = iter_route_contexts(app.routes)
    return [
        route for route in routes if "POST" in route.methods and route.path.startswith("/admin")
    ]


@pytest.fixture
def client(server):
    with httpx.Client(base_url=server.url, timeout=60) as client:
        yield client


def test_every_post_route_has_the_idempotent_route_class(post_routes):
    assert len(post_routes) > 20
    assert [
        route.path for route in post_routes if not isinstance(route.route, submissions.FormRoute)
    ] == []


def test_every_form_that_posts_has_a_submission_id():
    for template in files("tradeoff.server.dashboard").joinpath("templates").iterdir():
        for form in re.findall(r'<form method="post".*?</form>', template.read_text(), re.DOTALL):
            assert "render_csrf_fields(" in form, template.name


def test_every_post_route_redirects_after_acting_and_acts_once(server, client, post_routes):
    """Each route gets newly created resources, and the union of all forms' fields."""
    owner, redirected_paths = MemberClient(server, "owner"), []
    for route in sorted(post_routes, key=lambda route: route.path == "/admin/logout"):
        slug, (name, link) = server.create_study({"trials": 1}), invite_member(server, "viewer")
        participant = server.join(slug)
        participant.finish_session()
        server.admin.post("/api/v1/tokens", json={"name": name, "role": "viewer"})
        accounts = server.admin.get("/api/v1/accounts").json()
        ids = {
            "sessions": participant.id,
            "accounts": next(account["id"] for account in accounts if account["name"] == name),
            "tokens": server.admin.get("/api/v1/tokens").json()[0]["id"],
        }
        if route.path.startswith("/admin/fits/"):
            fit = server.admin.post("/api/v1/fits", json={"kind": "choice", "study": slug})
            ids["fits"] = fit.json()["id"]
        values = {"slug": slug, "template": "delay", "key": link.rpartition("/")[2]}
        values["id"] = ids.get(route.path.split("/")[2])
        path = re.sub(
            r"{(\w+)}",
            lambda match, parameters=values: str(parameters.get(match[1]) or 1),
            route.path,
        )
        fields = FormParser(owner.get(f"/admin/studies/{slug}/file").text).values
        fields |= {"name": make_unique_name("new"), "role": "viewer", "purpose": "x", "reason": "x"}
        fields |= {"password": PASSWORD, "again": PASSWORD, "status": "paused", "kind": "choice"}
        fields |= {"participant": participant.id, "confirm": participant.id}
        if not path.endswith(("/edit", "/file")):
            fields |= {
                "slug": make_unique_name("new"),
                "text": fields["text"].replace(slug, make_unique_name("new")),
            }
        upload = {"files": ("data.csv", CSV)} if path.endswith("uploads") else None
        headers = {"Cookie": f"tradeoff={owner.cookies['tradeoff']}"}
        request = {"data": fields, "files": upload, "headers": headers}

        first = client.post(path, **request)
        log_id = get_latest_log_id(server)
        second = client.post(path, **request)
        assert first.status_code == 303 or 400 <= first.status_code < 500, route.path
        assert second.status_code == first.status_code, route.path
        assert second.headers.get("location") == first.headers.get("location"), route.path
        assert get_latest_log_id(server) == log_id, route.path
        if first.status_code == 303:
            redirected_paths.append(route.path)
    assert len(redirected_paths) >= 20, redirected_paths


def test_reloading_the_page_with_a_resume_link_does_not_reissue_it(server, owner_page):
    participant = server.join(server.create_study())
    owner_page.goto(f"/admin/sessions/{participant.id}")
    click_and_wait(owner_page, "Make a resume link")
    link = owner_page.locator("#resume-link").input_value()
    owner_page.reload()
    expect(owner_page.locator("#resume-link")).to_have_value(link)
    participant.headers = {"Authorization": f"Bearer {link.rpartition('.')[2]}"}
    assert participant.request("GET").status_code == 200


def test_a_password_link_survives_a_double_click_and_a_reload(server, owner_page):
    owner_page.goto("/admin/team")
    owner_page.get_by_label("Name or email address").fill(make_unique_name("new"))
    double_click(owner_page, "Add account")
    link = owner_page.locator("#new-link").input_value()
    owner_page.reload()
    expect(owner_page.locator("#new-link")).to_have_value(link)
    assert server.client.get(link).status_code == 200


def test_a_double_click_and_a_reload_issue_one_token(server, owner_page):
    owner_page.goto("/admin/team")
    owner_page.get_by_label("What it is for").fill(purpose := make_unique_name("script"))
    double_click(owner_page, "Issue token")
    owner_page.reload()
    bearer = {"Authorization": f"Bearer {owner_page.locator('#new-token').input_value()}"}
    assert server.client.get("/api/v1/studies", headers=bearer).status_code == 200
    assert len(read_audit_log(server, purpose)) == 1


@pytest.mark.parametrize(
    ("path", "field", "button"),
    [
        ("/new-study/delay", "Short name", "Create draft"),
        ("/studies/{slug}/edit", "Title", "Save"),
        ("/studies/{slug}/design", "The copy's short name", "Clone"),
    ],
)
def test_a_double_click_reports_success(server, owner_page, path, field, button):
    owner_page.goto("/admin" + path.format(slug=server.create_study()))
    owner_page.get_by_label(field).fill(make_unique_name("typed"))
    log_id = get_latest_log_id(server)
    double_click(owner_page, button)
    expect(owner_page.locator(".banner.good")).to_be_visible()
    assert get_latest_log_id(server) == log_id + 1


def test_a_double_click_sets_a_password_and_signs_in(browser, server):
    name, link = invite_member(server, "viewer")
    with open_checked_page(browser, server) as page:
        page.goto(link)
        for label in ("Password", "Password again"):
            page.get_by_label(label, exact=True).fill(PASSWORD)
        double_click(page, "Save and sign in")
        expect(page.locator(".who")).to_contain_text(name)


def test_a_double_click_changes_a_password(browser, server):
    with open_signed_in_page(browser, server, MemberClient(server, "viewer")) as page:
        page.goto("/admin/account")
        page.get_by_label("Current password").fill(PASSWORD)
        for label in ("New password", "New password again"):
            page.get_by_label(label, exact=True).fill("another long phrase")
        double_click(page, "Change password")
        expect(page.get_by_text("Your password is changed")).to_be_visible()


def test_concurrent_duplicates_on_two_servers_issue_one_token(any_server):
    owner, purpose = MemberClient(any_server, "owner"), make_unique_name("script")
    fields = {"submission": secrets.token_hex(), "purpose": purpose, "role": "viewer"}
    with Server(any_server.database_url) as second_server, ThreadPoolExecutor(8) as pool:
        urls = [f"{server.url}/admin/tokens" for server in (any_server, second_server)] * 4
        responses = list(pool.map(lambda url: owner.post_form(url, fields), urls))
        (location,) = {response.headers["location"] for response in responses}
        assert 'value="tradeoff_' in owner.get(second_server.url + location).text
    assert len(read_audit_log(any_server, purpose)) == 1


def test_an_edited_form_is_not_a_duplicate(server, members):
    fields = {"submission": secrets.token_hex(), "role": "viewer"}
    for purpose in (make_unique_name("script"), make_unique_name("script")):
        members["owner"].post_form("/admin/tokens", fields | {"purpose": purpose})
        assert len(read_audit_log(server, purpose)) == 1


def test_a_form_that_was_interrupted_after_acting_is_kept_and_not_rerun(
    server, members, monkeypatch
):
    """The application runs in this process, so that the database can fail at one exact step."""

    def fail_to_store(*_):
        raise OperationalError("INSERT", {}, OSError("disk full"))

    monkeypatch.setattr(submissions, "_store_redirect", fail_to_store)
    monkeypatch.setattr(submissions, "_DUPLICATE_TIMEOUT_SECONDS", 0)
    app = create_app(Settings(database_url=server.database_url))
    client = httpx.AsyncClient(transport=httpx.ASGITransport(app), cookies=members["owner"].cookies)
    fields = {"csrf": members["owner"].csrf, "submission": secrets.token_hex()}
    fields |= {"purpose": (purpose := make_unique_name("script")), "role": "viewer"}
    for expected_status in (503, 409):
        request = client.post(f"{server.url}/admin/tokens", data=fields)
        # Playwright keeps an event loop running in the main thread.
        with ThreadPoolExecutor(1) as pool:
            response = pool.submit(asyncio.run, request).result()
        fields = FormParser(response.text).values
        assert (response.status_code, fields["purpose"]) == (expected_status, purpose)
    app.state.context.database.close()
    assert len(read_audit_log(server, purpose)) == 1


def issue_token(member):
    fields = {"submission": secrets.token_hex(), "purpose": "x", "role": "viewer"}
    location = member.post_form("/admin/tokens", fields).headers["location"]
    return location, re.search(r'value="(tradeoff_[\w-]+)"', member.get(location).text)[1]


def test_a_secret_is_in_neither_the_database_nor_the_url(server, members):
    location, token = issue_token(members["owner"])
    assert token not in location + str(read_results(server))


def test_a_secret_is_not_shown_to_another_login(server, members):
    location, token = issue_token(members["owner"])
    assert token not in MemberClient(server, "owner").get(location).text


def test_a_secret_is_not_shown_after_ten_minutes(server, members):
    location, token = issue_token(members["owner"])
    with open_write_transaction(server) as connection:
        connection.execute(update(form_results).values(expires_at=form_results.c.expires_at - 601))
    assert token not in members["owner"].get(location).text


def test_erasure_deletes_the_results_of_a_participants_forms(any_server):
    participant, fields = (
        any_server.join(any_server.create_study()),
        {"submission": secrets.token_hex()},
    )
    row_count = len(read_results(any_server))
    any_server.admin.post(f"/admin/sessions/{participant.id}/resume-link", data=fields)
    assert participant.id in str(read_results(any_server))
    any_server.admin.delete(participant.path).raise_for_status()
    assert len(read_results(any_server)) <= row_count
