from dataclasses import replace
from types import SimpleNamespace

import numpy as np

from hdpm_core.base.monitor import Monitor
from hdpm_core.classic.dpm.training.ablation import SAMPLE_LOG_RECORD, SampleStatus, borrowing_all_but
from hdpm_core.classic.features.hog import Hog
from hdpm_core.classic.hierarchy.fitting import training_samples
from hdpm_core.classic.hierarchy.splitting import Splitter
from hdpm_core.data.boxes import Box
from hdpm_core.model.settings import Settings
from hdpm_core.model.tree import Node, Sample
from tests.classic.hierarchy.making import fit, tree_of

ROOT = SimpleNamespace(components=[SimpleNamespace(shape=(8, 8)), SimpleNamespace(shape=(7, 11))])


def samples_of(sides):
    return [Sample("", None, True, "", Box(0, 0, side, side), held_out=False) for side in sides]


def split(sides, node_id="root.tail", scale=1.0, preset="standard", root=ROOT):
    positives = [SimpleNamespace(scene=SimpleNamespace(scale=scale))] * len(sides)
    data = SimpleNamespace(samples=samples_of(sides), positives=positives, backbone=Hog())
    splitter = Splitter(data, Settings.from_preset(preset, features="hog"), Monitor())
    splitter.groups = lambda members: [list(members)]
    children = splitter.children(Node(node_id, tuple(range(len(sides))), True, fit()), root)
    return {child.id.removeprefix(node_id): len(child.members) for child in children}


def test_boxes_under_the_root_s_smallest_window_leave_the_tail_s_groups():
    assert split([63] * 16 + [65] * 20) == {".1": 20, ".small": 16}
    assert split([126] * 16 + [130] * 20, scale=0.5) == {".1": 20, ".small": 16}
    assert split([40] * 20) == {".small": 20}


def test_there_is_no_small_node_for_a_few_boxes_or_elsewhere_in_the_tree():
    sides = [40] * 16 + [100] * 20
    assert split(sides[1:]) == {}
    assert (
        split(sides, "root.head") == split(sides, "root.tail.1.tail") == split(sides, "root.tail.small") == {}
    )
    assert split(sides, preset="paper") == {}


def test_a_root_that_can_hardly_shrink_gets_no_small_node():
    assert split([25] * 20, root=SimpleNamespace(components=[SimpleNamespace(shape=(4, 5))])) == {}


def test_the_small_node_borrows_the_boxes_nearest_in_size():
    tree, node = tree_of({}, samples_of(range(600, 0, -1))), Node("root.tail.small", (599, 598), True)
    assert sorted(training_samples(node, tree)) == list(range(198, 600))
    assert training_samples(replace(node, id="root.tail.1"), tree) == [599, 598]


def test_a_borrowed_box_is_never_recorded_as_ablated():
    sample_log = np.zeros(4, SAMPLE_LOG_RECORD)
    sample_log["sample"], sample_log["fate"] = range(4), [SampleStatus.KEPT, SampleStatus.ABLATED] * 2
    rows = borrowing_all_but(sample_log, [0, 1])
    assert rows[["sample", "fate"]].tolist() == [
        (0, SampleStatus.KEPT),
        (1, SampleStatus.ABLATED),
        (2, SampleStatus.BORROWED),
    ]
