"""Searching a picture of any size with a detector that scans one piece at one scale.

A picture like the training images takes one scan. For a larger one, `scale_choice.py` picks the scale, and
what is then too large for one scan is cut into tiles by `ops/tiling.py`.
"""

import math
import threading
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from hdpm_core.base.monitor import task_monitor
from hdpm_core.data.boxes import Box
from hdpm_core.data.pixels import to_rgb
from hdpm_core.model.model import DetectOptions, Model
from hdpm_core.model.scale_choice import Probe, ScaleChoice
from hdpm_core.ops.detections import Detections, Search
from hdpm_core.ops.tiling import Content, Tile, stitched, tiles

_MUCH_LARGER = 1.5  # times the training images' side. Such a picture may hold more objects, not larger ones
_LONGEST_SCAN = 4  # in sides of the largest square one
_IN_WORK = 1.5  # largest scans: the area of the tiles that are scanned at once, which bounds the memory
_WEAKEST = 0.1  # the confidence from which a box is more than a suppressed duplicate


@dataclass(frozen=True)
class ScanLimits:
    """In pixels as the model sees them, after resizing."""

    side: float  # of the largest square that one scan takes
    tile: float  # the side of the tiles of what is larger
    overlap: float  # of neighbouring tiles
    # A pyramid finds objects of all sizes from half the overlap up, but none that a tile's edge has cut.
    pyramid: bool = False


@dataclass(frozen=True, eq=False)
class ScanningModel(Model):
    """A `Model` that takes pictures of any size, given how to `scan` a part of one."""

    @property
    @abstractmethod
    def limits(self) -> ScanLimits: ...

    @abstractmethod
    def input_scales(self, side: float, zoom: float) -> Sequence[float]:
        """By how much `scan` resizes pixels: one factor, or one for each class."""

    @abstractmethod
    def scan(
        self, image: np.ndarray, side: float, options: DetectOptions, node_counts: Sequence[int | None]
    ) -> list[Detections]:
        """One pass over RGB pixels, which are resized as a square image of `side` would be, and zoomed.

        It gives the detections, best first, with so many nodes of each class. Weak ones may be among them.
        """

    def predict(self, image: np.ndarray, options: DetectOptions) -> Detections:
        return _Searcher(self, to_rgb(image), options, [None]).run()[0]

    def predict_by_node(self, image: np.ndarray, options: DetectOptions) -> list[Detections]:
        counts = range(1, 1 + max(len(self.node_ids(name)) for name in self.class_names))
        return _Searcher(self, to_rgb(image), options, counts).run()


@dataclass(frozen=True, eq=False)
class _Searcher:
    """One picture's search. Each list of detections has an entry for each of `node_counts`."""

    model: ScanningModel
    image: np.ndarray
    options: DetectOptions
    node_counts: Sequence[int | None]

    def run(self) -> list[Detections]:
        model, options, fit = self.model, self.options, self._side("fit")
        ratios = np.divide(model.input_scales(self._side("native"), 1), model.input_scales(fit, 1))
        if options.scale == "auto" and ratios.max() >= _MUCH_LARGER:
            found = self._at_best_scale()
        elif options.scale == "auto" and self._is_one_scan(fit, options.zoom):
            found = model.scan(self.image, fit, options, self.node_counts)
        else:
            found = self._at("native" if options.scale == "native" else "fit", options.zoom)
        if options.min_score is None:
            return [each.above(model.thresholds) for each in found]
        return [each[each.confidence >= options.min_score] for each in found]

    def _at_best_scale(self) -> list[Detections]:
        model, zoom, native = self.model, self.options.zoom, self._side("native")
        fitted = self._at("fit", zoom)
        content = Content.of(self.image, max(model.input_scales(native, zoom)))

        def probe(frame: Box, octave: int) -> Detections:
            return self._scan(frame, native, zoom * 2**octave, self.options)[-1]

        choice = ScaleChoice(
            probe,
            Probe(self._whole, fitted[-1], math.log2(native / self._side("fit"))),
            [tile.core for tile in tiles(content, native / zoom)],
            native / zoom,
            min(model.trained_thresholds.values()),
            climbs=zoom == 1,  # a zoom is the user's word on the objects' size
        )
        octave = choice.best_octave()
        if octave is None:
            return fitted
        found = self._at("native", zoom * 2**octave, content if octave == 0 else None)
        return found if choice.confirms(Probe(self._whole, found[-1], octave)) else fitted

    def _at(self, scale: str, zoom: float, content: Content | None = None) -> list[Detections]:
        side = self._side(scale)
        if scale == "fit" and self._is_one_scan(side, zoom):
            parts, found = [Tile(self._whole, self._whole)], self._scan(self._whole, side, zoom, self.options)
        else:
            parts, found = self._in_tiles(side, zoom, content)
        blank = 1 - sum(tile.core.area for tile in parts) / self._whole.area
        return [replace(each, search=Search(scale, zoom, len(parts), blank)) for each in found]

    def _in_tiles(
        self, side: float, zoom: float, content: Content | None = None
    ) -> tuple[list[Tile], list[Detections]]:
        limits, scales = self.model.limits, self.model.input_scales(side, zoom)
        tile_side = limits.tile / max(scales)
        overlap = min(limits.overlap / min(scales), tile_side / 3)
        parts = tiles(content or Content.of(self.image, max(scales)), tile_side, overlap)
        if not parts:
            return parts, [Detections.empty(self.model.class_names) for _ in self.node_counts]
        options = replace(self.options, store=None)  # one picture's tiles could displace all that is cached
        room = threading.Semaphore(int(_IN_WORK * (limits.side / limits.tile) ** 2))

        def scan(tile: Tile) -> list[Detections]:
            with room:
                return self._scan(tile.frame, side, zoom, options)

        by_tile = list(
            task_monitor().map(scan, parts, "Searching the picture's tiles" if parts[1:] else None)
        )
        views = list(parts)
        if limits.pyramid and parts[1:]:  # objects that the overlap cannot hold are found at half the scale
            views.append(Tile(self._whole, self._whole))
            by_tile.append([_longer(each, 0.75 * overlap) for each in self._in_tiles(side, zoom / 2)[1]])
        return parts, [stitched(views, found, self._weakest) for found in zip(*by_tile, strict=True)]

    def _scan(self, frame: Box, side: float, zoom: float, options: DetectOptions) -> list[Detections]:
        """In the picture's pixels. Weak boxes are always sought, so that `min_score` changes no other box."""
        left, top, right, bottom = map(int, frame)
        wanted = min(self.model.thresholds.values()) if options.min_score is None else options.min_score
        options = replace(options, zoom=zoom, min_score=min(wanted, self._weakest))
        found = self.model.scan(self.image[top:bottom, left:right], side, options, self.node_counts)
        return [each[each.confidence >= options.min_score].moved(left, top) for each in found]

    def _is_one_scan(self, side: float, zoom: float) -> bool:
        room = self.model.limits.side / max(self.model.input_scales(side, zoom))
        return self._side("fit") <= 1.001 * room and max(self._whole) <= _LONGEST_SCAN * room

    def _side(self, scale: str) -> float:
        """Of the square of the picture's pixels that stands for one training image."""
        return (scale == "native" and self.model.trained_side) or math.sqrt(self._whole.area)

    @property
    def _whole(self) -> Box:
        return Box(0, 0, self.image.shape[1], self.image.shape[0])

    @property
    def _weakest(self) -> float:
        return _WEAKEST if self.model.calibrated else self.model.lowest_score


def _longer(found: Detections, length: float) -> Detections:
    return found[(found.xyxy[:, 2:] - found.xyxy[:, :2]).max(axis=1) >= length]
