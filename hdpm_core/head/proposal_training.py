"""Training the proposal network on random crops of the cached maps.

A cell belongs to the box whose centre it is nearest, relative to that box's size, with small boxes preferred.
Its class logit has a quality focal loss, and its edges an L1 loss that counts for more where it is sure.
"""

import math
from collections.abc import Sequence

import numpy as np

from hdpm_core.base.kernels import kernel
from hdpm_core.head.optimiser import Optimiser
from hdpm_core.head.proposal_network import BOX_OUTPUTS, LEAST_ERROR, forward, new_proposal_network
from hdpm_core.head.views import IGNORE, LabelledViews, ObjectSampler, with_dropout
from hdpm_core.ops.roi_align import fill_grids

_CROPS, _CROP_SIDE = 4, 16  # of a step; tokens
_ON_OBJECTS = 0.6  # the share of crops that are placed on an object
_DROPPED = 0.2
_ZOOM = 0.3  # the most, as a logarithm, by which half of the crops are resampled
_UNZOOMED_END = 0.15  # of the steps, since resampled maps are a little smoother than real ones
_CENTRE_SPREAD = 0.5  # of a box's half side: a cell's weight falls off as a Gaussian
_SIZE_BALANCE = 0.6  # at 1, all objects would weigh the same, however many cells they have
_BOX_WEIGHT = 3.0
_BACKGROUND, _IGNORED = -1, -2


class ProposalTrainer:
    def __init__(
        self, images: Sequence[LabelledViews], gains: Sequence[np.ndarray], steps: int, seed: Sequence[int]
    ) -> None:
        """`gains` turn the bytes of tokens and of cells into features."""
        self._rng, self._gains = np.random.default_rng(seed), gains
        self._sampler = ObjectSampler(images, self._rng)
        self.optimiser = Optimiser(new_proposal_network(len(images[0].complete), self._rng), steps)

    def step(self) -> None:
        tokens, cells = (
            np.zeros((_CROPS, side, side, len(gains)), np.float32)
            for side, gains in zip((_CROP_SIDE, 2 * _CROP_SIDE), self._gains, strict=True)
        )
        crops = [self._crop(tokens[index : index + 1], cells[index : index + 1]) for index in range(_CROPS)]
        outputs, backward = forward(self.optimiser.parameters, tokens, cells)
        gradient = np.zeros_like(outputs)
        for own, slopes, (image, boxes, (columns, rows)) in zip(outputs, gradient, crops, strict=True):
            owners, priors = assign(boxes, image.classes, rows, columns)
            loss_gradient(own, owners, priors, boxes, image.memberships, image.complete, slopes)
        self.optimiser.step(backward(gradient))

    def _crop(self, tokens: np.ndarray, cells: np.ndarray) -> tuple[LabelledViews, np.ndarray, np.ndarray]:
        """Fill both. Returns the image, its boxes in the crop's cells, and how many of those it covers."""
        rng, side = self._rng, 2 * _CROP_SIDE
        if rng.random() < _ON_OBJECTS:
            image, view, box = self._sampler.any_object()
            centre = (box[:2] + box[2:]) / 2 + rng.uniform(-0.4, 0.4, 2) * side
        else:
            image, view = self._sampler.any_view()
            centre = rng.random(2) * view.extent
        zoom = np.ones(2)
        if rng.random() < 0.5 and self.optimiser.taken < (1 - _UNZOOMED_END) * self.optimiser.steps:
            zoom = np.exp(rng.uniform(-_ZOOM, _ZOOM) + rng.uniform(-_ZOOM, _ZOOM, 2) / 3)
        corner = 2 * np.rint((centre - side * zoom / 2).clip(0, (view.extent - side * zoom).clip(min=0)) / 2)
        frame = np.array([[*corner, *(corner + side * zoom)]], np.float32)
        covered = np.minimum((view.extent - corner) / zoom, side).astype(int)
        for source, out, gains, size in zip(view.maps, (tokens, cells), self._gains, (2, 1), strict=True):
            fill_grids(source, frame / size, with_dropout(gains, _DROPPED, rng), out)
            columns, rows = -(-covered // size)
            out[0, rows:] = out[0, :, columns:] = 0
        return image, ((view.boxes - np.tile(corner, 2)) / np.tile(zoom, 2)).astype(np.float32), covered


@kernel
def _half_sides(box: np.ndarray) -> tuple[float, float]:
    """At least a cell, so that even the smallest box has cells of its own."""
    return max((box[2] - box[0]) / 2, 1.0), max((box[3] - box[1]) / 2, 1.0)


@kernel
def assign(boxes: np.ndarray, classes: np.ndarray, rows: int, columns: int) -> tuple[np.ndarray, np.ndarray]:
    """For each cell, the index of its box (negative if it has none), and how central it is there: 0 to 1."""
    owners = np.full((rows, columns), _BACKGROUND)
    priors, claims = np.zeros((rows, columns)), np.zeros((rows, columns))
    for index in range(len(boxes)):
        x, y = (boxes[index, 0] + boxes[index, 2]) / 2 - 0.5, (boxes[index, 1] + boxes[index, 3]) / 2 - 0.5
        across, down = _half_sides(boxes[index])
        for row in range(max(0, math.ceil(y - down)), min(rows, math.floor(y + down) + 1)):
            for column in range(max(0, math.ceil(x - across)), min(columns, math.floor(x + across) + 1)):
                distance = ((column - x) / across) ** 2 + ((row - y) / down) ** 2
                prior = math.exp(-distance / (2 * _CENTRE_SPREAD**2))
                claim = 1e-9 if classes[index] == IGNORE else prior / math.sqrt(across * down)
                if claim > claims[row, column]:
                    owners[row, column] = _IGNORED if classes[index] == IGNORE else index
                    priors[row, column], claims[row, column] = prior, claim
    return owners, priors


@kernel
def loss_gradient(
    outputs: np.ndarray,
    owners: np.ndarray,
    priors: np.ndarray,
    boxes: np.ndarray,
    memberships: np.ndarray,
    complete: np.ndarray,
    gradient: np.ndarray,
) -> None:
    """Write the gradient at one crop's outputs."""
    truth = np.empty(4)
    for row in range(owners.shape[0]):
        for column in range(owners.shape[1]):
            owner, prior = owners[row, column], priors[row, column]
            if owner == _IGNORED:
                continue
            own, slopes, quality, weight = outputs[row, column], gradient[row, column], 0.0, 1.0
            if owner != _BACKGROUND:
                box = boxes[owner]
                across, down = _half_sides(box)
                weight = (4 / (across * down)) ** _SIZE_BALANCE
                truth[0], truth[1] = column + 0.5 - box[0], row + 0.5 - box[1]
                truth[2], truth[3] = box[2] - column - 0.5, box[3] - row - 0.5
                quality = max(_edge_gradient(own, truth, weight * prior, slopes), 0.1) * min(1.0, 2 * prior)
            for index in range(len(complete)):
                logit = own[BOX_OUTPUTS + index]
                target = quality * memberships[owner, index] if owner >= 0 else 0.0
                if target > 0 or (logit > -9 and (complete[index] or owner >= 0)):
                    error = 1 / (1 + math.exp(-logit)) - target
                    slopes[BOX_OUTPUTS + index] = weight * error * (abs(error) + 0.02)


@kernel
def _edge_gradient(own: np.ndarray, truth: np.ndarray, weight: float, slopes: np.ndarray) -> float:
    """Of one cell's four distances and their expected errors. Returns the IoU of its box."""
    shared = area = 1.0
    for axis in range(2):
        side = max(truth[axis] + truth[axis + 2], 1.0)
        overlap = length = 0.0
        for edge in (axis, axis + 2):
            target = max(truth[edge] + 1, 0.2)
            error = (own[edge] - math.log(target)) * target / side  # as a share of the side, to first order
            size, expected = math.sqrt(error**2 + 1e-4), math.exp(min(own[4 + edge], 3.0)) + LEAST_ERROR
            slopes[edge] = _BOX_WEIGHT * weight * error / size * target / side * math.sqrt(0.1 / expected)
            slopes[4 + edge] = 0.1 * weight * max(1 - size / expected, -5.0)
            distance = math.exp(min(own[edge], 8.0)) - 1
            overlap, length = overlap + min(distance, truth[edge]), length + distance
        shared, area = shared * max(overlap, 0.0), area * max(length, 0.0)
    return shared / (area + (truth[0] + truth[2]) * (truth[1] + truth[3]) - shared + 1e-6)
