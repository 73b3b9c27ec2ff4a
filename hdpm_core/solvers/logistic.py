"""Logistic regression under a Gaussian prior, by Newton's method with step halving.

It minimises  Σ cost · cross_entropy(target, softmax(logits)) + ½ (w − mean)ᵀ precision (w − mean).
The first outcome is the reference, whose logit is 0. Only NumPy is needed, as the window loads this early.
"""

import numpy as np

_TOLERANCE = 1e-8


def logistic_regression(
    design: np.ndarray,
    offsets: np.ndarray | float,
    targets: np.ndarray,
    mean: np.ndarray,
    precision: np.ndarray,
) -> np.ndarray:
    """Weights (d,) for which `design` (n, d) @ weights + `offsets` are the logits of `targets` (n,).

    `mean` (d,) and `precision` (d,) are the prior of each weight.
    """
    both = np.column_stack([1 - targets.astype(float), targets])
    return multinomial_regression(
        design, both, np.diag(precision), mean=mean[:, None], offsets=np.reshape(offsets, (-1, 1))
    )[:, 0]


def multinomial_regression(
    design: np.ndarray,
    targets: np.ndarray,
    precision: np.ndarray,
    *,
    mean: np.ndarray | float = 0.0,
    offsets: np.ndarray | float = 0.0,
    costs: np.ndarray | None = None,
    start: np.ndarray | None = None,
    max_steps: int = 100,
) -> np.ndarray:
    """Weights (d, k) for `design` (n, d) and the probabilities `targets` (n, 1 + k).

    Each column of weights has the prior `precision` (d, d). The rows' `costs` (n,) are 1 by default.
    """
    (count, width), outcomes = design.shape, targets.shape[1] - 1
    costs = np.ones(count) if costs is None else costs

    def log_probabilities(weights: np.ndarray) -> np.ndarray:
        logits = np.hstack([np.zeros((count, 1)), design @ weights + offsets])
        return logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)

    def loss(weights: np.ndarray) -> float:
        cross_entropy = -costs @ (targets * log_probabilities(weights)).sum(axis=1)
        return float(cross_entropy + ((weights - mean) * (precision @ (weights - mean))).sum() / 2)

    weights, weighted = np.zeros((width, outcomes)) + (mean if start is None else start), design.T * costs
    for _ in range(max_steps):
        predicted = np.exp(log_probabilities(weights)[:, 1:])
        gradient = weighted @ (predicted - targets[:, 1:]) + precision @ (weights - mean)
        hessian = np.kron(np.eye(outcomes), precision) + np.block(
            [
                [(weighted * (p * ((i == j) - q))) @ design for j, q in enumerate(predicted.T)]
                for i, p in enumerate(predicted.T)
            ]
        )
        step, current = np.linalg.solve(hessian, gradient.T.ravel()).reshape(outcomes, width).T, loss(weights)
        while loss(weights - step) > current and np.abs(step).max() > _TOLERANCE:
            step /= 2
        weights = weights - step
        if np.abs(step).max() <= _TOLERANCE:
            break
    return weights
