"""One class's tree: the nodes that users see as they grow, and those that are selected to detect."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from hdpm_core.base.monitor import Monitor
from hdpm_core.classic.dpm.training.ablation import SAMPLE_LOG_RECORD, SampleStatus, Stage
from hdpm_core.metrics.calibration import Calibration
from hdpm_core.model.events import NodeDone, SelectionMade, SplitMade
from hdpm_core.model.tree import ROOT_ID, Node, NodeFit, Selection, Tree
from hdpm_core.two_stage.calibration import Judged, Scoring, leaf_offsets
from hdpm_core.two_stage.decision import Decision, Sign, leaders
from hdpm_core.two_stage.trees.clustering import Looks
from hdpm_core.two_stage.trees.roi_dpm import ABSENT, RoiTree
from hdpm_core.two_stage.trees.splitting import ClassProblem, GrownNode

_TOLERATED_LOSS = 0.1  # points of AP. A leaf adds less than can be measured, so it need only do no harm
_MARGIN_CALIBRATION = Calibration(slope=3.0, intercept=1.0)


class ClassDetector(NamedTuple):
    tree: Tree
    filters: RoiTree
    margins: np.ndarray  # (candidates, selected nodes), out of fold
    offsets: np.ndarray  # (selected nodes,) see `leaf_offsets`


@dataclass(frozen=True, eq=False)
class Sapling:
    """A class whose root is trained."""

    seedling: Tree
    problem: ClassProblem
    looks: Looks
    root: GrownNode

    def grow(
        self, scoring: Scoring, decision: Decision, judged: Judged, max_depth: int, monitor: Monitor
    ) -> ClassDetector:
        """`judged` is what `decision` makes of the roots. With nothing held out it is empty."""
        tree, grown = self.seedling, {}

        def margins_of(nodes: Sequence[GrownNode]) -> np.ndarray:
            return scoring.margins(self.problem.candidates, [node.margins for node in (self.root, *nodes)])

        def add(nodes: Sequence[GrownNode]) -> Tree:
            shown = {}
            for node in nodes:
                grown[node.id], fit = node, None
                if node.model:
                    root, own = margins_of([node])[judged.found.rows].T
                    gain = np.where(own > ABSENT, own - root, 0)  # with this node in the root's place
                    fit = self._fit(node, judged.curve(decision.slopes[Sign.ROOT] * gain).ap)
                shown[node.id] = Node(node.id, tuple(node.members.tolist()), bool(fit), fit, settled=True)
            return replace(tree, nodes=tree.nodes | shown)

        tree = add([self.root])
        monitor.report(NodeDone(tree, 0.0, ROOT_ID))
        for children in self.problem.grow(self.root, self.looks, max_depth):
            tree = add(children)
            monitor.report(SplitMade(tree, 0.0, children[0].id.rpartition(".")[0]))

        leaves = [each for each in grown.values() if each.model and not tree.children(each.id)]
        leaves = sorted(
            (each for each in leaves if each is not self.root), key=lambda each: -len(each.members)
        )
        margins = margins_of(leaves)
        offsets = leaf_offsets(decision, judged, margins)
        chosen, aps = _select(judged, margins[judged.found.rows], offsets, decision.slopes[Sign.LEAD])
        selected = [(self.root, *leaves)[index] for index in chosen]
        tree = replace(tree, selection=Selection(tuple(node.id for node in selected), aps))
        monitor.report(SelectionMade(tree, 1.0))
        return ClassDetector(tree, _filters(selected), margins[:, chosen], offsets[chosen])

    def _fit(self, node: GrownNode, ap: float) -> NodeFit:
        margins, ablated = node.box_margins, self.problem.ablated[node.members]
        log = np.zeros(len(node.members), SAMPLE_LOG_RECORD)
        log["stage"], log["selective"] = Stage.PARTS, ablated.any()
        log["sample"], log["score"] = node.members, margins[node.members]
        log["fate"] = np.where(ablated, SampleStatus.ABLATED, SampleStatus.KEPT)
        return NodeFit(_MARGIN_CALIBRATION, _MARGIN_CALIBRATION, ap, margins, margins, log)


def _select(
    judged: Judged, margins: np.ndarray, offsets: np.ndarray, slope: float
) -> tuple[list[int], tuple[float, ...]]:
    """The root, and each leaf without which the AP is not clearly higher. Also the AP after adding each.

    Leaves are judged together: one alone would also speak for boxes that are its siblings'.
    """

    def ap_with(chosen: list[int]) -> float:
        nodes, lead = leaders(margins[:, chosen])
        return judged.curve(slope * lead + offsets[chosen][nodes]).ap

    chosen = list(range(len(offsets)))
    best = ap_with(chosen)
    for leaf in chosen[:0:-1]:
        if (ap := ap_with(rest := [each for each in chosen if each != leaf])) > best + _TOLERATED_LOSS:
            chosen, best = rest, ap
    if ap_with([0]) > best + _TOLERATED_LOSS:
        chosen = [0]
    return chosen, tuple(ap_with(chosen[: count + 1]) for count in range(len(chosen)))


def _filters(nodes: Sequence[GrownNode]) -> RoiTree:
    models = [node.model for node in nodes if node.model]
    gains, biases = np.array([model.weights.extras for model in models]).T
    roots = np.array([model.weights.cells for model in models])
    return RoiTree(tuple(node.id for node in nodes), roots, gains, biases, *models[0][1:])
