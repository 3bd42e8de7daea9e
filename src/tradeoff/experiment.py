"""One participant's session in the calling process, on the same state machine as the server's."""

import os
import secrets
import time
from collections.abc import Iterable, Mapping, Sequence
from hashlib import sha256
from types import EllipsisType
from typing import Any, Literal, Self, get_args

import numpy as np
lazy import polars as pl  # only for tables, so that the first trial does not wait for it

from tradeoff import __version__
from tradeoff.arguments import SessionOptions, parse_offers, validate_arguments
from tradeoff.design.session.bonus import compute_payout
from tradeoff.design.session.counterbalance import Cell, list_cells
from tradeoff.design.session.data_dictionary import get_variable
from tradeoff.design.session.estimates import PhaseSummary, list_estimates, record_estimate
from tradeoff.design.session.export_rows import (
    ESTIMATE_COLUMNS,
    EVENT_COLUMNS,
    Row,
    SessionInfo,
    build_estimate_rows,
    build_event_row,
    define_choice_table,
    define_item_table,
    define_rating_table,
)
from tradeoff.design.session.messages import (
    BonusView,
    Calibration,
    EffortDue,
    Exertion,
    Feedback,
    Response,
    TrialView,
)
from tradeoff.design.session.plan import compile_study_json
from tradeoff.design.session.posterior_predictive import predict_p_low
from tradeoff.design.session.serialization import serialize_trial
from tradeoff.design.session.state import Session
from tradeoff.design.session.views import (
    build_bonus_view,
    build_effort_due,
    build_feedback,
    get_visible_fields,
)
from tradeoff.design.study.blocks import ChoiceBlock
from tradeoff.design.study.items import EXPORT_COLUMNS
from tradeoff.design.study.study import Study
from tradeoff.design.trial import Choice, TrialAnswer
from tradeoff.journal import AnswerEntry, Entry, EventEntry, Header, Journal
from tradeoff.models.arrays import Floats
from tradeoff.models.choice.offers import OFFER_FIELDS, Choices, Offers
from tradeoff.models.errors import InputError, StateError
from tradeoff.study_file import StudySource, load_study
lazy from tradeoff.analysis.results.notebook import convert_to_pandas, render_preview

TableName = Literal["trials", "items", "ratings", "estimates", "events"]


class Trial(TrialView):
    """What the participant may see of a trial. `offer` maps attribute names to values."""

    offer: dict[str, float] | None  # type: ignore[assignment]


class Experiment:
    """Runs a study for one participant, with no server.

        experiment = Experiment("study.toml", seed=1, path="p01.jsonl")
        while (trial := experiment.ask()) is not None:
            experiment.tell("low", rt_ms=812)

    Args:
        study: The path of a study file, a dict in its keys, or the result of `load_study`.
        seed: Determines all random draws. Random by default.
        path: A file in which each answer is stored before `tell` returns. If it exists, the
            session resumes from it, and the other arguments must match it or be None.
        participant: The value of the tables' `participant` column. Derived from `seed` by default.
        condition: One of the study's conditions. Drawn from `seed` by default.
        block_order: One of the study's orders, as block names. Drawn from `seed` by default.
    """

    def __init__(
        self,
        study: StudySource,
        *,
        seed: int | None = None,
        path: str | os.PathLike[str] | None = None,
        participant: str | None = None,
        condition: str | None = None,
        block_order: Sequence[str] | None = None,
    ) -> None:
        arguments = {"participant": participant, "condition": condition, "block_order": block_order}
        options = validate_arguments(SessionOptions, {"seed": seed, **arguments})
        study = load_study(study)
        journal = None if path is None else Journal(path)
        header, entries = journal.read() if journal else (None, [])
        if journal and header:
            _check_header(journal, header, study, options)
            self._resume_session(journal, header, entries)
            return
        header = _create_header(study, options)
        self._start_session(journal, header)
        if journal:
            journal.create(header)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Open an existing experiment file, with the study and seed that it holds."""
        journal = Journal(path)
        header, entries = journal.read()
        if header is None:
            raise journal.create_error("does not exist or is empty")
        experiment = cls.__new__(cls)
        experiment._resume_session(journal, header, entries)
        return experiment

    @property
    def study(self) -> Study:
        return self._study

    @property
    def seed(self) -> int:
        return self._header.seed

    @property
    def participant(self) -> str:
        return self._header.participant

    @property
    def condition(self) -> str | None:
        return self._header.condition or None

    @property
    def block_order(self) -> list[str]:
        return self._header.block_order.split()

    @property
    def effort_due(self) -> EffortDue | None:
        """The effort that the last choice requires, until `report_effort` is called for it."""
        if not self._answers or (last := self._answers[-1]).trial.index in self._efforts:
            return None
        return build_effort_due(last.trial, last.response.choice)

    @property
    def calibrations(self) -> dict[str, Calibration]:
        """The latest calibration of each block."""
        events = (entry.event for entry in self._events)
        return {event.block: event for event in events if isinstance(event, Calibration)}

    def ask(self) -> Trial | None:
        """Return the pending trial, or None once the session is finished. Idempotent."""
        if (trial := self._session.trial) is None:
            return None
        self._asked_index = trial.index
        return Trial(**get_visible_fields(self._session.plan, trial))

    def tell(
        self,
        choice: Choice | EllipsisType | None = ...,
        *,
        rating: int | None = None,
        rt_ms: float | None = None,
        lost_focus: bool = False,
    ) -> Feedback | None:
        """Answer the trial that `ask` returned. Returns the feedback, in a prediction phase.

        `choice` is "low" or "high" for an offer, "yes" or "no" for an item, and None for a missed
        trial. A rating trial takes `rating` instead. If this raises, the trial is still pending.
        """
        if (trial := self._session.trial) is None:
            raise StateError("tell() was called after the last trial; ask() returns None")
        if self._asked_index != trial.index:
            raise StateError(f"tell() was called before ask() returned trial {trial.index}")
        if choice is ... and rating is None:
            raise InputError("tell() needs a choice or a rating; pass None if missed", "choice")
        choice = None if choice is ... else choice
        values = {"choice": choice, "rating": rating, "rt_ms": rt_ms, "lost_focus": lost_focus}
        entry = AnswerEntry(
            trial=trial,
            stimulus_index=self._session.cursor.history.shown[-1],
            response=validate_arguments(Response, values),
            seconds=self._get_elapsed_seconds(),
        )
        try:
            self._apply_answer(self._session, entry, self._journal)
        except InputError as error:
            raise type(error)(error.format_with_field(), error.field) from None
        return build_feedback(trial)

    def report_calibration(self, block: str, maximum: float, *, unit: str = "presses") -> None:
        """Record the participant's maximum, of which an effort block's costs are fractions."""
        values = {"block": self._get_choice_block(block).label, "maximum": maximum, "unit": unit}
        self._record_event(validate_arguments(Calibration, {"kind": "calibration", **values}))

    def report_effort(self, achieved: float, *, reached: bool, index: int | None = None) -> None:
        """Record the outcome of `effort_due`, or of the effort due after the trial `index`."""
        index = max(len(self._answers) - 1, 0) if index is None else index
        values = {"kind": "effort", "index": index, "achieved": achieved, "reached": reached}
        event = validate_arguments(Exertion, values)
        entry = self._answers[event.index] if event.index < len(self._answers) else None
        if entry is None or not entry.trial.get_required_effort(entry.response.choice):
            raise StateError(f"no effort is due after trial {event.index}", "index")
        if event.index in self._efforts:
            raise StateError(f"the effort of trial {event.index} is already reported", "index")
        self._record_event(event)

    def get_bonus(self) -> BonusView | None:
        """Return the finished session's bonus, or None if the study has none."""
        if self._study.bonus is None:
            return None
        if self._session.trial:
            raise StateError(f"get_bonus() was called with trial {len(self._answers)} pending")
        paid_entry = next(entry for entry in self._answers if entry.trial.paid)
        trial, choice = paid_entry.trial, paid_entry.response.choice
        report = self._efforts.get(trial.index)
        if report is None and trial.get_required_effort(choice):
            raise StateError(
                f"the bonus depends on the effort of trial {trial.index}; call "
                f"report_effort(achieved, reached=..., index={trial.index}) first"
            )
        failed = report is not None and not report.reached
        payout = compute_payout(
            self._study, self._session.plan, trial, choice, effort_failed=failed
        )
        return build_bonus_view(payout, self._study.payout_currency)

    def get_estimates(self) -> list[dict[str, Any]]:
        """Return the JSON of the estimates route: a dict for each decision phase that has begun."""
        session = self._session
        estimates = list_estimates(self._study, session.plan, session.cursor, self._summaries)
        return [estimate.model_dump(mode="json") for estimate in estimates]

    def predict(
        self,
        offers: Iterable[Mapping[str, float]],
        *,
        block: str | None = None,
        phase: str | None = None,
    ) -> Floats:
        """Return P(low) for each offer, averaged over the posterior of one decision phase.

        By default that is the most recent phase with an answer. Before any answer it is the prior.
        The block's `population` and `rivals` are used if it has them.
        """
        summaries = [summary for summary in self._summaries if summary.trials]
        if block is None and summaries:
            block = summaries[-1].block
        selected = self._get_choice_block(block)
        phases = [p for p in self._session.plan.phases if p.block.label == selected.label]
        names = [p.name for p in phases if p.kind == "decision"]
        if phase is None:
            answered = [s.phase for s in summaries if s.block == selected.label]
            phase = answered[-1] if answered else names[0]
        elif phase not in names:
            raise InputError(f"phase is {phase!r}; use one of {', '.join(names)}", "phase")
        entries = [
            entry
            for entry in self._answers
            if (entry.trial.block, entry.trial.phase) == (selected.label, phase)
            if entry.response.choice and not entry.trial.catch
        ]
        table = np.array([entry.trial.offer for entry in entries]).reshape(-1, len(OFFER_FIELDS))
        chose_low = np.array([entry.response.choice == "low" for entry in entries], bool)
        choices = Choices(Offers.from_columns(*table.T), chose_low)
        p_low = predict_p_low(selected.compiled, choices, parse_offers(offers, selected.cost_type))
        if len(undefined := np.flatnonzero(np.isnan(p_low))):
            field = f"offers.{undefined[0]}"
            raise InputError(f"{field} has no finite utility under the block's models", field)
        return p_low

    def to_frame(self, table: TableName | None = None) -> pl.DataFrame:
        """Return a table in the columns of the server's export of the same name.

        The default is "trials", or "items" if the study has only items blocks.
        """
        if table is None:
            table = "trials" if self._study.choice_blocks else "items"
        columns, rows = self._build_rows(table)
        attributes = tuple(c for c in columns if table == "items" and c not in EXPORT_COLUMNS)
        schema = {column: get_variable(column, attributes).type for column in columns}
        return pl.DataFrame(rows, schema, orient="row")

    def to_pandas(self, table: TableName | None = None) -> Any:
        """Return `to_frame(table)` as a pandas DataFrame. Requires pandas."""
        return convert_to_pandas(self.to_frame(table))

    def __repr__(self) -> str:
        return f"<Experiment {self._describe_progress()}>"

    def _repr_html_(self) -> str:
        estimates = self.to_frame("estimates").drop("participant")
        return render_preview(self._study.title, [self._describe_progress()], estimates)

    def _start_session(self, journal: Journal | None, header: Header) -> None:
        protocol = compile_study_json(header.study)
        self._journal, self._header, self._study = journal, header, protocol.study
        cell = Cell(header.condition, header.block_order)
        self._session = Session.start(protocol.build_plan(cell, header.seed))
        self._asked_index = -1
        self._answers: list[AnswerEntry] = []
        self._summaries: list[PhaseSummary] = []
        self._events: list[EventEntry] = []
        self._efforts: dict[int, Exertion] = {}

    def _resume_session(self, journal: Journal, header: Header, entries: list[Entry]) -> None:
        """Replay the stored trials, not newly selected ones: another machine or release may break
        a tie between offers differently."""
        line_number = 1
        try:
            self._start_session(journal, header)
            for entry in entries:
                line_number += 1
                if isinstance(entry, EventEntry):
                    self._apply_event(entry)
                else:
                    session = self._session.replace_trial(entry.trial, entry.stimulus_index)
                    self._apply_answer(session, entry)
        except (ValueError, LookupError) as error:
            raise journal.create_error(f"is corrupt at line {line_number}: {error}") from None

    def _apply_answer(
        self, session: Session, entry: AnswerEntry, journal: Journal | None = None
    ) -> None:
        """The step validates the answer, so it precedes the write. State changes only after it."""
        response = entry.response
        session, estimate = session.apply_answer(TrialAnswer(response.choice, response.rating))
        if journal:
            journal.append(entry)
        self._session = session
        self._answers.append(entry)
        if estimate:
            record_estimate(self._summaries, entry.trial, response.choice, estimate)

    def _record_event(self, event: Calibration | Exertion) -> None:
        entry = EventEntry(event=event, seconds=self._get_elapsed_seconds())
        if self._journal:
            self._journal.append(entry)
        self._apply_event(entry)

    def _apply_event(self, entry: EventEntry) -> None:
        self._events.append(entry)
        if isinstance(entry.event, Exertion):
            self._efforts[entry.event.index] = entry.event

    def _build_rows(self, name: TableName) -> tuple[tuple[str, ...], list[Row]]:
        header, study = self._header, self._study
        match name:
            case "estimates":
                rows = build_estimate_rows(header.participant, study, self._summaries)
                return ESTIMATE_COLUMNS, list(rows)
            case "events":
                return EVENT_COLUMNS, [
                    build_event_row(
                        header.participant, entry.event.kind, entry.seconds, vars(entry.event)
                    )
                    for entry in self._events
                ]
            case "trials":
                table = define_choice_table([study])
            case "items":
                table = define_item_table([study])
            case "ratings":
                table = define_rating_table()
            case _:
                names = ", ".join(get_args(TableName))
                raise InputError(f"table is {name!r}; use one of {names}", "table")
        status = "active" if self._session.trial else "finished"
        plan = self._session.plan
        info = SessionInfo(header.participant, status, header.condition, 1, plan)
        records = (serialize_trial(entry.trial) | vars(entry.response) for entry in self._answers)
        trials = (
            tuple(record[field] for field in table.source_fields)
            for record in records
            if record[table.required_field] is not None
        )
        return table.columns, table.build_rows(info, trials)

    def _get_choice_block(self, name: str | None) -> ChoiceBlock:
        """Return the choice block called `name`, or the session's first one if `name` is None."""
        phases = self._session.plan.phases
        blocks = {p.block.label: p.block for p in phases if isinstance(p.block, ChoiceBlock)}
        for label, block in blocks.items():
            if name in (None, label):
                return block
        expected = ", ".join(blocks) or "none"
        raise InputError(f"block is {name!r}, but the blocks with offers are {expected}", "block")

    def _get_elapsed_seconds(self) -> float:
        return time.time() - self._header.started_at

    def _describe_progress(self) -> str:
        limit = f" of at most {self._session.plan.length}" if self._session.trial else ", finished"
        progress = f"{len(self._answers)} trials answered{limit}"
        return f"{self._study.slug}, participant {self.participant}: {progress}"


def _create_header(study: Study, options: SessionOptions) -> Header:
    seed = secrets.randbits(63) if options.seed is None else options.seed
    cell = options.select_cell(list_cells(study), seed)
    # It starts with a letter, so that no spreadsheet parses it as a number.
    pseudonym = f"s{sha256(f'{seed}/participant'.encode()).hexdigest()[:14]}"
    return Header(
        tradeoff_version=__version__,
        participant=options.participant or pseudonym,
        seed=seed,
        condition=cell.condition,
        block_order=cell.order,
        started_at=time.time(),
        given_study=study.to_submitted_json(),
        study=study.to_resolved_json(),
    )


def _check_header(journal: Journal, header: Header, study: Study, options: SessionOptions) -> None:
    # Resolved defaults can change between releases, so equal submitted JSON also matches.
    if study.to_submitted_json() != header.given_study and study.to_resolved_json() != header.study:
        raise journal.create_error(
            f"holds a session of a study that differs from this {study.slug!r}; use another path, "
            "or resume with the stored study by Experiment.load(path)",
            "study",
        )
    for field, value in options.get_header_values().items():
        if (stored := getattr(header, field)) != value:
            problem = f"holds a session with {field}={stored!r}, not {value!r}; use another path"
            raise journal.create_error(problem, field)
