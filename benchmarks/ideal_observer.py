"""The minimum error after 15 trials: python -m benchmarks.ideal_observer [PARTICIPANTS]

The observer knows the true population and lapse rate, so its mean posterior variance estimates its
mean squared error with low variance. Its lookahead is one or two trials. It uses a fixed grid,
independent of the product, and bounds the gain from learning the prior or the lapse rate.
"""

import sys

import numpy as np

from benchmarks.cohorts import build_case, build_study
from tests.support import oracle

TRIAL_COUNT, CANDIDATE_COUNT = 15, 24


class Observer:
    def __init__(self, name):
        block, settings = build_case(name)
        mean, sd = np.array([[g.mean, g.sd] for g in settings.population.values()]).T
        z = np.meshgrid(np.linspace(-4, 4, 81), np.linspace(-3.6, 3.6, 13))
        z = np.reshape(z, (2, -1))
        self.prior = np.exp(-(z**2).sum(axis=0) / 2, dtype=np.float32)
        self.prior /= self.prior.sum()
        theta = sd[:, None] * z
        self.moment_terms = np.vstack([np.ones(len(self.prior)), theta]).astype(np.float32)
        study_block = build_study(block).blocks[0]
        nodes = (theta + mean[:, None])[..., None]
        p = oracle.compute_p_low(
            study_block.compiled.utility.name,
            study_block.compiled.offers.table,
            *nodes,
            settings.lapse,
        )
        self.p = p.astype(np.float32)

    def compute_scores(self, mass, shown):
        """Return each offer's expected squared norm of the posterior mean; higher is better."""
        weighted = mass[..., None, :] * self.moment_terms
        low = (weighted.reshape(-1, len(self.p)) @ self.p).reshape(*weighted.shape[:-1], -1)
        high = weighted.sum(axis=-1, keepdims=True) - low
        total = sum((s[..., 1:, :] ** 2).sum(axis=-2) / s[..., 0, :] for s in (low, high))
        total[..., shown] = -np.inf
        return total

    def select_offer(self, mass, shown, lookahead):
        ranked = np.argsort(-self.compute_scores(mass, shown))[: len(self.p.T) - len(shown)]
        if lookahead == 1 or len(shown) == TRIAL_COUNT - 1:
            return ranked[0]
        # The top-ranked offers are near duplicates, so candidates are spaced geometrically by rank.
        candidates = ranked[np.unique(np.geomspace(1, 600, CANDIDATE_COUNT).astype(int)) - 1]
        p = self.p[:, candidates].T
        next_scores = self.compute_scores(mass * np.array([p, 1 - p]), shown)
        next_scores[:, np.arange(len(candidates)), candidates] = -np.inf
        return candidates[next_scores.max(axis=-1).sum(axis=0).argmax()]

    def simulate_error(self, seed, lookahead):
        rng = np.random.default_rng(seed)
        true_index = min(self.prior.cumsum().searchsorted(rng.random()), len(self.prior) - 1)
        mass, shown = self.prior, []
        for draw in rng.random(TRIAL_COUNT):
            shown.append(self.select_offer(mass, shown, lookahead))
            p = self.p[:, shown[-1]]
            mass = mass * (p if draw < p[true_index] else 1 - p)
            mass /= mass.sum()
        return (self.moment_terms[1:] ** 2 @ mass - (self.moment_terms[1:] @ mass) ** 2).sum()


if __name__ == "__main__":
    participant_count, observer = int((sys.argv[1:] or [600])[0]), Observer("delay")
    errors = np.array(
        [
            [observer.simulate_error(i, lookahead) for i in range(participant_count)]
            for lookahead in (1, 2)
        ]
    )
    errors_by_name = {
        "one ahead": errors[0],
        "two ahead": errors[1],
        "two minus one": errors[1] - errors[0],
    }
    for name, values in errors_by_name.items():
        print(f"{name}: {values.mean():.4f} (SE {values.std(ddof=1) / participant_count**0.5:.4f})")
