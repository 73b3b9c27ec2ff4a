import numpy as np

from hdpm_core.classic.dpm.training.ablation import SampleStatus, Stage
from hdpm_core.model.tree import Sample
from hdpm_core.review.outliers import outliers_by_node, rank_outliers
from tests.classic.hierarchy.making import fit, tree_of

NAMES = ["typical", "weak", "rare", "shifted", "nothing there"]
SAMPLES = [Sample(name, None, True, "0", None, held_out=False) for name in NAMES]
FATES = [
    (number, Stage.PARTS, True, 0, sample, 0, SampleStatus.ABLATED if sample > number else SampleStatus.KEPT)
    for number in range(2)
    for sample in range(5)
]


def test_boxes_that_no_node_finds_come_before_a_rare_look_that_the_tail_has_learnt():
    root = fit(margins=[3, 1, -3.2, -3, -4], found=[3, 1, -3.2, 2, -4], sample_log=FATES)
    outliers = rank_outliers(tree_of({"root": root, "root.tail": fit(margins=[-5, -5, 2, -2, -4])}, SAMPLES))
    assert [(outlier.sample.image, outlier.kind) for outlier in outliers] == [
        ("nothing there", "not found"),
        ("shifted", "badly placed"),
        ("rare", "ablated"),
        ("weak", "ablated"),
    ]
    assert outliers[2].node_id == "root.tail"
    assert "1 of 2 rounds" in outliers[3].reason


def test_an_untrained_tree_has_no_outliers():
    assert rank_outliers(tree_of({"root": None}, SAMPLES)) == []


def test_a_box_that_no_window_reaches_says_so():
    (outlier,) = rank_outliers(tree_of({"root": fit(margins=[3, 3, 3, 3, float("-inf")])}, SAMPLES))
    assert "too small" in outlier.reason


def test_the_papers_shares_drop_up_to_two_fifths_and_then_take_everyone_back(run):
    log = run.trees["cross"].nodes["root"].fit.sample_log
    with_parts = log[log["stage"] == Stage.PARTS]
    first, last = (with_parts[with_parts["round"] == n]["fate"] for n in np.unique(with_parts["round"]))
    assert 0.25 < (first == SampleStatus.ABLATED).mean() <= 0.4 and SampleStatus.ABLATED not in last


def test_a_node_lists_what_it_ablated_and_then_what_no_node_finds(run):
    tree = run.trees["ring"]
    listed, ablated = outliers_by_node(tree)["root"], tree.nodes["root"].fit.ablated
    assert {each.index for each in listed[: len(ablated)]} == ablated
    assert [each.kind for each in listed if each.sample.box.width < 10] == ["not found"]
    assert "ablated" not in {each.kind for each in listed[len(ablated) :]}
