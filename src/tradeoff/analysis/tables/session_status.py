"""The `session_status` column of an export, from which a fit warns of unfinished sessions."""

from dataclasses import replace

import polars as pl

from tradeoff.analysis.setting_notation import format_setting
from tradeoff.analysis.tables.reading import Dataset
from tradeoff.analysis.tables.schema import Role, Schema

_STATUS = Role("session_status", "text", required=False)
# An explicit list, since files from other tools may have another value for finished.
_UNFINISHED = ("active", "expired", "declined", "screened_out", "withdrawn")


def add_status_role(schema: Schema) -> Schema:
    """Return `schema` with the status as its first role, so that no other role takes its column."""
    return replace(schema, roles=(_STATUS, *schema.roles))


def warn_of_unfinished_sessions(dataset: Dataset) -> Dataset:
    """Return `dataset` without the status column, with a warning if sessions are unfinished."""
    if _STATUS.name not in dataset.trials.columns:
        return dataset
    participants, warnings = dataset.trials["participant"], list(dataset.warnings)
    unfinished = dataset.trials.filter(pl.col(_STATUS.name).is_in(_UNFINISHED))["participant"]
    if count := unfinished.n_unique():
        warnings.append(
            f"{count:,} of {participants.n_unique():,} participants had not finished, and the "
            "trials that they did are included. To leave them out, add "
            f"{format_setting('keep.session_status', 'finished')}."
        )
    return replace(dataset, trials=dataset.trials.drop(_STATUS.name), warnings=warnings)
