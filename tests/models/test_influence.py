import numpy as np
import pytest
from scipy.stats import pearsonr

from tradeoff.models.errors import InputError
from tradeoff.models.influence import estimate_false_consensus, influence


def simulate_study(rng, weight, participant_count=56):
    """Return noisy estimates, and Others whose values derive from the first estimate."""
    true_value, noise = (
        rng.normal(-4, 1.2, participant_count),
        rng.uniform(0.1, 0.7, participant_count),
    )
    reliability = 1.44 / (1.44 + noise**2)
    before = -4 + reliability * (true_value + 4 + rng.normal(0, noise))
    other = before + rng.choice([-1.5, 0, 1.5], participant_count)
    after = true_value + weight * (other - true_value) + rng.normal(0, np.hypot(noise, 0.2))
    return before, noise * np.sqrt(reliability), after, other


def test_without_influence_the_false_positive_rate_is_nominal():
    rng = np.random.default_rng(0)
    rate = np.mean([influence(*simulate_study(rng, 0)).positive for _ in range(2000)])
    assert 0.035 < rate < 0.065


def test_the_interval_covers_a_true_influence():
    rng = np.random.default_rng(1)
    effects = [influence(*simulate_study(rng, 0.2)) for _ in range(600)]
    assert np.mean([effect.weight for effect in effects]) == pytest.approx(0.2, abs=0.01)
    assert 0.92 < np.mean([effect.lower < 0.2 < effect.upper for effect in effects]) < 0.98


def test_noise_that_biases_the_correlation_of_changes_does_not_bias_the_test():
    rng = np.random.default_rng(2)
    true_value, other = rng.normal(-4, 0.5, (2, 500))
    before, after = true_value + rng.normal(0, 0.5, (2, 500))
    assert pearsonr(after - before, other - before).pvalue < 1e-6
    assert not influence(before, np.full(500, 0.5), after, other).positive


def test_an_estimate_biased_towards_the_other_is_not_false_consensus():
    rng = np.random.default_rng(3)
    log_alpha, _, _, other = simulate_study(rng, 0, 400)
    assumed = 0.5 * other + rng.normal(0, 0.5, 400)
    assert pearsonr(log_alpha, assumed).statistic > 0.4
    assert not estimate_false_consensus(log_alpha, assumed, other).positive
    assert estimate_false_consensus(
        log_alpha, assumed + 0.3 * log_alpha, other
    ).weight == pytest.approx(0.3, abs=0.07)


@pytest.mark.parametrize(
    "derive_others", [lambda log_alpha: log_alpha + 1, lambda log_alpha: 0 * log_alpha - 3]
)
def test_others_without_independent_variation_are_rejected(derive_others):
    before, sd, after, _ = simulate_study(np.random.default_rng(4), 0)
    with pytest.raises(InputError, match="do not vary apart"):
        influence(before, sd, after, derive_others(before))


def test_too_few_participants_are_rejected():
    with pytest.raises(InputError, match="needs 6 people or more, and has 4"):
        influence(*simulate_study(np.random.default_rng(5), 0, participant_count=4))


def test_others_who_differ_only_from_imprecisely_measured_participants_are_rejected():
    before, sd, after, _ = simulate_study(np.random.default_rng(6), 0)
    sd[before < -5] = 1.2
    with pytest.raises(InputError, match="do not vary apart"):
        influence(before, sd, after, before.clip(min=-5))
