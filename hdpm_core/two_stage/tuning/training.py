"""Training a `TunedNetwork`: its backbone, its proposal network and its refiner, in every step together."""

from collections.abc import Sequence
from functools import partial, reduce

import numpy as np

from hdpm_core.backbones.backbone import FeatureMaps
from hdpm_core.base.monitor import Monitor
from hdpm_core.data.targets import IGNORE
from hdpm_core.ops.roi_align import roi_align_backward, with_context
from hdpm_core.two_stage.data.views import LabelledViews, with_dropout
from hdpm_core.two_stage.networks.blocks import Parameters
from hdpm_core.two_stage.networks.losses import LOSSES, assign, proposal_losses
from hdpm_core.two_stage.networks.optimiser import Optimiser
from hdpm_core.two_stage.networks.refiner_training import refiner_gradients
from hdpm_core.two_stage.recipe import TwoStageRecipe
from hdpm_core.two_stage.tuning.mosaic import Canvas, Mosaics
from hdpm_core.two_stage.tuning.network import TunedNetwork
from hdpm_core.two_stage.tuning.preconditioning import StandardisedLayer, standardised_layers

_MEASURED_CANVASES = 16
_GROUPS = 6  # of the backbone's layers, whose optimisers run side by side
_WHOLE = 0.7  # the share of a box that must be visible for the refiner to learn from it

ByNetwork = dict[str, Parameters]


class Tuner:
    """Each canvas has its own seed, and their gradients are summed in order, so threads change nothing."""

    def __init__(
        self,
        network: TunedNetwork,
        recipe: TwoStageRecipe,
        monitor: Monitor,
        images: Sequence[LabelledViews],
        gains: Sequence[np.ndarray],
        seed: Sequence[int],
        steps: int,
        lr_scale: float = 1.0,
    ) -> None:
        """It trains the network in place. `gains` turn the bytes of tokens and of cells into features."""
        self._network, self._recipe, self._gains, self._seed = network, recipe, gains, seed
        self._mosaics = Mosaics(images, recipe.tuning, with_maps=not network.stands_alone)
        self._monitor, self.steps, self.taken = monitor, steps, 0
        rng = np.random.default_rng(seed)
        canvases = (self._mosaics.draw(rng).pixels for _ in range(_MEASURED_CANVASES))
        (layers,) = monitor.map(partial(standardised_layers, network), [canvases])
        self._parts: list[tuple[str, Optimiser, list[StandardisedLayer]]] = [
            (name, Optimiser(parameters, recipe.tuning.head_optimiser, steps, lr_scale), [])
            for name, parameters in network.head.parameters.items()
        ]
        for first in range(_GROUPS):
            group = layers[first::_GROUPS]
            changes = {name: array for layer in group for name, array in layer.changes.items()}
            self._parts.append(
                ("backbone", Optimiser(changes, recipe.tuning.optimiser, steps, lr_scale), group)
            )

    def step(self) -> dict[str, np.ndarray]:
        """Returns the LOSSES of each of the box head's networks."""
        results = list(self._monitor.map(self._learn_from, range(self._recipe.tuning.batch)))
        list(self._monitor.map(partial(_update, [gradients for gradients, _ in results]), self._parts))
        self.taken += 1
        return dict(
            zip(self._network.head.parameters, np.mean([each for _, each in results], axis=0), strict=True)
        )

    def snapshot(self) -> np.ndarray:
        """As bytes, for `restore`."""
        return np.concatenate(
            [each.ravel().view(np.uint8) for each in (np.array([self.taken]), *self._state)]
        )

    def restore(self, snapshot: np.ndarray) -> None:
        """The further steps are then exactly those that the tuner of the snapshot would have taken."""
        arrays = [taken := np.zeros(1, int), *self._state]
        pieces = np.split(snapshot, np.cumsum([array.nbytes for array in arrays])[:-1])
        for array, piece in zip(arrays, pieces, strict=True):
            array[...] = piece.view(array.dtype).reshape(array.shape)
        self.taken = taken.item()
        for _, optimiser, layers in self._parts:
            optimiser.taken = self.taken
            for layer in layers:
                layer.apply()

    @property
    def _state(self) -> list[np.ndarray]:
        return [array for _, optimiser, _ in self._parts for array in optimiser.state]

    def _learn_from(self, number: int) -> tuple[ByNetwork, np.ndarray]:
        """The gradients and the losses on one canvas."""
        recipe, head = self._recipe, self._network.head
        rng = np.random.default_rng([*self._seed, self.taken, number])
        canvas = self._mosaics.draw(rng, plain=self.taken >= (1 - recipe.tuning.plain_end) * self.steps)
        maps, backward = self._network.forward(canvas.pixels)
        for own, frozen in zip(maps, canvas.frozen, strict=False):
            own += frozen
        gains = [with_dropout(gain, recipe.tuning.dropout, rng) for gain in self._gains]

        outputs, proposals_backward = head.proposals.forward(maps[0] * gains[0], maps[1] * gains[1])
        gradient, losses = np.zeros_like(outputs), np.zeros((2, len(LOSSES)))
        for tile in canvas.tiles:
            targets = assign(tile.image, tile.boxes, tile.shown, recipe.proposals, tile.classes)
            losses[0] += proposal_losses(
                outputs[0], targets, head.proposals.spec, recipe.proposals, gradient[0]
            )
        at_proposals = proposals_backward(gradient)
        gradients, at_maps = {"proposals": at_proposals.parameters}, at_proposals.maps()

        if drawn := _objects(canvas, recipe.tuning.refiner_boxes, rng):
            views = [FeatureMaps(maps[0][0], maps[1][0], canvas.pixels)] * len(drawn[0])
            boxes, losses[1], at_refiner = refiner_gradients(
                head.refiner, recipe.refiner, views, *drawn, gains, rng
            )
            gradients["refiner"] = at_refiner.parameters
            frames = boxes @ with_context(head.refiner.spec.context)
            for at_map, at_grids, scale in zip(at_maps, at_refiner.maps(), (0.5, 1.0), strict=True):
                spread = roi_align_backward(at_grids, scale * frames, *at_map.shape[1:3])
                at_map[0, ..., : spread.shape[-1]] += recipe.tuning.refiner_weight * spread
        gradients["backbone"] = backward([at_map * gain for at_map, gain in zip(at_maps, gains, strict=True)])
        return gradients, losses


def _objects(canvas: Canvas, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray] | None:
    """So many of its boxes, if it has any, and a mask (boxes, classes) of what each is."""
    masks = [(tile, (tile.classes != IGNORE) & (tile.visible >= _WHOLE)) for tile in canvas.tiles]
    boxes = np.vstack([tile.boxes[mask] for tile, mask in masks])
    if not len(boxes):
        return None
    members = np.vstack([tile.image.memberships[mask] > 0 for tile, mask in masks])
    classes = np.concatenate([tile.classes[mask] for tile, mask in masks])
    chances = np.bincount(classes)[classes] ** -0.5
    rows = rng.choice(len(boxes), count, p=chances / chances.sum())
    return boxes[rows], members[rows]


def _update(canvases: Sequence[ByNetwork], part: tuple[str, Optimiser, list[StandardisedLayer]]) -> None:
    network, optimiser, layers = part
    given = [gradients[network] for gradients in canvases if network in gradients]
    sums = {
        name: reduce(np.add, [each[name] for each in given] or [np.zeros_like(array)])
        for name, array in optimiser.parameters.items()
    }
    for layer in layers:
        sums |= layer.gradients(sums)
    optimiser.step(sums)
    for layer in layers:
        layer.apply()
