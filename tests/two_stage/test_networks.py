"""Gradients against finite differences, and each ONNX graph against the code that trained it."""

import numpy as np
import pytest

from hdpm_core.base.onnx_graph import Graph, Session
from hdpm_core.ops.roi_align import roi_align, roi_align_graph
from hdpm_core.two_stage.data.views import IGNORE, View
from hdpm_core.two_stage.networks import proposal_network
from hdpm_core.two_stage.networks import refiner as box_refiner
from hdpm_core.two_stage.networks.proposal_training import assign, loss_gradient
from hdpm_core.two_stage.projection import CHANNELS
from hdpm_core.two_stage.trees.roi_dpm import (
    PART_SHAPE,
    PARTS,
    ROOT_LENGTH,
    RoiTree,
    describe,
    margins_graph,
    place_parts,
    placed_parts,
)

BOXES = np.array([[1.3, 2.2, 9.7, 8.1], [0, 0, 14, 10], [12.5, 0.2, 13.4, 1.9]], np.float32)
GAINS = [np.full(channels, 0.05, np.float32) for channels in CHANNELS]


def run(build, *arrays):
    graph = Graph()
    inputs = {f"input{number}": np.float32(array) for number, array in enumerate(arrays)}
    outputs = build(*(graph.input(name, np.float32, array.shape) for name, array in inputs.items()))
    outputs = outputs if isinstance(outputs, tuple) else (outputs,)
    return Session(graph, {f"output{number}": each for number, each in enumerate(outputs)})(**inputs)


def assert_gradients_agree(forward, parameters, rng):
    outputs, backward = forward(parameters)
    weights = rng.standard_normal(outputs.shape, np.float32)
    gradients = backward(weights.copy())
    assert gradients.keys() == parameters.keys()
    for name, gradient in gradients.items():
        length = np.linalg.norm(gradient)
        ahead, behind = (
            (forward(parameters | {name: parameters[name] + step * gradient / length})[0] * weights).sum(
                dtype=float
            )
            for step in (0.003, -0.003)
        )
        assert (ahead - behind) / 0.006 == pytest.approx(length, rel=0.05), name


def test_a_grid_cell_is_the_mean_of_the_map_under_it(maps):
    grid = roi_align(maps.cells, np.array([[2, 1, 8, 10]]), 3, GAINS[1])[0]
    expected = maps.cells[1:10, 2:8].reshape(3, 3, 3, 2, -1).mean(axis=(1, 3)) * GAINS[1]
    np.testing.assert_allclose(grid, expected, atol=1e-5)


def test_the_graph_pools_as_the_kernel_does_also_beyond_the_map(maps):
    boxes = np.vstack([BOXES, [-3, -2, 18, 13]])
    (grids,) = run(lambda cells, boxes: roi_align_graph(cells, boxes, 4), maps.cells * GAINS[1], boxes)
    np.testing.assert_allclose(grids, roi_align(maps.cells, boxes, 4, GAINS[1]), atol=1e-4)


def test_the_proposal_network_backpropagates_and_exports(maps, rng):
    parameters = proposal_network.new_proposal_network(3, rng)
    tokens, cells = (each * gains for each, gains in zip(maps[:2], GAINS, strict=True))
    assert_gradients_agree(
        lambda own: proposal_network.forward(own, tokens[None], cells[None]), parameters, rng
    )
    (outputs,) = run(lambda *inputs: proposal_network.outputs_graph(parameters, *inputs), tokens, cells)
    np.testing.assert_allclose(
        outputs, proposal_network.forward(parameters, tokens[None], cells[None])[0][0], atol=1e-4
    )


def test_the_refiner_backpropagates_and_exports(maps, rng):
    parameters = box_refiner.new_box_refiner(3, rng)
    parameters["output"] *= 10
    grids = box_refiner.grids_of([View(maps, BOXES)] * len(BOXES), BOXES, GAINS)
    assert_gradients_agree(lambda own: box_refiner.forward(own, grids), parameters, rng)
    shifts, errors, logits = np.split(box_refiner.forward(parameters, grids)[0], [4, 8], axis=1)
    expected = (BOXES + shifts * np.tile(BOXES[:, 2:] - BOXES[:, :2], 2)).clip(0, [14, 10, 14, 10])
    features = (each * gains for each, gains in zip(maps[:2], GAINS, strict=True))
    refined = run(
        lambda *inputs: box_refiner.refined_graph(parameters, *inputs), *features, maps.pixels, BOXES
    )
    assert np.abs(expected - BOXES).max() > 0.1
    for actual, wanted in zip(refined, (expected, np.exp(errors).mean(axis=1), logits), strict=True):
        np.testing.assert_allclose(actual, wanted, atol=0.02)


def test_the_graph_scores_boxes_as_training_does(maps, rng):
    def tree(nodes):
        shapes = (nodes, ROOT_LENGTH), (nodes,), (nodes,), PART_SHAPE
        roots, gains, biases, parts = (rng.standard_normal(shape, np.float32) for shape in shapes)
        return RoiTree(
            ("root",) * nodes, roots / 1000, gains, biases, parts / 1000, np.full(PARTS, 0.1, np.float32)
        )

    trees, rows = [tree(3), tree(1)], np.arange(len(BOXES))
    margins, moves = run(lambda *inputs: margins_graph(trees, *inputs), *maps[:2], BOXES)
    roots, fine = describe(maps, BOXES)
    for index, own in enumerate(trees):
        placed, parts = place_parts(fine, rows, own.parts, own.deformation)
        under, squared = placed_parts(fine, rows, placed)
        np.testing.assert_allclose(under @ own.parts.ravel() - squared @ own.deformation, parts, atol=1e-4)
        expected = roots @ own.roots.T + parts[:, None] * own.part_gains + own.biases
        np.testing.assert_allclose(margins[:, index, : len(own.node_ids)], expected, atol=0.08)
        assert (moves[:, index] == placed).mean() > 0.8  # rounding to bytes may tip a near tie
    assert moves.any()
    assert (margins[:, 1, 1:] < -100).all()


def test_a_small_box_keeps_its_cells_within_a_large_one_and_beside_a_region_to_ignore():
    boxes = np.array([[0, 0, 12, 12], [5, 5, 7, 7], [10, 0, 16, 4], [14.1, 14.1, 14.3, 14.3]], np.float32)
    owners, _ = assign(boxes, np.array([0, 1, IGNORE, 1]), 16, 16)
    assert [owners[y, x] for y, x in ((2, 2), (5, 5), (1, 11), (1, 14), (10, 14), (14, 14))] == [
        0,
        1,
        0,
        -2,
        -1,
        3,
    ]


def test_an_image_gives_background_only_for_the_classes_that_it_is_complete_for():
    boxes, classes = np.array([[0, 0, 2, 2]], np.float32), np.array([1])
    outputs = np.zeros((6, 6, proposal_network.BOX_OUTPUTS + 2), np.float32)
    gradient = np.zeros_like(outputs)
    loss_gradient(
        outputs, *assign(boxes, classes, 6, 6), boxes, np.eye(2)[classes], np.array([True, False]), gradient
    )
    assert gradient[5, 5, -2] > 0
    assert gradient[5, 5, -1] == 0
    assert gradient[0, 0, :4].any()
