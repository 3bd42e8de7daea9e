"""The alignment analysis: m1 to m4 per participant and block, and group tests of both biases."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from tradeoff.analysis.execution.batch import Batch
from tradeoff.analysis.report.parts import Figure, Part, Section, Text
from tradeoff.analysis.results.result import AnalysisOutput
from tradeoff.analysis.social.alignment.fits import fit_alignment
from tradeoff.analysis.social.alignment.measures import (
    build_change_table,
    build_measures_table,
    compare_families,
    find_bias_exceedance,
    summarize_influence,
)
from tradeoff.analysis.social.alignment.settings import AlignmentSettings
from tradeoff.analysis.social.prediction import report
from tradeoff.analysis.social.prediction.effects import summarize_false_consensus
from tradeoff.analysis.social.prediction.fits import fit_guesses
from tradeoff.analysis.social.prediction.outcomes import (
    FitOutcomes,
    build_participant_table,
    build_trial_table,
)
from tradeoff.analysis.social.prediction.phases import SOCIAL_SCHEMA
from tradeoff.analysis.social.prediction.samples import BlockSample, build_samples, select_blocks
from tradeoff.analysis.tables.reading import Dataset
from tradeoff.analysis.tables.schema import Schema

_MODELS_DESCRIPTION = Text(
    "People with false consensus expect the Other to be like themselves; people who are influenced "
    "move towards the Other. m1 has neither bias, m2 false consensus, m3 influence, and m4 both."
)


def build_schema(settings: AlignmentSettings, headers: Sequence[str]) -> Schema:
    return SOCIAL_SCHEMA.require_roles("phase")


def validate_dataset(data: Dataset, settings: AlignmentSettings) -> None:
    select_blocks(data, settings)


def analyse_dataset(data: Dataset, settings: AlignmentSettings, batch: Batch) -> AnalysisOutput:
    samples, warnings = build_samples(data, settings, batch)
    participant_tables, trial_tables, measure_tables, sections, block_summaries = [], [], [], [], []
    for sample in samples:
        # False consensus is measured with `learner`, whose prior ignores the participant's alpha.
        guess_outcomes = fit_guesses(sample, ["learner"], batch)
        outcomes = fit_alignment(sample, batch)
        participant_tables.append(build_participant_table(sample, "all", outcomes))
        trial_tables.append(build_trial_table(sample, outcomes))
        measure_tables.append(build_measures_table(sample, guess_outcomes, outcomes))
        comparison, model_section = _summarize_models(
            sample, participant_tables[-1], trial_tables[-1]
        )
        effects, bias_section = _summarize_biases(
            sample, guess_outcomes, measure_tables[-1], comparison
        )
        block_summaries.append(
            report.summarize_assumptions(sample) | comparison | {"phases": effects}
        )
        sections += [bias_section, model_section]
    participants = report.concatenate_tables(participant_tables)
    comparison, parts = _compare_models_and_families(
        participants, settings.model_names, "pooled over blocks"
    )
    if len(samples) > 1 and parts:
        sections.insert(0, Section("All blocks together", [_MODELS_DESCRIPTION, *parts]))
    return AnalysisOutput(
        participants,
        report.concatenate_tables(trial_tables),
        {"method": settings.method, **comparison, "blocks": block_summaries},
        sections,
        warnings,
        {"measures": report.concatenate_tables(measure_tables)},
    )


def _summarize_biases(
    sample: BlockSample,
    guess_outcomes: Mapping[int, FitOutcomes],
    measures: pl.DataFrame,
    comparison: dict[str, Any],
) -> tuple[dict[str, Any], Section]:
    summary, parts = {}, list[Part]()
    consensus_exceedance = find_bias_exceedance(comparison, "false_consensus")
    influence_exceedance = find_bias_exceedance(comparison, "influence")
    for phase_number, phase in sample.prediction_labels.items():
        consensus, consensus_parts = summarize_false_consensus(
            sample, guess_outcomes[phase_number], phase_number, consensus_exceedance
        )
        influence, influence_parts = summarize_influence(sample, phase_number, influence_exceedance)
        summary[phase] = {"false_consensus": consensus, "influence": influence}
        # Sort the figures last, because the report lays out adjacent figures in one row.
        parts += sorted(
            consensus_parts + influence_parts, key=lambda part: isinstance(part, Figure)
        )
    if (change_table := build_change_table(measures, sample.name)).rows:
        parts.append(change_table)
    return summary, Section(_format_title("False consensus and influence", sample), parts)


def _summarize_models(
    sample: BlockSample, rows: pl.DataFrame, trials: pl.DataFrame
) -> tuple[dict[str, Any], Section]:
    summary, comparison_parts = _compare_models_and_families(
        rows, sample.settings.model_names, sample.name
    )
    parts = [
        _MODELS_DESCRIPTION,
        report.describe_assumptions(sample),
        *comparison_parts,
        *report.build_fit_parts(rows, trials, summary["comparison"], sample.name),
    ]
    return summary, Section(_format_title("The alignment models", sample), parts)


def _compare_models_and_families(
    rows: pl.DataFrame, model_names: list[str], label: str
) -> tuple[dict[str, Any], list[Part]]:
    comparison, comparison_parts = report.compare_fitted_models(rows, model_names, label)
    families, family_parts = compare_families(rows, label)
    return {"comparison": comparison, "families": families}, comparison_parts + family_parts


def _format_title(title: str, sample: BlockSample) -> str:
    return f"{title} in {sample.name}" if sample.name else title
