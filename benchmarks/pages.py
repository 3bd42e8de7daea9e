"""Every page and form, on a small and a large database: python -m benchmarks.pages [--small]

The database has 18 or 3,000 participants (a million trials). Times are wall time: the median of
three calls, or one call where it cannot be repeated. It fails if a page or form is not timed.
"""

import json

from benchmarks.dashboard_fill import prepare_bonus_review
from benchmarks.sizes import compare_sizes, require_timed
from benchmarks.timing import REPEAT_COUNT, RouteTimer, format_ms
from tests.support.dashboard import PASSWORD, FormParser, invite_member
from tests.support.fit_jobs import build_delay_csv
from tests.support.servers import Server, make_unique_name
from tradeoff.server.dashboard.mount import PAGES
from tradeoff.server.task import routes as task

STUDY_PATH, SESSION_PATH, FIT_PATH = (
    "/admin/studies/{slug}",
    "/admin/sessions/{id}",
    "/admin/fits/{id}",
)


def submit_form(timer, path, **fields):
    """Submit a form that must redirect, and return the last segment of the redirect's URL."""
    return (
        timer.time_request(f"POST {path}", expected_status=303, data=fields)
        .headers["location"]
        .split("/")[-1]
    )


def time_read_only_pages(timer):
    for path in ("/", "/s/{slug}", "/admin", "/admin/login", "/admin/new-study"):
        timer.time_request(f"GET {path}")
    for path in ("fits", "new-fit", "team", "log"):
        timer.time_request(f"GET /admin/{path}")
    for tab in ("", "/participants", "/design", "/plan", "/fits", "/export", "/bonuses"):
        timer.time_request(f"GET {STUDY_PATH}{tab}")
    for path, name in (("/client", "page.js"), ("/admin/static", "dashboard.js")):
        timer.path_parameters["name"] = name
        timer.time_request(f"GET {path}/{{name}}")


def time_study_forms(timer):
    timer.path_parameters["template"] = "alignment"
    for path, changed_fields in [
        ("/admin/new-study/{template}", {"slug": make_unique_name("new")}),
        (f"{STUDY_PATH}/edit", {"title": make_unique_name("Title ")}),
        (f"{STUDY_PATH}/file", {}),
    ]:
        fields = FormParser(timer.time_request(f"GET {path}").text).values | changed_fields
        submit_form(timer, path, **fields)
    copy = json.loads(fields["text"]) | {"slug": make_unique_name("file")}
    submit_form(timer, "/admin/study-file", text=json.dumps(copy))
    submit_form(timer, "/admin/new-study", unsaved=json.dumps(copy), slug=make_unique_name("form"))
    submit_form(timer, f"{STUDY_PATH}/status", status="open")
    submit_form(timer, f"{STUDY_PATH}/clone", slug=make_unique_name("clone"))


def time_participant(timer, index):
    session = submit_form(timer, f"{STUDY_PATH}/lookup", participant="original8")
    timer.path_parameters["sessions"] = session
    timer.time_request(f"POST {SESSION_PATH}/resume-link")
    session = submit_form(timer, f"{STUDY_PATH}/lookup", participant=f"original{index}")
    timer.path_parameters["sessions"] = session
    timer.time_request(f"GET {SESSION_PATH}")
    submit_form(timer, f"{SESSION_PATH}/exclude", reason="careless")
    submit_form(timer, f"{SESSION_PATH}/include")
    submit_form(timer, f"{SESSION_PATH}/erase", confirm=session)


def time_fits(timer):
    upload_response = timer.time_request(
        "POST /admin/uploads",
        data={"kind": "choice"},
        files={"files": ("a.csv", build_delay_csv(5))},
    )
    mapping = timer.client.get(upload_response.headers["location"])
    fields = {"uploads": FormParser(mapping.text).values["uploads"], "settings.cost_type": "delay"}
    submit_form(timer, "/admin/new-fit", kind="choice", **fields)
    submit_form(timer, f"{STUDY_PATH}/plan")
    timer.path_parameters["fits"] = submit_form(timer, f"{STUDY_PATH}/fits", kind="choice")
    timer.time_request(f"GET {FIT_PATH}")
    submit_form(timer, f"{FIT_PATH}/cancel")
    submit_form(timer, f"{FIT_PATH}/delete")


def time_team(timer):
    for kind, field in (("accounts", "name"), ("tokens", "purpose")):
        name = make_unique_name("ada")
        timer.time_request(f"POST /admin/{kind}", data={field: name, "role": "viewer"})
        entries = timer.server.admin.get(f"/api/v1/{kind}").json()
        timer.path_parameters[kind] = next(
            entry["id"] for entry in entries if entry["name"] == name
        )
    submit_form(timer, "/admin/accounts/{id}/role", role="experimenter")
    timer.time_request("POST /admin/accounts/{id}/password-link")
    submit_form(timer, "/admin/accounts/{id}/remove")
    submit_form(timer, "/admin/tokens/{id}/revoke")


def time_authentication(timer):
    name, link = invite_member(timer.server, "viewer")
    timer.path_parameters["key"] = link.rpartition("/")[2]
    timer.client, password_fields = timer.server.client, {"password": PASSWORD, "again": PASSWORD}
    timer.time_request("GET /admin/welcome/{key}")
    submit_form(timer, "/admin/welcome/{key}", **password_fields)
    for path, fields in (("account", {"current": PASSWORD, **password_fields}), ("logout", {})):
        csrf = FormParser(timer.time_request("GET /admin/account").text).values["csrf"]
        submit_form(timer, f"/admin/{path}", csrf=csrf, **fields)
    submit_form(timer, "/admin/login", name=name, password=PASSWORD)
    timer.client.cookies.clear()
    timer.client = timer.server.admin


def time_bonuses(timer):
    prepare_bonus_review(timer)
    submit_form(timer, f"{STUDY_PATH}/bonuses/reconcile", nobody="yes")
    timer.time_request(f"GET {SESSION_PATH}/bonus")
    submit_form(timer, f"{SESSION_PATH}/bonus", decision="withhold", reason="timing")
    ledger_path = "/api/v1/studies/large/bonuses"
    due = timer.server.admin.get(ledger_path).json()["due"][0]
    submit_form(timer, f"{STUDY_PATH}/bonuses", due=json.dumps(due), prolific_currency="USD")
    batches = timer.server.admin.get(ledger_path).json()["batches"]
    timer.path_parameters["bonuses"] = batches[0]["id"]
    submit_form(timer, f"{STUDY_PATH}/bonuses/{{id}}", paid="no")
    submit_form(timer, f"{STUDY_PATH}/bonuses/{{id}}/cancel")


def list_page_routes():
    routes = [route for feature in PAGES for route in feature.router.routes]
    routes += [route for route in task.router.routes if not route.include_in_schema]
    return [f"{method} {route.path}" for route in routes for method in route.methods]


def time_pages(url, *_):
    with Server(url) as server:
        timer = RouteTimer(server)
        for index in range(REPEAT_COUNT):
            for time_group in (
                time_read_only_pages,
                time_study_forms,
                time_fits,
                time_team,
                time_authentication,
            ):
                time_group(timer)
            time_participant(timer, index)
        time_bonuses(timer)
    require_timed(list_page_routes(), timer.routes)
    return timer.compute_medians()


if __name__ == "__main__":
    compare_sizes(time_pages, format_ms)
