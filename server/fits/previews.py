"""Previewing and validating stored uploads under a fit's settings."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any

from tradeoff.analysis.setting_notation import format_json, use_formatter
from tradeoff.analysis.settings import FitSettings
from tradeoff.models.errors import InputError
from tradeoff.server.context import AppContext
from tradeoff.server.errors import FieldProblem
from tradeoff.server.fits.advice import format_form_fields
from tradeoff.server.fits.messages import DataSummary, StoredUpload, UploadPreview
from tradeoff.server.fits.uploads import get_upload, load_file
from tradeoff.server.fits.validation import get_request_field, parse_request_settings
from tradeoff.server.subprocesses.pool import run_in_subprocess

# Lazy, because these import SciPy and Polars. Only functions that run in a subprocess use them.
lazy from tradeoff.analysis.fitting import validate_fit
lazy from tradeoff.analysis.preview import build_preview

_MAX_PREVIEW_ATTEMPTS = 5
_MAPPING_SETTINGS = ("columns", "codes", "constants", "keep", "drop")


@dataclass
class Validation:
    """Has either `problem` or `data`. `preview` is None if no file could be read as a table."""

    problem: FieldProblem | None = None
    data: DataSummary | None = None
    warnings: Sequence[str] = ()
    preview: UploadPreview | None = None


def preview_upload(
    context: AppContext, upload_id: str, kind: str, settings: Mapping[str, Any]
) -> UploadPreview:
    """Return the upload's first rows and the column mapping that `settings` gives."""
    return run_in_subprocess(
        context,
        _preview_file,
        get_upload(context, upload_id),
        parse_request_settings(kind, settings),
    )


def validate_uploads(
    context: AppContext, uploads: Sequence[StoredUpload], settings: FitSettings
) -> Validation:
    """Read all `uploads` as a fit would. Messages name the dashboard's fields."""
    return run_in_subprocess(context, _validate_files, uploads, settings)


def _preview_file(
    context: AppContext, upload: StoredUpload, settings: FitSettings
) -> UploadPreview:
    file = load_file(context, upload.id, upload.name)
    with use_formatter(format_json):
        result = UploadPreview(**asdict(build_preview(settings, file)))
        try:
            validate_fit(settings, file)
        except InputError as error:
            result.problem, result.problem_field = str(error), error.field
    return result


def _validate_files(
    context: AppContext, uploads: Sequence[StoredUpload], settings: FitSettings
) -> Validation:
    files, result = [load_file(context, upload.id, upload.name) for upload in uploads], Validation()
    with use_formatter(format_form_fields):
        try:
            dataset = validate_fit(settings, files)
            result.data = DataSummary.from_description(dataset.describe())
            result.warnings = dataset.warnings
            relevant_names = " ".join(result.data.files[:1])
        except InputError as error:
            result.problem = FieldProblem(field=get_request_field(error.field), message=str(error))
            relevant_names = str(error)
    # Preview the file that the problem names, or else the first that has trials.
    files.sort(key=lambda file: -len(file.name) if file.name in relevant_names else 0)
    # A mapping that names an absent column must not hide the file's columns.
    unmapped = settings.model_copy(update={key: {} for key in _MAPPING_SETTINGS})
    for index in range(min(len(files), _MAX_PREVIEW_ATTEMPTS)):
        for candidate in (settings, unmapped):
            with suppress(InputError):
                result.preview = UploadPreview(**asdict(build_preview(candidate, files[index:])))
                return result
    return result
