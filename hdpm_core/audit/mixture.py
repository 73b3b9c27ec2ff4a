"""Which real cases are wrong, given planted errors of each kind and no case that is known to be right.

This is positive-unlabelled learning. A multinomial logistic regression tells the real cases from the planted
ones. If a share of the real ones look as bad as the worse half of a kind's planted errors, twice that share
are of the kind. EM then moves so many real cases over to that kind, and fits again. The likelihood alone
could not tell that number: a regression fits as well if it takes the wrong cases for odd ones that are right.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.special import logit, softmax

from hdpm_core.solvers.logistic import multinomial_regression

_PRECISION = 3.0  # of the weights of standardised features
_NEWTON_STEPS, _LATER_STEPS, _EM_ROUNDS, _SCALING_STEPS = 7, 3, 3, 30
_RIGHT_ODDS = 7  # against each kind, for ranking a tail: to look wrong matters more than in which way
_MOST_RAISED = 1.5  # log odds, to meet the count. More would spread a wrong count over right cases


class Cases(NamedTuple):
    """The rows of a regression."""

    features: np.ndarray
    kinds: np.ndarray  # 0 for a real case, and from 1 for the kinds of planted error
    costs: np.ndarray

    @staticmethod
    def join(parts: Iterable["Cases"]) -> "Cases":
        return Cases(*map(np.concatenate, zip(*parts, strict=True)))


class Tail(NamedTuple):
    """The worse half of the planted errors, where mistakes are counted, and the bounds of that count."""

    least: float  # of the labels, for each kind: a count of zero must not hide a plain mistake
    deviations: float = np.inf  # it also holds all that is so many standard deviations beyond the real cases
    most: float = np.inf  # of the labels: if more are counted, the features probably cannot tell


def log_odds(weights: np.ndarray, features: np.ndarray) -> np.ndarray:
    """(cases, 1 + kinds), each against the first, which is that a case is right."""
    return np.pad(features @ weights[:-1] + weights[-1], ((0, 0), (1, 0)))


def posterior(weights: np.ndarray, features: np.ndarray) -> np.ndarray:
    return softmax(log_odds(weights, features), axis=1)


def regression(
    features: np.ndarray, targets: np.ndarray, costs: np.ndarray, start: np.ndarray | None = None
) -> np.ndarray:
    """Weights for `log_odds`. `targets` (cases, 1 + kinds) are probabilities."""
    design = np.column_stack([features, np.ones(len(features))])
    # The prior is on the weights of standardised features, and weakly on the log odds of the mean case.
    mean = design.sum(axis=0) / max(len(design), 1)
    variance = ((design - mean) ** 2).sum(axis=0) / max(len(design), 1)
    prior = np.diag(_PRECISION * variance + 1e-3) + 0.01 * np.outer(mean, mean)
    steps = _NEWTON_STEPS if start is None else _LATER_STEPS
    return multinomial_regression(design, targets, prior, costs=costs, start=start, max_steps=steps)


def fit_mixture(cases: Cases, count: int, labels: int, tail: Tail) -> np.ndarray:
    """Weights for `log_odds`, for `count` kinds. Shares of mistakes are of so many `labels`."""
    features, kinds, costs = cases
    targets, real = np.eye(count + 1)[kinds], kinds == 0
    weights, members = None, targets * costs[:, None]
    planted = members[:, 1:].sum(axis=0)

    def by_bayes(mistakes: np.ndarray | float) -> np.ndarray:
        """The offset that turns the log odds of a planted error into those of a real one."""
        odds = np.maximum(mistakes, tail.least * labels) / planted.clip(min=1)
        return np.log(np.where(planted > 0, odds, 1e-12))

    for _ in range(_EM_ROUNDS):
        weights = regression(features, targets, costs, weights)
        mistakes = _counted(posterior(weights, features), members, labels, tail).clip(1e-9, labels)
        if mistakes.sum() > tail.most * labels:
            mistakes[:] = 1e-9
        odds, offsets = log_odds(weights, features[real]), by_bayes(mistakes)
        bounds = by_bayes(0), offsets + _MOST_RAISED
        for _ in range(_SCALING_STEPS):
            targets[real] = softmax(odds + np.append(0, offsets), axis=1)
            offsets = (offsets + np.log(mistakes / (costs[real] @ targets[real, 1:] + 1e-12))).clip(*bounds)
    assert weights is not None
    weights[-1] += offsets
    return weights


def _counted(predicted: np.ndarray, members: np.ndarray, labels: int, tail: Tail) -> np.ndarray:
    """How many real cases are of each kind. A kind's tail also holds some mistakes of the other kinds."""
    totals = members.sum(axis=0)
    predicted = predicted * np.append(_RIGHT_ODDS, labels / totals[1:].clip(min=1))
    scores = logit((predicted / predicted.sum(axis=1, keepdims=True))[:, 1:].clip(1e-9, 1 - 1e-9))

    def quantile(kind: int, among: np.ndarray, share: float = 0.5) -> float:
        return float(np.quantile(scores[:, kind], share, weights=among, method="inverted_cdf"))

    limits = np.full(len(totals) - 1, np.inf)
    for kind in np.flatnonzero(totals[1:] * totals[0]).tolist():
        usual = quantile(kind, members[:, 0])
        deviation = (quantile(kind, members[:, 0], 0.75) - usual + 1e-9) / 0.674
        # However alike the real cases are, it does not begin where they are denser than the planted ones.
        beyond = max(usual + tail.deviations * deviation, -np.log(_RIGHT_ODDS))
        limits[kind] = min(quantile(kind, members[:, 1 + kind]), beyond)
    likeliest = scores == scores.max(axis=1, keepdims=True)
    in_tails = (likeliest & (scores >= limits)).T @ members
    return np.linalg.lstsq(in_tails[:, 1:] / totals[1:].clip(min=1e-9), in_tails[:, 0])[0]
