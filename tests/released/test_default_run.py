"""A run of the default detector, as format version 4 stored it.

The files in `version-4` must never change, and always give what they gave. Image 00 has a misnamed box,
01 lacks one, and 02 has one that is shifted.
"""

import shutil
from pathlib import Path

import pytest

import hdpm_core as hdpm

FOLDER = Path(__file__).parent / "version-4"
DETECTIONS = {
    "24": [
        ("cross", "root", 0.997, (4.6, 66.3, 57.9, 119.5)),
        ("ring", "root.2", 0.991, (81.8, 75.9, 126.2, 121.8)),
        ("ring", "root.1", 0.988, (134.2, 76.0, 180.6, 123.0)),
    ],
    "25": [
        ("cross", "root", 0.994, (74.1, 45.1, 120.0, 91.3)),
        ("ring", "root.2", 0.959, (5.8, 72.1, 60.0, 125.9)),
        ("ring", "root.2", 0.985, (134.3, 9.6, 185.6, 61.5)),
    ],
    "26": [
        ("cross", "root", 0.996, (136.0, 61.0, 188.4, 113.6)),
        ("ring", "root.1", 0.985, (12.1, 33.7, 62.5, 85.0)),
        ("ring", "root.2", 0.992, (73.8, 44.3, 127.0, 98.1)),
    ],
}
QUEUE = [("00", "not this class", "root"), ("01", "missing box", "root"), ("02", "badly placed", "root.1")]


@pytest.fixture
def run(tmp_path):
    return hdpm.load_run(shutil.copytree(FOLDER / "run", tmp_path / "run"))


@pytest.fixture
def shapes():
    return hdpm.open_dataset(FOLDER / "shapes")


def test_the_run_opens_whole(run):
    ring = run.trees["ring"]
    assert (run.finished, run.settings) == (True, hdpm.Settings.from_preset("quick"))
    assert {node.id: len(node.members) for node in ring.nodes.values()} == {
        "root": 46,
        "root.1": 24,
        "root.2": 22,
    }
    assert ring.selection.node_ids == run.model.node_ids("ring") == ("root", "root.1", "root.2")
    assert ring.selection.validation_aps == pytest.approx((95.615, 95.489, 95.753), abs=0.001)


@pytest.mark.parametrize("saved_again", [False, True])
def test_the_model_detects_what_it_detected(weights, run, tmp_path, saved_again):
    """The tolerances allow for another processor's rounding."""
    model = run.model
    if saved_again:
        hdpm.save_model(model, tmp_path / "again.hdpm")
        model = hdpm.load_model(tmp_path / "again.hdpm")
    for image, expected in DETECTIONS.items():
        found = model.detect(hdpm.read_image(FOLDER / f"shapes/test/{image}.png"))
        found.sort(key=lambda each: (each.class_name, each.box))
        assert [(each.class_name, each.node_id) for each in found] == [row[:2] for row in expected]
        for each, (*_, score, box) in zip(found, expected, strict=True):
            assert each.score == pytest.approx(score, abs=0.01)
            assert each.box == pytest.approx(box, abs=0.5)


def test_the_stored_review_gives_the_same_queue_without_new_work(run, shapes):
    events = []
    queue = hdpm.Queue(run, hdpm.gather_evidence(run, shapes, hdpm.Monitor(events.append))).ranked(shapes)
    assert {event.task for event in events} <= {"Reading images"}
    assert [(each.image, each.kind, each.node_id) for each in queue] == QUEUE
    assert [each.suspicion for each in queue] == pytest.approx([0.841, 0.461, 0.449], abs=0.001)


def test_the_stored_audit_judges_the_other_images_again(weights, run, shapes):
    (run.folder / "audit-later.zip").unlink()
    queue = hdpm.Queue(run, hdpm.gather_evidence(run, shapes)).ranked(shapes)
    assert [(each.image, each.kind, each.node_id) for each in queue] == QUEUE


def test_the_call_that_trained_the_run_gives_it_again(run, shapes):
    stored = (run.folder / "model.hdpm").read_bytes()
    assert hdpm.train(shapes, None, run.folder, hdpm.Settings.from_preset("quick")).finished
    assert (run.folder / "model.hdpm").read_bytes() == stored


def test_training_again_goes_on_from_it(weights, run, shapes, tmp_path):
    events = []
    monitor = hdpm.Monitor(events.append)
    again = hdpm.train(shapes, None, tmp_path / "again", run.settings, monitor, start_from=run.folder)
    assert not [each for each in events if isinstance(each, hdpm.Notice) and "afresh" in each.message]
    assert min(curve.ap for curve in hdpm.evaluate(again.model, shapes, "test").values()) > 99
