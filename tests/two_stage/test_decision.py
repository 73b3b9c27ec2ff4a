import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.special import expit

from hdpm_core.backbones.backbone import FeatureMaps
from hdpm_core.ops.boxes import box_iou
from hdpm_core.two_stage.calibration import usual_decision
from hdpm_core.two_stage.data.views import LabelledViews, View
from hdpm_core.two_stage.decision import Decided, Decision
from hdpm_core.two_stage.recipe import TwoStageRecipe
from hdpm_core.two_stage.trees.roi_dpm import ABSENT

RECIPE = TwoStageRecipe()
SPEC = RECIPE.architecture.decision
BOXES = np.array([[0, 0, 10, 10], [0, 1, 10, 11], [20, 0, 30, 10]], np.float32)
LOGITS = np.array([[3, 1], [0, 2], [-1, 2]], np.float32)


def decided(rivals, margins=None, offsets=0.0, crowding=0.0, boxes=BOXES):
    margins = np.zeros((3, 2, 1)) if margins is None else margins
    slopes, intercepts = np.array([1.0, 0, 1, 0.5, crowding]), np.zeros(margins.shape[1:]) + offsets
    session = Decision(SPEC, slopes, intercepts, ~np.eye(2, dtype=bool) & rivals, 0.5).session()
    stability = np.ones(3, np.float32)
    found = Decided(*session(boxes=boxes, logits=LOGITS, stability=stability, margins=np.float32(margins)))
    assert (np.diff(found.confidence) <= 0).all()
    # Training calibrates and selects by these columns, so they must account for the confidence.
    np.testing.assert_allclose(
        found.terms @ slopes + intercepts[found.classes, found.nodes], found.log_odds, atol=1e-5
    )
    np.testing.assert_allclose(found.penalty / (1 + np.exp(-found.log_odds)), found.confidence, atol=1e-5)
    return found


def decide(rivals, **options):
    found = decided(rivals, **options)
    shown = found.confidence > SPEC.suppressed
    return set(zip(found.rows[shown], found.classes[shown], strict=True))


def test_rivals_compete_for_an_object_and_nesting_classes_do_not():
    assert decide(rivals=True) == {(0, 0), (2, 1)}
    assert decide(rivals=False) == {(0, 0), (1, 1), (2, 1), (2, 0)}


def test_a_duplicate_still_ranks_but_under_every_threshold():
    found = decided(rivals=False)
    (duplicate,) = found.confidence[(found.rows == 1) & (found.classes == 0)]
    assert duplicate == pytest.approx(SPEC.suppressed / 2)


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
    decision = usual_decision(RECIPE, [LabelledViews((view,), np.array([0, 1, 2]), np.ones(3, bool))] * 4)
    assert decision.rivals.tolist() == [[False, False, True], [False, False, True], [True, True, False]]


def random_problem(rng, count, classes, side):
    corners = rng.uniform(0, side, (count, 2))
    inputs = {
        "boxes": np.hstack([corners, corners + rng.uniform(4, 7, (count, 2))]),
        "logits": rng.normal(-3, 3, (count, classes)),
        "stability": np.zeros(count),
        "margins": np.zeros((count, classes, 1)),
    }
    nested = rng.random((classes, classes)) < 1 / classes
    rivals = ~(nested | nested.T | np.eye(classes, dtype=bool))
    decision = Decision(SPEC, np.array([1.0, 0, 0, 0, -2]), np.zeros((classes, 1)), rivals, 0.5)
    return decision, {name: np.float32(array) for name, array in inputs.items()}


@pytest.mark.parametrize("seed", range(3))
def test_a_crowd_is_decided_as_if_every_box_were_compared_with_every_other(seed):
    decision, inputs = random_problem(np.random.default_rng(seed), 300, 20, 25)
    logits, ious = inputs["logits"], box_iou(inputs["boxes"], inputs["boxes"])[..., None]
    scores = expit(logits - 2 * ((logits > logits[:, None]) * ious * expit(logits)).max(axis=1))
    best_here = ((ious > 0.5) * scores).max(axis=1)
    beaten = (best_here[:, None] * decision.rivals).max(axis=2) > scores

    found = Decided(*decision.session()(**inputs))
    np.testing.assert_allclose(expit(found.log_odds), scores[found.rows, found.classes], atol=1e-5)
    beaten = beaten[found.rows, found.classes]
    assert (found.penalty[beaten] < 1).all() and (found.penalty[~beaten] > 0.05).all()
    alone = (ious[found.rows, :, 0] > 0.5).sum(axis=1) == 1
    assert (alone & ~beaten).sum() > 10 and (found.penalty[alone & ~beaten] == 1).all()


def test_no_count_of_one_class_is_cut_short():
    corners = 10.0 * np.indices((60, 60)).reshape(2, -1).T
    decision = Decision(SPEC, np.array([1.0, 0, 0, 0, -2]), np.zeros((1, 1)), np.zeros((1, 1), bool), 0.5)
    found = Decided(
        *decision.session()(
            boxes=np.float32(np.hstack([corners, corners + 8])),
            logits=np.full((3600, 1), 3, np.float32),
            stability=np.zeros(3600, np.float32),
            margins=np.zeros((3600, 1, 1), np.float32),
        )
    )
    assert (found.confidence > 0.9).sum() == 3600


@pytest.mark.skipif(sys.platform != "linux", reason="it reads the peak memory from /proc")
def test_a_thousand_classes_are_decided_in_little_memory():
    script = """
import numpy as np
from tests.two_stage.test_decision import random_problem
decision, inputs = random_problem(np.random.default_rng(0), 600, 1000, 26)  # a seventh of the pairs overlap
decision.session()(**inputs)
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""
    kilobytes = int(subprocess.check_output([sys.executable, "-c", script], cwd=Path(__file__).parents[2]))
    assert kilobytes < 700_000
