"""What a box head learns from: true boxes that are knocked out of place, and what the DPM really finds."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hdpm_core.classic.box_head.network import GRID, OUTWARDS, box_sizes, with_surround
from hdpm_core.classic.dpm.detection import find_by_vote
from hdpm_core.classic.dpm.model import Dpm
from hdpm_core.classic.dpm.packing import pack
from hdpm_core.classic.dpm.training.latent import FOUND_IOU
from hdpm_core.classic.dpm.training.scenes import NEGATIVE_IOU, Scene
from hdpm_core.classic.dpm.training.trainer import DpmJob
from hdpm_core.classic.features.pyramid_grids import pyramid_grids
from hdpm_core.ops.boxes import box_ioa, box_iou

_FOUND_SHARE = 0.27  # of the examples
_FOUND_PER_IMAGE = 10  # or two for each object, if that is more
_FOUND_MARGIN = -1.05
_FOUND_COVERED = 0.7
_MOST_SCANNED = 1000  # images
_TRUE_JITTER, _FOUND_JITTER = 0.3, 0.08  # of a box's size


class BoxHeadExamples(NamedTuple):
    grids: np.ndarray  # (n, GRID, GRID, channels) int8, in `FeatureExtractor.byte_steps`
    targets: np.ndarray  # (n, 5): the right outputs


class ExampleSource:
    def __init__(self, job: DpmJob, dpm: Dpm, rng: np.random.Generator) -> None:
        self._job, self._rng = job, rng
        self._complete = set(job.negative_scenes)
        true = [(positive.scene, positive.box, _TRUE_JITTER) for positive in job.positives]
        found = self._found(dpm)
        self._seeds = true + found
        shares = np.repeat([1 - _FOUND_SHARE, _FOUND_SHARE], [len(true), len(found)])
        shares /= np.repeat([len(true), len(found)], [len(true), len(found)])
        self._shares = shares / shares.sum()

    def draw(self, count: int) -> BoxHeadExamples:
        """Up to `count` new examples. Each image is visited once, since its pyramid may not be cached."""
        drawn = [self._seeds[index] for index in self._rng.choice(len(self._seeds), count, p=self._shares)]
        scenes, boxes, jitters = zip(*drawn, strict=True)
        jittered = _jittered(np.array(boxes), np.array(jitters), self._rng)
        rows = defaultdict(list)
        for row, scene in enumerate(scenes):
            rows[scene].append(row)
        grids, end = np.empty((count, GRID, GRID, self._job.backbone.channels), np.int8), 0
        targets = np.empty((count, 5), np.float32)
        for part in self._job.monitor.map(lambda s: self._examples(s, jittered[rows[s]]), list(rows)):
            start, end = end, end + len(part.grids)
            grids[start:end], targets[start:end] = part
        return BoxHeadExamples(grids[:end], targets[:end])

    def _found(self, dpm: Dpm) -> list[tuple[Scene, np.ndarray, float]]:
        job, packed = self._job, pack(dpm, self._job.backbone)

        def find(scene: Scene) -> list[tuple[Scene, np.ndarray, float]]:
            found, _ = find_by_vote(scene.pyramid(), dpm, packed, job.backbone, _FOUND_MARGIN, _FOUND_COVERED)
            most = max(_FOUND_PER_IMAGE, 2 * len(scene.objects))
            return [(scene, box, _FOUND_JITTER) for box in found.xyxy[:most]]

        order = self._rng.permutation(len(job.negative_scenes))[:_MOST_SCANNED]
        scenes: Sequence[Scene] = [job.negative_scenes[index] for index in order]
        return [seed for seeds in job.monitor.map(find, scenes) for seed in seeds]

    def _examples(self, scene: Scene, boxes: np.ndarray) -> BoxHeadExamples:
        pyramid, backbone = scene.pyramid(), self._job.backbone
        boxes = boxes.clip(0, np.tile(pyramid.image_size, 2))
        boxes = boxes[(box_sizes(boxes) >= 1).all(axis=1)]
        objects = np.vstack([scene.objects[scene.trusted], np.zeros(4)])  # so that there is always a nearest
        ious = box_iou(boxes, objects)
        moves = (objects[ious.argmax(axis=1)] - boxes) * OUTWARDS / box_sizes(boxes)
        targets = np.column_stack([moves, ious.max(axis=1)])
        # A box that misses every label may still hold an object: in a crowd, or in a partly labelled image.
        in_crowd = box_ioa(boxes, scene.ignored).max(axis=1, initial=0) > 0.5
        known = (targets[:, 4] >= FOUND_IOU) | (~in_crowd & (scene in self._complete))
        doubted = box_iou(boxes, scene.objects[~scene.trusted]).max(axis=1, initial=0)
        known &= doubted <= np.maximum(targets[:, 4], NEGATIVE_IOU)
        grids = pyramid_grids(pyramid, with_surround(boxes[known]), GRID, backbone)
        grids /= backbone.byte_steps
        return BoxHeadExamples(np.rint(grids, out=grids).astype(np.int8), targets[known])


def _jittered(boxes: np.ndarray, jitters: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Moved, resized and reshaped: some hardly, and some until they miss."""
    count, sizes = len(boxes), boxes[:, 2:] - boxes[:, :2]
    amounts = (jitters * rng.uniform(0.1, 1.6, count))[:, None]
    centres = boxes[:, :2] + sizes * (0.5 + 0.6 * amounts * rng.normal(size=(count, 2)))
    sizes = sizes * np.exp(amounts * (0.8 * rng.normal(size=(count, 2)) + rng.normal(size=(count, 1))))
    return np.hstack([centres - sizes / 2, centres + sizes / 2])
