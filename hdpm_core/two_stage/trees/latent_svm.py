"""The latent SVMs of `roi_model.py`. They learn from described boxes, so one takes a few milliseconds.

Each is trained on all examples, and once without each fold. A fold's model starts from that first solution,
with the costs of its own examples at zero, so cross-validation adds little.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hdpm_core.base.monitor import check_stop
from hdpm_core.solvers.svm import Examples, Solution, SvmProblem, Weights, score_examples, solve
from hdpm_core.two_stage.trees.roi_dpm import (
    BYTE_SPREAD,
    PART_SHAPE,
    PARTS,
    ROOT_LENGTH,
    place_parts,
    placed_parts,
)

_COST = 0.3
_STEP = 1 / (BYTE_SPREAD * ROOT_LENGTH**0.5)  # so that what a root sees has length 1
_DEFORMATION, _LEAST_DEFORMATION, _DEFORMATION_UNIT = 0.02, 0.005, 0.02
_INHERITED = 0.5  # of its parent's weights: a child is pulled towards that
_CHILD_POSITIVE_COST = 2.0  # times the cost: its few examples must be able to move it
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


def train_roots(
    boxes: Described, rows: np.ndarray, positive: np.ndarray, seen: np.ndarray, rng: np.random.Generator
) -> list[RoiNode]:
    """One for each row of the mask `seen` (models, rows), of which the first has every example.

    The parts are first trained at their anchors, and then where that model places them.
    """
    prior = Weights(
        np.zeros(ROOT_LENGTH + np.prod(PART_SHAPE), np.float32),
        np.append(np.full(PARTS, _DEFORMATION / _DEFORMATION_UNIT), -1).astype(np.float32),
    )
    lowest = np.append(np.full(PARTS, _LEAST_DEFORMATION / _DEFORMATION_UNIT), -np.inf)

    def placed(moves: np.ndarray) -> Examples:
        under, squared = placed_parts(boxes.fine, rows, moves)
        extras = np.column_stack([-_DEFORMATION_UNIT * squared, np.ones(len(rows), np.float32)])
        return Examples(np.hstack([boxes.roots[rows], under]), extras)

    def node(weights: Weights) -> RoiNode:
        return RoiNode(
            Weights(weights.cells[:ROOT_LENGTH], np.array([1, weights.extras[-1]], np.float32)),
            weights.cells[ROOT_LENGTH:].reshape(PART_SHAPE),
            _DEFORMATION_UNIT * weights.extras[:PARTS],
        )

    anchored = placed(np.zeros((len(rows), PARTS), int))
    first = _solve(anchored, positive, _COST * seen[0], prior, lowest, np.zeros(len(rows)), rng)
    examples = placed(place_parts(boxes.fine, rows, *node(first.weights)[1:])[0])
    return [
        node(_solve(examples, positive, _COST * own, prior, lowest, first.alphas, rng).weights)
        for own in seen
    ]


def train_children(
    parents: Sequence[RoiNode],
    examples: Sequence[Examples],
    positives: np.ndarray,
    negatives: np.ndarray,
    seen: np.ndarray,
    rng: np.random.Generator,
) -> list[RoiNode]:
    """One of each of `train_roots`' models or their descendants, with its view of the same `examples`.

    `positives` and `negatives` are masks of those.
    """
    rows = np.flatnonzero(positives | (negatives & (parents[0].margins(examples[0]) > _HARD)))
    cells, costs = examples[0].cells[rows], _COST * np.where(positives[rows], _CHILD_POSITIVE_COST, 1)
    alphas, lowest = np.zeros(len(rows)), np.array([0, -np.inf])
    children: list[RoiNode] = []
    for parent, (_, extras), own in zip(parents, examples, seen[:, rows], strict=True):
        prior = Weights(_INHERITED * parent.weights.cells, _INHERITED * parent.weights.extras)
        prior.extras[-1] -= 1 - _INHERITED  # what the parent calls background stays background
        solution = _solve(
            Examples(cells, extras[rows]), positives[rows], costs * own, prior, lowest, alphas, rng
        )
        alphas = alphas if children else solution.alphas
        children.append(parent._replace(weights=solution.weights))
    return children


def _solve(
    examples: Examples,
    positive: np.ndarray,
    costs: np.ndarray,
    prior: Weights,
    lowest_extras: np.ndarray,
    alphas: np.ndarray,
    rng: np.random.Generator,
) -> Solution:
    steps = np.full(len(prior.cells), _STEP**2, np.float32)
    problem = SvmProblem(
        examples, np.where(positive, 1.0, -1.0), costs, prior, steps, lowest_extras.astype(np.float32)
    )
    return solve(problem, alphas, rng, check_stop)
