"""A linear SVM, solved by dual coordinate descent from wherever the last solve left off.

It minimises  ½‖w − prior‖² + Σ cost · max(0, 1 − label · w·x),  with lower bounds on some of the weights.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hdpm_core.base.kernels import kernel
from hdpm_core.base.vectors import LANES, load, splat, store, total

_GAP = 0.02  # of the objective: the duality gap at which a solve ends
_MOST_SWEEPS = 40
_PASSES = 3  # over the unsettled examples, between sweeps over all
_NEAR_MARGIN = 0.05


class Examples(NamedTuple):
    cells: np.ndarray  # (n, a multiple of 32) int8: features as bytes
    extras: np.ndarray  # (n, a few) float32: the terms of deformation and bias

    @staticmethod
    def join(groups: list["Examples"]) -> "Examples":
        return Examples(np.concatenate([g.cells for g in groups]), np.concatenate([g.extras for g in groups]))

    def take(self, rows: np.ndarray) -> "Examples":
        return Examples(self.cells[rows], self.extras[rows])


class Weights(NamedTuple):
    """An example's score is `cells @ weights.cells + extras @ weights.extras`."""

    cells: np.ndarray
    extras: np.ndarray


class SvmProblem(NamedTuple):
    examples: Examples
    labels: np.ndarray  # (n,) ±1
    costs: np.ndarray  # (n,)
    prior: Weights
    squared_steps: np.ndarray  # the weights apply to bytes, and the norm to features
    lowest_extras: np.ndarray


class Solution(NamedTuple):
    weights: Weights
    alphas: np.ndarray  # (n,) the dual variables
    scores: np.ndarray  # (n,)
    influences: np.ndarray  # (n,) how much each example adds to its own score
    squared_norm: float  # of w − prior
    loss: float


def solve(
    problem: SvmProblem, alphas: np.ndarray, rng: np.random.Generator, check: Callable[[], None]
) -> Solution:
    """Start from `alphas`. `check` is called between sweeps, and may raise to end the solve."""
    alphas = np.minimum(alphas, problem.costs)
    unbounded = Weights(problem.prior.cells.copy(), problem.prior.extras.copy())
    norms = _start(problem, alphas, unbounded)
    for sweep in range(_MOST_SWEEPS + 1):
        check()
        weights = Weights(unbounded.cells, np.maximum(unbounded.extras, problem.lowest_extras))
        scores = score_examples(problem.examples, weights)
        slacks = 1 - problem.labels * scores
        loss = float(problem.costs @ slacks.clip(min=0))
        moved_cells, moved_extras = weights.cells - problem.prior.cells, weights.extras - problem.prior.extras
        squared_norm = float((moved_cells**2 / problem.squared_steps).sum() + moved_extras @ moved_extras)
        if loss - alphas @ slacks <= _GAP * (loss + squared_norm / 2) or sweep == _MOST_SWEEPS:
            break
        settled = ((alphas == 0) & (slacks < -_NEAR_MARGIN)) | (
            (alphas == problem.costs) & (slacks > _NEAR_MARGIN)
        )
        order = np.concatenate([rng.permutation(np.flatnonzero(~settled)) for _ in range(_PASSES)])
        _descend(problem, order, norms, alphas, unbounded)
    shared = problem.examples.extras[:, -2] ** 2  # the bias, which other examples would make up for
    return Solution(weights, alphas, scores, alphas * (norms - shared), squared_norm, loss)


@kernel
def score_examples(examples: Examples, weights: Weights) -> np.ndarray:
    scores = np.empty(len(examples.cells))
    for i in range(len(scores)):
        score = _cell_score(examples.cells, i, weights.cells)
        for k in range(len(weights.extras)):
            score += examples.extras[i, k] * weights.extras[k]
        scores[i] = score
    return scores


@kernel
def _cell_score(cells: np.ndarray, row: int, weights: np.ndarray) -> float:
    start, even, odd = row * len(weights), splat(0), splat(0)
    for k in range(0, len(weights), 2 * LANES):
        even = even + load(cells, start + k) * load(weights, k)
        odd = odd + load(cells, start + k + LANES) * load(weights, k + LANES)
    return total(even + odd)


@kernel
def _add_example(problem: SvmProblem, row: int, amount: float, weights: Weights) -> None:
    cells, squared_steps, target = problem.examples.cells, problem.squared_steps, weights.cells
    start, factor = row * len(target), splat(amount)
    for k in range(0, len(target), LANES):
        store(target, k, load(target, k) + load(cells, start + k) * load(squared_steps, k) * factor)
    for k in range(len(weights.extras)):
        weights.extras[k] += amount * problem.examples.extras[row, k]


@kernel
def _start(problem: SvmProblem, alphas: np.ndarray, weights: Weights) -> np.ndarray:
    """Add the examples to the weights as `alphas` say, and return their squared norms."""
    cells, extras = problem.examples
    norms = np.empty(len(alphas))
    for i in range(len(alphas)):
        squares = splat(0)
        for k in range(0, cells.shape[1], LANES):
            values = load(cells, i * cells.shape[1] + k)
            squares = squares + values * values * load(problem.squared_steps, k)
        norms[i] = total(squares)
        for k in range(extras.shape[1]):
            norms[i] += extras[i, k] * extras[i, k]
        if alphas[i] > 0:
            _add_example(problem, i, alphas[i] * problem.labels[i], weights)
    return norms


@kernel
def _descend(
    problem: SvmProblem, order: np.ndarray, norms: np.ndarray, alphas: np.ndarray, weights: Weights
) -> None:
    cells, extras = problem.examples
    for i in order:
        score = _cell_score(cells, i, weights.cells)
        for k in range(len(weights.extras)):
            score += extras[i, k] * max(weights.extras[k], problem.lowest_extras[k])
        alpha = min(max(alphas[i] + (1 - problem.labels[i] * score) / norms[i], 0.0), problem.costs[i])
        if alpha != alphas[i]:
            _add_example(problem, i, (alpha - alphas[i]) * problem.labels[i], weights)
            alphas[i] = alpha
