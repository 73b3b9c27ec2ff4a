"""Cutting a large picture into overlapping tiles that leave out what is blank, and joining what they find.

parts = tiles(Content.of(image, scale), side, overlap)
found = stitched(parts, [detect(tile.frame) for tile in parts], floor)  # all in the picture's pixels
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from hdpm_core.data.boxes import Box
from hdpm_core.ops.boxes import box_area, box_centres, box_ioa, box_iou, clip_boxes
from hdpm_core.ops.detections import Detections

_CELL, _LEAST_CELL = 4, 3  # pixels that are averaged against noise: as the model sees them, and at least
_BLOCK = 8  # cells along the side of a block
_SURROUND = 15  # cells across the neighbourhood from which detail must stand out
# In grey levels, the bar for detail lies between these, as the noise demands. JPEG smooths faint noise away,
# but for some blocks that stand out by up to 3.
_FAINTEST, _CLEAREST = 3.5, 12.0
_NOISE_PEAK = 7.0  # in mean deviations: 5.6 sigmas
_LEAST_GAP = 6  # blocks. A narrower blank may lie within one object, as between a table's columns
_LONGEST = 2  # a tile's length, in sides of a square one. Some of a model's memory follows it
_SAME_OBJECT = 0.4  # the IoU of two tiles' boxes, within what both tiles see
_SEEN_ENOUGH = 0.8  # of what the best placed tile saw of an object

_Spans = tuple[slice, slice]  # rows and columns of blocks


class Tile(NamedTuple):
    frame: Box  # what is scanned
    core: Box  # it answers for the objects that are centred here


@dataclass(frozen=True, eq=False)
class Content:
    """Where a picture shows anything: more than a smooth background and its noise."""

    mask: np.ndarray  # (rows, columns) of blocks. The last of each reaches to the picture's edge
    block: int  # pixels
    size: tuple[int, int]  # of the picture

    @staticmethod
    def of(image: np.ndarray, scale: float) -> "Content":
        """As a model sees it, which resizes it by `scale`."""
        import cv2

        height, width = image.shape[:2]
        cell = max(round(_CELL / scale), _LEAST_CELL)
        rows, columns = max(height // cell, 1), max(width // cell, 1)
        cells = cv2.resize(
            image[: rows * cell, : columns * cell], (columns, rows), interpolation=cv2.INTER_AREA
        )
        detail = cv2.absdiff(cells, cv2.blur(cells, (_SURROUND, _SURROUND)), cells)
        peaks = np.maximum.reduceat(detail, range(0, rows, _BLOCK), axis=0)
        peaks = np.maximum.reduceat(peaks, range(0, columns, _BLOCK), axis=1).max(axis=2)
        means = cv2.resize(
            detail[::2, ::2].astype(np.float32), peaks.shape[::-1], interpolation=cv2.INTER_AREA
        )
        noise = np.quantile(means.mean(axis=2), 0.1)
        mask = peaks > min(_FAINTEST + _NOISE_PEAK * noise, _CLEAREST)
        return Content(mask, _BLOCK * cell, (width, height))

    def regions(self, rows: slice, columns: slice) -> Iterator[_Spans]:
        """Rectangles around all content in these blocks, parted by wide blanks: a recursive XY-cut."""
        mask = self.mask[rows, columns]
        parts = list(product(_runs(mask.max(axis=1), rows.start), _runs(mask.max(axis=0), columns.start)))
        if len(parts) == 1:
            yield parts[0]
        else:
            for part in parts:
                yield from self.regions(*part)

    def box(self, rows: slice, columns: slice) -> Box:
        right = self.size[0] if columns.stop == self.mask.shape[1] else columns.stop * self.block
        bottom = self.size[1] if rows.stop == self.mask.shape[0] else rows.stop * self.block
        return Box(columns.start * self.block, rows.start * self.block, right, bottom)


def tiles(content: Content, side: float, overlap: float = 0) -> list[Tile]:
    """Their cores cover the content, and no frame has much more area than a square of `side` pixels."""
    (width, height), margin = content.size, math.ceil(overlap / 2)
    side, overlap = side / content.block, overlap / content.block
    cores = []
    for rows, columns in content.regions(*(slice(0, length) for length in content.mask.shape)):
        down = _even(rows, side - overlap)
        tallest = max(span.stop - span.start for span in down) + overlap
        across = _even(columns, min(side**2 / tallest, _LONGEST * side) - overlap)
        cores += [content.box(*region) for part in product(down, across) for region in content.regions(*part)]

    def frame(core: Box) -> Box:
        x0, y0, x1, y1 = core
        return Box(
            max(x0 - margin, 0), max(y0 - margin, 0), min(x1 + margin, width), min(y1 + margin, height)
        )

    return [Tile(frame(core), core) for core in cores]


def stitched(parts: Sequence[Tile], found: Sequence[Detections], floor: float) -> Detections:
    """The detections of one or more tiles, best first, with each object once.

    Boxes of two tiles are one object if they agree where the tiles overlap. The surest of the tiles that saw
    about the most of it speaks for it, and an edge that its frame cut off comes from the others. So an object
    may be larger than the overlap, or than a tile. A box with no partner, or that scores under `floor`, is
    kept by the tile in whose core it is centred.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    every, counts = Detections.merge(found), [len(each) for each in found]
    frames, cores = np.array(parts, float).swapaxes(0, 1)
    boxes, owners = every.xyxy, np.repeat(np.arange(len(parts)), counts)
    strong = [
        own[every.confidence[own] >= floor] for own in np.split(np.arange(len(every)), np.cumsum(counts))
    ]
    links = []
    for first, frame in enumerate(frames):
        for second in np.flatnonzero(box_ioa(frames[:first], frame[None])):
            shared = clip_boxes(frames[second], frame)
            links += _partners(every, strong[first], strong[second], shared)
    ends = np.array(links, int).reshape(-1, 2).T
    count, groups = connected_components(coo_array((np.ones(len(links)), ends), (len(every),) * 2))

    signs, unions = np.array([-1, -1, 1, 1]), np.full((count, 4), -np.inf)
    np.maximum.at(unions, groups, signs * boxes)
    # Sliding windows may hang over the picture's edge, beyond which no tile sees more.
    picture = signs * (signs * frames).max(axis=0)
    whole, frame = clip_boxes(signs * unions[groups], picture), frames[owners]
    seen = box_area(clip_boxes(whole, frame)) / np.maximum(box_area(whole), 1e-12)
    most_seen = np.zeros(count)
    np.maximum.at(most_seen, groups, seen)
    order = np.lexsort((-every.confidence, seen < _SEEN_ENOUGH * most_seen[groups]))
    leaders = order[np.unique(groups[order], return_index=True)[1]]

    centres = box_centres(whole).clip(max=picture[2:] - 1e-6)
    at_home = ((cores[owners, :2] <= centres) & (centres < cores[owners, 2:])).all(axis=1)
    kept = leaders[at_home[leaders] | (np.bincount(groups) > 1)]
    return replace(every, xyxy=np.where(signs * whole > signs * frame, whole, boxes))[kept].best_first()


def _partners(
    every: Detections, first: np.ndarray, second: np.ndarray, shared: np.ndarray
) -> list[tuple[int, int]]:
    """Pairs of these rows, one to one. One class goes first, since a vest may coincide with its wearer."""
    first, second = (rows[box_area(clip_boxes(every.xyxy[rows], shared)) > 0] for rows in (first, second))
    ious = box_iou(clip_boxes(every.xyxy[first], shared), clip_boxes(every.xyxy[second], shared))
    fits = (ious > _SAME_OBJECT) * (ious + (every.class_id[first, None] == every.class_id[second]))
    pairs = []
    while fits.any():
        row, column = np.unravel_index(fits.argmax(), fits.shape)
        pairs.append((first[row], second[column]))
        fits[row], fits[:, column] = 0, 0
    return pairs


def _runs(filled: np.ndarray, start: int) -> list[slice]:
    places = start + np.flatnonzero(filled)
    runs = np.split(places, 1 + np.flatnonzero(np.diff(places) > _LEAST_GAP))
    return [slice(int(run[0]), int(run[-1]) + 1) for run in runs if len(run)]


def _even(span: slice, longest: float) -> list[slice]:
    length = span.stop - span.start
    count = math.ceil(length / max(int(longest), 1))
    return [slice(*ends) for ends in pairwise(span.start + length * cut // count for cut in range(count + 1))]
