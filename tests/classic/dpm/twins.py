"""Random models and pyramids, and slow, obvious scoring."""

import itertools

import numpy as np

from hdpm_core.classic.dpm.model import Component
from hdpm_core.classic.features.hog import Hog
from hdpm_core.classic.features.pyramid import Pyramid, level_table


class WideFeatures:
    """Features that are unlike HOG in channels, mirroring and border, to hold the kernels to the seam."""

    channels = 64
    context = 0
    mirror = np.arange(64)
    byte_steps = np.full(64, 1 / 127, np.float32)
    typical = np.append(np.full(63, 0.5, np.float32), np.float32(0))


def random_component(rng, shape, part_count, channels=32):
    return Component(
        root=rng.normal(0, 0.05, (*shape, channels)).astype(np.float32),
        parts=rng.normal(0, 0.05, (part_count, 6, 6, channels)).astype(np.float32),
        anchors=rng.integers(0, [2 * shape[1] - 5, 2 * shape[0] - 5], (part_count, 2)),
        deformation=(rng.random((part_count, 4)) * 0.04 - [0, 0.02, 0, 0.02]).astype(np.float32),
        offsets=rng.normal(size=2),
    )


def random_pyramids(rng, backbone):
    """The same three octaves as bytes and as floats."""
    border = int(isinstance(backbone, Hog))
    levels, count = level_table(
        [(16 // 2**level - 2 * border, 24 // 2**level - 2 * border) for level in range(3)]
    )
    cells = rng.integers(0, 128, (count, backbone.channels), np.uint8)
    cells[:, -1] = 0
    geometry = levels, np.array([4.0, 8, 16]), 1, border, (96, 64)
    return Pyramid(cells, *geometry), Pyramid(cells * backbone.byte_steps, *geometry)


def slow_response(level, weights, x, y):
    padded = np.pad(level, ((40, 40), (40, 40), (0, 0)))
    padded[..., -1] = np.pad(level[..., -1], 40, constant_values=1)
    return (padded[y + 40 : y + 40 + weights.shape[0], x + 40 : x + 40 + weights.shape[1]] * weights).sum()


def slow_score(pyramid, component, backbone, window):
    """The score of a root's position, and each part's best (dx, dy)."""
    level, x, y, mirrored = (int(window[name]) for name in ("level", "x", "y", "mirrored"))

    def side(weights):
        return weights[:, ::-1, backbone.mirror] if mirrored else weights

    score = (
        slow_response(pyramid.level(level), side(component.root), x, y) + component.offsets[int(level >= 2)]
    )
    shifts = []
    for part, (ax, ay), (a, b, c, d) in zip(
        component.parts, component.anchors, component.deformation, strict=True
    ):
        if mirrored:
            ax, b = 2 * component.shape[1] - 6 - ax, -b
        left, top = 2 * x + ax + pyramid.border, 2 * y + ay + pyramid.border
        placements = {
            (dx, dy): slow_response(pyramid.level(level - 1), side(part), left - dx, top - dy)
            - (a * dx**2 + b * dx + c * dy**2 + d * dy)
            for dx, dy in itertools.product(range(-4, 5), repeat=2)
        }
        shifts.append(max(placements, key=placements.get))
        score += placements[shifts[-1]]
    return score, shifts
