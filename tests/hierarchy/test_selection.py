import numpy as np
import pytest

from hdpm_core.base.monitor import Monitor
from hdpm_core.hierarchy.pooling import pool
from hdpm_core.hierarchy.selection import select_nodes
from tests.hierarchy.making import fit, tree_of, validation_of


def select(fits):
    return select_nodes(tree_of({"root": fit(range(20)), **fits}), validation_of(50), 0, Monitor())


def test_the_head_s_side_goes_first_even_where_the_tail_s_gains_more():
    selection = select({"root.tail": fit(range(30, 50)), "root.head.1": fit(range(20, 30))})
    assert selection.node_ids == ("root", "root.head.1", "root.tail")
    assert selection.validation_aps == pytest.approx((40, 60, 100))


def test_nodes_that_repeat_or_harm_are_left_out():
    selection = select({"root.head": fit(range(10)), "root.tail": fit(range(20, 25), false_alarms=range(40))})
    assert selection.node_ids == ("root",)


def test_a_gain_that_rests_on_one_image_is_not_trusted():
    assert select({"root.head": fit([25])}).node_ids == ("root",)
    assert select({"root.head": fit([25, 26, 27])}).node_ids == ("root", "root.head")


def test_pooling_keeps_the_surest_probability_and_averages_the_boxes():
    first = np.array([[0, 0, 100, 100.0]]), np.array([0.2])
    second = np.array([[8, 0, 108, 100.0], [300, 0, 400, 100]]), np.array([0.6, 0.3])
    boxes, probabilities, leaders = pool([first, second], 0.5)
    np.testing.assert_allclose(boxes, [[6, 0, 106, 100], [300, 0, 400, 100]])
    assert (probabilities.tolist(), leaders.tolist()) == ([0.6, 0.3], [1, 2])
