"""Training the box refiner. It learns from true boxes, moved at random, so it need not wait for proposals."""

from collections.abc import Sequence

import numpy as np

from hdpm_core.backbones.backbone import FeatureMaps
from hdpm_core.two_stage.data.views import with_dropout
from hdpm_core.two_stage.networks.blocks import Gradients
from hdpm_core.two_stage.networks.losses import LOSSES, refiner_losses
from hdpm_core.two_stage.networks.refiner import Refiner
from hdpm_core.two_stage.networks.refiner_inputs import grids_of
from hdpm_core.two_stage.networks.trainer import Trainer
from hdpm_core.two_stage.recipe import RefinerRecipe


class RefinerTrainer(Trainer[Refiner]):
    name = "refiner"

    def step(self) -> dict[str, float]:
        rng, recipe = self._rng, self._recipe.refiner
        drawn = [self._sampler.any_object(rng) for _ in range(recipe.batch)]
        views, truth = [view.maps for _, view, _ in drawn], np.array([view.boxes[n] for _, view, n in drawn])
        members = np.array([image.memberships[box] > 0 for image, _, box in drawn])
        gains = [with_dropout(gain, recipe.dropout, rng) for gain in self._gains]
        _, losses, gradients = refiner_gradients(self._network, recipe, views, truth, members, gains, rng)
        self.optimiser.step(gradients.parameters)
        return dict(zip(LOSSES, losses.tolist(), strict=True))


def refiner_gradients(
    refiner: Refiner,
    recipe: RefinerRecipe,
    views: Sequence[FeatureMaps],
    truth: np.ndarray,
    members: np.ndarray,
    gains: Sequence[np.ndarray],
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray, Gradients]:
    """For a true box in each view: where it was moved to, the mean LOSSES, and the gradients of their sum."""
    spreads = recipe.jitter * rng.uniform(0.4, 1.5, (len(truth), 1))
    boxes = _jittered(truth, spreads, np.array([view.cells.shape[1::-1] for view in views]), rng)
    outputs, backward = refiner.forward(grids_of(refiner.spec, views, boxes, gains))
    shifts = (truth - boxes) / np.tile(boxes[:, 2:] - boxes[:, :2], 2)
    losses, gradient = refiner_losses(outputs, shifts, members, recipe)
    return boxes, losses / len(truth), backward(gradient)


def _jittered(
    boxes: np.ndarray, spreads: np.ndarray, extents: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Each edge moved by a normal share of its side, within images of these widths and heights."""
    shares = (rng.standard_normal(boxes.shape) * spreads).clip(-0.35, 0.35)
    moved = (boxes + shares * np.tile(boxes[:, 2:] - boxes[:, :2], 2)).clip(0, np.tile(extents, 2))
    moved[:, 2:] = np.maximum(moved[:, 2:], moved[:, :2] + 0.25)
    return moved.astype(np.float32)
