"""Accounts, logins, and the audit log."""

import re
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from sqlalchemy import select, update

from tests.support.dashboard import (
    PASSWORD,
    MemberClient,
    invite_member,
    open_write_transaction,
    read_audit_log,
)
from tests.support.servers import Server, make_unique_name
from tradeoff.server.access.tables import accounts, invitations, login_attempts, logins

NEW_PASSWORD = {"password": "another long phrase", "again": "another long phrase"}


def sign_in(server, name, password=PASSWORD, query="", **options):
    fields = {"name": name, "password": password}
    return httpx.post(f"{server.url}/admin/login{query}", data=fields, timeout=60, **options)


def test_the_setup_link_creates_one_owner_who_cannot_be_removed(tmp_path):
    with Server(f"sqlite:///{tmp_path}/a.db") as server:
        link = re.search(r"Create your account: (\S+)", server.read_log())[1]
        short_password = {"name": "Ada", "password": "short", "again": "short"}
        assert server.client.post(link, data=short_password).status_code == 422

        def accept_invitation(name):
            return httpx.post(link, data={"name": name, **NEW_PASSWORD}, timeout=60).status_code

        with ThreadPoolExecutor() as pool:
            assert sorted(pool.map(accept_invitation, ["Ada", "Bo", "Cy"])) == [303, 410, 410]
        (owner,) = server.admin.get("/api/v1/accounts").json()
        path = f"/api/v1/accounts/{owner['id']}"
        assert server.admin.delete(path).json()["code"] == "last_owner"
        assert server.admin.put(f"{path}/role", json={"role": "viewer"}).status_code == 409
        with open_write_transaction(server) as connection:
            assert connection.scalar(select(accounts.c.password_hash)).startswith("$argon2id$")


def test_a_login_cookie_is_http_only_and_secure_behind_https(server, members):
    name = members["viewer"].name
    http_cookie = sign_in(server, f" {name.upper()} ").headers["set-cookie"]
    assert "HttpOnly" in http_cookie
    assert "SameSite=lax" in http_cookie
    https_cookie = sign_in(server, name, headers={"X-Forwarded-Proto": "https"}).headers[
        "set-cookie"
    ]
    assert https_cookie.startswith("__Host-")
    assert "Secure" in https_cookie


def test_signing_in_rejects_external_redirects_and_cross_site_requests(server, members):
    name = members["viewer"].name
    for next_path, expected_path in (
        ("/admin/fits", "/admin/fits"),
        ("//elsewhere.example", "/admin"),
    ):
        assert (
            sign_in(server, name, query=f"?next={next_path}").headers["location"] == expected_path
        )
    assert sign_in(server, name, headers={"Sec-Fetch-Site": "cross-site"}).status_code == 403


def test_failed_logins_are_rate_limited_whether_or_not_the_name_exists(any_server):
    name = MemberClient(any_server, "viewer").name
    for login_name in (name, make_unique_name("nobody")):
        assert sign_in(any_server, login_name, "guess").status_code == 403
        with open_write_transaction(any_server) as connection:
            connection.execute(update(login_attempts).values(count=7))
        assert sign_in(any_server, login_name, "guess").status_code == 403
        assert sign_in(any_server, login_name).status_code == 429
    with open_write_transaction(any_server) as connection:
        connection.execute(update(login_attempts).values(first_at=login_attempts.c.first_at - 901))
    assert sign_in(any_server, name).status_code == 303


@pytest.mark.parametrize("cause", ["sign out", "expiry", "removal", "password link", "password"])
def test_a_copied_cookie_is_invalid_after_its_login_ends(server, cause):
    member = MemberClient(server, "viewer")
    copied_cookie = {"Cookie": f"tradeoff={member.cookies['tradeoff']}"}
    assert server.client.get("/admin", headers=copied_cookie).status_code == 200
    account_path = f"/api/v1/accounts/{member.id}"
    if cause == "sign out":
        member.post_form("/admin/logout")
    elif cause == "expiry":
        with open_write_transaction(server) as connection:
            statement = update(logins).where(logins.c.account_id == member.id)
            connection.execute(statement.values(expires_at=logins.c.expires_at - 16 * 3600))
    elif cause == "removal":
        server.admin.delete(account_path)
    elif cause == "password link":
        member.post(
            server.admin.post(f"{account_path}/password-link").json()["url"], data=NEW_PASSWORD
        )
    else:
        assert (
            member.post_form("/admin/account", {"current": "x", **NEW_PASSWORD}).status_code == 403
        )
        member.post_form("/admin/account", {"current": PASSWORD, **NEW_PASSWORD})
        assert member.get("/admin").status_code == 200
    assert server.client.get("/admin", headers=copied_cookie).status_code == 303


def test_a_role_change_takes_effect_immediately(any_server):
    member = MemberClient(any_server, "experimenter")
    assert member.get("/admin/new-study").status_code == 200
    any_server.admin.put(f"/api/v1/accounts/{member.id}/role", json={"role": "viewer"})
    assert member.get("/admin/new-study").status_code == 403


def test_a_password_link_expires(server):
    _, link = invite_member(server, "viewer")
    assert server.client.get(link).status_code == 200
    with open_write_transaction(server) as connection:
        backdated_expiry = invitations.c.expires_at - 3 * 86_400
        connection.execute(update(invitations).values(expires_at=backdated_expiry))
    assert server.client.post(link, data=NEW_PASSWORD).status_code == 410


def test_pages_allow_no_inline_script_no_framing_and_no_caching(server, members):
    for response in (server.client.get("/admin/login"), members["viewer"].get("/admin/nothing")):
        policy = response.headers["content-security-policy"]
        assert "default-src 'none'" in policy
        assert "frame-ancestors 'none'" in policy
        assert "unsafe" not in policy
        assert response.headers["cache-control"] == "no-store"
        assert response.headers["content-type"].startswith("text/html")


def test_the_audit_log_records_changes_and_exports_by_dashboard_and_api(server, experimenter):
    slug = server.create_study()
    server.join(slug, "recruiters-own-id").finish_session()
    experimenter.post_form(f"/admin/studies/{slug}/status", {"status": "paused"})
    experimenter.post_form(f"/admin/studies/{slug}/status", {"status": "nonsense"})
    experimenter.post_form(f"/admin/studies/{slug}/lookup", {"participant": "recruiters-own-id"})
    experimenter.get(f"/admin/studies/{slug}")
    experimenter.get(f"/api/v1/studies/{slug}/exports/trials.csv")
    server.admin.get(f"/api/v1/studies/{slug}/identities.csv")
    assert read_audit_log(server, slug) == [
        ("TRADEOFF_ADMIN_TOKEN", "create study", "open"),
        (experimenter.name, "set status", "paused"),
        (experimenter.name, "export", "trials.csv"),
        ("TRADEOFF_ADMIN_TOKEN", "export recruiter ids", ""),
    ]
    assert read_audit_log(server, "look up")[-1][0] == experimenter.name
    assert read_audit_log(server, "recruiters-own-id") == []


def test_a_route_that_writes_no_audit_entry_is_logged_by_the_middleware(any_server):
    any_server.join(slug := any_server.create_study()).finish_session()
    fit = any_server.admin.post("/api/v1/fits", json={"kind": "choice", "study": slug}).json()["id"]
    any_server.admin.get(f"/api/v1/fits/{fit}")
    any_server.admin.delete(f"/api/v1/fits/{fit}")
    assert [action for _, action, _ in read_audit_log(any_server, fit)] == [
        "start fit",
        "cancel fit",
    ]


def test_an_experimenter_sees_and_looks_up_completion_codes_and_pseudonyms(server, members):
    slug, experimenter = server.create_study(), members["experimenter"]
    participants = [server.join(slug) for _ in range(2)]
    for participant in participants:
        participant.finish_session()
        code, session_path = (
            participant.fetch_view()["ending"]["code"],
            f"/admin/sessions/{participant.id}",
        )
        for query in (code, code.lower(), participant.id):
            response = experimenter.post_form(
                f"/admin/studies/{slug}/lookup", {"participant": query}
            )
            assert response.headers.get("location") == session_path
        for path in (session_path, f"/admin/studies/{slug}/participants"):
            assert code in experimenter.get(path).text
            assert code not in members["viewer"].get(path).text
        assert code not in str(server.fetch_export_rows(slug, "participants"))
    other_study_path = f"/api/v1/studies/{server.create_study()}/sessions/lookup"
    for query in (code, participant.id):
        assert server.admin.post(other_study_path, json={"participant": query}).status_code == 404
