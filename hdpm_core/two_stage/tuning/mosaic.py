"""What the tuned network learns from: canvases tiled with pieces of several images, each augmented anew."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from hdpm_core.backbones.mobilenet import MobileNet
from hdpm_core.data.targets import IGNORE
from hdpm_core.ops.boxes import box_area
from hdpm_core.ops.roi_align import fill_grids
from hdpm_core.two_stage.data.views import LabelledViews, ObjectSampler, View
from hdpm_core.two_stage.recipe import TuningRecipe

_CELL = MobileNet.strides[1]  # pixels
_NARROWEST = 3  # tokens across a tile
_LUMA = np.array([0.299, 0.587, 0.114])


class Tile(NamedTuple):
    """A piece of one image. Its boxes are all the image's, in the canvas's cells."""

    image: LabelledViews
    shown: np.ndarray  # (rows, columns) a mask of its cells
    boxes: np.ndarray  # (n, 4) cut to the tile
    visible: np.ndarray  # (n,) the share of each box that is left
    classes: np.ndarray  # (n,) IGNORE for a box of which too little is left


class Canvas(NamedTuple):
    pixels: np.ndarray  # (side, side, 3) uint8
    frozen: list[np.ndarray]  # the frozen backbone's maps of it, as floats, where they are wanted
    tiles: list[Tile]


class _Piece(NamedTuple):
    """What a tile is to show."""

    image: LabelledViews
    view: View
    zoom: np.ndarray  # (2,) the canvas's cells to one of the view's
    anchor: np.ndarray  # (2, 2) the corners of an object, or a point, in the view's cells


class Mosaics:
    def __init__(self, images: Sequence[LabelledViews], recipe: TuningRecipe, *, with_maps: bool) -> None:
        self._sampler, self._recipe = ObjectSampler(images), recipe
        self._channels = [maps.shape[-1] for maps in images[0].views[0].maps[:2]] if with_maps else []

    def draw(self, rng: np.random.Generator, *, plain: bool = False) -> Canvas:
        """A `plain` one is nearer to what detection sees: large tiles, little changed in size or colour."""
        recipe = self._recipe
        strength = recipe.plain_strength if plain else 1.0
        first = self._piece(rng, strength)
        # It grows to hold the first tile's object, at up to the size at which detection will meet that.
        longest = (np.ptp(first.anchor, axis=0) * first.zoom.clip(max=1)).max() + 2
        roomy = min(longest * rng.uniform(*recipe.room), (first.view.extent * first.zoom).max())
        side = int(np.clip(2 * np.ceil(max(longest, roomy) / 4), recipe.canvas_side, recipe.largest_canvas))
        frozen = [
            np.zeros((n * side, n * side, width), np.float32) for n, width in enumerate(self._channels, 1)
        ]
        canvas = Canvas(np.full((2 * _CELL * side, 2 * _CELL * side, 3), 114, np.uint8), frozen, [])
        empty = [np.array([[0, 0], [side, side]])]  # corners, in tokens
        while empty:
            room, piece = empty.pop(), self._piece(rng, strength) if canvas.tiles else first
            frame = self._fill(canvas, room, piece, rng, plain)
            # What is left of the room: a strip beside the tile, and one across the whole.
            for axis in rng.permutation(2):
                for end in (0, 1):
                    rest = room.copy()
                    rest[1 - end, axis] = frame[end, axis]
                    if (rest[1] - rest[0]).min() >= _NARROWEST:
                        empty.append(rest)
                room[:, axis] = frame[:, axis]
        return canvas

    def _piece(self, rng: np.random.Generator, strength: float) -> _Piece:
        recipe = self._recipe
        if rng.random() < recipe.on_objects:
            image, view, box = self._sampler.any_object(rng)
            anchor = view.boxes[box].reshape(2, 2)
        else:
            image, view, point = self._sampler.any_place(rng)
            anchor = np.tile(point, (2, 1))
        zoom = np.exp(strength * (rng.triangular(*recipe.zoom) + recipe.aspect * rng.uniform(-1, 1, 2)))
        return _Piece(image, view, np.maximum(zoom, 2.001 / view.extent), anchor)  # it must fill a token

    def _fill(
        self, canvas: Canvas, room: np.ndarray, piece: _Piece, rng: np.random.Generator, plain: bool
    ) -> np.ndarray:
        """Put a tile into a corner of the `room`. Returns its corners."""
        recipe, space, (image, view, zoom, anchor) = self._recipe, room[1] - room[0], piece
        strength, side = recipe.plain_strength if plain else 1.0, len(canvas.pixels) // _CELL
        extent, anchor = view.extent * zoom, anchor * zoom
        roomy = np.ptp(anchor, axis=0) / 2 * rng.uniform(*recipe.room, 2)
        wanted = np.maximum(recipe.canvas_side * rng.uniform(*recipe.tile_sides, 2), roomy)
        sides = space if plain else np.ceil(wanted).astype(int)
        sides = np.minimum(np.where(space - sides < _NARROWEST, space, sides), extent // 2).astype(int)
        start = np.where(rng.random(2) < 0.5, room[0], room[1] - sides)
        frame = np.array([start, start + sides])
        limits = np.array([anchor[1] + 1 - 2 * sides, anchor[0] - 1])
        corner = (limits[0] + rng.random(2) * (limits[1] - limits[0])).clip(0, extent - 2 * sides)

        self._paint(canvas, view, frame, np.array([corner, corner + 2 * sides]) / zoom, rng, strength)
        whole = view.boxes.reshape(-1, 2, 2) * zoom - corner + 2 * start
        boxes = whole.clip(*2 * frame).reshape(-1, 4).astype(np.float32)
        visible = box_area(boxes) / box_area(whole.reshape(-1, 4)).clip(min=1e-6)
        boxes[visible == 0] = -side
        shown = np.zeros((side, side), bool)
        shown[_region(2 * frame)] = True
        classes = np.where(visible < recipe.least_visible, IGNORE, image.classes)
        canvas.tiles.append(Tile(image, shown, boxes, visible, classes))
        return frame

    def _paint(
        self,
        canvas: Canvas,
        view: View,
        frame: np.ndarray,
        source: np.ndarray,
        rng: np.random.Generator,
        strength: float,
    ) -> None:
        """The view between the corners `source`, in its cells, to those of the `frame`, in tokens."""
        size = 2 * _CELL * (frame[1] - frame[0])
        start, stop = source * (len(view.maps.pixels) / len(view.maps.cells))
        steps = (stop - start) / size
        pixels = cv2.warpAffine(
            view.maps.pixels,
            np.column_stack([np.diag(steps), start + (steps - 1) / 2]),
            size.tolist(),
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REPLICATE,
        )
        colours = _colour_change(strength * np.array(self._recipe.colour), rng)
        canvas.pixels[_region(2 * _CELL * frame)] = cv2.transform(pixels, colours)
        for fineness, (maps, out) in enumerate(zip(view.maps, canvas.frozen, strict=False), 1):
            piece = np.zeros_like(out[_region(fineness * frame)])
            box = (source * fineness / 2).reshape(1, 4).astype(np.float32)
            fill_grids(maps, box, np.ones(out.shape[-1], np.float32), piece[None])
            out[_region(fineness * frame)] = piece


def _region(corners: np.ndarray) -> tuple[slice, slice]:
    return slice(*corners[:, 1]), slice(*corners[:, 0])


def _colour_change(most: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """An affine map (3, 4) of RGB. Hues move little, since they often tell classes apart."""
    brightness, contrast, saturation = np.exp(most[:3] * rng.uniform(-1, 1, 3))
    mixing = saturation * np.eye(3) + (1 - saturation) * _LUMA
    gains = brightness * np.exp(most[3] * rng.uniform(-1, 1, (3, 1)))
    return gains * np.column_stack([contrast * mixing, np.full(3, 128 * (1 - contrast))])
