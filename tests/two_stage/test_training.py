"""The default detector from end to end, on drawn shapes."""

import filecmp
import gc
import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pytest
from PIL import Image

import hdpm_core as hdpm
from hdpm_app.cli import run as run_command
from hdpm_core.base.archive import read_archive, write_archive
from hdpm_core.base.workers import set_thread_count, thread_count
from hdpm_core.model.events import ModelSaved
from hdpm_core.model.model import DetectOptions
from hdpm_core.ops.boxes import box_iou
from hdpm_core.runs.run_folder import name_node
from hdpm_core.two_stage import head_training
from hdpm_core.two_stage.data.views import LabelledViews
from hdpm_core.two_stage.recipe import Schedule
from tests.two_stage.shapes import CLASSES, SIZE, STRAY, draw, write_shapes

SETTINGS = hdpm.Settings("quick", schedule=Schedule(fixed_steps=(60, 70)))


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return write_shapes(tmp_path_factory.mktemp("shapes"))


@pytest.fixture(scope="module")
def run(dataset, downloaded_weights, tmp_path_factory):
    return hdpm.train(dataset, CLASSES, tmp_path_factory.mktemp("runs") / "run", SETTINGS)


@pytest.fixture(autouse=True)
def with_weights(weights):
    pass


def test_each_new_object_gets_one_tight_box_of_its_class(run, dataset):
    assert min(each.ap50_95 for each in hdpm.evaluate(run.model, dataset).values()) > 75
    for number in range(100, 104):
        image, boxes = draw(number)
        found = run.model.predict(image, DetectOptions())
        assert sorted(found.class_name) == list(CLASSES)
        assert box_iou(found.xyxy, boxes[found.class_id]).diagonal().min() > 0.8
        assert (box_iou(found.parts[0], found.xyxy[:1]) > 0.1).all()


def test_the_stray_box_is_the_worst_outlier_and_leads_the_review(run, dataset):
    worst = hdpm.rank_outliers(run.trees["disc"])[0].sample
    assert (worst.image.rpartition("/")[2], worst.box.x0) == (str(STRAY), 39)
    assert hdpm.Queue(run, hdpm.gather_evidence(run, dataset)).ranked(dataset)[0].image == worst.image


def test_a_run_that_is_stopped_at_its_first_model_resumes_to_the_same_one_on_more_threads(
    run, dataset, tmp_path, monkeypatch
):
    def images_in_memory():
        return sum(type(each) is LabelledViews for each in gc.get_objects())

    def listen(event):
        if isinstance(event, ModelSaved):
            monitor.stop.set()

    monkeypatch.setattr(head_training, "_LONG_WAIT", 0)
    monitor, threads = hdpm.Monitor(listen), thread_count()
    held = images_in_memory()
    gc.disable()  # the window freezes old objects, so a cycle would keep a run's maps for good
    try:
        set_thread_count(2)
        with pytest.raises(hdpm.Stopped):
            hdpm.train(dataset, CLASSES, tmp_path / "run", SETTINGS, monitor)
        first = hdpm.load_run(tmp_path / "run")
        assert all(tree.selection and not tree.validation_images for tree in first.trees.values())
        assert min(each.ap50 for each in hdpm.evaluate(first.model, dataset).values()) > 80
        with pytest.raises(hdpm.HdpmError, match="may still change"):
            name_node(first.folder, "disc", "root", "round")
        set_thread_count(4)
        assert hdpm.train(dataset, CLASSES, tmp_path / "run", SETTINGS).finished
        assert images_in_memory() <= held
    finally:
        gc.enable()
        set_thread_count(threads)
    assert filecmp.cmp(tmp_path / "run/model.hdpm", run.folder / "model.hdpm", shallow=False)


def test_a_mosaic_is_searched_at_its_own_size_and_a_sharper_photo_is_not(run):
    mosaic = np.vstack([np.hstack([draw(100 + 6 * y + x)[0] for x in range(5)]) for y in range(3)])
    assert len(run.model.detect(mosaic)) >= 26
    sharper = np.asarray(Image.fromarray(draw(100)[0]).resize((1120, 840), Image.BICUBIC))
    assert sorted(each.class_name for each in run.model.detect(sharper)) == list(CLASSES)


def test_a_blank_image_holds_nothing(run):
    assert run.model.detect(np.full((84, 112, 3), 110, np.uint8)) == []


@pytest.mark.parametrize(("rows", "columns"), [(1, 1), (3, 900)])
def test_boxes_stay_within_an_image_of_any_shape(run, rows, columns):
    found = run.model.predict(np.full((rows, columns, 3), 110, np.uint8), DetectOptions(min_score=0))
    assert ((found.xyxy >= 0) & (found.xyxy <= np.tile([columns, rows], 2) + 1e-3)).all()


def test_three_images_train_a_model_without_validation(dataset, tmp_path):
    few = replace(dataset, images=dataset.training_images()[:3])
    run = hdpm.train(few, CLASSES, tmp_path / "run", SETTINGS)
    assert not run.trees["disc"].validation_images
    with pytest.raises(hdpm.HdpmError, match="too few different images"):
        hdpm.gather_evidence(run, few)
    assert min(each.ap for each in hdpm.evaluate(run.model, dataset).values()) > 70


def test_a_model_whose_arrays_do_not_fit_is_refused(run, tmp_path):
    header, arrays = read_archive(run.folder / "model.hdpm")
    write_archive(tmp_path / "bad.hdpm", header, arrays | {"0/roots": arrays["0/roots"][:, 1:]})
    with pytest.raises(hdpm.HdpmError, match="do not fit together"):
        hdpm.load_model(tmp_path / "bad.hdpm")


def test_the_exported_file_detects_as_the_model_does(run, tmp_path):
    path = tmp_path / "shapes.onnx"
    assert run_command(["export", str(run.folder), "--out", str(path)]) == 0
    assert run_command(["export", str(run.folder), "--out", str(path)]) == 2
    content = onnx.load(path)
    onnx.checker.check_model(content)
    assert {node.domain for node in content.graph.node} == {""}
    session = onnxruntime.InferenceSession(path)
    names, thresholds = (
        json.loads(session.get_modelmeta().custom_metadata_map[k]) for k in ("names", "thresholds")
    )
    assert dict(zip(names, thresholds, strict=True)) == run.model.thresholds
    for size in (SIZE, (901, 650)):
        image = np.asarray(Image.fromarray(draw(100)[0]).resize(size, Image.BICUBIC))
        boxes, scores, labels = session.run(["boxes", "scores", "labels"], {"image": image})
        shown, expected = scores >= np.take(thresholds, labels), run.model.predict(image, DetectOptions())
        assert sorted(labels[shown]) == sorted(expected.class_id) == [0, 1]
        assert box_iou(boxes[shown], expected.xyxy).max(axis=1).min() > 0.97


def test_a_sliding_window_model_says_what_to_train_instead_of_exporting(tmp_path):
    command = [
        sys.executable,
        "-m",
        "hdpm_app",
        "export",
        "tests/runs/version-3",
        "--out",
        tmp_path / "a.onnx",
    ]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, "--features dinov2" in result.stderr) == (2, True)
    assert not list(tmp_path.iterdir())
