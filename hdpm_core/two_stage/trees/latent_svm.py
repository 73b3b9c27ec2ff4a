"""The latent SVMs of `roi_dpm.py`. They learn from described boxes, so one takes a few milliseconds.

Each is trained on all examples, and once without each fold. A fold's model starts from that first solution,
with the costs of its own examples at zero, so cross-validation adds little.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hdpm_core.base.monitor import check_stop
from hdpm_core.solvers.svm import Examples, Solution, SvmProblem, Weights, score_examples, solve
from hdpm_core.two_stage.architecture import DpmSpec
from hdpm_core.two_stage.recipe import TreeRecipe
from hdpm_core.two_stage.trees.roi_dpm import (
    BYTE_SPREAD,
    PARTS,
    part_shape,
    place_parts,
    placed_parts,
    root_length,
)

_DEFORMATION, _LEAST_DEFORMATION, _DEFORMATION_UNIT = 0.02, 0.005, 0.02


class Described(NamedTuple):
    """Boxes, as `roi_dpm.describe` gives them."""

    roots: np.ndarray
    fine: np.ndarray


class RoiNode(NamedTuple):
    weights: Weights  # the root filter, and as extras the gain of the parts' score and the bias
    parts: np.ndarray
    deformation: np.ndarray
    spec: DpmSpec

    def examples(self, boxes: Described, rows: np.ndarray) -> Examples:
        """These boxes as this node and all its descendants see them, with the parts in place."""
        parts = place_parts(self.spec, boxes.fine, rows, self.parts, self.deformation)[1]
        return Examples(boxes.roots[rows], np.column_stack([parts, np.ones_like(parts)]))

    def margins(self, examples: Examples) -> np.ndarray:
        return score_examples(examples, self.weights)


def train_roots(
    spec: DpmSpec,
    recipe: TreeRecipe,
    boxes: Described,
    rows: np.ndarray,
    positive: np.ndarray,
    seen: np.ndarray,
    rng: np.random.Generator,
) -> list[RoiNode]:
    """One for each row of the mask `seen` (models, rows), of which the first has every example.

    The parts are first trained at their anchors, and then where that model places them.
    """
    length = root_length(spec)
    prior = Weights(
        np.zeros(length + np.prod(part_shape(spec)), np.float32),
        np.append(np.full(PARTS, _DEFORMATION / _DEFORMATION_UNIT), -1).astype(np.float32),
    )
    lowest = np.append(np.full(PARTS, _LEAST_DEFORMATION / _DEFORMATION_UNIT), -np.inf)

    def placed(moves: np.ndarray) -> Examples:
        under, squared = placed_parts(spec, boxes.fine, rows, moves)
        extras = np.column_stack([-_DEFORMATION_UNIT * squared, np.ones(len(rows), np.float32)])
        return Examples(np.hstack([boxes.roots[rows], under]), extras)

    def node(weights: Weights) -> RoiNode:
        return RoiNode(
            Weights(weights.cells[:length], np.array([1, weights.extras[-1]], np.float32)),
            weights.cells[length:].reshape(part_shape(spec)),
            _DEFORMATION_UNIT * weights.extras[:PARTS],
            spec,
        )

    anchored = placed(np.zeros((len(rows), PARTS), int))
    first = _solve(spec, anchored, positive, recipe.cost * seen[0], prior, lowest, np.zeros(len(rows)), rng)
    examples = placed(place_parts(spec, boxes.fine, rows, *node(first.weights)[1:3])[0])
    return [
        node(_solve(spec, examples, positive, recipe.cost * mask, prior, lowest, first.alphas, rng).weights)
        for mask in seen
    ]


def train_children(
    recipe: TreeRecipe,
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
    rows = np.flatnonzero(positives | (negatives & (parents[0].margins(examples[0]) > recipe.hard_margin)))
    cells, costs = (
        examples[0].cells[rows],
        recipe.cost * np.where(positives[rows], recipe.child_positive_cost, 1),
    )
    alphas, lowest = np.zeros(len(rows)), np.array([0, -np.inf])
    children: list[RoiNode] = []
    for parent, (_, extras), mask in zip(parents, examples, seen[:, rows], strict=True):
        prior = Weights(recipe.inherited * parent.weights.cells, recipe.inherited * parent.weights.extras)
        prior.extras[-1] -= 1 - recipe.inherited  # what the parent calls background stays background
        solution = _solve(
            parent.spec,
            Examples(cells, extras[rows]),
            positives[rows],
            costs * mask,
            prior,
            lowest,
            alphas,
            rng,
        )
        alphas = alphas if children else solution.alphas
        children.append(parent._replace(weights=solution.weights))
    return children


def _solve(
    spec: DpmSpec,
    examples: Examples,
    positive: np.ndarray,
    costs: np.ndarray,
    prior: Weights,
    lowest_extras: np.ndarray,
    alphas: np.ndarray,
    rng: np.random.Generator,
) -> Solution:
    step = 1 / (BYTE_SPREAD * root_length(spec) ** 0.5)  # so that what a root sees has length 1
    steps = np.full(len(prior.cells), step**2, np.float32)
    problem = SvmProblem(
        examples, np.where(positive, 1.0, -1.0), costs, prior, steps, lowest_extras.astype(np.float32)
    )
    return solve(problem, alphas, rng, check_stop)
