"""The global search for each model's maximum likelihood.

The likelihood is multimodal in the switch time and the rate, and smooth in the other parameters.
Those two are scanned, the others are optimised with a warm start from the previous scan point, and
the best points are then optimised with all parameters free. Each model's candidates include the
models nested in it, so its likelihood is never below theirs.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from tradeoff.models.arrays import Floats
from tradeoff.models.diffusion.likelihood import (
    LOG_BOUND,
    LOG_SLOPE,
    NON_DECISION,
    ONSET,
    Likelihood,
    encode_point,
)
from tradeoff.models.diffusion.optimizer import SLOPE_RANGE, BoundedOptimizer, OptimizerResult
from tradeoff.models.diffusion.parameters import MAX_SHIFT, NOISE, Process

# At least this fraction and this number of responses must follow the switch. Otherwise the final
# weights could overfit a few slow trials.
MIN_LATE_FRACTION, MIN_LATE_COUNT = 0.1, 5
_GRID_SECONDS = 0.01
_SCAN_TOLERANCE = 0.03
# A larger model must gain this many nats to replace the one nested in it.
_MIN_GAIN = 1e-4
_MAX_CUSPS = 400
_DIRECTION_COUNT = 64
_TRACE_STEPS = 10


@dataclass(frozen=True, eq=False)
class ProfilePoint:
    """A point of a profile likelihood, representing a cell with these half-widths."""

    maximum: OptimizerResult
    onset_cell: float = 0.0
    slope_cell: float = 0.0

    @property
    def log_likelihood(self) -> float:
        return self.maximum.log_likelihood

    @property
    def point(self) -> Floats:
        return self.maximum.point


@dataclass(frozen=True, eq=False)
class Profile:
    """A model's maximum, and every point optimised during its search."""

    best: OptimizerResult
    samples: list[ProfilePoint]


class ModelSearch:
    """The four models' profiles for one likelihood, each computed on first access."""

    def __init__(self, likelihood: Likelihood) -> None:
        self.likelihood = likelihood
        self._optimize = BoundedOptimizer(likelihood)
        self._rt = np.sort(likelihood.rt)
        late_count = max(math.ceil(MIN_LATE_FRACTION * len(self._rt)), MIN_LATE_COUNT)
        self.latest_onset = float(self._rt[max(len(self._rt) - late_count - 1, 0)])

    def get_profile(self, model: int) -> Profile:
        getters: tuple[Callable[[], Profile], ...] = (
            lambda: self.constant,
            lambda: self.step,
            lambda: self.ramp,
            lambda: self.delayed_ramp,
        )
        return getters[model]()

    @cached_property
    def constant(self) -> Profile:
        """Model 0. With contaminants, each set of fast RTs attributed to them has a maximum."""
        maxima = [
            self._optimize(self._create_start(non_decision_time))
            for non_decision_time in self._initial_non_decision_times
        ]
        return _merge_profiles(
            [], [ProfilePoint(maximum) for maximum in _remove_duplicates(maxima)]
        )

    @cached_property
    def step(self) -> Profile:
        """Model 1: a grid of onsets, the RTs near its maxima, then the intervals between RTs."""
        samples: list[ProfilePoint] = []
        for origin in self._origins:
            grid = self._scan_onsets(origin.point, self._spacing, self.constant.best.log_likelihood)
            samples += grid + self._scan_cusps(grid)
        refined = []
        for sample in _select_best(samples, 12, max_drop=0.7):
            maximum = self._optimize(sample.point)
            refined += [maximum, *self._optimize_between_rts(maximum)]
        refined += self._restart_with_non_decision_times(refined, self._optimize)
        return _merge_profiles(
            [self.constant], samples + [ProfilePoint(maximum) for maximum in refined]
        )

    @cached_property
    def ramp(self) -> Profile:
        """Model 2: a scan from the maximum slope, which is nearly Model 0, to the minimum."""
        samples = [sample for scan in self._slope_scans for sample in scan]
        optimize = BoundedOptimizer(self.likelihood, (LOG_SLOPE,))
        starts = _select_best(samples, 6, max_drop=1.5) + self._unfinished_ramps
        refined = [optimize(sample.point) for sample in starts]
        refined += self._restart_with_scaled_shifts(refined, optimize)
        refined += self._restart_with_non_decision_times(refined, optimize)
        samples += [ProfilePoint(maximum) for maximum in refined]
        samples += self._trace_ridge(refined, LOG_SLOPE, self._optimize)
        return _merge_profiles([self.constant], samples)

    @cached_property
    def delayed_ramp(self) -> Profile:
        """Model 3: onset scans at Model 2's slopes, and Model 1's maxima with finite slopes."""
        best_value = max(self.step.best.log_likelihood, self.ramp.best.log_likelihood)
        samples: list[ProfilePoint] = []
        for scan in self._slope_scans:
            for origin in scan[::2]:
                ramp_duration = self._compute_ramp_duration(origin.point)
                if ramp_duration > self._spacing / 2:
                    spacing = min(max(ramp_duration / 4, 1.5 * self._spacing), 5 * self._spacing)
                    samples += self._scan_onsets(origin.point, spacing, best_value, slope_cell=0.25)
        starts = [sample.point for sample in _select_best(samples, 16, max_drop=1.5, min_cells=3)]
        for sample in _select_best(self.step.samples, 5, max_drop=1.0, min_gap=self._spacing):
            for log_slope in (4.0, 5.5, 7.0):
                start = sample.point.copy()
                start[LOG_SLOPE] = log_slope
                start[ONSET] -= self._compute_ramp_duration(start) / 2
                starts.append(start)
        for maximum in (self.ramp.best, *(sample.maximum for sample in self._unfinished_ramps)):
            for fraction in (0.02, 0.3, 0.6) if math.isfinite(maximum.point[LOG_SLOPE]) else ():
                start = maximum.point.copy()
                start[ONSET] = (1 - fraction) * start[NON_DECISION] + fraction * self.latest_onset
                start[LOG_SLOPE] += 2 * fraction
                starts.append(start)
        optimize = BoundedOptimizer(self.likelihood, (ONSET, LOG_SLOPE), (0.0, self.latest_onset))
        coarse = [ProfilePoint(optimize(start, 1e-3, max_steps=20)) for start in starts]
        refined = [optimize(sample.point) for sample in _select_best(coarse, 3, max_drop=0.3)]
        refined += self._restart_with_scaled_shifts(refined, optimize)
        refined += self._restart_with_non_decision_times(refined, optimize)
        samples += coarse + [ProfilePoint(maximum) for maximum in refined]
        onsets = (0.0, self.latest_onset)
        samples += self._trace_ridge(
            refined, LOG_SLOPE, BoundedOptimizer(self.likelihood, (ONSET,), onsets)
        )
        samples += self._trace_ridge(
            refined, ONSET, BoundedOptimizer(self.likelihood, (LOG_SLOPE,))
        )
        return _merge_profiles([self.step, self.ramp], samples)

    @cached_property
    def _initial_non_decision_times(self) -> list[float]:
        """Initial non-decision times: below the fastest RT, and after each wide early gap."""
        rt = self._rt
        times = [0.8 * rt[0]]
        if self.likelihood.assumptions.contaminant:
            early = rt[: len(rt) // 4 + 1]
            widest = np.argsort(-np.diff(early))[:3] + 1
            ranks = {*widest, *(int(len(rt) * fraction) for fraction in (0.02, 0.06, 0.15, 0.25))}
            times += [0.0, *(0.85 * rt[rank] for rank in sorted(ranks))]
            # A fast RT counts as a decision only if the non-decision time is well below it.
            selected = rt[[0, *widest[:2]]]
            times += (selected - (np.median(rt) - selected) / 5).clip(min=0).tolist()
        return times

    @cached_property
    def _origins(self) -> list[ProfilePoint]:
        """Model 0's maxima, with weights shrunk towards the anchor if the shift is too large."""
        origins = []
        anchor = self.likelihood.anchor
        for sample in _select_best(self.constant.samples, 2, max_drop=4.0):
            point = sample.point.copy()
            point[ONSET] = math.inf
            shift = self.likelihood.compute_shift(
                point, self.likelihood.attributes @ point[:LOG_BOUND]
            )
            point[ONSET] = 0
            if anchor is not None and shift > 0.8 * MAX_SHIFT:
                point[:LOG_BOUND] = anchor + (point[:LOG_BOUND] - anchor) * MAX_SHIFT / shift / 2
            origins.append(
                ProfilePoint(
                    OptimizerResult(point, sample.log_likelihood, sample.maximum.information, True)
                )
            )
        return origins

    @cached_property
    def _spacing(self) -> float:
        """The onset grid's spacing in seconds: 10 ms, or more for very slow decisions."""
        return max(_GRID_SECONDS, (self.latest_onset - float(self._rt[0])) / 250)

    @cached_property
    def _slope_scans(self) -> list[list[ProfilePoint]]:
        min_log_slope, max_log_slope = np.log(SLOPE_RANGE)
        scans = []
        for origin in self._origins:
            point, scan = origin.point, []
            for log_slope in np.arange(max_log_slope, min_log_slope, -0.25):
                point = point.copy()
                point[LOG_SLOPE] = log_slope
                scan.append(
                    ProfilePoint(self._optimize(point, _SCAN_TOLERANCE, 10), slope_cell=0.125)
                )
                point = scan[-1].point
            scans.append(scan)
        return scans

    @cached_property
    def _unfinished_ramps(self) -> list[ProfilePoint]:
        """The best starts among slow ramps that end after the response on most trials.

        There the weights determine only the sign of each trial's ramp, so each partition of the
        trials has a local maximum. Directions from the anchor are sampled quasi-randomly.
        """
        anchor, attributes = self.likelihood.anchor, self.likelihood.attributes
        if anchor is None or not self._origins:
            return []
        scales = np.sqrt((attributes**2).mean(axis=0)) + 1e-12
        candidates = []
        for index, direction in enumerate(_generate_directions(len(anchor)) / scales):
            point = self._origins[0].point.copy()
            shift = abs(attributes @ direction).max() * math.exp(point[LOG_BOUND]) / NOISE**2
            point[:LOG_BOUND] = anchor + direction * 4 / (shift or 1.0)
            point[LOG_SLOPE] = (-1.0, 0.5)[index % 2]
            candidates.append(ProfilePoint(self._optimize(point, 1.0, max_steps=1)))
        optimized = [
            ProfilePoint(self._optimize(sample.point, 0.01, 12))
            for sample in _select_best(candidates, 12, math.inf)
        ]
        return _select_best(optimized, 4, max_drop=3.0)

    def _create_start(self, non_decision_time: float) -> Floats:
        """Return a start from the median RT and a regression of choices on attributes."""
        response_count = len(self._rt)
        bound = NOISE * math.sqrt(1.3 * (float(np.median(self._rt)) - non_decision_time))
        attributes, side = (
            self.likelihood.attributes[:response_count],
            self.likelihood.side[:response_count],
        )
        weights = np.linalg.lstsq(attributes, side)[0] * 1.3 * NOISE**2 / bound
        return encode_point(weights, Process(bound, non_decision_time))

    def _compute_ramp_duration(self, point: Floats) -> float:
        """Return the duration of a typical trial's ramp, in seconds."""
        shift = self.likelihood.compute_shift(point, self.likelihood.attributes @ point[:LOG_BOUND])
        return shift / 2 * math.exp(2 * point[LOG_BOUND] - point[LOG_SLOPE]) / NOISE**2

    def _scan_onsets(
        self, point: Floats, spacing: float, best_value: float, slope_cell: float = 0.0
    ) -> list[ProfilePoint]:
        """Scan onsets from the non-decision time on, more sparsely far below `best_value`."""
        samples = []
        onset = point[NON_DECISION] + spacing / 2
        while onset < self.latest_onset + spacing:
            point = point.copy()
            point[ONSET] = min(onset, self.latest_onset)
            maximum = self._optimize(point, _SCAN_TOLERANCE, 8)
            samples.append(ProfilePoint(maximum, spacing / 2, slope_cell))
            point, best_value = maximum.point, max(best_value, maximum.log_likelihood)
            onset += spacing * min(max((best_value - maximum.log_likelihood) / 4, 1), 6)
        return samples

    def _scan_cusps(self, grid: list[ProfilePoint]) -> list[ProfilePoint]:
        """Evaluate onsets at the observed RTs whose adjacent grid point is near the maximum."""
        if not grid:
            return []
        onsets = np.array([sample.point[ONSET] for sample in grid])
        log_likelihoods = np.array([sample.log_likelihood for sample in grid])
        cusps = np.unique(self._rt[(self._rt > onsets[0]) & (self._rt <= self.latest_onset)])
        after = np.searchsorted(onsets, cusps).clip(max=len(grid) - 1)
        neighbours = np.where(log_likelihoods[after] > log_likelihoods[after - 1], after, after - 1)
        samples = []
        for index in np.argsort(-log_likelihoods[neighbours], kind="stable")[:_MAX_CUSPS]:
            if log_likelihoods[neighbours[index]] > log_likelihoods.max() - 4:
                point = grid[neighbours[index]].point.copy()
                point[ONSET] = cusps[index]
                samples.append(ProfilePoint(self._optimize(point, _SCAN_TOLERANCE, 8)))
        return samples

    def _optimize_between_rts(self, maximum: OptimizerResult) -> list[OptimizerResult]:
        """Optimise the onset between its adjacent RTs, where the likelihood is smooth."""
        onset = maximum.point[ONSET]
        edges = np.concatenate([[0], self._rt[self._rt < self.latest_onset], [self.latest_onset]])
        below = edges[max(np.searchsorted(edges, onset) - 1, 0)]
        above = edges[min(np.searchsorted(edges, onset, "right"), len(edges) - 1)]
        maxima = []
        for low, high in [(below, onset), (onset, above)] if onset in edges else [(below, above)]:
            margin = (high - low) / 50
            start = maximum.point.copy()
            start[ONSET] = (low + high) / 2 if onset in edges else onset
            optimize = BoundedOptimizer(self.likelihood, (ONSET,), (low, high - margin))
            maxima.append(optimize(start, 1e-5, max_steps=15))
        return maxima

    def _trace_ridge(
        self, maxima: list[OptimizerResult], fixed_index: int, optimize: BoundedOptimizer
    ) -> list[ProfilePoint]:
        """Profile the coordinate `fixed_index` in both directions from the best of `maxima`.

        With many trials the ridge is narrower than a scan's cells, so the intervals need these
        points.
        """
        if not maxima:
            return []
        best = max(maxima, key=lambda maximum: maximum.log_likelihood)
        error = best.compute_standard_errors()[-1 if fixed_index == LOG_SLOPE else -2]
        lower, upper = np.log(SLOPE_RANGE) if fixed_index == LOG_SLOPE else (0.0, self.latest_onset)
        stride = min(error / 2, 0.25 if fixed_index == LOG_SLOPE else 2 * self._spacing)
        cells = (0.0, stride / 2) if fixed_index == LOG_SLOPE else (stride / 2, 0.0)
        samples = []
        for step in (-stride, stride):
            point = best.point
            for _ in range(_TRACE_STEPS):
                point = point.copy()
                point[fixed_index] += step
                if (
                    not lower <= point[fixed_index] <= upper
                    or 0 < point[ONSET] < point[NON_DECISION]
                ):
                    break
                samples.append(ProfilePoint(optimize(point, _SCAN_TOLERANCE, 8), *cells))
                point = samples[-1].point
                if samples[-1].log_likelihood < best.log_likelihood - 2.5:
                    break
        return samples

    def _restart_with_scaled_shifts(
        self, maxima: list[OptimizerResult], optimize: BoundedOptimizer
    ) -> list[OptimizerResult]:
        """Restart from the best of `maxima`, with its shift scaled up and down."""
        anchor = self.likelihood.anchor
        if not maxima or anchor is None:
            return []
        best = max(maxima, key=lambda maximum: maximum.log_likelihood).point
        shift = self.likelihood.compute_shift(best, self.likelihood.attributes @ best[:LOG_BOUND])
        factors = np.array([[0.5], [2.0], [0.9 * MAX_SHIFT / (shift or 1.0)]])
        starts = np.tile(best, (len(factors), 1))
        starts[:, :LOG_BOUND] = anchor + factors * (best[:LOG_BOUND] - anchor)
        return _refine_restarts(starts, maxima, optimize, max_steps=10)

    def _restart_with_non_decision_times(
        self, maxima: list[OptimizerResult], optimize: BoundedOptimizer
    ) -> list[OptimizerResult]:
        """Restart from the best of `maxima`, with other initial non-decision times."""
        if not maxima or len(self._initial_non_decision_times) == 1:
            return []
        best = max(maxima, key=lambda maximum: maximum.log_likelihood).point
        times = [*self._initial_non_decision_times, *best[NON_DECISION] * np.array([0.93, 1.07])]
        starts = np.tile(best, (len(times), 1))
        starts[:, NON_DECISION] = times
        return _refine_restarts(starts, maxima, optimize, max_steps=15)


def _refine_restarts(
    starts: Floats, maxima: list[OptimizerResult], optimize: BoundedOptimizer, max_steps: int
) -> list[OptimizerResult]:
    """Optimise each row of `starts` coarsely, and refine those near the best of `maxima`."""
    threshold = max(maximum.log_likelihood for maximum in maxima) - 0.05
    coarse = (optimize(start, 1e-2, max_steps) for start in starts)
    return [optimize(result.point) for result in coarse if result.log_likelihood > threshold]


def _generate_directions(dimensions: int) -> Floats:
    """Return (_DIRECTION_COUNT, dimensions) Gaussian directions, from a Kronecker sequence."""
    steps = 2.0 ** (np.arange(1, dimensions + 1) / (dimensions + 1))
    return np.asarray(ndtri((0.5 + np.arange(1, _DIRECTION_COUNT + 1)[:, None] * steps) % 1))


def _remove_duplicates(maxima: Iterable[OptimizerResult]) -> list[OptimizerResult]:
    selected: list[OptimizerResult] = []
    for maximum in sorted(maxima, key=lambda maximum: -maximum.log_likelihood):
        if all(
            abs(maximum.point[NON_DECISION] - other.point[NON_DECISION]) > 2e-3
            for other in selected
        ):
            selected.append(maximum)
    return selected


def _select_best(
    samples: list[ProfilePoint],
    count: int,
    max_drop: float,
    min_cells: float = 0.0,
    min_gap: float = 0.0,
) -> list[ProfilePoint]:
    """Return up to `count` samples within `max_drop` nats of the best, no two of them within
    `min_cells` cells or `min_gap` seconds."""
    selected: list[ProfilePoint] = []
    ranked = sorted(
        (sample for sample in samples if sample.log_likelihood > -math.inf),
        key=lambda sample: -sample.log_likelihood,
    )
    for sample in ranked:
        if len(selected) == count or sample.log_likelihood < ranked[0].log_likelihood - max_drop:
            break
        onset, slope = sample.point[ONSET], sample.point[LOG_SLOPE]
        if not any(
            abs(onset - other.point[ONSET]) < min_cells * sample.onset_cell + min_gap
            and (min_gap or abs(slope - other.point[LOG_SLOPE]) < min_cells * sample.slope_cell)
            for other in selected
        ):
            selected.append(sample)
    return selected


def _merge_profiles(nested: list[Profile], samples: list[ProfilePoint]) -> Profile:
    candidates = [(profile.best.log_likelihood + _MIN_GAIN, profile.best) for profile in nested]
    candidates += [(sample.log_likelihood, sample.maximum) for sample in samples]
    best = max(candidates, key=lambda candidate: candidate[0])[1]
    return Profile(best, samples + [sample for profile in nested for sample in profile.samples])
