"""The sources of a fit: files, directories, uploads and tables in memory."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from tradeoff.analysis.tables.cells import format_values
from tradeoff.models.errors import InputError

DATA_SUFFIXES = (
    *(".csv", ".tsv", ".txt", ".xlsx", ".xls", ".ods"),
    *(".json", ".jsonl", ".ndjson", ".parquet", ".gz"),
)


@dataclass(frozen=True)
class Upload:
    name: str
    content: bytes


type File = str | os.PathLike[str] | Upload
type Table = pl.DataFrame | Mapping[str, Any] | Sequence[Mapping[str, Any]]
type Data = File | Table | Sequence[File | pl.DataFrame]
type Source = Path | Upload | pl.DataFrame


def list_sources(data: Data) -> list[tuple[str, Source]]:
    """Return each source in `data` with its name. A directory expands to its data files."""
    if isinstance(data, str | os.PathLike | Upload):
        data = [data]
    if not isinstance(data, Sequence) or (data and isinstance(data[0], Mapping)):
        return [("the table", _convert_to_frame(data))]
    sources: list[Source] = []
    for item in data:
        if isinstance(item, Upload):
            sources.append(item)
        elif isinstance(item, str | os.PathLike):
            sources += _list_data_files(Path(item))
        elif hasattr(item, "to_dict"):
            sources.append(_convert_to_frame(item))
        else:
            raise InputError(
                f"a {type(item).__name__} is not a file; pass paths or tables", "files"
            )
    if not sources:
        message = f"there are no data files ({', '.join(DATA_SUFFIXES)}) to read"
        if unread := list_unread_entries(data):
            message += "; subdirectories and other files are read only if named: "
            message += format_values(unread)
        raise InputError(message, "files")
    return list(zip(_name_sources(sources), sources, strict=True))


def _name_sources(sources: Sequence[Source]) -> list[str]:
    """Return a name for each source. Equal file names are prefixed with their directories."""
    paths = [source.absolute() for source in sources if isinstance(source, Path)]
    counts = Counter(path.name for path in paths)
    repeated = [path.parent for path in paths if counts[path.name] > 1]
    depth = len(Path(os.path.commonpath(repeated)).parts) if repeated else 0
    names = []
    for number, source in enumerate(sources, 1):
        if isinstance(source, pl.DataFrame):
            names.append(f"table {number}")
        elif isinstance(source, Path) and counts[source.name] > 1:
            names.append("/".join(source.absolute().parts[depth:]))
        else:
            names.append(source.name)
    return names


def list_unread_entries(data: Data) -> list[str]:
    """Return the entries of the directories in `data` that are not read: subdirectories and files
    of other types."""
    items = data if isinstance(data, list | tuple) else [data]
    paths = dict.fromkeys(Path(item) for item in items if isinstance(item, str | os.PathLike))
    return [
        f"{entry.name}/" if entry.is_dir() else entry.name
        for directory in filter(Path.is_dir, paths)
        for entry in _list_entries(directory)
        if not (_is_data_file(entry) or entry in paths)
    ]


def _list_data_files(path: Path) -> list[Path]:
    if not path.exists():
        raise InputError(f"there is no file {path}", "files")
    return list(filter(_is_data_file, _list_entries(path))) if path.is_dir() else [path]


def _list_entries(directory: Path) -> list[Path]:
    return sorted(path for path in directory.iterdir() if not path.name.startswith((".", "~$")))


def _is_data_file(path: Path) -> bool:
    return path.is_file() and path.suffix.lower() in DATA_SUFFIXES


def _convert_to_frame(table: Any) -> pl.DataFrame:
    if isinstance(table, pl.DataFrame):
        return table
    if hasattr(table, "to_dict"):  # pandas
        table = table.to_dict("list")
    try:
        return pl.DataFrame(table, infer_schema_length=None, strict=False)
    except (TypeError, ValueError, pl.exceptions.PolarsError) as error:
        raise InputError(f"the data are not a table: {error}", "files") from None
