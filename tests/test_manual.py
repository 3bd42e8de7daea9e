"""The manual's examples run, and the commands, options and links that it names exist."""

import re
import shlex
import shutil
import subprocess
import tomllib

import pytest
from typer.main import get_command

from tests.manual_inputs import build_social_example_variables, write_inputs
from tests.support.manual import (
    PAGES,
    ExampleShell,
    list_runnable_commands,
    read_examples,
    reduce_repetitions,
)
from tests.support.servers import DELAY_BLOCK, TRADEOFF_COMMAND, Server
from tradeoff.cli.main import app
from tradeoff.study_file import check_study

for_each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
requires_curl = pytest.mark.skipif(not shutil.which("curl"), reason="curl is not on PATH")


@pytest.fixture(scope="module")
def demo_server(tmp_path_factory):
    """A server with a fit worker, and a study `demo` with one finished session."""
    with Server(f"sqlite:///{tmp_path_factory.mktemp('manual')}/db", fit_workers=1) as server:
        server.join(server.create_study({"trials": 10}, slug="demo")).finish_session()
        yield server


def run_command(command, directory, server):
    process = subprocess.run(
        command, cwd=directory, env=server.environment, capture_output=True, text=True
    )
    assert process.returncode == 0, f"{command}: {process.stderr}"
    return process.stdout


def test_every_study_file_is_valid():
    studies = [tomllib.loads(block) for page in PAGES for block in read_examples(page, "toml")]
    assert len(studies) > 6
    for study in studies:
        study["blocks"] = [DELAY_BLOCK | block for block in study.get("blocks", [{}])]
        check_study({"slug": "fragment"} | study)


def test_first_study_commands_produce_reports_and_a_backup(tmp_path):
    (tmp_path / "pilot.toml").write_text(read_examples("first-study.md", "toml")[0])
    with Server(f"sqlite:///{tmp_path}/tradeoff-data/tradeoff.db") as server:
        for line in "".join(read_examples("first-study.md", "sh")).splitlines():
            run_command([*TRADEOFF_COMMAND, *shlex.split(line)[1:]], tmp_path, server)
            if "create" in line:
                participant = server.join("pilot")
                participant.finish_session()
        assert participant.id in (tmp_path / "results" / "participants.csv").read_text()
        for output_path in ("plan/report.html", "results/report.html", "pilot-backup.db"):
            assert (tmp_path / output_path).stat().st_size > 10_000


@pytest.mark.parametrize(
    "page", [page for page in PAGES if read_examples(page, "python")], ids=lambda page: page.name
)
def test_every_python_example_runs(page, server, tmp_path, monkeypatch):
    write_inputs(page.name, tmp_path, server)
    monkeypatch.chdir(tmp_path)
    variables = build_social_example_variables() if page.name == "social-models.md" else {}
    for example in read_examples(page, "python"):
        exec(reduce_repetitions(example), variables)
        for output_directory in re.findall(r'\.write\("(.*?)"', example):
            assert (tmp_path / output_directory / "report.html").exists()


@requires_curl
def test_the_curl_example_creates_a_study(server, tmp_path):
    ExampleShell(server, tmp_path).run_page("api.md")
    assert server.join("from-curl").trial["block"] == "risk"


@requires_curl
@pytest.mark.parametrize(
    "page",
    [p for p in PAGES if list_runnable_commands(p) and p.name not in ("api.md", "first-study.md")],
    ids=lambda page: page.name,
)
def test_remaining_shell_examples_run(page, demo_server, postgresql, tmp_path):
    write_inputs(page.name, tmp_path, demo_server)
    ExampleShell(demo_server, tmp_path, postgresql).run_page(page)


@for_each_page
def test_every_code_block_has_a_known_language(page):
    languages = re.findall(r"^ *```(.*)", page.read_text("utf-8"), re.M)[::2]
    assert set(languages) <= {"sh", "toml", "python", "json", "js", "html", "ini"}


@for_each_page
def test_documented_commands_and_options_exist(page):
    text = page.read_text("utf-8").replace("\\\n", "")
    for line in re.findall(r"(?:`|&& )tradeoff ([a-z][^`\n]*)", text) + [
        line
        for block in read_examples(page, "sh")
        for line in re.findall(r"^tradeoff (.*)", block, re.M)
    ]:
        command, arguments = get_command(app), line.split()
        while arguments and hasattr(command, "commands"):
            command = command.commands[arguments.pop(0)]
        known_options = {option for parameter in command.params for option in parameter.opts}
        assert {argument for argument in arguments if argument.startswith("--")} <= known_options, (
            line
        )


@for_each_page
def test_relative_links_and_anchors_resolve(page):
    for target, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        linked_page = page.parent / target if target else page
        assert linked_page.exists(), target
        if heading:
            titles = re.findall(r"^#+ (.*)", linked_page.read_text("utf-8"), re.M)
            assert heading in [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]
