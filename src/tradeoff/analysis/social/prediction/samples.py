"""Each block's participants, with single-phase estimates for them and for their Others."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from tradeoff.analysis.choice.table import Block, split_blocks
from tradeoff.analysis.execution.batch import Batch, Failure
from tradeoff.analysis.setting_notation import format_setting
from tradeoff.analysis.social.prediction.phases import (
    ParticipantPhases,
    parse_phase_labels,
    split_participants,
)
from tradeoff.analysis.social.prediction.settings import SocialSettings
from tradeoff.analysis.tables.reading import Dataset
from tradeoff.design.pluralization import format_count
from tradeoff.models.arrays import Floats
from tradeoff.models.choice.model import ChoiceModel
from tradeoff.models.choice.offers import Choices
from tradeoff.models.errors import InputError
from tradeoff.models.inference.posterior import Posterior, is_reverse_coded
from tradeoff.models.social.prediction import SampleMeans

_MIN_CENTRE_PARTICIPANTS = 10
_MAX_REVERSE_CODED_FRACTION = 1 / 3
_MAX_LISTED_LABELS = 8


@dataclass(frozen=True, eq=False)
class SinglePhaseEstimate:
    """The posterior mean and SD of (log alpha, log beta) from one phase's choices."""

    mean: Floats
    sd: Floats
    is_reverse_coded: bool


@dataclass(frozen=True, eq=False)
class BlockSample:
    """The data of one block. The only free parameters of `model` are alpha and beta.

    `decision_estimates` come from the participants' decisions, and `other_estimates` from the
    Others' choices. Both are keyed by (participant, phase number).
    """

    block: Block
    settings: SocialSettings
    model: ChoiceModel
    participants: dict[str, ParticipantPhases]
    decision_estimates: dict[tuple[str, int], SinglePhaseEstimate]
    other_estimates: dict[tuple[str, int], SinglePhaseEstimate]

    @property
    def name(self) -> str:
        return self.block.name

    @cached_property
    def prediction_labels(self) -> dict[int, str]:
        """The label of each prediction phase in the block, keyed and sorted by phase number."""
        labels = {
            phase_number: phase.label
            for phases in self.participants.values()
            for phase_number, phase in phases.prediction_phases.items()
        }
        return dict(sorted(labels.items()))

    @cached_property
    def recorded_log_alphas(self) -> dict[tuple[str, int], float] | None:
        """Each Other's log alpha in the data, or None unless all are on this utility's scale."""
        phases = {
            (participant, number): self.participants[participant].prediction_phases[number]
            for participant, number in self.other_estimates
        }
        recorded = {
            key: phase.recorded_log_alpha
            for key, phase in phases.items()
            if phase.recorded_log_alpha is not None
        }
        utility = self.block.get_model(self.settings.utility).utility
        has_same_scale = utility.name == self.block.utility and not any(
            name in self.settings.prior for name in utility.parameters[1:]
        )
        return recorded if has_same_scale and len(recorded) == len(phases) else None

    @cached_property
    def other_log_alphas(self) -> dict[tuple[str, int], float]:
        """Each Other's log alpha: `recorded_log_alphas` if available, or else the estimates."""
        return self.recorded_log_alphas or {
            key: float(estimate.mean[0]) for key, estimate in self.other_estimates.items()
        }

    @property
    def lapse(self) -> float:
        return (self.settings.lapse or 0) if self.settings.method == "ml" else self.model.lapse

    @cached_property
    def centre(self) -> SampleMeans:
        """The centre of the priors: `settings.centre`, or else the means in Decision 1."""
        if self.settings.centre:
            return SampleMeans(*self.settings.centre)
        estimates = [
            estimate for (_, number), estimate in self.decision_estimates.items() if number == 1
        ]
        return _compute_sample_means(estimates, self.model)

    def estimate_centre(self, utility: str, batch: Batch) -> SampleMeans:
        """Return the sample's means in Decision 1 under `utility`."""
        if utility == self.model.utility.name:
            return self.centre
        model = self.block.get_model(utility)
        choices = {
            participant: phases.decision_phases[1].choices
            for participant, phases in self.participants.items()
            if 1 in phases.decision_phases
        }
        estimates = _estimate_phases(f"Estimating own values ({utility})", model, choices, batch)
        return _compute_sample_means(list(estimates.values()), model)

    def format_label(self, phase_number: int) -> str:
        """Return the block's name, if it has one, and the label of a prediction phase."""
        return ", ".join(filter(None, (self.name, self.prediction_labels[phase_number])))


def build_samples(
    data: Dataset, settings: SocialSettings, batch: Batch
) -> tuple[list[BlockSample], list[str]]:
    """Return a sample for each block that has a prediction phase, and warnings about the data."""
    blocks, warnings = select_blocks(data, settings)
    samples = [
        _build_sample(block, participants, settings, batch) for block, participants in blocks
    ]
    for sample in samples:
        warnings += _list_centre_warnings(sample) + _list_coding_warnings(sample)
    return samples, warnings


def select_blocks(
    data: Dataset, settings: SocialSettings
) -> tuple[list[tuple[Block, dict[str, ParticipantPhases]]], list[str]]:
    """Validate and split the data for `build_samples`, without estimating anything."""
    data = _add_default_phase(data)
    labels = data.trials["phase"].fill_null("decision1").unique(maintain_order=True).to_list()
    phase_ids = parse_phase_labels(labels, settings.phases)
    has_missing_phase = len(set(phase_ids.values())) < len(settings.phases)
    if has_missing_phase or not any(kind == "prediction" for kind, _ in phase_ids.values()):
        raise InputError(
            f"the data's phases are {_format_labels(labels)}; rename them to decision1, "
            "prediction1, decision2 and so on, or list them in that order with "
            f"{format_setting('phases', ['A', 'B', 'C'])}",
            "phases",
        )
    warnings = []
    if not settings.phases and (
        unrecognized := [label for label in labels if label not in phase_ids]
    ):
        warnings.append(
            f"These phases are left out, as they are neither decisions nor predictions by name: "
            f"{_format_labels(unrecognized)}. Name the phases in order with "
            f"{format_setting('phases', ['A', 'B', 'C'])} to use them."
        )
    blocks = []
    for block in split_blocks(data, settings):
        _require_one_condition(block)
        participants = split_participants(block.rows, settings.phases)
        if any(
            len(phase.row_indices)
            for phases in participants.values()
            for phase in phases.prediction_phases.values()
        ):
            block.get_model(settings.utility)  # Raises InputError if the offers cannot identify it.
            blocks.append((block, participants))
        else:
            warnings.append(f"The block {block.name} has no prediction trials and is left out.")
    if not blocks:
        raise InputError(
            "no trial of a prediction phase has the Other's choice; give it as low or high in "
            "the column other_choice",
            "columns.other_choice",
        )
    return blocks, warnings


def _add_default_phase(data: Dataset) -> Dataset:
    """Label a table without a phase column as `prediction1`, if every response is a guess."""
    if "phase" in data.trials.columns:
        return data
    if (data.trials["choice"].is_not_null() & data.trials["other_choice"].is_null()).any():
        raise InputError(
            "some answered trials have no other_choice, and there is no phase column; "
            f"map it with {format_setting('columns.phase', 'HEADER')}",
            "columns.phase",
        )
    return replace(data, trials=data.trials.with_columns(phase=pl.lit("prediction1")))


def _require_one_condition(block: Block) -> None:
    mixed_rows = block.rows.filter(pl.col("condition").n_unique().over("participant", "phase") > 1)
    if len(mixed_rows):
        raise InputError(
            f"participant {mixed_rows['participant'][0]} has {mixed_rows['phase'][0]} under more "
            "than one condition; if each condition has separate phases, read it as the block with "
            f"{format_setting('columns.block', 'HEADER')}",
            "columns.block",
        )


def _build_sample(
    block: Block, participants: dict[str, ParticipantPhases], settings: SocialSettings, batch: Batch
) -> BlockSample:
    model = block.get_model(settings.utility).fix_extra_parameters()
    decisions = {
        (participant, phase_number): phase.choices
        for participant, phases in participants.items()
        for phase_number, phase in phases.decision_phases.items()
    }
    other_choices = {
        (participant, phase_number): phase.predictions.other
        for participant, phases in participants.items()
        for phase_number, phase in phases.prediction_phases.items()
        if len(phase.row_indices)
    }
    return BlockSample(
        block,
        settings,
        model,
        participants,
        decision_estimates=_estimate_phases("Estimating own values", model, decisions, batch),
        other_estimates=_estimate_phases("Estimating the Others", model, other_choices, batch),
    )


def _estimate_phases[Key: (str, tuple[str, int])](
    stage: str, model: ChoiceModel, choices: dict[Key, Choices], batch: Batch
) -> dict[Key, SinglePhaseEstimate]:
    """Fit `model` to each value of `choices`, and omit the fits that fail."""
    outcomes = batch.map(stage, _estimate_phase, {key: (model, choices[key]) for key in choices})
    return {key: outcome for key, outcome in outcomes.items() if not isinstance(outcome, Failure)}


def _estimate_phase(
    task: tuple[ChoiceModel, Choices], _: np.random.Generator
) -> SinglePhaseEstimate:
    model, choices = task
    posterior = Posterior.fit(model, choices)
    return SinglePhaseEstimate(posterior.mean, posterior.sd, is_reverse_coded(posterior, choices))


def _compute_sample_means(estimates: list[SinglePhaseEstimate], model: ChoiceModel) -> SampleMeans:
    """Return the mean of `estimates`, or the prior mean of `model` if there are none."""
    means = [estimate.mean for estimate in estimates] or [np.array(model.prior.mean)]
    return SampleMeans(*np.mean(means, axis=0).tolist())


def _list_centre_warnings(sample: BlockSample) -> list[str]:
    participant_count = sum(phase_number == 1 for _, phase_number in sample.decision_estimates)
    if sample.settings.centre or participant_count >= _MIN_CENTRE_PARTICIPANTS:
        return []
    source = "the offers, as there is no Decision 1"
    if participant_count:
        source = f"the mean of only {format_count(participant_count, 'person', 'people')}"
    block_suffix = f" of {sample.name}" if sample.name else ""
    return [
        f"The priors{block_suffix} are centred on {source}. If you know the population's means, "
        f"give them with {format_setting('centre', ['LOG_ALPHA', 'LOG_BETA'])}."
    ]


def _list_coding_warnings(sample: BlockSample) -> list[str]:
    block_suffix = f" in {sample.name}" if sample.name else ""
    findings = [
        f"The {subject} choices{block_suffix} fit far better with low and high swapped"
        for subject, estimates in (
            ("participants'", sample.decision_estimates),
            ("Others'", sample.other_estimates),
        )
        if sum(estimate.is_reverse_coded for estimate in estimates.values())
        > _MAX_REVERSE_CODED_FRACTION * len(estimates)
    ]
    guesses = sample.block.rows.drop_nulls(["choice", "other_choice"])
    error_count = (guesses["choice"] != guesses["other_choice"]).sum()
    # The threshold is two binomial SDs above an error rate of 0.55, which poor learners can reach.
    if error_count > 0.55 * len(guesses) + len(guesses) ** 0.5:
        findings.append(f"Most guesses{block_suffix} are wrong")
    return [
        f"{finding}, so the data look reverse-coded. Check which code means which option, in both "
        "choice and other_choice. Nothing was swapped for you."
        for finding in findings
    ]


def _format_labels(labels: list[str]) -> str:
    ellipsis = ", ..." if len(labels) > _MAX_LISTED_LABELS else ""
    return ", ".join(labels[:_MAX_LISTED_LABELS]) + ellipsis
