"""Training the box refiner. It learns from true boxes, moved at random, so it need not wait for proposals."""

import numpy as np
from scipy.special import expit

from hdpm_core.two_stage.data.views import with_dropout
from hdpm_core.two_stage.networks.refiner import CLASSES, EDGES, ERRORS, forward, grids_of
from hdpm_core.two_stage.networks.trainer import Trainer

_BOXES = 32  # of a step
_JITTER = 0.12  # of an edge, as a share of the side: about as far as proposals are off
_DROPPED = 0.3
_CLOSE = 0.02  # the loss of an edge is quadratic within this, and linear beyond
_USUAL_ERROR, _LEAST_ERROR = 0.05, 0.005
_ERROR_WEIGHT, _CLASS_WEIGHT = 0.02, 0.1
_TARGETS = (0.005, 0.955)  # for the wrong class and the right one, since labels are not always right


class RefinerTrainer(Trainer):
    def step(self) -> None:
        rng, drawn = self._rng, [self._sampler.any_object() for _ in range(_BOXES)]
        views, truth = [view for _, view, _ in drawn], np.array([view.boxes[box] for _, view, box in drawn])
        spreads = _JITTER * rng.uniform(0.4, 1.5, (_BOXES, 1))
        boxes = _jittered(truth, spreads, np.array([view.extent for view in views]), rng)
        gains = [with_dropout(each, _DROPPED, rng) for each in self._gains]
        outputs, backward = forward(self.optimiser.parameters, grids_of(views, boxes, gains))

        errors = outputs[:, EDGES] - (truth - boxes) / np.tile(boxes[:, 2:] - boxes[:, :2], 2)
        expected = np.exp(outputs[:, ERRORS].clip(-10, 1)) + _LEAST_ERROR
        members = np.array([image.memberships[box] > 0 for image, _, box in drawn])
        gradient = np.empty_like(outputs)
        # As in a Laplace likelihood, an edge that cannot be known counts for less.
        gradient[:, EDGES] = (errors / _CLOSE).clip(-1, 1) * np.sqrt(_USUAL_ERROR / expected)
        gradient[:, ERRORS] = _ERROR_WEIGHT * (1 - np.abs(errors) / expected).clip(min=-5)
        gradient[:, CLASSES] = _CLASS_WEIGHT * (expit(outputs[:, CLASSES]) - np.take(_TARGETS, members))
        self.optimiser.step(backward(gradient))


def _jittered(
    boxes: np.ndarray, spreads: np.ndarray, extents: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Each edge moved by a normal share of its side, within images of these widths and heights."""
    shares = (rng.standard_normal(boxes.shape) * spreads).clip(-0.35, 0.35)
    moved = (boxes + shares * np.tile(boxes[:, 2:] - boxes[:, :2], 2)).clip(0, np.tile(extents, 2))
    moved[:, 2:] = np.maximum(moved[:, 2:], moved[:, :2] + 0.25)
    return moved.astype(np.float32)
