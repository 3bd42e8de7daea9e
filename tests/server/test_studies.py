"""Creating, updating and validating studies."""

import json

import pytest

from tests.support.servers import DELAY_BLOCK, Server, make_unique_name

GRID = {"reward_low": [10, 50], "cost_low": [0], "reward_high": [100], "cost_high": [7, 30]}
OFFER = {"reward_low": 10, "cost_low": 0, "reward_high": 100, "cost_high": 7}
LARGE_AXIS = list(range(1, 1001))


@pytest.mark.parametrize(
    ("block", "field", "expected_message"),
    [
        ({"offers": GRID | {"reward_low": []}}, "offers.reward_low", "at least 1"),
        ({"offers": []}, "offers", "at least 1"),
        ({"offers": 3}, "offers", "four lists"),
        ({"offers": GRID | {"reward_high": [5]}}, "offers", "dominates"),
        ({"offers": [OFFER, OFFER | {"cost_high": 0}]}, "offers.1", "dominates"),
        ({"offers": [OFFER, OFFER]}, "offers.1", "repeats offer 0"),
        ({"offers": GRID, "trials": 5}, "trials", "there are 4"),
        ({"offers": GRID | {"cost_high": [7, float("nan")]}}, "offers.cost_high.1", "NaN"),
        ({"offers": GRID | {"cost_high": [True]}}, "offers.cost_high.0", "number"),
        ({"offers": GRID, "cost_type": "risk"}, "offers.cost_high", "from 0 to 1"),
        ({"offers": [OFFER | {"cost_low": -0.1}], "cost_type": "risk"}, "offers.0.cost_low", "0"),
        ({"offers": dict.fromkeys(GRID, LARGE_AXIS)}, "offers", "100,000"),
        (
            {"offers": GRID | {"cost_high": {"from": 1, "to": 1e9, "step": 1}}},
            "offers.cost_high",
            "2000",
        ),
        ({"trails": 10}, "trails", "did you mean 'trials'"),
        ({"prior": {"log_alfa": {"mean": 0, "sd": 1}}}, "prior.log_alfa", "log_alpha"),
        ({"prior": {"log_alpha": {"mean": 0, "sd": 0}}}, "prior.log_alpha.sd", "at least"),
        ({"utility": "power"}, "utility", "not a utility for delay"),
        ({"selection": "best"}, "selection", "a_optimal"),
        ({"cost_type": "time"}, "cost_type", "delay"),
        ({"kind": "decisions"}, "", "needs a kind"),
        ({"kind": "alignment", "other": "similar"}, "other", "same"),
        ({"kind": "alignment", "prediction_trials": 5}, "prediction_trials", "even"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_an_invalid_block_is_rejected_with_its_field_and_not_stored(
    server, block, field, expected_message
):
    slug = make_unique_name("bad")
    body = json.dumps({"slug": slug, "blocks": [DELAY_BLOCK | block]})
    reply = server.admin.post(
        "/api/v1/studies", content=body, headers={"Content-Type": "application/json"}
    )
    assert reply.status_code == 422
    (error,) = reply.json()["errors"]
    assert error["field"] == f"blocks.0.{field}".rstrip(".")
    assert expected_message in error["message"]
    assert server.admin.get(f"/api/v1/studies/{slug}").status_code == 404


@pytest.mark.parametrize(
    ("keys", "field"),
    [
        ({"slug": "../x"}, "slug"),
        ({"titel": "x"}, "titel"),
        ({"title": "a\x00b"}, "title"),
        ({"locale": "klingon"}, "locale"),
        ({"blocks": []}, "blocks"),
        ({"conditions": [{"name": "A"}, {"name": "a"}]}, "conditions"),
        ({"blocks": [DELAY_BLOCK] * 2}, "blocks"),
        ({"blocks": [DELAY_BLOCK] * 5000}, "blocks"),
        ({"order": [["risk"]]}, "order.0"),
        ({"bonus": {"rate": 1}}, "bonus.cap"),
        (
            {"conditions": [{"name": "a", "blocks": {"delay": {"other": "same"}}}]},
            "conditions.0.blocks.delay.other",
        ),
        ({"recruitment": {"redirect_url": "javascript:alert(1)"}}, "recruitment.redirect_url"),
        ({"consent": "x" * 9_000_000}, "body"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_an_invalid_study_is_rejected_with_its_field(server, keys, field):
    reply = server.admin.post(
        "/api/v1/studies", json={"slug": "bad", "blocks": [DELAY_BLOCK]} | keys
    )
    assert reply.is_client_error
    assert [error["field"] for error in reply.json()["errors"]] == [field]


def test_a_duplicate_slug_is_rejected(any_server):
    reply = any_server.admin.post(
        "/api/v1/studies", json={"slug": any_server.create_study(), "blocks": [DELAY_BLOCK]}
    )
    assert (reply.status_code, reply.json()["errors"][0]["field"]) == (409, "slug")


def get_pilot_key(server, slug):
    return server.admin.get(f"/api/v1/studies/{slug}").json()["links"]["pilot"].split("=")[1]


def test_a_protocol_freezes_when_a_non_pilot_joins(any_server):
    slug = any_server.create_study({"trials": 2})

    def update_trial_count(trials):
        study = {"slug": slug, "blocks": [DELAY_BLOCK | {"trials": trials}]}
        return any_server.admin.put(f"/api/v1/studies/{slug}", json=study).json()["version"]

    pilot = any_server.join(slug, pilot=get_pilot_key(any_server, slug))
    assert update_trial_count(3) == 1
    early = any_server.join(slug)
    assert (update_trial_count(3), update_trial_count(4), update_trial_count(5)) == (1, 2, 2)
    late = any_server.join(slug)
    assert [len(participant.finish_session()) for participant in (pilot, early, late)] == [2, 3, 5]
    versions = {(row["participant"], row["version"]) for row in any_server.fetch_export_rows(slug)}
    assert versions == {(early.id, "1"), (late.id, "2")}


def test_a_pilot_gets_a_new_session_after_the_study_changes(any_server):
    slug = any_server.create_study({"trials": 2}, status="draft")
    key, trial_counts = get_pilot_key(any_server, slug), []
    for trials in (2, 2, 3, 4):
        study = {"slug": slug, "blocks": [DELAY_BLOCK | {"trials": trials}]}
        any_server.admin.put(f"/api/v1/studies/{slug}", json=study).raise_for_status()
        trial_counts.append(len(any_server.join(slug, "me", pilot=key).finish_session()))
    assert trial_counts == [2, 0, 3, 4]


@pytest.mark.parametrize("status", ["draft", "paused", "closed"])
def test_a_study_that_is_not_open_rejects_joins_and_lets_active_sessions_finish(server, status):
    slug = server.create_study()
    server.join(slug, "early")
    server.admin.put(f"/api/v1/studies/{slug}/status", json={"status": status})
    for keys, code in [({}, status), ({"pilot": "guess"}, "wrong_pilot_key")]:
        body = {"participant": "late", "key": "k", **keys}
        reply = server.client.post(f"/api/v1/studies/{slug}/sessions", json=body)
        assert (reply.status_code, reply.json()["code"]) == (403, code)
    assert len(server.join(slug, "early").finish_session()) == 4
    assert server.join(slug, pilot=get_pilot_key(server, slug)).joined["pilot"]


def test_pilots_are_excluded_from_counts_payments_and_exports(server):
    slug = server.create_study(max_participants=1, bonus={"cap": 5})
    pilot = server.join(slug, "same id", pilot=get_pilot_key(server, slug))
    pilot.finish_session(lambda _: "high")
    assert pilot.fetch_view()["ending"]["bonus"]["amount"] == 5
    ledger = server.admin.get(f"/api/v1/studies/{slug}/bonuses").json()
    assert ledger["due"] == ledger["waiting"] == []
    assert (
        server.fetch_export_rows(slug)
        == server.admin.get(f"/api/v1/studies/{slug}/sessions").json()
        == []
    )
    assert server.join(slug, "same id").id != pilot.id


def test_cors_allows_only_configured_origins(server, tmp_path):
    def is_origin_allowed(target, origin):
        headers = {"Origin": origin, "Access-Control-Request-Method": "PUT"}
        headers["Access-Control-Request-Headers"] = "authorization,content-type"
        reply = target.client.options("/api/v1/sessions/s/trials/0/response", headers=headers)
        return reply.headers.get("access-control-allow-origin") == origin

    assert not is_origin_allowed(server, "https://lab.example")
    with Server(
        f"sqlite:///{tmp_path}/db", cors_origins="https://a.example, https://lab.example/"
    ) as cors_server:
        assert is_origin_allowed(cors_server, "https://lab.example")
        assert not is_origin_allowed(cors_server, "https://other.example")


def test_the_openapi_examples_work(server):
    schemas = server.client.get("/openapi.json").json()["components"]["schemas"]
    study, join, response = (schemas[name]["examples"][0] for name in ("Study", "Join", "Response"))
    assert server.admin.post("/api/v1/studies", json=study).status_code == 201
    assert server.join(study["slug"], **join).put_response(0, response).status_code == 200


def test_a_viewer_is_not_shown_the_completion_codes(server):
    path = f"/api/v1/studies/{server.create_study(recruitment={'codes': {'finished': 'PAYME1'}})}"
    token = server.admin.post("/api/v1/tokens", json={"name": "v", "role": "viewer"}).json()[
        "token"
    ]
    reply = server.client.get(path, headers={"Authorization": f"Bearer {token}"})
    assert reply.status_code == 200
    assert "PAYME1" not in reply.text
    assert "PAYME1" in server.admin.get(path).text
