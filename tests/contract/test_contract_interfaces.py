"""The release's routes, commands and JavaScript exports remain."""

import pytest

from tests.contract.interfaces import describe_commands, list_api_facts, list_required_inputs
from tests.contract.snapshots import assert_contains, load_snapshot

EXPECTED = load_snapshot("interfaces")
CLIENT_EXPORTS = ["join", "readLink", "startAfresh", "watchConnection", "isMissed", "Refusal"]
SESSION_METHODS = ["run", "runTrial", "practise", "report", "reportError", "leave", "block"]


@pytest.fixture(scope="module")
def document(release_server):
    return release_server.client.get("/openapi.json").json()


@pytest.fixture(scope="module")
def page(browser, release_server):
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(f"{release_server.url}/healthz")
        yield page


def test_openapi_keeps_every_route_schema_property_and_value(document):
    assert set(EXPECTED["api"]) - set(list_api_facts(document)) == set()


def test_no_request_requires_a_new_field(document):
    actual = list_required_inputs(document)
    for name, expected in EXPECTED["required_inputs"].items():
        assert set(actual[name]) <= set(expected), name


@pytest.mark.parametrize("name", EXPECTED["commands"])
def test_command_keeps_its_options_and_arguments(name):
    actual, expected = describe_commands()[name], EXPECTED["commands"][name]
    assert_contains(actual["options"], expected["options"], name)
    assert actual["argument_count"] >= expected["argument_count"]
    assert actual["required_count"] <= expected["required_count"]


@pytest.mark.parametrize(
    ("module", "names"),
    [
        ("tradeoff.js", CLIENT_EXPORTS),
        ("jspsych.js", [*CLIENT_EXPORTS, "showEnding", "tradeoffTrials"]),
    ],
)
def test_javascript_module_keeps_its_exports(page, module, names):
    script = """async (path) => Object.entries(await import(path))
        .filter(([, value]) => typeof value === "function").map(([name]) => name)"""
    assert set(names) <= set(page.evaluate(script, f"/client/{module}"))


def test_javascript_session_keeps_its_members_and_runs_a_study(page, release_server):
    block = {"kind": "decision", "cost_type": "delay", "trials": 2, "pause_ms": 0}
    study = {"slug": "javascript", "blocks": [block]}
    release_server.admin.post("/api/v1/studies", json=study).raise_for_status()
    script = """async (methods) => {
        const { join, readLink } = await import("/client/tradeoff.js");
        const session = await join({ study: "javascript", ...readLink() });
        const display = { show: (trial, respond) => respond({ choice: "low" }) };
        const first = await session.runTrial(display);
        const nextIndex = session.trial.index;
        const ending = await session.run(display);
        return {
            missing: methods.filter((name) => typeof session[name] !== "function"),
            first: [first.trial.index, first.answer.choice, first.stored, nextIndex],
            block: [session.presentation.blocks[0].name, session.block("delay").name],
            end: [session.view.status, typeof ending.code],
        };
    }"""
    assert page.evaluate(script, SESSION_METHODS) == {
        "missing": [],
        "first": [0, "low", True, 1],
        "block": ["delay", "delay"],
        "end": ["finished", "string"],
    }


def test_javascript_refusal_has_a_status_and_a_code(page):
    script = """async () => {
        const { join, Refusal } = await import("/client/tradeoff.js");
        return join({ study: "absent" }).catch((e) => [e instanceof Refusal, e.status, e.code]);
    }"""
    assert page.evaluate(script) == [True, 404, "no_such_study"]
