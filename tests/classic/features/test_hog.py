import numpy as np
import pytest

from hdpm_core.classic.features.hog import Hog
from hdpm_core.classic.features.hog_kernels import shrink
from hdpm_core.data.images import read_image
from tests.classic.features.twins import slow_hog, slow_shrink


def noise(height, width, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)


def test_features_agree_with_voc_release5(shared):
    pyramid = Hog().pyramid(read_image(shared / "reference/hog-input.png"), 1, 10, exact=True)
    expected = np.load(shared / "reference/hog-expected.npz")
    np.testing.assert_allclose(pyramid.level(0), expected["cell4"], rtol=0, atol=1e-5)
    np.testing.assert_allclose(pyramid.level(10), expected["cell8"], rtol=0, atol=1e-5)


@pytest.mark.parametrize("size", [(40, 48), (36, 61), (27, 35)])
def test_features_agree_with_their_twin_whichever_way_the_sides_round(size):
    image = noise(*size)
    pyramid = Hog().pyramid(image, 1, 1, exact=True)
    np.testing.assert_allclose(pyramid.level(0), slow_hog(image, 4), atol=1e-5)
    np.testing.assert_allclose(pyramid.level(1), slow_hog(image, 8), atol=1e-5)


@pytest.mark.parametrize(("source", "target"), [((30, 41), (28, 38)), ((31, 40), (16, 20)), ((2, 1), (1, 1))])
def test_shrinking_averages_areas(source, target):
    planes = np.random.default_rng(1).random((3, *source), np.float32)
    np.testing.assert_allclose(shrink(planes, *target), slow_shrink(planes, *target), atol=1e-5)


def test_bytes_are_the_rounded_floats():
    hog, image = Hog(), noise(90, 120)
    floats, rounded = (hog.pyramid(image, 1, 3, exact=exact).cells for exact in (True, False))
    assert rounded.dtype == np.uint8
    assert (np.abs(rounded * hog.byte_steps - floats) <= 0.501 * hog.byte_steps).all()


def test_the_mirror_permutation_gives_the_features_of_the_mirrored_image():
    # Floats, since a vertical gradient, which integers often give, falls to the same side in both.
    hog, image = Hog(), np.random.default_rng(2).random((48, 64, 3), np.float32) * 255
    plain, mirrored = (hog.pyramid(pixels, 1, 1, exact=True).level(1) for pixels in (image, image[:, ::-1]))
    np.testing.assert_allclose(mirrored, plain[:, ::-1, hog.mirror], atol=1e-5)


def test_levels_go_on_while_the_short_side_has_40_pixels():
    pyramid = Hog().pyramid(noise(160, 300), 1, 2)
    np.testing.assert_allclose(pyramid.cell_pixels, 4 * np.sqrt(2) ** np.arange(7))
    assert pyramid.levels[:, 1].tolist() == [38, 26, 18, 12, 8, 5, 3]


def test_cell_sizes_are_in_pixels_of_the_source_image():
    pyramid = Hog().pyramid(noise(160, 320), 0.5, 1)
    assert (pyramid.cell_pixels[1], pyramid.level(1).shape, pyramid.image_size) == (
        16,
        (8, 18, 32),
        (320, 160),
    )
