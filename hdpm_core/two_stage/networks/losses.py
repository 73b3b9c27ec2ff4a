"""What the box head's networks minimise. Each has three named losses, and the gradient of their sum.

class        a quality focal loss for the proposals, and cross-entropy for the refiner
box          a smoothed L1 loss on each edge, which counts for less where the network expects to miss it
uncertainty  the Laplace likelihood of each edge's error, by which the network learns what to expect

Some weights and targets are computed from the outputs, but pass no gradient. They come from `detached`, which
in training is the outputs themselves. A test holds it still, and checks each gradient against its losses.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, huber

from hdpm_core.base.kernels import kernel
from hdpm_core.data.targets import IGNORE
from hdpm_core.two_stage.architecture import ProposalSpec
from hdpm_core.two_stage.data.views import LabelledViews
from hdpm_core.two_stage.networks.proposal_network import BOX_OUTPUTS
from hdpm_core.two_stage.networks.refiner import CLASSES, EDGES, ERRORS
from hdpm_core.two_stage.recipe import ProposalRecipe, RefinerRecipe

LOSSES = ("class", "box", "uncertainty")
BACKGROUND, IGNORED = -1, -2  # in place of a cell's box
_MOST_SURPRISE = 6.0  # an error beyond so many times the expected one pulls no harder


class DenseTargets(NamedTuple):
    """What the cells of one crop should give."""

    owners: np.ndarray  # (rows, columns) the index of each cell's box, or BACKGROUND or IGNORED
    centreness: np.ndarray  # (rows, columns) 0 to 1, within that box
    boxes: np.ndarray  # (n, 4) in the crop's cells
    memberships: np.ndarray  # with `complete`, as in `LabelledViews`
    complete: np.ndarray


def assign(
    image: LabelledViews,
    boxes: np.ndarray,
    shown: np.ndarray,
    recipe: ProposalRecipe,
    classes: np.ndarray | None = None,
) -> DenseTargets:
    """A cell belongs to the box whose centre it is nearest, relative to the box's size. Small boxes go first.

    `shown` (rows, columns) is a mask of the cells that show this image. `classes` replace the image's.
    """
    classes = image.classes if classes is None else classes
    owners, centreness = _assign(boxes, classes, shown.shape[0], shown.shape[1], recipe.centre_spread)
    owners[~shown] = IGNORED
    return DenseTargets(owners, centreness, boxes, image.memberships, image.complete)


def proposal_losses(
    outputs: np.ndarray,
    targets: DenseTargets,
    spec: ProposalSpec,
    recipe: ProposalRecipe,
    gradient: np.ndarray,
    detached: np.ndarray | None = None,
) -> np.ndarray:
    """The LOSSES, summed over one crop's outputs (rows, columns, 8 + classes). It writes their `gradient`."""
    weights = float(recipe.size_balance), float(recipe.box_weight), float(recipe.uncertainty_weight)
    detached = outputs if detached is None else detached
    return _dense_losses(outputs, detached, targets, weights, float(spec.least_error), gradient)


def refiner_losses(
    outputs: np.ndarray,
    shifts: np.ndarray,
    members: np.ndarray,
    recipe: RefinerRecipe,
    detached: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """The LOSSES, summed over outputs (n, 8 + classes), and their gradient.

    `shifts` (n, 4) would bring the edges to the truth, and `members` (n, classes) marks each box's classes.
    """
    detached = outputs if detached is None else detached
    errors, sizes = outputs[:, EDGES] - shifts, np.abs(detached[:, EDGES] - shifts)
    expected = np.exp(detached[:, ERRORS].clip(-10, 1)) + recipe.least_error
    certainty, logits = np.sqrt(recipe.usual_error / expected), outputs[:, CLASSES]
    targets = np.take(recipe.class_targets, members)
    surprises = _laplace(
        outputs[:, ERRORS].clip(-10, 1), np.minimum(sizes, _MOST_SURPRISE * expected), recipe.least_error
    )
    losses = [
        recipe.class_weight * _divergence(logits, targets).sum(),
        (certainty * huber(recipe.huber, errors)).sum() / recipe.huber,
        recipe.uncertainty_weight * surprises.sum(),
    ]
    gradient = np.empty_like(outputs)
    gradient[:, CLASSES] = recipe.class_weight * (expit(logits) - targets)
    gradient[:, EDGES] = (errors / recipe.huber).clip(-1, 1) * certainty
    gradient[:, ERRORS] = recipe.uncertainty_weight * (1 - sizes / expected).clip(min=1 - _MOST_SURPRISE)
    return np.array(losses), gradient


@kernel
def _divergence(logit: Any, target: Any) -> Any:
    """The cross-entropy less the target's own entropy, so that it is 0 at best, for soft targets too."""
    entropy = -target * np.log(target + 1e-12) - (1 - target) * np.log(1 - target + 1e-12)
    return np.logaddexp(0.0, logit) - target * logit - entropy


@kernel
def _laplace(log_scale: Any, error: Any, least: float) -> Any:
    """Minus the log likelihood of an error, up to a constant, softened below a `least` scale.

    Its slope in `log_scale` is 1 − error / (scale + least).
    """
    return log_scale - math.log(least) + error / least * np.log1p(least * np.exp(-log_scale))


@kernel
def _half_sides(box: np.ndarray) -> tuple[float, float]:
    """At least a cell, so that even the smallest box has cells of its own."""
    return max((box[2] - box[0]) / 2, 1.0), max((box[3] - box[1]) / 2, 1.0)


@kernel
def _assign(
    boxes: np.ndarray, classes: np.ndarray, rows: int, columns: int, spread: float
) -> tuple[np.ndarray, np.ndarray]:
    owners = np.full((rows, columns), BACKGROUND)
    centreness, strongest = np.zeros((rows, columns)), np.zeros((rows, columns))
    for index in range(len(boxes)):
        x, y = (boxes[index, 0] + boxes[index, 2]) / 2 - 0.5, (boxes[index, 1] + boxes[index, 3]) / 2 - 0.5
        across, down = _half_sides(boxes[index])
        for row in range(max(0, math.ceil(y - down)), min(rows, math.floor(y + down) + 1)):
            for column in range(max(0, math.ceil(x - across)), min(columns, math.floor(x + across) + 1)):
                distance = ((column - x) / across) ** 2 + ((row - y) / down) ** 2
                central = math.exp(-distance / (2 * spread**2))
                strength = 1e-9 if classes[index] == IGNORE else central / math.sqrt(across * down)
                if strength > strongest[row, column]:
                    owners[row, column] = IGNORED if classes[index] == IGNORE else index
                    centreness[row, column], strongest[row, column] = central, strength
    return owners, centreness


@kernel
def _dense_losses(
    outputs: np.ndarray,
    detached: np.ndarray,
    targets: DenseTargets,
    weights: tuple[float, float, float],
    least_error: float,
    gradient: np.ndarray,
) -> np.ndarray:
    owners, centreness, boxes, memberships, complete = targets
    size_balance, box_weight, uncertainty_weight = weights
    losses, truth = np.zeros(len(LOSSES)), np.empty(4)
    for row in range(owners.shape[0]):
        for column in range(owners.shape[1]):
            owner, central = owners[row, column], centreness[row, column]
            if owner == IGNORED:
                continue
            cell, still, slopes = outputs[row, column], detached[row, column], gradient[row, column]
            quality, weight = 0.0, 1.0
            if owner != BACKGROUND:
                box = boxes[owner]
                across, down = _half_sides(box)
                weight = (4 / (across * down)) ** size_balance
                truth[0], truth[1] = column + 0.5 - box[0], row + 0.5 - box[1]
                truth[2], truth[3] = box[2] - column - 0.5, box[3] - row - 0.5
                quality = max(_iou(still, truth), 0.1) * min(1.0, 2 * central)
                for edge in range(4):
                    side, target = max(truth[edge % 2] + truth[edge % 2 + 2], 1.0), max(truth[edge] + 1, 0.2)
                    # As shares of the side, to first order.
                    error = (cell[edge] - math.log(target)) * target / side
                    size = math.sqrt(error**2 + 1e-4)
                    seen = math.sqrt(((still[edge] - math.log(target)) * target / side) ** 2 + 1e-4)
                    expected = math.exp(min(still[4 + edge], 3.0)) + least_error
                    on_box, on_error = (
                        box_weight * (weight * central),
                        uncertainty_weight * (weight * central),
                    )
                    losses[1] += on_box * size * math.sqrt(0.1 / expected)
                    slopes[edge] = on_box * error / size * target / side * math.sqrt(0.1 / expected)
                    capped = min(seen, _MOST_SURPRISE * expected)
                    losses[2] += on_error * _laplace(min(cell[4 + edge], 3.0), capped, least_error)
                    slopes[4 + edge] = on_error * max(1 - seen / expected, 1 - _MOST_SURPRISE)
            for index in range(len(complete)):
                logit = cell[BOX_OUTPUTS + index]
                target = quality * memberships[owner, index] if owner >= 0 else 0.0
                if target > 0 or (still[BOX_OUTPUTS + index] > -9 and (complete[index] or owner >= 0)):
                    miss = 1 / (1 + math.exp(-still[BOX_OUTPUTS + index])) - target
                    misfit = (
                        _divergence(logit, target) if target else math.log(1 + math.exp(logit))
                    )  # quicker
                    losses[0] += weight * misfit * (abs(miss) + 0.02)
                    slopes[BOX_OUTPUTS + index] = weight * miss * (abs(miss) + 0.02)
    return losses


@kernel
def _iou(cell: np.ndarray, truth: np.ndarray) -> float:
    """Of a cell's box, with the one at these four distances from it."""
    shared = area = 1.0
    for axis in range(2):
        overlap = length = 0.0
        for edge in (axis, axis + 2):
            distance = math.exp(min(cell[edge], 8.0)) - 1
            overlap, length = overlap + min(distance, truth[edge]), length + distance
        shared, area = shared * max(overlap, 0.0), area * max(length, 0.0)
    return shared / (area + (truth[0] + truth[2]) * (truth[1] + truth[3]) - shared + 1e-6)
