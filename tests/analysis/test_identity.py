"""Rows of different participants, sessions or conditions are pooled only if configured."""

import re

import polars as pl
import pytest

from tests.support.saved_tables import build_session, read_files, write_xlsx, write_zip
from tradeoff.analysis.setting_notation import format_assignments, use_formatter
from tradeoff.models.errors import InputError

FIRST, SECOND = build_session(), build_session(seed=1)
ANONYMOUS = [session.drop("participant") for session in (FIRST, SECOND)]


def concat_sessions(sessions=(FIRST, SECOND), **columns):
    """The sessions, each with its own value of every one of `columns`."""
    return pl.concat(
        session.with_columns(**{name: pl.lit(values[i]) for name, values in columns.items()})
        for i, session in enumerate(sessions)
    )


def count_trials(dataset):
    labels = [c for c in ("participant", "block", "phase", "condition") if c in dataset.trials]
    units = dataset.trials.group_by(labels, maintain_order=True).len().rows()
    return {" ".join(unit[:-1]): unit[-1] for unit in units}


UNNUMBERED = [session.drop("trial") for session in (FIRST, SECOND)]
OTHER_PARTICIPANT = build_session("b", seed=2).drop("trial")
TWO_SESSIONS = {"a 1": 10, "a 2": 10}
# The files, the setting that their refusal names, and the trials of each unit under it.
AMBIGUOUS = {
    "visit": (concat_sessions(UNNUMBERED, Visit=[1, 2]), "columns.phase=Visit", TWO_SESSIONS),
    "drug": (concat_sessions(UNNUMBERED, drug=[1, 2]), "columns.condition=drug", TWO_SESSIONS),
    "dates": (
        concat_sessions(UNNUMBERED, when=["2026-01-05", "2026-03-02"]),
        "keep.when=2026-03-02",
        {"a": 10},
    ),
    "occasions": (
        concat_sessions(UNNUMBERED, t=["T1", "T2"]),
        "columns.phase=t",
        {"a T1": 10, "a T2": 10},
    ),
    "numbered throughout, with an id under any name": (
        concat_sessions(ANONYMOUS, animal=[1, 2]).with_columns(trial=pl.int_range(20)),
        "columns.participant=animal",
        {"1": 10, "2": 10},
    ),
    "any name": (concat_sessions(Messung=[1, 2]), "columns.phase=Messung", TWO_SESSIONS),
    "sorted by trial": (
        concat_sessions(Messung=[1, 2]).sort("trial"),
        "columns.phase=Messung",
        TWO_SESSIONS,
    ),
    "session across blocks": (
        concat_sessions(block=[1, 2], session=[1, 2]),
        "columns.phase=session",
        TWO_SESSIONS,
    ),
    "phase is mapped": (
        concat_sessions(phase=["x", "x"], session=[1, 2]),
        "columns.condition=session",
        {"a x 1": 10, "a x 2": 10},
    ),
    "second id": (
        concat_sessions(worker_id=[1, 2]),
        "columns.participant=worker_id",
        {"1": 10, "2": 10},
    ),
    "id under any name": (
        concat_sessions(ANONYMOUS, Proband=[1, 2]),
        "columns.participant=Proband",
        {"1": 10, "2": 10},
    ),
    "unnumbered, with an id under any name": (
        concat_sessions(ANONYMOUS, animal=[1, 2]).drop("trial"),
        "columns.participant=animal",
        {"1": 10, "2": 10},
    ),
    "practice": (
        concat_sessions(UNNUMBERED, part=["practice", "main"]),
        "keep.part=main",
        {"a": 10},
    ),
    "unnumbered, any name": (
        concat_sessions(UNNUMBERED, Termin=[1, 2]),
        "columns.phase=Termin",
        TWO_SESSIONS,
    ),
    "qualified name": (
        concat_sessions(study_visit=[1, 2]).with_columns(trial=pl.int_range(20)),
        "columns.phase=study_visit",
        TWO_SESSIONS,
    ),
    "practice loop": (
        pl.concat([FIRST[:3].rename({"trial": "practice.thisN"}), SECOND], how="diagonal"),
        "keep.practice.thisN=",
        {"a": 10},
    ),
    "restart under any name": (
        concat_sessions().rename({"trial": "Durchgang"}),
        "pool=runs",
        {"a": 20},
    ),
    "id that recurs": (
        pl.concat([UNNUMBERED[0], OTHER_PARTICIPANT, UNNUMBERED[1]]),
        "pool=runs",
        {"a": 20, "b": 10},
    ),
    "untimed session that recurs": (
        pl.concat([UNNUMBERED[0], OTHER_PARTICIPANT, UNNUMBERED[0]]).drop("rt_ms"),
        "drop_duplicates=true",
        {"a": 10, "b": 10},
    ),
    "sessions in directories": (
        write_zip({"1/data.csv": FIRST, "2/data.csv": SECOND}),
        "file_pattern={phase}/*",
        TWO_SESSIONS,
    ),
    "one id in two of three files": (
        {
            f"{index}.csv": session.drop("participant").with_columns(worker_id=pl.lit(worker))
            for index, (session, worker) in enumerate(
                [(FIRST[:5], "x"), (FIRST[5:], "x"), (SECOND, "y")]
            )
        },
        "columns.participant=worker_id",
        {"x": 10, "y": 10},
    ),
    "empty ids": (
        {"x.csv": FIRST.with_columns(participant=None)},
        "ignore=participant",
        {"x": 10},
    ),
    "restart": (concat_sessions(), "pool=runs", {"a": 20}),
    "two files": (
        {"1.csv": UNNUMBERED[0], "2.csv": UNNUMBERED[1]},
        "file_pattern={phase}",
        TWO_SESSIONS,
    ),
    "two files, one session": ({"x.csv": FIRST, "y.csv": SECOND}, "pool=files", {"a": 20}),
    "joined results with no id": (
        "\n".join(session.write_json() for session in ANONYMOUS),
        "id_scope=file",
        {"lab#1": 10, "lab#2": 10},
    ),
    "files of one name": (
        {"all.zip": write_zip({"x/data.csv": ANONYMOUS[0], "y/data.csv": ANONYMOUS[1]})},
        "id_scope=file",
        {"all.zip/x/data": 10, "all.zip/y/data": 10},
    ),
    "saved twice": (concat_sessions([FIRST, FIRST]), "drop_duplicates=true", {"a": 10}),
    "unnumbered, saved twice": (
        concat_sessions(UNNUMBERED[:1] * 2),
        "drop_duplicates=true",
        {"a": 10},
    ),
    "copy in another format": (
        {"x.csv": FIRST, "y.xlsx": write_xlsx(FIRST)},
        "drop_duplicates=true",
        {"a": 10},
    ),
    "copy under another name": (
        {"x.csv": ANONYMOUS[0], "y.json": ANONYMOUS[0].write_json()},
        "skip_files=y.json",
        {"x": 10},
    ),
    "similar ids": (
        concat_sessions(participant=["P01", "p1"]),
        "similar_ids=different",
        {"P01": 10, "p1": 10},
    ),
    "template id": (
        concat_sessions(participant=["a", "{{%PID%}}"]),
        "drop.participant={{%PID%}}",
        {"a": 10},
    ),
    "rounded id": (
        concat_sessions(participant=["a", "5.5E+23"]),
        "drop.participant=5.5E+23",
        {"a": 10},
    ),
}


@pytest.mark.parametrize("case", AMBIGUOUS)
def test_possible_pooling_is_refused_with_the_setting_that_resolves_it(case):
    files, advice, expected = AMBIGUOUS[case]
    with use_formatter(format_assignments), pytest.raises(InputError, match=re.escape(advice)):
        read_files(files)
    assert count_trials(read_files(files, advice)) == expected


TITRATION = [s.with_columns(cost_high=delay) for s, delay in ((FIRST, 7), (SECOND, 30))]
UNAMBIGUOUS = {
    "numbered blocks": (concat_sessions(block=[1, 2]), "", {"a": 20}),
    "a second counter": (concat_sessions().with_row_index("trial_index"), "", {"a": 20}),
    "a titration for each delay": (concat_sessions(TITRATION), "", {"a": 20}),
    "continued in a second file": ({"x.csv": FIRST[:5], "y.csv": FIRST[5:]}, "", {"a": 10}),
    "between participants": (
        concat_sessions(participant="ab", session=[1, 2]),
        "",
        {"a": 10, "b": 10},
    ),
    "a clock without seconds": (
        concat_sessions(UNNUMBERED, saved=["05/01/2026 23:59", "06/01/2026 00:00"]),
        "",
        {"a": 20},
    ),
    "the delay as a condition": (FIRST.with_columns(cond="cost_high"), "", {"a": 10}),
    "an id for each response": (FIRST.with_columns(response_id="trial"), "", {"a": 10}),
    "unnumbered, in blocks by delay": (
        concat_sessions(TITRATION, horizon=["near", "far"]).drop("trial"),
        "",
        {"a": 20},
    ),
    "no id, in labelled blocks": (
        concat_sessions(ANONYMOUS, block=[1, 2], hand=["left", "right"]),
        "",
        {"lab": 20},
    ),
    "JSON objects that precede their lists": (
        "\n".join(
            f'{{"subject": "{name}"}}\n'
            + session.with_columns(trial_type=pl.lit("button"), trial_index="trial").write_json()
            for name, session in (("x", ANONYMOUS[0]), ("y", ANONYMOUS[1][:6]))
        ),
        "",
        {"x": 10, "y": 6},
    ),
    "a constant condition": (
        concat_sessions(condition="xy"),
        "constants.condition=all",
        {"a all": 20},
    ),
    "ids are text": (
        concat_sessions(participant=["1.1", "1.10"]),
        "drop.participant=1.10",
        {"1.1": 10},
    ),
    "names give ids and visits": (
        {"dd_a_1.csv": ANONYMOUS[0], "dd_a_2.csv": ANONYMOUS[1], "dd_b_1.csv": FIRST},
        "file_pattern=*_{participant}_{phase} drop.participant=b",
        TWO_SESSIONS,
    ),
    "JATOS results with no id": (
        write_zip(
            {
                f"study_result_{i}/comp-result_{i + 4}/data.txt": session.write_json()
                for i, session in enumerate(ANONYMOUS)
            }
        ),
        "",
        {"study_result_0": 10, "study_result_1": 10},
    ),
}


@pytest.mark.parametrize("case", UNAMBIGUOUS)
def test_unambiguous_identity_needs_no_further_setting(case):
    files, options, expected = UNAMBIGUOUS[case]
    assert count_trials(read_files(files, options)) == expected


def test_pooling_files_does_not_count_a_copy_twice():
    with pytest.raises(InputError, match=r"z\.csv is a copy of x\.csv"):
        read_files({"x.csv": FIRST, "y.csv": SECOND, "z.csv": FIRST}, "pool=files")


def test_ids_that_pair_the_conditions_of_two_files_give_a_warning():
    dataset = read_files({"x.csv": FIRST, "y.csv": SECOND}, "file_pattern={condition}")
    assert 'id_scope="file"' in dataset.warnings[0]


def test_file_names_that_differ_in_a_session_label_give_a_warning():
    (warning,) = read_files({"p1_pre.csv": ANONYMOUS[0], "p1_post.csv": ANONYMOUS[1]}).warnings
    assert 'file_pattern="{participant}_{phase}"' in warning


def test_a_condition_in_merged_cells_is_refused():
    with pytest.raises(InputError, match="merged cells"):
        read_files(FIRST.with_columns(condition=pl.when(pl.col("trial") == 1).then(pl.lit("x"))))


def test_a_filter_with_a_similar_id_is_refused():
    with pytest.raises(InputError, match=r"no row has the id '7'.*007"):
        read_files(concat_sessions(participant=["007", "8"]), "drop.participant=7")


@pytest.mark.parametrize(("kind", "role"), [("diffusion", "condition"), ("prediction", "block")])
def test_every_analysis_names_a_role_that_it_fits_separately(kind, role):
    table = concat_sessions(session=[1, 2]).with_columns(other_choice="choice")
    if kind == "diffusion":
        table = table.select("participant", "session", "rt_ms", choice=pl.lit("yes"))
    with pytest.raises(InputError, match=f'"{role}": "session"'):
        read_files(table, kind=kind)
