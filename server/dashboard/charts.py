"""Charts as SVG paths. The page scales the paths to any width, and renders the text unscaled."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from tradeoff.models.arrays import Floats
from tradeoff.server.dashboard.templating import format_number

_VIEWBOX_SIZE = 1000  # The width and height of the SVG viewBox in macros.html.


@dataclass(frozen=True)
class Axis:
    label: str
    low: float
    high: float
    ticks: dict[float, str]
    scale: Callable[[Floats], Floats] = np.asarray

    def normalize_values(self, values: ArrayLike) -> Floats:
        """Map `values` to [0, 1] along the axis, clipping them to [`low`, `high`]."""
        low, high = self.scale(np.array([self.low, self.high], float))
        clipped = np.clip(np.asarray(values, float), self.low, self.high)
        return np.asarray((self.scale(clipped) - low) / (high - low))

    def compute_tick_positions(self) -> list[tuple[float, str]]:
        """Return each tick's position, in percent of the axis length, and its label."""
        return [
            (round(100 * float(self.normalize_values(value)), 2), text)
            for value, text in self.ticks.items()
        ]


def create_linear_axis(
    label: str,
    low: float,
    high: float,
    format_tick: Callable[[float], str] = format_number,
    min_step: float = 0,
) -> Axis:
    """Return an axis with about five ticks, at multiples of 1, 2 or 5 times a power of ten."""
    high = high if high > low else low + 1
    target_step = max((high - low) / 5, min_step)
    power = 10.0 ** math.floor(math.log10(target_step))
    step = next(
        power * multiple for multiple in (1, 2, 5, 10) if power * multiple >= target_step * 0.999
    )
    tick_indices = range(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)
    return Axis(
        label, low, high, {i * step: format_tick(round(i * step, 12)) for i in tick_indices}
    )


def create_log_axis(label: str, low: float, high: float, ticks: Sequence[float]) -> Axis:
    """Return an axis that is linear in log(1 + value), so that `low` can be 0."""
    visible_ticks = {value: format_number(value) for value in ticks if low <= value <= high}
    return Axis(label, low, high, visible_ticks, np.log1p)


@dataclass
class Chart:
    """`summary` is the text alternative for screen readers. `marks` holds (CSS classes, SVG
    path) pairs, and `legend` maps labels to CSS classes."""

    title: str
    summary: str
    x: Axis
    y: Axis
    marks: list[tuple[str, str]] = field(default_factory=list)
    legend: dict[str, str] = field(default_factory=dict)

    def add_line(
        self, x: ArrayLike, y: ArrayLike, css_class: str = "", legend_label: str = ""
    ) -> None:
        self._add_mark(f"line {css_class}", "M" + "L".join(self._format_points(x, y)), legend_label)

    def add_band(
        self,
        x: ArrayLike,
        low: ArrayLike,
        high: ArrayLike,
        css_class: str = "",
        legend_label: str = "",
    ) -> None:
        outline = self._format_points(x, high) + self._format_points(x, low)[::-1]
        self._add_mark(f"band {css_class}", "M" + "L".join(outline) + "Z", legend_label)

    def add_dots(
        self, x: ArrayLike, y: ArrayLike, css_class: str = "", legend_label: str = ""
    ) -> None:
        unique_points = dict.fromkeys(self._format_points(x, y))
        self._add_mark(
            f"dots {css_class}", "".join(f"M{point}h.01" for point in unique_points), legend_label
        )

    def add_bars(
        self, edges: Floats, heights: ArrayLike, css_class: str = "", legend_label: str = ""
    ) -> None:
        gaps = np.diff(edges) * 0.06
        left, right = edges[:-1] + gaps, edges[1:] - gaps
        corners = [
            self._format_points(x, y) for x, y in ((left, 0), (left, heights), (right, heights))
        ]
        outlines = zip(*corners, self._format_points(right, 0), strict=True)
        self._add_mark(
            f"bars {css_class}",
            "".join(f"M{'L'.join(outline)}Z" for outline in outlines),
            legend_label,
        )

    def _format_points(self, x: ArrayLike, y: ArrayLike) -> list[str]:
        svg_x, svg_y = np.broadcast_arrays(
            _VIEWBOX_SIZE * self.x.normalize_values(x),
            _VIEWBOX_SIZE * (1 - self.y.normalize_values(y)),
        )
        return [f"{x:.0f} {y:.0f}" for x, y in zip(svg_x.tolist(), svg_y.tolist(), strict=True)]

    def _add_mark(self, css_class: str, path: str, legend_label: str) -> None:
        if path:
            self.marks.append((css_class, path))
        if legend_label:
            self.legend[legend_label] = css_class
