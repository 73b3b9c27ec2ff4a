import numpy as np
import pytest

from hdpm_core.metrics.matching import FALSE_POSITIVE, IGNORED, GroundTruth, match


@pytest.mark.parametrize("rule", ["voc", "coco"])
def test_a_detection_inside_a_crowd_is_ignored_unless_it_hits_an_object(rule):
    truth = GroundTruth(np.array([[0, 0, 200, 200], [10, 10, 30, 30.0]]), np.array([True, False]), (0,))
    on_object, inside, mostly_outside = [11, 10, 31, 30], [100, 100, 120, 120], [195, 0, 215, 20]
    boxes = np.array([on_object, on_object, inside, inside, mostly_outside], float)
    assert match(boxes, truth, rule=rule).tolist() == [1, IGNORED, IGNORED, IGNORED, FALSE_POSITIVE]


def test_a_difficult_box_is_no_crowd():
    truth = GroundTruth(np.array([[0, 0, 200, 200.0]]), np.array([True]))
    assert match(np.array([[100, 100, 120, 120], [0, 0, 190, 190.0]]), truth).tolist() == [
        FALSE_POSITIVE,
        IGNORED,
    ]


def test_only_by_the_coco_rule_may_a_detection_take_its_second_best_box():
    truth = GroundTruth(np.array([[0, 0, 100, 100], [20, 0, 120, 100.0]]), np.zeros(2, bool))
    boxes = np.array([[0, 0, 100, 100], [5, 0, 105, 100.0]])
    assert match(boxes, truth).tolist() == match(boxes, truth, 0.75, "coco").tolist() == [0, FALSE_POSITIVE]
    assert match(boxes, truth, 0.5, "coco").tolist() == [0, 1]
