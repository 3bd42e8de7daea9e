"""The three-way merge of two editors' changes to a study, in its JSON form."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

_MAX_DISPLAYED_CHARACTERS = 2000
_ELLIPSIS = "\N{HORIZONTAL ELLIPSIS}"


class Difference(NamedTuple):
    """One key whose values in `theirs` and `ours` differ. An unset key has the value None."""

    path: str
    base: Any
    theirs: Any
    ours: Any

    @property
    def keeps_ours(self) -> bool:
        return bool(self.ours != self.base)

    @property
    def is_conflict(self) -> bool:
        return self.keeps_ours and self.theirs != self.base

    def format_values(self) -> list[str]:
        """Format `base`, `theirs` and `ours`, omitting their common leading and trailing lines."""
        texts = [_format_value(value).splitlines() for value in (self.base, self.theirs, self.ours)]
        start = _count_common_lines(texts)
        end = _count_common_lines([lines[start:][::-1] for lines in texts])
        before, after = [_ELLIPSIS] if start else [], [_ELLIPSIS] if end else []
        excerpts = ["\n".join(before + lines[start : len(lines) - end] + after) for lines in texts]
        limit = _MAX_DISPLAYED_CHARACTERS
        return [text if len(text) <= limit else text[:limit] + _ELLIPSIS for text in excerpts]


def merge_changes(base: Any, theirs: Any, ours: Any) -> Any:
    """Apply the changes of both `theirs` and `ours` to `base`. In a conflict, use `ours`."""
    children = _align_children(base, theirs, ours)
    if children is None:
        return theirs if ours == base else ours
    merged = {key: merge_changes(*values) for key, values in children.items()}
    if isinstance(ours, list):
        return list(merged.values())
    return {key: value for key, value in merged.items() if value is not None}


def find_differences(base: Any, theirs: Any, ours: Any, path: str = "") -> Iterator[Difference]:
    children = _align_children(base, theirs, ours)
    if children is not None:
        for key, values in children.items():
            yield from find_differences(*values, path=f"{path}.{key}".removeprefix("."))
    elif theirs != ours:
        yield Difference(path, base, theirs, ours)


def _align_children(base: Any, theirs: Any, ours: Any) -> dict[str, tuple[Any, Any, Any]] | None:
    """Return the three versions of each child, or None if the value must be merged as a whole."""
    versions = (base, theirs, ours)
    if isinstance(theirs, dict) and isinstance(ours, dict) and isinstance(base, dict | None):
        base = base or {}
        return {key: (base.get(key), theirs.get(key), ours.get(key)) for key in ours | theirs}
    if all(
        isinstance(version, list) and all(isinstance(item, dict) for item in version)
        for version in versions
    ):
        # Indexes correspond only if no block or condition was added, removed or moved.
        identities = [
            [(item.get("name"), item.get("kind"), item.get("cost_type")) for item in version]
            for version in versions
        ]
        if identities[0] == identities[1] == identities[2]:
            return {str(index): items for index, items in enumerate(zip(*versions, strict=True))}
    return None


def _count_common_lines(texts: list[list[str]]) -> int:
    rows = list(zip(*texts, strict=False))
    return next((index for index, row in enumerate(rows) if len(set(row)) > 1), len(rows))


def _format_value(value: Any) -> str:
    if value is None:
        return "(not set)"
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return value if isinstance(value, str) else json.dumps(value, indent=1, ensure_ascii=False)
