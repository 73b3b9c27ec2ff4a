"""Training the box refiner. It learns from true boxes, moved at random, so it need not wait for proposals."""

import numpy as np

from hdpm_core.two_stage.data.views import with_dropout
from hdpm_core.two_stage.networks.losses import LOSSES, refiner_losses
from hdpm_core.two_stage.networks.refiner import Refiner
from hdpm_core.two_stage.networks.refiner_inputs import grids_of
from hdpm_core.two_stage.networks.trainer import Trainer


class RefinerTrainer(Trainer[Refiner]):
    name = "refiner"

    def step(self) -> dict[str, float]:
        rng, recipe = self._rng, self._recipe.refiner
        drawn = [self._sampler.any_object() for _ in range(recipe.batch)]
        views, truth = [view for _, view, _ in drawn], np.array([view.boxes[box] for _, view, box in drawn])
        spreads = recipe.jitter * rng.uniform(0.4, 1.5, (recipe.batch, 1))
        boxes = _jittered(truth, spreads, np.array([view.extent for view in views]), rng)
        gains = [with_dropout(gain, recipe.dropout, rng) for gain in self._gains]
        grids = grids_of(self._network.spec, [view.maps for view in views], boxes, gains)
        outputs, backward = self._network.forward(grids)

        shifts = (truth - boxes) / np.tile(boxes[:, 2:] - boxes[:, :2], 2)
        members = np.array([image.memberships[box] > 0 for image, _, box in drawn])
        losses, gradient = refiner_losses(outputs, shifts, members, recipe)
        self.optimiser.step(backward(gradient))
        return dict(zip(LOSSES, (losses / recipe.batch).tolist(), strict=True))


def _jittered(
    boxes: np.ndarray, spreads: np.ndarray, extents: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Each edge moved by a normal share of its side, within images of these widths and heights."""
    shares = (rng.standard_normal(boxes.shape) * spreads).clip(-0.35, 0.35)
    moved = (boxes + shares * np.tile(boxes[:, 2:] - boxes[:, :2], 2)).clip(0, np.tile(extents, 2))
    moved[:, 2:] = np.maximum(moved[:, 2:], moved[:, :2] + 0.25)
    return moved.astype(np.float32)
