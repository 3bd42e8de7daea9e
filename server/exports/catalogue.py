"""The pseudonymous export files of a study, by name."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import IO, NamedTuple

from sqlalchemy import func, select

from tradeoff.design.study.study import AnyBlock
from tradeoff.server.context import AppContext
from tradeoff.server.exports import layouts, psychds
from tradeoff.server.exports.formats import encode_csv, write_parquet
from tradeoff.server.exports.tidy import (
    TABLES,
    BlockPredicate,
    Reader,
    TidyTable,
    has_choices,
    has_items,
)
from tradeoff.server.exports.trials import SessionFilter, list_blocks_run
from tradeoff.server.storage.tables import sessions
from tradeoff.server.studies.service import StoredStudy, get_study

# An export of fewer trials takes about as long as rendering a dashboard page.
_SUBPROCESS_MIN_TRIALS = 3000

Writer = Callable[[AppContext, StoredStudy, SessionFilter, IO[bytes]], None]


@dataclass(frozen=True)
class ExportFile:
    title: str
    description: str
    media_type: str
    write: Writer
    applies_to: BlockPredicate = bool
    read: Reader | None = None
    """Returns the file's rows. None unless the file is a single table."""


class ExportRequest(NamedTuple):
    slug: str
    name: str
    with_excluded: bool


def _create_csv_writer(read: Reader, separator: str = ",") -> Writer:
    return lambda context, _, session_filter, output: output.writelines(
        encode_csv(read(context, session_filter), separator)
    )


def _create_parquet_writer(table: TidyTable) -> Writer:
    def write(
        context: AppContext, _: StoredStudy, session_filter: SessionFilter, output: IO[bytes]
    ) -> None:
        export = table.read(context, session_filter)
        write_parquet(export, table.list_variables(export), output)

    return write


def _write_psychds(
    context: AppContext, study: StoredStudy, session_filter: SessionFilter, output: IO[bytes]
) -> None:
    psychds.write_zip(psychds.generate_dataset_files(context, study, session_filter), output)


def _has_delay(blocks: list[AnyBlock]) -> bool:
    return bool(layouts.list_delay_blocks(blocks))


def _define_layout_file(
    title: str, description: str, read: Reader, applies_to: BlockPredicate, separator: str = ","
) -> ExportFile:
    media_type = "text/csv" if separator == "," else "text/tab-separated-values"
    description += " session_status tells unfinished sessions apart."
    return ExportFile(
        title, description, media_type, _create_csv_writer(read, separator), applies_to, read
    )


FILES = {
    f"{name}.{suffix}": ExportFile(
        name.capitalize(), table.description, media, write, table.applies_to, table.read
    )
    for name, table in TABLES.items()
    for suffix, media, write in (
        ("csv", "text/csv", _create_csv_writer(table.read)),
        ("parquet", "application/vnd.apache.parquet", _create_parquet_writer(table)),
    )
} | {
    "psych-ds.zip": ExportFile(
        "Psych-DS",
        "Every table with its data dictionary and the protocol, ready to share.",
        "application/zip",
        _write_psychds,
    ),
    "hbayesdm.txt": _define_layout_file(
        "hBayesDM",
        "Delay decisions for the dd_ models. 1 is the later reward.",
        layouts.export_hbayesdm,
        _has_delay,
        "\t",
    ),
    "hddm.csv": _define_layout_file(
        "HDDM",
        "Decisions with times in seconds. 1 is the high option.",
        partial(layouts.export_diffusion_choices, layouts.HDDM),
        has_choices,
    ),
    "hddm-items.csv": _define_layout_file(
        "HDDM, items",
        "Accepted and rejected items with times in seconds. 1 is yes.",
        partial(layouts.export_diffusion_items, layouts.HDDM),
        has_items,
    ),
    "hssm.csv": _define_layout_file(
        "HSSM",
        "Decisions with times in seconds. 1 is the high option, and -1 the low one.",
        partial(layouts.export_diffusion_choices, layouts.HSSM),
        has_choices,
    ),
    "hssm-items.csv": _define_layout_file(
        "HSSM, items",
        "Accepted and rejected items with times in seconds. 1 is yes, and -1 is no.",
        partial(layouts.export_diffusion_items, layouts.HSSM),
        has_items,
    ),
}


def list_export_files(context: AppContext, study: StoredStudy) -> dict[str, ExportFile]:
    """Return the entries of `FILES` that apply to the study's blocks."""
    blocks = list_blocks_run(context, study.id)
    return {name: file for name, file in FILES.items() if file.applies_to(blocks)}


def describe_export(name: str, with_excluded: bool) -> str:
    """Return the `detail` of the export's audit entry."""
    return f"{name} with the excluded" if with_excluded else name


def write_export(context: AppContext, request: ExportRequest, output: IO[bytes]) -> None:
    study = get_study(context, request.slug)
    session_filter = SessionFilter(study.id, with_excluded=request.with_excluded)
    FILES[request.name].write(context, study, session_filter, output)


def can_write_in_process(context: AppContext, study: StoredStudy, name: str) -> bool:
    """Return whether the serving process may write the file: it is small and needs no Polars."""
    query = select(func.sum(sessions.c.answered + 1)).where(sessions.c.study_id == study.id)
    trial_count = context.database.fetch_scalar(query) or 0
    return trial_count < _SUBPROCESS_MIN_TRIALS and not name.endswith(".parquet")
