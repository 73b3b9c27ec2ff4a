"""The tuned network against its graph and finite differences, its canvases, and its place in a fit."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest

import hdpm_core as hdpm
from hdpm_core.backbones.backbone import FeatureMaps, pixels_input
from hdpm_core.backbones.mobilenet import MobileNet
from hdpm_core.backbones.weights import DINOV2, MOBILENET, RESNET18
from hdpm_core.base.errors import Stopped
from hdpm_core.base.onnx_graph import Graph, Session
from hdpm_core.base.workers import set_thread_count, thread_count
from hdpm_core.data.targets import IGNORE
from hdpm_core.model.events import LossReport
from hdpm_core.ops.boxes import box_area
from hdpm_core.ops.roi_align import roi_align, roi_align_backward
from hdpm_core.two_stage import progress
from hdpm_core.two_stage.calibration import after_tuning
from hdpm_core.two_stage.data.scratch import Scratch
from hdpm_core.two_stage.data.views import LabelledViews, View
from hdpm_core.two_stage.decision import Decided
from hdpm_core.two_stage.recipe import Schedule, TuningRecipe, TwoStageRecipe
from hdpm_core.two_stage.tuning import stage
from hdpm_core.two_stage.tuning.mosaic import Mosaics
from hdpm_core.two_stage.tuning.network import TunedNetwork, parameter_shapes
from hdpm_core.two_stage.tuning.preconditioning import StandardisedLayer
from tests.two_stage.shapes import CLASSES, draw

PIXELS = np.ascontiguousarray(MobileNet().resize(draw(0)[0], 2)[:128, :128])


@pytest.fixture
def network(fast_run, weights):
    return TunedNetwork.new(fast_run.model.projections, fast_run.model.head)


def maps_by_graph(network, pixels):
    graph = Graph()
    tokens, cells, _ = network.graph(pixels_input(graph), [])
    return Session(graph, {"tokens": tokens, "cells": cells})(pixels=pixels)


def test_tuning_starts_from_the_maps_that_the_box_head_knows(network, fast_run):
    frozen = fast_run.model.maps_of(draw(0)[0], hdpm.DetectOptions())
    for own, known in zip(maps_by_graph(network, frozen.pixels), frozen, strict=False):
        assert np.median(np.abs(own - known)) < 0.1 * known.std()  # the frozen ones are rounded twice
    shapes = {name: array.shape for name, array in network.parameters.items()}
    assert shapes == parameter_shapes(fast_run.model.architecture.channels)


def test_undoing_half_of_a_tuning_halves_the_added_maps_and_the_head_s_change(fast_run, weights):
    tuned, frozen_head = fast_run.model.tuned, fast_run.model.head
    halved = deepcopy(tuned)
    zeros = {name: np.zeros_like(array) for name, array in tuned.parameters.items()}
    halved.draw_towards(TunedNetwork(zeros, frozen_head), 0.5)
    for half, whole in zip(halved.forward(PIXELS)[0], tuned.forward(PIXELS)[0], strict=True):
        np.testing.assert_allclose(half, whole / 2, atol=1e-3)
    for name, array in halved.head.refiner.parameters.items():
        mean = (tuned.head.refiner.parameters[name] + frozen_head.refiner.parameters[name]) / 2
        np.testing.assert_allclose(array, mean, atol=1e-6)


def test_the_graph_computes_what_was_trained(fast_run, weights):
    tuned = fast_run.model.tuned
    for trained, run in zip(tuned.forward(PIXELS)[0], maps_by_graph(tuned, PIXELS), strict=True):
        assert trained[0] == pytest.approx(run, abs=0.05)


def test_the_backbone_s_gradients_agree_with_finite_differences(network, rng):
    maps, backward = network.forward(PIXELS)
    weights = [rng.standard_normal(each.shape, np.float32) for each in maps]
    gradients = backward([each.copy() for each in weights])
    assert gradients.keys() == network.parameters.keys()

    def total(name, change):
        moved = replace(network, parameters=network.parameters | {name: network.parameters[name] + change})
        return sum((a * b).sum(dtype=float) for a, b in zip(moved.forward(PIXELS)[0], weights, strict=True))

    for name, gradient in gradients.items():
        step = gradient * 5 / np.vdot(gradient, gradient)  # that is to change the total by 5
        assert total(name, step) - total(name, -step) == pytest.approx(10, rel=0.1), name


def test_roi_align_s_backward_pass_is_its_transpose(rng):
    boxes = np.array([[1.3, 2.2, 9.7, 8.1], [-3, -2, 25, 12], [12.5, 0.2, 13.4, 1.9]], np.float32)
    source, at_grids = (rng.standard_normal(shape, np.float32) for shape in ((10, 21, 16), (3, 4, 4, 16)))
    ahead = np.vdot(roi_align(source, boxes, 4, np.ones(16, np.float32)), at_grids)
    assert np.vdot(source, roi_align_backward(at_grids, boxes, 10, 21)) == pytest.approx(ahead, rel=1e-3)


@pytest.mark.parametrize("shape", [(6, 4), (3, 3, 4)])
def test_a_standardised_layer_keeps_its_mean_output_and_follows_the_chain_rule(shape, rng):
    parameters = {"a.weights": rng.normal(size=shape), "a.bias": rng.normal(size=4)}
    inputs = 6 if len(shape) == 2 else 4
    means, spreads = rng.normal(size=inputs), rng.uniform(0.1, 9, inputs)
    layer = StandardisedLayer("a", parameters, means, spreads, rng.uniform(0.1, 9, 4))
    slopes = {name: rng.normal(size=array.shape) for name, array in parameters.items()}

    def state():
        weights, bias = parameters.values()
        mean = means @ weights if len(shape) == 2 else means * weights.sum(axis=(0, 1))
        return mean + bias, sum(np.vdot(slopes[name], parameters[name]) for name in slopes)

    mean, loss = state()
    for name in ("a.weights", "a.bias"):
        layer.changes[name] += rng.normal(size=parameters[name].shape)
        layer.apply()
        assert np.allclose(state()[0], mean) == (name == "a.weights")
        expected = sum(np.vdot(each, layer.changes[key]) for key, each in layer.gradients(slopes).items())
        assert state()[1] - loss == pytest.approx(expected)


@pytest.mark.parametrize(("stride", "rows", "columns"), [(16, 30, 44), (14, 9, 12), (16, 1, 60)])
def test_a_canvas_s_boxes_and_maps_lie_on_its_pixels(stride, rows, columns, rng):
    box = np.array([4, 0, 16, min(2 * rows, 10)])
    cells = np.zeros((2 * rows, 2 * columns, 16), np.int8)
    cells[box[1] : box[3], box[0] : box[2]] = 100
    pixels = np.kron(cells[..., :3].astype(np.uint8), np.full((stride // 2, stride // 2, 1), 2, np.uint8))
    view = View(FeatureMaps(cells[::2, ::2].copy(), cells, pixels), box[None].astype(np.float32))
    recipe = TuningRecipe(colour=(0, 0, 0, 0))
    mosaics = Mosaics([LabelledViews((view,), np.array([0]), np.array([True]))], recipe, with_maps=True)
    whole = 0
    for _ in range(20):
        canvas = mosaics.draw(rng)
        assert sum(tile.shown.astype(int) for tile in canvas.tiles).max() == 1
        for tile in canvas.tiles:
            assert (tile.classes[0] == IGNORE) == (tile.visible[0] < recipe.least_visible)
            if tile.visible[0] > 0.99:
                y, x = np.nonzero((canvas.pixels[..., 0] > 100) & np.kron(tile.shown, np.ones((8, 8), bool)))
                assert [x.min(), y.min(), x.max() + 1, y.max() + 1] == pytest.approx(8 * tile.boxes[0], abs=1)
                y, x = np.nonzero((canvas.frozen[1][..., 0] > 50) & tile.shown)
                assert [x.min(), y.min(), x.max() + 1, y.max() + 1] == pytest.approx(tile.boxes[0], abs=1)
                whole += 1
    assert whole >= 10


def test_an_object_larger_than_the_usual_canvas_is_learnt_whole(rng):
    maps = FeatureMaps(*(np.zeros((44 * n, 44 * n, 3), np.uint8) for n in (1, 2, 16)))
    image = LabelledViews((View(maps, np.float32([[4, 4, 84, 60]])),), np.array([0]), np.array([True]))
    mosaics = Mosaics([image], TuningRecipe(on_objects=1), with_maps=False)
    visible = [mosaics.draw(rng, plain=True).tiles[0].visible[0] for _ in range(20)]
    assert min(visible) > 0.8 and np.median(visible) > 0.99


def test_a_large_object_s_edges_cannot_be_told_from_its_tile_s(rng):
    maps = FeatureMaps(*(np.zeros((60 * n, 60 * n, 3), np.uint8) for n in (1, 2, 16)))
    image = LabelledViews((View(maps, np.float32([[40, 40, 80, 80]])),), np.array([0]), np.array([True]))
    mosaics = Mosaics([image], TuningRecipe(on_objects=1), with_maps=False)
    tiles = [mosaics.draw(rng).tiles[0] for _ in range(40)]
    filled = [box_area(tile.boxes)[0] / tile.shown.sum() for tile in tiles]
    assert np.median(filled) < 0.45 and np.ptp(filled) > 0.3


def test_the_tuned_network_detects_and_is_stored(fast_run, weights):
    model, image = hdpm.load_model(fast_run.folder), draw(100)[0]
    assert model.detect(image) == fast_run.model.detect(image)
    assert model.detect(image) != replace(model, tuned=None, familiarity=None).detect(image)
    start = TunedNetwork.new(model.projections, model.head).parameters
    assert not any(np.array_equal(start[name], array) for name, array in model.tuned.parameters.items())


@pytest.mark.parametrize(
    ("steps", "slope", "intercept"), [(850, 0.8, -0.55), (1700, 0.6, -1.1), (8000, 0.6, -1.1)]
)
def test_the_log_odds_are_tempered_by_the_length_of_the_tuning(fast_run, rng, steps, slope, intercept):
    frozen = fast_run.model.decision
    tempered = after_tuning(TwoStageRecipe(tuning=TuningRecipe(usual_steps=steps)), frozen)
    candidate = {
        "boxes": np.float32([[0, 0, 9, 9]]),
        "logits": np.float32([[4, -20]]),
        "stability": np.float32([0.5]),
        "margins": rng.random((1, *frozen.intercepts.shape), np.float32),
    }
    before, after = (Decided(*each.session()(**candidate)).log_odds[0] for each in (frozen, tempered))
    assert after == pytest.approx(slope * before + intercept, abs=1e-4)


def test_training_again_goes_on_from_the_tuned_network_alike_on_other_threads_and_across_a_stop(
    fast_run, weights, tmp_path, monkeypatch
):
    dataset, threads, steps, frozen = hdpm.open_dataset(fast_run.dataset_path), thread_count(), [], []
    monkeypatch.setattr(stage, "_STEPS_IN_A_REPORT", 5)
    monkeypatch.setattr(stage, "after_tuning", lambda *given: frozen.append(given[1]) or after_tuning(*given))

    def train(count, stop_at=None):
        def listen(event):
            if isinstance(event, LossReport) and (event.task, event.network) == (progress.TUNING, "refiner"):
                steps.append(event.step)
                if event.step == stop_at:
                    raise Stopped

        set_thread_count(count)
        out, monitor = tmp_path / str(count), hdpm.Monitor(listen)
        return hdpm.train(dataset, CLASSES, out, fast_run.settings, monitor, start_from=fast_run.folder)

    try:
        train(1)
        monkeypatch.setattr(stage, "_STEPS_TO_A_SNAPSHOT", 5)
        with pytest.raises(Stopped):
            train(3, stop_at=5)
        run = train(3)
    finally:
        set_thread_count(threads)
    assert (tmp_path / "1/model.hdpm").read_bytes() == (tmp_path / "3/model.hdpm").read_bytes()
    assert steps == [5, 10, 5, 10]
    tempered = after_tuning(fast_run.settings.recipe, frozen[-1])
    assert run.model.decision.intercepts == pytest.approx(tempered.intercepts)
    pretrained = TunedNetwork.new(run.model.projections, run.model.head)
    first, earlier, now = (
        each.parameters["2.0.pw_exp.weights"] for each in (pretrained, fast_run.model.tuned, run.model.tuned)
    )
    assert 0 < np.linalg.norm(now - earlier) < 0.5 * np.linalg.norm(now - first)


def test_views_that_are_kept_on_disk_give_the_same_model(fast_run, weights, tmp_path, monkeypatch):
    dataset, recipe, kept = hdpm.open_dataset(fast_run.dataset_path), fast_run.settings.recipe, []
    keep = Scratch.keep
    monkeypatch.setattr(Scratch, "keep", lambda *given: kept.append(1) or keep(*given))
    for name, most in (("memory", recipe.data.most_in_memory), ("disk", 0)):
        settings = hdpm.Settings(
            features="mobilenet",
            data=replace(recipe.data, most_in_memory=most, pixels_and_sides=((9, 128),), smallest_side=128),
            schedule=Schedule(fixed_steps=(5, 5)),
            tuning=TuningRecipe(usual_steps=1, batch=1, canvas_side=6),
        )
        hdpm.train(dataset, CLASSES, tmp_path / name, settings)
        assert bool(kept) == (name == "disk")
    assert (tmp_path / "memory/model.hdpm").read_bytes() == (tmp_path / "disk/model.hdpm").read_bytes()


def test_thorough_tunes_a_mobilenet_beside_the_accurate_backbone(fast_run, weights, tmp_path):
    usual = hdpm.Settings("thorough").recipe
    settings = hdpm.Settings(
        "thorough",
        data=replace(usual.data, views=(), smallest_side=168),
        schedule=Schedule(fixed_steps=(80, 80)),
        tuning=replace(usual.tuning, usual_steps=30, canvas_side=10),
    )
    dataset = hdpm.open_dataset(fast_run.dataset_path)
    model = hdpm.load_model(hdpm.train(dataset, CLASSES, tmp_path / "run", settings).folder)
    assert model.weights == settings.weights == (DINOV2, RESNET18, MOBILENET)
    assert model.tuned.parameters["neck.1.1.weights"].any()
    assert min(accuracy.ap50_95 for accuracy in hdpm.evaluate(model, dataset).values()) > 70
