import numpy as np
import pytest

from hdpm_core.backbones.backbone import FeatureMaps
from hdpm_core.two_stage.calibration import usual_decision
from hdpm_core.two_stage.data.views import LabelledViews, View
from hdpm_core.two_stage.decision import OUTVOTED, Decided, Decision
from hdpm_core.two_stage.trees.roi_dpm import ABSENT

BOXES = np.array([[0, 0, 10, 10], [0, 1, 10, 11], [20, 0, 30, 10]], np.float32)
LOGITS = np.array([[3, 1], [0, 2], [-1, 2]], np.float32)


def decided(rivals, margins=None, offsets=0.0, crowding=0.0, boxes=BOXES):
    margins = np.zeros((3, 2, 1)) if margins is None else margins
    slopes, intercepts = np.array([1.0, 0, 1, 0.5, crowding]), np.zeros(margins.shape[1:]) + offsets
    session = Decision(slopes, intercepts, ~np.eye(2, dtype=bool) & rivals, 0.5).session()
    steadiness = np.ones(3, np.float32)
    found = Decided(*session(boxes=boxes, logits=LOGITS, steadiness=steadiness, margins=np.float32(margins)))
    assert (np.diff(found.confidence) <= 0).all()
    # Training calibrates and selects by these columns, so they must account for the confidence.
    np.testing.assert_allclose(
        found.signs @ slopes + intercepts[found.classes, found.nodes], found.log_odds, atol=1e-5
    )
    np.testing.assert_allclose(found.standing / (1 + np.exp(-found.log_odds)), found.confidence, atol=1e-5)
    return found


def decide(rivals, **options):
    found = decided(rivals, **options)
    shown = found.confidence > OUTVOTED
    return set(zip(found.rows[shown], found.classes[shown], strict=True))


def test_rivals_compete_for_an_object_and_nesting_classes_do_not():
    assert decide(rivals=True) == {(0, 0), (2, 1)}
    assert decide(rivals=False) == {(0, 0), (1, 1), (2, 1), (2, 0)}


def test_a_duplicate_still_ranks_but_under_every_threshold():
    found = decided(rivals=False)
    (duplicate,) = found.confidence[(found.rows == 1) & (found.classes == 0)]
    assert duplicate == pytest.approx(OUTVOTED / 2)


def test_a_box_that_overlaps_a_better_one_too_little_for_nms_loses_by_the_overlap():
    boxes = np.array([[0, 0, 10, 10], [5, 0, 15, 10], [20, 0, 30, 10]], np.float32)
    found = decided(rivals=False, crowding=-3, boxes=boxes)
    own = found.classes == 0
    log_odds = dict(zip(found.rows[own], found.log_odds[own], strict=True))
    assert log_odds == pytest.approx({0: 3, 1: -1 / (1 + np.exp(-3)), 2: -1}, abs=1e-4)


@pytest.mark.parametrize(("margin", "offset"), [(4, 0), (-0.5, 2)])
def test_a_leaf_can_turn_the_decision_by_its_margin_or_its_offset(margin, offset):
    margins = np.tile([0, ABSENT], (3, 2, 1))
    margins[1, 1, 1] = margin
    assert decide(rivals=True, margins=margins, offsets=np.array([0, offset])) == {(1, 1), (2, 1)}


def test_classes_nest_if_their_training_boxes_coincide():
    view = View(FeatureMaps(np.zeros((1, 1, 1)), np.zeros((2, 2, 1)), None), BOXES)
    decision = usual_decision([LabelledViews((view,), np.array([0, 1, 2]), np.ones(3, bool))] * 4)
    assert decision.rivals.tolist() == [[False, False, True], [False, False, True], [True, True, False]]
