"""An experiment's file: JSON Lines, with a header and then one entry for each answer or event.

The file is only appended to, and `append` returns once the line is on disk. A crash can therefore
leave only an incomplete last line, which was never acknowledged and is discarded.
"""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from tradeoff.design.session.messages import Calibration, Exertion, Response
from tradeoff.design.trial import Trial
from tradeoff.models.errors import InputError, StateError

FORMAT_NAME = "tradeoff-experiment"
FORMAT_VERSION = 1

_SIGNATURE = f'{{"format":"{FORMAT_NAME}",'.encode()


class _Line(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class Header(_Line):
    format: str = FORMAT_NAME
    format_version: int = FORMAT_VERSION
    tradeoff_version: str
    participant: str
    seed: int
    condition: str
    block_order: str
    started_at: float
    given_study: str
    """JSON with only the keys that the user set."""
    study: str
    """JSON with all defaults resolved, so that a later release runs the same study."""


class AnswerEntry(_Line):
    trial: Trial
    stimulus_index: int
    """The trial's value in `History.shown`."""
    response: Response
    seconds: float
    """Since `Header.started_at`."""


class EventEntry(_Line):
    event: Annotated[Calibration | Exertion, Field(discriminator="kind")]
    seconds: float


type Entry = AnswerEntry | EventEntry

_ENTRY_ADAPTER: TypeAdapter[Entry] = TypeAdapter(Entry, config=ConfigDict(defer_build=True))


class Journal:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        if not isinstance(path, str | os.PathLike):
            raise InputError(f"path must be a file path, not {type(path).__name__}", "path")
        # Absolute, since presentation software often changes the working directory.
        self.path = Path(path).absolute()
        self._valid_size = 0

    def read(self) -> tuple[Header | None, list[Entry]]:
        """The header is None if the file is missing, or is truncated within the header line."""
        try:
            with self.path.open("rb") as file:
                if not _SIGNATURE.startswith(content := file.read(len(_SIGNATURE))):
                    raise self.create_error("is not a tradeoff experiment file")
                content += file.read()
        except FileNotFoundError:
            return None, []
        except OSError as error:
            raise self.create_error(f"cannot be read: {error.strerror}") from None
        *lines, incomplete_line = content.split(b"\n")
        self._valid_size = len(content) - len(incomplete_line)
        if not lines:
            return None, []
        entries: list[Entry] = []
        header = None
        try:
            version = json.loads(lines[0]).get("format_version")
            if version != FORMAT_VERSION:
                raise self.create_error(
                    f"has format_version {version!r}, and this release reads {FORMAT_VERSION}; "
                    "upgrade tradeoff"
                )
            header = Header.model_validate_json(lines[0])
            for line in lines[1:]:
                entries.append(_ENTRY_ADAPTER.validate_json(line))
        except ValidationError, json.JSONDecodeError, UnicodeDecodeError:
            line_number = len(entries) + 2 if header else 1
            raise self.create_error(f"is corrupt at line {line_number}") from None
        return header, entries

    def create(self, header: Header) -> None:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self.path.touch()
            self.append(header)
        except OSError as error:
            raise self.create_error(f"cannot be written: {error.strerror}") from None
        # Makes the directory entry durable. Windows and some file systems cannot sync a directory.
        with suppress(OSError):
            descriptor = os.open(self.path.parent, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)

    def append(self, entry: Header | Entry) -> None:
        """If this raises OSError, as on a full disk, the entry is not stored and can be retried."""
        line = entry.model_dump_json().encode() + b"\n"
        with self.path.open("r+b", buffering=0) as file:
            size = os.fstat(file.fileno()).st_size
            file.seek(self._valid_size)
            if size < self._valid_size or b"\n" in file.readall():
                raise StateError(
                    f"path {str(self.path)!r} was modified after this Experiment opened it; "
                    "create a new Experiment to resume from the file",
                    "path",
                )
            try:
                file.seek(self._valid_size)
                remaining = line
                while remaining:
                    remaining = remaining[file.write(remaining) :]
                file.truncate()
                os.fsync(file.fileno())
            except BaseException:
                file.truncate(self._valid_size)
                raise
        self._valid_size += len(line)

    def create_error(self, problem: str, field: str = "path") -> InputError:
        return InputError(f"path {str(self.path)!r} {problem}", field)
