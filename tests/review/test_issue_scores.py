"""Made-up predictions: forty squares that the root finds, and some upright boxes that it does not."""

import numpy as np

from hdpm_core.review.issue_scores import PRIOR, IssueScores, misplacement_log_odds, probability
from hdpm_core.review.out_of_fold import DETECTION, LABEL, OTHER, OutOfFoldPredictions
from hdpm_core.review.queue import LEAST_SUSPICION

SQUARE, UPRIGHT = (0, 0, 60, 60), (15, 0, 45, 60)


def scores_with(upright, others=(), **fields):
    count = 40 + upright
    labels, detections = np.zeros(count, LABEL), np.zeros(count, DETECTION)
    labels["image"] = detections["image"] = range(count)
    labels["box"] = detections["box"] = SQUARE
    labels["margin"], labels["decoy_margin"] = 0, -1.2
    labels["margin"] += np.resize([-0.3, 0.3], count)
    labels["fit"], labels["decoy_fit"] = 0.8, 0.1
    labels["node_probability"] = labels["ablated"] = labels["isolation"] = np.nan
    for name, value in {"box": UPRIGHT, "margin": -1.2, "fit": 0.1, **fields}.items():
        labels[name][40:] = value
    return IssueScores(
        OutOfFoldPredictions((), labels, detections, np.ones(count, np.int8), np.array(list(others), OTHER))
    )


def test_a_sub_category_vouches_for_a_box_that_the_root_takes_for_background():
    unexplained, explained = (scores_with(1, node_probability=p).background[-1] for p in (0.01, 0.99))
    assert probability(PRIOR + explained) < LEAST_SUSPICION < 0.3 < probability(PRIOR + unexplained)


def test_ablation_and_isolation_add_to_the_score():
    plain = scores_with(1).background[-1]
    assert scores_with(1, ablated=0).background[-1] < plain < scores_with(1, ablated=1).background[-1]
    assert scores_with(1, isolation=0).background[-1] < plain < scores_with(1, isolation=1).background[-1]


def test_a_shape_that_the_detector_always_fits_badly_is_not_badly_placed():
    alone, among_its_like = (
        probability(misplacement_log_odds(0.5 * scores_with(upright).slack[-1], 5, 0)) for upright in (1, 8)
    )
    assert among_its_like < LEAST_SUSPICION < 0.5 < alone


def test_a_box_is_not_of_this_class_for_resembling_it_as_its_whole_class_does():
    look_alikes = [(image, SQUARE, 0, 0, 0.8, 0) for image in range(20)]
    unlike = [(image, SQUARE, 0, 0, 0.8 if image == 39 else 0.1, 1) for image in range(20, 40)]
    likeness = scores_with(0, look_alikes + unlike).other_log_odds
    assert probability(PRIOR + likeness[0]) < LEAST_SUSPICION < probability(PRIOR + likeness[-1])


def test_the_box_head_exposes_a_box_whose_margin_is_good():
    assert (
        scores_with(1, margin=0, fit=0.2).background[-1]
        > 0
        > scores_with(1, margin=0, fit=0.8).background[-1]
    )
