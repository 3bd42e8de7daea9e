"""Summarize the files, participants and trials that a fit read, from `Dataset.describe`."""

from collections.abc import Mapping
from typing import Any


def summarize_reading(description: Mapping[str, Any]) -> str:
    skipped_count = sum(file["note"].startswith("skipped") for file in description["files"])
    files = f"{len(description['files']) - skipped_count:,}"
    if skipped_count:
        files += f" ({skipped_count:,} skipped)"
    return (
        f"Files read: {files}. Participants: {description['participants']:,}. "
        f"Trials: {description['rows']:,}, of which {description['missed']:,} missed. "
        f"Rows left out: {format_reasons(description['left_out']) or 'none'}."
    )


def format_reasons(left_out: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} ({reason})" for reason, count in left_out.items())
