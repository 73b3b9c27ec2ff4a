"""First filters: roots from boxes warped to one shape per aspect-ratio group, and parts from a root."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import zoom

from hdpm_core.classic.dpm.model import Component
from hdpm_core.classic.dpm.training.examples import warped_examples
from hdpm_core.classic.dpm.training.scenes import Positive, Scene
from hdpm_core.classic.features.pyramid import FeatureExtractor
from hdpm_core.ops.boxes import box_area
from hdpm_core.solvers.svm import Examples

PART_SIDE = 6
FEWEST_ROOT_CELLS, _MOST_ROOT_CELLS = 16, 78  # images are enlarged, where they can be, to suit the most
_FIRST_NORM = 0.1
_FIRST_DEFORMATION = (0.1, 0, 0.1, 0)
_REPLACEMENTS = 3
_STILL_COUNTED = 0.05  # of the energy under a part: not zero, so that spare parts spread out
_ASPECT_SMOOTHING = 0.15
_RANDOM_WINDOWS = 12  # drawn from each image


def aspect_groups(positives: Sequence[Positive], count: int) -> np.ndarray:
    """A group for each positive: `count` equal groups, widest boxes first."""
    ranks = np.argsort(np.argsort(_log_aspects(positives), kind="stable"))
    return ranks * count // len(positives)


def blank_component(
    positives: Sequence[Positive], backbone: FeatureExtractor, share: float = 1.0
) -> Component:
    """A root of zeros with the boxes' commonest aspect, and a `share` of their 20th-percentile area."""
    aspects, candidates = _log_aspects(positives), np.linspace(-2.5, 2.5, 201)
    density = np.exp(-0.5 * ((candidates[:, None] - aspects.clip(-2.5, 2.5)) / _ASPECT_SMOOTHING) ** 2).sum(
        axis=1
    )
    aspect = np.exp(candidates[density.argmax()])
    cells = box_area(np.array([p.box * p.scene.scale / backbone.cell for p in positives]))
    area = max(FEWEST_ROOT_CELLS, share * min(np.percentile(cells, 20), _MOST_ROOT_CELLS))
    rows, columns = (max(PART_SIDE // 2, round(np.sqrt(area * ratio))) for ratio in (aspect, 1 / aspect))
    return Component(
        root=np.zeros((rows, columns, backbone.channels), np.float32),
        parts=np.zeros((0, PART_SIDE, PART_SIDE, backbone.channels), np.float32),
        anchors=np.zeros((0, 2), np.int64),
        deformation=np.zeros((0, 4), np.float32),
        offsets=np.zeros(2),
    )


def warp_both_ways(
    positive: Positive, shapes: list[tuple[int, int]], backbone: FeatureExtractor
) -> list[Examples]:
    """For each shape, the box as it is and mirrored."""
    pyramid, boxes = positive.scene.pyramid(), np.stack([positive.box, positive.box])
    return [warped_examples(boxes, np.arange(2), shape, pyramid, backbone) for shape in shapes]


def facing_sides(plain: np.ndarray, mirrored: np.ndarray) -> np.ndarray:
    """For each example, 0 or 1: the side that makes it face the same way as the others.

    This is two-means on the examples and their mirror images, with each pair kept apart. Only the
    difference within a pair matters, and its first principal component is a good start.
    """
    differences = plain.astype(np.float32) - mirrored
    direction = differences[0]
    for _ in range(30):
        direction = differences.T @ (differences @ direction)
        direction /= max(float(np.abs(direction).max()), 1e-9)
    for _ in range(20):
        direction = np.sign(differences @ direction) @ differences
    return (differences @ direction < 0).astype(np.int64)


def random_negatives(
    scene: Scene, shapes: list[tuple[int, int]], seed: int, backbone: FeatureExtractor
) -> list[Examples]:
    """For each shape, windows of random size and place that stay clear of the scene's objects."""
    pyramid, rng, found = scene.pyramid(), np.random.default_rng(seed), []
    for shape in shapes:
        sizes = rng.choice(pyramid.cell_pixels[:-1], (_RANDOM_WINDOWS, 1)) * shape[::-1]
        corners = rng.random((_RANDOM_WINDOWS, 2)) * (pyramid.image_size - sizes)
        boxes = np.column_stack([corners, corners + sizes])
        boxes = boxes[scene.is_clear(boxes) & (corners >= 0).all(axis=1)]
        found.append(warped_examples(boxes, np.arange(len(boxes)) % 2, shape, pyramid, backbone))
    return found


def _log_aspects(positives: Sequence[Positive]) -> np.ndarray:
    boxes = np.array([positive.box for positive in positives])
    return np.log((boxes[:, 3] - boxes[:, 1]) / (boxes[:, 2] - boxes[:, 0]))


def with_parts(component: Component, count: int) -> Component:
    """Cover as much as `count` parts can of the positive energy of the root, enlarged twice."""
    enlarged = zoom(component.root, (2, 2, 1), order=1, mode="nearest", grid_mode=True)
    energy = (enlarged.clip(min=0) ** 2).sum(axis=2)
    anchors: list[tuple[int, int]] = []
    # Place them greedily, then lift each in turn and put it back where it now does most good.
    for _ in range(count * (1 + _REPLACEMENTS)):
        anchors = anchors[1:] if len(anchors) == count else anchors
        uncovered = energy.copy()
        for x, y in anchors:
            uncovered[y : y + PART_SIDE, x : x + PART_SIDE] *= _STILL_COUNTED
        covered = sliding_window_view(uncovered, (PART_SIDE, PART_SIDE)).sum(axis=(2, 3))
        anchors.append(divmod(int(covered.argmax()), covered.shape[1])[::-1])

    parts = np.array([enlarged[y : y + PART_SIDE, x : x + PART_SIDE] for x, y in anchors])
    norms = np.sqrt((parts**2).sum(axis=(1, 2, 3), keepdims=True)).clip(min=1e-9)
    return replace(
        component,
        parts=parts * (_FIRST_NORM / norms),
        anchors=np.array(anchors),
        deformation=np.tile(np.array(_FIRST_DEFORMATION, np.float32), (count, 1)),
    )
