"""The first stage: root filters from boxes that are stretched to one shape per aspect-ratio group."""

from collections.abc import Sequence

import numpy as np

from hdpm_core.data.boxes import areas
from hdpm_core.dpm.examples import Examples, warped_examples
from hdpm_core.dpm.model import Component
from hdpm_core.dpm.parts import PART_SIDE
from hdpm_core.dpm.scenes import Positive, Scene
from hdpm_core.features.pyramid import Extractor

_ASPECT_SMOOTHING = 0.15
_RANDOM_WINDOWS = 12  # drawn from each image


def aspect_groups(positives: Sequence[Positive], count: int) -> np.ndarray:
    """A group for each positive: `count` equal groups, widest boxes first."""
    ranks = np.argsort(np.argsort(_log_aspects(positives), kind="stable"))
    return ranks * count // len(positives)


def blank_component(positives: Sequence[Positive], extractor: Extractor, share: float = 1.0) -> Component:
    """A root of zeros with the boxes' commonest aspect, and a `share` of their 20th-percentile area."""
    aspects, candidates = _log_aspects(positives), np.linspace(-2.5, 2.5, 201)
    density = np.exp(-0.5 * ((candidates[:, None] - aspects.clip(-2.5, 2.5)) / _ASPECT_SMOOTHING) ** 2).sum(
        axis=1
    )
    aspect = np.exp(candidates[density.argmax()])
    cells = areas(np.array([p.box * p.scene.scale / extractor.cell for p in positives]))
    fewest, most = extractor.root_cells
    area = max(fewest, share * min(np.percentile(cells, 20), most))
    rows, columns = (max(PART_SIDE // 2, round(np.sqrt(area * ratio))) for ratio in (aspect, 1 / aspect))
    return Component(
        root=np.zeros(
            (rows + 2 * extractor.context, columns + 2 * extractor.context, extractor.channels), np.float32
        ),
        parts=np.zeros((0, PART_SIDE, PART_SIDE, extractor.channels), np.float32),
        anchors=np.zeros((0, 2), np.int64),
        deformation=np.zeros((0, 4), np.float32),
        offsets=np.zeros(2),
    )


def warp_both_ways(positive: Positive, shapes: list[tuple[int, int]], extractor: Extractor) -> list[Examples]:
    """For each shape, the box as it is and mirrored."""
    pyramid, boxes = positive.scene.pyramid(), np.stack([positive.box, positive.box])
    return [warped_examples(boxes, np.arange(2), shape, pyramid, extractor) for shape in shapes]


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
    scene: Scene, shapes: list[tuple[int, int]], seed: int, extractor: Extractor
) -> list[Examples]:
    """For each shape, windows of random size and place that stay clear of the scene's objects."""
    pyramid, rng, found = scene.pyramid(), np.random.default_rng(seed), []
    for shape in shapes:
        sizes = rng.choice(pyramid.cell_pixels[:-1], (_RANDOM_WINDOWS, 1)) * shape[::-1]
        corners = rng.random((_RANDOM_WINDOWS, 2)) * (pyramid.image_size - sizes)
        boxes = np.column_stack([corners, corners + sizes])
        boxes = boxes[scene.is_clear(boxes) & (corners >= 0).all(axis=1)]
        found.append(warped_examples(boxes, np.arange(len(boxes)) % 2, shape, pyramid, extractor))
    return found


def _log_aspects(positives: Sequence[Positive]) -> np.ndarray:
    boxes = np.array([positive.box for positive in positives])
    return np.log((boxes[:, 3] - boxes[:, 1]) / (boxes[:, 2] - boxes[:, 0]))
