"""The entry point of the planner, for the command line, the server and Python."""

import hashlib
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import numpy as np

from tradeoff.analysis.choice.estimates import summarize_prior
from tradeoff.analysis.execution.batch import Batch, ProgressCallback, ignore_progress
from tradeoff.analysis.report.page import render_page
from tradeoff.analysis.results.result import Result, build_dataframe
from tradeoff.analysis.simulation import metrics, tables
from tradeoff.analysis.simulation.checks import NO_ITEMS_POWER_MESSAGE, check_simulation
from tradeoff.analysis.simulation.cohort import Cohort, run_cohort
from tradeoff.analysis.simulation.participants import (
    GeneratingDistribution,
    build_generating_distributions,
    list_group_names,
    sample_participants,
)
from tradeoff.analysis.simulation.report import build_key_values, build_sections
from tradeoff.analysis.simulation.rules import compare_rules
from tradeoff.analysis.simulation.settings import SimulationSettings, parse_simulation_settings
from tradeoff.design.session import description
from tradeoff.design.session.plan import compile_study_json
from tradeoff.design.study.items import ItemsBlock
from tradeoff.design.study.study import Study
from tradeoff.study_file import StudySource, load_study

_MIN_RECOMMENDED_PARTICIPANTS = 100
_MAX_OUT_OF_RANGE_FRACTION = 0.1


@dataclass(frozen=True, eq=False)
class SimulationResult(Result):
    """`participants` has the true parameters, and `trials` is in the server's export format."""

    def to_html(self) -> str:
        title = f"Planning \N{LEFT DOUBLE QUOTATION MARK}{self.provenance['study']['title']}"
        title += "\N{RIGHT DOUBLE QUOTATION MARK}"
        key_values, sections = build_key_values(self), build_sections(self)
        return render_page(title, "simulated study", key_values, self.warnings, sections)


def simulate(
    study: StudySource,
    settings: SimulationSettings | None = None,
    *,
    progress: ProgressCallback = ignore_progress,
    processes: int = 1,
    **options: Any,
) -> SimulationResult:
    """Simulate `study`, which is any source that `load_study` accepts.

    Settings may also be keywords: `simulate("pilot.toml", participants=300, difference=0.5)`. An
    exception from `progress` cancels the simulation. The result does not depend on `processes`.
    With `processes > 1`, a script needs the `if __name__ == "__main__"` guard.
    """
    resolved_settings = parse_simulation_settings(
        (settings.model_dump() if settings else {}) | options
    )
    study = load_study(study)
    check_simulation(study, resolved_settings)
    batch, study_json = Batch(resolved_settings.seed, processes, progress), study.to_resolved_json()
    cohort = run_cohort(
        study, sample_participants(study, resolved_settings), resolved_settings, batch
    )
    distributions, groups, records = (
        build_generating_distributions(study, resolved_settings),
        list_group_names(study, resolved_settings),
        cohort.records,
    )
    rows: dict[str, metrics.Rows] = {
        key: [] for key in ("recovery", "models", "rules", "power", "sample_size")
    }
    for distribution in distributions:
        block = distribution.block
        progress(f"Pooling ({block.label})", 0, 1)
        populations = metrics.fit_group_populations(distribution, cohort, groups)
        rows["recovery"] += metrics.compute_parameter_recovery(block, records, populations)
        rows["models"] += metrics.compute_model_recovery(block, records)
        for powers, required_rows in (
            metrics.compute_group_power(distribution, cohort, populations, groups),
            metrics.compute_social_power(block, records, resolved_settings, batch),
        ):
            rows["power"] += powers
            rows["sample_size"] += required_rows
        rows["rules"] += compare_rules(distribution, cohort, groups, batch)
    progress("Writing tables", 0, 1)
    sessions, item_tables = tables.build_session_table(records), tables.build_item_tables(records)
    trials = (
        tables.build_trial_table(compile_study_json(study_json), records)
        if distributions
        else item_tables.pop("items")
    )
    metric_tables = {
        key: build_dataframe(rows[key]) for key in ("recovery", "rules", "power") if rows[key]
    }
    blocks = [_summarize_block(distribution, cohort) for distribution in distributions]
    cost = metrics.compute_costs(sessions, resolved_settings, rows["sample_size"])
    missing_power_messages = _explain_missing_power(study, cohort, groups, rows["power"])
    summary = {
        "groups": groups,
        "blocks": blocks,
        "cost": cost,
        **rows,
        "no_power": missing_power_messages,
    }
    provenance = describe_job(study, resolved_settings)
    provenance["data"]["rows"] = len(trials)
    return SimulationResult(
        participants=tables.build_participant_table(study.choice_blocks, records),
        trials=trials,
        summary=summary,
        warnings=[
            *description.list_study_warnings(study),
            *missing_power_messages,
            *_list_warnings(summary, len(records)),
        ],
        tables={"sessions": sessions, **metric_tables, **item_tables},
        provenance=provenance,
        settings=resolved_settings,
    )


def describe_job(study: Study, settings: SimulationSettings) -> dict[str, Any]:
    """Return the part of the provenance that is known before the simulation runs."""
    study_info = {"slug": study.slug, "title": study.title, "currency": study.payout_currency}
    # Exclude defaults, so that a release that adds a key or rewords a text keeps the hash.
    explicit_json = study.model_dump_json(exclude_defaults=True, exclude={"status"})
    return {
        "kind": settings.kind,
        "version": version("tradeoff"),
        "seed": settings.seed,
        "settings": settings.model_dump(mode="json"),
        "study": study_info | {"sha256": hashlib.sha256(explicit_json.encode()).hexdigest()},
        "data": {"participants": settings.participants, "files": []},
    }


def _summarize_block(distribution: GeneratingDistribution, cohort: Cohort) -> dict[str, Any]:
    block, learned_prior = distribution.block, cohort.learned_priors.get(distribution.block.label)
    min_log_alpha, max_log_alpha = block.compiled.measurable_range
    log_alpha = np.array(
        [record.participant.parameters_by_block[block.label].theta[0] for record in cohort.records]
    )
    values = zip(
        block.compiled.parameters,
        distribution.mean,
        distribution.sd,
        distribution.difference,
        strict=True,
    )
    return {
        "block": block.label,
        "utility": block.compiled.utility.name,
        "population": {
            name: {"mean": mean, "sd": sd, "difference": difference}
            for name, mean, sd, difference in values
        },
        "learned_population": summarize_prior(block.compiled.parameters, learned_prior)
        if learned_prior
        else None,
        "beyond_offers": np.mean((log_alpha < min_log_alpha) | (log_alpha > max_log_alpha)),
        **metrics.summarize_trial_counts(block, cohort.records),
    }


def _explain_missing_power(
    study: Study, cohort: Cohort, groups: list[str], powers: metrics.Rows
) -> list[str]:
    """Return a message for each block and each Other that has no row in `powers`."""
    min_size, reasons = metrics.MIN_POWER_GROUP_SIZE, []
    for block in study.blocks:
        label, block_rows = block.label, [row for row in powers if row["block"] == block.label]
        if isinstance(block, ItemsBlock):
            reasons.append(f"{label}: {NO_ITEMS_POWER_MESSAGE}")
            continue
        if not any(row["test"] == "difference" for row in block_rows):
            counts = (
                sum(record.participant.group == group for record in cohort.records)
                for group in groups[:2]
            )
            reasons.append(
                f"{label}: power needs at least {min_size} simulated people in each group."
                if min(counts) < min_size
                else f"{label}: no power for a group difference, since none is stated "
                f"for this block; set difference.{label}.log_alpha."
            )
        phase_count = max(len(record.list_prediction_phases(label)) for record in cohort.records)
        reasons += [
            f"{label}: power for influence in {phase} needs at least {min_size} simulated people "
            "who meet that Other."
            for phase in (f"prediction{number}" for number in range(1, phase_count + 1))
            if not any(row["of"] == phase for row in block_rows)
        ]
    return reasons


def _list_warnings(summary: dict[str, Any], participant_count: int) -> list[str]:
    warnings = [
        f"{block['block']}: {block['beyond_offers']:.0%} of people lie beyond what the offers can "
        "measure; widen the offers, or check the population."
        for block in summary["blocks"]
        if block["beyond_offers"] > _MAX_OUT_OF_RANGE_FRACTION
    ]
    if summary["blocks"] and participant_count < _MIN_RECOMMENDED_PARTICIPANTS:
        warnings.append(
            f"Recovery and power rest on only {participant_count} simulated people. Simulate "
            f"{_MIN_RECOMMENDED_PARTICIPANTS} or more, whatever sample size you plan."
        )
    # Rows are in ascending order of sample size, so each test keeps the value at the largest.
    untestable_fractions = {
        (row["block"], row["of"]): row.get("not_testable", 0) for row in summary["power"]
    }
    return warnings + [
        f"{block}: influence in {phase} mostly cannot be tested, since people's own values and "
        "their Others' do not vary apart; give people Others who differ from them, on both sides."
        for (block, phase), fraction in untestable_fractions.items()
        if fraction > 0.5
    ]
