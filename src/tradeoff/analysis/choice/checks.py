"""Block-level warnings about reversed choice codes and misinterpreted risk costs."""

from itertools import islice

import numpy as np
import polars as pl

from tradeoff.analysis.choice.fits import BlockFits
from tradeoff.analysis.choice.participant_fit import REVERSE_CODED_FLAG
from tradeoff.analysis.choice.table import extract_choices
from tradeoff.models.choice.offers import Choices, Offers
from tradeoff.models.inference.posterior import Posterior

_MIN_REVERSED_FRACTION = 1 / 3
_MAX_CHECKED_FITS = 12
_MIN_LOG_EVIDENCE_GAIN = 6.0


def list_block_warnings(fits: BlockFits) -> list[str]:
    warnings, trials = [], fits.block.rows
    location = f" in {fits.block.name}" if fits.block.name else ""
    participant_count = trials["participant"].n_unique()
    reversed_rows = fits.participants.filter(pl.col("flags").str.contains(REVERSE_CODED_FLAG))
    if (
        reversed_count := reversed_rows["participant"].n_unique()
    ) >= _MIN_REVERSED_FRACTION * participant_count:
        warnings.append(
            f"The choices{location} look reverse-coded: "
            f"{reversed_count:,} of {participant_count:,} "
            "participants fit far better with low and high swapped. Check which code means which "
            "option. Nothing was swapped for you."
        )
    elif fits.block.cost_type == "risk" and _compute_complement_gain(fits) > _MIN_LOG_EVIDENCE_GAIN:
        warnings.append(
            f"The costs{location} look like chances of winning, but a cost is the chance of "
            "winning nothing. Map a chance of winning as probability_high or probability_low."
        )
    return warnings


def _compute_complement_gain(fits: BlockFits) -> float:
    """Return the gain in log evidence if each gamble's cost C is replaced by 1 - C.

    It is summed over the first `_MAX_CHECKED_FITS` fits.
    """
    gain = 0.0
    for unit in islice(fits.particles_by_unit, _MAX_CHECKED_FITS):
        choices = extract_choices(fits.block.rows.filter(**unit._asdict()))
        table = choices.offers.table.copy()
        table[1::2] = np.where(table[1::2] > 0, 1 - table[1::2], 0)
        gain += Posterior.fit(
            fits.models[0], Choices(Offers(table), choices.chose_low)
        ).log_evidence
        gain -= Posterior.fit(fits.models[0], choices).log_evidence
    return gain
