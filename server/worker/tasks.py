"""The CPU-bound tasks of a fit. Each runs in a subprocess and only reads the database."""

import json
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from operator import itemgetter
from typing import Any

from sqlalchemy import func, select

from tradeoff.analysis.kind_settings import parse_settings
from tradeoff.analysis.setting_notation import use_formatter
from tradeoff.analysis.simulation.settings import parse_simulation_settings
from tradeoff.design.session.export_rows import Row
from tradeoff.server.context import AppContext
from tradeoff.server.exports.formats import encode_csv
from tradeoff.server.exports.tidy import TABLES
from tradeoff.server.exports.trials import SessionFilter, export_choices
from tradeoff.server.fits.advice import FORMATTERS, Interface
from tradeoff.server.fits.files import FilePart, NewFile, generate_write_batches, split_content
from tradeoff.server.fits.messages import DataSummary, FitFailures, Progress
from tradeoff.server.fits.uploads import load_file
from tradeoff.server.storage.tables import sessions
from tradeoff.server.subprocesses.pool import send_to_parent

# Lazy, because the worker's main process imports this module and must not load SciPy or Polars.
lazy from tradeoff.analysis.choice.session import compute_session_estimates
lazy from tradeoff.analysis.fitting import fit
lazy from tradeoff.analysis.results.result import Result
lazy from tradeoff.analysis.simulation.run import simulate

_PROGRESS_INTERVAL_SECONDS = 0.1
_MAX_WARNINGS = 30
_MAX_FAILURE_REASONS = 10


def take_snapshot(
    context: AppContext, fit_id: str, name: str, table: str, session_filter: SessionFilter
) -> None:
    """Send the CSV export of `table` to the parent, with one file part per session."""
    query = select(func.count()).select_from(sessions).where(*session_filter.build_conditions())
    session_count = context.database.fetch_scalar(query)
    export = TABLES[table].read(context, session_filter)
    report_progress, session_ids = _ThrottledProgressReporter(), [None]

    def group_by_session() -> Iterator[list[Row]]:
        for batch in export.batches:
            for session_id, rows in groupby(batch, itemgetter(0)):
                report_progress("Collecting trials", len(session_ids) - 1, session_count)
                session_ids.append(session_id)
                yield list(rows)

    # The header comes first, and each later chunk is yielded before the next batch is read. So
    # `session_ids[-1]` is always the session of the current chunk.
    chunks = encode_csv(replace(export, batches=group_by_session()))
    parts: Iterator[FilePart] = ((session_ids[-1], chunk) for chunk in chunks)
    for batch in generate_write_batches("snapshot", fit_id, [NewFile(name, parts)]):
        send_to_parent(batch)


def run_analysis(
    context: AppContext,
    fit_id: str,
    settings_json: str,
    inputs: Sequence[tuple[str, str]],
    process_count: int,
    interface: Interface,
) -> dict[str, Any]:
    """Fit `inputs`, each a file's id and name. Send the result files to the parent, and return the
    columns of `fits` that describe them."""
    report_progress = _ThrottledProgressReporter()
    report_progress("Starting", 0, 1)
    files = [load_file(context, file_id, name) for file_id, name in inputs]
    settings = parse_settings(json.loads(settings_json))
    with use_formatter(FORMATTERS[interface]):
        result = fit(settings, files, progress=report_progress, processes=process_count)
        summary = DataSummary.from_description(result.provenance["data"])
        columns = _send_result(fit_id, result, summary.participant_count)
    return columns | {"data_summary": summary.model_dump_json(), "failures": _dump_failures(result)}


def run_simulation(
    context: AppContext,
    fit_id: str,
    settings_json: str,
    protocol_id: int,
    process_count: int,
    interface: Interface,
) -> dict[str, Any]:
    """Simulate the study version `protocol_id`. The output is as for `run_analysis`."""
    report_progress = _ThrottledProgressReporter()
    report_progress("Starting", 0, 1)
    study = context.get_protocol(protocol_id).study
    settings = parse_simulation_settings(json.loads(settings_json))
    with use_formatter(FORMATTERS[interface]):
        result = simulate(study, settings, progress=report_progress, processes=process_count)
        return _send_result(fit_id, result, settings.participants)


def fit_session(context: AppContext, session_filter: SessionFilter) -> list[dict[str, Any]]:
    """Return the estimates of a choice fit of one session, without a report or trial table."""
    export = export_choices(context, session_filter)
    rows = (row for batch in export.batches for row in batch)
    return compute_session_estimates(dict(zip(export.columns, row, strict=True)) for row in rows)


def _dump_failures(result: Result) -> str | None:
    failed = result.participants.filter(status="failed")
    if failed.is_empty():
        return None
    return FitFailures(
        fit_count=len(result.participants),
        failed_fit_count=len(failed),
        participant_count=failed["participant"].n_unique(),
        reasons=dict(Counter(failed["flags"]).most_common(_MAX_FAILURE_REASONS)),
    ).model_dump_json()


def _send_result(fit_id: str, result: Result, participant_count: int) -> dict[str, Any]:
    send_to_parent(Progress(stage="Writing the results", done=0, total=1))
    files = [
        NewFile(name, split_content(content)) for name, content in result.render_files().items()
    ]
    for batch in generate_write_batches("result", fit_id, files):
        send_to_parent(batch)
    return {
        "participants": participant_count,
        "warnings": json.dumps(result.warnings[:_MAX_WARNINGS]),
    }


class _ThrottledProgressReporter:
    """A progress callback that sends the first and last step of each stage to the parent, and
    otherwise at most one step per `_PROGRESS_INTERVAL_SECONDS`."""

    def __init__(self) -> None:
        self._stage, self._next_send_time = "", 0.0

    def __call__(self, stage: str, completed_count: int, total: int) -> None:
        if (
            stage != self._stage
            or completed_count == total
            or time.monotonic() > self._next_send_time
        ):
            self._stage, self._next_send_time = stage, time.monotonic() + _PROGRESS_INTERVAL_SECONDS
            send_to_parent(Progress(stage=stage, done=completed_count, total=total))
