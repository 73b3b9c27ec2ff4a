"""From a class's grown nodes to those that detect, and to the tree that users see."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from hdpm_core.detector.decision import Decision
from hdpm_core.dpm.roi_model import RoiTree
from hdpm_core.dpm.training.ablation import SAMPLE_LOG_RECORD, SampleStatus, Stage
from hdpm_core.hierarchy.roi_growth import GrownNode
from hdpm_core.hierarchy.selection_rules import MOST_ROI_NODES
from hdpm_core.hierarchy.tree import ROOT_ID, Node, NodeFit, Selection, Tree
from hdpm_core.metrics.calibration import Calibration
from hdpm_core.training.two_stage_scoring import Scoring

_TOLERATED_LOSS = 0.02  # points of AP. A node adds less than can be measured, so it need only do no harm
_MARGIN_CALIBRATION = Calibration(slope=3.0, intercept=1.0)


def select_nodes(
    nodes: Sequence[GrownNode],
    scored: np.ndarray,
    root_margins: np.ndarray,
    judged: np.ndarray,
    scoring: Scoring,
    decision: Decision,
) -> tuple[Selection, dict[str, float], np.ndarray]:
    """From the top down, each node that does not lower the class's out-of-fold AP.

    The nodes' margins end with those of the `scored` candidates. Also returns the AP with each node
    alone, and `root_margins` (candidates, 2) with the selected nodes' best as their second column.
    """
    margins, alone = root_margins, {}
    chosen, aps = [ROOT_ID], [scoring.curve(judged).ap]
    for node in nodes:
        if node.model is None:
            continue
        own = root_margins.copy()
        own[scored] = node.margins[len(nodes[0].members) :, None]
        alone[node.id] = scoring.rescored_ap(decision, judged, root_margins, own)
        if node.id != ROOT_ID and len(chosen) < MOST_ROI_NODES:
            joined = np.column_stack([margins[:, 0], np.maximum(margins[:, 1], own[:, 1])])
            if (ap := scoring.rescored_ap(decision, judged, root_margins, joined)) >= max(
                aps
            ) - _TOLERATED_LOSS:
                margins, chosen, aps = joined, [*chosen, node.id], [*aps, ap]
    return Selection(tuple(chosen), tuple(aps)), alone, margins


def roi_tree(nodes: Sequence[GrownNode], selection: Selection) -> RoiTree:
    models = [node.model for node in nodes if node.model and node.id in selection.node_ids]
    gains, biases = np.array([model.weights.extras for model in models]).T
    roots = np.array([model.weights.cells for model in models])
    return RoiTree(selection.node_ids, roots, gains, biases, models[0].parts, models[0].deformation)


def finished_tree(
    seedling: Tree,
    nodes: Sequence[GrownNode],
    aps: Mapping[str, float],
    selection: Selection,
    ablated: np.ndarray,
) -> Tree:
    def fit_of(node: GrownNode) -> NodeFit:
        margins = node.margins[: len(ablated)]
        log = np.zeros(len(node.members), SAMPLE_LOG_RECORD)
        log["stage"], log["selective"] = Stage.PARTS, ablated[node.members].any()
        log["sample"], log["score"] = node.members, margins[node.members]
        log["fate"] = np.where(ablated[node.members], SampleStatus.ABLATED, SampleStatus.KEPT)
        return NodeFit(_MARGIN_CALIBRATION, _MARGIN_CALIBRATION, aps[node.id], margins, margins, log)

    shown = (
        Node(
            node.id, tuple(node.members.tolist()), bool(node.model), node.model and fit_of(node), settled=True
        )
        for node in nodes
    )
    return replace(seedling, nodes={node.id: node for node in shown}, selection=selection)
