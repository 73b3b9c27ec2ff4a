"""Default training on the demo's data finds what was planted there.

Validation images are drawn by their bytes, which vary with Pillow, so each check must hold for any draw.
"""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from hdpm_core.base.monitor import Monitor
from hdpm_core.classic.dpm.training.ablation import SampleStatus
from hdpm_core.data.opening import open_dataset
from hdpm_core.demo.fish import COMMON_VARIETY
from hdpm_core.evaluation.scoring import evaluate
from hdpm_core.model.events import SelectionMade, TreeEvent, TreeStarted
from hdpm_core.model.fitting import TrainingData
from hdpm_core.model.settings import Settings
from hdpm_core.model.tree import ROOT_ID
from hdpm_core.review.outliers import rank_outliers
from hdpm_core.runs.fit import fit as fit_model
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


def wrong_but(demo, *animals):
    """After some draws, HOG learns another animal as a fish."""
    return {box for box, content in demo.wrong.items() if content not in animals}


def test_each_planted_look_has_a_leaf_of_its_own(demo, tree):
    looks = {i: demo.varieties[key(e)] for i, e in enumerate(tree.samples) if key(e) not in demo.wrong}
    totals, recovered = Counter(looks.values()), set()
    for node in tree.nodes.values():
        held = Counter(looks[i] for i in node.members if i in looks)
        if not tree.children(node.id):
            recovered |= {look for look, n in held.items() if n >= max(0.75 * held.total(), totals[look] / 2)}
    assert recovered == set(demo.varieties.values())


def test_the_planted_wrong_boxes_lead_the_outliers(demo, tree):
    plain = wrong_but(demo, "starfish")
    assert len(plain) == 4 and plain <= {key(outlier.sample) for outlier in rank_outliers(tree)[:5]}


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


def test_the_root_ablates_the_wrong_boxes_and_few_others_and_keeps_them_out(demo):
    """One look and one component: rare looks score as low as wrong boxes, and spare components learn them."""

    def common_only(record):
        looks = [demo.varieties.get((record.name, each.key), COMMON_VARIETY) for each in record.labels]
        labels = [
            replace(e, excluded=look != COMMON_VARIETY) for e, look in zip(record.labels, looks, strict=True)
        ]
        return replace(record, labels=tuple(labels))

    records = [common_only(record) for record in open_dataset(demo.folder).training_images()]
    data = TrainingData.of(records, ["fish"], Monitor())
    tree = fit_model(data, Settings("quick", "hog", max_depth=1)).trees["fish"]
    fit = tree.nodes[ROOT_ID].fit
    last = fit.sample_log[fit.sample_log["round"] == fit.sample_log["round"].max()]
    plain = wrong_but(demo, "starfish", "jellyfish")
    wrong = {i for i, e in enumerate(tree.samples) if key(e) in plain and not e.held_out}
    assert wrong and wrong <= fit.ablated and len(fit.ablated) < len(tree.samples) / 15
    assert fit.ablated <= set(last["sample"][last["fate"] == SampleStatus.ABLATED].tolist())


def test_progress_rises_to_the_end(run, events):
    told = [event for event in events if isinstance(event, TreeEvent)]
    done = [event.done for event in told]
    assert isinstance(told[0], TreeStarted)
    assert sum(isinstance(event, SelectionMade) for event in told) == 1
    assert done == sorted(done)
    assert (done[0], done[-1]) == (0, pytest.approx(1))
