"""The standard scores of Kirby's Monetary Choice Questionnaire, for any fixed list of delay offers.

Each item has the hyperbolic rate k at which its options are worth the same. With the n items in
order of k, a switch point j = 0..n predicts the sooner option before j and the later one from j on.
Consistency is the largest share of answers that a switch point predicts. The score is the geometric
mean of the two k either side of that point, or the outermost k at an end; tied points are averaged
geometrically too.
"""

import math
from typing import Any

import numpy as np
import polars as pl

from tradeoff.analysis.choice.estimates import FitUnit
from tradeoff.analysis.choice.table import Block
from tradeoff.analysis.report.parts import Section, Table
from tradeoff.models.arrays import Floats, Ints
from tradeoff.models.choice.offers import OFFER_FIELDS

_MAGNITUDES = ("small", "medium", "large")
_STANDARD_ITEM_COUNT, _STANDARD_RATES = 27, (0.00016, 0.25)
_RANK_TOLERANCE = 0.05  # in log k; the standard items of one rank differ by 0.023 at most
_END_TOLERANCE = 0.25  # in log k; labs' copies of the standard items differ in a delay or two


def score_questionnaire(block: Block, is_questionnaire: bool) -> pl.DataFrame | None:
    """Return a row of scores for each unit, or None unless `block` is a delay questionnaire."""
    if block.cost_type != "delay":
        return None
    if not is_questionnaire and len(block.offers) != _STANDARD_ITEM_COUNT:
        return None
    items = _list_items(block.rows)
    if items is None or not (is_questionnaire or _has_standard_rates(items["log_k"])):
        return None
    answers = block.rows.drop_nulls("choice").join(items, OFFER_FIELDS, maintain_order="left")
    units = answers.select(FitUnit._fields).unique(maintain_order=True)
    answers = answers.join(units.with_row_index("unit"), FitUnit._fields)
    counts = np.zeros((2, len(units), len(items)))
    chose_high = (answers["choice"] == "high").cast(pl.UInt8)
    np.add.at(
        counts, tuple(c.to_numpy() for c in (chose_high, answers["unit"], answers["item"])), 1
    )
    log_k, magnitudes = items["log_k"].to_numpy(), _group_magnitudes(items["reward_high"])
    subsets = {"": np.full(len(items), True)}
    if magnitudes is not None:
        subsets |= {f"_{name}": magnitudes == i for i, name in enumerate(_MAGNITUDES)}
    scores: dict[str, Floats] = {}
    for suffix, is_member in subsets.items():
        rates, consistency = _score_items(counts[:, :, is_member], log_k[is_member])
        scores |= {f"kirby_k{suffix}": rates, f"kirby_consistency{suffix}": consistency}
    if magnitudes is not None:
        by_magnitude = [scores[f"kirby_k_{name}"] for name in _MAGNITUDES]
        scores["kirby_k_geomean"] = np.cbrt(np.prod(by_magnitude, axis=0))
    return units.hstack(pl.DataFrame(scores, nan_to_null=True))


def build_kirby_section(block_name: str, scores: pl.DataFrame) -> Section:
    labels = [name for name in FitUnit._fields[1:] if scores[name].n_unique() > 1]
    rows: list[dict[str, Any]] = (
        scores.select("participant", *labels, pl.col("^kirby_k.*$"), "kirby_consistency")
        .rename(lambda name: name.removeprefix("kirby_").replace("_", " "))
        .to_dicts()
    )
    note = (
        "k is per day, at the switch from sooner to later that agrees with most answers. "
        "Consistency is the share that agree. These scores come from no fit."
    )
    title = f"Kirby scores: {block_name}" if block_name else "Kirby scores"
    return Section(
        title, [Table("Each participant's scores", rows, note, collapsed=len(rows) > 15)]
    )


def _list_items(rows: pl.DataFrame) -> pl.DataFrame | None:
    """Return the distinct offers by rank of k, then by reward, or None if one has no finite log
    k."""
    low, sooner, high, later = map(pl.col, OFFER_FIELDS)
    items = rows.select(OFFER_FIELDS).drop_nulls().unique()
    items = items.with_columns(log_k=((high - low) / (low * later - high * sooner)).log())
    if not items["log_k"].is_finite().all():
        return None
    rank = (pl.col("log_k").diff().fill_null(0) > _RANK_TOLERANCE).cum_sum()
    items = items.sort("log_k", *OFFER_FIELDS).sort(rank, "reward_high", maintain_order=True)
    return items.with_row_index("item")


def _has_standard_rates(log_k: pl.Series) -> bool:
    ends = zip((log_k[0], log_k[-1]), _STANDARD_RATES, strict=True)
    return all(abs(value - math.log(rate)) < _END_TOLERANCE for value, rate in ends)


def _group_magnitudes(rewards: pl.Series) -> Ints | None:
    """Return 0, 1 or 2 for each item, splitting the later `rewards` at their two widest gaps."""
    distinct = np.unique(rewards.to_numpy())
    if len(distinct) < len(_MAGNITUDES):
        return None
    widest = np.sort(np.argsort(np.diff(distinct), kind="stable")[-2:])
    return np.searchsorted(distinct[widest], rewards.to_numpy())


def _score_items(counts: Floats, log_k: Floats) -> tuple[Floats, Floats]:
    """Return k and consistency by unit. `counts` has shape (sooner or later, unit, item), with
    items in order of k."""
    sooner, later = np.pad(counts.cumsum(axis=2), ((0, 0), (0, 0), (1, 0)))
    agreement_counts = sooner + later[:, -1:] - later
    is_best = agreement_counts == agreement_counts.max(axis=1, keepdims=True)
    edges = np.pad(log_k, 1, mode="edge")
    rates = np.exp(is_best @ (edges[:-1] + edges[1:]) / 2 / is_best.sum(axis=1))
    totals = counts.sum(axis=(0, 2))
    totals[totals == 0] = np.nan
    return np.where(np.isnan(totals), np.nan, rates), agreement_counts.max(axis=1) / totals
