import numpy as np

from hdpm_core.classic.dpm.training.ablation import (
    SampleLog,
    SampleStatus,
    Stage,
    ablation_counts,
    choose_assigned,
    choose_shared,
    outliers,
)
from hdpm_core.classic.dpm.training.initialisation import facing_sides

OWNERS = np.repeat([0, 1], 50)
RISING = np.tile(np.arange(100.0)[:, None], 2)


def kept(chosen):
    return [np.flatnonzero(column).tolist() for column in chosen.T]


def test_ablation_keeps_the_best_share_of_each_component_s_own():
    assert kept(choose_assigned(RISING, OWNERS, 0.6)) == [list(range(20, 50)), list(range(70, 100))]


def test_sharing_takes_the_best_from_any_component():
    assert kept(choose_shared(RISING, OWNERS, 0.3)) == [list(range(85, 100))] * 2


def test_a_small_group_keeps_enough_to_learn_from():
    assert choose_shared(RISING[:16, :1], OWNERS[:16], 0.3).sum() == 12


def test_a_component_that_nobody_picks_borrows_what_it_can_place():
    scores = RISING.copy()
    scores[99, 1] = -np.inf
    assert kept(choose_assigned(scores, np.zeros(100, int), 1))[1] == [95, 96, 97, 98]


def test_the_log_tells_kept_borrowed_and_ablated_apart():
    log, scores, owners = SampleLog([7, 8, 9]), np.array([[1, 2], [3, 4], [5, 6.0]]), np.array([0, 0, 1])
    log.record(Stage.WARPED_ROOTS, scores, owners, np.array([[1, 1], [0, 0], [0, 1]], bool))
    log.record(Stage.PARTS, scores, owners, np.array([[1, 0], [1, 0], [0, 1]], bool))
    rows = log.rows()
    assert rows[rows["round"] == 0][["sample", "component", "score", "fate"]].tolist() == [
        (7, 0, 1, SampleStatus.KEPT),
        (7, 1, 2, SampleStatus.BORROWED),
        (8, 0, 3, SampleStatus.ABLATED),
        (9, 1, 6, SampleStatus.KEPT),
    ]
    assert ablation_counts(rows, 10)[:, 7:].tolist() == [[0, 1, 0], [1, 1, 1]]


def test_examples_are_turned_to_face_one_way():
    rng = np.random.default_rng(0)
    looks, facing = rng.integers(-40, 40, (2, 200)), rng.integers(0, 2, 30)
    plain, mirrored = (looks[side] + rng.integers(-60, 60, (30, 200)) for side in (facing, 1 - facing))
    assert len(set(facing_sides(plain, mirrored) ^ facing)) == 1


def test_an_outlier_scores_like_background_in_a_class_that_is_clearly_found():
    easy, hard = np.linspace(0.2, 1, 30), np.append(np.linspace(-0.6, -0.4, 30), -2)
    assert np.flatnonzero(outliers(np.append(easy, [-1.1, -1, -0.7, -np.inf]))).tolist() == [30, 31]
    assert not outliers(np.append(easy, [-1.1, -0.8, -0.6])).any()  # the end of a tail
    assert not outliers(hard).any() and not outliers(np.array([1, 1, 1, -1.5])).any()
