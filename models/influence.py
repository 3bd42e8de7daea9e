"""Group tests of influence and of false consensus, from participants' `log_alpha` estimates.

Both are regressions across participants, with heteroscedasticity-consistent (HC3) standard errors.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr, stdtrit

from tradeoff.models.arrays import Floats
from tradeoff.models.errors import InputError

SIGNIFICANCE_LEVEL = 0.05
_MIN_RESIDUAL_SD = 0.05  # in `log_alpha`; one phase of choices cannot resolve less
_SUFFICIENT_RESIDUAL_SD = 0.25
_MIN_DEGREES_OF_FREEDOM = 3  # minimum residual degrees of freedom


@dataclass(frozen=True)
class Effect:
    """A regression weight, its 95% interval, and the one-sided p value for weight > 0."""

    weight: float
    se: float
    lower: float
    upper: float
    p_one_sided: float
    people: int  # the participant count; this name is a key of result.json

    @property
    def positive(self) -> bool:
        return self.p_one_sided < SIGNIFICANCE_LEVEL


def influence(before: Floats, before_sd: Floats, after: Floats, other: Floats) -> Effect:
    """Estimate w in after = c + b before + w other: the fraction moved towards the Other.

    All are `log_alpha` values, (participants,). `before` and `before_sd` are the posterior mean and
    SD from the decisions before the prediction phase. For a later Other, `before` is (phases,
    participants), with every earlier decision phase, and `before_sd` is that of the last.

    Correlating after - before with other - before would be biased, since both contain the error of
    `before`. Here that error only lowers b. An Other derived from the estimate carries no further
    information on the true value, so w is zero without influence. Participants are weighted by 1 /
    (drift + 2 before_sd^2), which the later answers cannot bias.
    """
    design = _build_design(other, before)
    # If Others differ only from participants outside the measurable range, those participants'
    # estimation errors mimic influence. So the better-measured half must identify the effect too.
    median_sd = float(np.median(before_sd))
    _require_residual_variation(
        design[before_sd <= median_sd],
        min(max(median_sd, _MIN_RESIDUAL_SD), _SUFFICIENT_RESIDUAL_SD),
    )
    noise = 2 * before_sd**2
    residuals = after - design @ np.linalg.lstsq(design, after)[0]
    drift = float(np.average(residuals**2 - noise, weights=1 / (noise + noise.mean())))
    # The floor keeps a few very consistent participants from dominating the weights.
    scale = (max(drift, float(np.median(noise))) + noise) ** -0.5
    return _estimate_first_weight(design * scale[:, None], after * scale)


def estimate_false_consensus(self_value: Floats, assumed: Floats, other: Floats) -> Effect:
    """Estimate w in assumed = c + w self_value + b other: the expected similarity of an Other.

    `assumed` is the prior mean of a learner fitted independently of `self_value`. Its estimate is
    biased towards the observed Other, who was derived from `self_value`, so `other`,
    (participants,) or (Others, participants), is a covariate.
    """
    return _estimate_first_weight(_build_design(self_value, other), assumed)


def _build_design(tested: Floats, covariates: Floats) -> Floats:
    """Return the design matrix (participants, coefficients): `tested`, 1 and `covariates`."""
    design = np.vstack([tested, np.ones(len(tested)), covariates]).T
    if len(design) < (min_count := design.shape[1] + _MIN_DEGREES_OF_FREEDOM):
        raise InputError(f"the group test needs {min_count} people or more, and has {len(design)}")
    _require_residual_variation(design, _MIN_RESIDUAL_SD)
    return design


def _require_residual_variation(design: Floats, min_sd: float) -> None:
    """Raise InputError unless column 0 has a residual SD above `min_sd`, given the others."""
    tested, other_columns = design[:, 0], design[:, 1:]
    residuals = tested - other_columns @ np.linalg.lstsq(other_columns, tested)[0]
    if residuals @ residuals <= min_sd**2 * (len(other_columns) - other_columns.shape[1]):
        raise InputError(
            "people's own values and their Others' do not vary apart, so the group test cannot "
            "tell their effects apart; give people Others who differ from them, on both sides"
        )


def _estimate_first_weight(design: Floats, outcome: Floats) -> Effect:
    """Return the least-squares weight of column 0, with its HC3 standard error."""
    pseudoinverse = np.linalg.pinv(design, rtol=1e-8)
    weights = pseudoinverse @ outcome
    leverage = (design * pseudoinverse.T).sum(axis=1)
    leave_one_out_errors = (outcome - design @ weights) / np.maximum(1 - leverage, 1e-9)
    weight, se = (
        float(weights[0]),
        max(float(np.linalg.norm(pseudoinverse[0] * leave_one_out_errors)), 1e-12),
    )
    degrees_of_freedom = len(design) - design.shape[1]
    margin = float(stdtrit(degrees_of_freedom, 0.975)) * se
    p = float(stdtr(degrees_of_freedom, -weight / se))
    return Effect(weight, se, weight - margin, weight + margin, p, len(design))
