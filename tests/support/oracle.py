"""A brute-force posterior and expected gain, independent of the product's numerics."""

import numpy as np
from scipy.special import entr, expit

ONE_PARAMETER_UTILITIES = {
    "hyperbolic": lambda r, c, a: r / (1 + a * c),
    "exponential": lambda r, c, a: r * np.exp(-a * c),
    "parabolic": lambda r, c, a: r - a * c**2,
    "linear": lambda r, c, a: r - a * c,
    "cara": lambda r, c, a: (1 - c) * (1 - np.exp(-a * r)) / a,
    "power": lambda r, c, a: r * (1 - c) ** a,
    "odds_hyperbolic": lambda r, c, a: r / (1 + a * c / (1 - c)),
}
TWO_PARAMETER_UTILITIES = {
    "quasi_hyperbolic": lambda r, c, a, b: r * np.exp(-a * c) * np.where(c > 0, b, 1),
    "hyperboloid": lambda r, c, a, s: r * (1 + a * c) ** -s,
    "prelec": lambda r, c, a, g: r * np.exp(-a * np.abs(np.log(1 - c)) ** g),
    "effort_power": lambda r, c, a, g: r - a * c**g,
}


def compute_value_difference(utility, offer, *log_parameters):
    u, parameters = (
        (ONE_PARAMETER_UTILITIES | TWO_PARAMETER_UTILITIES)[utility],
        [np.exp(p) for p in log_parameters],
    )
    return u(offer[0], offer[1], *parameters) - u(offer[2], offer[3], *parameters)


def compute_p_low(utility, offer, *theta_and_lapse):
    *shape, log_beta, lapse = theta_and_lapse
    return lapse / 2 + (1 - lapse) * expit(
        np.exp(log_beta) * compute_value_difference(utility, offer, *shape)
    )


class Oracle:
    """The posterior on a fixed, fine grid whose `log_alpha` nodes are densest at
    `log_alpha_center`.

    `mass` has the shape (utility parameter nodes, `log_beta` nodes).
    """

    def __init__(self, model, log_alpha_center, node_counts=(1500, 61), range_in_sds=7):
        self.utility, self.lapse = model.utility.name, model.lapse
        mean, sd = np.array(model.prior.mean), np.array(model.prior.sd)
        limits = [
            min(mean[0] - range_in_sds * sd[0], log_alpha_center - 3),
            max(mean[0] + range_in_sds * sd[0], log_alpha_center + 3),
        ]
        scale = 0.05 if len(mean) == 2 else 1
        scaled_limits = np.arcsinh((np.array(limits) - log_alpha_center) / scale)
        edges = log_alpha_center + scale * np.sinh(np.linspace(*scaled_limits, node_counts[0] + 1))
        axes = [(edges[1:] + edges[:-1]) / 2]
        axes += [
            mean[i] + sd[i] * np.linspace(-range_in_sds, range_in_sds, node_counts[i])
            for i in range(1, len(mean))
        ]
        shape = np.meshgrid(*axes[:-1], indexing="ij")
        self.theta = [*(values.reshape(-1, 1) for values in shape), axes[-1][None, :]]
        log_prior = (
            -sum(((t - m) / s) ** 2 for t, m, s in zip(self.theta, mean, sd, strict=True)) / 2
        )
        self.mass = (
            np.exp(log_prior) * np.diff(edges).repeat(shape[0].size // node_counts[0])[:, None]
        )
        self.mass /= self.mass.sum()

    def apply_choice(self, offer, chose_low):
        mirrored = offer if chose_low else [*offer[2:], *offer[:2]]
        self.mass *= compute_p_low(self.utility, mirrored, *self.theta, self.lapse)
        self.mass /= self.mass.sum()

    def compute_mean(self):
        return np.array([(self.mass * values).sum() for values in self.theta])

    def compute_sd(self):
        return np.sqrt(
            [(self.mass * values**2).sum() for values in self.theta] - self.compute_mean() ** 2
        )

    def compute_gains(self, table, rule="a_optimal", weights=(1, 1), min_mass=1e-13):
        """Return each offer's gain: the mutual information, or the weighted trace of the
        covariance minus its expectation after the answer."""
        rows, columns = np.nonzero(self.mass > min_mass)
        mass, (*shape, log_beta) = self.mass[rows, columns], self.theta
        theta = np.array([*(p[rows, 0] for p in shape), log_beta[0, columns]])
        half_beta, k = np.exp(theta[-1]) / 2, len(theta)
        theta -= self.compute_mean()[:, None]
        moment_terms, gains = np.vstack([mass, mass * theta, mass * theta**2]), []
        for start in range(0, table.shape[1], 8):
            values = compute_value_difference(
                self.utility, table[:, start : start + 8, None], *(p.T for p in shape)
            )
            p = 0.5 + (1 - self.lapse) / 2 * np.tanh(values[:, rows] * half_beta)
            if rule == "mutual_information":
                expected = p @ mass
                gains.append(entr(expected) + entr(1 - expected) - (entr(p) + entr(1 - p)) @ mass)
                continue
            moments_low, expected_trace = moment_terms @ p.T, 0
            for moments in (moments_low, moment_terms.sum(axis=1, keepdims=True) - moments_low):
                variances = moments[-k:] - moments[1 : k + 1] ** 2 / (moments[0] + 1e-300)
                expected_trace += np.array(weights) @ variances
            gains.append(np.array(weights) @ moment_terms[-k:].sum(axis=1) - expected_trace)
        return np.concatenate(gains)
