"""Training the proposal network on random crops of the cached maps, with objects pasted in from other images.

A cell belongs to the box whose centre it is nearest, relative to that box's size, with small boxes preferred.
Its class logit has a quality focal loss, and its edges an L1 loss that counts for more where it is sure.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hdpm_core.base.kernels import kernel
from hdpm_core.ops.roi_align import fill_grids
from hdpm_core.two_stage.data.views import IGNORE, LabelledViews, View, with_dropout
from hdpm_core.two_stage.networks.proposal_network import BOX_OUTPUTS, LEAST_ERROR, forward
from hdpm_core.two_stage.networks.trainer import Trainer

_CROPS, _CROP_SIDE = 4, 16  # of a step; tokens
_ON_OBJECTS = 0.6  # the share of crops that are placed on an object
_PASTED = 0.8  # the share of crops that get an object from another image
_PASTED_MARGIN = 1.5  # cells around it
_DROPPED = 0.3
_ZOOM = 0.3  # the most, as a logarithm, by which half of the crops are resampled
_PLAIN_END = 0.15  # of the steps, since resampled and pasted maps are not quite like real ones
_CENTRE_SPREAD = 0.5  # of a box's half side: a cell's weight falls off as a Gaussian
_SIZE_BALANCE = 0.6  # at 1, all objects would weigh the same, however many cells they have
_BOX_WEIGHT = 3.0
_BACKGROUND, _IGNORED = -1, -2


class _Crop(NamedTuple):
    image: LabelledViews
    view: View
    corner: np.ndarray  # in the view's cells
    zoom: np.ndarray  # the view's cells to one of the crop's, across and down

    @property
    def boxes(self) -> np.ndarray:
        return (
            ((self.view.boxes.reshape(-1, 2, 2) - self.corner) / self.zoom).reshape(-1, 4).astype(np.float32)
        )

    @property
    def extent(self) -> np.ndarray:
        """The whole tokens of the crop that the view covers, across and down."""
        return np.minimum((self.view.extent - self.corner) / self.zoom / 2 + 1e-3, _CROP_SIDE).astype(int)


class ProposalTrainer(Trainer):
    def step(self) -> None:
        tokens, cells = (
            np.zeros((_CROPS, side, side, len(gains)), np.float32)
            for side, gains in zip((_CROP_SIDE, 2 * _CROP_SIDE), self._gains, strict=True)
        )
        layers = [self._compose(maps) for maps in zip(tokens, cells, strict=True)]
        outputs, backward = forward(self.optimiser.parameters, tokens, cells)
        gradient = np.zeros_like(outputs)
        for own, slopes, own_layers in zip(outputs, gradient, layers, strict=True):
            for crop, shown in own_layers:
                image, boxes = crop.image, crop.boxes
                owners, priors = assign(boxes, image.classes, *shown.shape)
                owners[~shown] = _IGNORED
                loss_gradient(own, owners, priors, boxes, image.memberships, image.complete, slopes)
        self.optimiser.step(backward(gradient))

    @property
    def _augments(self) -> bool:
        return self.optimiser.taken < (1 - _PLAIN_END) * self.optimiser.steps

    def _compose(self, maps: Sequence[np.ndarray]) -> list[tuple[_Crop, np.ndarray]]:
        """Fill one crop of both maps. Returns what it is made of, each with a mask of its cells."""
        rng = self._rng
        gains = [with_dropout(each, _DROPPED, rng) for each in self._gains]
        if rng.random() < _ON_OBJECTS:
            crop = self._around(*self._sampler.any_object())
        else:
            image, view = self._sampler.any_view()
            crop = self._at(image, view, rng.random(2) * view.extent)
        shown = _paint(crop, np.zeros(2, int), crop.extent, gains, maps)
        if not (self._augments and rng.random() < _PASTED):
            return [(crop, shown)]
        image, view, box = self._sampler.any_object()
        pasted = self._around(image, view, box)
        frame = np.rint((pasted.boxes[box] + _PASTED_MARGIN * np.array([-1, -1, 1, 1])) / 2).reshape(2, 2)
        start, stop = frame.clip(0, pasted.extent).astype(int)
        covered = _paint(pasted, start, stop, gains, maps)
        return [(crop, shown & ~covered), (pasted, covered)]

    def _around(self, image: LabelledViews, view: View, box: int) -> _Crop:
        centre = (view.boxes[box, :2] + view.boxes[box, 2:]) / 2
        return self._at(image, view, centre + self._rng.uniform(-0.8, 0.8, 2) * _CROP_SIDE)

    def _at(self, image: LabelledViews, view: View, centre: np.ndarray) -> _Crop:
        rng, zoom = self._rng, np.ones(2)
        if rng.random() < 0.5 and self._augments:
            zoom = np.exp(rng.uniform(-_ZOOM, _ZOOM) + rng.uniform(-_ZOOM, _ZOOM, 2) / 3)
        sides = 2 * _CROP_SIDE * zoom
        corner = np.minimum(centre - sides / 2, view.extent - sides).clip(min=0)
        return _Crop(image, view, 2 * np.rint(corner / 2), zoom)


def _paint(
    crop: _Crop, start: np.ndarray, stop: np.ndarray, gains: Sequence[np.ndarray], maps: Sequence[np.ndarray]
) -> np.ndarray:
    """The crop's tokens from `start` to `stop` (x, y), into both maps. Returns a mask of their cells."""
    mask = np.zeros(maps[1].shape[:2], bool)
    if (stop <= start).any():
        return mask
    frame = (crop.corner + 2 * crop.zoom * np.array([start, stop])).reshape(1, 4).astype(np.float32)
    for source, out, own_gains, fineness in zip(crop.view.maps, maps, gains, (1, 2), strict=False):
        region = np.s_[fineness * start[1] : fineness * stop[1], fineness * start[0] : fineness * stop[0]]
        # It is filled in place where it can be, as a whole crop usually can.
        piece = np.ascontiguousarray(out[region])
        fill_grids(source, frame * np.float32(fineness / 2), own_gains, piece[None])
        out[region] = piece
    mask[region] = True
    return mask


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
