"""The output of an analysis, its provenance, and its serialization to files."""

import hashlib
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

import polars as pl

from tradeoff.analysis.report.page import render_report
from tradeoff.analysis.report.parts import Section
from tradeoff.analysis.results.notebook import convert_to_pandas, render_preview
from tradeoff.analysis.results.output_directory import (
    RECORD_FILE_NAME,
    REPORT_FILE_NAME,
    write_results,
)
from tradeoff.analysis.settings import FitSettings, StrictSettingsModel
from tradeoff.analysis.spreadsheet import format_csv
from tradeoff.analysis.strict_json import to_json
from tradeoff.analysis.tables.reading import Dataset
from tradeoff.models.errors import InputError


@dataclass(frozen=True, eq=False)
class AnalysisOutput:
    """`participants` has one row per fit, and `trials` one row per fitted trial.

    `summary` has the group-level results. Each of `tables` is written as NAME.csv. `sections` may
    be a function, which is called only when the report is rendered.
    """

    participants: pl.DataFrame
    trials: pl.DataFrame
    summary: Mapping[str, Any] = field(default_factory=dict)
    sections: Sequence[Section] | Callable[[], Sequence[Section]] = ()
    warnings: Sequence[str] = ()
    tables: Mapping[str, pl.DataFrame] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Result(AnalysisOutput):
    """An analysis's output with its `provenance`: data, settings, seed and version."""

    provenance: Mapping[str, Any] = field(default_factory=dict)
    settings: StrictSettingsModel = field(kw_only=True)

    @classmethod
    def from_output(cls, output: AnalysisOutput, settings: FitSettings, data: Dataset) -> Self:
        provenance = {
            "kind": settings.kind,
            "version": version("tradeoff"),
            "seed": settings.seed,
            "settings": settings.model_dump(mode="json"),
            "data": data.describe(),
        }
        output = replace(output, warnings=[*data.warnings, *output.warnings])
        return cls(**vars(output), provenance=provenance, settings=settings)

    def to_json(self, file_hashes: Mapping[str, str] | None = None) -> str:
        """Serialize everything except `trials`. Non-finite numbers become null.

        `file_hashes` has the SHA-256 of each other output file, so that a rerun can detect edits.
        """
        fields: dict[str, Any] = {
            "written": [*self._get_csv_tables(), RECORD_FILE_NAME, REPORT_FILE_NAME]
        }
        if file_hashes:
            fields["written_sha256"] = file_hashes
        fields |= {"warnings": self.warnings, "summary": self.summary}
        return to_json({**self.provenance, **fields, "participants": self.participants.to_dicts()})

    def to_html(self) -> str:
        sections = self.sections() if callable(self.sections) else self.sections
        return render_report(self.provenance, self.participants, self.warnings, sections)

    def to_pandas(self, table: str = "participants") -> Any:
        """Convert `participants`, `trials` or one of `tables` to a DataFrame. Requires pandas."""
        tables = self._get_tables()
        if table not in tables:
            raise InputError(f"table is {table!r}; use one of {', '.join(tables)}", "table")
        return convert_to_pandas(tables[table])

    def _repr_html_(self) -> str:
        notes = [f"Tables: {', '.join(self._get_tables())}."]
        notes += [f"Warning: {warning}" for warning in self.warnings]
        return render_preview(
            f"tradeoff result: {self.provenance['kind']}", notes, self.participants
        )

    def render_files(self) -> dict[str, bytes]:
        """Return the content of each file that `write` writes, by file name."""
        files = {name: format_csv(table).encode() for name, table in self._get_csv_tables().items()}
        report = {REPORT_FILE_NAME: self.to_html().encode()}
        hashes = {name: hashlib.sha256(data).hexdigest() for name, data in (files | report).items()}
        return files | {RECORD_FILE_NAME: self.to_json(hashes).encode()} | report

    def write(
        self, output_directory: str | os.PathLike[str], *, replace: bool = False
    ) -> list[Path]:
        """Write the files to `output_directory`, replacing earlier results of the same job.

        Raises InputError if that would overwrite any other file and `replace` is false. Also raises
        it if an old file is locked; the new results are then in a subdirectory that the error
        names.
        """
        files = self.render_files()
        write_results(Path(output_directory), files, self.settings, self.provenance, replace)
        return [Path(output_directory, name) for name in files]

    def _get_tables(self) -> dict[str, pl.DataFrame]:
        return {"participants": self.participants, "trials": self.trials, **self.tables}

    def _get_csv_tables(self) -> dict[str, pl.DataFrame]:
        return {f"{name}.csv": table for name, table in self._get_tables().items()}


def build_dataframe(rows: Sequence[Mapping[str, Any]]) -> pl.DataFrame:
    """Build a DataFrame from rows whose keys may differ."""
    return pl.DataFrame(rows, infer_schema_length=None, strict=False)
