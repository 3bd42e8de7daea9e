"""Quality flags. They mark a session for review and never exclude it."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from tradeoff.design.session.estimates import PhaseSummary, get_estimate_flags
from tradeoff.design.study.blocks import ChoiceBlock
from tradeoff.models.choice.model import compute_probability
from tradeoff.server.context import StoredProtocol
from tradeoff.server.sessions.response_summary import (
    FAST_RESPONSE_MS,
    MIN_INTERVAL_MS,
    ResponseSummary,
)

_MIN_TRIAL_COUNT = 10  # below this, a fraction of trials is too noisy to flag
_FAST_FRACTION = 0.2
_LOST_FOCUS_FRACTION = 0.1
_MISSED_FRACTION = 0.1
_ONE_SIDED_FRACTION = 0.95
_RANDOM_CONSISTENCY = 0.7


class QualityFlag(NamedTuple):
    label: str
    description: str


QUALITY_FLAGS = {
    "failed_catch": QualityFlag(
        "Failed catch", "Did not take the plainly better option in a catch trial."
    ),
    "fast": QualityFlag(
        "Very fast", f"Over {_FAST_FRACTION:.0%} of answers came within {FAST_RESPONSE_MS} ms."
    ),
    "impossible_timing": QualityFlag(
        "Impossible timing",
        f"Over half of the answers reached the server within {MIN_INTERVAL_MS} ms of the previous "
        "one, or sooner than their reported response time.",
    ),
    "one_sided": QualityFlag(
        "One-sided", f"Took the same option in {_ONE_SIDED_FRACTION:.0%} or more of a phase."
    ),
    "same_side": QualityFlag(
        "Same side", f"Pressed the same side in {_ONE_SIDED_FRACTION:.0%} or more of their choices."
    ),
    "near_random": QualityFlag(
        "Near random",
        "So inconsistent in a phase that they would take their preferred option in under "
        f"{_RANDOM_CONSISTENCY:.0%} of the study's offers.",
    ),
    "beyond_offers": QualityFlag(
        "Beyond the offers", "An estimate lies outside what the offers measure, so it is a bound."
    ),
    "outside_prior": QualityFlag(
        "Far from the prior", "An estimate is over 3 SD from the prior's mean, which pulls it in."
    ),
    "lost_focus": QualityFlag(
        "Lost focus", f"Left or hid the page during over {_LOST_FOCUS_FRACTION:.0%} of trials."
    ),
    "missed": QualityFlag(
        "Missed trials", f"Ran out of time in over {_MISSED_FRACTION:.0%} of trials."
    ),
}


def compute_quality_flags(
    protocol: StoredProtocol, summary: ResponseSummary, answered: int
) -> tuple[str, ...]:
    """Return the keys of `QUALITY_FLAGS` that apply, in its order."""
    trial_count = max(answered, _MIN_TRIAL_COUNT)
    side_count = max(summary.left + summary.right, 2 * _MIN_TRIAL_COUNT)
    session_flags = {
        "failed_catch": summary.catches_failed > 0,
        "fast": summary.fast > _FAST_FRACTION * trial_count,
        "impossible_timing": summary.has_impossible_timing(answered),
        "same_side": max(summary.left, summary.right) >= _ONE_SIDED_FRACTION * side_count,
        "lost_focus": summary.lost_focus > _LOST_FOCUS_FRACTION * trial_count,
        "missed": summary.missed > _MISSED_FRACTION * trial_count,
    }
    flags_from_phases = {
        flag for phase in summary.phases for flag in compute_phase_flags(protocol, phase)
    }
    return tuple(
        flag for flag in QUALITY_FLAGS if session_flags.get(flag) or flag in flags_from_phases
    )


def compute_phase_flags(protocol: StoredProtocol, phase: PhaseSummary) -> list[str]:
    block, min_log_beta = _get_block_thresholds(protocol)[phase.block]
    if phase.trials < min(_MIN_TRIAL_COUNT, block.min_trial_count):
        return []
    flags = get_estimate_flags(block, phase)
    if phase.trials >= _MIN_TRIAL_COUNT:
        if max(phase.lows, phase.trials - phase.lows) >= _ONE_SIDED_FRACTION * phase.trials:
            flags.append("one_sided")
        if phase.mean[-1] < min_log_beta:
            flags.append("near_random")
    return flags


@lru_cache(64)
def _get_block_thresholds(protocol: StoredProtocol) -> dict[str, tuple[ChoiceBlock, float]]:
    return {
        block.label: (block, _compute_min_log_beta(block)) for block in protocol.study.choice_blocks
    }


def _compute_min_log_beta(block: ChoiceBlock) -> float:
    """Return the `log_beta` at which the mean over offers of sigmoid(beta |u(low) - u(high)|)
    equals `_RANDOM_CONSISTENCY`, with the utility's parameters at the default prior's mean."""
    *utility_parameters, mean_log_beta = block.compiled.default_prior.mean
    offers = block.compiled.offers[:: len(block.compiled.offers) // 500 + 1]
    differences = np.abs(
        block.compiled.utility.compute_difference(
            offers, [np.array(value) for value in utility_parameters]
        )
    )
    log_betas = mean_log_beta + np.linspace(-12, 12, 97)
    consistency = compute_probability(np.exp(log_betas)[:, None] * differences, lapse=0).mean(
        axis=1
    )
    return float(np.interp(_RANDOM_CONSISTENCY, consistency, log_betas))
