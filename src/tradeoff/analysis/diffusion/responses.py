"""Convert choices and response times to the signed responses and seconds of diffusion models."""

import numpy as np
import polars as pl

from tradeoff.analysis.diffusion.settings import DiffusionSettings
from tradeoff.analysis.execution.batch import Failure
from tradeoff.analysis.setting_notation import format_setting
from tradeoff.models.diffusion.fit import PLAUSIBLE_RT
from tradeoff.models.diffusion.parameters import Assumptions
from tradeoff.models.errors import InputError

# The parentheses prevent a collision with any attribute name.
SIDE, SECONDS = "(side)", "(seconds)"
_MAX_LATE_PROPORTION = 0.05


def find_constant_value(rows: pl.DataFrame, column: str) -> float | None:
    """Return the value that all `rows` have in `column`, or None if there is no single one."""
    values = rows[column].unique().to_list() if column in rows.columns else []
    return values[0] if len(values) == 1 else None


def apply_time_limit(rows: pl.DataFrame, settings: DiffusionSettings) -> DiffusionSettings:
    """Default `deadline` to the rows' `time_limit_ms`, unless too many responses exceed it."""
    limit_ms = find_constant_value(rows, "time_limit_ms")
    if settings.deadline is not None or limit_ms is None or limit_ms <= 0:
        return settings
    times = rows.filter(pl.col("choice").is_not_null())["rt_ms"].drop_nulls()
    is_enforced = (times > limit_ms).sum() <= _MAX_LATE_PROPORTION * len(times)
    return settings.model_copy(update={"deadline": limit_ms / 1000}) if is_enforced else settings


def add_response_columns(
    rows: pl.DataFrame, upper: str, settings: DiffusionSettings
) -> tuple[pl.DataFrame, list[str]]:
    """Return `rows` with SIDE (1 for `upper`, -1 otherwise, 0 if missed) and SECONDS, and
    warnings."""
    warnings = []
    is_answered, rt = pl.col("choice").is_not_null(), pl.col("rt_ms")
    if len(negative := rows.filter(is_answered, rt < 0)):
        raise InputError(
            f"participant {negative['participant'][0]} has a negative response time; correct it, "
            f"or list it as a code for no time with {format_setting('missing_values', 'CODE')}",
            "columns.rt_ms",
        )
    is_untimed = is_answered & (rt.fill_null(0) == 0)
    if count := len(rows.filter(is_untimed)):
        warnings.append(f"Answers with no response time were left out: {count:,}.")
    side = pl.when(~is_answered).then(0).when(pl.col("choice") == upper).then(1).otherwise(-1)
    rows = rows.filter(~is_untimed).with_columns(side.alias(SIDE), (rt / 1000).alias(SECONDS))
    seconds = rows.filter(is_answered)[SECONDS].to_numpy()
    if len(seconds) == 0:
        raise InputError("no trial has both an answer and a response time", "files")
    min_seconds, max_seconds = PLAUSIBLE_RT
    if not min_seconds <= (median := float(np.median(seconds))) <= max_seconds:
        unit, name = ("s", "seconds") if median < min_seconds else ("ms", "milliseconds")
        raise InputError(
            f"the median response time reads as {median:.3g} s, outside {min_seconds:g} to "
            f"{max_seconds:g} s; if the times are in {name}, use "
            f"{format_setting('rt_unit', unit)}",
            "rt_unit",
        )
    if settings.deadline is None:
        if missed_count := len(rows) - len(seconds):
            warnings.append(
                f"Missed trials were left out: {missed_count:,} of {len(rows):,}. If they timed "
                f"out, use {format_setting('deadline', 'SECONDS')} to count them as slow "
                "decisions."
            )
        return rows, warnings
    late_count = int(np.sum(seconds > settings.deadline))
    if late_count > _MAX_LATE_PROPORTION * len(seconds):
        raise InputError(
            f"{late_count:,} of {len(seconds):,} answers came after the deadline of "
            f"{settings.deadline:g} s; correct the deadline or leave it unset",
            "deadline",
        )
    if late_count:
        warnings.append(f"Answers after the deadline were counted as missed: {late_count:,}.")
    side = pl.when(pl.col(SECONDS) > settings.deadline).then(0).otherwise(SIDE)
    return rows.with_columns(side.alias(SIDE)), warnings


def find_response_time_failure(rows: pl.DataFrame) -> Failure | None:
    """Return a Failure if one participant's median SECONDS is outside PLAUSIBLE_RT.

    The median of the whole sample has been checked, so the unit is not the cause.
    """
    seconds = rows.filter(pl.col(SIDE) != 0)[SECONDS].to_numpy()
    min_seconds, max_seconds = PLAUSIBLE_RT
    if not len(seconds) or min_seconds <= (median := float(np.median(seconds))) <= max_seconds:
        return None
    return Failure(
        f"this participant's median response time is {median:.3g} s, too "
        f"{'fast' if median < min_seconds else 'slow'} to fit; check their rows, or exclude them"
    )


def build_assumptions(rows: pl.DataFrame, settings: DiffusionSettings) -> Assumptions:
    """Return the model assumptions. With a deadline and no missed trial, the data are truncated."""
    truncated = settings.deadline is not None and not rows["choice"].has_nulls()
    return Assumptions(settings.contaminant, settings.bias, settings.deadline, truncated)
