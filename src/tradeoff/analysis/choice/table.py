"""Tables of reward/cost trials: their columns, their blocks, and each block's model."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast, get_args

import polars as pl

from tradeoff.analysis.choice.declaration import BlockSpecification
from tradeoff.analysis.choice.settings import UtilitySettings
from tradeoff.analysis.setting_notation import format_setting
from tradeoff.analysis.tables.identity import get_natural_sort_key
from tradeoff.analysis.tables.reading import Dataset
from tradeoff.analysis.tables.schema import Layout, Role, Schema
from tradeoff.models.choice.offers import OFFER_FIELDS, Choices, CostType, Offers
from tradeoff.models.choice.utilities import get_utility
from tradeoff.models.errors import InputError

_ANSWERS = ("low", "high")
_PRIOR = r"prior_log_\w+_(mean|sd)"
_DECLARED_NUMBERS = (
    "prior_log_alpha_mean",
    "prior_log_alpha_sd",
    "prior_log_beta_mean",
    "prior_log_beta_sd",
)
_TEXT_ROLES = ("block", "phase", "condition", "other", "version", "cost_type")
# In other tools' files, `trial` may hold item names, `utility` numbers and `lapse` trial flags.
_NUMBER = r"^[-+]?[\d.,' ]+([eE][-+]?\d+)?$"
_FORMULA = r"[a-df-zA-DF-Z]"
_PROPORTION = r"^(0|0?[.,]\d+|\d([.,]\d+)?[eE]-\d+)$"
_EXPORT_COLUMNS = {"rt_ms": "rt", "choice": "response", "phase": "phase", "cost_type": "cost_type"}

CHOICES = Schema(
    roles=(
        *(Role(name, "text", required=False) for name in _TEXT_ROLES),
        Role("utility", "text", required=False, pattern=_FORMULA),
        Role("trial", "number", required=False, pattern=_NUMBER),
        Role("reward_low", "number", quantity="reward"),
        Role("cost_low", "number", complement="probability_low", quantity="cost"),
        Role("reward_high", "number", quantity="reward"),
        Role("cost_high", "number", complement="probability_high", quantity="cost"),
        Role("choice", "code", meanings=_ANSWERS),
        Role("other_choice", "code", required=False, meanings=_ANSWERS),
        Role("rt_ms", "duration", required=False),
        *(
            Role(name, "text", required=False, aliases=aliases, tentative=True)
            for name, aliases in (
                ("low_side", ("sooner_side", "ss_side", "safe_side")),
                ("high_side", ("later_side", "ll_side", "risky_side")),
            )
        ),
        Role("catch", "text", required=False),
        Role("lapse", "number", required=False, pattern=_PROPORTION),
        *(Role(name, "number", required=False) for name in _DECLARED_NUMBERS),
    ),
    layouts=(
        Layout(
            "hBayesDM",
            columns={
                "participant": "subjID",
                "reward_low": "amount_sooner",
                "cost_low": "delay_sooner",
                "reward_high": "amount_later",
                "cost_high": "delay_later",
                "choice": "choice",
            },
            codes={"low": ("0",), "high": ("1",)},
            cost_type="delay",
        ),
        Layout(
            "Vincent's toolbox",
            columns={
                "reward_low": "A",
                "cost_low": "DA",
                "reward_high": "B",
                "cost_high": "DB",
                "choice": "R",
            },
            codes={"low": ("0",), "high": ("1",)},
            cost_type="delay",
            has_file_per_participant=True,
        ),
        *(
            Layout(
                name,
                {"participant": header, **_EXPORT_COLUMNS},
                {"low": (low,), "high": ("1",)},
                "s",
            )
            for name, header, low in (("HDDM", "subj_idx", "0"), ("HSSM", "participant_id", "-1"))
        ),
        Layout(
            "chose_low", {"choice": "chose_low"}, {"low": ("1", "true"), "high": ("0", "false")}
        ),
        Layout(
            "chose_high", {"choice": "chose_high"}, {"low": ("0", "false"), "high": ("1", "true")}
        ),
    ),
    extra_number_pattern=_PRIOR,
)


@dataclass(frozen=True, eq=False, kw_only=True)
class Block(BlockSpecification):
    """Trials of one cost type under one declared model.

    `rows` has the missed trials but not the catch trials, and always a `phase` and a `condition`.
    """

    rows: pl.DataFrame
    catch_rows: pl.DataFrame

    @cached_property
    def offers(self) -> Offers:
        return extract_offers(
            self.rows.select(OFFER_FIELDS).drop_nulls().unique().sort(OFFER_FIELDS)
        )


def split_blocks(dataset: Dataset, settings: UtilitySettings) -> list[Block]:
    """Return the blocks in natural order. A block whose model changed between versions is split."""
    defaults = {"block": "", "phase": "decision1", "condition": "", "catch": "0", "version": ""}
    trials = dataset.trials.with_columns(
        (pl.col(name).fill_null(value) if name in dataset.trials.columns else pl.lit(value)).alias(
            name
        )
        for name, value in defaults.items()
    )
    trials = trials.with_columns(pl.col("^(cost_type|catch)$").str.to_lowercase())
    normalized_phase = pl.col("phase").str.to_lowercase().str.replace_all(r"[ _-]", "")
    is_standard_phase = normalized_phase.str.contains(r"^(decision|prediction)\d$")
    trials = trials.with_columns(
        phase=pl.when(is_standard_phase).then(normalized_phase).otherwise("phase")
    )
    trials = _sort_trials(_order_options(trials))
    keys = [
        "block",
        *(name for name in ("cost_type", "utility", "lapse") if name in trials.columns),
    ]
    keys += [name for name in trials.columns if re.fullmatch(_PRIOR, name)]
    groups = trials.partition_by(keys, as_dict=True)
    blocks: dict[str, Block] = {}
    for key, rows in sorted(groups.items(), key=lambda group: str(group[0])):
        declared = {name: value for name, value in zip(keys, key, strict=True) if value is not None}
        name, cost_type = str(key[0]), _resolve_cost_type(declared, dataset, settings)
        siblings = [other for other in groups if other[0] == name]
        if "cost_type" in keys and len({other[1] for other in siblings}) > 1:
            name = f"{name} {cost_type}".strip()
            siblings = [other for other in siblings if other[1] == key[1]]
        if len(siblings) > 1:
            versions = ", ".join(
                sorted(filter(None, rows["version"].unique()), key=get_natural_sort_key)
            )
            name = f"{name} (version {versions})".strip() if versions else name
        if name in blocks:
            name = f"{name} (model {len(blocks) + 1})".strip()
        _check_block(rows, cost_type, declared)
        is_catch = _parse_catch_flags(rows["catch"])
        rows = rows.drop("catch")
        blocks[name] = Block(
            name=name,
            cost_type=cost_type,
            declared=declared,
            settings=settings,
            rows=rows.filter(~is_catch),
            catch_rows=rows.filter(is_catch),
        )
    _check_prior(list(blocks.values()), settings)
    return [blocks[name] for name in sorted(blocks, key=get_natural_sort_key)]


def extract_offers(rows: pl.DataFrame) -> Offers:
    return Offers.from_columns(*(rows[name].to_numpy() for name in OFFER_FIELDS))


def extract_choices(rows: pl.DataFrame, column: str = "choice") -> Choices:
    """Return the choices of the rows that have an answer in `column`."""
    answers = rows[column]
    choices = Choices(extract_offers(rows), (answers == "low").fill_null(False).to_numpy())
    return choices[answers.is_not_null().to_numpy()] if answers.has_nulls() else choices


def _order_options(trials: pl.DataFrame) -> pl.DataFrame:
    """Swap the options, and the answers, of rows in which the low option is the larger."""
    is_swapped = (pl.col("reward_low") > pl.col("reward_high")) & (
        pl.col("cost_low") > pl.col("cost_high")
    )
    swapped_columns = {name: pl.col(OFFER_FIELDS[i - 2]) for i, name in enumerate(OFFER_FIELDS)}
    for name in {"choice", "other_choice"}.intersection(trials.columns):
        swapped_columns[name] = pl.col(name).replace({"low": "high", "high": "low"})
    return trials.with_columns(
        pl.when(is_swapped).then(other).otherwise(name).alias(name)
        for name, other in swapped_columns.items()
    )


def _sort_trials(trials: pl.DataFrame) -> pl.DataFrame:
    """Sort each phase by trial number, unless the numbers repeat in it, as they do across runs."""
    if "trial" not in trials.columns:
        return trials
    phase = ("participant", "block", "phase")
    is_numbered = (pl.col("trial").drop_nulls().n_unique() == pl.len()).over(phase)
    indexed = trials.with_row_index("position")
    order = pl.when(is_numbered).then("trial").otherwise("position")
    return indexed.sort(pl.col("position").min().over(phase), order).drop("position")


def _parse_catch_flags(flags: pl.Series) -> pl.Series:
    true_values, false_values = (
        ("1", "1.0", "true", "yes"),
        ("0", "0.0", "false", "no", "na", "nan", "null"),
    )
    if len(unknown := flags.filter(~flags.is_in(true_values + false_values))):
        raise InputError(
            f"catch is {unknown[0]!r}; use 1 for a catch trial and 0 for any other", "columns.catch"
        )
    return flags.is_in(true_values)


def _resolve_cost_type(
    declared: dict[str, Any], dataset: Dataset, settings: UtilitySettings
) -> CostType:
    declared_type = declared.get("cost_type")
    if declared_type and declared_type not in get_args(CostType):
        raise InputError(
            f"the file's cost_type is {declared_type!r}; use delay, effort or risk", "cost_type"
        )
    if declared_type and settings.cost_type not in (None, declared_type):
        raise InputError(
            f"the file has {declared_type} trials, but the cost type is set to "
            f"{settings.cost_type}; leave it unset, and read one kind with "
            f"{format_setting('keep.cost_type', str(settings.cost_type))}",
            "cost_type",
        )
    mapped_roles = {
        role for file in dataset.files for role in (*file["columns"], *file["constants"])
    }
    implied_type = "risk" if mapped_roles & {"probability_low", "probability_high"} else None
    if not (cost_type := declared_type or settings.cost_type or implied_type or dataset.cost_type):
        raise InputError(
            "the data do not say what the cost is; give "
            f"{format_setting('cost_type', 'delay')}, effort or risk",
            "cost_type",
        )
    if implied_type and cost_type != "risk":
        raise InputError(
            f"a chance of winning is a cost for risk, not for {cost_type}", "cost_type"
        )
    return cast(CostType, cost_type)


def _check_prior(blocks: list[Block], settings: UtilitySettings) -> None:
    utilities = (get_utility(block.first_utility, block.cost_type) for block in blocks)
    parameter_names = dict.fromkeys(name for u in utilities for name in (*u.parameters, "log_beta"))
    if unknown := [name for name in settings.prior if name not in parameter_names]:
        raise InputError(
            f"{unknown[0]!r} is not a parameter of the first model; "
            f"give a prior for {', '.join(parameter_names)}",
            f"prior.{unknown[0]}",
        )


def _check_block(rows: pl.DataFrame, cost_type: CostType, declared: dict[str, Any]) -> None:
    for name in OFFER_FIELDS:
        is_chance = cost_type == "risk" and name.startswith("cost")
        if len(invalid_rows := rows.filter(~pl.col(name).is_between(0, 1 if is_chance else 1e15))):
            rule = (
                "for risk it is the chance of winning nothing, from 0 to 1 (map a chance of "
                f"winning as {name.replace('cost', 'probability')})"
                if is_chance
                else "it must be from 0 to 1e15"
            )
            raise InputError(
                f"{name} is {invalid_rows[name][0]:g} for participant "
                f"{invalid_rows['participant'][0]}; {rule}",
                f"columns.{name}",
            )
    if (rows["cost_low"] == rows["cost_high"]).all():
        raise InputError(
            "cost_low equals cost_high in every trial, so the offers measure nothing; map the "
            f"cost with {format_setting('columns.cost_high', 'HEADER')}, or a chance of winning "
            "as probability_high",
            "columns.cost_high",
        )
    if rows["reward_high"].median() == 0:
        raise InputError(
            "reward_high is 0 in most trials; check which column is mapped to it",
            "columns.reward_high",
        )
    for name, value in declared.items():
        if (name == "lapse" and not 0 <= value < 1) or (name.endswith("_sd") and value <= 0):
            raise InputError(
                f"the file's {name} cannot be {value:g}; correct it, or use "
                f"{format_setting('ignore', name)}",
                f"columns.{name}",
            )
