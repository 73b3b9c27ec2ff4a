"""Outlines and poses are told apart with no kpt_shape, on random objects."""

from itertools import product

import numpy as np
import pytest

from hdpm_core.data.formats.yolo.layout import Layout


def random_box(rng):
    size = rng.uniform(0.03, 0.6, 2)
    return rng.uniform(size / 2, 1 - size / 2), size


def outline(rng, corners):
    """Points around an ellipse. It may overshoot the image, and is then cut off at 0 and 1."""
    centre, size = random_box(rng)
    angles = rng.uniform(0, 7) + (np.arange(corners) + rng.uniform(0, 0.5, corners)) * 2 * np.pi / corners
    return (centre + 0.7 * size * np.c_[np.cos(angles), np.sin(angles)]).clip(0, 1).round(6).ravel().tolist()


def pose(rng, points, flags):
    centre, size = random_box(rng)
    places = centre + size * rng.uniform(-0.5, 0.5, (points, 2))
    if flags:
        places = np.c_[places, rng.choice(flags, points)]
        places[places[:, 2] == 0] = 0
    return [*centre.tolist(), *size.tolist(), *places.ravel().tolist()]


@pytest.mark.parametrize("count", [1, 3, 50])
@pytest.mark.parametrize("corners", [(3, 4), (4, 5), (5, 6), (3, 30)])
def test_outlines_are_never_taken_for_poses(count, corners):
    for seed in range(15):
        rng = np.random.default_rng(seed)
        lines = [outline(rng, rng.integers(*corners)) for _ in range(count)]
        layout = Layout.of(lines)
        assert [layout.parts(line)[0] for line in lines] == list(map(len, lines)), seed


@pytest.mark.parametrize(
    ("points", "flags"),
    [
        *product((1, 2, 4, 5, 17), ((0, 1, 2), (2,), (0, 1))),
        *product((4, 5, 17), ((), (0.31, 0.98))),  # with no visibility, or with a model's confidence
    ],
)
def test_poses_are_recognised(points, flags):
    for seed in range(4):
        rng = np.random.default_rng(seed)
        lines = [pose(rng, points, flags) for _ in range(30)]
        assert Layout.of(lines).keypoints == len(lines[0]) - 4, seed
