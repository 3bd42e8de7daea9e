"""Conditions under which a choice model's estimate is unreliable, live and in fits."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from tradeoff.models.choice.model import ChoiceModel

_MAX_PRIOR_SDS = 3


class EstimateFlag(NamedTuple):
    """`code` is the flag in the API, and `message` in a fit's `flags` column."""

    code: Literal["beyond_offers", "outside_prior"]
    message: str


def find_estimate_flags(
    model: ChoiceModel, estimate: Sequence[float], prefers_high: Sequence[bool]
) -> list[EstimateFlag]:
    """Flag an estimate that the offers only bound, or that the prior shrinks strongly.

    `prefers_high` is the preference at `estimate` on offers that have an indifference point. It
    must include the offers with the minimum and the maximum indifference point.
    """
    flags, name = [], model.parameters[0]
    if not prefers_high:
        flags.append(EstimateFlag("beyond_offers", f"these offers do not measure {name}"))
    elif len(set(prefers_high)) == 1:
        side = "below" if prefers_high[0] else "above"
        flags.append(
            EstimateFlag("beyond_offers", f"{name} is {side} the range that the offers measure")
        )
    rows = zip(model.parameters, estimate, model.prior.mean, model.prior.sd, strict=True)
    return flags + [
        EstimateFlag("outside_prior", f"{parameter} is far outside the prior")
        for parameter, value, mean, sd in rows
        if abs(value - mean) > _MAX_PRIOR_SDS * sd
    ]
