"""Authorization of every route of the application, enumerated from its router.

A route that is not listed here must reject requests without a login or an admin token. It must
also reject viewers unless its method is GET.
"""

import re

import pytest
from fastapi.routing import iter_route_contexts

from tradeoff.server.app import create_app
from tradeoff.server.settings import Settings

PUBLIC_ROUTES = {
    "GET /",
    "GET /healthz",
    "GET /openapi.json",
    "GET /s/{slug}",
    "GET /client/{name}",
    "GET /api/v1/studies/{slug}/entrance",
    "POST /api/v1/studies/{slug}/sessions",
    "GET /admin/static/{name}",
    "GET /admin/login",
    "POST /admin/login",
    "GET /admin/welcome/{key}",
    "POST /admin/welcome/{key}",
}
PARTICIPANT_ROUTES = {
    "GET /api/v1/sessions/{id}",
    "GET /api/v1/sessions/{id}/presentation",
    "PUT /api/v1/sessions/{id}/trials/{index}/response",
    "PUT /api/v1/sessions/{id}/events/{key}",
    "POST /api/v1/sessions/{id}/resume",
    "POST /api/v1/sessions/{id}/leave",
}
# POST routes that change only the actor's login.
VIEWER_ROUTES = {"POST /admin/account", "POST /admin/logout"}
EXPERIMENTER_ROUTES = {
    "GET /admin/new-study",
    "GET /admin/new-study/{template}",
    "GET /admin/studies/{slug}/edit",
    "GET /admin/studies/{slug}/file",
    "GET /admin/studies/{slug}/plan",
    "GET /admin/new-fit",
}
OWNER_ROUTES = {
    "DELETE /api/v1/sessions/{id}",
    "POST /admin/sessions/{id}/erase",
    "GET /api/v1/studies/{slug}/identities.csv",
    "POST /admin/studies/{slug}/bonuses",
    "POST /admin/studies/{slug}/bonuses/{id}",
    "POST /admin/studies/{slug}/bonuses/{id}/cancel",
    "POST /admin/studies/{slug}/bonuses/reconcile",
    "POST /api/v1/studies/{slug}/bonuses/reconciliation",
    "GET /admin/sessions/{id}/bonus",
    "POST /admin/sessions/{id}/bonus",
    "PUT /api/v1/sessions/{id}/bonus",
}
OWNER_PATH_PATTERN = re.compile(r"/(accounts|tokens|log|team|batches)(/|$)")
ROLES = ["viewer", "experimenter", "owner"]


@pytest.fixture(scope="module")
def routes(tmp_path_factory):
    app = create_app(Settings(database_url=f"sqlite:///{tmp_path_factory.mktemp('app')}/a.db"))
    contexts = list(iter_route_contexts(app.routes))
    assert all(route.methods for route in contexts), (
        "mounts and WebSocket routes are not tested here"
    )
    return sorted(
        {f"{method} {route.path}" for route in contexts for method in route.methods - {"HEAD"}}
    )


@pytest.fixture(scope="module")
def guarded_routes(routes):
    return [route for route in routes if route not in PUBLIC_ROUTES | PARTICIPANT_ROUTES]


@pytest.fixture(scope="module")
def participant(server):
    joined = server.join(slug := server.create_study())
    joined.slug = slug
    return joined


def get_required_role(route):
    if route in OWNER_ROUTES or OWNER_PATH_PATTERN.search(route):
        return "owner"
    is_read_only = route.startswith("GET") and route not in EXPERIMENTER_ROUTES
    return "viewer" if is_read_only or route in VIEWER_ROUTES else "experimenter"


def request_route(client, route, participant=None, **options):
    """Request `route` for the study and session of `participant`, or else for nonexistent ids."""
    method, path = route.split()
    if participant:
        path = path.replace("{slug}", participant.slug).replace(
            "sessions/{id}", f"sessions/{participant.id}"
        )
    return client.request(method, re.sub(r"{\w+}", "999999", path), **options)


def is_unauthenticated(response):
    redirects_to_login = response.status_code == 303 and response.headers["location"].startswith(
        "/admin/login"
    )
    return (
        redirects_to_login
        if response.url.path.startswith("/admin")
        else response.status_code == 401
    )


def create_token_headers(server, role):
    token = server.admin.post("/api/v1/tokens", json={"name": "test", "role": role}).json()["token"]
    return {"Authorization": f"Bearer {token}"}


def test_the_listed_routes_exist(routes):
    assert (
        set(routes)
        >= PUBLIC_ROUTES | PARTICIPANT_ROUTES | VIEWER_ROUTES | EXPERIMENTER_ROUTES | OWNER_ROUTES
    )


@pytest.mark.parametrize(
    "credential", ["anonymous", "participant", "revoked token", "invalid cookie"]
)
def test_guarded_routes_reject_requests_without_admin_credentials(
    server, guarded_routes, participant, credential
):
    headers = {"participant": participant.headers, "invalid cookie": {"Cookie": "tradeoff=x"}}.get(
        credential
    )
    if credential == "revoked token":
        headers = create_token_headers(server, "owner")
        token_id = server.admin.get("/api/v1/tokens", headers=headers).json()[0]["id"]
        server.admin.delete(f"/api/v1/tokens/{token_id}").raise_for_status()
    responses = {
        route: request_route(server.client, route, participant, headers=headers)
        for route in guarded_routes
    }
    assert [
        route for route, response in responses.items() if not is_unauthenticated(response)
    ] == []


@pytest.mark.parametrize("credential", ["token", "cookie"])
@pytest.mark.parametrize("role", ROLES)
def test_a_role_is_forbidden_exactly_the_routes_of_higher_roles(
    server, members, guarded_routes, role, credential
):
    client, headers = members[role], {"X-CSRF-Token": members[role].csrf}
    if credential == "token":
        client, headers = server.client, create_token_headers(server, role)
    tested_routes = [route for route in guarded_routes if route not in VIEWER_ROUTES]
    responses = {route: request_route(client, route, headers=headers) for route in tested_routes}
    forbidden = [route for route, response in responses.items() if response.status_code == 403]
    assert forbidden == [
        route
        for route in tested_routes
        if ROLES.index(get_required_role(route)) > ROLES.index(role)
    ]
    assert [
        route
        for route, response in responses.items()
        if is_unauthenticated(response) or response.status_code >= 500
    ] == []


def test_writes_need_a_csrf_token_and_the_same_origin(members, guarded_routes, participant):
    owner = members["owner"]
    for route in (route for route in guarded_routes if not route.startswith("GET")):
        for headers in (
            {},
            {"X-CSRF-Token": members["viewer"].csrf},
            {"X-CSRF-Token": owner.csrf, "Sec-Fetch-Site": "same-site"},
            {"X-CSRF-Token": owner.csrf, "Origin": "https://elsewhere.example"},
        ):
            assert request_route(owner, route, participant, headers=headers).status_code == 403, (
                route,
                headers,
            )


def test_participant_routes_accept_only_that_participants_token(server, members, participant):
    other_participant = server.join(participant.slug)
    for route in PARTICIPANT_ROUTES:
        body = {"choice": "low"} if route.endswith("response") else None
        for client, headers in (
            (server.client, None),
            (server.client, other_participant.headers),
            (server.admin, None),
            (members["owner"], None),
        ):
            assert (
                request_route(client, route, participant, headers=headers, json=body).status_code
                == 401
            ), route
