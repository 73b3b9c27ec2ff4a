"""A hierarchy on pretrained features and its review, as version 0.1.0 stored them.

The files in `run` and `toys` must never change, and always give what they gave. The images 00 to 04 each hold
one planted mistake. Selection was made to keep all three nodes, so that their fusion is held too.
"""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import hdpm_core as hdpm
from hdpm_core.base.archive import read_archive, write_archive
from hdpm_core.base.monitor import Monitor
from hdpm_core.base.onnx_graph import Session
from hdpm_core.classic.cross_validation import FoldModels
from hdpm_core.classic.dpm.model import Dpm
from hdpm_core.review.gathering import load_evidence
from tests.data.making import contents

FOLDER = Path(__file__).parent
DETECTIONS = {
    "28": [(0.962, (20.6, 8.5, 84.0, 74.0)), (0.838, (29.2, 92.4, 89.5, 155.8))],
    "29": [(0.847, (33.2, 7.5, 92.7, 69.7)), (0.728, (120.2, 16.5, 182.0, 77.4))],
    "30": [(0.973, (24.2, 6.3, 77.9, 60.0)), (0.895, (6.3, 87.4, 58.5, 142.3))],
    "31": [(0.985, (20.1, 97.1, 85.0, 158.6)), (0.910, (131.9, 4.9, 185.4, 61.1))],
}
MISTAKES = [
    ("03", "missing box"),
    ("01", "badly placed"),
    ("04", "duplicate"),
    ("00", "no object there"),
    ("02", "not this class"),
]


@pytest.fixture
def run(tmp_path):
    return hdpm.load_run(shutil.copytree(FOLDER / "run", tmp_path / "run"))


@pytest.fixture
def toys():
    return hdpm.open_dataset(FOLDER / "toys")


def test_the_run_opens_whole(run):
    tree = run.trees["toy"]
    assert (run.finished, run.settings.features, run.settings.max_depth) == (True, "dinov2", 2)
    assert {node.id: len(node.members) for node in tree.nodes.values()} == {
        "root": 56,
        "root.1": 28,
        "root.2": 28,
    }
    assert tree.selection.node_ids == ("root", "root.1", "root.2")


@pytest.mark.parametrize("image", DETECTIONS)
def test_the_model_detects_what_it_detected(weights, image):
    """The tolerances allow for the network's arithmetic, which was on 16-bit integers then."""
    model = hdpm.load_model(FOLDER / "run/model.hdpm")
    detections = model.detect(hdpm.read_image(FOLDER / f"toys/test/{image}.png"), min_score=0.4)
    assert len(detections) == len(DETECTIONS[image])
    for detection, (score, box) in zip(detections, DETECTIONS[image], strict=True):
        assert detection.score == pytest.approx(score, abs=0.03)
        assert detection.box == pytest.approx(box, abs=1.5)


def test_a_node_below_the_root_still_detects(weights, run):
    detections = run.model.detect(hdpm.read_image(FOLDER / "toys/test/29.png"), min_score=0.05)
    assert [each.node_id for each in detections] == ["root", "root", "root.2"]


def test_the_test_split_scores_as_it_did(weights, run, toys):
    curve = hdpm.evaluate(run.model, toys, "test")["toy"]
    assert (curve.ap, curve.positives) == (pytest.approx(100), 8)


@pytest.mark.parametrize("gather", [hdpm.gather_evidence, load_evidence])
def test_the_stored_review_gives_the_same_mistakes_and_runs_no_model(run, toys, gather, monkeypatch):
    monkeypatch.setattr(FoldModels, "__init__", None)
    monkeypatch.delattr(Session, "__call__")
    queue = hdpm.Queue(run, gather(run, toys)).ranked(toys)
    assert [(each.image, each.kind) for each in queue if each.suspicion > 0.3] == MISTAKES
    assert queue[0].box == pytest.approx((135.3, 10.2, 185.8, 65.7), abs=0.1)
    assert queue[1].proposed_box == pytest.approx((40.4, 89.9, 102.1, 149.2), abs=0.1)
    assert queue[4].proposed_class == "toy"
    events = []
    assert hdpm.Queue(run, gather(run, toys, Monitor(events.append))).ranked(toys) == queue
    assert {event.task for event in events} == {"Reading images"}  # it is migrated once


def test_a_stored_review_that_is_damaged_counts_as_none(run, toys):
    (run.folder / "class-1/review.evidence").write_bytes(b"PK")
    assert load_evidence(run, toys) is None


@pytest.mark.usefixtures("brief_box_head")
def test_a_new_review_of_the_stored_run_finds_the_same_mistakes(weights, run, toys):
    queue = hdpm.Queue(run, hdpm.gather_evidence(run, toys, again=True)).ranked(toys)
    assert {(each.image, each.kind) for each in queue[:5]} == set(MISTAKES)


def test_the_worst_outliers_are_the_same(run):
    worst = hdpm.rank_outliers(run.trees["toy"])[:2]
    assert [(each.sample.image, each.kind) for each in worst] == [("01", "badly placed"), ("00", "ablated")]
    assert [each.suspicion for each in worst] == pytest.approx([0.979, 0.791], abs=0.001)


def test_the_model_is_saved_with_its_projection_and_the_name_of_its_weights(weights, run, toys, tmp_path):
    path, image = tmp_path / "toys.hdpm", toys.split("test")[0].read()
    hdpm.save_model(run.model, path)
    assert hdpm.load_model(path).detect(image) == run.model.detect(image) != []
    header, arrays = read_archive(path)
    write_archive(path, header | {"weights": header["weights"] | {"sha256": "0"}}, arrays)
    with pytest.raises(hdpm.HdpmError, match="other weights of 'facebook/dinov2-small'"):
        hdpm.load_model(path)


def test_the_picture_of_a_node_is_dark_where_its_filter_has_no_weight(weights, run, toys):
    tree = run.trees["toy"]
    tree = replace(tree, samples=[replace(each, path=toys.image(each.image).path) for each in tree.samples])
    fit = tree.nodes["root"].fit
    root = fit.dpm.components[0].root.copy()
    root[len(root) // 2 :] = 0
    fit = replace(fit, dpm=Dpm((replace(fit.dpm.components[0], root=root),)))
    ((photo, lit),) = fit.filter_pictures(tree, run.folder, Monitor())
    upper, lower = slice(len(photo) // 4), slice(-len(photo) // 4, None)
    assert lit[lower].mean() / photo[lower].mean() < 0.2 < 0.4 < lit[upper].mean() / photo[upper].mean()


def test_the_call_that_trained_the_run_gives_it_again(run, toys):
    settings = hdpm.Settings.from_preset(run.settings.preset, features="dinov2", max_depth=2)
    again = hdpm.train(toys, ["toy"], run.folder, settings)
    assert again.settings == run.settings and again.model.node_ids("toy") == run.model.node_ids("toy")


def test_an_unfinished_run_is_kept_as_it_is_and_not_resumed(run, toys):
    header = json.loads((run.folder / "run.json").read_text())
    (run.folder / "run.json").write_text(json.dumps(header | {"finished_classes": 0}))
    before = contents(run.folder)
    with pytest.raises(hdpm.HdpmError, match=r"cannot be resumed.*earlier release"):
        hdpm.train(toys, ["toy"], run.folder, run.settings)
    assert contents(run.folder) == before and hdpm.load_run(run.folder).model.class_names == ("toy",)
