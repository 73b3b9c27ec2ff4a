"""The latent SVMs of `roi_model.py`. They learn from described boxes, so one takes a few milliseconds."""

from typing import NamedTuple

import numpy as np

from hdpm_core.base.monitor import check_stop
from hdpm_core.dpm.roi_model import BYTE_SPREAD, PART_SHAPE, PARTS, ROOT_LENGTH, place_parts, placed_parts
from hdpm_core.dpm.training.examples import Examples, Weights
from hdpm_core.dpm.training.svm import SvmProblem, score_examples, solve

_COST = 0.3
_STEP = 1 / (BYTE_SPREAD * ROOT_LENGTH**0.5)  # so that what a root sees has length 1
_DEFORMATION, _LEAST_DEFORMATION, _DEFORMATION_UNIT = 0.02, 0.005, 0.02
_INHERITED = 0.5  # of its parent's weights: a child is pulled towards that
_CHILD_POSITIVE_COST = 3.0  # times the cost: its few examples must be able to move it
_HARD = -1.2  # a child meets only the negatives that its parent scores above this


class Described(NamedTuple):
    """Boxes, as `roi_model.describe` gives them."""

    roots: np.ndarray
    fine: np.ndarray


class RoiNode(NamedTuple):
    weights: Weights  # the root filter, and as extras the gain of the parts' score and the bias
    parts: np.ndarray
    deformation: np.ndarray

    def examples(self, boxes: Described, rows: np.ndarray) -> Examples:
        """These boxes as this node and all its descendants see them, with the parts in place."""
        parts = place_parts(boxes.fine, rows, self.parts, self.deformation)[1]
        return Examples(boxes.roots[rows], np.column_stack([parts, np.ones_like(parts)]))

    def margins(self, examples: Examples) -> np.ndarray:
        return score_examples(examples, self.weights)


def train_root(boxes: Described, rows: np.ndarray, positive: np.ndarray, rng: np.random.Generator) -> RoiNode:
    """First with the parts at their anchors, and then where that model places them."""
    moves, alphas = np.zeros((len(rows), PARTS), int), np.zeros(len(rows))
    prior = np.append(np.full(PARTS, _DEFORMATION / _DEFORMATION_UNIT), -1).astype(np.float32)
    lowest = np.append(np.full(PARTS, _LEAST_DEFORMATION / _DEFORMATION_UNIT), -np.inf)
    for latent in (False, True):
        under, squared = placed_parts(boxes.fine, rows, moves)
        extras = np.column_stack([-_DEFORMATION_UNIT * squared, np.ones(len(rows), np.float32)])
        examples = Examples(np.hstack([boxes.roots[rows], under]), extras)
        start = Weights(np.zeros(examples.cells.shape[1], np.float32), prior)
        weights, alphas = _solve(examples, positive, np.full(len(rows), _COST), start, lowest, alphas, rng)
        parts = weights.cells[ROOT_LENGTH:].reshape(PART_SHAPE)
        deformation = _DEFORMATION_UNIT * weights.extras[:PARTS]
        if not latent:
            moves = place_parts(boxes.fine, rows, parts, deformation)[0]
    return RoiNode(
        Weights(weights.cells[:ROOT_LENGTH], np.array([1, weights.extras[-1]], np.float32)),
        parts,
        deformation,
    )


def train_child(
    parent: RoiNode,
    examples: Examples,
    positives: np.ndarray,
    negatives: np.ndarray,
    rng: np.random.Generator,
) -> RoiNode:
    """`positives` and `negatives` are masks of the examples."""
    rows = np.flatnonzero(positives | (negatives & (parent.margins(examples) > _HARD)))
    prior = Weights(_INHERITED * parent.weights.cells, _INHERITED * parent.weights.extras)
    prior.extras[-1] -= 1 - _INHERITED  # what the parent calls background stays background
    costs = _COST * np.where(positives[rows], _CHILD_POSITIVE_COST, 1)
    lowest = np.array([0, -np.inf])
    weights, _ = _solve(examples.take(rows), positives[rows], costs, prior, lowest, np.zeros(len(rows)), rng)
    return parent._replace(weights=weights)


def _solve(
    examples: Examples,
    positive: np.ndarray,
    costs: np.ndarray,
    prior: Weights,
    lowest_extras: np.ndarray,
    alphas: np.ndarray,
    rng: np.random.Generator,
) -> tuple[Weights, np.ndarray]:
    steps = np.full(len(prior.cells), _STEP**2, np.float32)
    problem = SvmProblem(
        examples, np.where(positive, 1.0, -1.0), costs, prior, steps, lowest_extras.astype(np.float32)
    )
    solution = solve(problem, alphas, rng, check_stop)
    return solution.weights, solution.alphas
