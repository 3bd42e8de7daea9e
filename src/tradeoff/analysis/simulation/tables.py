"""Tables of simulated trials in the export's format, and of true and estimated parameters."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from tradeoff.analysis.results.result import build_dataframe
from tradeoff.analysis.simulation.records import (
    DecisionPhaseRecord,
    ItemPhaseRecord,
    OfferPhaseRecord,
    PredictionPhaseRecord,
    SimulatedSession,
)
from tradeoff.design.session.export_rows import get_declared_columns
from tradeoff.design.session.plan import CompiledStudy
from tradeoff.design.study.blocks import ChoiceBlock
from tradeoff.models.choice.offers import OFFER_FIELDS


def build_trial_table(
    compiled_study: CompiledStudy, records: Sequence[SimulatedSession]
) -> pl.DataFrame:
    """Build the table that the server would export, which `tradeoff fit` reads with no options."""
    phase_rows = [
        pair
        for number, record in enumerate(records, 1)
        for pair in _iterate_offer_phases(compiled_study, number, record)
    ]
    phases, constant_rows = zip(*phase_rows, strict=True)
    phase_indices = np.repeat(np.arange(len(phases)), [len(phase.answers) for phase in phases])
    constant_columns = build_dataframe(constant_rows)[phase_indices]
    answers = np.concatenate([phase.answers for phase in phases])
    other_choices = [
        phase.other_low
        if isinstance(phase, PredictionPhaseRecord)
        else np.full(len(phase.answers), -1)
        for phase in phases
    ]
    offers = np.hstack([phase.offers.table for phase in phases])
    seconds = np.concatenate(
        [np.where(phase.answers < 0, np.nan, phase.seconds) for phase in phases]
    )
    trial_columns = {
        "trial": np.concatenate([np.arange(len(phase.answers)) + 1 for phase in phases]),
        **dict(zip(OFFER_FIELDS, offers, strict=True)),
        "choice": _decode_labels(answers, "high", "low"),
        "other_choice": _decode_labels(np.concatenate(other_choices), "high", "low"),
        "rt_ms": pl.Series((1000 * seconds).round(), nan_to_null=True),
        "low_side": _decode_labels(
            np.concatenate([phase.low_left for phase in phases]), "right", "left"
        ),
        **constant_columns["other_log_alpha", "other_log_beta"].to_dict(),
        "catch": np.concatenate([phase.catch for phase in phases]).astype(np.int8),
    }
    leading_columns = constant_columns["participant", "block", "phase"].to_dict()
    paid = np.concatenate([phase.paid for phase in phases]).astype(np.int8)
    trailing_columns = {"paid": paid} if compiled_study.study.bonus else {}
    return pl.DataFrame(
        leading_columns | trial_columns | constant_columns.to_dict() | trailing_columns
    )


def build_item_tables(records: Sequence[SimulatedSession]) -> dict[str, pl.DataFrame]:
    """Build the `items` and `ratings` tables. Empty tables are omitted."""
    rows_by_table: dict[str, list[dict[str, Any]]] = {"items": [], "ratings": []}
    for number, record in enumerate(records, 1):
        for phase in (phase for phase in record.phases if isinstance(phase, ItemPhaseRecord)):
            leading_columns = {"participant": number, "block": phase.block}
            if phase.phase == "rating":
                rows_by_table["ratings"] += [leading_columns | row for row in phase.rows]
            else:
                trailing_columns = {
                    "session_status": "finished",
                    "study_condition": record.participant.group,
                    "version": 1,
                }
                rows_by_table["items"] += [
                    leading_columns | {"condition": phase.phase} | row | trailing_columns
                    for row in phase.rows
                ]
    return {name: build_dataframe(rows) for name, rows in rows_by_table.items() if rows}


def build_participant_table(
    blocks: Sequence[ChoiceBlock], records: Sequence[SimulatedSession]
) -> pl.DataFrame:
    """Build one row per participant and choice phase, with true parameters and online estimates."""
    blocks_by_label, rows = {block.label: block for block in blocks}, []
    for number, record in enumerate(records, 1):
        for phase in record.phases:
            row = {
                "participant": number,
                "block": phase.block,
                "phase": phase.phase,
                "condition": record.participant.group,
            }
            if isinstance(phase, DecisionPhaseRecord):
                rows.append(
                    row | _build_estimate_columns(blocks_by_label[phase.block], record, phase)
                )
            elif isinstance(phase, ItemPhaseRecord) and phase.true_parameters:
                true_columns = {
                    f"true_{name}": value for name, value in phase.true_parameters.items()
                }
                rows.append(row | {"trials": len(phase.rows)} | true_columns)
    return build_dataframe(rows)


def build_session_table(records: Sequence[SimulatedSession]) -> pl.DataFrame:
    return build_dataframe(
        [
            {"participant": number, "condition": record.participant.group}
            | {"block_order": record.participant.cell.order, "minutes": record.seconds / 60}
            | {
                "trials": sum(
                    len(phase.rows if isinstance(phase, ItemPhaseRecord) else phase.answers)
                    for phase in record.phases
                )
            }
            | ({"bonus": record.bonus.thousandths / 1000} if record.bonus else {})
            | ({"bonus_delay_days": float(record.bonus.delay_days)} if record.bonus else {})
            for number, record in enumerate(records, 1)
        ]
    )


def _build_estimate_columns(
    block: ChoiceBlock, record: SimulatedSession, phase: DecisionPhaseRecord
) -> dict[str, Any]:
    parameters, estimate = record.participant.parameters_by_block[block.label], phase.estimate
    true_model = block.compiled.models[parameters.model_index]
    true_values = zip(
        true_model.parameters,
        parameters.compute_model_parameters(block, phase.theta[0]).tolist(),
        strict=True,
    )
    row: dict[str, Any] = {
        "trials": estimate.trials,
        "true_model": true_model.utility.name,
        **{f"true_{name}": value for name, value in true_values},
        "model": block.compiled.model.utility.name,
    }
    for name, mean, sd in zip(block.compiled.parameters, estimate.mean, estimate.sd, strict=True):
        row |= {name: mean, f"{name}_sd": sd}
    if estimate.models:
        row["likeliest_model"] = block.compiled.models[int(np.argmax(estimate.models))].utility.name
        row["p_true_model"] = estimate.models[parameters.model_index]
    return row


def _iterate_offer_phases(
    compiled_study: CompiledStudy, number: int, record: SimulatedSession
) -> Iterator[tuple[OfferPhaseRecord, dict[str, Any]]]:
    """Yield each phase of offers with the columns that are constant within it."""
    declared_columns = get_declared_columns(
        compiled_study.build_plan(record.participant.cell, record.participant.seed)
    )
    for phase in (phase for phase in record.phases if isinstance(phase, OfferPhaseRecord)):
        row: dict[str, Any] = {"participant": number, "block": phase.block, "phase": phase.phase}
        row["other_log_alpha"] = (
            phase.other_log_alpha if isinstance(phase, PredictionPhaseRecord) else None
        )
        row["other_log_beta"] = (
            phase.other_log_beta if isinstance(phase, PredictionPhaseRecord) else None
        )
        row |= {
            "lost_focus": 0,
            "session_status": "finished",
            "condition": record.participant.group,
        }
        yield phase, row | {"version": 1} | declared_columns[phase.block, phase.phase]


def _decode_labels(codes: Any, zero_label: str, one_label: str) -> pl.Series:
    """Map the codes 0 and 1 to their labels, and -1 to null."""
    return pl.Series([None, zero_label, one_label], dtype=pl.String).gather(
        codes.astype(np.int64) + 1
    )
