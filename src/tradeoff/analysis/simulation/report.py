"""The sections of a simulation report."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import polars as pl

from tradeoff.analysis.report.page import build_settings_table
from tradeoff.analysis.report.parts import (
    COLOURS,
    Figure,
    Part,
    Section,
    Table,
    Text,
    build_axis_layout,
    escape_plotly_text,
    format_percent,
)
from tradeoff.analysis.results.result import Result
from tradeoff.analysis.simulation.sample_size import TARGET_POWER

_MAX_POINTS = 1000
_REFERENCE_LINE_STYLE = {"color": "#9aa5b1", "width": 1, "dash": "dot"}

_Row = Mapping[str, Any]


def build_key_values(result: Result) -> dict[str, object]:
    cost, currency = result.summary["cost"], result.provenance["study"]["currency"]
    key_values: dict[str, object] = {
        "Simulated people": result.provenance["data"]["participants"],
        "Trials each": round(cost["trials"]["mean"]),
        "Minutes each": f"{cost['minutes']['mean']:,.1f}",
    }
    if cost["bonus"]:
        key_values[f"Bonus each ({currency})"] = f"{cost['bonus']['mean']:,.2f}"
    return key_values


def build_sections(result: Result) -> list[Section]:
    return [
        Section("Power", _build_power_parts(result)),
        Section("Time and money", _build_cost_parts(result)),
        Section("Recovery", _build_recovery_parts(result)),
        Section("Selection rules", _build_rule_parts(result.summary["rules"])),
        Section("What was assumed", _build_assumption_parts(result)),
    ]


def describe_sample_sizes(rows: Iterable[_Row]) -> list[str]:
    """Return one sentence per row of the summary's `sample_size`."""
    return [
        f"{_format_test_label(row)}: {TARGET_POWER:.0%} power with about {row['participants']:,} "
        "participants."
        if row["power"] >= TARGET_POWER
        else f"{_format_test_label(row)}: only {_format_power(row['power'])} power even with "
        f"{row['participants']:,} participants."
        for row in rows
    ]


def _format_test_label(row: _Row) -> str:
    return f"{row['block']}, {row['test']} of {row['effect']:.3g} in {row['of']}"


def _format_power(power: float) -> str:
    """Format `power` as a percentage. A value below TARGET_POWER is never rounded up to it."""
    return format_percent(power if power >= TARGET_POWER else min(power, TARGET_POWER - 0.01))


def _group_by_test(rows: Iterable[_Row]) -> dict[str, list[_Row]]:
    rows_by_test = defaultdict(list)
    for row in rows:
        rows_by_test[_format_test_label(row)].append(row)
    return rows_by_test


def _build_power_parts(result: Result) -> list[Part]:
    power_rows, groups = result.summary["power"], result.summary["groups"]
    groups_label = f"{groups[0]} and {groups[1]}" if len(groups) > 1 else "two equal groups"
    is_stated = result.provenance["settings"]["difference"]
    default_note = "" if is_stated else " None was stated, so it is half an SD of log alpha."
    captions_by_kind = {
        "difference": (
            "A difference between groups",
            f"The hierarchical fit's two-sided test at 5%, between {groups_label} in Decision 1."
            + default_note,
        ),
        "influence": (
            "Influence of the Other",
            "The alignment fit's one-sided test at 5%, over all conditions. A study in which it "
            "cannot be run counts as a miss.",
        ),
    }
    figures: list[Part] = []
    tables: list[Part] = []
    for kind, (caption, note) in captions_by_kind.items():
        tests = _group_by_test(row for row in power_rows if row["test"] == kind)
        if not tests:
            continue
        names = [f"{test_rows[0]['block']}, {test_rows[0]['of']}" for test_rows in tests.values()]
        traces = [
            _build_line_trace(name, test_rows, "participants", "power") | {"mode": "lines+markers"}
            for name, test_rows in zip(names, tests.values(), strict=True)
        ]
        layout = build_axis_layout("Participants in all", "Power")
        layout["showlegend"] = True
        layout["yaxis"] |= {"range": [0, 1.03], "tickformat": ".0%"}
        target_line = {"xref": "paper", "x0": 0, "x1": 1, "y0": TARGET_POWER, "y1": TARGET_POWER}
        layout["shapes"] = [{"type": "line", "line": _REFERENCE_LINE_STYLE, **target_line}]
        figures.append(Figure(caption, traces, layout))
        rows = [
            {"Participants": size_rows[0]["participants"]}
            | {
                name: _format_power(row["power"])
                for name, row in zip(names, size_rows, strict=True)
            }
            | (_build_min_difference_column(size_rows[0]) if len(size_rows) == 1 else {})
            for size_rows in zip(*tests.values(), strict=True)
        ]
        tables.append(Table(caption, rows, note))
    lines = [*describe_sample_sizes(result.summary["sample_size"]), *result.summary["no_power"]]
    return [*map(Text, lines), *figures, *tables]


def _build_min_difference_column(row: _Row) -> dict[str, float]:
    header = f"Least difference found with {TARGET_POWER:.0%} power"
    return {header: row["least_detectable"]} if "least_detectable" in row else {}


def _build_cost_parts(result: Result) -> list[Part]:
    cost, currency = result.summary["cost"], result.provenance["study"]["currency"]
    quantities = [("Trials", cost["trials"], 0), ("Minutes", cost["minutes"], 1)]
    quantities += [(f"Bonus ({currency})", cost["bonus"], 2)] if cost["bonus"] else []
    stopping_blocks = [block for block in result.summary["blocks"] if "reached_target" in block]
    quantities += [(f"Trials in {block['block']}", block["trials"], 0) for block in stopping_blocks]
    headers = {"mean": "Mean", "p5": "5%", "median": "Median", "p95": "95%"}
    rows = [
        {"Item": name} | {headers[key]: f"{value:,.{digits}f}" for key, value in statistics.items()}
        for name, statistics, digits in quantities
    ]
    stopping_note = " ".join(
        f"In {block['block']}, {block['reached_target']:.0%} reach the target precision."
        for block in stopping_blocks
    )
    hourly_pay = result.provenance["settings"]["hourly_pay"]
    is_shown = {"pay": hourly_pay, "bonuses": cost["bonus"], "total": hourly_pay and cost["bonus"]}
    totals = [
        {"Participants": row["participants"], "Hours": f"{row['hours']:,.1f}"}
        | {
            f"{key.capitalize()} ({currency})": f"{row[key]:,.2f}"
            for key in is_shown
            if is_shown[key]
        }
        for row in cost["totals"]
    ]
    note = "A recruiter's fees and people who drop out are not counted."
    note += "" if hourly_pay else " Set hourly_pay to add their pay."
    return [
        Table("For each participant", rows, stopping_note),
        Table("For the study", totals, note),
    ]


def _build_recovery_parts(result: Result) -> list[Part]:
    parts: list[Part] = []
    for block in result.summary["blocks"]:
        name = block["block"]
        rows = [
            {"Phase": row["phase"], "Parameter": row["parameter"], "Estimates": row["estimates"]}
            | {"People": row["people"], "Correlation": row["correlation"]}
            | {"Bias": f"{row['bias']:z.3f}", "RMS error": row["rmse"]}
            | {"Within 1.96 SD": format_percent(row["coverage"])}
            for row in result.summary["recovery"]
            if row["block"] == name
        ]
        models = [
            {"People who follow": row["true_model"], "People": row["people"]}
            | {model: format_percent(fraction) for model, fraction in row["likeliest"].items()}
            for row in result.summary["models"]
            if row["block"] == name
        ]
        if rows:
            note = "Among those who follow the block's own utility." if models else ""
            parts.append(Table(f"Estimates against the truth ({name})", rows, note))
            first_phase_rows = result.participants.filter(
                pl.col("model") == pl.col("true_model"), block=name, phase="decision1"
            )
            parts += [
                _build_recovery_figure(first_phase_rows.head(_MAX_POINTS), name, parameter)
                for parameter in block["population"]
            ]
        if models:
            parts.append(Table(f"The likeliest utility after Decision 1 ({name})", models))
    return parts


def _build_recovery_figure(participants: pl.DataFrame, block: str, parameter: str) -> Figure:
    true_values, estimate = (
        participants[f"true_{parameter}"].to_numpy(),
        participants[parameter].to_numpy(),
    )
    limits, marker = (
        [true_values.min(), true_values.max()],
        {"size": 5, "opacity": 0.5, "color": COLOURS[0]},
    )
    traces: list[dict[str, Any]] = [
        {
            "x": limits,
            "y": limits,
            "mode": "lines",
            "line": _REFERENCE_LINE_STYLE,
            "hoverinfo": "skip",
        },
        {"x": true_values.round(3), "y": estimate.round(3), "mode": "markers", "marker": marker}
        | {"name": ""},
    ]
    layout = build_axis_layout("True", "Individual estimate") | {"showlegend": False}
    return Figure(f"{parameter} in Decision 1 ({block})", traces, layout)


def _build_rule_parts(rows: list[_Row]) -> list[Part]:
    blocks: dict[str, dict[str, list[_Row]]] = defaultdict(lambda: defaultdict(list))
    for row in rows:
        arm = f"{row['rule']}, population prior" if row["population_prior"] else row["rule"]
        blocks[row["block"]][arm].append(row)
    parts: list[Part] = []
    for name, arms in blocks.items():
        for key, caption in (("error", "All parameters"), ("error_log_alpha", "log_alpha alone")):
            layout = build_axis_layout("Trials", "Mean squared error")
            layout["yaxis"] |= {"type": "log", "dtick": "D2", "minorloglabels": "complete"}
            traces = [
                _build_line_trace(arm, arm_rows, "trials", key) for arm, arm_rows in arms.items()
            ]
            parts.append(Figure(f"{caption} ({name})", traces, layout, height=380))
        max_trial_count = len(next(iter(arms.values())))
        trial_counts = sorted(
            {max(round(max_trial_count * quarter / 4), 1) for quarter in range(1, 5)}
        )
        table = [
            {"Rule": arm}
            | {
                f"{count} trials": "{error:.3f} ({error_se:.3f})".format_map(arm_rows[count - 1])
                for count in trial_counts
            }
            for arm, arm_rows in arms.items()
        ]
        note = (
            f"Mean (SE) of the individual estimates, for the same {rows[0]['people']} people under "
            "each rule and with no early stopping. The first row is the study's own way."
        )
        parts.append(Table(f"Summed squared error ({name})", table, note))
    return parts


def _build_assumption_parts(result: Result) -> list[Part]:
    population_rows = [
        {"Block": block["block"], "Parameter": name, "Mean": moments["mean"], "SD": moments["sd"]}
        | ({"Group difference": moments["difference"]} if len(result.summary["groups"]) > 1 else {})
        for block in result.summary["blocks"]
        for name, moments in block["population"].items()
    ]
    note = (
        "Every figure above depends on these. Unless you state them, people are centred on the "
        "prior, with half its SD; better values come from a pilot's hierarchical fit."
    )
    study = result.provenance["study"]
    key_values = {"tradeoff version": result.provenance["version"], "study": study["slug"]}
    key_values |= {"SHA-256 of the study": study["sha256"]} | result.provenance["settings"]
    settings = {name: value for name, value in key_values.items() if value != {} and name != "kind"}
    population = [Table("The true population", population_rows, note)] if population_rows else []
    return [*population, build_settings_table(settings)]


def _build_line_trace(name: str, rows: list[_Row], x_key: str, y_key: str) -> dict[str, Any]:
    return {
        "name": escape_plotly_text(name),
        "mode": "lines",
        "x": [row[x_key] for row in rows],
        "y": [row[y_key] for row in rows],
    }
