"""Fisher scoring from several starting points, for the posterior or likelihood of any model."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tradeoff.models.arrays import Bools, Floats
from tradeoff.models.choice.model import compute_score_and_information
from tradeoff.models.inference.bernoulli_model import BernoulliModel

_DAMPINGS = 4.0 ** np.arange(-6, 12)
_STEP_SIZES = 2.0 ** np.arange(2, -14, -1)[:, None]


@dataclass(frozen=True)
class StepRule:
    """How the optimizer iterates. It evaluates all candidate steps and takes the best.

    `propose` maps the gradient (points, parameters), the Fisher information (points, parameters,
    parameters), the prior precision (parameters,) and a mask of the coordinates that no bound
    blocks to steps (points, candidates, parameters). A step must gain over `min_gain` to be
    taken, and over `tolerance` for the search to continue. Both are in nats.
    """

    propose: Callable[[Floats, Floats, Floats, Bools], Floats]
    max_iterations: int
    tolerance: float
    min_gain: float


@dataclass(frozen=True, eq=False)
class LocalMaximum:
    """`objective` is the log likelihood at `theta`, plus the log prior density for a mode."""

    theta: Floats
    covariance: Floats
    information: Floats
    objective: float
    converged: bool
    at_bound: bool

    @property
    def free_energy(self) -> float:
        """The Laplace approximation log p(answers, mode) + log det(2 pi covariance) / 2."""
        return self.objective + float(np.linalg.slogdet(2 * np.pi * self.covariance)[1]) / 2


def find_local_maxima(
    model: BernoulliModel,
    starts: Floats,
    rule: StepRule,
    *,
    use_prior: bool,
    centre: Floats,
    radius: float = np.inf,
) -> list[LocalMaximum]:
    """Return the maximum reached from each of `starts` (parameters, starts).

    Each parameter stays within `radius` of `centre`. As in the VBA toolbox, the covariance is the
    inverse of the prior precision plus the sum of the outer products of the trials' scores.
    Without a prior, `radius**-2` takes the precision's role there.
    """
    prior_mean = np.array(model.prior.mean)
    precision = np.array(model.prior.sd) ** -2.0 if use_prior else np.zeros(len(prior_mean))
    lower, upper = centre - radius, centre + radius

    def compute_objective(points: Floats) -> Floats:
        theta = points.reshape(-1, len(centre)).T.copy()
        values = model.compute_log_likelihood(theta)
        if use_prior:
            values += model.prior.compute_log_density(list(theta))
        return values.reshape(points.shape[:-1])

    points = starts.T.clip(lower, upper)
    objective, active = compute_objective(points), np.arange(len(points))
    for _ in range(rule.max_iterations):
        current = points[active]
        jacobian, score, information = _compute_derivatives(model, current)
        gradient = (jacobian * score).sum(axis=2) - precision * (current - prior_mean)
        offset = current - centre
        free = (np.abs(offset) < radius - 1e-9) | (gradient * offset < 0)
        steps = rule.propose(gradient, information, precision, free)
        candidates = np.minimum(np.maximum(current[:, None] + steps, lower), upper)
        values = compute_objective(candidates)
        rows, best = np.arange(len(active)), values.argmax(axis=1)
        gain = values[rows, best] - objective[active]
        accepted = rows[gain > rule.min_gain]
        updated, accepted_steps = active[accepted], (accepted, best[accepted])
        points[updated], objective[updated] = candidates[accepted_steps], values[accepted_steps]
        active = active[gain > rule.tolerance]
        if not len(active):
            break
    jacobian, score, information = _compute_derivatives(model, points)
    outer_products = (jacobian * score**2) @ jacobian.mT
    eigenvalues, vectors = _decompose_information(outer_products, np.maximum(precision, radius**-2))
    covariance = (vectors * (1 / eigenvalues)[:, None]) @ vectors.mT
    at_bound = (np.abs(points - centre) > radius - 1e-9).any(axis=1).tolist()
    return [
        LocalMaximum(points[i], covariance[i], information[i], value, i not in active, at_bound[i])
        for i, value in enumerate(objective.tolist())
    ]


def add_ridge(information: Floats) -> Floats:
    """Return `information` (..., n, n) with its diagonal raised enough to make it invertible."""
    return information + np.eye(information.shape[-1]) * (1e-12 * information + 1e-14)


def _compute_derivatives(model: BernoulliModel, points: Floats) -> tuple[Floats, Floats, Floats]:
    """Return d logit / d theta (points, parameters, trials), d log P / d logit (points, 1, trials)
    and the Fisher information (points, parameters, parameters)."""
    logits, jacobian = model.compute_logit_gradients(points)
    score, weight = compute_score_and_information(logits, model.lapse, model.answers.chose_low)
    return jacobian, score, (jacobian * weight) @ jacobian.mT


def _decompose_information(information: Floats, precision: Floats) -> tuple[Floats, Floats]:
    """Return the eigenvalues and eigenvectors of `information + diag(precision)`.

    The minimum precision is added last, so that rounding cannot take an eigenvalue below it.
    """
    eigenvalues, vectors = np.linalg.eigh(information + np.diag(precision - precision.min()))
    return eigenvalues.clip(min=0) + precision.min(), vectors


def _propose_damped_steps(
    gradient: Floats, information: Floats, precision: Floats, free: Bools
) -> Floats:
    """Levenberg-Marquardt steps in the `free` coordinates, one for each of `_DAMPINGS`."""
    eigenvalues, vectors = _decompose_information(
        information * free[:, None] * free[:, :, None], precision
    )
    damped = eigenvalues[:, None] + _DAMPINGS[:, None]
    return np.asarray(((gradient * free)[:, None] @ vectors / damped) @ vectors.mT)


def _propose_newton_steps(
    gradient: Floats, information: Floats, precision: Floats, _: Bools
) -> Floats:
    """A line search along the Newton direction, from twice the full step."""
    step = np.linalg.solve(information + np.diag(precision), gradient[..., None])
    return np.asarray(step.mT * _STEP_SIZES[1:])


def _propose_capped_steps(
    gradient: Floats, information: Floats, precision: Floats, _: Bools
) -> Floats:
    """Line searches along the Newton and the diagonal direction, each capped at unit length.

    The diagonal direction lets the other parameters move where the objective is flat in one.
    """
    curvature = add_ridge(information + np.diag(precision))
    newton = np.linalg.solve(curvature, gradient[..., None]).mT
    newton /= np.maximum(np.abs(newton).max(axis=2, keepdims=True), 1)
    diagonal = (gradient / curvature.diagonal(axis1=1, axis2=2)).clip(-1, 1)[:, None]
    return np.concatenate([newton * _STEP_SIZES[:-2], diagonal * _STEP_SIZES[:-2]], axis=1)


# Where a likelihood has no finite maximum, or many, the step rule determines the estimate.
# Changing a rule therefore changes published results.
DAMPED_STEPS = StepRule(_propose_damped_steps, 100, tolerance=1e-6, min_gain=0)
NEWTON_STEPS = StepRule(_propose_newton_steps, 200, tolerance=5e-11, min_gain=5e-11)
CAPPED_STEPS = StepRule(_propose_capped_steps, 300, tolerance=1e-9, min_gain=1e-9)
