"""Training on tiles of pictures whose objects would be lost at the largest input size.

A tile stands in for an image all through the fit. Each box belongs to one tile, and is a region to ignore in
the others. What leaves the fit, its samples, detections and findings, is put back into the whole picture.
"""

import hashlib
import math
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

import numpy as np

from hdpm_core.base.errors import HdpmError
from hdpm_core.data.boxes import Box
from hdpm_core.data.dataset import ImageRecord, Label
from hdpm_core.data.digests import read_unchanged
from hdpm_core.data.images import crop
from hdpm_core.data.targets import labels_of
from hdpm_core.model.fitting import TrainingData
from hdpm_core.ops.boxes import box_centres, box_ioa, clip_boxes
from hdpm_core.ops.detections import Detections
from hdpm_core.ops.tiling import Tile, stitched
from hdpm_core.two_stage.data.labels import smaller_share, usual_side
from hdpm_core.two_stage.job import Job
from hdpm_core.two_stage.recipe import DataRecipe

_OVERLAP = 1 / 8  # of a tile's side
_LARGE_ACROSS_TILE = 4  # objects of the largest class, or tiles would cut most of them
WORTH_CUTTING = 1.25  # a picture's side, in a tile's
_WEAKEST = 0.1  # the confidence from which two tiles' detections may be one object


class _Reader:
    """It keeps the last picture, whose tiles mostly come in a row, and never has two in memory."""

    def __init__(self, digests: Mapping[str, str]) -> None:
        self._digests, self._lock = digests, threading.Lock()
        self._last: dict[str, np.ndarray | HdpmError] = {}

    def __call__(self, picture: ImageRecord, frame: Box) -> np.ndarray | HdpmError:
        with self._lock:
            if picture.name not in self._last:
                self._last.clear()
                self._last[picture.name] = read_unchanged(picture, self._digests[picture.name])
            pixels = self._last[picture.name]
            return pixels if isinstance(pixels, HdpmError) else crop(pixels, frame)


@dataclass(frozen=True, kw_only=True)
class TileRecord(ImageRecord):
    """Its size and boxes are the tile's. It shares the picture's group, and so its fold."""

    picture: ImageRecord = field(compare=False, repr=False)
    tile: Tile
    reader: _Reader = field(compare=False, repr=False)

    def pixels(self) -> np.ndarray | HdpmError:
        """As `read_unchanged` gives them."""
        return self.reader(self.picture, self.tile.frame)


def picture_of(record: ImageRecord) -> ImageRecord:
    return record.picture if isinstance(record, TileRecord) else record


def by_picture(records: Sequence[ImageRecord]) -> list[ImageRecord]:
    """With each picture's tiles in a row, so that it is decoded once."""
    return sorted(records, key=lambda record: record.picture.name if isinstance(record, TileRecord) else "")


def labels_in_picture(record: ImageRecord, name: str) -> list[Label]:
    """Those of the class that the record teaches, as the whole picture has them."""
    own = {label.key for label in labels_of(record, [name]) if not label.ignored}
    return [label for label in picture_of(record).labels if label.key in own] if own else []


def _tile_side(records: Sequence[ImageRecord], names: Sequence[str], recipe: DataRecipe) -> float | None:
    """In the pictures' own pixels. None if one input holds a whole picture well enough."""
    if not records or usual_side(records) <= recipe.tiled_above:
        return None
    small, (pixels, largest) = smaller_share(records, names), recipe.pixels_and_sides[-1]
    if small is None or small * largest >= pixels:
        return None
    lengths: dict[str, list[float]] = {}
    for label in (label for record in records for label in labels_of(record, names) if not label.ignored):
        lengths.setdefault(label.class_name, []).append(max(label.box.width, label.box.height))
    large = max(np.percentile(each, 75) for each in lengths.values())
    wanted = max(recipe.objects_across_tile * small * usual_side(records), _LARGE_ACROSS_TILE * large)
    # In half octaves, so that a few more labels seldom cost the cache.
    side = max(2 ** (round(2 * math.log2(wanted)) / 2), recipe.least_tile)
    return side if usual_side(records) >= WORTH_CUTTING * side else None


def with_tiles(job: Job) -> Job:
    side = _tile_side(job.data.records, job.data.class_names, job.recipe.data)
    return replace(job, data=tiled(job.data, side)) if side else job


def tiled(data: TrainingData, side: float) -> TrainingData:
    """With tiles in place of the large pictures, whose digests stay, and without the unlabelled ones."""
    reader, records, digests = _Reader(data.digests), list[ImageRecord](), dict(data.digests)
    for picture in data.records:
        if math.sqrt(picture.width * picture.height) < WORTH_CUTTING * side:
            records.append(picture)
            continue
        for record in _cut(picture, side, digests[picture.name], reader):
            records.append(record)
            digests[record.name] = hashlib.sha256(
                f"{digests[picture.name]} {record.tile}".encode()
            ).hexdigest()
    return replace(data, records=records, digests=digests, unlabelled=())


def joined_detections(records: Sequence[ImageRecord], found: Sequence[Detections]) -> dict[str, Detections]:
    """By the pictures' names."""
    joined, parts = {}, dict[str, list[tuple[Tile, Detections]]]()
    for record, each in zip(records, found, strict=True):
        if isinstance(record, TileRecord):
            parts.setdefault(record.picture.name, []).append(
                (record.tile, each.moved(*record.tile.frame[:2]))
            )
        else:
            joined[record.name] = each
    for name, pairs in parts.items():
        joined[name] = stitched([tile for tile, _ in pairs], [each for _, each in pairs], _WEAKEST)
    return joined


def joined_findings(
    records: Sequence[ImageRecord], findings: Sequence[np.ndarray], names: Sequence[str]
) -> dict[str, np.ndarray]:
    """By the pictures' names, from each record's FINDING rows in its own pixels."""
    parts: dict[str, list[np.ndarray]] = {}
    for record, rows in zip(records, findings, strict=True):
        if isinstance(record, TileRecord):
            rows, whole, own = rows.copy(), labels_of(record.picture, names), labels_of(record, names)
            for column in ("box", "proposed_box"):
                rows[column] += np.tile(record.tile.frame[:2], 2)
            numbers, labelled = {label.key: n for n, label in enumerate(whole)}, rows["label"] >= 0
            rows["label"][labelled] = [numbers[own[n].key] for n in rows["label"][labelled]]
            boxes = np.reshape([whole[n].box for n in rows["label"][labelled]], (-1, 4))
            # A proposal for a box that the tile cuts would be cut too.
            cut = np.flatnonzero(labelled)[box_ioa(boxes, np.array([record.tile.frame]))[:, 0] < 0.99]
            rows["box"][labelled] = boxes
            rows = np.delete(
                rows, [*cut, *np.flatnonzero(~labelled & ~_centred(rows["box"], record.tile.core))]
            )
        parts.setdefault(picture_of(record).name, []).append(rows)
    return {name: np.concatenate(rows) for name, rows in parts.items()}


def _cut(picture: ImageRecord, side: float, digest: str, reader: _Reader) -> Iterator[TileRecord]:
    """All have one area, even those of a narrow strip, since that decides their scale."""
    height = min(max(side, side**2 / picture.width), picture.height)
    across, down = _spans(picture.width, min(side**2 / height, picture.width)), _spans(picture.height, height)
    tiles = [Tile(Box(x[0], y[0], x[1], y[1]), Box(x[2], y[2], x[3], y[3])) for y, x in product(down, across)]
    labels = [label for label in picture.labels if label.usable]
    boxes, frames = np.reshape([label.box for label in labels], (-1, 4)), np.array([t.frame for t in tiles])
    seen = box_ioa(boxes, frames)
    owners = (seen + 1e-3 * np.transpose([_centred(boxes, tile.core) for tile in tiles])).argmax(axis=1)
    shared = {name: getattr(picture, name) for name in ImageRecord.__dataclass_fields__}
    for number, tile in enumerate(tiles):
        x0, y0, x1, y1 = tile.frame

        def local(box: Box, frame: Box = tile.frame) -> Box:
            return Box(*clip_boxes(np.array(box, float), np.array(frame)).tolist()).moved(
                -frame.x0, -frame.y0
            )

        own: dict[str, Any] = {
            "name": f"{picture.name} at {x0}, {y0}",
            "width": x1 - x0,
            "height": y1 - y0,
            "labels": tuple(
                replace(
                    labels[n], box=local(labels[n].box), difficult=labels[n].difficult or owners[n] != number
                )
                for n in np.flatnonzero(seen[:, number])
            ),
            "dismissed": tuple((name, local(box)) for name, box in picture.dismissed if local(box).area),
            "group": picture.group or digest,
        }
        yield TileRecord(**shared | own, picture=picture, tile=tile, reader=reader)


def _spans(length: int, side: float) -> list[tuple[int, int, float, float]]:
    """Where each frame starts and stops, and where its core does."""
    side = round(side)
    starts = np.linspace(0, length - side, 1 + math.ceil((length - side) / (side * (1 - _OVERLAP)))).round()
    cuts = [0, *((starts[1:] + starts[:-1] + side) / 2).tolist(), length]
    return [(int(start), int(start) + side, cuts[n], cuts[n + 1]) for n, start in enumerate(starts)]


def _centred(boxes: np.ndarray, core: Box) -> np.ndarray:
    centres = box_centres(boxes)
    return np.logical_and.reduce((centres >= core[:2]) & (centres < core[2:]), axis=1)
