from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest

from hdpm_core.data.boxes import Box
from hdpm_core.data.dataset import ImageRecord, Label
from hdpm_core.data.opening import open_dataset
from hdpm_core.metrics.average_precision import PrecisionRecall
from hdpm_core.metrics.matching import FALSE_POSITIVE, IGNORED, GroundTruth, match
from tests.metrics.making import curve_of

LEFT, RIGHT = Box(0, 0, 10, 10), Box(20, 0, 30, 10)


def test_a_second_hit_is_false_and_every_hit_on_a_difficult_box_is_ignored():
    truth = GroundTruth(np.array([RIGHT, LEFT]), np.array([True, False]))
    matches = match(np.array([LEFT, RIGHT, LEFT, RIGHT, (50, 50, 60, 60)]), truth)
    assert matches.tolist() == [1, IGNORED, FALSE_POSITIVE, IGNORED, FALSE_POSITIVE]


def test_half_overlap_is_just_enough():
    truth = GroundTruth(np.array([LEFT]), np.array([False]))
    assert match(np.array([(0, 0, 10, 4.9), (0, 0, 10, 5)]), truth).tolist() == [FALSE_POSITIVE, 0]


def test_truth_holds_only_the_usable_boxes_of_the_class():
    labels = (
        Label("0", "cat", LEFT),
        Label("1", "cat", LEFT, usable=False),
        Label("2", "dog", LEFT),
        Label("3", "cat", RIGHT, difficult=True),
    )
    record = ImageRecord("a", Path("a.jpg"), 40, 40, labels, labelled=True, split="test")
    truth = GroundTruth.of(record, "cat")
    assert truth.boxes.tolist() == [list(LEFT), list(RIGHT)]
    assert truth.positives == 1
    assert match(np.array([LEFT]), GroundTruth.of(record, "cow")).tolist() == [FALSE_POSITIVE]


def test_average_precision_of_a_small_ranking():
    curve = PrecisionRecall.of(np.array([1.0, 4, 2, 3]), np.array([False, True, True, False]), positives=4)
    assert curve.ap == pytest.approx(100 * (1 + 2 / 3) / 4)
    assert curve.ap11 == pytest.approx(100 * (3 + 3 * 2 / 3) / 11)
    assert curve.best_f1_score == 2


def test_the_best_threshold_counts_every_detection_that_ties_with_it():
    curve = PrecisionRecall.of(np.array([2.0, 1, 1, 1, 1]), np.array([1, 1, 0, 0, 0], bool), positives=2)
    assert curve.best_f1_score == 2


def test_no_detections_score_zero():
    curve = curve_of([([], [])], [GroundTruth(np.array([LEFT]), np.array([False]))])
    assert (curve.ap, curve.ap11, curve.best_f1_score) == (0, 0, 0)


@pytest.mark.parametrize(
    ("class_name", "positives", "ap11", "ap"),
    [("bicycle", 337, 63.47, 64.92), ("cat", 358, 31.33, 27.29), ("diningtable", 206, 39.53, 36.92)],
)
def test_the_released_models_results_give_the_reference_figures(shared, class_name, positives, ap11, ap):
    boxes, scores = defaultdict(list), defaultdict(list)
    for line in (shared / "reference" / f"results-{class_name}.txt").read_text().splitlines():
        name, score, *corners = line.split()
        boxes[name].append(Box.from_voc(*map(float, corners)))
        scores[name].append(float(score))
    records = open_dataset(shared / "data" / "voc-mini").split("test")
    curve = curve_of(
        [(boxes[record.name], scores[record.name]) for record in records],
        [GroundTruth.of(record, class_name) for record in records],
    )
    assert curve.positives == positives
    assert (curve.ap11, curve.ap) == pytest.approx((ap11, ap), abs=0.005)


@pytest.mark.parametrize("detections", [0, 1, 5, 200])
def test_the_area_under_the_outline_is_ap(detections):
    random = np.random.default_rng(detections)
    curve = PrecisionRecall.of(random.random(detections), random.random(detections) < 0.4, 200)
    recall, precision = curve.outline.T
    assert 100 * np.trapezoid(precision, recall) == pytest.approx(curve.ap)
