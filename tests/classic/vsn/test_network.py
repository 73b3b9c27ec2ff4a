import numpy as np
import pytest

from hdpm_core.base import workers
from hdpm_core.base.errors import Stopped
from hdpm_core.base.monitor import Monitor
from hdpm_core.classic.vsn import network as vsn
from hdpm_core.classic.vsn.network import SimilarityNetwork
from hdpm_core.data.images import crop
from hdpm_core.data.opening import open_dataset
from tests.classic.vsn.twins import texture


def build(crops, seed=0, monitor=None):
    return SimilarityNetwork.build([picture.copy for picture in crops], seed, monitor)


def views(seed, count):
    """Slightly different crops of one texture, every other one mirrored."""
    whole, rng = texture(seed, 100, 220), np.random.default_rng(seed)
    corners = rng.integers(0, 16, (count, 2))
    return [whole[y : y + 80, x : x + 200][:, :: (-1) ** index] for index, (y, x) in enumerate(corners)]


def test_a_look_and_its_mirror_image_form_one_group():
    groups = build(views(0, 20) + views(1, 18)).cluster(range(38))
    assert [sorted(group) for group in groups] == [list(range(20)), list(range(20, 38))]


def test_a_large_class_matches_only_shortlists_and_finds_the_same_groups(monkeypatch):
    monkeypatch.setattr(vsn, "ALL_PAIRS_LIMIT", 10)
    monkeypatch.setattr(vsn, "MIN_SHORTLIST", 6)
    monkeypatch.setattr(vsn, "LANDMARK_PARTNERS", 8)
    match_features, partner_counts = vsn.match_features, []

    def counting(features, mirrored, partners):
        partner_counts.append(len(partners))
        return match_features(features, mirrored, partners)

    monkeypatch.setattr(vsn, "match_features", counting)
    groups = build(views(0, 24) + views(1, 22)).cluster(range(46))
    assert max(partner_counts) <= 6 + 8
    assert [sorted(group) for group in groups] == [list(range(24)), list(range(24, 46))]


def test_the_thread_count_does_not_change_the_affinity():
    crops, usual = [texture(seed, 60) for seed in range(45)], workers.thread_count()
    results = []
    try:
        for threads in (1, 3):
            workers.set_thread_count(threads)
            results.append(build(crops, seed=5).affinity)
    finally:
        workers.set_thread_count(usual)
    np.testing.assert_array_equal(*results)


def test_tiny_thin_and_flat_crops_are_placed_but_never_typical():
    noise = np.random.default_rng(0).integers(0, 256, (900, 900, 3), dtype=np.uint8)
    odd = [noise[:1, :1], noise[:2, :2], noise[:1], noise[:, :2], np.zeros((50, 50, 3), np.uint8)]
    network = build(odd + views(0, 18) + views(1, 18))
    groups = network.cluster(range(41))
    assert sorted(box for group in groups for box in group) == list(range(41))
    assert not any(set(group) & set(range(5, 23)) and set(group) & set(range(23, 41)) for group in groups)
    assert set(network.typical_first(range(41))[-5:]) == set(range(5))


@pytest.mark.parametrize("picture", [texture(0, 60), np.zeros((30, 30, 3), np.uint8)])
def test_identical_crops_are_not_split(picture):
    assert build([picture] * 44).cluster(range(44)) == [list(range(44))]


def test_a_class_of_one_box_matches_itself():
    assert build([texture(0)]).affinity.tolist() == [[vsn.LANDMARKS]]


def test_stopping_ends_the_build():
    monitor = Monitor(lambda event: monitor.stop.set())
    with pytest.raises(Stopped):
        build(views(0, 20), monitor=monitor)


def test_side_and_frontal_bicycles_fall_into_different_groups(shared):
    crops = [
        crop(record.read(), label.box)
        for record in open_dataset(shared / "data" / "voc-mini").split("train")
        for label in record.labels
        if label.class_name == "bicycle" and not label.difficult
    ]
    aspects = np.array([picture.shape[1] / picture.shape[0] for picture in crops])
    groups = build(crops).cluster(range(len(crops)))
    assert 2 <= len(groups) <= 4
    side_views, *others = (aspects[group[:15]] for group in groups)
    assert side_views.min() > 1.1
    assert any(other.max() < 0.9 for other in others)
