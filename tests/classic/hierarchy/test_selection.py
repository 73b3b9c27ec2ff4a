import numpy as np
import pytest

from hdpm_core.base.monitor import Monitor
from hdpm_core.classic.fusion import fuse_by_max, fuse_by_vote
from hdpm_core.classic.hierarchy.selection import select_nodes
from hdpm_core.model.settings import Settings
from hdpm_core.ops.detections import Detections
from tests.classic.hierarchy.making import fit, tree_of, validation_of


def select(fits, selection="greedy", fusion="max", images=50):
    tree = tree_of({"root": fit(range(min(20, images))), **fits})
    return select_nodes(
        tree, validation_of(images), Settings(features="hog", selection=selection, fusion=fusion), Monitor()
    )


def test_the_head_s_side_goes_first_even_where_the_tail_s_gains_more():
    selection = select({"root.tail": fit(range(30, 50)), "root.head.1": fit(range(20, 30))})
    assert selection.node_ids == ("root", "root.head.1", "root.tail")
    assert selection.validation_aps == pytest.approx((40, 60, 100))


def test_nodes_that_repeat_or_harm_are_left_out():
    selection = select(
        {"root.head": fit(range(10)), "root.tail": fit(range(20, 25), false_positives=range(40))}
    )
    assert selection.node_ids == ("root",)


def test_a_gain_that_rests_on_one_image_is_not_trusted():
    assert select({"root.head": fit([25])}).node_ids == ("root",)
    assert select({"root.head": fit([25, 26, 27])}).node_ids == ("root", "root.head")


def test_a_voter_needs_no_proof_but_goes_if_it_clearly_harms():
    voters = {
        "root.head": fit(range(10)),
        "root.head.1": fit(false_positives=[0]),
        "root.tail": fit(range(20, 25)),
    }
    selection = select(voters | {"root.tail.1": fit(false_positives=range(40))}, "prune", "vote")
    assert selection.node_ids == ("root", "root.head", "root.tail", "root.head.1")
    assert selection.validation_aps[:3] == pytest.approx((40, 40, 50))


def test_voters_that_do_the_same_harm_cannot_hide_behind_each_other():
    harmful = {name: fit(false_positives=range(40)) for name in ("root.head", "root.tail")}
    assert select(harmful, "prune", "vote").node_ids == ("root",)


def test_ten_nodes_vote_from_the_top_down_and_the_small_one_is_among_them():
    names = ["root.tail", *(f"root.tail.{number}" for number in range(1, 12)), "root.tail.small", "root.head"]
    chosen = select({name: fit() for name in names}, "prune", "vote").node_ids
    assert len(chosen) == 10 and chosen[:4] == ("root", "root.tail", "root.head", "root.tail.small")


def test_nodes_do_not_vote_where_nothing_can_calibrate_them():
    assert select({"root.head": fit()}, "prune", "vote", images=0).node_ids == ("root",)


def test_in_a_vote_agreement_beats_a_slightly_surer_node_but_not_a_specialist():
    agreed, lone, special = [0, 0, 100, 100.0], [200, 0, 300, 100], [400, 0, 500, 100]
    first = Detections.of([lone, agreed], [-0.28, -0.3], node="first")
    second = Detections.of([special, agreed], [0.2, -0.3], node="second")
    fused = fuse_by_vote([first, second], 0.5)
    np.testing.assert_allclose(fused.xyxy, [special, agreed, lone])
    assert fused.confidence[1] == pytest.approx(-0.3) and fused.node.tolist() == ["second", "first", "first"]


def test_fusion_by_max_keeps_the_surest_probability_and_averages_the_boxes():
    first = Detections.of([0, 0, 100, 100], [0.2], node="first")
    second = Detections.of([[8, 0, 108, 100], [300, 0, 400, 100]], [0.6, 0.3], node="second")
    fused = fuse_by_max([first, second], 0.5)
    np.testing.assert_allclose(fused.xyxy, [[6, 0, 106, 100], [300, 0, 400, 100]])
    assert (fused.confidence.tolist(), fused.node.tolist()) == ([0.6, 0.3], ["second", "second"])
