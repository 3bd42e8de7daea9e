"""The study editor: a form view and a file view of the same unsaved study.

The page holds all of the editor's state, in hidden fields:

| field | value |
| --- | --- |
| `protocol` | The id of the protocol that was current when editing began |
| `reviewed` | The id of another editor's newer protocol, after its differences were displayed |
| `unsaved` | In the form view, the JSON of the study last submitted from the file view |
"""

import json
from typing import Any

import webencodings
from fastapi import Response

from tradeoff.design.session.description import list_study_warnings
from tradeoff.design.study.study import Study
from tradeoff.design.study.validation_errors import describe_syntax_error
from tradeoff.models.errors import InputError
from tradeoff.server.dashboard.design_figures import build_block_previews
from tradeoff.server.dashboard.page import Page
from tradeoff.server.dashboard.study_form import StudyData, StudyForm, dump_study
from tradeoff.server.dashboard.study_merge import Difference, find_differences, merge_changes
from tradeoff.server.errors import ApiError
from tradeoff.server.studies import audited_service
from tradeoff.server.studies.service import (
    StoredStudy,
    find_submitted_json,
    get_study,
    get_submitted_json,
)
from tradeoff.study_file import MAX_STUDY_BYTES, check_study, parse_study

# A form field is limited to 1 MiB, and a browser sends each line break as two bytes.
_MAX_TEXT_BYTES = 2**19


class StudyEditor:
    """Edits `stored`, or a new study based on `template` if `stored` is None."""

    def __init__(
        self, page: Page, stored: StoredStudy | None = None, template: Study | None = None
    ) -> None:
        self._page, self._stored, self._template = page, stored, template
        self._differences: list[Difference] = []
        self._reviewed = page.get_text("reviewed")
        self._base_id, self._base_text = 0, ""
        if stored:
            submitted_id = page.get_text("protocol") if page.form else str(stored.protocol.id)
            self._base_id = (
                int(submitted_id) if submitted_id.isdecimal() and len(submitted_id) < 10 else 0
            )
            if (text := find_submitted_json(page.context, stored, self._base_id)) is None:
                message = "this form is not of any version of the study; open the editor again"
                raise ApiError(409, "changed", message)
            self._base_text = text

    def open_form(self) -> Response:
        study = self._load_form_study()
        return self._render_form(self._create_form(study), study, "")

    def open_file(self) -> Response:
        text = _format_json(json.loads(self._base_text))
        return self._render_file(text if _is_within_field_limit(text) else "")

    def submit_form(self) -> Response:
        page = self._page
        form, study = self._create_form(self._load_form_study()), None
        submitted = {name: page.get_text(name) for name in page.form}
        with page.catch_errors():
            if page.get_text("view") == "file":
                page.actor.is_audited = True
                return self._render_file(
                    _check_field_limit(_format_json(form.build_study_data(submitted)))
                )
            study = form.parse_study(submitted)
            if "preview" not in page.form:
                return self._save_study(study)
            page.actor.is_audited = True
        return self._render_form(form, study, page.get_text("unsaved"))

    def submit_file(self) -> Response:
        page = self._page
        text = page.get_text("text")
        content = text.encode()
        name = "study.json" if text.lstrip().startswith("{") else "study.toml"
        for upload in page.get_files("file")[:1]:
            content, name = upload.file.read(MAX_STUDY_BYTES + 1), str(upload.filename)
            if len(content) <= _MAX_TEXT_BYTES:
                text = webencodings.decode(content, "utf-8", errors="replace")[0]
        with page.catch_errors():
            study = _parse_file(content, name)
            if page.get_text("view") != "form":
                return self._save_study(study)
            page.actor.is_audited = True
            unsaved = _check_field_limit(json.dumps(dump_study(study), ensure_ascii=False))
            return self._render_form(self._create_form(study), study, unsaved)
        return self._render_file(text)

    def _load_form_study(self) -> Study:
        """Return the study to which the form's fields are applied as changes."""
        if unsaved := self._page.get_text("unsaved"):
            return parse_study(unsaved.encode(), "unsaved.json")
        if self._stored:
            return Study.from_stored(self._base_text)
        if self._template is None:
            raise InputError("start from a ready study, or from a study file")
        return self._template

    def _create_form(self, study: Study) -> StudyForm:
        return StudyForm(study, is_new=self._stored is None)

    def _save_study(self, study: Study) -> Response:
        """Create or update the study. `study.status` is ignored: only the status buttons set it."""
        page = self._page
        if self._stored is None:
            audited_service.create_study(
                page.context, page.actor, study.model_copy(update={"status": "draft"})
            )
            return page.redirect(f"/admin/studies/{study.slug}/design", "created")
        slug, ours, expected_id = self._stored.slug, dump_study(study), self._base_id
        has_other_status = (
            "status" in study.model_fields_set and study.status != self._stored.status
        )
        base = json.loads(self._base_text)
        if self._reviewed == str(self._stored.protocol.id):
            theirs = json.loads(get_submitted_json(page.context, self._stored))
            study = check_study(merge_changes(base, theirs, ours))
            expected_id = self._stored.protocol.id
        elif "status" in study.model_fields_set:
            study = check_study(ours)
        try:
            audited_service.update_study(page.context, page.actor, slug, study, expected_id)
        except ApiError as error:
            if error.code == "changed":
                self._compare_with_current(slug, base, ours)
            raise
        notice = "saved_without_status" if has_other_status else "saved"
        return page.redirect(f"/admin/studies/{slug}/design", notice)

    def _compare_with_current(self, slug: str, base: StudyData, ours: StudyData) -> None:
        current = get_study(self._page.context, slug)
        theirs = json.loads(get_submitted_json(self._page.context, current))
        self._differences = list(find_differences(base, theirs, ours))
        self._reviewed = str(current.protocol.id)

    def _render_form(self, form: StudyForm, design: Study | None, unsaved: str) -> Response:
        page, values = self._page, form.format_values()
        return self._render_editor(
            "study_form.html",
            form=form,
            values=values | {path: page.get_text(path) for path in values if path in page.form},
            unsaved=unsaved,
            labels={field.path: field.label for field in form.fields},
            design=design,
            previews=build_block_previews(design) if design else {},
            warnings=list_study_warnings(design) if design else [],
        )

    def _render_file(self, text: str) -> Response:
        return self._render_editor(
            "study_file.html", text=text, labels={}, max_bytes=MAX_STUDY_BYTES
        )

    def _render_editor(self, template: str, **values: Any) -> Response:
        return self._page.render(
            template,
            study=self._stored,
            base_id=self._base_id,
            reviewed=self._reviewed,
            differences=self._differences,
            **values,
        )


def _parse_file(content: bytes, name: str) -> Study:
    if not content.strip():
        raise InputError("choose a study file, or paste one", "file")
    try:
        return parse_study(content, name)
    except InputError as error:
        if error.field != name:
            raise
        cause = error.__context__
        raise InputError(describe_syntax_error(cause) if cause else str(error), "text") from None


def _format_json(data: StudyData) -> str:
    return json.dumps(data, indent=2, ensure_ascii=False)


def _is_within_field_limit(text: str) -> bool:
    return len(text.encode()) <= _MAX_TEXT_BYTES


def _check_field_limit(text: str) -> str:
    if not _is_within_field_limit(text):
        raise InputError(
            f"a study of over {_MAX_TEXT_BYTES // 1024} KB cannot switch views while unsaved; "
            "save it here first"
        )
    return text
