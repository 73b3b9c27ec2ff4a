"""Gradients against finite differences, and each ONNX graph against the code that trained it."""

from dataclasses import replace

import numpy as np
import pytest

from hdpm_core.base.onnx_graph import Graph, Session
from hdpm_core.ops.roi_align import in_strips, roi_align, roi_align_graph
from hdpm_core.two_stage.architecture import Architecture
from hdpm_core.two_stage.networks.depthwise import convolve
from hdpm_core.two_stage.networks.proposal_network import ProposalNetwork
from hdpm_core.two_stage.networks.refiner import Refiner
from hdpm_core.two_stage.networks.refiner_inputs import grids_of
from hdpm_core.two_stage.trees.roi_dpm import (
    PARTS,
    RoiTree,
    describe,
    margins_graph,
    part_shape,
    place_parts,
    placed_parts,
    root_length,
)

ARCHITECTURE = Architecture()
CHANNELS, DPM = ARCHITECTURE.channels, ARCHITECTURE.dpm
BOXES = np.array([[1.3, 2.2, 9.7, 8.1], [0, 0, 14, 10], [12.5, 0.2, 13.4, 1.9]], np.float32)
GAINS = [np.full(channels, 0.05, np.float32) for channels in CHANNELS]


def run(build, *arrays):
    graph = Graph()
    inputs = {f"input{number}": np.float32(array) for number, array in enumerate(arrays)}
    outputs = build(*(graph.input(name, np.float32, array.shape) for name, array in inputs.items()))
    outputs = outputs if isinstance(outputs, tuple) else (outputs,)
    return Session(graph, {f"output{number}": each for number, each in enumerate(outputs)})(**inputs)


def assert_gradients_agree(network, inputs, rng):
    def forward(parameters):
        return replace(network, parameters=parameters).forward(*inputs)

    parameters = network.parameters
    outputs, backward = forward(parameters)
    weights = rng.standard_normal(outputs.shape, np.float32)
    gradients = backward(weights.copy()).parameters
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


def test_boxes_that_are_pooled_in_strips_come_back_in_their_order(maps, rng):
    corners = rng.integers(0, 10, (50, 2))  # many share their left edge
    boxes = np.hstack([corners, corners + rng.uniform(0.3, 4, (50, 2))])

    def pool(cells, boxes):
        return in_strips(boxes, lambda batch: [roi_align_graph(cells, batch, 3)])[0]

    (grids,) = run(pool, maps.cells * GAINS[1], boxes)
    np.testing.assert_allclose(grids, roi_align(maps.cells, boxes, 3, GAINS[1]), atol=1e-4)


@pytest.mark.parametrize(
    "size, dilation, stride, pad", [(5, 1, 1, 2), (5, 3, 1, 6), (3, 1, 2, 0), (5, 1, 2, 2)]
)
@pytest.mark.parametrize("rows, columns", [(1, 1), (3, 6), (8, 9), (5, 16)])
def test_a_depthwise_convolution_sees_zeros_beyond_the_map(rng, rows, columns, size, dilation, stride, pad):
    x, taps = (rng.standard_normal(shape, np.float32) for shape in ((2, rows, columns, 32), (size, size, 32)))
    padded = np.pad(x, [(0, 0), *[(pad, size * dilation)] * 2, (0, 0)])
    expected = sum(
        padded[:, v * dilation :, u * dilation :][:, :rows:stride, :columns:stride] * taps[v, u]
        for v, u in np.ndindex(size, size)
    )
    np.testing.assert_allclose(convolve(x, taps, dilation, stride, pad), expected, atol=1e-4)


def test_the_proposal_network_backpropagates_and_exports(maps, rng):
    network = ProposalNetwork.new(ARCHITECTURE.proposals, CHANNELS, 3, rng)
    tokens, cells = (each * gains for each, gains in zip(maps[:2], GAINS, strict=True))
    assert_gradients_agree(network, (tokens[None], cells[None]), rng)
    (outputs,) = run(network.outputs_graph, tokens, cells)
    np.testing.assert_allclose(outputs, network.forward(tokens[None], cells[None])[0][0], atol=1e-4)


def test_the_refiner_backpropagates_and_exports(maps, rng):
    network = Refiner.new(ARCHITECTURE.refiner, CHANNELS, 3, rng)
    network.parameters["output"] *= 10
    grids = grids_of(network.spec, [maps] * len(BOXES), BOXES, GAINS)
    assert_gradients_agree(network, [grids], rng)
    shifts, errors, logits = np.split(network.forward(grids)[0], [4, 8], axis=1)
    expected = (BOXES + shifts * np.tile(BOXES[:, 2:] - BOXES[:, :2], 2)).clip(0, [14, 10, 14, 10])
    features = (each * gains for each, gains in zip(maps[:2], GAINS, strict=True))
    refined = run(lambda *inputs: network.graph(*inputs[:3], 7, inputs[3]), *features, maps.pixels, BOXES)
    assert np.abs(expected - BOXES).max() > 0.1
    for actual, wanted in zip(refined, (expected, np.exp(errors).mean(axis=1), logits), strict=True):
        np.testing.assert_allclose(actual, wanted, atol=0.02)


def test_the_graph_scores_boxes_as_training_does(maps, rng):
    def tree(nodes):
        shapes = (nodes, root_length(DPM)), (nodes,), (nodes,), part_shape(DPM)
        roots, gains, biases, parts = (rng.standard_normal(shape, np.float32) for shape in shapes)
        return RoiTree(
            ("root",) * nodes, roots / 1000, gains, biases, parts / 1000, np.full(PARTS, 0.1, np.float32)
        )

    trees, rows = [tree(3), tree(1)], np.arange(len(BOXES))
    margins, moves = run(lambda *inputs: margins_graph(DPM, trees, *inputs), *maps[:2], BOXES)
    roots, fine = describe(DPM, maps, BOXES)
    for index, own in enumerate(trees):
        placed, parts = place_parts(DPM, fine, rows, own.parts, own.deformation)
        under, squared = placed_parts(DPM, fine, rows, placed)
        np.testing.assert_allclose(under @ own.parts.ravel() - squared @ own.deformation, parts, atol=1e-4)
        expected = roots @ own.roots.T + parts[:, None] * own.part_gains + own.biases
        np.testing.assert_allclose(margins[:, index, : len(own.node_ids)], expected, atol=0.08)
        assert (moves[:, index] == placed).mean() > 0.8  # rounding to bytes may tip a near tie
    assert moves.any()
    assert (margins[:, 1, 1:] < -100).all()


def test_every_object_of_a_crowd_is_proposed(rng):
    """1,600 objects of 3 × 3 cells, each of which knows its box."""
    within = np.indices((160, 160))[::-1].transpose(1, 2, 0) % 4 + 0.5
    distances = np.concatenate([within, (3 - within).clip(min=0.1)], axis=2)
    logits = np.where((within < 3).all(axis=2, keepdims=True), rng.uniform(1, 3, (160, 160, 1)), -9)
    outputs = np.concatenate([np.log1p(distances), np.full((160, 160, 4), -3), logits], axis=2)
    network = ProposalNetwork.new(ARCHITECTURE.proposals, CHANNELS, 1, rng)
    boxes, _ = run(lambda given: network.proposals_graph(given, given.graph.constant(40)), outputs)
    corners = 4 * np.indices((40, 40)).reshape(2, -1).T
    np.testing.assert_allclose(sorted(boxes.round(2).tolist()), np.hstack([corners, corners + 3]), atol=0.01)
