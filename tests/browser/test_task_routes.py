"""What the task routes disclose about a study, and the validation of its wording."""

import json
import re
from importlib.resources import files

import pytest

from tradeoff.design.study.wording import EntryWording, ScreenWording, Wording
from tradeoff.models.errors import TradeoffError
from tradeoff.study_file import check_study


def fetch_presentation(participant):
    return participant.request("GET", "/presentation").json()


def fetch_instructions(participant):
    phases = [
        phase for block in fetch_presentation(participant)["blocks"] for phase in block["phases"]
    ]
    return ["".join(phase["instructions_html"]) for phase in phases]


def test_neither_the_design_nor_the_ending_is_disclosed_in_advance(server):
    slug = server.create_study(
        {"kind": "alignment", "trials": 2},
        conditions=[{"name": "hidden-arm", "blocks": {"delay": {"other": "noisy"}}}],
        recruitment={"codes": {"finished": "C0DE"}, "sona_url": "https://s.example/?t=T0KEN"},
        wording={"debrief": "It was a ruse."},
        comprehension={},
        bonus={"cap": 5, "trials": 1},
    )
    response_texts = [
        server.client.get(f"/s/{slug}").text,
        server.client.get(f"/api/v1/studies/{slug}/entrance").text,
        json.dumps(fetch_presentation(server.join(slug))),
    ]
    secret_pattern = (
        "hidden-arm|noisy|same|different|alignment|log_alpha|prior|C0DE|T0KEN|ruse|debrief"
    )
    assert all("Loading" in text for text in response_texts)
    assert re.findall(secret_pattern, "".join(response_texts)) == []


def test_a_draft_is_shown_only_to_its_pilots(server):
    texts = {"title": "Unannounced", "consent": "Unannounced", "wording": {"agree": "Unannounced"}}
    slug = server.create_study(status="draft", **texts)
    key = server.admin.get(f"/api/v1/studies/{slug}").json()["links"]["pilot"].split("=")[1]
    for path in (f"/s/{slug}", f"/api/v1/studies/{slug}/entrance"):
        assert "Unannounced" not in server.client.get(path).text
        assert "Unannounced" in server.client.get(path, params={"pilot": key}).text
        assert server.client.get(path, params={"pilot": "guess"}).status_code == 403


def test_a_session_is_presented_in_its_assigned_version_order_and_condition(server):
    blocks = [{"kind": "decision", "cost_type": cost} for cost in ("delay", "risk")]
    study_fields = {
        "order": [["risk", "delay"]],
        "conditions": [{"name": "a", "blocks": {"delay": {"instructions": "Be *patient*."}}}],
    }
    slug = server.create_study(*blocks, title="First", **study_fields)
    participant = server.join(slug)
    updated_study = {"slug": slug, "title": "Second", "blocks": blocks}
    server.admin.put(f"/api/v1/studies/{slug}", json=updated_study).raise_for_status()

    for joined_participant, expected in (
        (participant, ("First", 1, "risk")),
        (server.join(slug), ("Second", 2, "delay")),
    ):
        view = fetch_presentation(joined_participant)
        assert (view["title"], view["version"], view["blocks"][0]["name"]) == expected
    assert fetch_instructions(participant)[1] == "<p>Be <em>patient</em>.</p>\n"
    assert server.client.get(f"{participant.path}/presentation").status_code == 401


def test_instructions_match_the_bonus_settings(server):
    (unpaid,) = fetch_instructions(server.join(server.create_study()))
    assert "imaginary" in unpaid
    assert "bonus" not in unpaid

    blocks = ({"instructions": "Our own.", "time_limit_ms": 4000}, {"cost_type": "risk"})
    slug = server.create_study(*blocks, currency="GBP", bonus={"rate": 0.005, "cap": 2})
    delay, risk = fetch_instructions(server.join(slug))
    for text in (delay, risk):
        assert "£0.005 for every £1.00 in the option that you chose, up to £2.00" in text
        assert "imaginary" not in text
    assert all(part in delay for part in ("Our own.", "after the delay", "in time", "4 seconds"))
    assert ("gamble" in delay, "gamble" in risk) == (False, True)


def test_the_page_allows_no_third_party_unless_the_study_links_a_picture(server):
    def fetch_policy(**study_fields):
        headers = server.client.get(f"/s/{server.create_study(**study_fields)}").headers
        assert headers["referrer-policy"] == "no-referrer"
        return dict(rule.split(" ", 1) for rule in headers["content-security-policy"].split("; "))

    assert set(fetch_policy().values()) == {"'none'", "'self'", "data:"}
    assert (
        fetch_policy(consent="![Logo](https://lab.example/logo.png)")["img-src"] == "data: https:"
    )


def test_a_client_file_is_revalidated_and_nothing_else_is_served(server):
    response = server.client.get("/client/tradeoff.js")
    assert response.headers["content-type"].startswith("text/javascript")
    conditional_headers = {"If-None-Match": response.headers["etag"]}
    assert server.client.get("/client/tradeoff.js", headers=conditional_headers).status_code == 304
    assert server.client.get("/client/page.js", headers=conditional_headers).status_code == 200
    for path in ("/client/routes.py", "/client/types.d.ts", "/s/%00", "/s/no%20such"):
        assert server.client.get(path).status_code == 404


@pytest.mark.parametrize(
    ("wording", "message"),
    [
        ({"risk_some": "{chanse}"}, r"wording.risk_some: .*\{chanse\}; use \{chance\} or \{risk\}"),
        ({"bonus_won": "You won."}, r"wording.bonus_won: must contain the placeholder \{amount\}"),
        ({"agree": "I, {name}, agree"}, "wording.agree: .*takes none"),
        ({"agre": "Yes"}, "did you mean 'agree'"),
    ],
)
def test_wording_with_invalid_keys_or_placeholders_is_rejected(wording, message):
    study = {"slug": "s", "blocks": [{"kind": "decision", "cost_type": "delay"}]}
    with pytest.raises(TradeoffError, match=message):
        check_study(study | {"wording": wording})


def test_the_default_wording_is_valid_and_has_every_key_that_the_client_uses():
    assert Wording.model_validate(Wording().model_dump()) == Wording()
    client_directory = files("tradeoff.server.task") / "client"
    scripts = "".join(path.read_text(encoding="utf-8") for path in client_directory.iterdir())
    used_keys = set(re.findall(r'(?:formatMessage|createMessage)\(\s*"(\w+)"', scripts))
    assert set(EntryWording.model_fields) & used_keys
    assert used_keys <= set(ScreenWording.model_fields)
