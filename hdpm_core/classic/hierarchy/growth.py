"""Growing one class's tree: train a node, split it, and so on down; then select and refit."""

from dataclasses import replace
from typing import Any

import numpy as np

from hdpm_core.base.monitor import Monitor
from hdpm_core.classic.box_head.network import WindowBoxHead
from hdpm_core.classic.dpm.model import Dpm
from hdpm_core.classic.dpm.training.ablation import Stage
from hdpm_core.classic.dpm.training.trainer import OnRound
from hdpm_core.classic.hierarchy.fitting import Fitter
from hdpm_core.classic.hierarchy.selection import select_nodes
from hdpm_core.classic.hierarchy.splitting import FEWEST_TO_TRAIN, MOST_NODES, Splitter
from hdpm_core.classic.hierarchy.training_set import TrainingSet
from hdpm_core.classic.hierarchy.warm_start import warm_start
from hdpm_core.classic.model import ClassModel, NodeModel
from hdpm_core.classic.recipe import ClassicSettings
from hdpm_core.classic.tree import WindowFit, WindowTree, fit_of
from hdpm_core.metrics.average_precision import PrecisionRecall
from hdpm_core.metrics.calibration import Calibration
from hdpm_core.model import events
from hdpm_core.model.tree import ROOT_ID, Node, NodeKind, Tree

_NODE_OVERHEAD = 0.3
_EXAMPLES_PER_NODE = 22  # a tree comes to have about one trained node for this many examples
_STAGE_NAMES = {
    Stage.WARPED_ROOTS: "Learning shapes",
    Stage.ROOT_MIXTURE: "Refining shapes",
    Stage.PARTS: "Learning parts",
    Stage.BOX_HEAD: "Learning to fit boxes",
}
_REFIT_STAGE = "Adding the held-out examples"
_UNVALIDATED_THRESHOLD = 0.3
_LOWEST_THRESHOLD = 0.2


def default_threshold(held_out: PrecisionRecall) -> float:
    """Where F1 peaks. On a few images, one hit far down the ranking can put that among the clutter."""
    if not held_out.recall.any():
        return _UNVALIDATED_THRESHOLD
    return max(held_out.best_f1_score, _LOWEST_THRESHOLD)


def initial_tree(class_name: str, data: TrainingSet) -> Tree:
    """A tree of only its untrained root. No model knows yet what is typical, so large, usual shapes lead."""
    boxes = [sample.box for sample in data.samples]
    aspects = np.log([box.height / box.width for box in boxes])
    atypicality = np.abs(aspects - np.median(aspects)) - 0.25 * np.log([box.area for box in boxes])
    root = Node(ROOT_ID, tuple(np.argsort(atypicality, kind="stable").tolist()), trainable=True)
    return WindowTree(
        class_name,
        data.samples,
        {ROOT_ID: root},
        None,
        data.validation_images,
        data.other_images,
        scale=data.scale,
    )


class TreeGrower:
    """Takes up a tree wherever it stands, so a stopped run goes on to the same model as an unbroken one."""

    def __init__(self, tree: Tree, data: TrainingSet, settings: ClassicSettings, monitor: Monitor) -> None:
        self.tree = tree
        self._data, self._settings, self._monitor = data, settings, monitor
        self._fitter = Fitter(data, settings, monitor)
        self._splitter = Splitter(data, settings, monitor)
        self._will_refit = settings.recipe.refit and bool(data.validation)
        self._done = 0.0

    def start_from(self, earlier: Tree) -> None:
        """Take over a tree that was grown before some labels were corrected."""
        self.tree = warm_start(earlier, self._data, self._fitter, will_refit=self._will_refit)
        self._report(events.TreeStarted)

    def grow(self) -> ClassModel:
        waiting = [ROOT_ID]
        for node_id in waiting:  # level by level, as the list grows
            if self.tree.nodes[node_id].needs_training:
                self._train(self.tree.nodes[node_id])
            if not self.tree.nodes[node_id].settled:
                self._split(self.tree.nodes[node_id])
            waiting += [child.id for child in self.tree.children(node_id)]

        selection = self.tree.selection or select_nodes(
            self.tree, self._fitter.validation, self._settings, self._monitor
        )
        self.tree = replace(self.tree, selection=selection)
        self._report(events.SelectionMade)
        root, box_head = self._refit(ROOT_ID, None)
        others = {node_id: self._refit(node_id, root)[0] for node_id in selection.node_ids[1:]}
        return self._model({ROOT_ID: root} | others, box_head)

    def root_model(self) -> ClassModel:
        """A detector for the time between the root's training and the end."""
        root = self._fit_of(ROOT_ID)
        return self._model({ROOT_ID: root.dpm}, root.box_head)

    def _train(self, node: Node) -> None:
        self._report(events.NodeStarted, node.id)
        fit = self._fitter.fit(node, self.tree, self._round_reporter(node))
        members = node.members
        if node.kind != NodeKind.CLUSTER:  # whose order comes from their likeness to each other
            members = tuple(sorted(members, key=lambda member: (-fit.fitted_margins[member], member)))
        self._put([replace(node, members=members, fit=fit)])
        self._report(events.NodeDone, node.id)

    def _split(self, node: Node) -> None:
        has_room = len(self.tree.nodes) < MOST_NODES
        children = self._splitter.children(node, self._fit_of(ROOT_ID).dpm) if has_room else []
        self._put([replace(node, settled=True), *children])
        if children:
            self._report(events.SplitMade, node.id)

    def _refit(self, node_id: str, root: Dpm | None) -> tuple[Dpm, WindowBoxHead | None]:
        if not self._will_refit:
            return self._fit_of(node_id).dpm, self._fit_of(node_id).box_head
        node = self.tree.nodes[node_id]
        return self._fitter.refit(node, self.tree, root, self._round_reporter(node))

    def _model(self, dpms: dict[str, Dpm], box_head: WindowBoxHead | None) -> ClassModel:
        nodes = tuple(
            NodeModel(node_id, dpm, self._fit_of(node_id).calibration) for node_id, dpm in dpms.items()
        )
        threshold, vote_calibration = self._operating_point(list(dpms))
        return ClassModel(
            self.tree.class_name,
            nodes,
            self._data.scale,
            self._data.backbone.levels_per_octave,
            self._data.nms_threshold,
            threshold,
            self._operating_point([ROOT_ID])[0],
            vote_calibration,
            box_head,
        )

    def _operating_point(self, node_ids: list[str]) -> tuple[float, Calibration | None]:
        """The threshold of these nodes together, and the calibration of their vote, if they have one."""
        fusion = self._settings.recipe.fusion if len(node_ids) > 1 else "max"
        matches = self._fitter.validation.fused_matches([self._fit_of(n) for n in node_ids], fusion)
        calibration = None
        if fusion == "vote":
            calibration = Calibration.fit(matches.scores, matches.hits, self._fit_of(ROOT_ID).calibration)
            matches = replace(matches, scores=calibration.probability(matches.scores))
        return default_threshold(matches.curve), calibration

    def _fit_of(self, node_id: str) -> WindowFit:
        return fit_of(self.tree.nodes[node_id])

    def _put(self, nodes: list[Node]) -> None:
        self.tree = replace(self.tree, nodes=self.tree.nodes | {node.id: node for node in nodes})

    def _round_reporter(self, node: Node) -> OnRound:
        def report(stage: Stage, number: int, rounds: int, objective: float) -> None:
            name = _REFIT_STAGE if self.tree.selection and stage != Stage.BOX_HEAD else _STAGE_NAMES[stage]
            self._done = max(self._done, share_done(self.tree, self._settings, node.id, number / rounds))
            self._report(events.RoundDone, node.id, name, number, rounds, objective)

        return report

    def _report(self, kind: type[events.TreeEvent], *details: Any) -> None:
        self._monitor.report(kind(self.tree, self._done, *details))


def share_done(tree: Tree, settings: ClassicSettings, active_id: str, active_share: float) -> float:
    """An estimate of how much of the training is done. Costs are in units of one component below the root."""
    image_count = len(tree.validation_images) / settings.recipe.validation_share

    def cost(examples: int, depth: int) -> float:
        if depth == 1:  # whose last round searches every image
            return settings.recipe.dpm.component_count(examples) * (1 + image_count / 1000)
        return settings.recipe.node_dpm.component_count(examples) + _NODE_OVERHEAD

    def cost_below(examples: int, depth: int) -> float:
        if examples < 2 * FEWEST_TO_TRAIN:
            return 0
        most_nodes = 3 ** (settings.max_depth - depth) - 1
        return (1 + _NODE_OVERHEAD) * min(examples / _EXAMPLES_PER_NODE, most_nodes)

    nodes = [node for node in tree.nodes.values() if node.trainable]
    costs = {node.id: cost(len(node.members), node.depth) for node in nodes}
    to_come = sum(cost_below(len(node.members), node.depth) for node in nodes if not node.settled)
    growth = sum(costs.values()) + min(to_come, (1 + _NODE_OVERHEAD) * max(MOST_NODES - len(tree.nodes), 0))
    refit = 0.4 * costs[ROOT_ID] + 0.15 * growth if settings.recipe.refit else 0
    if tree.selection:
        order = tree.selection.node_ids
        done = growth + refit * (order.index(active_id) + active_share) / len(order)
    else:
        done = (
            sum(costs[node.id] for node in nodes if not node.needs_training) + active_share * costs[active_id]
        )
    return done / (growth + refit)
