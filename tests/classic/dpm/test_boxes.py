import numpy as np

from hdpm_core.classic.dpm.box_regression import (
    filter_boxes,
    regressed_boxes,
    regression_terms,
    with_box_regression,
)
from hdpm_core.classic.dpm.model import Dpm
from hdpm_core.classic.dpm.packing import pack
from hdpm_core.classic.dpm.search import Query, search
from hdpm_core.classic.features.hog import Hog
from hdpm_core.ops.box_voting import vote
from hdpm_core.ops.nms import nms, nms_threshold_for
from tests.classic.dpm.twins import random_component, random_pyramids


def test_suppression_goes_by_a_box_s_own_area():
    boxes = np.array([[0, 0, 100, 100], [10, 10, 30, 30], [0, 0, 300, 300], [50, 0, 150, 100]], float)
    assert nms(boxes, np.array([4, 3, 2, 2.5]), 0.5).tolist() == [0, 3, 2]


def test_a_suppressed_box_suppresses_nothing():
    boxes = np.array([[0, 0, 10, 10], [4, 0, 14, 10], [8, 0, 18, 10]], float)
    assert nms(boxes, np.array([3, 2, 1]), 0.5).tolist() == [0, 2]


def test_regression_learnt_on_one_side_works_on_the_mirrored_side():
    rng = np.random.default_rng(0)
    component, pyramid = random_component(rng, (4, 5), 2), random_pyramids(rng, Hog())[0]
    windows = search(pyramid, pack(Dpm((component,)), Hog()), Query(-np.inf, 1000))
    windows = windows[
        (windows["level"] == 1) & (windows["box"][:, 2:] - windows["box"][:, :2] == (40, 32)).all(axis=1)
    ]
    # The object's front edge is at the centre of its first part.
    front = filter_boxes(windows, component, pyramid)[:, 1, ::2].mean(axis=1)
    truths, plain = windows["box"].copy(), windows["mirrored"] == 0
    truths[plain, 0], truths[~plain, 2] = front[plain], front[~plain]

    terms = regression_terms(windows, component, pyramid)
    fitted = with_box_regression(
        component, *(np.repeat(a[plain], 50, axis=0) for a in (windows, terms, truths))
    )
    possible = (truths[:, 2] - truths[:, 0] > 4) & (truths[:, 0] >= 0) & (truths[:, 2] <= 96)
    assert (possible & ~plain).sum() > 10
    np.testing.assert_allclose(
        regressed_boxes(windows, Dpm((fitted,)), pyramid)[possible], truths[possible], atol=0.5
    )


def test_agreeing_boxes_vote_by_weight_and_others_stay_apart():
    boxes = np.array([[0, 0, 100, 100], [8, 0, 108, 100], [200, 0, 300, 100], [10, 10, 30, 30]], float)
    leaders, means, log_weights = vote(boxes, np.log([3, 1, 2, 1]), 0.5)
    assert leaders.tolist() == [0, 2]
    np.testing.assert_allclose(means, [[2, 0, 102, 100], [200, 0, 300, 100]])
    np.testing.assert_allclose(np.exp(log_weights), [4, 2])


def test_objects_that_overlap_in_training_are_not_suppressed():
    apart, stacked = (
        np.array([[0, 0, 10, 10], [20, 0, 30, 10.0]]),
        np.array([[0, 0, 10, 10], [4, 0, 14, 10.0]]),
    )
    usual, crowded = (nms_threshold_for([boxes, np.empty((0, 4))]) for boxes in (apart, stacked))
    assert (usual, len(nms(stacked, np.ones(2), usual))) == (0.5, 1)
    assert len(nms(stacked, np.ones(2), crowded)) == 2
