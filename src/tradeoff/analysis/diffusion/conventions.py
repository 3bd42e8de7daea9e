"""The units and modelling conventions needed to compare the estimates with another tool's."""

from typing import Any

from tradeoff.analysis.diffusion.design import DiffusionDesign
from tradeoff.analysis.report.parts import Section, Table
from tradeoff.models.diffusion.parameters import NOISE, Assumptions
from tradeoff.models.diffusion.search import MIN_LATE_FRACTION


def describe_assumptions(assumptions: Assumptions, responses: tuple[str, str]) -> dict[str, str]:
    """Return the conventions of any diffusion fit. `responses` names the upper and lower bound."""
    deadline = assumptions.deadline
    window = f"{deadline:g} s" if deadline else "the person's slowest response in that condition"
    missed_trials = "Left out."
    if deadline:
        missed_trials = (
            f"The data have none, so each response is conditioned on coming within {window}."
            if assumptions.truncated
            else f"Decisions that took longer than {window}."
        )
    start = "at bias times the bound" if assumptions.free_bias else "at 0"
    return {
        "evidence": f"Starts {start}, between +bound ({responses[0]}) and -bound ({responses[1]}), "
        f"with noise {NOISE} per root second.",
        "units": "Times are in seconds, and the likelihood is a density per second. A switch time "
        "counts from the start of the decision. A rate is in units of value a second.",
        "hddm": f"The hddm_ columns have a = 2 bound / {NOISE}, v = weight / {NOISE}, t = "
        "non-decision time and z = (1 + bias) / 2. HSSM's a is half of HDDM's.",
        "contaminants": f"{assumptions.contaminant:.3g} of responses are guesses, uniform from 0 "
        f"to {window}."
        if assumptions.contaminant
        else "None.",
        "missed_trials": missed_trials,
        "estimates": "Maximum likelihood, with 95% profile-likelihood intervals that take the "
        "weights, bound, non-decision time and bias as locally quadratic.",
    }


def describe_design(design: DiffusionDesign, intercept_gain: float | None) -> dict[str, str]:
    """Return the conventions that depend on `design`.

    `intercept_gain` is the decrease in summed BIC, or None if the intercept was not chosen by BIC.
    """
    terms = [
        f"w_{name} x " + (f"({name} - {centre:g})" if centre else name)
        for name, centre in design.centres.items()
    ]
    conventions = {"drift": " + ".join([*terms, "intercept"] if design.has_intercept else terms)}
    if intercept_gain is not None:
        conventions["intercept"] = (
            f"{'Fitted, as it lowers' if design.has_intercept else 'Left out, as it raises'} "
            f"Model 0's summed BIC by {abs(intercept_gain):,.1f}. "
            "Set intercept=true or false to decide for yourself."
        )
    if design.anchor is not None:
        weights = ", ".join(f"{weight:g}" for weight in design.anchor)
        conventions["anchor"] = f"Fixed own weights: {weights}."
    elif design.anchor_condition is not None:
        conventions["anchor"] = (
            f"Each person's Model 0 weights in {design.anchor_condition!r}, taken as known."
        )
    if any(design.models):
        conventions["models"] = (
            "Weights move from the anchor to the fitted ones: at once (0), in a step at the switch "
            "time (1), in a ramp from the start (2), or in a ramp from the switch time (3). The "
            f"switch is sought where at least {MIN_LATE_FRACTION:.0%} of responses come after it."
        )
    return conventions


def build_conventions_section(conventions: dict[str, Any]) -> Section:
    rows = [
        {
            "Item": "HDDM's scale" if key == "hddm" else key.replace("_", " ").capitalize(),
            "Convention": text,
        }
        for key, text in conventions.items()
    ]
    return Section("Conventions", [Table("Scale, units and assumptions", rows)])
