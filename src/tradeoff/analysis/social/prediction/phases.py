"""Split a block's rows into each participant's decision and prediction phases."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from tradeoff.analysis.choice.table import CHOICES, extract_offers
from tradeoff.analysis.tables.schema import Role, normalize_header
from tradeoff.models.arrays import Ints
from tradeoff.models.choice.offers import Choices
from tradeoff.models.social.learner import PredictionTrials

SOCIAL_SCHEMA = CHOICES.add_roles(Role("other_log_alpha", "number", required=False)).require_roles(
    "other_choice"
)

_PHASE_PATTERN = re.compile(r"(decision|prediction)([1-9][0-9]?)?")


@dataclass(frozen=True, eq=False)
class DecisionPhaseData:
    """A decision phase. `row_indices` locates its answered trials in the block's table."""

    label: str
    row_indices: Ints
    missed_count: int
    choices: Choices


@dataclass(frozen=True, eq=False)
class PredictionPhaseData:
    """A prediction phase. `row_indices` locates its trials with feedback, answered or not.

    `recorded_log_alpha` is the value of the `other_log_alpha` column, if it has exactly one.
    """

    label: str
    row_indices: Ints
    missed_count: int
    predictions: PredictionTrials
    no_feedback_count: int
    recorded_log_alpha: float | None


@dataclass(frozen=True, eq=False)
class ParticipantPhases:
    """Phases keyed by phase number. Prediction phase k lies between decision phases k and k + 1.

    A decision phase with no answered trial is omitted.
    """

    condition: str
    decision_phases: dict[int, DecisionPhaseData] = field(default_factory=dict)
    prediction_phases: dict[int, PredictionPhaseData] = field(default_factory=dict)

    def has_guesses(self, phase_number: int) -> bool:
        """Return whether prediction phase `phase_number` has an answered trial with feedback."""
        phase = self.prediction_phases.get(phase_number)
        return phase is not None and bool(phase.predictions.answered.any())


def parse_phase_labels(
    labels: Sequence[str], phase_order: Sequence[str]
) -> dict[str, tuple[str, int]]:
    """Map each recognized label to its kind ("decision" or "prediction") and phase number.

    `phase_order` lists alternating decision and prediction phases. If it is empty, the labels that
    match `_PHASE_PATTERN` are recognized.
    """
    if phase_order:
        keys = [normalize_header(name) for name in phase_order]
        indices = {
            label: keys.index(key) for label in labels if (key := normalize_header(label)) in keys
        }
        return {
            label: ("prediction" if index % 2 else "decision", index // 2 + 1)
            for label, index in indices.items()
        }
    matches = {label: _PHASE_PATTERN.fullmatch(normalize_header(label)) for label in labels}
    return {label: (match[1], int(match[2] or 1)) for label, match in matches.items() if match}


def split_participants(
    rows: pl.DataFrame, phase_order: Sequence[str]
) -> dict[str, ParticipantPhases]:
    """Return every participant in `rows`, with the phases that `parse_phase_labels` recognizes."""
    phase_ids = parse_phase_labels(rows["phase"].unique(maintain_order=True).to_list(), phase_order)
    offers = extract_offers(rows)
    has_offer = np.isfinite(offers.table.sum(axis=0))
    choice_columns = rows["choice"], rows["other_choice"]
    is_answered, has_feedback = (column.is_not_null().to_numpy() for column in choice_columns)
    chose_low, other_chose_low = (column.eq_missing("low").to_numpy() for column in choice_columns)
    other_log_alphas = rows.get_column(
        "other_log_alpha", default=pl.Series([np.nan] * len(rows))
    ).to_numpy()
    first_rows = rows.unique("participant", keep="first", maintain_order=True)
    participants = {
        participant: ParticipantPhases(condition)
        for participant, condition in first_rows.select("participant", "condition").iter_rows()
    }
    # Labels of one phase, such as `Decision 1` and `decision1`, are replaced by the first of them.
    first_labels = {phase_id: label for label, phase_id in reversed(phase_ids.items())}
    canonical_labels = {label: first_labels[phase_id] for label, phase_id in phase_ids.items()}
    groups = (
        rows.with_row_index("row")
        .filter(pl.col("phase").is_in(list(phase_ids)))
        .with_columns(pl.col("phase").replace(canonical_labels))
        .group_by("participant", "phase", maintain_order=True)
        .agg("row")
    )
    for participant, label, index_list in groups.iter_rows():
        indices, (kind, phase_number) = np.array(index_list), phase_ids[label]
        missed_count = int((~is_answered[indices]).sum())
        if kind == "prediction":
            selected = indices[has_feedback[indices] & has_offer[indices]]
            other_choices = Choices(offers[selected], other_chose_low[selected])
            log_alphas = np.unique(other_log_alphas[selected])
            log_alphas = log_alphas[np.isfinite(log_alphas)]
            participants[participant].prediction_phases[phase_number] = PredictionPhaseData(
                label,
                selected,
                missed_count,
                predictions=PredictionTrials(
                    other_choices, chose_low[selected], is_answered[selected]
                ),
                no_feedback_count=int((is_answered[indices] & ~has_feedback[indices]).sum()),
                recorded_log_alpha=float(log_alphas[0]) if len(log_alphas) == 1 else None,
            )
        elif len(selected := indices[is_answered[indices]]):
            participants[participant].decision_phases[phase_number] = DecisionPhaseData(
                label, selected, missed_count, Choices(offers[selected], chose_low[selected])
            )
    return participants
