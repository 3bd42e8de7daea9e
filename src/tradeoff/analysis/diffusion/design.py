"""The design of a table of accept/reject trials: conditions, anchor and centred attributes."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from tradeoff.analysis.diffusion.columns import (
    DECISION_VALUES,
    FOOD_STUDY,
    HDDM_LAYOUTS,
    resolve_attributes,
)
from tradeoff.analysis.diffusion.responses import (
    SECONDS,
    SIDE,
    add_response_columns,
    apply_time_limit,
    build_assumptions,
    find_constant_value,
)
from tradeoff.analysis.diffusion.settings import DiffusionSettings
from tradeoff.analysis.setting_notation import format_setting
from tradeoff.analysis.tables.cells import format_values
from tradeoff.analysis.tables.mapping import list_assigned_roles
from tradeoff.analysis.tables.reading import Dataset
from tradeoff.models.arrays import Floats
from tradeoff.models.diffusion.parameters import MODELS, Assumptions, Trials
from tradeoff.models.errors import InputError

_MAX_RATING = 11
_DEFAULT_TOP_RATING = 4


@dataclass(frozen=True, eq=False)
class DiffusionDesign:
    """The trials of one block, and the models to fit to them.

    `rows` has the columns `SIDE` and `SECONDS` and the uncentred attributes. `centres` maps each
    attribute to the value that is subtracted from it.
    """

    rows: pl.DataFrame
    centres: dict[str, float]
    has_intercept: bool
    anchor_condition: str | None
    anchor: tuple[float, ...] | None
    models: tuple[int, ...]
    assumptions: Assumptions
    warnings: list[str]

    @property
    def family(self) -> str:
        return "values" if tuple(self.centres) == DECISION_VALUES else "attributes"

    @property
    def terms(self) -> list[str]:
        """The names of the drift's regressors, in the order of the weights."""
        return [*self.centres, "intercept"] if self.has_intercept else [*self.centres]

    @property
    def conditions(self) -> list[str]:
        """The anchor condition, then "similar", then the others in order of first appearance."""
        names = self.rows["condition"].unique(maintain_order=True)
        return sorted(names, key=lambda name: (name != self.anchor_condition, name != "similar"))

    @property
    def fixed_anchor_weights(self) -> Floats | None:
        """`anchor` with one weight per term. An omitted intercept is 0."""
        return None if self.anchor is None else np.array([*self.anchor, 0.0][: len(self.terms)])

    def get_term_mask(self, condition: str) -> list[bool]:
        """Return whether each term is fitted. The anchor condition has no `recipient_value`."""
        has_recipient = self.family != "values" or condition != self.anchor_condition
        return [has_recipient or term != DECISION_VALUES[1] for term in self.terms]

    def build_trials(self, rows: pl.DataFrame) -> Trials:
        """Convert the `rows` of one participant in one condition."""
        columns = [rows[name].to_numpy() - centre for name, centre in self.centres.items()]
        attributes = np.column_stack([*columns, np.ones(len(rows))][: len(self.terms)])
        term_mask = self.get_term_mask(rows["condition"][0])
        return Trials(attributes[:, term_mask], rows[SIDE].to_numpy(), rows[SECONDS].to_numpy())


def build_designs(data: Dataset, settings: DiffusionSettings) -> dict[str, DiffusionDesign]:
    """Return the designs, keyed by block name.

    The table is split by block if `settings` assign that role, or if every block has a non-numeric
    name and several conditions. Otherwise it is a single design with the key "".
    """
    rows = data.trials
    if "condition" not in rows.columns:
        rows = rows.with_columns(condition=pl.lit(""))
    rows = rows.with_columns(pl.col("condition").fill_null(""))
    if data.layout in HDDM_LAYOUTS:
        # HDDM may code a response at the lower bound as a negative RT.
        rt = pl.col("rt_ms")
        rows = rows.with_columns(rt_ms=pl.when(choice="no").then(rt.abs()).otherwise(rt))
    blocks = {"": rows}
    if "block" in rows.columns and not rows["block"].has_nulls():
        partitions = rows.partition_by("block", maintain_order=True)
        has_names = not rows["block"].str.contains(r"^[\d.]+$").any()
        has_conditions = all(partition["condition"].n_unique() > 1 for partition in partitions)
        if "block" in list_assigned_roles(settings) or (has_names and has_conditions):
            blocks = {partition["block"][0]: partition for partition in partitions}
    return {name: _build_design(data, block, settings) for name, block in blocks.items()}


def _build_design(
    data: Dataset, rows: pl.DataFrame, settings: DiffusionSettings
) -> DiffusionDesign:
    attributes, settings = (
        resolve_attributes(data, rows, settings),
        apply_time_limit(rows, settings),
    )
    rows, warnings = add_response_columns(attributes.rows, "yes", settings)
    names = attributes.names
    if attributes.is_inferred:
        warnings.append(
            f"The attributes were taken to be {', '.join(names)}: the numeric columns that have "
            f"no other role. To choose others, use {format_setting('attributes', ['A', 'B'])}."
            if names
            else "No column is an attribute, so each fit has one drift, its intercept."
        )
    if not names and settings.intercept is False:
        raise InputError("intercept cannot be false when there are no attributes", "intercept")
    anchor_condition = _find_anchor_condition(rows, data, settings)
    rows = _require_attributes(rows, names, anchor_condition)

    anchor = settings.anchor
    if anchor is not None and not max(len(names), 1) <= len(anchor) <= len(names) + 1:
        raise InputError(
            f"anchor has {len(anchor)} weights; give one for each attribute "
            f"({', '.join(names) or 'there is none'}), and optionally one for the intercept",
            "anchor",
        )
    anchor_has_intercept = anchor is not None and len(anchor) > len(names)
    if anchor_has_intercept and settings.intercept is False:
        raise InputError("anchor has a weight for the intercept, but intercept is false", "anchor")

    models = tuple(map(int, settings.models)) or MODELS
    other_conditions = set(rows["condition"].unique()) - {anchor_condition}
    if any(models) and (not other_conditions or (anchor is None and anchor_condition is None)):
        reason = (
            "they start from each person's own weights, and no condition is named self. Use "
            f"{format_setting('anchor_condition', 'NAME')}, or give weights with "
            f"{format_setting('anchor', ['W1', 'W2'])}"
            if other_conditions
            else f"there is no condition besides {anchor_condition!r}"
        )
        if settings.models:
            raise InputError(f"Models 1 to 3 cannot be fitted: {reason}", "anchor")
        warnings.append(f"Models 1 to 3 were not fitted: {reason}.")
        models = (0,)
    return DiffusionDesign(
        rows=rows,
        centres=_compute_centres(rows, names, settings),
        has_intercept=bool(settings.intercept) or anchor_has_intercept or not names,
        anchor_condition=anchor_condition,
        anchor=anchor,
        models=models,
        assumptions=build_assumptions(rows, settings),
        warnings=warnings,
    )


def _find_anchor_condition(
    rows: pl.DataFrame, data: Dataset, settings: DiffusionSettings
) -> str | None:
    if settings.anchor is not None:
        return None
    conditions = {name.casefold(): name for name in rows["condition"].unique(maintain_order=True)}
    default = "respond naturally" if data.layout == FOOD_STUDY else "self"
    condition: str | None = conditions.get((settings.anchor_condition or default).casefold())
    if condition is None and settings.anchor_condition:
        raise InputError(
            f"no trial is in the anchor_condition {settings.anchor_condition!r}; the conditions "
            f"are {format_values(list(conditions.values()))}. Map their column with "
            f"{format_setting('columns.condition', 'HEADER')}",
            "anchor_condition",
        )
    return condition


def _require_attributes(
    rows: pl.DataFrame, names: tuple[str, ...], anchor_condition: str | None
) -> pl.DataFrame:
    """Drop the missed trials that lack an attribute. Raise InputError if an answered one does."""
    for name in names:
        is_missing = pl.col(name).is_null()
        if name == DECISION_VALUES[1]:
            is_missing &= pl.col("condition").ne_missing(anchor_condition)
        if len(invalid_rows := rows.filter(is_missing, pl.col(SIDE) != 0)):
            raise InputError(
                f"an answered trial of participant {invalid_rows['participant'][0]} has no {name}; "
                "fill it in, remove the row, or name the attributes with "
                f"{format_setting('attributes', ['A', 'B'])}",
                "attributes",
            )
        if len(invalid_rows := rows.filter(pl.col(name).abs() > 1e9)):
            raise InputError(
                f"{name} has the value {invalid_rows[name][0]:g}, outside -1e9 to 1e9; rescale it",
                "attributes",
            )
        rows = rows.filter(~is_missing)
    return rows


def _compute_centres(
    rows: pl.DataFrame, names: tuple[str, ...], settings: DiffusionSettings
) -> dict[str, float]:
    columns = {name: rows[name].drop_nulls().to_numpy() for name in names}
    centre = settings.centre or ("midpoint" if settings.anchor is None else "none")
    if isinstance(centre, tuple):
        if len(centre) not in (1, len(names)):
            raise InputError(
                f"centre has {len(centre)} numbers; give one, or one for each of "
                f"{', '.join(names)}",
                "centre",
            )
        return dict(zip(names, centre * len(names), strict=False))
    if empty_names := [name for name in names if len(columns[name]) == 0]:
        raise InputError(f"no trial has a value for {empty_names[0]}", "attributes")
    if centre == "midpoint" and (top_rating := find_constant_value(rows, "rating_scale")):
        return dict.fromkeys(names, (1 + top_rating) / 2)
    if centre == "midpoint":
        overall_maximum = max((column.max() for column in columns.values()), default=0)
        return {name: _infer_scale_midpoint(columns[name], overall_maximum) for name in names}
    return {name: float(columns[name].mean()) if centre == "mean" else 0.0 for name in names}


def _infer_scale_midpoint(values: Floats, overall_maximum: float) -> float:
    """Return the midpoint of the scale of `values`, or 0 if they have both signs.

    Integers from 0 to `_MAX_RATING`, with a maximum above 1, are treated as ratings. Their scale
    starts at 0 or 1 even if that rating is unused, and extends to at least `_DEFAULT_TOP_RATING`
    or `overall_maximum` (the maximum of all attributes), whichever is lower.
    """
    minimum, maximum = float(values.min()), float(values.max())
    if minimum < 0 < maximum:
        return 0.0
    if minimum >= 0 and 1 < maximum <= _MAX_RATING and (values == values.round()).all():
        minimum, maximum = min(minimum, 1), max(maximum, min(overall_maximum, _DEFAULT_TOP_RATING))
    return float(minimum + maximum) / 2
