"""Training the proposal network on random crops of the maps, with objects pasted in from other images."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hdpm_core.ops.roi_align import fill_grids
from hdpm_core.two_stage.data.views import LabelledViews, View, with_dropout
from hdpm_core.two_stage.networks.losses import LOSSES, assign, proposal_losses
from hdpm_core.two_stage.networks.proposal_network import ProposalNetwork
from hdpm_core.two_stage.networks.trainer import Trainer


class _Crop(NamedTuple):
    image: LabelledViews
    view: View
    corner: np.ndarray  # in the view's cells
    zoom: np.ndarray  # the view's cells to one of the crop's, across and down
    side: int  # tokens

    @property
    def boxes(self) -> np.ndarray:
        return (
            ((self.view.boxes.reshape(-1, 2, 2) - self.corner) / self.zoom).reshape(-1, 4).astype(np.float32)
        )

    @property
    def extent(self) -> np.ndarray:
        """The whole tokens of the crop that the view covers, across and down."""
        return np.minimum((self.view.extent - self.corner) / self.zoom / 2 + 1e-3, self.side).astype(int)


class ProposalTrainer(Trainer[ProposalNetwork]):
    name = "proposals"

    def step(self) -> dict[str, float]:
        recipe = self._recipe.proposals
        tokens, cells = (
            np.zeros((recipe.batch, side, side, len(gains)), np.float32)
            for side, gains in zip((recipe.crop_side, 2 * recipe.crop_side), self._gains, strict=True)
        )
        batch = [self._compose(maps) for maps in zip(tokens, cells, strict=True)]
        outputs, backward = self._network.forward(tokens, cells)
        gradient, losses = np.zeros_like(outputs), np.zeros(len(LOSSES))
        for crop_outputs, crop_gradient, layers in zip(outputs, gradient, batch, strict=True):
            for crop, shown in layers:
                targets = assign(crop.image, crop.boxes, shown, recipe)
                losses += proposal_losses(crop_outputs, targets, self._network.spec, recipe, crop_gradient)
        self.optimiser.step(backward(gradient).parameters)
        return dict(zip(LOSSES, (losses / recipe.batch).tolist(), strict=True))

    @property
    def _augments(self) -> bool:
        return self.optimiser.taken < (1 - self._recipe.proposals.plain_end) * self.optimiser.steps

    def _compose(self, maps: Sequence[np.ndarray]) -> list[tuple[_Crop, np.ndarray]]:
        """Fill one crop of both maps. Returns what it is made of, each with a mask of its cells."""
        rng, recipe = self._rng, self._recipe.proposals
        gains = [with_dropout(gain, recipe.dropout, rng) for gain in self._gains]
        if rng.random() < recipe.on_objects:
            crop = self._around(*self._sampler.any_object(rng))
        else:
            crop = self._at(*self._sampler.any_place(rng))
        shown = _paint(crop, np.zeros(2, int), crop.extent, gains, maps)
        if not (self._augments and rng.random() < recipe.pasted):
            return [(crop, shown)]
        image, view, box = self._sampler.any_object(rng)
        pasted = self._around(image, view, box)
        frame = np.rint((pasted.boxes[box] + recipe.pasted_margin * np.array([-1, -1, 1, 1])) / 2).reshape(
            2, 2
        )
        start, stop = frame.clip(0, pasted.extent).astype(int)
        covered = _paint(pasted, start, stop, gains, maps)
        return [(crop, shown & ~covered), (pasted, covered)]

    def _around(self, image: LabelledViews, view: View, box: int) -> _Crop:
        centre = (view.boxes[box, :2] + view.boxes[box, 2:]) / 2
        return self._at(
            image, view, centre + self._rng.uniform(-0.8, 0.8, 2) * self._recipe.proposals.crop_side
        )

    def _at(self, image: LabelledViews, view: View, centre: np.ndarray) -> _Crop:
        rng, recipe, zoom = self._rng, self._recipe.proposals, np.ones(2)
        if rng.random() < 0.5 and self._augments:
            zoom = np.exp(
                rng.uniform(-recipe.zoom, recipe.zoom) + rng.uniform(-recipe.zoom, recipe.zoom, 2) / 3
            )
        sides = 2 * recipe.crop_side * zoom
        corner = np.minimum(centre - sides / 2, view.extent - sides).clip(min=0)
        return _Crop(image, view, 2 * np.rint(corner / 2), zoom, recipe.crop_side)


def _paint(
    crop: _Crop, start: np.ndarray, stop: np.ndarray, gains: Sequence[np.ndarray], maps: Sequence[np.ndarray]
) -> np.ndarray:
    """The crop's tokens from `start` to `stop` (x, y), into both maps. Returns a mask of their cells."""
    mask = np.zeros(maps[1].shape[:2], bool)
    if (stop <= start).any():
        return mask
    frame = (crop.corner + 2 * crop.zoom * np.array([start, stop])).reshape(1, 4).astype(np.float32)
    for source, out, gain, fineness in zip(crop.view.maps, maps, gains, (1, 2), strict=False):
        region = np.s_[fineness * start[1] : fineness * stop[1], fineness * start[0] : fineness * stop[0]]
        # It is filled in place where it can be, as a whole crop usually can.
        piece = np.ascontiguousarray(out[region])
        fill_grids(source, frame * np.float32(fineness / 2), gain, piece[None])
        out[region] = piece
    mask[region] = True
    return mask
