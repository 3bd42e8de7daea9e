"""The columns and rows of the exported tables, for the server, the planner and `Experiment`."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

from tradeoff.design.phases.prediction import PredictionPhase
from tradeoff.design.session.estimates import PhaseSummary
from tradeoff.design.session.plan import SessionPlan
from tradeoff.design.study.blocks import Block, ChoiceBlock
from tradeoff.design.study.items import FIRST_COLUMNS, LAST_COLUMNS, ItemsBlock
from tradeoff.design.study.study import Study
from tradeoff.models.choice.offers import OFFER_FIELDS

type Row = tuple[Any, ...]

_COPIED_FIELDS = (
    *OFFER_FIELDS,
    *("choice", "other_choice", "rt_ms", "low_side", "other_log_alpha", "other_log_beta"),
)
# A third parameter adds two prior columns, a time limit `time_limit_ms`, and a bonus `paid`.
CHOICE_COLUMNS = (
    *("participant", "block", "phase", "trial"),
    *_COPIED_FIELDS,
    *("catch", "lost_focus", "session_status", "condition", "version"),
    *("cost_type", "other", "utility", "lapse"),
    *("prior_log_alpha_mean", "prior_log_alpha_sd", "prior_log_beta_mean", "prior_log_beta_sd"),
)
ESTIMATE_COLUMNS = ("participant", "block", "phase", "trials", "parameter", "mean", "sd")
EVENT_COLUMNS = ("participant", "event", "seconds", "trial", "name", "value", "unit", "success")


class SessionInfo(NamedTuple):
    participant: str
    status: str
    condition: str
    version: int
    plan: SessionPlan


@dataclass(frozen=True)
class TrialTable:
    """A table with a row for each trial in which `required_field` is not null.

    `build_rows` takes one session's trials, each as the values of `source_fields`. Those are keys
    of `serialize_trial` and fields of `Response`.
    """

    columns: tuple[str, ...]
    required_field: str
    source_fields: tuple[str, ...]
    build_rows: Callable[[SessionInfo, Iterable[Row]], list[Row]]
    constant_column_count: int = 0
    """The number of trailing columns whose values rarely change within a phase."""


def define_choice_table(studies: Sequence[Study]) -> TrialTable:
    """Reward/cost trials of all versions in `studies`, in the columns that a fit reads."""
    blocks = [block for study in studies for block in study.choice_blocks]
    parameters = (name for block in blocks for name in block.compiled.parameters)
    priors = (f"prior_{name}_{moment}" for name in parameters for moment in ("mean", "sd"))
    columns = tuple(dict.fromkeys((*CHOICE_COLUMNS, *priors, *_get_time_limit_column(blocks))))
    phase_columns = columns[columns.index("session_status") :]
    has_bonus = any(study.bonus for study in studies)

    def build_rows(session: SessionInfo, trials: Iterable[Row]) -> list[Row]:
        participant, plan = session.participant, session.plan
        time_limits = {phase.block.label: phase.block.time_limit_ms for phase in plan.phases}
        suffixes = {}
        for (block, phase), values in get_declared_columns(plan).items():
            values |= {"session_status": session.status, "condition": session.condition}
            values |= {"version": session.version, "time_limit_ms": time_limits[block]}
            suffix = tuple(map(values.get, phase_columns))
            for catch, lost_focus, paid in product((0, 1), repeat=3):
                paid_column = (paid,) if has_bonus else ()
                key = block, phase, (catch, lost_focus, paid)
                suffixes[key] = (catch, lost_focus, *suffix, *paid_column)
        # Slicing is faster than unpacking. The indices follow `source_fields`.
        return [
            (
                participant,
                trial[0],
                trial[1],
                trial[2] + 1,
                *trial[3:-3],
                *suffixes[trial[0], trial[1], trial[-3:]],
            )
            for trial in trials
        ]

    source_fields = ("block", "phase", "position", *_COPIED_FIELDS, "catch", "lost_focus", "paid")
    columns = (*columns, "paid") if has_bonus else columns
    constant_column_count = len(phase_columns) + has_bonus
    return TrialTable(columns, "reward_low", source_fields, build_rows, constant_column_count)


def define_item_table(studies: Sequence[Study]) -> TrialTable:
    """Acceptance trials with the participant's ratings, as a diffusion fit reads them."""
    blocks = [block for study in studies for block in study.blocks if isinstance(block, ItemsBlock)]
    attributes = list(
        dict.fromkeys(attribute.name for block in blocks for attribute in block.attributes)
    )
    last_columns = (*LAST_COLUMNS, *_get_time_limit_column(blocks))

    def build_rows(session: SessionInfo, trials: Iterable[Row]) -> list[Row]:
        session_values = session.status, session.condition, session.version
        suffixes = {
            block.label: (*session_values, block.scale, block.time_limit_ms)[: len(last_columns)]
            for phase in session.plan.phases
            if isinstance(block := phase.block, ItemsBlock)
        }
        return [
            (
                *(session.participant, block, phase, position + 1, *copied),
                *map(json.loads(ratings).get, attributes),
                *suffixes[block],
            )
            for block, phase, position, *copied, ratings in trials
        ]

    source_fields = ("block", "phase", "position", "item", "choice", "rt_ms", "ratings")
    columns = (*FIRST_COLUMNS, *attributes, *last_columns)
    return TrialTable(columns, "ratings", source_fields, build_rows)


def define_rating_table() -> TrialTable:
    """Every rating, including those of items that were not offered afterwards."""

    def build_rows(session: SessionInfo, trials: Iterable[Row]) -> list[Row]:
        return [(session.participant, *trial) for trial in trials]

    source_fields = ("block", "item", "attribute", "rating", "rt_ms")
    return TrialTable(("participant", *source_fields), "rating", source_fields, build_rows)


def build_estimate_rows(
    participant: str, study: Study, summaries: Iterable[PhaseSummary]
) -> Iterator[Row]:
    """Rows of `ESTIMATE_COLUMNS`: each parameter's moments, then each utility's probability.
    A phase with no answer has only its prior, and no row."""
    for summary in (summary for summary in summaries if summary.trials):
        compiled = study.get_choice_block(summary.block).compiled
        prefix = participant, summary.block, summary.phase, summary.trials
        for moments in zip(compiled.parameters, summary.mean, summary.sd, strict=True):
            yield *prefix, *moments
        if len(compiled.models) > 1:
            for model, probability in zip(compiled.models, summary.models, strict=True):
                yield *prefix, f"p({model.utility.name})", probability, None


def build_event_row(participant: str, kind: str, seconds: float, data: Mapping[str, Any]) -> Row:
    """A row of `EVENT_COLUMNS`. `data` has the event's fields, which differ by `kind`."""
    index, name, value, success = (
        next((data[key] for key in keys if key in data), None)
        for keys in (
            ("index", "trial"),
            ("block", "name"),
            ("maximum", "achieved", "gap_s"),
            ("reached", "passed"),
        )
    )
    trial = None if index is None else index + 1
    flag = None if success is None else int(success)
    return participant, kind, round(seconds, 1), trial, name, value, data.get("unit"), flag


def get_declared_columns(plan: SessionPlan) -> dict[tuple[str, str], dict[str, Any]]:
    """The columns from which a fit takes its model, by block and phase, for the phases that show
    offers. A third parameter's prior comes last."""
    declared = {}
    for index, phase in enumerate(plan.phases):
        if not isinstance(block := phase.block, ChoiceBlock):
            continue
        # decision1 is labelled with the next Other, and a later phase with the previous one.
        adjacent = plan.phases[max(index - 1, 0) : index + 2]
        others = (
            neighbour.other
            for neighbour in adjacent
            if isinstance(neighbour, PredictionPhase) and neighbour.block is block
        )
        model = block.compiled.model
        columns: dict[str, Any] = {
            "cost_type": block.cost_type,
            "other": next((other.kind for other in others), None),
            "utility": model.utility.name,
            "lapse": float(block.lapse),
        }
        alpha, *extra, beta = zip(model.parameters, model.prior.mean, model.prior.sd, strict=True)
        for name, mean, sd in (alpha, beta, *extra):
            columns |= {f"prior_{name}_mean": float(mean), f"prior_{name}_sd": float(sd)}
        declared[block.label, phase.name] = columns
    return declared


def _get_time_limit_column(blocks: Sequence[Block]) -> tuple[str, ...]:
    return ("time_limit_ms",) if any(block.time_limit_ms for block in blocks) else ()
