"""Conflict checks and writes for an output directory, which holds the results of one job."""

import hashlib
import json
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pydantic import ValidationError

from tradeoff.analysis.results.file_replacement import replace_files
from tradeoff.analysis.settings import StrictSettingsModel
from tradeoff.models.errors import InputError

RECORD_FILE_NAME = "result.json"
REPORT_FILE_NAME = "report.html"

_COMMON_FILES = (RECORD_FILE_NAME, REPORT_FILE_NAME, "participants.csv", "trials.csv")
_TABLES_BY_KIND = {
    "choice": ("groups", "differences"),
    "alignment": ("measures",),
    "simulation": ("sessions", "recovery", "rules", "power", "items", "ratings"),
}

type Provenance = Mapping[str, Any]
"""With the settings, identifies a job: `data` and, for a simulation, `study`, as in result.json."""


class OutputConflictError(InputError):
    """Writing would overwrite a file that the same job did not write."""


def list_possible_files(kind: str) -> list[str]:
    """List the file names that a job of `kind` may write, for a check before it runs."""
    return [*_COMMON_FILES, *(f"{name}.csv" for name in _TABLES_BY_KIND.get(kind, ()))]


def check_output_directory(
    directory: Path,
    names: Collection[str],
    settings: StrictSettingsModel,
    provenance: Provenance,
    replace: bool,
) -> list[str]:
    """Return the existing files that writing `names` removes, or raise OutputConflictError.

    Without `replace`, each must be unmodified output of the same job. An input file of the job
    is never removed.
    """
    record = _read_record(directory)
    recorded_names = record.get("written", ())
    paths = sorted(directory.iterdir()) if directory.is_dir() else []
    input_hashes = {file["sha256"] for file in provenance["data"]["files"]}
    old_names, foreign_names = [], []
    for path in (path for path in paths if path.name in names or path.name in recorded_names):
        if not path.is_file():
            raise OutputConflictError(
                f"{path} is not a regular file; choose another output directory", "out"
            )
        with path.open("rb") as file:
            sha256 = hashlib.file_digest(file, "sha256").hexdigest()
        if sha256 in input_hashes:
            raise OutputConflictError(
                f"the results would overwrite {path}, which is an input file; "
                "choose another output directory",
                "out",
            )
        # The record has no hash of itself, and an earlier release wrote none at all.
        expected_sha256 = record.get("written_sha256", {}).get(path.name, sha256)
        if path.name in recorded_names and sha256 == expected_sha256:
            old_names.append(path.name)
        elif path.name in names:
            foreign_names.append(path.name)
    conflict = _describe_other_job(record, settings, provenance) if record else None
    if foreign_names and not conflict:
        conflict = f"{', '.join(foreign_names)}, which this job did not write or which was edited"
    if conflict and not replace:
        raise OutputConflictError(
            f"{directory} holds {conflict}; choose another output directory, or add --replace "
            "(in Python, replace=True)",
            "out",
        )
    return [*old_names, *foreign_names]


def write_results(
    directory: Path,
    files: Mapping[str, bytes],
    settings: StrictSettingsModel,
    provenance: Provenance,
    replace: bool,
) -> None:
    """Replace the earlier results in `directory` with `files`, or change nothing on error."""
    old_names = check_output_directory(directory, files, settings, provenance, replace)
    directory.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=directory, prefix=".") as temporary_directory:
        (staging_directory := Path(temporary_directory, "results")).mkdir()
        for name, content in files.items():
            (staging_directory / name).write_bytes(content)
        # The record is removed last and added first, so it lists every file that a crash leaves.
        replace_files(
            staging_directory,
            sorted(files, key=lambda name: name != RECORD_FILE_NAME),
            directory,
            sorted(old_names, key=lambda name: name == RECORD_FILE_NAME),
        )


def _read_record(directory: Path) -> dict[str, Any]:
    """Return the parsed result.json, or {} unless `directory` has one that tradeoff wrote."""
    with suppress(FileNotFoundError, IsADirectoryError, ValueError):
        record = json.loads((directory / RECORD_FILE_NAME).read_bytes())
        if isinstance(record, dict) and record.keys() >= {"kind", "settings", "data", "written"}:
            return record
    return {}


def _describe_other_job(
    record: Provenance, settings: StrictSettingsModel, provenance: Provenance
) -> str | None:
    """Describe how the job in `record` differs from the current job. Return None if it does not."""
    if not _is_same_settings(record["settings"], settings):
        difference = "other settings"
    elif "study" in record:
        if record["study"]["sha256"] == provenance["study"]["sha256"]:
            return None
        difference = "another study"
    elif _is_same_data(record["data"], provenance["data"]):
        return None
    else:
        difference = "other data"
    return f"{record['kind']} results from {difference}"


def _is_same_settings(stored: Mapping[str, Any], settings: StrictSettingsModel) -> bool:
    """Parsing `stored` fills in the defaults of settings that were added after it was written."""
    try:
        parsed = settings.model_validate(stored)
    except ValidationError, InputError:
        return False
    return parsed.model_dump(mode="json") == settings.model_dump(mode="json")


def _is_same_data(old: Mapping[str, Any], new: Mapping[str, Any]) -> bool:
    """Compare the trials' hashes, then the files', which another version may parse differently."""
    old_files, new_files = (
        {(Path(file["name"]).name, file["sha256"]) for file in data["files"]} for data in (old, new)
    )
    # An in-memory table has no file hash.
    are_hashed = bool(new_files) and all(sha256 for _, sha256 in new_files)
    return old["sha256"] == new["sha256"] or (are_hashed and old_files == new_files)
