"""Writing an export to disk. Only unedited output of the same job is overwritten.

An export file cannot store its provenance, so the audit log records each output's SHA-256.
"""

import hashlib
import json
import math
import zipfile
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlalchemy import select
lazy import polars as pl

from tradeoff.analysis.results.file_replacement import replace_file, replace_files
from tradeoff.models.errors import InputError
from tradeoff.server.access.actors import Actor
from tradeoff.server.access.audit_log import commit_audit_entry
from tradeoff.server.access.tables import audit_entries
from tradeoff.server.context import AppContext
from tradeoff.server.exports import catalogue, psychds
from tradeoff.server.exports.formats import encode_csv
from tradeoff.server.exports.participants import export_identity_key
from tradeoff.server.exports.trials import Export, SessionFilter
from tradeoff.server.storage.tables import sessions
from tradeoff.server.studies.service import StoredStudy

IDENTITIES_NAME = "identities.csv"


@dataclass(frozen=True)
class ExportJob:
    """`name` is IDENTITIES_NAME or a key of `catalogue.FILES`. With `as_directory`, the Psych-DS
    dataset is written unzipped."""

    context: AppContext
    actor: Actor
    study: StoredStudy
    name: str
    with_excluded: bool
    as_directory: bool

    def save(self, path: Path, replace: bool) -> None:
        """Raises InputError, before any work, if `path` holds anything else and not `replace`."""
        old_names = self._check_path(path, replace)
        # Renamed once complete, so that `path` never holds a partial export.
        parent = path if path.is_dir() else path.parent
        with TemporaryDirectory(dir=parent, prefix=".") as temporary_directory:
            self._write_output(temporary_path := Path(temporary_directory, "export"))
            action, detail = self._describe_job()
            detail = _append_hash(detail, _hash_export(temporary_path))
            commit_audit_entry(self.context, self.actor, action, self.study.slug, detail)
            if path.is_dir():
                replace_files(
                    temporary_path, psychds.list_dataset_files(temporary_path), path, old_names
                )
            else:
                replace_file(temporary_path, path)

    @property
    def _session_filter(self) -> SessionFilter:
        return SessionFilter(self.study.id, with_excluded=self.with_excluded)

    def _describe_job(self) -> tuple[str, str]:
        """Return the action and the detail of this job's log entries."""
        if self.name == IDENTITIES_NAME:
            return "export recruiter ids", ""
        return "export", catalogue.describe_export(self.name, self.with_excluded)

    def _write_output(self, path: Path) -> None:
        if self.name == IDENTITIES_NAME:
            path.touch(mode=0o600)
            path.write_bytes(b"".join(encode_csv(export_identity_key(self.context, self.study.id))))
        elif self.as_directory:
            psychds.write_directory(
                psychds.generate_dataset_files(self.context, self.study, self._session_filter), path
            )
        else:
            with path.open("wb") as file:
                catalogue.FILES[self.name].write(
                    self.context, self.study, self._session_filter, file
                )

    def _check_path(self, path: Path, replace: bool) -> list[str]:
        """Return the dataset files that a directory at `path` holds."""
        if not path.parent.is_dir():
            raise InputError(
                f"the directory {path.parent} does not exist; create it first", "--out"
            )
        if not path.exists():
            return []
        if not (path.is_dir() if self.as_directory else path.is_file()):
            expected = "a directory" if self.as_directory else "a regular file"
            raise InputError(f"{path} exists and is not {expected}; give another path", "--out")
        old_names = psychds.list_dataset_files(path) if self.as_directory else []
        is_empty = not (old_names if self.as_directory else path.stat().st_size)
        if not (replace or is_empty or self._is_previous_output(path)):
            raise InputError(
                f"{path} exists, and this export of {self.study.slug} did not write it or it was "
                "edited since; give another name, or add --replace",
                "--out",
            )
        return old_names

    def _is_previous_output(self, path: Path) -> bool:
        action, detail = self._describe_job()
        query = select(audit_entries.c.detail, audit_entries.c.at).where(
            audit_entries.c.actor == self.actor.name,
            audit_entries.c.action == action,
            audit_entries.c.subject == self.study.slug,
        )
        entries = self.context.database.fetch_all(query)
        details = {entry.detail for entry in entries}
        if _append_hash(detail, _hash_export(path)) in details:
            return True
        # An earlier release logged no hash. A file modified after the upgrade is not its output.
        prefix = _append_hash(detail, "")
        upgraded_at = min((e.at for e in entries if e.detail.startswith(prefix)), default=math.inf)
        return (
            detail in details
            and path.is_file()
            and path.stat().st_mtime < upgraded_at
            and self._has_expected_content(path)
        )

    def _has_expected_content(self, path: Path) -> bool:
        """Return whether the file has this job's columns, and only this study's pseudonyms."""
        try:
            if not (export := self._read_export()):
                with zipfile.ZipFile(path) as archive:
                    description = json.loads(archive.read(psychds.DESCRIPTION_NAME))["description"]
                return f" in the study {self.study.slug}, " in description
            if self.name.endswith(".parquet"):
                table = pl.scan_parquet(path, glob=False)
            else:
                separator = "\t" if self.name.endswith(".txt") else ","
                table = pl.scan_csv(path, separator=separator, infer_schema=False, glob=False)
            columns = tuple(table.collect_schema())
            ids = table.select(pl.first().cast(pl.String).unique()).collect().to_series()
        except pl.exceptions.PolarsError, zipfile.BadZipFile, KeyError, ValueError:
            return False
        query = select(sessions.c.id).where(sessions.c.study_id == self.study.id)
        session_ids = set(self.context.database.fetch_column(query))
        # That release's files may lack the last column, and hBayesDM's ids may name a phase.
        has_expected_columns = columns in (export.columns, export.columns[:-1])
        return has_expected_columns and {str(cell).partition("_")[0] for cell in ids} <= session_ids

    def _read_export(self) -> Export | None:
        """Return None for Psych-DS, which is not one table."""
        if self.name == IDENTITIES_NAME:
            return export_identity_key(self.context, self.study.id)
        read = catalogue.FILES[self.name].read
        return read(self.context, self._session_filter) if read else None


def _append_hash(detail: str, sha256: str) -> str:
    return ", ".join(filter(None, (detail, f"SHA-256 {sha256}")))


def _hash_export(path: Path) -> str:
    """Return the SHA-256 of a file, or of the names and hashes of a Psych-DS directory's files."""
    if path.is_dir():
        hashes = {name: _hash_export(path / name) for name in psychds.list_dataset_files(path)}
        return hashlib.sha256(json.dumps(hashes).encode()).hexdigest()
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
