"""Limits on the input size of one fit."""

from tradeoff.models.errors import InputError

MAX_FILES = 20_000  # an archive's members included
MAX_BYTES = 512 * 2**20  # of all files together, unpacked
MAX_CELLS = 100_000_000  # of one file
MAX_COLUMNS = 2_000


class LimitError(InputError):
    """The input exceeds a limit. Reading stops, and the file is never skipped."""


class Budget:
    """The remaining number of bytes and files that one fit may read."""

    def __init__(self, max_bytes: int = MAX_BYTES) -> None:
        self._remaining_bytes, self._remaining_files = max_bytes, MAX_FILES

    def check_bytes(self, count: int) -> None:
        if count > self._remaining_bytes:
            raise LimitError(
                f"the data are over the limit of {MAX_BYTES >> 20} MB, unpacked; fit them in parts",
                "files",
            )

    def consume_bytes(self, count: int) -> None:
        self.check_bytes(count)
        self._remaining_bytes -= count

    def consume_files(self, count: int) -> None:
        self._remaining_files -= count
        if self._remaining_files < 0:
            total = MAX_FILES - self._remaining_files
            raise LimitError(f"{total:,} files are over the limit of {MAX_FILES:,}", "files")


def check_shape(row_count: int, column_count: int) -> None:
    if column_count > MAX_COLUMNS or row_count * column_count > MAX_CELLS:
        raise LimitError(
            f"{row_count:,} rows of {column_count:,} columns are over the limit of "
            f"{MAX_COLUMNS:,} columns and {MAX_CELLS:,} cells; remove unused rows or columns",
            "files",
        )
