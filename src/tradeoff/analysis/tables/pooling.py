"""Check that each unit holds the trials of one participant and session, each counted once.

A unit is the rows of one participant, block, phase and condition. Evidence that it holds more is a
varying participant, session or condition column, rows from several files, repeated trial numbers,
or duplicates. Each error names the settings that separate or pool the rows.
"""

import re

import polars as pl

from tradeoff.analysis.setting_notation import format_setting
from tradeoff.analysis.tables.cells import format_values, list_distinct, read_labels
from tradeoff.analysis.tables.evidence import (
    MIN_SESSION_ROWS,
    POOL_FILES,
    POOL_RUNS,
    RUN_HEADER,
    Evidence,
    are_equivalent,
    find_duplicates,
    hash_rows,
    is_participant_key,
)
from tradeoff.analysis.tables.mapping import POSSIBLE_ID_HEADER
from tradeoff.analysis.tables.schema import normalize_header
from tradeoff.models.choice.offers import OFFER_FIELDS
from tradeoff.models.errors import InputError

_QUALIFIER = r"(id|no|nr|num|number|n|index|idx|name|label|type)?"
_SESSION_HEADER = re.compile(
    rf"(.*(session|visit|timepoint|zeitpunkt)|sess?|wave|occasion|testday|phase|redcapevent)"
    rf"{_QUALIFIER}|day|prepost|responseid|runid|(study)?resultid"
)
_CONDITION_HEADER = re.compile(
    r"(.*(condition|treatment)|cond|drug|dose|medication|group|manipulation|framing|commodity"
    rf"|currency){_QUALIFIER}"
)
_TASK_HEADER = re.compile(r"task(name|type)?")
_PRACTICE_HEADER = re.compile(r"(is)?(practi[cs]e|training)(trials?)?|(prac|train).*this(trial)?n")
_PRACTICE_LABEL = re.compile(r"(?i)prac(ti[cs]e|list|proc|\b|_)|training|warm.?up")
_SESSION_LABEL = re.compile(
    r"(?i)(pre|post)(.?test)?$|baseline|follow.?up|placebo|(t|time|session|visit|wave|day).?\d$"
    r"|\d{4}[-/]\d\d[-/]\d\d|\d\d?[-/.]\d\d?[-/.]\d{4}"
)
_SESSION_IN_NAME = re.compile(
    r"(?i)[-_ ](pre|post|baseline|follow-?up|(re)?test|(t|time|ses|session|visit|wave|day)-?\d+)"
    r"(?![a-z\d])"
)
_CLOCK_TIME = r"(?<hour>[0-9]{1,2})[:h](?<minute>[0-9]{2})"
_MAX_PAUSE_MINUTES = 10


def check_pooling(evidence: Evidence) -> None:
    _check_named_columns(evidence)
    for header in _find_labelled_columns(evidence, _PRACTICE_LABEL):
        _check_constant(evidence, header)
    if not evidence.counters:
        _check_segments(evidence)
    if (is_suspect := _find_suspect_runs(evidence)).any():
        _check_repeats(evidence.filter_rows(is_suspect))
    _check_session_labels(evidence)
    if evidence.settings.id_scope != "file":
        _check_renamed_copies(evidence)
    _check_unmapped_ids(evidence)


def list_pairing_warnings(evidence: Evidence) -> list[str]:
    """Warn if files of different conditions share ids, since such ids are treated as paired."""
    if len(evidence.sheets) == 1 or "condition" not in evidence.trials.columns:
        return []
    rows = evidence.trials.select("participant", "condition", file=evidence.files)
    counts = rows.group_by("participant").agg(pl.col("condition", "file").n_unique())
    if not (count := len(counts.filter(pl.col("condition") > 1, pl.col("file") > 1))):
        return []
    return [
        f"Ids that are in several files, under different conditions: {count:,}. Each was read as "
        "one participant. If the files hold different participants, use "
        f"{format_setting('id_scope', 'file')}."
    ]


def list_file_name_warnings(evidence: Evidence) -> list[str]:
    """Warn if ids taken from file names differ only in a session label, as `p1_pre` does."""
    if evidence.settings.id_scope == "file":
        return []
    ids: dict[str, str] = {}
    for sheet in evidence.sheets:
        if len(sheet.trials) and not sheet.has_id:
            name = sheet.trials["participant"][0]
            if (other := ids.setdefault(_SESSION_IN_NAME.sub("", name), name)) != name:
                pattern = f"{{participant}}_{{{_find_unmapped_role(evidence, '') or 'condition'}}}"
                return [
                    f"{other!r} and {name!r} were read as two participants. If they are sessions "
                    f"of one, use a pattern such as {format_setting('file_pattern', pattern)}."
                ]
    return []


def _check_named_columns(evidence: Evidence) -> None:
    """Refuse a participant, session, condition or task column that varies within a unit."""
    is_jspsych = any(sheet.column_map.is_jspsych for sheet in evidence.sheets)
    for header, key in evidence.headers.items():
        patterns = (_SESSION_HEADER, _CONDITION_HEADER, _TASK_HEADER)
        is_named = is_participant_key(key) or any(pattern.fullmatch(key) for pattern in patterns)
        if is_named or (is_jspsych and key == "trialtype"):
            _check_constant(evidence, header)
        elif _PRACTICE_HEADER.fullmatch(key):  # often empty on the other trials
            _check_constant(evidence, header, counts_empty=True)


def _check_segments(evidence: Evidence) -> None:
    """Without trial numbers, refuse a column under any name that splits a run into segments."""
    if evidence.pooled_keys & {POOL_FILES, POOL_RUNS}:
        return
    for column in evidence.unclassified:
        index = evidence.find_segmented_row(column)
        if index is not None and not _is_trial_timestamp(evidence, column):
            raise _describe_column(evidence, column.name, index, ", each in consecutive rows")


def _is_trial_timestamp(evidence: Evidence, column: pl.Series) -> bool:
    """Return whether `column` is a time of day that advances by minutes within each unit."""
    is_change = column.ne_missing(column.shift())
    is_within_unit = evidence.units.eq_missing(evidence.units.shift()).filter(is_change)
    clock = column.filter(is_change).str.extract_groups(_CLOCK_TIME).struct.unnest().cast(pl.Int32)
    steps = (60 * clock["hour"] + clock["minute"]).diff().filter(is_within_unit) % (24 * 60)
    return not steps.is_empty() and steps.is_between(1, _MAX_PAUSE_MINUTES).fill_null(False).all()


def _find_labelled_columns(evidence: Evidence, pattern: re.Pattern[str]) -> list[str]:
    """Return the unused headers whose value in some file's first trial matches `pattern`."""
    first_rows = evidence.files.ne_missing(evidence.files.shift()).arg_true()
    return [
        header
        for header in evidence.headers
        if any(map(pattern.match, list_distinct(evidence.unused[header].gather(first_rows))))
    ]


def _check_session_labels(evidence: Evidence) -> None:
    """Refuse a date, or a label such as `pre` or `T1`, that changes once in many trials."""
    if evidence.pooled_keys & {POOL_FILES, POOL_RUNS}:
        return
    for header in _find_labelled_columns(evidence, _SESSION_LABEL):
        segment_count = hash_rows(evidence.units, evidence.unused[header]).rle().len()
        is_stable = segment_count <= len(evidence.units) / MIN_SESSION_ROWS
        if is_stable and not _is_trial_timestamp(evidence, evidence.unused[header]):
            _check_constant(evidence, header)


def _check_constant(evidence: Evidence, header: str, *, counts_empty: bool = False) -> None:
    """Refuse a column that varies within a unit, unless it numbers the rows or is the cost."""
    if evidence.unused[header].n_unique() == 1:
        return
    labels = read_labels(evidence.unused[header])
    rows = pl.DataFrame({"unit": evidence.units, "value": labels})
    value_count = (pl.col("value") if counts_empty else pl.col("value").drop_nulls()).n_unique()
    is_row_id = (value_count == pl.len()) & (pl.len() >= MIN_SESSION_ROWS)
    varies = rows.select(((value_count > 1) & ~is_row_id).over("unit")).to_series()
    if not varies.any():
        return
    costs = evidence.trials.get_column("cost_high", default=None)
    if costs is None or costs.n_unique() <= 2 or not are_equivalent(labels, costs):
        raise _describe_column(evidence, header, varies.arg_true()[0], "")


def _find_suspect_runs(evidence: Evidence) -> pl.Series:
    """Return a mask of the runs that `_check_repeats` may refuse, as a fast prefilter."""
    runs = evidence.runs
    if evidence.counters:
        are_distinct = evidence.positions.drop_nulls().n_unique() == len(runs)
        return pl.repeat(not are_distinct, len(runs), eager=True)
    rows = pl.DataFrame({"run": runs, "source": evidence.sources})
    is_start = runs.ne_missing(runs.shift()) | rows["source"].ne_missing(rows["source"].shift())
    starts = rows.filter(is_start)
    candidate_runs = starts.filter(pl.col("run").is_duplicated())["run"]
    if evidence.response_times:  # if a session was saved twice, its first response time recurs
        times = evidence.response_times[0].fill_null(-1)
        recurs = times == times.filter(is_start).gather(is_start.cum_sum() - 1)
        candidate_runs = pl.concat([candidate_runs, runs.filter(recurs & ~is_start)])
    return runs.is_in(candidate_runs.unique().implode())


def _check_repeats(evidence: Evidence) -> None:
    """Refuse a unit whose trial numbers repeat, or that has unnumbered rows from several files."""
    pools_files, pools_runs = (name in evidence.pooled_keys for name in (POOL_FILES, POOL_RUNS))
    rows = pl.DataFrame(
        {"run": evidence.runs, "source": evidence.sources, "position": evidence.positions}
    )
    position, source = pl.col("position"), pl.col("source")
    is_restart = position.is_not_null() & ~pl.struct(position, source).is_first_distinct()
    is_shared = (
        pl.when(position.has_nulls().over("run"))
        .then(source != source.first().over("run"))
        .otherwise(source != source.first().over(position))
    )
    rows = rows.with_columns(is_restart=is_restart, is_shared=is_shared)
    is_repeat = pl.col("is_restart") | pl.col("is_shared")
    # Two sessions of fixed offers may be answered alike, so pooled files may be untimed copies.
    if not pools_runs and (evidence.response_times or not pools_files):
        _check_duplicates(evidence, rows.with_columns(is_repeat=is_repeat))
    if not (pools_files or pools_runs) and rows["is_shared"].any():
        raise _describe_shared_id(evidence, rows["is_shared"].arg_true()[0])
    if not pools_runs and rows["is_restart"].any():
        _check_restarts(evidence, rows.with_row_index("index"))


def _check_duplicates(evidence: Evidence, rows: pl.DataFrame) -> None:
    rows = rows.with_columns(is_copy=find_duplicates(evidence))
    is_complete_copy = (pl.col("is_copy") | ~pl.col("is_repeat")).all().over("run", "source")
    is_copy = rows.select(pl.col("is_copy") & is_complete_copy).to_series()
    if not is_copy.any():
        return
    index = is_copy.arg_true()[0]
    is_same = (evidence.runs == evidence.runs[index]) & (
        evidence.contents == evidence.contents[index]
    )
    original, copy = (evidence.describe_row(i) for i in (is_same.arg_true()[0], index))
    if original == copy and evidence.files[is_same.arg_true()[0]] == evidence.files[index]:
        problem = f"{copy} has the same trials twice"
    else:
        problem = f"{copy} is a copy of {original}"
    raise InputError(
        f"{problem} for participant {evidence.trials['participant'][index]!r}. Count them once "
        f"with {format_setting('drop_duplicates', True)}, or if they are real repetitions, use "
        f"{_format_pool(evidence, POOL_RUNS)}",
        "drop_duplicates",
    )


def _describe_shared_id(evidence: Evidence, index: int) -> InputError:
    first = (evidence.runs == evidence.runs[index]).arg_true()[0]
    is_same_file = evidence.files[first] == evidence.files[index]
    if is_same_file and evidence.parts[first] == evidence.parts[index]:
        return _describe_repeat(evidence, index, "rows are in separate parts of the file")
    message = (
        f"participant {evidence.trials['participant'][index]!r} has trials in both "
        f"{evidence.describe_row(first)} and {evidence.describe_row(index)}. If each holds "
        f"different participants, use {format_setting('id_scope', 'file')}. "
    )
    if not is_same_file and (role := _find_unmapped_role(evidence, "")):
        # Files of the same name differ in a directory, which the pattern must match instead.
        paths = (evidence.sheets[evidence.files[i]].sheet.path.split("/") for i in (first, index))
        pairs = zip(*map(reversed, paths), strict=False)
        depth = next((i for i, (a, b) in enumerate(pairs) if a != b), 0)
        pattern = "/".join([f"{{{role}}}", *["*"] * depth])
        message += (
            "If they are sessions or conditions, take them from the file names with "
            f"{format_setting('file_pattern', pattern)}, or a pattern such as *_{pattern}. "
        )
    return InputError(
        f"{message}To fit them together, use {_format_pool(evidence, POOL_FILES)}", "id_scope"
    )


def _check_restarts(evidence: Evidence, rows: pl.DataFrame) -> None:
    """Refuse repeated trial numbers, and name the column that changes with them if there is one."""
    indexes = rows.filter(pl.col("is_restart").any().over("run", "source"))["index"]
    affected = rows[indexes].with_columns(
        repeats=pl.len().over("position", "source").max().over("run", "source")
    )

    def explains_restarts(values: pl.Series) -> bool:
        is_distinct = pl.struct("position", "source", "value").is_unique()
        has_few = pl.col("value").n_unique().over("run", "source") <= pl.col("repeats")
        explained = affected.with_columns(value=values.gather(indexes))
        return bool(explained.select((is_distinct & has_few).all()).item())

    # A titration numbers the steps of each delay and amount from 1.
    fields = [evidence.trials[name] for name in OFFER_FIELDS[1:] if name in evidence.trials.columns]
    if fields and explains_restarts(hash_rows(*fields)):
        return
    index = rows["is_restart"].arg_true()[0]
    for header in evidence.headers:
        if explains_restarts(evidence.unused[header]):
            raise _describe_column(evidence, header, index, ", and trial numbers restart with it")
    raise _describe_repeat(evidence, index, "trial numbers repeat")


def _describe_repeat(evidence: Evidence, index: int, problem: str) -> InputError:
    role = _find_unmapped_role(evidence, "") if evidence.has_id(index) else "participant"
    return InputError(
        f"{evidence.describe_row(index)}: {problem} for participant "
        f"{evidence.trials['participant'][index]!r}, so the rows may be of several participants "
        "or sessions. Add a column that distinguishes them and map it with "
        f"{format_setting(f'columns.{role or "participant"}', 'HEADER')}, or if they are runs of "
        f"one session, use {_format_pool(evidence, POOL_RUNS)}",
        "pool",
    )


def _check_renamed_copies(evidence: Evidence) -> None:
    """Refuse a session saved under two file names, which would count as two participants."""
    if sum("participant" not in sheet.columns for sheet in evidence.sheets) < 2:
        return
    rows = pl.DataFrame(
        {
            "file": evidence.files,
            "participant": evidence.trials["participant"],
            "content": evidence.contents,
            "time": evidence.response_times[0] if evidence.response_times else None,
        }
    )
    files = (
        rows.with_row_index()
        .group_by("file", maintain_order=True)
        .agg(
            pl.col("index", "participant").first(),
            (pl.col("content") // 2**24).sum(),
            is_timed=pl.col("time").n_unique() > 2,
        )
    )
    first_by_content: dict[int, tuple[str, str]] = {}
    for _, index, participant, content, is_timed in files.iter_rows():
        name = evidence.sheets[evidence.files[index]].sheet.name
        original, original_participant = first_by_content.setdefault(content, (name, participant))
        is_other_format = name.rpartition(".")[2].lower() != original.rpartition(".")[2].lower()
        if original_participant != participant and (is_timed or is_other_format):
            raise InputError(
                f"{name} is a copy of {original}. Skip it with "
                f"{format_setting('skip_files', [*evidence.settings.skip_files, name])}, or if "
                f"they are different participants, use {format_setting('id_scope', 'file')}",
                "skip_files",
            )


def _check_unmapped_ids(evidence: Evidence) -> None:
    """Refuse a file without a participant column if an unused column may hold ids."""
    if all(sheet.has_id for sheet in evidence.sheets):
        return
    identified_columns = [
        evidence.trials[name] for name in OFFER_FIELDS if name in evidence.trials.columns
    ]
    identified_columns += [*evidence.select_unused(RUN_HEADER), *evidence.counters]
    unclassified = {column.name for column in evidence.unclassified}
    for header, key in evidence.headers.items():
        values = evidence.unused[header]
        rows = pl.DataFrame({"file": evidence.files, "value": values}).drop_nulls()
        if POSSIBLE_ID_HEADER.fullmatch(key):
            count = pl.col("value").n_unique()
            id_flags = rows.group_by("file").agg(is_many=(count > 1) & (count <= pl.len() / 2))
            is_suspect = any(
                is_many and "participant" not in evidence.sheets[file].columns
                for file, is_many in id_flags.iter_rows()
            )
        elif is_participant_key(key):  # one id in each file, and the same id in some
            is_suspect = 1 < rows["value"].n_unique() < rows["file"].n_unique()
        else:
            is_suspect = (
                len(evidence.sheets) == 1
                and header in unclassified
                and _has_long_segments(values)
                and not any(are_equivalent(values, column) for column in identified_columns)
            )
        if is_suspect:
            raise InputError(
                f"no column is known to name the participant, but {header!r} may be one; map it "
                f"with {format_setting('columns.participant', header)}, or if a file's rows are "
                f"one participant's, use {_format_pool(evidence, header)}",
                "columns.participant",
            )


def _has_long_segments(values: pl.Series) -> bool:
    """Return whether each of several values fills one long segment of rows, as ids do."""
    count = values.n_unique()
    return 1 < count <= len(values) / MIN_SESSION_ROWS and count == values.rle().len()


def _describe_column(evidence: Evidence, header: str, index: int, detail: str) -> InputError:
    key = normalize_header(header)
    unit_cells = evidence.unused[header].filter(evidence.units == evidence.units[index])
    values = list_distinct(read_labels(unit_cells).fill_null(""))
    remedies = []
    is_practice = _PRACTICE_HEADER.fullmatch(key)
    is_session = is_practice or _SESSION_HEADER.fullmatch(key) or _CONDITION_HEADER.fullmatch(key)
    if is_participant_key(key) or key.endswith("id") or not (is_session or evidence.has_id(index)):
        remedies.append(f"if it holds ids, use {format_setting('columns.participant', header)}")
    if not (is_participant_key(key) or is_practice) and (
        role := _find_unmapped_role(evidence, key)
    ):
        remedies.append(f"to fit each separately, use {format_setting(f'columns.{role}', header)}")
    remedies.append(f"to fit one, use {format_setting(f'keep.{header}', values[-1])}")
    remedies.append(f"to fit them together, use {_format_pool(evidence, header)}")
    advice = "; ".join(remedies)
    return InputError(
        f"{evidence.describe_row(index)}: {header!r} takes the values "
        f"{format_values(values, 4)} for participant "
        f"{evidence.trials['participant'][index]!r}{detail}. "
        f"{advice[0].upper()}{advice[1:]}",
        "pool",
    )


def _find_unmapped_role(evidence: Evidence, key: str) -> str | None:
    """Return an unmapped role by which this analysis splits fits, or None."""
    roles = evidence.settings.grouping_roles
    if "other_choice" in evidence.trials and not evidence.trials["other_choice"].has_nulls():
        roles = roles[1:]  # a table of guesses alone is one phase
    if _CONDITION_HEADER.fullmatch(key):
        roles = tuple(sorted(roles, key=lambda role: role != "condition"))
    unmapped = (
        role
        for role in roles
        if evidence.schema.has_role(role) and role not in evidence.trials.columns
    )
    return next(unmapped, None)


def _format_pool(evidence: Evidence, name: str) -> str:
    pooled = evidence.settings.pool
    return format_setting("pool", [*pooled, name] if pooled else name)
