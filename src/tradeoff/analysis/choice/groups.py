"""The hierarchical fit of a block: one population per phase and condition."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import polars as pl

from tradeoff.analysis.choice.estimates import FitUnit
from tradeoff.analysis.choice.fits import BlockFits
from tradeoff.analysis.execution.batch import Batch, Failure
from tradeoff.analysis.results.result import build_dataframe
from tradeoff.analysis.tables.identity import get_natural_sort_key
from tradeoff.models.inference.particles import WeightedParticles
from tradeoff.models.population.hierarchy import (
    MIN_PARTICIPANTS,
    ConfidenceInterval,
    Population,
    compute_mean_difference,
    compute_sd_ratio,
    fit_population,
)

_MAX_ALL_PAIRS_GROUPS = 12  # above this, groups are compared only with the first

_GroupKey = tuple[str, str]  # phase, condition


@dataclass(frozen=True, eq=False)
class GroupFits:
    """`groups` and `differences` have one row per parameter, and `pooled` one row per unit."""

    groups: list[dict[str, Any]]
    differences: list[dict[str, Any]]
    pooled: list[dict[str, Any]]
    warnings: list[str]


def fit_groups(fits: BlockFits, batch: Batch) -> GroupFits:
    members: dict[_GroupKey, dict[Hashable, WeightedParticles]] = defaultdict(dict)
    for unit, particles in fits.particles_by_unit.items():
        members[unit.phase, unit.condition][unit.participant] = particles
    order = sorted(members, key=lambda group: [get_natural_sort_key(name) for name in group])
    tasks = {group: members[group] for group in order if len(members[group]) >= MIN_PARTICIPANTS}
    outcomes = batch.map(f"Pooling {fits.block.name}".strip(), _fit_group, tasks)
    parameters = fits.models[0].parameters
    model_columns = {"block": fits.block.name, "model": fits.models[0].utility.name}
    group_fits = GroupFits([], [], [], [])
    fitted: dict[_GroupKey, tuple[Population, ConfidenceInterval]] = {}
    for (phase, condition), outcome in outcomes.items():
        label = " ".join(filter(None, (fits.block.name, phase, condition)))
        if isinstance(outcome, Failure) or not outcome[0].converged:
            group_fits.warnings.append(
                f"The hierarchical fit of {label} did not converge and is left out."
            )
            continue
        population, sd_interval = fitted[phase, condition] = outcome
        group = model_columns | {"phase": phase, "condition": condition}
        for index, name in enumerate(parameters):
            if population.is_bound[index]:
                group_fits.warnings.append(
                    f"In the hierarchical fit of {label}, the mean {name} lies far beyond the "
                    "members' own estimates. Their answers hardly limit it on that side, as when "
                    "they are few, random or unwavering, so the truth may lie beyond its interval."
                )
            row = group | {"parameter": name, "participants": len(population.participants)}
            mean = _build_interval_columns("mean", population.compute_mean_interval(), index)
            group_fits.groups.append(
                row
                | mean
                | {"mean_se": population.mean_se[index]}
                | _build_interval_columns("sd", sd_interval, index)
            )
        names = [f"{name}_pooled{suffix}" for suffix in ("", "_sd") for name in parameters]
        values = np.hstack([population.pooled_mean, population.pooled_sd]).tolist()
        for participant, row_values in zip(population.participants, values, strict=True):
            group_fits.pooled.append(
                group | {"participant": participant} | dict(zip(names, row_values, strict=True))
            )
    for first, second in _list_group_pairs(list(fitted)):
        difference = compute_mean_difference(fitted[first][0], fitted[second][0])
        ratio = compute_sd_ratio(fitted[first][1], fitted[second][1])
        pair = model_columns | {
            "phase": second[0],
            "condition": second[1],
            "baseline_phase": first[0],
            "baseline_condition": first[1],
        }
        for index, name in enumerate(parameters):
            row = pair | {"parameter": name, "shared_participants": difference.shared_count}
            test_columns = {"se": difference.se[index], "p": difference.p[index]}
            group_fits.differences.append(
                row
                | _build_interval_columns("difference", difference, index)
                | test_columns
                | _build_interval_columns("sd_ratio", ratio, index)
            )
    return group_fits


def join_pooled_estimates(participants: pl.DataFrame, pooled: list[dict[str, Any]]) -> pl.DataFrame:
    if not pooled:
        return participants
    keys = ["block", "model", *FitUnit._fields]
    return participants.join(build_dataframe(pooled), on=keys, how="left", maintain_order="left")


def _fit_group(
    particles_by_participant: dict[Hashable, WeightedParticles], _: np.random.Generator
) -> tuple[Population, ConfidenceInterval]:
    population = fit_population(particles_by_participant)
    return population, population.compute_sd_interval()


def _list_group_pairs(groups: list[_GroupKey]) -> list[tuple[_GroupKey, _GroupKey]]:
    """List pairs of conditions within each phase, then pairs of phases within each condition."""
    pairs: list[tuple[_GroupKey, _GroupKey]] = []
    for fixed_axis in (0, 1):
        for value in dict.fromkeys(group[fixed_axis] for group in groups):
            matching = [group for group in groups if group[fixed_axis] == value]
            if len(matching) <= _MAX_ALL_PAIRS_GROUPS:
                pairs += combinations(matching, 2)
            else:
                pairs += [(matching[0], other) for other in matching[1:]]
    return pairs


def _build_interval_columns(
    name: str, interval: ConfidenceInterval, index: int
) -> dict[str, float]:
    return {
        name: interval.estimate[index],
        f"{name}_lower": interval.lower[index],
        f"{name}_upper": interval.upper[index],
    }
