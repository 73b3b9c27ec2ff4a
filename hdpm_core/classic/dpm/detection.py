"""What one DPM finds in a pyramid: detections, best first, and the WINDOW record that leads each."""

import numpy as np

from hdpm_core.classic.box_head.network import WindowBoxHead
from hdpm_core.classic.dpm.box_regression import filter_boxes, regressed_boxes
from hdpm_core.classic.dpm.model import Dpm
from hdpm_core.classic.dpm.packing import PackedComponent
from hdpm_core.classic.dpm.search import Query, search
from hdpm_core.classic.features.pyramid import FeatureExtractor, Pyramid
from hdpm_core.ops.box_voting import vote_and_nms
from hdpm_core.ops.detections import Detections
from hdpm_core.ops.nms import nms

_FEWEST_CANDIDATES = 5000  # per component; large images get more, so that the limit is not felt
_SHARPNESS = 10  # a window's vote falls by a factor of e for each tenth of a margin
# The box head sees the best windows, and in a crowd some for each likely object.
_FEWEST_REFINED, _REFINED_PER_LIKELY, _LIKELY_MARGIN = 50, 12, -0.5


def find_by_nms(
    pyramid: Pyramid,
    dpm: Dpm,
    packed: list[PackedComponent],
    min_margin: float,
    nms_threshold: float,
    *,
    box_regression: bool = True,
) -> tuple[Detections, np.ndarray]:
    """As in voc-release5, each object is its best window."""
    windows, boxes = _candidates(pyramid, dpm, packed, min_margin, box_regression, peaks_only=False)
    kept = nms(boxes, windows["score"], nms_threshold)
    return Detections.of(boxes[kept], windows["score"][kept]), windows[kept]


def find_by_vote(
    pyramid: Pyramid,
    dpm: Dpm,
    packed: list[PackedComponent],
    backbone: FeatureExtractor,
    min_margin: float,
    nms_threshold: float,
    *,
    box_head: WindowBoxHead | None = None,
    views: float = 1.0,
    box_regression: bool = True,
) -> tuple[Detections, np.ndarray]:
    """Each object is the mean of its peak windows, and scores the soft maximum of their scores.

    A window's score is its margin, blended with the predicted IoU less 1, which is also -1 for background.
    `views` is the picture's area in training images. The box head sees that many times as many windows.
    """
    windows, boxes = _candidates(pyramid, dpm, packed, min_margin, box_regression, peaks_only=True)
    scores, sharpness = windows["score"], float(_SHARPNESS)
    if box_head:
        predicted_iou, weight = np.zeros(len(boxes)), backbone.box_head_weight
        likely = scores > _LIKELY_MARGIN
        objects = len(nms(boxes[likely], scores[likely], nms_threshold))
        best = slice(max(round(_FEWEST_REFINED * views), _REFINED_PER_LIKELY * objects))
        boxes[best], predicted_iou[best] = box_head.refine(
            boxes[best], pyramid, backbone, move=box_regression
        )
        scores, sharpness = (1 - weight) * scores + weight * (predicted_iou - 1), sharpness / (1 - weight)
    leaders, boxes, log_weights = vote_and_nms(boxes, sharpness * scores, nms_threshold)
    return Detections.of(boxes, log_weights / sharpness), windows[leaders]


def part_boxes(windows: np.ndarray, dpm: Dpm, pyramid: Pyramid) -> np.ndarray:
    """`Detections.parts` for WINDOW records."""
    parts = np.full((len(windows), max(len(c.parts) for c in dpm.components), 4), np.nan)
    for index, component in enumerate(dpm.components):
        rows = windows["component"] == index
        parts[rows, : len(component.parts)] = filter_boxes(windows[rows], component, pyramid)[:, 1:]
    return parts


def _candidates(
    pyramid: Pyramid,
    dpm: Dpm,
    packed: list[PackedComponent],
    min_margin: float,
    box_regression: bool,
    *,
    peaks_only: bool,
) -> tuple[np.ndarray, np.ndarray]:
    limit = max(_FEWEST_CANDIDATES, len(pyramid.cells) // 20)
    windows = search(pyramid, packed, Query(min_margin, limit, peaks_only=peaks_only))
    return windows, regressed_boxes(windows, dpm, pyramid) if box_regression else windows["box"]
