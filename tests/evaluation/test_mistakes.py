from pathlib import Path

import numpy as np
import pytest

from hdpm_core.data.boxes import Box
from hdpm_core.data.dataset import ImageRecord, Label
from hdpm_core.evaluation.mistakes import false_negatives, false_positives
from hdpm_core.metrics.average_precision import PrecisionRecall
from hdpm_core.metrics.matching import GroundTruth
from tests.metrics.making import matches_of


def square(left, side=10):
    return Box(left, 0, left + side, side)


LABELS = (
    Label("found", "cat", square(0)),
    Label("weak", "cat", square(20)),
    Label("lost", "cat", square(40)),
    Label("hard", "cat", square(60), difficult=True),
    Label("other", "dog", square(80)),
)
IMAGE = ImageRecord("a", Path("a.jpg"), 200, 20, LABELS, True, "test")
TRUTH = GroundTruth.of(IMAGE, "cat")
FOUND = {0: 0.95, 1: 0.9, 46: 0.8, 80: 0.7, 100: 0.6, 60: 0.55, 20: 0.2, 120: 0.1}
OUTCOMES = matches_of([(np.array([square(left) for left in FOUND]), np.array([*FOUND.values()]))], [TRUTH])


def test_false_alarms_come_surest_first_with_their_causes():
    assert [(each.box.x0, each.cause) for each in false_positives(OUTCOMES, [IMAGE], "cat", 0.5)] == [
        (1, "found twice"),
        (46, "badly placed"),
        (80, "on dog"),
        (100, "no label here"),
    ]


def test_misses_leave_out_difficult_boxes():
    found = [
        (each.box.x0, each.score, each.cause) for each in false_negatives(OUTCOMES, [IMAGE], [TRUTH], 0.5)
    ]
    assert found == [(40, None, "not found"), (20, 0.2, "too weak")]


@pytest.mark.parametrize("detections", [0, 1, 5, 200])
def test_the_area_under_the_outline_is_ap(detections):
    random = np.random.default_rng(detections)
    curve = PrecisionRecall.of(random.random(detections), random.random(detections) < 0.4, 200)
    recall, precision = curve.outline.T
    assert 100 * np.trapezoid(precision, recall) == pytest.approx(curve.ap)
