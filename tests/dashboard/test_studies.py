"""Creating, editing and cloning a study in the dashboard."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.dashboard import FormParser
from tests.support.servers import make_unique_name
from tradeoff.server.dashboard.discounting import DiscountCurves
from tradeoff.server.dashboard.study_form import StudyForm
from tradeoff.study_file import StudyError, check_study, list_template_names, load_template_study


def get_study(server, slug):
    return server.admin.get(f"/api/v1/studies/{slug}").json()


def submit_form(member, path, **fields):
    return member.post_form(path, FormParser(member.get(path).text).values | fields)


@pytest.mark.parametrize("name", list_template_names())
def test_an_unmodified_form_creates_the_template_study_as_a_draft(server, experimenter, name):
    slug = make_unique_name("form")
    assert submit_form(experimenter, f"/admin/new-study/{name}", slug=slug).status_code == 303
    expected = json.loads(load_template_study(name).to_resolved_json()) | {"slug": slug}
    assert get_study(server, slug)["study"] == expected
    assert get_study(server, slug)["status"] == "draft"


def test_each_error_is_shown_beside_its_field_and_all_values_are_preserved(server, experimenter):
    fields = {
        "slug": make_unique_name("form"),
        "title": "Kept",
        "currency": "dollars",
        "blocks.0.trials": "0",
        "blocks.0.prior.log_alpha.mean": "-4",
        "blocks.0.offers.reward_low": "0,5 1,5",
        "bonus.rate": "0.1",
    }
    response = submit_form(experimenter, "/admin/new-study/delay", **fields)
    form = FormParser(response.text)
    assert response.status_code == 422
    assert form.invalid == [
        "currency",
        "blocks.0.trials",
        "blocks.0.offers.reward_low",
        "blocks.0.prior.log_alpha.sd",
        "bonus.cap",
    ]
    assert form.values.items() >= fields.items()
    assert get_study(server, fields["slug"])["code"] == "no_such_study"


def test_a_preview_plots_the_submitted_offers_and_stores_nothing(server, experimenter):
    offer_values = {"reward_low": "10 to 90 by 5", "cost_low": "0", "reward_high": "100"}
    fields = {
        f"blocks.0.offers.{key}": value
        for key, value in (offer_values | {"cost_high": "7, 30, 90"}).items()
    }
    slug = make_unique_name("form")
    response = submit_form(
        experimenter, "/admin/new-study/delay", slug=slug, preview="yes", **fields
    )
    assert f"{17 * 3} offers" in response.text
    assert get_study(server, slug)["code"] == "no_such_study"


def test_an_edit_preserves_keys_that_have_no_field(server, experimenter):
    block = {"trials": 4, "lapse": 0.1, "utility": "R / (1 + alpha * C ^ s)", "pause_ms": 0}
    block["prior"] = {"log_s": {"mean": 0, "sd": 0.5}}
    slug = server.create_study(block, consent="Line one\n\nLine two\n", debrief=False)
    server.join(slug)
    before, path = get_study(server, slug), f"/admin/studies/{slug}/edit"
    stale_fields = FormParser(experimenter.get(path).text).values
    assert submit_form(experimenter, path).status_code == 303
    assert get_study(server, slug) == before
    submit_form(experimenter, path, title="Changed")
    after = get_study(server, slug)
    assert (after["version"], after["study"]) == (2, before["study"] | {"title": "Changed"})
    assert experimenter.post_form(path, stale_fields).status_code == 409


def test_an_invalid_file_is_returned_for_correction(server, experimenter):
    slug = make_unique_name("file")
    text = f'slug = "{slug}"\n[[blocks]]\nkind = "decision"\ncost_type = "delay"\ntrails = 5\n'
    response = experimenter.post_form("/admin/study-file", files={"file": ("mine.toml", text)})
    assert response.status_code == 422
    assert "blocks.0.trails" in response.text
    corrected_text = FormParser(response.text).values["text"].replace("trails", "trials")
    assert experimenter.post_form("/admin/study-file", {"text": corrected_text}).status_code == 303
    assert get_study(server, slug)["status"] == "draft"
    assert submit_form(experimenter, f"/admin/studies/{slug}/file").status_code == 303
    assert get_study(server, slug)["study"]["blocks"][0]["trials"] == 5


def test_an_invalid_utf16_file_is_returned_as_readable_text(experimenter):
    file = ("mine.toml", "title = 'é'".encode("utf-16"))
    response = experimenter.post_form("/admin/study-file", files={"file": file})
    assert (response.status_code, FormParser(response.text).values["text"]) == (422, "title = 'é'")


def test_a_clone_is_a_draft_without_the_originals_recruitment_settings(server, experimenter):
    slug = server.create_study(
        recruitment={"codes": {"finished": "C0DE"}, "sona_url": "https://a.example"}
    )
    path, clone_slug = f"/admin/studies/{slug}/clone", make_unique_name("copy")
    assert FormParser(experimenter.post_form(path, {"slug": slug}).text).invalid == ["slug"]
    server.admin.post(f"/api/v1/studies/{slug}/clone", json={"slug": clone_slug}).raise_for_status()
    original, clone = get_study(server, slug), get_study(server, clone_slug)
    assert clone["status"] == "draft"
    assert clone["study"] == original["study"] | {"slug": clone_slug, "recruitment": {"codes": {}}}


def test_a_viewer_is_not_shown_the_pilot_link(server, members):
    slug = server.create_study()
    key = get_study(server, slug)["links"]["pilot"].partition("=")[2]
    for tab in ("", "/design"):
        assert key not in members["viewer"].get(f"/admin/studies/{slug}{tab}").text
        assert key in members["experimenter"].get(f"/admin/studies/{slug}{tab}").text


FORM = StudyForm(load_template_study("delay"), is_new=True)
FIELD_TEXTS = st.text(max_size=12) | st.sampled_from(
    ["1", "-1", "nan", "1e999", "1 to 9 by 0", "2 3"]
)


@given(
    st.dictionaries(st.sampled_from([field.path for field in FORM.fields]), FIELD_TEXTS, max_size=4)
)
def test_any_input_gives_a_study_or_errors_on_form_fields(fields):
    try:
        error_paths = {FORM.parse_study(fields).slug and "slug"}
    except StudyError as error:
        error_paths = {problem.field for problem in error.problems}
    assert error_paths <= {field.path for field in FORM.fields}


def test_a_discount_curve_follows_the_closed_form_and_names_the_half_life():
    study = check_study({"slug": "s", "blocks": [{"kind": "decision", "cost_type": "delay"}]})
    discounting = DiscountCurves.from_block(study.blocks[0])
    (relative_values,) = discounting.compute_relative_values(np.array([[-5.0], [0.0]]))
    assert relative_values == pytest.approx(1 / (1 + np.exp(-5) * discounting.costs), abs=1e-3)
    assert discounting.describe_curve(relative_values) == "100 loses half its value in 148 days"
