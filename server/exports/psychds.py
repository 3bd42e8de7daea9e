"""A Psych-DS dataset: the tidy tables with their data dictionary, and the protocols."""

import json
import re
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

from sqlalchemy import select

from tradeoff.server.context import AppContext
from tradeoff.server.exports.formats import encode_csv
from tradeoff.server.exports.tidy import TABLES
from tradeoff.server.exports.trials import SessionFilter, list_blocks_run
from tradeoff.server.storage.tables import protocols
from tradeoff.server.studies.service import StoredStudy

DESCRIPTION_NAME = "dataset_description.json"

_DATASET_FILE_PATTERN = re.compile(
    rf"data/study-[A-Za-z0-9]+(_description-({'|'.join(TABLES)}))?_data\.csv"
    rf"|materials/study-version\d+\.json|{re.escape(DESCRIPTION_NAME)}"
)


def generate_dataset_files(
    context: AppContext, study: StoredStudy, session_filter: SessionFilter
) -> Iterator[tuple[str, Iterable[bytes]]]:
    """Yield each file's relative path and its content."""
    blocks, name = list_blocks_run(context, study.id), re.sub("[^A-Za-z0-9]", "", study.slug)
    descriptions: dict[str, str] = {}
    for table_name, table in TABLES.items():
        if table.applies_to(blocks):
            export = table.read(context, session_filter)
            for column, variable in zip(export.columns, table.list_variables(export), strict=True):
                descriptions.setdefault(column, variable.description)
            keyword = "" if table_name == "trials" else f"_description-{table_name}"
            yield f"data/study-{name}{keyword}_data.csv", encode_csv(export)
    for version, protocol in _read_protocols(context, study).items():
        yield f"materials/study-version{version}.json", _encode_json(protocol)
    subject = "Simulated participants, not real people," if study.simulated else "Participants"
    exclusion_note = "" if session_filter.with_excluded else ", as are the excluded"
    description = {
        "@context": "https://schema.org/",
        "@type": "Dataset",
        "name": study.protocol.study.title,
        "description": f"{subject} in the study {study.slug}, run with tradeoff. Pilots and those "
        f"who withdrew are left out{exclusion_note}.",
        "variableMeasured": [
            {"@type": "PropertyValue", "name": column, "description": text}
            for column, text in descriptions.items()
        ],
    }
    yield DESCRIPTION_NAME, _encode_json(description)


def list_dataset_files(directory: Path) -> list[str]:
    """Return the sorted relative paths in `directory` that can belong to a generated dataset."""
    patterns = (DESCRIPTION_NAME, "data/*", "materials/*")
    paths = (path for pattern in patterns for path in directory.glob(pattern) if path.is_file())
    names = (path.relative_to(directory).as_posix() for path in paths)
    return sorted(filter(_DATASET_FILE_PATTERN.fullmatch, names))


def write_zip(files: Iterable[tuple[str, Iterable[bytes]]], output: IO[bytes]) -> None:
    with zipfile.ZipFile(output, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for path, chunks in files:
            with archive.open(path, "w", force_zip64=True) as file:
                file.writelines(chunks)


def write_directory(files: Iterable[tuple[str, Iterable[bytes]]], directory: Path) -> None:
    for path, chunks in files:
        (directory / path).parent.mkdir(parents=True, exist_ok=True)
        with (directory / path).open("wb") as file:
            file.writelines(chunks)


def _read_protocols(context: AppContext, study: StoredStudy) -> dict[int, dict[str, Any]]:
    """Return the studies by version, without `recruitment`, whose codes and token are secret."""
    query = select(protocols.c.version, protocols.c.written_out).order_by(protocols.c.id)
    rows = context.database.fetch_all(query.where(protocols.c.study_id == study.id))
    return {
        version: {key: value for key, value in json.loads(text).items() if key != "recruitment"}
        for version, text in rows
    }


def _encode_json(value: object) -> list[bytes]:
    return [json.dumps(value, indent=2, ensure_ascii=False).encode()]
