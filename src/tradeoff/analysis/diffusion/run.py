"""The diffusion analysis, from a table of trials to `AnalysisOutput`."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from tradeoff.analysis.choice.table import CHOICES, Block
from tradeoff.analysis.diffusion import reward_cost
from tradeoff.analysis.diffusion.anchoring import compute_intercept_gain, fit_conditions
from tradeoff.analysis.diffusion.columns import (
    RESPONSE_TIME,
    TIME_LIMIT,
    build_accept_reject_schema,
)
from tradeoff.analysis.diffusion.comparison import summarize_groups
from tradeoff.analysis.diffusion.conventions import (
    build_conventions_section,
    describe_assumptions,
    describe_design,
)
from tradeoff.analysis.diffusion.design import DiffusionDesign, build_designs
from tradeoff.analysis.diffusion.participant_fits import (
    FitGroup,
    build_participant_rows,
    build_trial_rows,
)
from tradeoff.analysis.diffusion.predictive_checks import (
    build_predictive_check_section,
    summarize_deviations,
)
from tradeoff.analysis.diffusion.recovery import check_recovery
from tradeoff.analysis.diffusion.responses import (
    SECONDS,
    SIDE,
    add_response_columns,
    apply_time_limit,
    build_assumptions,
)
from tradeoff.analysis.diffusion.settings import DiffusionSettings
from tradeoff.analysis.diffusion.shift_figures import build_shift_section
from tradeoff.analysis.diffusion.trial_predictions import compute_density_times
from tradeoff.analysis.execution.batch import Batch
from tradeoff.analysis.report.parts import Section
from tradeoff.analysis.results.result import AnalysisOutput, build_dataframe
from tradeoff.analysis.tables.reading import Dataset
from tradeoff.analysis.tables.schema import Schema, normalize_header
from tradeoff.analysis.tables.unused import INPUT_INDEX
from tradeoff.models.arrays import Floats
from tradeoff.models.choice.offers import OFFER_FIELDS

_RT_BIN_COUNT = 40
_TRAILING_COLUMN_PATTERNS = (
    "_(low|high)$",
    "_identified$",
    "^anchor_",
    "^hddm_",
    "^parameters",
    "^converged",
)


@dataclass(frozen=True, eq=False)
class _BlockAnalysis:
    """The fits and report of one block.

    participants.csv has each group's name in `group_column`, and copies `label_columns` from the
    input. trials.csv copies `trial_columns`.
    """

    groups: list[FitGroup]
    group_column: str
    label_columns: tuple[str, ...]
    trial_columns: list[str]
    upper_response: str
    summary: dict[str, Any]
    sections: list[Section]
    warnings: list[str]


def build_schema(settings: DiffusionSettings, headers: Sequence[str]) -> Schema:
    keys = {*headers, *map(normalize_header, (*settings.columns, *settings.constants))}
    has_offers = settings.attributes is None and keys >= {"rewardlow", "rewardhigh"}
    if has_offers or settings.is_reward_cost:
        return CHOICES.add_roles(RESPONSE_TIME, TIME_LIMIT)
    return build_accept_reject_schema(settings, headers)


def validate_dataset(data: Dataset, settings: DiffusionSettings) -> None:
    if not _has_offers(data, settings):
        build_designs(data, settings)
        return
    for block in reward_cost.select_decision_blocks(data, settings):
        reward_cost.get_drift_utility(block, settings)
        rows = reward_cost.select_decision_rows(block)
        add_response_columns(rows, "high", apply_time_limit(rows, settings))


def analyse_dataset(data: Dataset, settings: DiffusionSettings, batch: Batch) -> AnalysisOutput:
    if _has_offers(data, settings):
        blocks = {
            block.name: _analyse_offers(block, settings, batch)
            for block in reward_cost.select_decision_blocks(data, settings)
        }
    else:
        blocks = {
            name: _analyse_design(design, settings, batch)
            for name, design in build_designs(data, settings).items()
        }
    return _build_findings(blocks, data.trials["participant"].unique(maintain_order=True), settings)


def _has_offers(data: Dataset, settings: DiffusionSettings) -> bool:
    return settings.attributes is None and set(OFFER_FIELDS) <= set(data.trials.columns)


def _analyse_design(
    design: DiffusionDesign, settings: DiffusionSettings, batch: Batch
) -> _BlockAnalysis:
    intercept_gain = None
    if settings.intercept is None and settings.anchor is None and not design.has_intercept:
        intercept_gain = compute_intercept_gain(design, batch)
        design = replace(design, has_intercept=intercept_gain > 0)
    bin_edges, responses = _compute_rt_bin_edges(design.rows), ("yes", "no")
    groups = fit_conditions(design, compute_density_times(bin_edges), batch)
    anchor_group = next((group for group in groups if group.name == design.anchor_condition), None)
    comparison, comparison_section = summarize_groups(groups, settings.bias)
    deviations, deviation_section = summarize_deviations(groups, anchor_group)
    recovery, recovery_section = check_recovery(groups, design.assumptions, settings, batch)
    conventions = describe_design(design, intercept_gain) | describe_assumptions(
        design.assumptions, responses
    )
    return _BlockAnalysis(
        groups=groups,
        group_column="condition",
        label_columns=("study_condition",),
        trial_columns=["condition", "trial", "item", *design.centres, "choice", "rt_ms"],
        upper_response=responses[0],
        summary={
            "family": design.family,
            "attributes": list(design.centres),
            "centres": design.centres,
            "intercept": design.has_intercept,
            "anchor_condition": design.anchor_condition,
            "conventions": conventions,
            "conditions": comparison,
            "same_and_different": deviations,
            "recovery": recovery,
        },
        sections=[
            comparison_section,
            recovery_section,
            build_predictive_check_section(groups, bin_edges, responses),
            deviation_section,
            build_conventions_section(conventions),
        ],
        warnings=design.warnings,
    )


def _analyse_offers(block: Block, settings: DiffusionSettings, batch: Batch) -> _BlockAnalysis:
    utility, responses = reward_cost.get_drift_utility(block, settings), ("high", "low")
    rows = reward_cost.select_decision_rows(block)
    settings = apply_time_limit(rows, settings)
    rows, warnings = add_response_columns(rows, responses[0], settings)
    assumptions, bin_edges = build_assumptions(rows, settings), _compute_rt_bin_edges(rows)
    groups = reward_cost.fit_phases(
        rows,
        utility,
        assumptions,
        bool(settings.intercept),
        compute_density_times(bin_edges),
        batch,
    )
    comparison, comparison_section = summarize_groups(groups, settings.bias)
    conventions = {
        "drift": f"w_utility x (u(high) - u(low)){' + intercept' if settings.intercept else ''}, "
        f"under the {utility.name} utility, whose log alpha is fitted too.",
        "trials": "People's own choices. Catch trials and guesses of the Other are left out.",
        **describe_assumptions(assumptions, responses),
    }
    return _BlockAnalysis(
        groups=groups,
        group_column="phase",
        label_columns=("phase", "condition"),
        trial_columns=["phase", "condition", "trial", *OFFER_FIELDS, "choice", "rt_ms"],
        upper_response=responses[0],
        summary={"utility": utility.name, "conventions": conventions, "phases": comparison},
        sections=[
            comparison_section,
            build_predictive_check_section(groups, bin_edges, responses),
            build_conventions_section(conventions),
        ],
        warnings=warnings,
    )


def _compute_rt_bin_edges(rows: pl.DataFrame) -> Floats:
    """Return histogram bin edges (s) from 0 to the 99th percentile of the answered trials' RTs."""
    rts = rows.filter(pl.col(SIDE) != 0)[SECONDS].to_numpy()
    return np.linspace(0, np.quantile(rts, 0.99), _RT_BIN_COUNT + 1)


def _build_findings(
    blocks: Mapping[str, _BlockAnalysis], participants: pl.Series, settings: DiffusionSettings
) -> AnalysisOutput:
    """Order the tables by participant, block and group. Nest the summaries of several blocks."""
    rows, trial_tables = [], []
    for participant in participants:
        for name, block in blocks.items():
            block_label = {"block": name} if name else {}
            for group in (group for group in block.groups if participant in group.rows):
                first_row = group.rows[participant].row(0, named=True)
                labels = {key: first_row[key] for key in block.label_columns if first_row.get(key)}
                labels = {**block_label, block.group_column: group.name, **labels}
                rows += build_participant_rows(group, participant, labels, settings.bias)
                columns = [*block.trial_columns, INPUT_INDEX]
                if len(
                    table := build_trial_rows(group, participant, columns, block.upper_response)
                ):
                    constants = {"participant": participant, **block_label}
                    literals = (pl.lit(value).alias(key) for key, value in constants.items())
                    trial_tables.append(table.select(*literals, "*"))
    table = build_dataframe(rows)
    has_several_blocks = len(blocks) > 1
    sections = [
        Section(f"{section.title}: {name}" if has_several_blocks else section.title, section.parts)
        for name, block in blocks.items()
        for section in block.sections
    ]
    if any(any(group.models) for block in blocks.values() for group in block.groups):
        sections.insert(-1, build_shift_section())
    summaries = {name: block.summary for name, block in blocks.items()}
    return AnalysisOutput(
        participants=table.select(sorted(table.columns, key=_rank_column)),
        trials=pl.concat(trial_tables, how="diagonal_relaxed") if trial_tables else pl.DataFrame(),
        summary={"blocks": summaries} if has_several_blocks else next(iter(summaries.values())),
        sections=sections,
        warnings=[
            f"{name}: {warning}" if has_several_blocks else warning
            for name, block in blocks.items()
            for warning in block.warnings
        ],
    )


def _rank_column(column: str) -> int:
    """Return a sort key that puts the estimates of all models before the trailing columns."""
    patterns = enumerate(_TRAILING_COLUMN_PATTERNS, start=1)
    return next((rank for rank, pattern in patterns if re.search(pattern, column)), 0)
