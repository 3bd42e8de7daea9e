"""Every API route, on small and large inputs: python -m benchmarks.routes [--small]

The database has 18 or 3,000 participants (a million trials). Other sizes are in each row's name.
Times are wall time: the median of three calls, or one call where that takes seconds or cannot be
repeated. The benchmark fails if a route of /openapi.json is not timed.
"""

import gzip

from benchmarks.dashboard_fill import prepare_bonus_review
from benchmarks.sizes import compare_sizes, require_timed
from benchmarks.timing import REPEAT_COUNT, RouteTimer, format_ms
from tests.support.fit_jobs import (
    FITS_PATH,
    UPLOADS_PATH,
    Worker,
    build_delay_csv,
    submit_fit,
    wait_for_fit_status,
)
from tests.support.servers import Server, make_unique_name
from tradeoff.analysis.tables.limits import MAX_BYTES

STUDIES_PATH = "/api/v1/studies"
STUDY_PATH, SESSION_PATH = STUDIES_PATH + "/{slug}", "/api/v1/sessions/{id}"


def time_participant(timer):
    timer.time_request(f"GET {STUDY_PATH}/entrance")
    join_body = {"participant": make_unique_name("participant"), "key": "secret", "consent": True}
    joined = timer.time_request(f"POST {STUDY_PATH}/sessions", json=join_body).json()
    timer.path_parameters |= {"sessions": joined["id"], "index": 0, "key": "step"}
    session_auth = {"headers": {"Authorization": f"Bearer {joined['token']}"}}
    timer.time_request(f"GET {SESSION_PATH}", **session_auth)
    timer.time_request(f"GET {SESSION_PATH}/presentation", **session_auth)
    timer.time_request(
        f"PUT {SESSION_PATH}/trials/{{index}}/response", json={"choice": "low"}, **session_auth
    )
    timer.time_request(
        f"PUT {SESSION_PATH}/events/{{key}}", json={"kind": "step", "name": "intro"}, **session_auth
    )
    timer.time_request(f"POST {SESSION_PATH}/resume", **session_auth)
    timer.time_request(f"POST {SESSION_PATH}/resume-link")
    timer.time_request(f"POST {SESSION_PATH}/leave", json={"reason": "withdrawn"}, **session_auth)


def time_sessions(timer):
    entries = timer.time_request(f"GET {STUDY_PATH}/sessions").json()
    timer.time_request(f"POST {STUDY_PATH}/sessions/lookup", json={"participant": "original8"})
    timer.path_parameters["sessions"] = next(
        entry["id"] for entry in entries if entry["status"] == "finished"
    )
    for part in ("estimates", "record", "fit"):
        timer.time_request(f"GET {SESSION_PATH}/{part}")
    timer.time_request(f"PUT {SESSION_PATH}/exclusion", json={"reason": "careless"})
    timer.time_request(f"DELETE {SESSION_PATH}/exclusion")
    timer.time_request(f"DELETE {SESSION_PATH}")


def time_studies(timer):
    timer.time_request(f"GET {STUDIES_PATH}")
    study = timer.time_request(f"GET {STUDY_PATH}").json()["study"]
    timer.time_request(f"POST {STUDIES_PATH}", json=study | {"slug": make_unique_name("new")})
    timer.time_request(
        f"PUT {STUDY_PATH}", json=study | {"slug": "large", "title": make_unique_name("Title ")}
    )
    timer.time_request(f"PUT {STUDY_PATH}/status", json={"status": "open"})
    timer.time_request(f"POST {STUDY_PATH}/clone", json={"slug": make_unique_name("clone")})
    for part in ("progress", "health", "population", "identities.csv", "bonuses"):
        timer.time_request(f"GET {STUDY_PATH}/{part}")


def time_access(timer):
    for kind in ("accounts", "tokens"):
        name = make_unique_name("ada")
        timer.time_request(f"POST /api/v1/{kind}", json={"name": name, "role": "viewer"})
        entries = timer.time_request(f"GET /api/v1/{kind}").json()
        timer.path_parameters[kind] = next(
            entry["id"] for entry in entries if entry["name"] == name
        )
    timer.time_request("PUT /api/v1/accounts/{id}/role", json={"role": "experimenter"})
    timer.time_request("POST /api/v1/accounts/{id}/password-link")
    timer.time_request("DELETE /api/v1/accounts/{id}")
    timer.time_request("DELETE /api/v1/tokens/{id}")
    for path in ("/api/v1/log", "/healthz", "/metrics"):
        timer.time_request(f"GET {path}")


def time_fits(timer):
    timer.time_request(f"POST {STUDY_PATH}/simulations", json={})
    fit = timer.time_request(
        f"POST {FITS_PATH}", "a study", json={"kind": "choice", "study": "large"}
    ).json()
    timer.path_parameters["fits"] = fit["id"]
    timer.time_request(f"GET {FITS_PATH}")
    timer.time_request(f"GET {FITS_PATH}/{{id}}")
    timer.time_request(f"DELETE {FITS_PATH}/{{id}}")
    timer.time_request(f"DELETE {FITS_PATH}/{{id}}/record")


def time_diffusion(timer, is_large):
    model = {"weights": {"taste": 0.09, "health": 0.02}, "bound": 0.15}
    times = [step / 500 for step in range(2000 if is_large else 3)]
    timer.time_request(
        "POST /api/v1/diffusion/predictions", "3 or 2,000 times", json=model | {"times": times}
    )
    trials = {"trials": 100_000 if is_large else 200}
    timer.time_request(
        "POST /api/v1/diffusion/simulations", "200 or 100,000 trials", json=model | trials
    )


def time_bonuses(timer):
    prepare_bonus_review(timer)
    timer.time_request(f"POST {STUDY_PATH}/bonuses/reconciliation", json={"paid": []})
    decision = {"decision": "withhold", "reason": "timing"}
    timer.time_request("PUT /api/v1/sessions/{id}/bonus", json=decision)
    due = timer.time_request(f"GET {STUDY_PATH}/bonuses").json()["due"][0]
    body = due | {"prolific_currency": "USD"}
    batch = timer.time_request(f"POST {STUDY_PATH}/bonuses/batches", json=body).json()
    timer.path_parameters["batches"] = batch["id"]
    timer.time_request(f"GET {STUDY_PATH}/bonuses/batches/{{id}}/file")
    timer.time_request(f"PUT {STUDY_PATH}/bonuses/batches/{{id}}/paid", json={"paid": False})
    timer.time_request(f"DELETE {STUDY_PATH}/bonuses/batches/{{id}}")


def time_files(timer, is_large):
    def upload_and_preview(content, description):
        (stored,) = timer.time_request(
            f"POST {UPLOADS_PATH}", description, files={"files": ("a.csv", content)}
        ).json()
        timer.path_parameters["uploads"] = stored["id"]
        timer.time_request(
            f"POST {UPLOADS_PATH}/{{id}}/preview", description, json={"kind": "choice"}
        )
        timer.time_request(f"DELETE {UPLOADS_PATH}/{{id}}", description)

    for _ in range(REPEAT_COUNT):
        upload_and_preview(build_delay_csv(1), "40 trials")
    timer.path_parameters["name"] = "trials.csv"
    export = timer.time_request(f"GET {STUDY_PATH}/exports/{{name}}", "trials.csv").content
    upload_and_preview(gzip.compress(export, 1), "that export in gzip")
    upload_and_preview(build_delay_csv(5000 if is_large else 5, 200), "1,000 or a million trials")
    oversized = {"files": ("a.csv.gz", gzip.compress(bytes(MAX_BYTES + 1)))}
    timer.time_request(f"POST {UPLOADS_PATH}", "gzip of 513 MB of zeros", 422, files=oversized)
    files = [
        ("files", (f"{n}.csv", build_delay_csv(1, seed=n))) for n in range(1000 if is_large else 5)
    ]
    form = {"kind": "choice", "settings": '{"cost_type": "delay", "id_scope": "file"}'}
    timer.time_request(f"POST {FITS_PATH}", "5 or 1,000 files", data=form, files=files)


def run_session_fit(server):
    """Fit one session and return the fit's id. The worker exits before any timing starts."""
    session = server.admin.get(f"{STUDIES_PATH}/large/sessions").json()[0]["id"]
    fit = submit_fit(server, session=session, settings={"hierarchical": False})
    with Worker(server):
        return wait_for_fit_status(server, fit)["id"]


def time_routes(url, _, is_large):
    with Server(url) as server:
        timer = RouteTimer(server)
        timer.path_parameters |= {"fits": run_session_fit(server), "name": "report.html"}
        timer.time_request(f"GET {FITS_PATH}/{{id}}/files/{{name}}", "one participant's report")
        for _ in range(REPEAT_COUNT):
            for time_group in (
                time_participant,
                time_sessions,
                time_studies,
                time_access,
                time_fits,
            ):
                time_group(timer)
            time_diffusion(timer, is_large)
        time_bonuses(timer)
        time_files(timer, is_large)
        paths = server.client.get("/openapi.json").json()["paths"]
    require_timed((f"{m.upper()} {path}" for path in paths for m in paths[path]), timer.routes)
    return timer.compute_medians()


if __name__ == "__main__":
    compare_sizes(time_routes, format_ms)
