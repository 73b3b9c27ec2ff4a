import numpy as np
import pytest

from hdpm_core.metrics import bootstrap
from hdpm_core.metrics.average_precision import PrecisionRecall
from hdpm_core.metrics.bootstrap import paired_gain
from hdpm_core.metrics.matching import GroundTruth
from tests.metrics.making import curve_of, matches_of

OBJECT, ELSEWHERE = [0, 0, 10, 10], [50, 50, 60, 60]


def truths(images):
    return [GroundTruth(np.array([OBJECT], dtype=float), np.array([False]))] * images


def detections(images, skill, seed):
    """In each image a hit and a false positive, whose scores lie `skill` apart on average."""
    scores = np.random.default_rng(seed).normal([skill, 0], size=(images, 2))
    return [(np.array([OBJECT, ELSEWHERE]), row) for row in scores]


def matches(images, skill, seed):
    return matches_of(detections(images, skill, seed), truths(images))


def test_the_interval_is_that_of_evaluating_each_resample_in_full():
    old, new = detections(15, 0.5, 1), detections(15, 1, 2)
    random, gains = np.random.default_rng(3), []
    for _ in range(40):
        drawn = random.integers(15, size=15)
        before, after = (curve_of([own[i] for i in drawn], truths(15)).ap for own in (old, new))
        gains.append(after - before)
    gain = paired_gain([(matches_of(old, truths(15)), matches_of(new, truths(15)))], resamples=40, seed=3)
    assert [gain.low, gain.high] == pytest.approx(np.quantile(gains, [0.025, 0.975]))


def test_a_better_detector_is_told_from_an_equal_one():
    weak, equal, strong = matches(200, 0.5, 1), matches(200, 0.5, 2), matches(200, 2, 3)
    gain = paired_gain([(weak, strong)])
    assert 0 < gain.low < gain.points < gain.high
    assert gain.points == pytest.approx(strong.curve.ap - weak.curve.ap)
    assert paired_gain([(strong, weak)]).is_clear
    assert not paired_gain([(weak, equal)]).is_clear


def test_classes_share_their_draws():
    weak, strong = matches(30, 0.5, 1), matches(30, 2, 3)
    gain = paired_gain([(weak, strong), (strong, weak)])
    assert (gain.points, gain.low, gain.high) == (0, 0, 0)


def blind_and_sighted(showing):
    """On six images, of which so many show the object."""
    nothing, rest = (np.empty((0, 4)), np.empty(0)), 6 - showing
    known = [*truths(showing), *[GroundTruth(np.empty((0, 4)), np.empty(0, dtype=bool))] * rest]
    found = [(np.array([OBJECT]), np.ones(1))] * showing
    return matches_of([nothing] * 6, known), matches_of([*found, *[nothing] * rest], known)


def test_draws_without_the_object_are_left_out():
    assert paired_gain([blind_and_sighted(1), blind_and_sighted(6)]).low == 100


def test_no_gain_is_clear_on_a_handful_of_images():
    assert paired_gain([blind_and_sighted(4)]).verdict == "+100.0 AP, maybe chance (95% interval unknown)"
    assert paired_gain([blind_and_sighted(5)]).is_clear


def test_detectors_on_different_images_cannot_be_paired():
    with pytest.raises(ValueError, match="same images"):
        paired_gain([(matches(5, 1, 1), matches(6, 1, 1))])


@pytest.mark.parametrize("repeats", [1, 2000])
def test_resampled_ap_is_the_ap_of_the_repeated_images(repeats):
    """Many draws are worked out in batches."""
    rng, positives = np.random.default_rng(0), np.full(9, 7)
    images, hits, draws = rng.integers(0, 9, 60), rng.random(60) < 0.4, rng.integers(0, 3, (5, 9))
    aps = bootstrap.resampled_aps(images, hits, positives, np.repeat(draws, repeats, axis=0))
    for ap, row in zip(aps[repeats - 1 :: repeats], draws, strict=True):
        ranks = np.repeat(np.arange(60), row[images])
        assert ap == pytest.approx(PrecisionRecall.of(-ranks, hits[ranks], row @ positives).ap)
