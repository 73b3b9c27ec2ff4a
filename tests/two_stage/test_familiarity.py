"""A detection that lies near no training box falls below the threshold, also in exported files."""

import json
from dataclasses import replace

import numpy as np
import onnxruntime
import pytest

import hdpm_core as hdpm
from hdpm_app.cli import run as run_command
from hdpm_core.base.onnx_graph import Graph, Session
from hdpm_core.model.tree import UNFAMILIAR_ID
from hdpm_core.ops.descriptors import box_descriptors
from hdpm_core.ops.similarity import l2_normalised
from hdpm_core.two_stage import familiarity
from hdpm_core.two_stage.familiarity import Exemplars, Gaussian
from tests.export.test_onnx_file import RELEASED, RUNTIMES, assert_detects_as, assert_is_fixed_and_common
from tests.two_stage.shapes import SIZE, draw


def test_a_box_is_described_by_the_map_under_its_middle(rng):
    tokens = rng.integers(-100, 100, (9, 12, 32), np.int8)
    boxes = np.array([[2, 4, 20, 16], [23, 0, 24, 1]], np.float32)
    for box, descriptor in zip(boxes / 2, box_descriptors(tokens, boxes / 2), strict=True):
        places = np.stack(np.meshgrid(np.arange(12), np.arange(9)), axis=2) + 0.5
        deviations = (places - (box[:2] + box[2:]) / 2) / np.maximum(0.15 * (box[2:] - box[:2]), 0.4)
        pooled = np.einsum("yx,yxc->c", np.exp(-0.5 * (deviations**2).sum(axis=2)), tokens)
        assert descriptor == pytest.approx(l2_normalised(pooled), abs=1e-3)


def test_a_rare_look_survives_thinning_and_a_varied_class_gets_more_room(rng, monkeypatch):
    monkeypatch.setattr(familiarity, "_MOST_EXEMPLARS", 120)
    looks = np.repeat([0, 1, 2], [300, 5, 100])
    noise = np.array([0.02, 0.02, 0.08])[looks, None] * rng.normal(size=(len(looks), 64))
    descriptors = l2_normalised(np.eye(64)[looks] + noise)
    fitted = Exemplars.fit(descriptors, looks // 2, np.arange(len(looks)), 2)
    assert len(fitted.exemplars) == 120 and set(fitted.exemplars.argmax(axis=1)) == {0, 1, 2}
    assert fitted.radii[0] == pytest.approx(0.17) and 0.3 < fitted.radii[1] < 0.6


def test_boxes_of_one_image_do_not_vouch_for_each_other(rng):
    descriptors, classes = np.repeat(l2_normalised(rng.normal(size=(10, 64)) + 1), 4, axis=0), np.zeros(40)
    together, apart = (Exemplars.fit(descriptors, classes, np.arange(40) // size, 1) for size in (4, 1))
    assert together.radii[0] > 0.6 > apart.radii[0]


@pytest.mark.parametrize("count", [12, 400])
def test_a_gaussian_keeps_new_boxes_and_rejects_a_step_where_they_hardly_vary(rng, count):
    """Twelve boxes span few of the directions. Measured in their own fit, they would seem too alike."""
    spreads = np.repeat([0.1, 0.01], [4, 60])
    known, new = (rng.normal(0, spreads, (n, 64)).astype(np.float32) for n in (count, 200))
    fitted, graph = Gaussian.fit(known, np.zeros(count), np.arange(count), 1), Graph()
    session = Session(graph, {"distances": fitted.distances(graph.input("x", np.float32, ["n", 64]))})
    steps = np.float32(0.2) * np.eye(64, dtype=np.float32)
    near, usual, odd = (session(x=x)[0] <= fitted.radii[0] for x in (new, steps[:4], steps[4:]))
    assert near.mean() > 0.95 and usual.all() and odd.mean() < 0.1


def test_a_fast_model_and_its_export_reject_what_lies_beyond_the_radius(fast_run, weights, tmp_path):
    model, image = hdpm.load_model(fast_run.folder), draw(100)[0]
    assert isinstance(model.familiarity, Gaussian)
    every = model.detect(image, keep_unfamiliar=True)
    assert model.detect(image) == every
    first = model.class_names.index(every[0].class_name)
    radii = model.familiarity.radii * (np.arange(len(model.classes)) != first)
    strict = replace(model, familiarity=replace(model.familiarity, radii=radii))
    assert strict.detect(image) == [each for each in every if each.class_name != every[0].class_name]
    hdpm.export_onnx(strict, tmp_path / "a.onnx", size=SIZE)
    _, (scores,), (labels,) = RUNTIMES["bfloat16"](tmp_path / "a.onnx", image)
    assert scores[labels == first].max() == pytest.approx(0.1 * every[0].score, abs=0.01)


@pytest.mark.slow
def test_the_product_a_saved_model_and_both_exports_reject_the_same_objects(weights, tmp_path, capsys):
    """The released model has no exemplars. It gets those of the last detection in an image, and no others."""
    plain, image = hdpm.load_model(RELEASED / "run"), hdpm.read_image(RELEASED / "shapes/test/24.png")
    before, backbone = plain.predict(image, hdpm.DetectOptions()), plain.architecture.backbone
    maps = backbone.feature_maps(plain.maps_of(image, hdpm.DetectOptions()).pixels)
    boxes = (before.xyxy * maps.cells_per_pixel(*image.shape[1::-1])).astype(np.float32)
    *others, last = box_descriptors(maps.tokens[..., -384:], boxes / 2)
    radii = np.full(len(plain.classes), 0.7 * (1 - np.max(others @ last)), np.float32)
    known = Exemplars(radii, np.array([last] * 3, np.float16))
    hdpm.save_model(replace(plain, familiarity=known), tmp_path / "a.hdpm")
    model = hdpm.load_model(tmp_path / "a.hdpm")

    assert plain.familiarity is None and len(before) > 1
    assert model.detect(image) == before[-1:].to_list()
    assert model.detect(image, keep_unfamiliar=True) == before.to_list()
    command = ["detect", str(tmp_path / "a.hdpm"), str(RELEASED / "shapes/test/24.png"), "--json"]
    for flags, count in ([], 1), (["--keep-unfamiliar"], len(before)):
        assert run_command(command + flags) == 0 and len(json.loads(capsys.readouterr().out)) == count
    everything = model.predict(image, hdpm.DetectOptions(0.0))
    rejected = everything[everything.node == UNFAMILIAR_ID]
    assert np.array_equal(rejected.xyxy, before.xyxy[:-1])
    assert rejected.confidence == pytest.approx(0.1 * before.confidence[:-1])

    hdpm.export_onnx(model, tmp_path / "any.onnx")
    outputs = onnxruntime.InferenceSession(tmp_path / "any.onnx").run(None, {"image": image})
    assert_detects_as(model, image, [output[None] for output in outputs])
    hdpm.export_onnx(model, tmp_path / "fixed.onnx", size=image.shape[1::-1], max_objects=10)
    assert_is_fixed_and_common(tmp_path / "fixed.onnx")
    for runtime in ("bfloat16", "opencv"):
        assert_detects_as(model, image, RUNTIMES[runtime](tmp_path / "fixed.onnx", image), iou=0.85)
