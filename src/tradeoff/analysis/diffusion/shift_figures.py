"""Figure S1 of Harris, Clithero and Hutcherson: each shift model's choice and RT predictions."""

import numpy as np

from tradeoff.analysis.report.parts import COLOURS, Figure, Section, Text, build_axis_layout
from tradeoff.models.diffusion.parameters import Process
from tradeoff.models.diffusion.predictions import compute_density, compute_outcomes

BOUND, SWITCH_TIME, RATE = 0.117, 0.3, 0.32
_INITIAL_DRIFT = 0.08
_FINAL_DRIFTS = (-0.08, -0.01, 0.01, 0.08)
_PROCESSES = {
    1: Process(BOUND, switch_time=SWITCH_TIME),
    2: Process(BOUND, rate=RATE),
    3: Process(BOUND, switch_time=SWITCH_TIME, rate=RATE),
}
_DECISION_TIMES = np.linspace(0, 4, 201)


def build_shift_section() -> Section:
    text = (
        "These panels use no data: they are the paper's Figure S1, computed exactly. An item is "
        f"worth {_INITIAL_DRIFT:+} to oneself, so yes is the same choice and no a different one. "
        f"Its value then moves to the other's: in a step at {SWITCH_TIME} s (Model 1), at {RATE} a "
        f"second from the start (Model 2), or at that rate from {SWITCH_TIME} s (Model 3). The "
        f"bound is {BOUND}."
    )
    panels = [_build_panel(model, drift) for model in _PROCESSES for drift in _FINAL_DRIFTS]
    return Section("What the shifts predict", [Text(text), *panels])


def _build_panel(model: int, final_drift: float) -> Figure:
    process = _PROCESSES[model]
    outcomes = compute_outcomes(process, np.array([_INITIAL_DRIFT]), np.array([final_drift]))
    responses = (("Yes", 1, COLOURS[1]), ("No", -1, COLOURS[0]))
    traces = [
        {
            "mode": "lines",
            "name": f"{name}: mean {mean_time:.2f} s",
            "x": _DECISION_TIMES.round(2),
            "y": compute_density(process, _INITIAL_DRIFT, final_drift, side, _DECISION_TIMES).round(
                4
            ),
            "line": {"color": colour, "width": 1.6},
        }
        for (name, side, colour), mean_time in zip(responses, outcomes.mean_time[:, 0], strict=True)
    ]
    layout = build_axis_layout("Decision time (s)", "Density")
    layout["yaxis"]["range"] = [0, 0.85]
    caption = f"Model {model}, to {final_drift:+}: {outcomes.probability[1, 0]:.0%} differ"
    return Figure(caption, traces, layout, height=210)
