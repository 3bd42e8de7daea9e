"""The jsPsych plugin and its example, against real jsPsych on another origin."""

import json
import shutil
from pathlib import Path

from tests.support.npm import install_package
from tests.support.task_page import execute_sql, get_only_session, read_trials

EXAMPLE = Path(__file__).parents[2] / "examples" / "jspsych.html"


def publish_example(lab_site, server, slug, timeline="tradeoffTrials(session),"):
    """Write the example for this server and study to `lab_site`, and return its URL."""
    target = lab_site.directory / "node_modules" / "jspsych"
    shutil.copytree(install_package("jspsych"), target, dirs_exist_ok=True)
    page = EXAMPLE.read_text(encoding="utf-8").replace("http://127.0.0.1:8000", server.url)
    page = page.replace('"demo"', f'"{slug}"').replace("tradeoffTrials(session),", timeline)
    (lab_site.directory / f"{slug}.html").write_text(page, encoding="utf-8")
    return f"{lab_site.url}/{slug}.html?participant=p01"


def test_the_example_completes_and_jspsych_data_match_the_server(demo_server, lab_site, driver):
    slug = demo_server.create_study(
        {"kind": "alignment", "trials": 4, "pause_ms": 0, "feedback_ms": 0}
    )
    driver.open_url(publish_example(lab_site, demo_server, slug))
    driver.advance_to(index=2)
    assert driver.reload_page()["index"] == "2"
    ending = driver.advance_to()

    assert "not a real person" in ending["text"]
    assert "completion code" in ending["text"]
    (logged_json,) = driver.console_messages  # so jsPsych had no warning about the plugin
    trials = read_trials(demo_server, slug)
    assert len(trials) == 12
    server_columns = ("number", "choice", "rt_ms", "reward_low", "cost_high", "other_choice")
    jspsych_columns = ("index", "response", "rt", "reward_low", "cost_high", "other_choice")
    assert [[row[key] for key in jspsych_columns] for row in json.loads(logged_json)] == [
        [trial[key] for key in server_columns] for trial in trials[2:]
    ]
    types = driver.page.evaluate(
        """async (server) => {
          const { info } = (await import(`${server}/client/jspsych.js`)).TradeoffPlugin;
          const { session, instructions } = info.parameters, { block, index, rt } = info.data;
          const all = [session, instructions, block, index, rt];
          return all.map(({ type }) => jsPsychModule.ParameterType[type]);
        }""",
        demo_server.url,
    )
    assert types == ["FUNCTION", "BOOL", "STRING", "INT", "FLOAT"]


def test_blocks_can_run_separately_and_with_custom_instructions(demo_server, lab_site, driver):
    short_block = {"trials": 2, "pause_ms": 0}
    slug = demo_server.create_study(short_block, short_block | {"cost_type": "risk"})
    timeline = """tradeoffTrials(session, {block: "delay", instructions: false, data: {half: 1}}),
      tradeoffTrials(session, {block: "risk", data: {half: 2}}),"""
    screens = []
    driver.open_url(publish_example(lab_site, demo_server, slug, timeline))
    driver.advance_to(on_screen=screens.append)
    assert [s.get("index", s["screen"]) for s in screens[:-1]] == [*"01", "instructions", *"23"]
    rows = json.loads(driver.console_messages[0])
    assert [(row["block"], row["half"]) for row in rows] == [("delay", 1)] * 2 + [("risk", 2)] * 2


def test_the_example_explains_a_study_that_fills_before_or_after_joining(
    demo_server, lab_site, driver
):
    recruitment = {"return_url": "https://lab.example/"}
    slug = demo_server.create_study(max_participants=1, recruitment=recruitment)
    instructions = driver.open_url(publish_example(lab_site, demo_server, slug))
    session_id = get_only_session(demo_server, slug)["id"]
    execute_sql(demo_server, "UPDATE sessions SET last_seen_at = 1 WHERE id = ?", session_id)
    demo_server.join(slug).submit_answer("low")
    for advance in (lambda: driver.complete_screen(instructions), driver.reload_page):
        assert "all the participants" in advance()["text"]
        assert driver.get_exit_url() == "https://lab.example/"
