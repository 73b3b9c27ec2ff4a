"""Growing one class's tree on described boxes.

Every node is trained once on everything and once without each fold. So each box has a margin from models that
never saw it, and those margins decide the head and the tail, selection and calibration.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from hdpm_core.model.tree import ROOT_ID, NodeKind, Tree
from hdpm_core.solvers.svm import Examples
from hdpm_core.two_stage.recipe import TreeRecipe, TwoStageRecipe
from hdpm_core.two_stage.trees.clustering import Similarity, split
from hdpm_core.two_stage.trees.latent_svm import RoiNode, train_children, train_roots
from hdpm_core.two_stage.trees.node_fit import FOUND_MARGIN
from hdpm_core.two_stage.trees.roi_table import LOWEST_LOGIT, Kind, RoiTable


class GrownNode(NamedTuple):
    id: str
    members: np.ndarray  # positions among the class's boxes, most typical first
    model: RoiNode | None = None  # trained on all folds; None if it has too few boxes
    # Out of fold; empty if it has no model.
    box_margins: np.ndarray = np.zeros(0)  # of all the class's boxes
    margins: np.ndarray = np.zeros(0)  # of `ClassProblem.candidates`


class ClassProblem:
    """One class's view of the table, and its root. `classes` and `ablated` are by object, `folds` by image.

    With no folds there is one model of each node, which sees everything and scores no candidates.
    """

    def __init__(
        self,
        recipe: TwoStageRecipe,
        table: RoiTable,
        class_id: int,
        classes: np.ndarray,
        ablated: np.ndarray,
        folds: np.ndarray | None,
        seed: int,
    ) -> None:
        self._recipe, self._table, self._rng = recipe.trees, table, np.random.default_rng([seed, class_id])
        on_object = table.objects >= 0
        of_class = on_object & (classes[table.objects] == class_id)
        usable = ~(on_object & ablated[table.objects] & (table.ious > 0.2))
        positives = self._draw(
            usable & of_class & (table.ious > recipe.trees.positive_iou), recipe.trees.most_positives
        )
        negatives = self._negatives(usable & table.background[:, class_id], class_id, len(positives))
        self._pool = np.concatenate([positives, negatives])
        self._positive = np.arange(len(self._pool)) < len(positives)

        # Model 0 sees every row, and model k all but those that it judges.
        self._judges = np.zeros(len(usable), int) if folds is None else 1 + folds[table.images]
        self._seen = np.ones((1 if folds is None else 1 + recipe.data.folds, len(self._pool)), bool)
        self._seen[self._judges[self._pool], np.arange(len(self._pool))] = folds is None
        self._roots = train_roots(
            recipe.architecture.dpm,
            recipe.trees,
            table.described,
            self._pool,
            self._positive,
            self._seen,
            self._rng,
        )

        self._truth = np.flatnonzero(of_class & (table.kinds == Kind.TRUTH))
        self.ablated = ablated[table.objects[self._truth]]  # of the class's boxes
        likely = (table.logits[:, class_id] > LOWEST_LOGIT) & (folds is not None)
        self._rows = np.append(self._truth, np.flatnonzero(likely & (table.kinds == Kind.CANDIDATE)))
        self.candidates = np.flatnonzero(likely[table.kinds == Kind.CANDIDATE])  # numbered through all images

    def root(self, similarity: Similarity) -> GrownNode:
        """Ablated boxes come last, and stay here."""
        sides = [similarity.typical_first(np.flatnonzero(mask)) for mask in (~self.ablated, self.ablated)]
        return self._node(ROOT_ID, np.concatenate(sides), self._roots, self._unseen())

    def grow(self, root: GrownNode, similarity: Similarity, max_depth: int) -> Iterator[list[GrownNode]]:
        """The children of each node that splits, level by level."""
        kept = np.flatnonzero(~self.ablated)
        if max_depth < 2 or len(partitions := similarity.partitions(kept, self._recipe)) < 2:
            return
        unseen, pools, waiting = self._unseen(), self._pools(), [(ROOT_ID, kept, self._roots)]
        for parent_id, members, parents in waiting:
            branches = (
                _head_and_tail(self._recipe, members, partitions[-1], root.box_margins)
                if parent_id == ROOT_ID
                else {}
            )
            branches = branches or {
                str(n): group for n, group in enumerate(split(partitions, members, self._recipe.branching), 1)
            }
            if len(branches) < 2:
                continue
            children = []
            for step, group in branches.items():
                child = GrownNode(f"{parent_id}.{step}", similarity.typical_first(group))
                if len(group) >= self._recipe.fewest_to_train:
                    models = self._children(parents, pools, group)
                    child = self._node(child.id, child.members, models, unseen)
                    if child.id.count(".") + 1 < max_depth:
                        waiting.append((child.id, group, models))
                children.append(child)
            yield children

    def models_of(self, tree: Tree, node_ids: Sequence[str]) -> list[RoiNode]:
        """Of these nodes of a tree that was grown on other features."""
        pools, trained = self._pools(), {ROOT_ID: self._roots}

        def models(node_id: str) -> list[RoiNode]:
            if node_id not in trained:
                parents = models(node_id.rpartition(".")[0])
                trained[node_id] = self._children(parents, pools, np.array(tree.nodes[node_id].members))
            return trained[node_id]

        return [models(node_id)[0] for node_id in node_ids]

    def _pools(self) -> list[Examples]:
        return [model.examples(self._table.described, self._pool) for model in self._roots]

    def _children(self, parents: list[RoiNode], pools: list[Examples], members: np.ndarray) -> list[RoiNode]:
        objects = self._table.objects
        positives = self._positive & np.isin(objects[self._pool], objects[self._truth[members]])
        return train_children(self._recipe, parents, pools, positives, ~self._positive, self._seen, self._rng)

    def _negatives(self, background: np.ndarray, class_id: int, positives: int) -> np.ndarray:
        """The head's own mistakes are the hard ones. Other classes' boxes teach what sets this one apart."""
        table, most = (
            self._table,
            int(np.clip(self._recipe.negatives_per_positive * positives, *self._recipe.negatives)),
        )
        rows = np.flatnonzero(background)
        hardest = rows[np.argsort(-table.logits[rows, class_id], kind="stable")[: most // 2]]
        others = self._draw(background & (table.kinds != Kind.CANDIDATE), most // 4)
        return np.unique(np.concatenate([hardest, others, self._draw(background, most // 4)]))

    def _unseen(self) -> list[Examples]:
        """For each model, the true boxes and the candidates that it judges."""
        judges, described = self._judges[self._rows], self._table.described
        return [root.examples(described, self._rows[judges == k]) for k, root in enumerate(self._roots)]

    def _node(
        self, node_id: str, members: np.ndarray, models: Sequence[RoiNode], unseen: list[Examples]
    ) -> GrownNode:
        margins, judges = np.empty(len(self._rows), np.float32), self._judges[self._rows]
        for k, (model, examples) in enumerate(zip(models, unseen, strict=True)):
            margins[judges == k] = model.margins(examples)
        return GrownNode(node_id, members, models[0], *np.split(margins, [len(self._truth)]))

    def _draw(self, mask: np.ndarray, most: int) -> np.ndarray:
        return np.sort(self._rng.permutation(np.flatnonzero(mask))[:most])


def _head_and_tail(
    recipe: TreeRecipe, members: np.ndarray, groups: np.ndarray, margins: np.ndarray
) -> dict[str, np.ndarray]:
    """The tail is the groups that the root often misses. Box by box, every look would lie on both sides."""
    labels = np.unique(groups[members], return_inverse=True)[1]
    sizes = np.bincount(labels)
    misses = np.bincount(labels, margins[members] < FOUND_MARGIN) / sizes
    worst = np.argsort(-misses, kind="stable")
    chosen = (misses[worst] >= recipe.tail_misses) & (
        sizes[worst].cumsum() <= recipe.largest_tail * len(members)
    )
    in_tail = np.isin(labels, worst[chosen])
    return {NodeKind.HEAD: members[~in_tail], NodeKind.TAIL: members[in_tail]} if in_tail.any() else {}
