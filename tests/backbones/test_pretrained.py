from pathlib import Path

import numpy as np
import pytest

from hdpm_core.backbones.store import Store
from hdpm_core.base.errors import Stopped
from hdpm_core.base.monitor import Monitor
from hdpm_core.classic.features import dinov2
from hdpm_core.classic.features.dinov2 import tokens_of
from hdpm_core.classic.files import read_backbone
from hdpm_core.data.images import read_image

pytestmark = pytest.mark.usefixtures("weights")


@pytest.fixture
def photo(shared):
    return read_image(min((shared / "data/voc-mini/JPEGImages").iterdir()))[:280, :280].copy()


def cosines(first, second):
    return (first * second).sum(axis=-1) / np.linalg.norm(first, axis=-1) / np.linalg.norm(second, axis=-1)


def test_every_token_agrees_with_the_reference(shared):
    found = tokens_of(read_image(shared / "reference/hog-input.png")[:98, :126], 1)
    np.testing.assert_allclose(found, np.load(shared / "reference/dinov2-expected.npy"), rtol=1e-3, atol=1e-3)


def test_tiles_give_each_token_in_its_place(photo, monkeypatch):
    whole = tokens_of(photo, 1).astype(float)
    monkeypatch.setattr(dinov2, "_MOST_TOKENS", 100)
    monkeypatch.setattr(dinov2, "_TILE_SIDE", 12)
    tiled = tokens_of(photo, 1).astype(float)
    in_place = cosines(whole, tiled).mean()
    assert 0.8 < in_place < 0.999
    assert all(
        cosines(whole, np.roll(tiled, step, axis)).mean() < in_place for step in (-1, 1) for axis in (0, 1)
    )


def test_stored_tokens_are_the_computed_ones(photo, monkeypatch):
    computed = tokens_of(photo, 0.5, Store(10**9))
    monkeypatch.setattr(dinov2, "_compute", None)
    np.testing.assert_array_equal(tokens_of(photo, 0.5, Store(10**9)), computed)


def test_a_stop_is_heeded_inside_the_network(photo):
    monitor = Monitor()

    def stop_and_compute(image):
        monitor.stop.set()
        return tokens_of(image, 1)

    with pytest.raises(Stopped):
        list(monitor.map(stop_and_compute, [photo]))


@pytest.mark.parametrize("size", [(1, 1), (5, 280), (280, 20)])
def test_any_size_of_image_has_a_pyramid_whose_bytes_are_its_floats(photo, size):
    backbone = read_backbone(Path(__file__).parents[1] / "released/run")
    floats, rounded = (
        backbone.pyramid(photo[: size[0], : size[1]], 1, 3, exact=exact).cells for exact in (True, False)
    )
    assert (
        len(floats) and (np.abs(rounded * backbone.byte_steps - floats) <= 0.501 * backbone.byte_steps).all()
    )
