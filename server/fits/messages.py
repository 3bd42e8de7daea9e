"""Request and response schemas of the fitting API."""

from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import BaseModel, Field, model_validator

from tradeoff.analysis.settings import Kind
from tradeoff.design.study.fields import Name, StrictModel
from tradeoff.models.errors import InputError
from tradeoff.server.errors import FieldProblem

MAX_JSON_BYTES = 2**18
MAX_UPLOAD_COUNT = 5000

FitStatus = Literal["queued", "running", "done", "failed", "cancelled"]


class Analysis(StrictModel):
    kind: Kind
    settings: dict[str, Any] = Field({}, description="The settings of `tradeoff fit` for `kind`")


class FitRequest(Analysis):
    """Specify exactly one of `study`, `session` and `uploads`."""

    study: Name | None = None
    session: Name | None = None
    uploads: list[Name] = Field([], max_length=MAX_UPLOAD_COUNT)
    excluded: bool = Field(False, description="Keeps excluded participants in a study's fit")

    @model_validator(mode="after")
    def _validate_source(self) -> Self:
        sources = [name for name in ("study", "session", "uploads") if getattr(self, name)]
        if len(sources) != 1:
            message = "specify exactly one of study, session and uploads"
            raise InputError(message, sources[-1] if sources else "study")
        if self.excluded and not self.study:
            raise InputError("applies only to the fit of a study; leave it out", "excluded")
        return self


# Its name in /openapi.json contains the path of this module, which must therefore not move.
class Progress(BaseModel):
    stage: str
    done: int
    total: int


class ResultFile(BaseModel):
    name: str
    size: int = Field(description="In bytes")


class StoredUpload(ResultFile):
    id: str


class DataSummary(BaseModel):
    """A summary of the data that a fit read."""

    files: list[str]
    skipped_files: dict[str, str] = Field(description="The reason for skipping, by file name")
    participant_count: int
    trial_count: int
    missed_count: int = Field(description="The number of trials with no answer")
    left_out: dict[str, int] = Field(description="The number of rows left out, by reason")

    @classmethod
    def from_description(cls, description: Mapping[str, Any]) -> Self:
        """`description` is the `data` of result.json."""
        notes = {file["name"]: file["note"] for file in description["files"]}
        skipped = {name: note for name, note in notes.items() if note.startswith("skipped")}
        return cls(
            files=[name for name in notes if name not in skipped],
            skipped_files=skipped,
            participant_count=description["participants"],
            trial_count=description["rows"],
            missed_count=description["missed"],
            left_out=description["left_out"],
        )


class FitFailures(BaseModel):
    """The rows of participants.csv whose `status` is `failed`."""

    fit_count: int = Field(description="All rows: one for each participant, phase and model")
    failed_fit_count: int
    participant_count: int = Field(description="Participants with at least one failed row")
    reasons: dict[str, int] = Field(description="The most frequent reasons, with their row counts")


class Fit(BaseModel):
    id: str
    kind: Kind | Literal["simulation"]
    status: FitStatus
    study: str | None
    session: str | None
    uploads: list[str]
    inputs: list[str] = Field(description="The names of the files that it reads")
    settings: dict[str, Any]
    excluded: bool
    versions: list[int] = Field(description="The protocol versions that its data come from")
    participants: int | None
    progress: Progress | None = Field(description="Null unless `status` is `running`")
    error: FieldProblem | None
    warnings: list[str]
    data: DataSummary | None = Field(description="Null until `status` is `done`")
    failures: FitFailures | None = Field(description="Null unless it is done and some rows failed")
    erasures: int = Field(
        description="The number of participants removed from its data by erasure or withdrawal"
    )
    files: list[ResultFile] = Field(description="Empty until it is done")
    started_by: str
    created_at: float = Field(description="Seconds since 1970, UTC")
    started_at: float | None
    ended_at: float | None


class SessionFit(BaseModel):
    status: Literal["waiting", "done", "failed"]
    version: int = Field(description="The session's protocol version")
    error: str | None = None
    rows: list[dict[str, Any]] = Field([], description="The rows of participants.csv")


class ColumnRole(BaseModel):
    name: str
    type: str
    required: bool
    meanings: list[str]
    complement: str


class UploadPreview(BaseModel):
    file: str
    headers: list[str]
    rows: list[list[str | None]]
    row_count: int
    values: dict[str, list[str]] = Field(
        description="The distinct values of each low-cardinality column"
    )
    layout: str | None
    cost_type: str | None
    roles: list[ColumnRole]
    columns: dict[str, str] = Field(description="The header that a fit would take for each role")
    missing: list[str]
    suggested: dict[str, str] = Field(description="`columns`, with guesses for the missing roles")
    problem: str = Field(description="Why a fit could not read the file; empty if it could")
    problem_field: str
