"""An end-to-end test of a study in a browser, from the first login to the bonus file."""

import csv
import re

import numpy as np
from playwright.sync_api import expect

from tests.support.dashboard import PASSWORD, open_checked_page
from tests.support.pacing import finish_slowly
from tests.support.servers import Server, wait_until

TRIAL_COUNT = 6


def create_chooser(rng):
    alpha = np.exp(rng.normal(-3, 1))

    def choose_option(trial):
        offer = trial["offer"]
        utility_difference = offer["reward_low"] - offer["reward_high"] / (
            1 + alpha * offer["cost_high"]
        )
        return "low" if rng.logistic() < 0.3 * utility_difference else "high"

    return choose_option


def click_by_name(page, name, role="button"):
    page.get_by_role(role, name=name, exact=True).click()


def open_tab(page, name):
    page.get_by_role("navigation", name="Study").get_by_text(name).click()


def download_file(page, name, output_directory):
    with page.expect_download() as download:
        page.get_by_role("link", name=name).first.click()
    download.value.save_as(path := output_directory / download.value.suggested_filename)
    return path


def read_rows(path):
    with path.open() as file:
        return list(csv.reader(file))


def complete_pilot(page):
    with page.context.expect_page() as new_page:
        click_by_name(page, "Try as a pilot", "link")
    task_page = new_page.value
    task_page.wait_for_load_state()

    def advance_task():
        task_page.evaluate("document.querySelector('main button:enabled')?.click()")
        return task_page.get_by_text("Thank you").count()

    wait_until(advance_task, interval_seconds=0.2)
    task_page.close()


def test_a_study_runs_from_first_login_to_bonus_file(browser, tmp_path):
    expect.set_options(timeout=120_000)
    with (
        Server(f"sqlite:///{tmp_path}/lab.db", fit_workers=1) as server,
        open_checked_page(browser, server) as page,
    ):
        page.goto(re.search(r"Create your account: (\S+)", server.read_log())[1])
        for label, text in (("Name", "ada"), ("Password", PASSWORD), ("Password again", PASSWORD)):
            page.get_by_label(label, exact=True).fill(text)
        click_by_name(page, "Save and sign in")

        click_by_name(page, "New study", "link")
        page.get_by_role("link", name="Now or later").click()
        page.get_by_label("Short name").fill("first")
        page.get_by_label("Trials in each phase").fill(str(TRIAL_COUNT))
        page.get_by_label("Money for each unit of reward").fill("0.05")
        click_by_name(page, "Create draft")
        expect(page.get_by_label("Most for one participant")).to_have_accessible_description(
            "Is required."
        )
        page.get_by_label("Most for one participant").fill("5")
        click_by_name(page, "Create draft")
        assert "/s/first?PROLIFIC_PID=" in page.get_by_label("Prolific link").first.input_value()

        complete_pilot(page)
        click_by_name(page, "Open to participants")
        expect(page.get_by_text("Waiting for the first participant")).to_be_visible()
        rng, expected_bonuses = np.random.default_rng(0), {}
        participants = [
            server.join("first", f"p{index:02}", source="prolific") for index in range(30)
        ]
        for index, participant in enumerate(participants):
            finish_slowly(server, participant, create_chooser(rng))
            if not (bonus := participant.fetch_view()["ending"]["bonus"])["delay_days"]:
                expected_bonuses[f"p{index:02}"] = f"{bonus['amount']:.2f}"
        expect(page.locator("#totals")).to_contain_text(re.compile(r"Finished\s*30"))

        open_tab(page, "Participants")
        expect(page.get_by_role("link", name="Pilots 1")).to_be_visible()
        page.get_by_label("Their Prolific, SONA or other id").fill("p07")
        click_by_name(page, "Find")
        page.get_by_label("Reason").fill("Wrote in to say that they had guessed")
        click_by_name(page, "Exclude")

        open_tab(page, "Fits")
        click_by_name(page, "Start fit")
        report = page.frame_locator("iframe")
        expect(report.locator(".facts")).to_contain_text(re.compile(r"Participants\s*29"))
        expect(report.locator(".plot svg").first).to_be_visible()
        fit_table_path = download_file(page, "participants.csv", tmp_path)
        fit_url = page.url.replace("/admin/", "/api/v1/")

        page.goto("/admin/studies/first/export")
        export_path = download_file(page, "trials.csv", tmp_path)
        assert len(read_rows(export_path)) == 1 + 29 * TRIAL_COUNT
        assert participants[7].id not in export_path.read_text()
        result = server.run_command(
            "fit", "choice", export_path, "--out", tmp_path / "out", "--processes", 1
        )
        assert result.returncode == 0, result.stderr
        assert read_rows(tmp_path / "out" / "participants.csv") == read_rows(fit_table_path)

        open_tab(page, "Bonuses")
        total = sum(map(float, expected_bonuses.values()))
        assert total > 0
        expect(page.get_by_text(f"{total:.2f} USD", exact=True)).to_be_visible()
        page.get_by_label("Currency of the study on Prolific").select_option("USD")
        click_by_name(page, "Make a batch")
        assert dict(read_rows(download_file(page, "Download", tmp_path))) == expected_bonuses
        expect(page.get_by_text("Nothing is due.")).to_be_visible()

        page.goto(f"/admin/sessions/{participants[3].id}")
        page.get_by_label("to confirm").fill(participants[3].id)
        click_by_name(page, "Erase for good")
        wait_until(lambda: server.admin.get(fit_url).json()["status"] == "done", 120, 0.2)
        assert server.admin.get(fit_url).json()["participants"] == 28
        assert participants[3].id not in server.admin.get(f"{fit_url}/files/participants.csv").text

        click_by_name(page, "Log", "link")
        assert page.locator("tbody td:nth-child(3)").all_inner_texts()[::-1] == [
            *("set password", "sign in", "create study", "set status", "look up participant"),
            *("exclude participant", "start fit", "download fit file", "export"),
            *("make bonus batch", "download bonus file", "erase participant", "download fit file"),
        ]
