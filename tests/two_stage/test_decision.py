import numpy as np

from hdpm_core.detector.decision import OUTVOTED, Decision
from hdpm_core.features.feature_maps import FeatureMaps
from hdpm_core.head.views import LabelledViews, View
from hdpm_core.hierarchy.roi_ablation import ablate
from hdpm_core.hierarchy.roi_table import Kind, RoiTable
from hdpm_core.training.two_stage_scoring import usual_decision

BOXES = np.array([[0, 0, 10, 10], [0, 1, 10, 11], [20, 0, 30, 10]], np.float32)
LOGITS = np.array([[3, 1], [0, 2], [-1, 2]], np.float32)


def decide(rivals, margins=None):
    decision = Decision(np.array([1.0, 1, 0]), np.zeros(2), ~np.eye(2, dtype=bool) & rivals, 0.5)
    margins = np.zeros((3, 2, 1)) if margins is None else margins
    rows, classes, confidence = decision.session()(
        boxes=BOXES, logits=LOGITS, steadiness=np.ones(3, np.float32), margins=np.float32(margins)
    )
    assert (np.diff(confidence) <= 0).all()
    return {
        (row, name) for row, name, score in zip(rows, classes, confidence, strict=True) if score > OUTVOTED
    }


def test_rivals_compete_for_an_object_and_nesting_classes_do_not():
    assert decide(rivals=True) == {(0, 0), (2, 1)}
    assert decide(rivals=False) == {(0, 0), (1, 1), (2, 1), (2, 0)}


def test_a_node_below_the_root_can_turn_the_decision():
    margins = np.zeros((3, 2, 2))
    margins[1, 1, 1] = 4
    assert decide(rivals=True, margins=margins) == {(1, 1), (2, 1)}


def test_classes_nest_if_their_training_boxes_coincide():
    view = View(FeatureMaps(np.zeros((1, 1, 1)), np.zeros((2, 2, 1))), BOXES)
    decision = usual_decision([LabelledViews((view,), np.array([0, 1, 2]), np.ones(3, bool))] * 4)
    assert decision.rivals.tolist() == [[False, False, True], [False, False, True], [True, True, False]]


def ablated_among(wrong, separation=2, count=400):
    """Signs that part right boxes from wrong ones well. The first `wrong` labels look like decoys."""
    rng = np.random.default_rng(0)
    kinds, objects = np.repeat([Kind.TRUTH, Kind.SHIFTED, Kind.STRAY], count), np.tile(np.arange(count), 3)
    signs = rng.standard_normal((4, 3 * count)) + separation * ((kinds == Kind.TRUTH) & (objects >= wrong))
    table = RoiTable(
        None, None, kinds, objects, objects, np.zeros(3 * count), None, signs[0, :, None], signs[1], signs[2]
    )
    return ablate(
        table, signs[3, :, None], np.zeros(count, int), np.arange(count), np.zeros((1, 1), bool), seed=0
    )


def test_ablation_takes_as_many_as_are_wrong():
    assert ablated_among(0).sum() == 0
    for separation in (0, 0.2, 0.5):  # what the models cannot tell apart is no evidence
        assert ablated_among(0, separation).mean() < 0.1
    ablated = ablated_among(80)
    assert ablated[:80].mean() > 0.9
    assert ablated[:80].sum() > 0.65 * ablated.sum()
