import numpy as np
import pytest

from hdpm_core.classic.vsn.descriptors import Features
from hdpm_core.classic.vsn.matching import match_features
from tests.classic.vsn.twins import best_matches


def random_features(rng, count, reach=90):
    descriptors = rng.normal(size=(count, 16))
    descriptors /= np.linalg.norm(descriptors, axis=1, keepdims=True)
    return Features(rng.uniform(-reach, reach, (count, 2)).astype(np.float32), descriptors.astype(np.float32))


@pytest.mark.parametrize("count", [1, 7, 45])
def test_the_kernels_agree_with_their_slow_twin(count):
    rng = np.random.default_rng(count)
    features, mirrored = random_features(rng, count, 40), random_features(rng, count, 40)
    partners = [random_features(rng, size, 40) for size in (60, 0, 3, 361, 25, 90)]
    expected = [max(best_matches(features, p), best_matches(mirrored, p), key=sum) for p in partners]
    assert np.any(expected)
    assert match_features(features, mirrored, partners).tolist() == expected


def test_a_moved_turned_and_enlarged_copy_is_found_whichever_way_it_faces():
    rng = np.random.default_rng(0)
    features, unrelated = random_features(rng, 80), random_features(rng, 80)
    turn = 1.12 * np.array([[np.cos(0.15), np.sin(0.15)], [-np.sin(0.15), np.cos(0.15)]])
    copy = Features((features.points @ turn + (14, -6)).astype(np.float32), features.descriptors)
    for facings in ((features, unrelated), (unrelated, features)):
        found, by_chance = match_features(*facings, [copy, random_features(rng, 80)]).sum(axis=1)
        assert found >= 76
        assert by_chance < 20


def test_a_feature_of_the_partner_is_used_once():
    single = random_features(np.random.default_rng(0), 1)
    repeated = single.take(np.zeros(6, int))
    assert match_features(repeated, repeated, [single]).sum() == 1
