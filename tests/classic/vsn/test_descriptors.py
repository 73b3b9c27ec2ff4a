import numpy as np
import pytest

from hdpm_core.classic.vsn.descriptors import MIRROR, Compression, dense_sift, layout
from tests.classic.vsn.twins import texture


def in_reading_order(features):
    return features.take(np.lexsort(features.points.T))


def test_a_ramp_votes_for_its_own_direction_alone():
    brighter_downwards = np.broadcast_to(np.arange(200, dtype=np.uint8)[:, None, None], (200, 200, 3))
    features = dense_sift(brighter_downwards)
    assert len(features) == 19 * 19
    energy = (features.descriptors.reshape(-1, 8, 16) ** 2).sum(axis=2)
    np.testing.assert_allclose(energy[:, 4], 1, atol=1e-3)


def test_a_pale_object_is_described_as_a_dark_one():
    picture = np.random.default_rng(0).integers(0, 256, (120, 200, 3), np.uint8)
    np.testing.assert_allclose(
        dense_sift(255 - picture).descriptors, dense_sift(picture).descriptors, atol=0.01
    )


def test_size_and_contrast_hardly_change_the_descriptors():
    crop = texture(0)
    plain, changed = dense_sift(crop), dense_sift(crop.repeat(2, axis=0).repeat(2, axis=1) // 2 + 40)
    np.testing.assert_array_equal(plain.points, changed.points)
    assert (plain.descriptors * changed.descriptors).sum(axis=1).min() > 0.99


def test_permuting_a_descriptor_equals_describing_the_mirrored_crop():
    crop = texture(1, 200, 137)
    plain, mirrored = dense_sift(crop), dense_sift(crop[:, ::-1])
    counterpart = np.lexsort((-plain.points[:, 0], plain.points[:, 1]))
    np.testing.assert_allclose(plain.descriptors[counterpart][:, MIRROR], mirrored.descriptors, atol=2e-3)


def test_compressed_features_mirror_by_their_signs():
    crop = texture(2)
    compression = Compression.fit([dense_sift(texture(seed)) for seed in range(4)])
    derived = in_reading_order(compression.mirrored(compression.apply(dense_sift(crop))))
    described = in_reading_order(compression.apply(dense_sift(crop[:, ::-1])))
    np.testing.assert_array_equal(derived.points, described.points)
    np.testing.assert_allclose(derived.descriptors, described.descriptors, atol=2e-3)
    np.testing.assert_allclose(layout(derived), layout(described), atol=2e-3)


@pytest.mark.parametrize("shape", [(0, 5), (1, 1), (60, 80)])
def test_a_flat_crop_has_no_features(shape):
    assert len(dense_sift(np.full((*shape, 3), 90, np.uint8))) == 0
