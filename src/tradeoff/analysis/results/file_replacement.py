"""Replace a set of files as a unit, and keep the new files if an old one is locked."""

from collections.abc import Sequence
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from tradeoff.models.errors import InputError


class FileLockedError(InputError):
    """An old file could not be replaced. The new output is complete at `fallback_path`."""

    def __init__(self, error: OSError, locked_path: Path, fallback_path: Path) -> None:
        super().__init__(
            f"cannot replace {locked_path} ({error.strerror}); it may be open in Excel or another "
            f"program. The old output is unchanged, and the new output is in {fallback_path}",
            "out",
        )
        self.fallback_path = fallback_path


def find_unused_path(path: Path) -> Path:
    """Return `path`, or the first of STEM-2.SUFFIX, STEM-3.SUFFIX, ... that does not exist."""
    candidates = (path.with_stem(f"{path.stem}-{n}") if n > 1 else path for n in count(1))
    return next(
        candidate for candidate in candidates if not candidate.exists(follow_symlinks=False)
    )


def replace_file(new_path: Path, path: Path) -> None:
    """Move `new_path` over `path` atomically, or to an unused sibling path if `path` is locked."""
    try:
        new_path.replace(path)
    except OSError as error:
        raise FileLockedError(error, path, new_path.rename(find_unused_path(path))) from None


def replace_files(
    staging_directory: Path, new_names: Sequence[str], directory: Path, old_names: Sequence[str]
) -> None:
    """Remove `old_names` from `directory`, then move `new_names` in, each in the order given.

    Names are relative paths, and `staging_directory` is on the same file system. If a move fails,
    all are rolled back and `staging_directory` becomes a subdirectory of `directory`. On Windows a
    file that is open in Excel cannot be moved.
    """
    with TemporaryDirectory(dir=directory, prefix=".") as backup_directory:
        moves = [
            (name, directory / name, Path(backup_directory, str(index)))
            for index, name in enumerate(old_names)
        ]
        moves += [(name, staging_directory / name, directory / name) for name in new_names]
        try:
            with ExitStack() as rollback:
                for name, source, target in moves:  # noqa: B007 (the handler reads `name`)
                    target.parent.mkdir(exist_ok=True)
                    source.rename(target)
                    rollback.callback(target.rename, source)
                rollback.pop_all()
        except OSError as error:
            fallback_path = staging_directory.rename(find_unused_path(directory / "new"))
            raise FileLockedError(error, directory / name, fallback_path) from None
