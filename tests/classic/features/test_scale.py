import numpy as np
import pytest

from hdpm_core.classic.features.scale import ScanScale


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
