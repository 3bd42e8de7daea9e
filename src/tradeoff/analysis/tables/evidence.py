"""The trials of all files, with derived columns that identify units, runs and duplicates."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import polars as pl

from tradeoff.analysis.settings import FitSettings
from tradeoff.analysis.tables.identity import LABEL_ROLES
from tradeoff.analysis.tables.mapping import PARTICIPANT_HEADER
from tradeoff.analysis.tables.schema import PARTICIPANT, Schema, normalize_header
from tradeoff.analysis.tables.sheet import Sheet
from tradeoff.analysis.tables.trials import SheetTrials
from tradeoff.models.choice.offers import OFFER_FIELDS

POOL_FILES, POOL_RUNS = "files", "runs"

MIN_SESSION_ROWS = 8

RUN_HEADER = re.compile(
    r"(block|run|round|rep(etition)?|cycle|half|staircase)s?(id|no|nr|num|number|n|index)?"
)
COUNTER_HEADER = re.compile(
    r"trials?(no|nr|num|number|n|index|idx|count|counter)?|subtrial|.*this(n|repn|trialn)"
)
_TIME_HEADER = re.compile(
    r"rt(ms|s|sec)?|.*(resp(onse)?|key(board)?|choice)\d*rt|latency"
    r"|(reaction|response)time(ms|s)?|mousetime"
)
_SAMPLE_ROWS = 200


@dataclass(frozen=True, eq=False)
class Evidence:
    """All frames and series have the same rows. `files` indexes `sheets`, `parts` the joined
    results of a file, and `segments` the sequences of consecutive rows with one participant id."""

    trials: pl.DataFrame
    unused: pl.DataFrame
    files: pl.Series
    parts: pl.Series
    segments: pl.Series
    sheets: Sequence[SheetTrials]
    schema: Schema
    settings: FitSettings

    @cached_property
    def pooled_keys(self) -> set[str]:
        """The header keys in `settings.pool`, and those of the roles that a constant replaces."""
        constants = set(map(normalize_header, self.settings.constants))
        pooled = set(map(normalize_header, self.settings.pool)) | constants.intersection(
            LABEL_ROLES
        )
        if PARTICIPANT.name in constants:
            pooled |= {
                POOL_FILES,
                *filter(is_participant_key, map(normalize_header, self.unused.columns)),
            }
        return pooled

    @cached_property
    def headers(self) -> dict[str, str]:
        """The keys of the unused columns that count as evidence, by header."""
        excluded_keys = self.pooled_keys.union(map(normalize_header, self.settings.ignore))
        return {
            h: key for h in self.unused.columns if (key := normalize_header(h)) not in excluded_keys
        }

    @cached_property
    def units(self) -> pl.Series:
        """A hash for each unit, split further by the columns that the user pools."""
        labels = ("participant", *LABEL_ROLES, "cost_type")
        columns = [self.trials[name] for name in labels if name in self.trials.columns]
        pooled = [
            column for column in self.unused if normalize_header(column.name) in self.pooled_keys
        ]
        return hash_rows(*columns, *pooled)

    @cached_property
    def runs(self) -> pl.Series:
        """`units`, split by numbered blocks. Trial numbers may restart in each run."""
        columns = self.select_unused(RUN_HEADER)
        return hash_rows(self.units, *columns) if columns else self.units

    @cached_property
    def sources(self) -> pl.Series:
        """A number for each file, or for each result in a file that joins several.

        Without trial numbers, the rows of an id that recurs after other ids are a new source too.
        """
        sources = self.files.cast(pl.Int64) * 2**32 + self.parts
        if self.counters or self.segments.n_unique() == self.trials["participant"].n_unique():
            return sources
        is_split = self.find_segmented_row(self.segments) is not None
        return hash_rows(sources, self.segments) if is_split else sources

    @cached_property
    def counters(self) -> list[pl.Series]:
        """The columns that number trials: by header, or else by counting up and restarting."""
        columns = [self.trials["trial"]] if "trial" in self.trials.columns else []
        if named := cast_numbers([*columns, *self.select_unused(COUNTER_HEADER)]):
            return named
        return cast_numbers([c for c in self.unclassified if self._is_restarting_counter(c)])

    @cached_property
    def unclassified(self) -> list[pl.Series]:
        """The unused columns that are not run numbers, trial numbers or diffusion attributes."""
        attributes = {normalize_header(role.name) for role in self.schema.roles if role.tentative}
        return [
            self.unused[header]
            for header, key in self.headers.items()
            if not (RUN_HEADER.fullmatch(key) or COUNTER_HEADER.fullmatch(key))
            and not (key in attributes and cast_numbers([self.unused[header][:_SAMPLE_ROWS]]))
        ]

    @cached_property
    def positions(self) -> pl.Series:
        """A hash of each row's run and trial numbers, and null for a row that has no number."""
        is_numbered = pl.repeat(False, len(self.trials), eager=True)
        for counter in self.counters:
            is_numbered |= counter.is_not_null()
        return hash_rows(self.runs, *self.counters).set(~is_numbered, None)

    @cached_property
    def response_times(self) -> list[pl.Series]:
        """The response time columns, which distinguish a duplicate from a second session."""
        if "rt_ms" in self.trials.columns:
            return cast_numbers([self.trials["rt_ms"]])
        return cast_numbers(self.select_unused(_TIME_HEADER))

    @cached_property
    def contents(self) -> pl.Series:
        """A hash of each row's recorded values, independent of the file format."""
        values = [c for c in self.trials if c.dtype.is_numeric() or c.name in ("choice", "item")]
        return hash_rows(
            *(c.round(6) if c.dtype.is_float() else c for c in values + self.response_times)
        )

    def _is_restarting_counter(self, column: pl.Series) -> bool:
        steps = column[:_SAMPLE_ROWS].cast(pl.Float64, strict=False).diff()
        if (steps == 1).sum() < len(steps) * (1 - 1 / MIN_SESSION_ROWS):
            return False
        is_repeated = hash_rows(self.runs, column).is_duplicated() & column.is_not_null()
        return is_repeated.any() and not self.is_determined_by_trial(column)

    def is_determined_by_trial(self, values: pl.Series) -> bool:
        """Return whether one offer field, or the choice, determines `values` within each run."""
        for name in (*OFFER_FIELDS, "choice"):
            if name in self.trials.columns:
                levels = hash_rows(self.runs, self.trials[name])
                level_count = levels.n_unique()
                # A field with a distinct value in most rows determines any column.
                has_repeats = level_count <= len(levels) / 2
                if has_repeats and hash_rows(levels, values).n_unique() == level_count:
                    return True
        return False

    def find_segmented_row(self, values: pl.Series) -> int | None:
        """Return the index of a row in a run that `values` splits as sessions would, or None.

        In each run in which it varies, every value must fill one segment of consecutive rows, and
        most of those segments must have MIN_SESSION_ROWS rows or more.
        """
        sample = values[:_SAMPLE_ROWS]
        if sample.rle().len() > len(sample) / 2 or values.n_unique() == 1:
            return None
        rows = pl.DataFrame({"run": self.runs, "value": values}).with_row_index()
        rows = rows.filter(pl.col("value").n_unique().over("run") > 1)
        segments = rows.group_by("run", segment=pl.col("value").rle_id().over("run")).agg(
            pl.len(), pl.col("value").first()
        )
        is_contiguous = segments.select("run", "value").is_unique().all()
        is_long = (segments["len"] >= MIN_SESSION_ROWS).sum() > len(segments) / 2
        if is_contiguous and is_long and not self.is_determined_by_trial(values):
            return int(rows["index"][0])
        return None

    def filter_rows(self, mask: pl.Series) -> Evidence:
        return replace(
            self,
            trials=self.trials.filter(mask),
            unused=self.unused.filter(mask) if self.unused.width else self.unused,
            files=self.files.filter(mask),
            parts=self.parts.filter(mask),
            segments=self.segments.filter(mask),
        )

    def select_unused(self, pattern: re.Pattern[str]) -> list[pl.Series]:
        return [self.unused[h] for h, key in self.headers.items() if pattern.fullmatch(key)]

    def describe_row(self, index: int) -> str:
        sheet: Sheet = self.sheets[self.files[index]].sheet
        part = f" (result {self.parts[index] + 1})" if sheet.part_starts else ""
        return sheet.name + part

    def has_id(self, index: int) -> bool:
        """Return whether a column or constant, not the file name, gives the row's participant."""
        sheet: SheetTrials = self.sheets[self.files[index]]
        return sheet.has_id


def find_duplicates(evidence: Evidence) -> pl.Series:
    """Return a mask of the rows that duplicate an earlier row of their unit.

    A participant may answer the same offer alike twice. Without trial numbers, a row is therefore a
    duplicate only of a row in another source, or if every timed row of the run occurs twice or
    more.
    """
    contents = hash_rows(evidence.runs, evidence.contents, *evidence.counters)
    if evidence.counters:
        return ~contents.is_first_distinct() & evidence.positions.is_not_null()
    rows = pl.DataFrame({"run": evidence.runs, "source": evidence.sources, "content": contents})
    rows = rows.with_columns(occurrence=pl.int_range(pl.len()).over("source", "content"))
    is_duplicate = ~pl.struct("content", "occurrence").is_first_distinct()
    if evidence.response_times:
        rows = rows.with_columns(
            count=pl.len().over("source", "content"), time=evidence.response_times[0]
        )
        copy_count, run = pl.col("count").min(), ("run", "source")
        is_timed = (pl.col("time").n_unique() > 4).over(run)
        is_duplicate |= is_timed & (pl.col("occurrence") >= pl.col("count") / copy_count.over(run))
    return rows.select(is_duplicate).to_series()


def are_equivalent(first: pl.Series, second: pl.Series) -> bool:
    """Return whether each column determines the other."""
    return first.n_unique() == second.n_unique() == hash_rows(first, second).n_unique()


def is_participant_key(key: str) -> bool:
    return bool(PARTICIPANT_HEADER.fullmatch(key))


def hash_rows(*columns: pl.Series) -> pl.Series:
    return pl.DataFrame({str(i): column for i, column in enumerate(columns)}).hash_rows()


def cast_numbers(columns: Sequence[pl.Series]) -> list[pl.Series]:
    """Return those of `columns` that hold any numbers, cast to floats."""
    numeric_columns = []
    for column in columns:
        numbers = column.cast(pl.Float64, strict=False)
        if numbers.null_count() > column.null_count():
            text = column.str.strip_chars(" []").str.replace(",", ".", literal=True)
            numbers = text.cast(pl.Float64, strict=False)
        numeric_columns += [numbers] if numbers.count() else []
    return numeric_columns
