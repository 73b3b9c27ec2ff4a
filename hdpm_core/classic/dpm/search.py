"""The one search over a pyramid. Detection, hard negatives and latent positives are all queries to it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hdpm_core.base.kernels import kernel
from hdpm_core.base.workers import parallel_map
from hdpm_core.classic.dpm.model import MAX_PARTS
from hdpm_core.classic.dpm.packing import PackedComponent, as_words
from hdpm_core.classic.dpm.score_kernels import place_parts, score_rectangle
from hdpm_core.classic.features.pyramid import Pyramid

# A scored placement of a component. `box` is the root's window, clipped to the image.
WINDOW = np.dtype(
    [
        ("box", np.float64, 4),
        ("score", np.float32),
        ("component", np.int32),
        ("mirrored", np.int32),
        ("level", np.int32),
        ("x", np.int32),
        ("y", np.int32),
        ("shifts", np.int8, (MAX_PARTS, 2)),
    ]
)


class Query(NamedTuple):
    """The `limit` best windows of each component that score above `min_score`, and whose greatest IoU
    with `boxes` (n, 4) lies within `min_iou` and `max_iou`."""

    min_score: float
    limit: int
    boxes: np.ndarray = np.empty((0, 4))
    min_iou: float = 0.0
    max_iou: float = 1.0
    peaks_only: bool = False  # pass over a window if one of its eight neighbours scores higher


def search(pyramid: Pyramid, components: Sequence[PackedComponent], query: Query) -> np.ndarray:
    """WINDOW records, best first."""
    geometry = _Geometry(
        pyramid.levels, pyramid.cell_pixels, pyramid.per_octave, pyramid.border, *pyramid.image_size
    )
    query = query._replace(
        min_score=float(query.min_score), boxes=np.array(query.boxes, np.float64, order="C")
    )

    def search_component(index: int) -> np.ndarray:
        slots = np.zeros(query.limit, WINDOW)
        found = slots[: _search(as_words(pyramid.cells), geometry, components[index], query, slots)]
        found["component"] = index
        return found

    windows = np.concatenate(list(parallel_map(search_component, range(len(components)))), dtype=WINDOW)
    return windows[np.argsort(-windows["score"], kind="stable")]


class _Geometry(NamedTuple):
    levels: np.ndarray
    cell_pixels: np.ndarray
    per_octave: int
    border: int
    width: int
    height: int


@kernel
def _window(
    x: int, y: int, size: tuple[int, int], context: int, step: float, image: tuple[int, int]
) -> tuple[float, ...]:
    return (
        max((x + context) * step, 0.0),
        max((y + context) * step, 0.0),
        min((x + size[0] - context) * step, image[0]),
        min((y + size[1] - context) * step, image[1]),
    )


@kernel
def _greatest_iou(window: tuple[float, ...], boxes: np.ndarray) -> float:
    greatest, area = 0.0, (window[2] - window[0]) * (window[3] - window[1])
    for i in range(len(boxes)):
        width = min(window[2], boxes[i, 2]) - max(window[0], boxes[i, 0])
        height = min(window[3], boxes[i, 3]) - max(window[1], boxes[i, 1])
        if width > 0 and height > 0:
            union = area + (boxes[i, 2] - boxes[i, 0]) * (boxes[i, 3] - boxes[i, 1]) - width * height
            greatest = max(greatest, width * height / union)
    return greatest


@kernel
def _root_positions(
    geometry: _Geometry, level: int, component: PackedComponent, query: Query
) -> tuple[int, ...]:
    """Left, top, width and height of the positions worth scoring on a level."""
    border, size, step = geometry.border, (component.columns, component.rows), geometry.cell_pixels[level]
    context, image = component.context, (geometry.width, geometry.height)
    # A root may leave the image as far as keeps its parts inside voc-release5's padding of the finer level.
    fine = level - geometry.per_octave
    left, top = -(component.overhang[0] // 2) - border, -(component.overhang[1] // 2) - border
    right = (geometry.levels[fine, 2] + component.overhang[0]) // 2 - size[0]
    bottom = (geometry.levels[fine, 1] + component.overhang[1]) // 2 - size[1]
    if context:  # box regression sees the edge through the context, so the window need hardly leave
        left = top = -context - 1
        right = geometry.levels[level, 2] + context + 1 - size[0]
        bottom = geometry.levels[level, 1] + context + 1 - size[1]
    if query.min_iou > 0:
        x0, y0, x1, y1 = right + 1, bottom + 1, left - 1, top - 1
        for y in range(top, bottom + 1):
            for x in range(left, right + 1):
                window = _window(x + border, y + border, size, context, step, image)
                if _greatest_iou(window, query.boxes) >= query.min_iou:
                    x0, y0, x1, y1 = min(x0, x), min(y0, y), max(x1, x), max(y1, y)
        left, top, right, bottom = x0, y0, x1, y1
    return left, top, right - left + 1, bottom - top + 1


@kernel
def _is_peak(scores: np.ndarray, side: int, x: int, y: int) -> bool:
    for row in range(max(y - 1, 0), min(y + 2, scores.shape[1])):
        for column in range(max(x - 1, 0), min(x + 2, scores.shape[2])):
            if scores[side, row, column] > scores[side, y, x]:
                return False
    return True


@kernel
def _push(heap: np.ndarray, scores: np.ndarray, slot: int) -> None:
    """Add the next slot to a heap of all the slots before it, lowest score first."""
    at = slot
    while at > 0 and scores[heap[(at - 1) // 2]] > scores[slot]:
        heap[at] = heap[(at - 1) // 2]
        at = (at - 1) // 2
    heap[at] = slot


@kernel
def _sink_first(heap: np.ndarray, scores: np.ndarray) -> None:
    """Restore the heap after its first slot's score has risen."""
    at = 0
    while 2 * at + 1 < len(heap):
        child = 2 * at + 1
        if child + 1 < len(heap) and scores[heap[child + 1]] < scores[heap[child]]:
            child += 1
        if scores[heap[at]] <= scores[heap[child]]:
            break
        heap[at], heap[child] = heap[child], heap[at]
        at = child


@kernel
def _level(words: np.ndarray, levels: np.ndarray, index: int) -> np.ndarray:
    first, rows, columns = levels[index, 0], levels[index, 1], levels[index, 2]
    return words[first : first + rows * columns].reshape(rows, columns, words.shape[1])


@kernel
def _search(
    words: np.ndarray, geometry: _Geometry, component: PackedComponent, query: Query, out: np.ndarray
) -> int:
    """Fill `out` from its start with the best windows, in no order, and return their number."""
    border = geometry.border
    size = (component.columns, component.rows)
    image = (geometry.width, geometry.height)
    heap, kept_scores = np.empty(len(out), np.int64), np.empty(len(out), np.float64)
    count, floor = 0, query.min_score
    for level in range(geometry.per_octave, len(geometry.levels)):
        left, top, width, height = _root_positions(geometry, level, component, query)
        if width <= 0 or height <= 0:
            continue
        coarse = _level(words, geometry.levels, level)
        fine = _level(words, geometry.levels, level - geometry.per_octave)
        scores, part_responses = score_rectangle(coarse, fine, component, (left, top, width, height), border)
        bias, step = component.offsets[int(level >= 2 * geometry.per_octave)], geometry.cell_pixels[level]
        for side in range(2):
            for y in range(height):
                for x in range(width):
                    score = scores[side, y, x] + bias
                    if score <= floor or (query.peaks_only and not _is_peak(scores, side, x, y)):
                        continue
                    box = _window(left + x + border, top + y + border, size, component.context, step, image)
                    if box[2] <= box[0] or box[3] <= box[1]:
                        continue
                    if not query.min_iou <= _greatest_iou(box, query.boxes) <= query.max_iou:
                        continue
                    slot = count if count < len(out) else heap[0]
                    window = out[slot]
                    window.score, window.mirrored, window.level = score, side, level
                    window.x, window.y = left + x, top + y
                    for edge in range(4):
                        window.box[edge] = box[edge]
                    place_parts(part_responses, component, side, x, y, window.shifts)
                    kept_scores[slot] = score
                    if count < len(out):
                        count += 1
                        _push(heap, kept_scores, slot)
                    else:
                        _sink_first(heap, kept_scores)
                    if count == len(out):
                        floor = kept_scores[heap[0]]
    return count
