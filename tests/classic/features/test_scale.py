import numpy as np
import pytest

from hdpm_core.classic.features.scale import ScanScale
from hdpm_core.data.boxes import Box
from hdpm_core.ops.tiling import tiles


def scale_for(object_side, image_size):
    return ScanScale.for_objects(np.full(30, object_side**2), np.full(30, np.prod(image_size)))


def test_small_objects_are_enlarged_until_a_root_fits_them():
    assert scale_for(20, (640, 480)).of(640, 480) == pytest.approx(2**1.5)


def test_small_objects_in_large_photos_are_scanned_at_full_size():
    assert scale_for(60, (1024, 768)).of(4000, 3000) == 1


def test_a_large_photo_of_a_large_object_is_scanned_like_its_small_copy():
    scale = scale_for(300, (500, 375))
    assert 6000 * scale.of(6000, 4000) == pytest.approx(600 * scale.of(600, 400))


def test_the_scanned_size_is_bounded():
    assert 12_000 * 12_000 * scale_for(5, (640, 480)).of(12_000, 12_000) ** 2 == pytest.approx(16e6)


def test_a_large_photo_of_small_objects_keeps_its_scale_in_tiles():
    assert scale_for(32, (640, 480)).in_tiles(6000, 4000) == scale_for(32, (640, 480)).of(640, 480) == 2


@pytest.mark.parametrize("size", [(6000, 4000), (3000, 2000), (12_000, 12_000), (60_000, 300)])
@pytest.mark.parametrize("zoom", [1, 8])
def test_tiles_fit_in_memory_and_see_all_of_each_object(size, zoom):
    parts = tiles(*size, scale_for(32, (640, 480)).in_tiles(*size, zoom))
    assert len(parts) > 1 and all(tile.frame.area * tile.scale**2 <= 16e6 + 1 for tile in parts)
    random = np.random.default_rng(0)
    for side in np.geomspace(5, min(size), 200):
        box = Box(0, 0, side, side).moved(*random.uniform(0, np.subtract(size, side)))
        owners = [tile.frame for tile in parts if tile.answers_for(np.array([box]))[0]]
        assert owners and all(
            f.x0 <= box.x0 and f.y0 <= box.y0 and box.x1 <= f.x1 and box.y1 <= f.y1 for f in owners
        )
