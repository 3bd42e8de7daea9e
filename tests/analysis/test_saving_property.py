"""A clean table, saved in random formats, gives the same fit or an InputError."""

import gzip
import random

import polars as pl
import pytest

from tests.support.saved_tables import (
    build_session,
    build_upload,
    write_ods,
    write_r_table,
    write_xlsx,
    write_zip,
)
from tradeoff.analysis.fitting import fit
from tradeoff.models.errors import InputError

SEEDS = range(120)
AMOUNTS = ["reward_low", "reward_high"]
OPTIONS = {"cost_type": "delay", "models": "hyperbolic", "hierarchical": False}
CLEAN = pl.concat(
    build_session(participant, seed).with_columns(phase=pl.lit(phase))
    for seed, (participant, phase) in enumerate(
        [("007", "1"), ("007", "2"), ("12", "1"), ("b", "1")]
    )
).with_columns((pl.col(AMOUNTS) * 20).cast(int))


def vary_cells(table, rng):
    """Return `table` with other headers, codes and number formats, and the settings for its
    codes."""
    options = {}
    if rng.random() < 0.3:
        is_left = pl.Series([rng.random() < 0.5 for _ in range(len(table))])
        names = {True: "left", False: "right"}
        table = table.with_columns(
            low_side=is_left.replace_strict(names),
            choice=((pl.col("choice") == "low") == is_left).replace_strict(names),
        )
    elif rng.random() < 0.3:
        table = table.with_columns(pl.col("choice").replace({"low": "1", "high": "Later, more"}))
        options["codes"] = {"low": "1", "high": "Later, more"}
    formats = [str] * 8 + ["${:,.2f}".format, "{:,}".format, "[{}]".format, "{:_} €".format]
    style, grouping = rng.choice(formats), rng.choice(". ")
    table = table.with_columns(
        pl.Series(name, [style(value).replace("_", grouping) for value in table[name]])
        for name in AMOUNTS
    )
    if rng.random() < 0.2:
        table = table.with_columns(cost_high=pl.format("{} days", "cost_high"))
    headers = {
        "participant": rng.choice(["participant"] * 4 + ["Subject", "prolific_id", "id", "Vpn"]),
        "phase": rng.choice(["phase"] * 6 + ["Phase ", "session", "Termin"]),
        "trial": rng.choice(["trial", "Trial Number", "trials.thisN"]),
    }
    return table.rename(headers), options


def write_text(table, rng):
    text = table.write_csv(separator=rng.choice(",\t;"), line_terminator=rng.choice(["\n", "\r\n"]))
    header, *rows = text.splitlines(keepends=True)
    separator = next(mark for mark in "\t;," if mark in header)
    title = rng.choice(["", "", "Study 2\n\n"])
    footer = rng.choice(["", "", "\n\n", separator.join(["Mean", "", "512", "0", "2000"]) + "\n"])
    return title + header + "".join(rows) + footer


WRITERS = {
    "csv": lambda table, rng: write_text(table, rng).encode(rng.choice(["utf-8-sig", "utf-16"])),
    "txt": lambda table, rng: write_r_table(table, rng.choice(" \t,")),
    "csv.gz": lambda table, rng: gzip.compress(write_text(table, rng).encode()),
    "json": lambda table, _: table.write_json(),
    "jsonl": lambda table, _: table.write_ndjson(),
    "xlsx": lambda table, _: write_xlsx(table),
    "ods": lambda table, _: write_ods(table),
}


def save_files(table, rng):
    sessions = list(table.iter_slices(10))
    if rng.random() < 0.15:
        sessions.append(rng.choice(sessions))
    arrangement = rng.choice(["whole", "joined", "files", "zip"])
    if arrangement == "joined":
        write = rng.choice([pl.DataFrame.write_csv, pl.DataFrame.write_json])
        shuffled = (s.select(rng.sample(s.columns, s.width)) for s in sessions)
        return {"results.txt": "\n".join(map(write, shuffled))}
    files = {}
    for number, part in enumerate([pl.concat(sessions)] if arrangement == "whole" else sessions):
        suffix = rng.choice(list(WRITERS))
        files[f"data{number}.{suffix}"] = WRITERS[suffix](part, rng)
    if rng.random() < 0.3:
        files |= {"README.txt": "The second wave.", "aborted.csv": "participant,date\n"}
    return {"results.zip": write_zip(files)} if arrangement == "zip" else files


def list_estimates(result):
    return result.participants.sort("log_alpha")["log_alpha"].to_list()


def test_saving_never_changes_the_fit():
    expected, fitted_count = list_estimates(fit("choice", CLEAN, **OPTIONS)), 0
    for seed in SEEDS:
        rng = random.Random(seed)
        table, options = vary_cells(CLEAN, rng)
        files = [build_upload(*file) for file in save_files(table, rng).items()]
        try:
            result = fit("choice", files, **OPTIONS, **options)
        except InputError:
            continue
        assert list_estimates(result) == pytest.approx(expected, abs=1e-9), f"seed {seed}"
        fitted_count += 1
    assert fitted_count > len(SEEDS) / 3
