"""One class's tree: the nodes that users see as they grow, and those that are selected to detect."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from hdpm_core.base.monitor import Monitor
from hdpm_core.model.events import NodeDone, SelectionMade, SplitMade
from hdpm_core.model.settings import Settings
from hdpm_core.model.tree import ROOT_ID, Node, NodeFit, Selection, Tree
from hdpm_core.two_stage.calibration import CandidatePool, Matched, leaf_offsets
from hdpm_core.two_stage.decision import Decision, Term
from hdpm_core.two_stage.recipe import TwoStageRecipe
from hdpm_core.two_stage.trees.clustering import Similarity
from hdpm_core.two_stage.trees.latent_svm import RoiNode
from hdpm_core.two_stage.trees.node_fit import RoiFit
from hdpm_core.two_stage.trees.roi_dpm import ABSENT, RoiTree
from hdpm_core.two_stage.trees.splitting import ClassProblem, GrownNode


class ClassDetector(NamedTuple):
    tree: Tree
    filters: RoiTree
    margins: np.ndarray  # (candidates, selected nodes), out of fold
    offsets: np.ndarray  # (selected nodes,) see `leaf_offsets`


@dataclass(frozen=True, eq=False)
class RootedTree:
    """A class whose root is trained."""

    settings: Settings[TwoStageRecipe]
    untrained: Tree
    problem: ClassProblem
    similarity: Similarity
    root: GrownNode

    def grow(
        self, pool: CandidatePool, decision: Decision, matched: Matched, monitor: Monitor
    ) -> ClassDetector:
        """`matched` is what `decision` makes of the roots. With nothing held out it is empty."""
        tree, grown = self.untrained, {}

        def margins_of(nodes: Sequence[GrownNode]) -> np.ndarray:
            return pool.margins(self.problem.candidates, [node.margins for node in (self.root, *nodes)])

        def add(nodes: Sequence[GrownNode]) -> Tree:
            shown = {}
            for node in nodes:
                grown[node.id], fit = node, None
                if node.model:
                    root, child = margins_of([node])[matched.found.rows].T
                    gain = np.where(child > ABSENT, child - root, 0)  # with this node in the root's place
                    fit = self._fit(node, matched.curve(decision.slopes[Term.ROOT] * gain).ap)
                shown[node.id] = Node(node.id, tuple(node.members.tolist()), bool(fit), fit, settled=True)
            return replace(tree, nodes=tree.nodes | shown)

        tree = add([self.root])
        monitor.report(NodeDone(tree, 0.0, ROOT_ID))
        for children in self.problem.grow(self.root, self.similarity, self.settings.max_depth):
            tree = add(children)
            monitor.report(SplitMade(tree, 0.0, children[0].id.rpartition(".")[0]))

        leaves = [node for node in grown.values() if node.model and not tree.children(node.id)]
        leaves = sorted(
            (node for node in leaves if node is not self.root), key=lambda node: -len(node.members)
        )
        margins = margins_of(leaves)
        offsets = leaf_offsets(self.settings.recipe.calibration, decision, matched, margins)
        chosen, aps = _select(
            decision, matched, margins[matched.found.rows], offsets, self.settings.recipe.trees.tolerated_loss
        )
        selected = [(self.root, *leaves)[index] for index in chosen]
        tree = replace(tree, selection=Selection(tuple(node.id for node in selected), aps))
        monitor.report(SelectionMade(tree, 1.0))
        filters = filters_of([node.id for node in selected], [node.model for node in selected if node.model])
        return ClassDetector(tree, filters, margins[:, chosen], offsets[chosen])

    def _fit(self, node: GrownNode, ap: float) -> NodeFit:
        ablated = self.problem.ablated & np.isin(range(len(node.box_margins)), node.members)
        return RoiFit.of(ap, node.box_margins, ablated)


def _select(
    decision: Decision, matched: Matched, margins: np.ndarray, offsets: np.ndarray, tolerance: float
) -> tuple[list[int], tuple[float, ...]]:
    """The root, and each leaf without which the AP is not clearly higher. Also the AP after adding each.

    Leaves are judged together: one alone would also speak for boxes that are its siblings'.
    """

    def ap_with(chosen: list[int]) -> float:
        nodes, lead = decision.leaders(margins[:, chosen])
        return matched.curve(decision.slopes[Term.LEAD] * lead + offsets[chosen][nodes]).ap

    chosen = list(range(len(offsets)))
    best = ap_with(chosen)
    for leaf in chosen[:0:-1]:
        if (ap := ap_with(rest := [other for other in chosen if other != leaf])) > best + tolerance:
            chosen, best = rest, ap
    if ap_with([0]) > best + tolerance:
        chosen = [0]
    return chosen, tuple(ap_with(chosen[: count + 1]) for count in range(len(chosen)))


def filters_of(node_ids: Sequence[str], models: Sequence[RoiNode]) -> RoiTree:
    gains, biases = np.array([model.weights.extras for model in models]).T
    roots = np.array([model.weights.cells for model in models])
    return RoiTree(tuple(node_ids), roots, gains, biases, models[0].parts, models[0].deformation)
