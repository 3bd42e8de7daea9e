"""A study's most common settings as a form. Keys that have no field are preserved."""

import copy
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal, get_args

from tradeoff.design.selection.rules import RuleName
from tradeoff.design.study.blocks import AlignmentBlock, ChoiceBlock
from tradeoff.design.study.offers import OfferGrid
from tradeoff.design.study.study import AnyBlock, Study
from tradeoff.design.study.validation_errors import Problem
from tradeoff.models.choice.offers import OFFER_FIELDS
from tradeoff.models.choice.utilities import DEFAULT_UTILITY, UTILITIES
from tradeoff.study_file import StudyError, check_study

type StudyData = dict[str, Any]
type FieldKind = Literal["line", "text", "number", "numbers", "select", "switch", "names"]

_SWITCH_OPTIONS = ("no", "yes")
_RANGE_PATTERN = re.compile(r"(\S+) to (\S+) by (\S+)")
_COST_UNITS = {"delay": "days", "risk": "chance of nothing, 0 to 1", "effort": "effort"}
_CODE_LABELS = {
    "finished": "Completion code",
    "declined": "Code for declining",
    "screened_out": "Code for being screened out",
    "withdrawn": "Code for withdrawing",
}


@dataclass(frozen=True)
class Field:
    """`path` is the dotted path of the field's key in the study. An empty field omits the key."""

    path: str
    label: str
    kind: FieldKind = "line"
    hint: str = ""
    default: object = ""
    options: tuple[str, ...] = ()

    @property
    def choices(self) -> dict[str, str]:
        """A select's labels by value. If there is a `default`, the empty value selects it."""
        empty_option = {"": f"Standard ({self.default})"} if self.default else {}
        return empty_option | {option: option for option in self.options}


@dataclass(frozen=True)
class FieldGroup:
    title: str
    fields: list[Field]
    hint: str = ""
    is_collapsed: bool = False

    def is_open(self, values: Mapping[str, str], errors: Mapping[str, str]) -> bool:
        return not self.is_collapsed or any(
            values[field.path] or field.path in errors for field in self.fields
        )


def dump_study(study: Study) -> StudyData:
    """Return the explicitly set keys of `study`, except `status`, in the study file's format."""
    return study.model_dump(mode="json", by_alias=True, exclude_unset=True, exclude={"status"})


class StudyForm:
    def __init__(self, study: Study, *, is_new: bool) -> None:
        self._data = dump_study(study)
        self.groups = list(_build_groups(study, is_new))
        self.fields = [field for group in self.groups for field in group.fields]

    def format_values(self) -> dict[str, str]:
        return {
            field.path: _format_value(field.kind, _get_at_path(self._data, field.path))
            for field in self.fields
        }

    def build_study_data(self, submitted: Mapping[str, str]) -> StudyData:
        """Return the study's data with `submitted` applied, without validation. Unparsable text
        is kept as a string."""
        data, unparsable = self._apply_changes(submitted)
        for path, _ in unparsable:
            _set_at_path(data, path.split("."), submitted[path].strip())
        return data

    def _apply_changes(self, submitted: Mapping[str, str]) -> tuple[StudyData, list[Problem]]:
        """Return the changed data and the parse errors. Unmodified fields are skipped, so saving
        an unmodified form creates no new version."""
        data, initial_values, problems = copy.deepcopy(self._data), self.format_values(), []
        for field in self.fields:
            text = submitted.get(field.path, initial_values[field.path]).strip()
            if text != initial_values[field.path].strip():
                try:
                    value = _PARSERS[field.kind](text) if text else None
                    _set_at_path(data, field.path.split("."), value)
                except ValueError as error:
                    problems.append(Problem(field.path, str(error)))
        return data, problems

    def parse_study(self, submitted: Mapping[str, str]) -> Study:
        data, problems = self._apply_changes(submitted)
        try:
            study = check_study(data)
        except StudyError as error:
            problems += [
                Problem(self._find_field_path(field), message) for field, message in error.problems
            ]
        if problems:
            # Report only the first problem of each field.
            raise StudyError(
                [
                    problem
                    for index, problem in enumerate(problems)
                    if problem.field not in dict(problems[:index])
                ]
            )
        return study

    def _find_field_path(self, path: str) -> str:
        """Return the path of the first field that contains or is within `path`, or else `path`."""
        for field in self.fields:
            if path and (
                f"{path}.".startswith(f"{field.path}.") or field.path.startswith(f"{path}.")
            ):
                return field.path
        return path


def _build_groups(study: Study, is_new: bool) -> Iterator[FieldGroup]:
    slug = Field("slug", "Short name", hint="Goes into the link. Letters, digits, - and _.")
    yield FieldGroup(
        "The study",
        [
            Field("title", "Title", hint="Participants see it.", default="Choices"),
            *([slug] if is_new else []),
            Field("max_participants", "Most participants", "number", default="No limit"),
            Field("expiry_minutes", "Dropped out after (idle minutes)", "number", default=120),
            Field(
                "currency",
                "Currency",
                hint="In which offers are shown, such as GBP or EUR.",
                default="USD",
            ),
            Field("locale", "Locale", hint="For money and delays, such as de-DE.", default="en-US"),
        ],
    )
    for index, block in enumerate(study.blocks):
        yield from _build_block_groups(study, block, f"blocks.{index}")
    texts = [
        Field("consent", "Consent", "text", "Leave it empty if you take consent elsewhere."),
        Field("instructions", "Instructions", "text", "Shown before each block's standard ones."),
        Field("debrief", "Debrief", "text", "A study with an Other has a standard one."),
    ]
    yield FieldGroup(
        "Texts", texts[:-1] if study.debrief is False else texts, "Written in Markdown."
    )
    yield FieldGroup(
        "Recruitment",
        [
            *(Field(f"recruitment.codes.{key}", label) for key, label in _CODE_LABELS.items()),
            Field("recruitment.sona_url", "SONA completion address"),
            Field("recruitment.redirect_url", "Address to send others to at the end"),
            Field("recruitment.return_url", "Address for others who do not finish"),
        ],
        "With the codes from your study's page on Prolific, people are sent back there at the end.",
    )
    if study.choice_blocks:
        yield FieldGroup(
            "Bonus",
            [
                Field(
                    "bonus.currency",
                    "Paid in",
                    hint="Of the rate and the most paid. On Prolific it is your workspace's: "
                    "GBP or USD.",
                    default="As the offers are shown",
                ),
                Field(
                    "bonus.rate",
                    "Money for each unit of reward",
                    "number",
                    default="To fit the cap",
                ),
                Field("bonus.cap", "Most for one participant", "number", default="No bonus"),
            ],
            "One choice is paid for real. Its offer never depends on the person's answers.",
        )


def _build_block_groups(study: Study, block: AnyBlock, prefix: str) -> Iterator[FieldGroup]:
    title = f"Block: {block.label}"
    fields = [
        Field(f"{prefix}.trials", "Trials in each phase", "number", default=block.trial_count),
        Field(f"{prefix}.time_limit_ms", "Time limit (ms)", "number", default="None"),
    ]
    if not isinstance(block, ChoiceBlock):
        if not any(item.picture for item in block.items):
            fields.append(Field(f"{prefix}.items", "Items", "names", "One on each line."))
        yield FieldGroup(title, fields)
        return
    fields += [
        Field(
            f"{prefix}.catch_trials", "Catch trials", "number", "One option is plainly better.", 0
        ),
        Field(f"{prefix}.practice_trials", "Practice trials", "number", default=0),
    ]
    if block.offers is None:
        hint = "Scales the standard offers."
        fields.append(Field(f"{prefix}.largest_reward", "Largest reward", "number", hint, 100))
    if isinstance(block, AlignmentBlock) and not study.conditions and len(block.other) == 1:
        kinds = ("same", "different", "noisy")
        if "other" in block.model_fields_set:
            fields.append(Field(f"{prefix}.other.0.kind", "The Other", "select", options=kinds))
        else:
            fields.append(Field(f"{prefix}.other", "The Other", "select", "", "different", kinds))
    yield FieldGroup(title, fields)
    hint = (
        "Every combination in which neither option dominates is an offer. Write values as "
        "10 30 50 or as 10 to 90 by 5. Leave all four empty for the standard offers."
    )
    yield FieldGroup(
        f"Offers and model of {block.label}",
        _build_model_fields(block, prefix),
        hint,
        is_collapsed=True,
    )


def _build_model_fields(block: ChoiceBlock, prefix: str) -> list[Field]:
    unit, prior = _COST_UNITS[block.cost_type], block.compiled.model.prior
    labels = ("Low rewards", f"Low costs ({unit})", "High rewards", f"High costs ({unit})")
    fields = [
        Field(f"{prefix}.offers.{key}", label, "numbers")
        for key, label in zip(OFFER_FIELDS, labels, strict=True)
        if isinstance(block.offer_set, OfferGrid)
    ]
    utility_names = ", ".join(
        name for name, utility in UTILITIES.items() if block.cost_type in utility.cost_types
    )
    default_utility, field_infos = DEFAULT_UTILITY[block.cost_type], ChoiceBlock.model_fields
    default_learn_prior = _format_value("switch", field_infos["learn_prior"].default)
    fields += [
        Field(
            f"{prefix}.utility",
            "Utility",
            "line",
            f"One of {utility_names}, or a formula.",
            default_utility,
        ),
        Field(
            f"{prefix}.rivals", "Rival utilities", "names", "One on each line, to tell apart live."
        ),
        Field(
            f"{prefix}.selection",
            "How offers are picked",
            "select",
            default=field_infos["selection"].default,
            options=get_args(RuleName),
        ),
        Field(
            f"{prefix}.learn_prior",
            "Learn from earlier people",
            "switch",
            "",
            default_learn_prior,
            _SWITCH_OPTIONS,
        ),
    ]
    for name, *moments in zip(block.compiled.parameters, prior.mean, prior.sd, strict=True):
        for key, statistic, value in zip(("mean", "sd"), ("mean", "SD"), moments, strict=True):
            label = f"Prior {statistic} of {name.replace('_', ' ')}"
            fields.append(
                Field(f"{prefix}.prior.{name}.{key}", label, "number", "", round(value, 2))
            )
    return fields


def _get_at_path(data: Any, path: str) -> Any:
    for key in path.split("."):
        data = data[int(key)] if isinstance(data, list) else (data or {}).get(key)
    return data


def _set_at_path(data: Any, keys: list[str], value: object) -> None:
    """Set the nested key `keys` to `value`. None removes the key, and any table left empty."""
    key, *remaining_keys = keys
    if isinstance(data, list):
        _set_at_path(data[int(key)], remaining_keys, value)
        return
    if remaining_keys:
        child = data.get(key) or {}
        _set_at_path(child, remaining_keys, value)
        value = child or None
    if value is None:
        data.pop(key, None)
    else:
        data[key] = value


def _format_value(kind: FieldKind, value: Any) -> str:
    if kind == "names":
        return "\n".join(item["name"] if isinstance(item, dict) else item for item in value or ())
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, dict):
        return "{} to {} by {}".format(
            *(_format_value(kind, value[key]) for key in ("from", "to", "step"))
        )
    if isinstance(value, list):
        return " ".join(_format_value(kind, item) for item in value)
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return "" if value is None else str(value)


def _parse_number(text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        message = "write decimals with a point, and put a space between values"
        raise ValueError(f"{text[:40]!r} is not a number; {message}") from None
    return int(value) if value.is_integer() and abs(value) < 1e15 else value


def _parse_numbers(text: str) -> object:
    if match := _RANGE_PATTERN.fullmatch(text):
        return dict(zip(("from", "to", "step"), map(_parse_number, match.groups()), strict=True))
    return [_parse_number(token.rstrip(",;")) for token in text.split()]


_PARSERS: dict[FieldKind, Callable[[str], object]] = {
    "line": str,
    "text": str,
    "select": str,
    "switch": lambda text: text == "yes",
    "number": _parse_number,
    "numbers": _parse_numbers,
    "names": lambda text: [line.strip() for line in text.split("\n") if line.strip()],
}
