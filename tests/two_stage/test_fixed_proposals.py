"""A graph of fixed shapes has its own NMS, which must choose what the product's does."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from hdpm_core.base.fixed_graph import FixedGraph
from hdpm_core.base.onnx_graph import Graph, Session
from hdpm_core.ops.boxes import box_iou
from hdpm_core.two_stage.architecture import ProposalSpec
from hdpm_core.two_stage.networks.proposal_network import UNUSED, ProposalNetwork


def proposals(graph, outputs):
    given = graph.input("outputs", np.float32, outputs.shape)
    boxes, logits = ProposalNetwork(ProposalSpec(), {}).proposals_graph(given, graph.constant(40))
    boxes, logits = Session(graph, {"boxes": boxes, "logits": logits})(outputs=outputs.astype(np.float32))
    return boxes[logits[:, 0] > UNUSED]


@pytest.mark.parametrize("seed", range(3))
def test_a_diffuse_response_gives_the_same_proposals(seed):
    smooth = gaussian_filter(np.random.default_rng(seed).normal(size=(48, 48, 9)), (4, 4, 0))
    outputs = smooth / smooth.std() * np.repeat([0.2, 0.3, 1.0], [4, 4, 1]) + np.repeat(
        [2.5, -2, -3], [4, 4, 1]
    )
    expected, found = proposals(Graph(), outputs), proposals(FixedGraph(100, 100), outputs)
    assert len(expected) >= 30 and len(found) == pytest.approx(len(expected), abs=1)
    assert (box_iou(expected, found).max(axis=1) > 0.99).mean() > 0.94


def test_the_cells_of_a_large_object_do_not_crowd_out_a_faint_small_one():
    y, x = np.mgrid[:100, :100] + 0.5
    outputs = np.full((100, 100, 9), -9.0)
    outputs[:80, :80, :4] = np.log1p(np.stack([x, y, 80 - x, 80 - y], axis=2)[:80, :80])
    outputs[:80, :80, 8] = (4 - np.hypot(x - 40, y - 40) / 20)[:80, :80]
    outputs[90, 90, [0, 1, 2, 3, 8]] = *np.log1p([2.5] * 4), -1.5
    expected = np.array([[0, 0, 80, 80], [88, 88, 93, 93]])
    assert proposals(FixedGraph(100, 100), outputs) == pytest.approx(expected, abs=0.01)
