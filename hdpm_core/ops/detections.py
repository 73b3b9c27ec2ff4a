"""The one type in which detections travel, from the search to evaluation, export and the window."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from hdpm_core.data.boxes import Box


@dataclass(frozen=True)
class Detection:
    """One row of `Detections`, as the public API gives it."""

    class_name: str
    score: float  # a probability, or the raw margin if the model is not calibrated
    box: Box
    node_id: str  # the sub-category that fired
    parts: tuple[Box, ...]
    track: int | None = None  # the same for one object in all frames, if it was tracked


@dataclass(frozen=True)
class Search:
    """How a picture was searched. As options, this `scale` and `zoom` search it in the same way again."""

    scale: str  # "fit" or "native"
    zoom: float
    tiles: int
    blank: float  # the share of the picture that was left out

    def __str__(self) -> str:
        zoom = f", zoomed ×{self.zoom:g}" * (self.zoom != 1)
        tiles = f", in {self.tiles:,} tiles" * (self.tiles > 1)
        blank = f"; {self.blank:.0%} is blank and was left out" * (self.blank >= 0.01)
        return f"Searched at the {self.scale} scale{zoom}{tiles}{blank}"


@dataclass(frozen=True, eq=False)
class Detections:
    """The n detections of one image, as parallel arrays. Index it with a mask, a slice or row numbers."""

    xyxy: np.ndarray  # (n, 4) float64: pixel edges from 0
    confidence: np.ndarray  # (n,) float64: probabilities once calibrated, and until then margins
    class_id: np.ndarray  # (n,) indices into `class_names`
    node: np.ndarray  # (n,) of str objects: the id of the node that fired
    parts: np.ndarray  # (n, most parts, 4) float32, padded with NaN
    class_names: tuple[str, ...]
    track: np.ndarray | None = None  # (n,) ids, once a tracker has given them
    search: Search | None = None  # unless the picture was like the training images, and took one pass

    @staticmethod
    def of(
        xyxy: ArrayLike,
        confidence: ArrayLike,
        class_id: ArrayLike = 0,
        node: ArrayLike = "",
        parts: np.ndarray | None = None,
        class_names: Sequence[str] = (),
    ) -> "Detections":
        """A single `class_id` or `node` stands for all rows."""
        boxes = np.asarray(xyxy, np.float64).reshape(-1, 4)
        return Detections(
            boxes,
            np.asarray(confidence, np.float64),
            np.full(len(boxes), class_id, np.int32),
            np.full(len(boxes), np.asarray(node, object)),
            np.empty((len(boxes), 0, 4), np.float32) if parts is None else parts.astype(np.float32),
            tuple(class_names),
        )

    @staticmethod
    def empty(class_names: Sequence[str] = ()) -> "Detections":
        return Detections.of([], [], class_names=class_names)

    @staticmethod
    def merge(groups: Sequence["Detections"]) -> "Detections":
        """The rows of one or more groups with the same `class_names`, in their order."""
        ends = np.cumsum([len(group) for group in groups])
        parts = np.full((ends[-1], max(group.parts.shape[1] for group in groups), 4), np.nan, np.float32)
        for group, end in zip(groups, ends, strict=True):
            parts[end - len(group) : end, : group.parts.shape[1]] = group.parts
        columns = zip(*((g.xyxy, g.confidence, g.class_id, g.node) for g in groups), strict=True)
        xyxy, confidence, class_id, node = map(np.concatenate, columns)
        return Detections(xyxy, confidence, class_id, node, parts, groups[0].class_names)

    def __len__(self) -> int:
        return len(self.confidence)

    def __getitem__(self, rows: np.ndarray | slice) -> "Detections":
        xyxy, confidence, class_id = self.xyxy[rows], self.confidence[rows], self.class_id[rows]
        node, track = self.node[rows], None if self.track is None else self.track[rows]
        return Detections(
            xyxy, confidence, class_id, node, self.parts[rows], self.class_names, track, self.search
        )

    @property
    def class_name(self) -> np.ndarray:
        """(n,) of str."""
        return np.array(self.class_names, str)[self.class_id]

    def counts(self) -> dict[str, int]:
        """For every class, in order."""
        counts = np.bincount(self.class_id, minlength=len(self.class_names))
        return dict(zip(self.class_names, counts.tolist(), strict=True))

    def best_first(self) -> "Detections":
        return self[np.argsort(-self.confidence, kind="stable")]

    def of_class(self, name: str) -> "Detections":
        return self[self.class_id == self.class_names.index(name)]

    def above(self, thresholds: Mapping[str, float]) -> "Detections":
        return self[self.reach(thresholds)]

    def reach(self, thresholds: Mapping[str, float]) -> np.ndarray:
        """A mask (n,) of those that reach the threshold of their class."""
        return self.confidence >= np.array([thresholds[name] for name in self.class_names])[self.class_id]

    def moved(self, x: float, y: float) -> "Detections":
        shift = np.array([x, y, x, y], np.float32)
        return replace(self, xyxy=self.xyxy + shift, parts=self.parts + shift)

    def to_list(self) -> list[Detection]:
        rows = zip(self.class_id, self.confidence.tolist(), self.xyxy.tolist(), self.node, strict=True)
        parts = (tuple(Box(*box) for box in boxes if not math.isnan(box[0])) for boxes in self.parts.tolist())
        tracks = [None] * len(self) if self.track is None else self.track.tolist()
        return [
            Detection(self.class_names[class_id], score, Box(*box), node, part_boxes, track)
            for (class_id, score, box, node), part_boxes, track in zip(rows, parts, tracks, strict=True)
        ]
