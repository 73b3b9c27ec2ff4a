"""A component's weights, laid out for the scoring kernels.

One vector holds a whole mirrored pair: lanes 0–7 are the parts as they are, and lanes 8–15 the same parts
mirrored. The two roots alone would leave 14 lanes idle, so each is cut into up to eight rigid tiles.
"""

import math
from typing import NamedTuple

import numpy as np

from hdpm_core.base.vectors import BLOCK_CHANNELS, BYTE_LIMIT, LANES
from hdpm_core.classic.dpm.model import MAX_PARTS, MAX_SHIFT, Component, Dpm
from hdpm_core.classic.features.pyramid import FeatureExtractor

# Roots step two part cells at a time, so deformation is needed at every second cell only. One more tap
# than the range of shifts lets lanes with even and odd anchors share that grid.
TAPS = 2 * MAX_SHIFT + 2


class Bank(NamedTuple):
    """LANES filters of one size."""

    weights: np.ndarray  # (channel blocks × rows, words in a row, LANES), as `correlate_tile` reads them
    gains: np.ndarray  # (LANES,): from sums of products to scores
    outside: np.ndarray  # (LANES,): the responses where a filter lies wholly in the padding
    padding: np.ndarray  # (words in a cell,): a cell of padding
    origins: np.ndarray  # (LANES, 2): x, y of each filter from the root's corner, in cells of its level
    rows: int
    columns: int


class PackedComponent(NamedTuple):
    root_tiles: Bank
    parts: Bank
    part_count: int
    shift_scores: np.ndarray  # (2, TAPS, LANES): minus the cost of each tap along x and y; -inf out of range
    offsets: np.ndarray
    rows: int
    columns: int
    context: int  # cells of the root on each side that lie outside its window
    overhang: tuple[int, int]  # x, y: the size of the model's largest root; a root may leave by half of this


def mirrored(filters: np.ndarray, backbone: FeatureExtractor) -> np.ndarray:
    """Filters or features (…, rows, columns, channels) as seen in a mirror."""
    return filters[..., ::-1, backbone.mirror]


def both_anchors(component: Component) -> np.ndarray:
    """Anchors (2, parts, 2), as they are and mirrored."""
    anchors = np.stack([component.anchors, component.anchors]).astype(np.int64)
    anchors[1, :, 0] = 2 * component.shape[1] - component.parts.shape[2] - anchors[0, :, 0]
    return anchors


def pack(dpm: Dpm, backbone: FeatureExtractor, *, exact: bool = False) -> list[PackedComponent]:
    """Pack for pyramids of floats if `exact`, otherwise for pyramids of bytes."""
    overhang = max(c.shape[1] for c in dpm.components), max(c.shape[0] for c in dpm.components)
    return [_pack_component(component, backbone, overhang, exact) for component in dpm.components]


def _pack_component(
    component: Component, backbone: FeatureExtractor, overhang: tuple[int, int], exact: bool
) -> PackedComponent:
    tiles, origins = _cut_into_tiles(np.stack([component.root, mirrored(component.root, backbone)]))
    parts = np.stack([component.parts, mirrored(component.parts, backbone)])
    return PackedComponent(
        root_tiles=_bank(tiles, origins, backbone, exact),
        parts=_bank(parts, both_anchors(component), backbone, exact),
        part_count=len(component.parts),
        shift_scores=_shift_scores(component),
        offsets=component.offsets.astype(np.float32),
        rows=component.shape[0],
        columns=component.shape[1],
        context=backbone.context,
        overhang=overhang,
    )


def _cut_into_tiles(roots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The smallest equal tiles (2, tiles, rows, columns, channels) that fit the lanes, and their origins."""
    _, rows, columns, _ = roots.shape
    sizes = [
        (math.ceil(rows / down), math.ceil(columns / (MAX_PARTS // down))) for down in range(1, MAX_PARTS + 1)
    ]
    height, width = min(sizes, key=math.prod)
    padded = np.pad(roots, ((0, 0), (0, -rows % height), (0, -columns % width), (0, 0)))
    origins = [(x, y) for y in range(0, rows, height) for x in range(0, columns, width)]
    tiles = np.stack([padded[:, y : y + height, x : x + width] for x, y in origins], axis=1)
    return tiles, np.array([origins, origins])


def _in_lanes(values: np.ndarray, dtype: type) -> np.ndarray:
    """Values (2, up to MAX_PARTS, …) as (LANES, …), with zeros in the idle lanes."""
    lanes: np.ndarray = np.zeros((2, MAX_PARTS, *values.shape[2:]), dtype)
    lanes[:, : values.shape[1]] = values
    return lanes.reshape(LANES, *values.shape[2:])


def _bank(filters: np.ndarray, origins: np.ndarray, backbone: FeatureExtractor, exact: bool) -> Bank:
    weights = _in_lanes(filters, np.float32)
    _, rows, columns, channels = weights.shape
    padding = np.eye(channels, dtype=np.float32)[-1]
    gains = np.ones(LANES, np.float32)
    if not exact:
        weights = weights * backbone.byte_steps
        gains = np.abs(weights).max(axis=(1, 2, 3)).clip(min=1e-20) / BYTE_LIMIT
        weights = np.rint(weights / gains[:, None, None, None]).astype(np.int8, order="C")
        padding = np.rint(padding / backbone.byte_steps).astype(np.uint8)
    outside = ((weights * padding.astype(np.float32)).sum(axis=(1, 2, 3)) * gains).astype(np.float32)

    blocks = channels // BLOCK_CHANNELS
    words = as_words(weights).reshape(LANES, rows, columns, blocks, -1).transpose(3, 1, 2, 4, 0)
    words = np.ascontiguousarray(words).reshape(blocks * rows, -1, LANES)
    return Bank(words, gains, outside, as_words(padding), _in_lanes(origins, np.int64), rows, columns)


def as_words(values: np.ndarray) -> np.ndarray:
    """Floats as they are, and bytes in groups of four along the last axis."""
    return values if values.dtype == np.float32 else values.view(np.int32)


def _shift_scores(component: Component) -> np.ndarray:
    costs = _in_lanes(np.stack([component.deformation, component.deformation * [1, -1, 1, 1]]), np.float32)
    parities = _in_lanes(both_anchors(component), np.int64).T % 2
    shifts = parities[:, None] + MAX_SHIFT - np.arange(TAPS)[:, None]  # anchor − position
    scores = -(costs.T[0::2, None] * shifts**2 + costs.T[1::2, None] * shifts)
    return np.where(np.abs(shifts) <= MAX_SHIFT, scores, -np.inf).astype(np.float32, order="C")
