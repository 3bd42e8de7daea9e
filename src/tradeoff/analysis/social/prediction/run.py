"""The prediction analysis: models of the guesses, per participant and prediction phase."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from tradeoff.analysis.execution.batch import Batch
from tradeoff.analysis.report.parts import Section
from tradeoff.analysis.results.result import AnalysisOutput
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
from tradeoff.analysis.social.prediction.settings import PredictionSettings
from tradeoff.analysis.tables.reading import Dataset
from tradeoff.analysis.tables.schema import Schema


def build_schema(settings: PredictionSettings, headers: Sequence[str]) -> Schema:
    return SOCIAL_SCHEMA


def validate_dataset(data: Dataset, settings: PredictionSettings) -> None:
    select_blocks(data, settings)


def analyse_dataset(data: Dataset, settings: PredictionSettings, batch: Batch) -> AnalysisOutput:
    samples, warnings = build_samples(data, settings, batch)
    participant_tables, trial_tables, sections, block_summaries = [], [], [], []
    for sample in samples:
        phase_summaries = {}
        for phase_number, outcomes in fit_guesses(sample, _select_models(sample), batch).items():
            phase = sample.prediction_labels[phase_number]
            participant_tables.append(build_participant_table(sample, phase, outcomes))
            trial_tables.append(build_trial_table(sample, outcomes))
            phase_summaries[phase], section = _summarize_phase(
                sample, phase_number, outcomes, participant_tables[-1], trial_tables[-1]
            )
            sections.append(section)
        block_summaries.append(report.summarize_assumptions(sample) | {"phases": phase_summaries})
    participants = report.concatenate_tables(participant_tables)
    label = "pooled over blocks and phases" if len(samples) > 1 else "pooled over phases"
    comparison, parts = report.compare_fitted_models(participants, settings.model_names, label)
    if len(participant_tables) > 1 and parts:
        sections.insert(0, Section("All prediction phases together", parts))
    summary = {"method": settings.method, "comparison": comparison, "blocks": block_summaries}
    trials = report.concatenate_tables(trial_tables)
    return AnalysisOutput(participants, trials, summary, sections, warnings)


def _select_models(sample: BlockSample) -> list[str]:
    """Omit `self_preference` if the block has no decision phase, unless it was requested."""
    include_all = sample.decision_estimates or sample.settings.models
    return [
        name for name in sample.settings.model_names if include_all or name != "self_preference"
    ]


def _summarize_phase(
    sample: BlockSample,
    phase_number: int,
    outcomes: FitOutcomes,
    rows: pl.DataFrame,
    trials: pl.DataFrame,
) -> tuple[dict[str, Any], Section]:
    label = sample.format_label(phase_number)
    model_names = rows["model"].unique(maintain_order=True).to_list()
    comparison, comparison_parts = report.compare_fitted_models(rows, model_names, label)
    consensus, consensus_parts = summarize_false_consensus(sample, outcomes, phase_number)
    parts = [
        report.describe_assumptions(sample),
        *comparison_parts,
        *report.build_fit_parts(rows, trials, comparison, label),
        *consensus_parts,
        *report.build_learning_curve(trials, label),
    ]
    summary = {"comparison": comparison, "false_consensus": consensus}
    return summary, Section(f"Guesses in {label}", parts)
