"""Default training on the demo's data finds what was planted there."""

from collections import Counter

import numpy as np
import pytest

from hdpm_core.base.monitor import Monitor
from hdpm_core.classic.dpm.training.ablation import SampleStatus
from hdpm_core.data.opening import open_dataset
from hdpm_core.evaluation.scoring import evaluate
from hdpm_core.model.events import SelectionMade, TreeEvent, TreeStarted
from hdpm_core.model.settings import Settings
from hdpm_core.model.tree import ROOT_ID, NodeKind
from hdpm_core.review.outliers import rank_outliers
from hdpm_core.runs.training import train


@pytest.fixture(scope="module")
def events():
    return []


@pytest.fixture(scope="module")
def run(demo, events, tmp_path_factory):
    folder, settings = tmp_path_factory.mktemp("run"), Settings(features="hog")
    return train(open_dataset(demo.folder), ["fish"], folder, settings, Monitor(events.append))


@pytest.fixture(scope="module")
def tree(run):
    return run.trees["fish"]


def key(sample):
    return sample.image, sample.label_key


def test_each_planted_look_has_a_cluster_of_its_own(demo, tree):
    totals = Counter(demo.varieties.get(key(sample)) for sample in tree.samples)
    recovered = set()
    for node in tree.nodes.values():
        if node.kind == NodeKind.CLUSTER:
            variety, count = Counter(
                demo.varieties.get(key(tree.samples[i])) for i in node.members
            ).most_common(1)[0]
            if count >= 0.75 * len(node.members) and count >= 0.5 * totals[variety]:
                recovered.add(variety)
    assert recovered == set(demo.varieties.values())


def test_the_planted_wrong_boxes_lead_the_outliers(demo, tree):
    outliers = rank_outliers(tree)
    assert len(demo.wrong) == 5
    assert set(demo.wrong) <= {key(outlier.sample) for outlier in outliers[:8]}


def test_the_detector_finds_the_fish_in_new_pictures(demo, run):
    assert evaluate(run.model, open_dataset(demo.folder))["fish"].ap > 90


def test_children_share_out_their_parent_s_examples(tree):
    assert max(node.depth for node in tree.nodes.values()) >= 3
    for node in tree.nodes.values():
        assert (node.fit is not None) == (len(node.members) > 15)
        if children := tree.children(node.id):
            assert sorted(i for child in children for i in child.members) == sorted(node.members)


def test_no_node_trained_on_a_held_out_box_and_the_root_met_every_other_that_fits(tree):
    trainable = {index for index, sample in enumerate(tree.samples) if not sample.held_out}
    root = tree.nodes[ROOT_ID].fit
    fitting = trainable & set(np.flatnonzero(np.isfinite(root.fitted_margins)).tolist())
    assert fitting <= set(root.sample_log["sample"].tolist()) <= trainable != set(range(len(tree.samples)))
    for node in tree.nodes.values():
        assert node.fit is None or set(node.fit.sample_log["sample"].tolist()) <= trainable & set(
            node.members
        )


def test_the_root_ablates_the_wrong_boxes_and_few_others_and_keeps_them_out(demo, tree):
    fit = tree.nodes[ROOT_ID].fit
    last = fit.sample_log[fit.sample_log["round"] == fit.sample_log["round"].max()]
    wrong = {i for i, each in enumerate(tree.samples) if key(each) in demo.wrong and not each.held_out}
    assert wrong <= fit.ablated and len(fit.ablated) < len(tree.samples) / 15
    assert fit.ablated <= set(last["sample"][last["fate"] == SampleStatus.ABLATED].tolist())


def test_progress_rises_to_the_end(run, events):
    told = [event for event in events if isinstance(event, TreeEvent)]
    done = [event.done for event in told]
    assert isinstance(told[0], TreeStarted)
    assert sum(isinstance(event, SelectionMade) for event in told) == 1
    assert done == sorted(done)
    assert (done[0], done[-1]) == (0, pytest.approx(1))
