"""The choice analysis: fit each utility per participant and phase, compare them, and pool."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import polars as pl

from tradeoff.analysis.choice.checks import list_block_warnings
from tradeoff.analysis.choice.estimates import FitUnit, summarize_prior
from tradeoff.analysis.choice.fits import BlockFits, fit_block, select_decision_phases
from tradeoff.analysis.choice.groups import GroupFits, fit_groups, join_pooled_estimates
from tradeoff.analysis.choice.kirby import build_kirby_section, score_questionnaire
from tradeoff.analysis.choice.report import build_block_section, build_overview_section
from tradeoff.analysis.choice.settings import ChoiceSettings
from tradeoff.analysis.choice.table import CHOICES, Block, split_blocks
from tradeoff.analysis.execution.batch import Batch
from tradeoff.analysis.report.comparison import build_model_comparison
from tradeoff.analysis.report.parts import Part
from tradeoff.analysis.results.result import AnalysisOutput, build_dataframe
from tradeoff.analysis.tables.identity import get_natural_sort_key
from tradeoff.analysis.tables.reading import Dataset
from tradeoff.analysis.tables.schema import Schema, normalize_header
from tradeoff.models.choice.model import ChoiceModel
from tradeoff.models.choice.utilities import get_utility
from tradeoff.models.errors import InputError


def build_schema(settings: ChoiceSettings, headers: Sequence[str]) -> Schema:
    """Omit `rt_ms` unless it is mapped: it is unused, so an invalid value must not fail the fit."""
    if any(normalize_header(role).startswith("rt") for role in settings.columns):
        return CHOICES
    return replace(CHOICES, roles=tuple(role for role in CHOICES.roles if role.name != "rt_ms"))


def validate_dataset(data: Dataset, settings: ChoiceSettings) -> None:
    _prepare_blocks(data, settings)


def analyse_dataset(data: Dataset, settings: ChoiceSettings, batch: Batch) -> AnalysisOutput:
    blocks, models = _prepare_blocks(data, settings)
    block_fits = [
        fit_block(select_decision_phases(block), block_models, settings.method, batch)
        for block, block_models in zip(blocks, models, strict=True)
    ]
    summaries, section_builders, groups, differences, pooled, warnings = [], [], [], [], [], []
    estimates = []
    for fits in block_fits:
        hierarchy = fit_groups(fits, batch) if settings.hierarchical else GroupFits([], [], [], [])
        comparisons, parts = _compare_models(fits, settings.method)
        summaries.append(_summarize_block(fits) | {"comparison": comparisons})
        section_builders.append(partial(build_block_section, fits, hierarchy, parts, settings))
        estimates.append(fits.participants)
        if (scores := score_questionnaire(fits.block, data.is_questionnaire)) is not None:
            estimates[-1] = fits.participants.join(
                scores, FitUnit._fields, "left", maintain_order="left"
            )
            section_builders.append(partial(build_kirby_section, fits.block.name, scores))
        groups += hierarchy.groups
        differences += hierarchy.differences
        pooled += hierarchy.pooled
        warnings += list_block_warnings(fits) + hierarchy.warnings
    participants = pl.concat(estimates, how="diagonal_relaxed")
    participant_order = pl.Enum(data.trials["participant"].unique(maintain_order=True))
    participants = participants.sort(
        pl.col("participant").cast(participant_order), maintain_order=True
    )
    tables = {"groups": groups, "differences": differences}
    return AnalysisOutput(
        participants=join_pooled_estimates(participants, pooled),
        trials=pl.concat((fits.trials for fits in block_fits), how="vertical_relaxed"),
        summary={"method": settings.method, "blocks": summaries, **tables},
        sections=lambda: [
            build_overview_section(block_fits, settings),
            *(build_section() for build_section in section_builders),
        ],
        warnings=warnings,
        tables={name: build_dataframe(rows) for name, rows in tables.items() if rows},
    )


def _prepare_blocks(
    data: Dataset, settings: ChoiceSettings
) -> tuple[list[Block], list[tuple[ChoiceModel, ...]]]:
    """Return the blocks that have answered decisions, and the models of each."""
    blocks = [
        block
        for block in split_blocks(data, settings)
        if select_decision_phases(block).rows["choice"].count()
    ]
    if not blocks:
        raise InputError(
            "the data have no answered decisions, only missed, catch or prediction trials", "files"
        )
    names_by_block = _assign_model_names(blocks, settings.models)
    return blocks, [
        block.list_models(names) for block, names in zip(blocks, names_by_block, strict=True)
    ]


def _assign_model_names(blocks: Sequence[Block], names: Sequence[str]) -> list[list[str]]:
    """Assign `names` to blocks by cost type. Raise InputError for a name valid for no block."""
    cost_types = {block.cost_type for block in blocks}
    names_by_block: list[list[str]] = [[] for _ in blocks]
    for name in names:
        supported_cost_types = cost_types.intersection(
            get_utility(name, "risk").cost_types if name.isidentifier() else ()
        )
        for block_names, block in zip(names_by_block, blocks, strict=True):
            if block.cost_type in (supported_cost_types or cost_types):
                try:
                    block_names.append(get_utility(name, block.cost_type).name)
                except InputError as error:
                    raise InputError(str(error), "models") from None
    if names:  # a block with no applicable name uses its declared utility
        return [
            block_names or [block.utility]
            for block_names, block in zip(names_by_block, blocks, strict=True)
        ]
    return names_by_block


def _compare_models(fits: BlockFits, method: str) -> tuple[dict[str, Any], list[Part]]:
    """Compare the models in each phase, summing log evidence over a participant's conditions."""
    names = [model.utility.name for model in fits.models]
    evidence = -pl.col("bic") / 2 if method == "ml" else pl.col("log_evidence")
    valid_fits = fits.participants.filter(pl.col("status") != "failed")
    if valid_fits.is_empty():
        return {}, []
    evidence_table = valid_fits.group_by(FitUnit._fields, maintain_order=True).agg(
        evidence.filter(pl.col("model") == name).first().alias(name) for name in names
    )
    evidence_table = (
        evidence_table.fill_null(float("nan"))
        .group_by("participant", "phase", maintain_order=True)
        .agg(pl.col(names).sum())
    )
    phases = sorted(evidence_table["phase"].unique(), key=get_natural_sort_key)
    summaries: dict[str, Any] = {}
    parts: list[Part] = []
    for phase in phases:
        values = evidence_table.filter(pl.col("phase") == phase).select(names).to_numpy()
        summary, phase_parts = build_model_comparison(
            names, values, phase if len(phases) > 1 else ""
        )
        if summary:
            summaries[phase] = summary
            parts += phase_parts[:1] if parts else phase_parts
    return summaries, parts


def _summarize_block(fits: BlockFits) -> dict[str, Any]:
    return {
        "block": fits.block.name,
        "cost_type": fits.block.cost_type,
        "reference_reward": fits.reference_reward,
        "missed_trials": fits.block.rows["choice"].null_count(),
        "catch_trials": len(fits.block.catch_rows),
        "models": {
            model.utility.name: {
                "lapse": model.lapse,
                "prior": summarize_prior(model.parameters, model.prior),
            }
            for model in fits.models
        },
    }
