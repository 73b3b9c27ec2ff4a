"""The latent steps: where each positive fits a model best, and which negatives the model falls for."""

import zlib
from collections.abc import Iterator, Sequence

import numpy as np

from hdpm_core.base.monitor import Monitor
from hdpm_core.classic.dpm.model import Dpm
from hdpm_core.classic.dpm.packing import PackedComponent, pack
from hdpm_core.classic.dpm.search import WINDOW, Query, search
from hdpm_core.classic.dpm.training.examples import window_examples
from hdpm_core.classic.dpm.training.scenes import NEGATIVE_IOU, Positive, Scene
from hdpm_core.classic.features.pyramid import FeatureExtractor, Pyramid
from hdpm_core.solvers.svm import Examples

FITTED_IOU = 0.7
FOUND_IOU = 0.5
_HARD_SCORE = -1.0
_NEGATIVES_PER_IMAGE = 30  # for each component


def best_windows(
    pyramid: Pyramid, packed: list[PackedComponent], box: np.ndarray, min_iou: float
) -> np.ndarray:
    """Each component's best window on a box, best first. Where none reaches that IoU, less will do."""
    windows = search(pyramid, packed, Query(-np.inf, 1, box[None], min_iou))
    if len(windows) == 0 and min_iou > FOUND_IOU:
        return best_windows(pyramid, packed, box, FOUND_IOU)
    return windows


def place_positives(
    dpm: Dpm, positives: Sequence[Positive], backbone: FeatureExtractor, monitor: Monitor
) -> np.ndarray:
    """WINDOW records (positives, components). Where a component has no window on a box, its score is -inf."""
    packed = pack(dpm, backbone)
    placed = np.zeros((len(positives), len(packed)), WINDOW)
    placed["score"] = -np.inf
    found = monitor.map(lambda one: best_windows(one.scene.pyramid(), packed, one.box, FITTED_IOU), positives)
    for row, windows in enumerate(found):
        placed[row, windows["component"]] = windows
    return placed


def hard_negatives(
    dpm: Dpm, scenes: Sequence[tuple[int, Scene]], backbone: FeatureExtractor, monitor: Monitor
) -> Iterator[list[tuple[list[int], Examples]]]:
    """For each of the numbered scenes, and each component: the keys and examples of its hard negatives."""
    packed = pack(dpm, backbone)

    def mine(numbered: tuple[int, Scene]) -> list[tuple[list[int], Examples]]:
        number, scene = numbered
        pyramid, found = scene.pyramid(), []
        query = Query(_HARD_SCORE, _NEGATIVES_PER_IMAGE, scene.objects, max_iou=NEGATIVE_IOU, peaks_only=True)
        windows = search(pyramid, packed, query)
        windows = windows[scene.is_clear(windows["box"])]
        windows["score"] = 0  # so that a key depends on the placement alone
        for index, component in enumerate(dpm.components):
            placed = windows[windows["component"] == index]
            keys = [number << 32 | zlib.crc32(window.tobytes()) for window in placed]
            found.append((keys, window_examples(placed, component, pyramid, backbone)))
        return found

    return monitor.map(mine, scenes)
