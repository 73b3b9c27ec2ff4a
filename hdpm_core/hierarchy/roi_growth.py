"""Growing one class's tree on described boxes.

Every node is trained once without each fold and once on everything. So each box has a margin from models that
never saw it, and those margins decide the head and the tail, the outliers, selection and calibration.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hdpm_core.dpm.training.roi_svm import RoiNode, train_child, train_root
from hdpm_core.hierarchy.roi_table import LOWEST_LOGIT, POSITIVE_IOU, Kind, RoiTable
from hdpm_core.hierarchy.splitting import FEWEST_TO_TRAIN
from hdpm_core.hierarchy.tree import ROOT_ID, NodeKind
from hdpm_core.vsn.network import SimilarityNetwork

FOLDS = 4
UNSCORED = -1.5  # the margin of a candidate that the head all but rules out for the class
_MOST_POSITIVES, _MOST_NEGATIVES = 2400, 2000
_MOST_NODES = 40
_FOUND = -0.2  # the margin from which the root is said to find a box
_LARGEST_TAIL = 1 / 3
_QUALITY_PER_CLUSTER = 0.02
_MOST_CLUSTERED = 4000  # boxes: the affinity matrix grows with their square


class GrownNode(NamedTuple):
    id: str
    members: np.ndarray  # positions among the class's boxes, most typical first
    model: RoiNode | None  # trained on all folds; None if it has too few boxes
    margins: np.ndarray  # out of fold, for each of `ClassProblem.rows`; empty if it has no model


class ClassProblem:
    """One class's view of the table. `classes` and `ablated` are by object, and `folds` by image.

    With no folds, every model sees everything, and margins are those of the model itself.
    """

    def __init__(
        self,
        table: RoiTable,
        class_id: int,
        classes: np.ndarray,
        ablated: np.ndarray,
        folds: np.ndarray | None,
        seed: int,
    ) -> None:
        self._table, self._rng = table, np.random.default_rng([seed, class_id])
        real, on_object = table.kinds <= Kind.MIRRORED, table.objects >= 0
        own = on_object & (classes[table.objects] == class_id)
        doubted = on_object & ablated[table.objects] & (table.ious > 0.2)
        positives = self._draw(real & own & ~doubted & (table.ious > POSITIVE_IOU), _MOST_POSITIVES)
        # The head's own mistakes are the hard negatives. Other classes' boxes teach what sets this one apart.
        negative, logits = real & table.background[:, class_id] & ~doubted, table.logits[:, class_id]
        hardest = np.argsort(np.where(negative, -logits, np.inf), kind="stable")[
            : min(negative.sum(), _MOST_NEGATIVES // 2)
        ]
        others = self._draw(negative & (table.kinds != Kind.CANDIDATE), _MOST_NEGATIVES // 4)
        negatives = np.unique(np.concatenate([hardest, others, self._draw(negative, _MOST_NEGATIVES // 4)]))

        self._truth = np.flatnonzero(own & (table.kinds == Kind.TRUTH))
        self._ablated = ablated[table.objects[self._truth]]
        self._own, self._pool = own, np.concatenate([positives, negatives])
        self._positive = np.arange(len(self._pool)) < len(positives)
        self._folds = np.full(len(table.images), FOLDS + 1) if folds is None else folds[table.images]
        # The rows that nodes give margins for: the class's boxes, in their order, and then candidates.
        self.rows = np.append(
            self._truth, np.flatnonzero((table.kinds == Kind.CANDIDATE) & (logits > LOWEST_LOGIT))
        )
        self.box_count = len(self._truth)

    def label_margins(self) -> np.ndarray:
        """The root's out-of-fold margins for all true boxes and this class's decoys; NaN in other rows."""
        table = self._table
        margins = np.full(len(table.kinds), np.nan, np.float32)
        judged = (table.kinds == Kind.TRUTH) | (self._own & (table.kinds >= Kind.SHIFTED))
        for fold in range(FOLDS):
            root, rows = self._root(fold), np.flatnonzero(judged & (self._folds == fold))
            margins[rows] = root.margins(root.examples(table.described, rows))
        return margins

    def grow(self, max_depth: int) -> list[GrownNode]:
        """Level by level, so parents come before their children."""
        described, pool_folds, row_folds = (
            self._table.described,
            self._folds[self._pool],
            self._folds[self.rows].clip(max=FOLDS),
        )
        roots = [self._root(fold) for fold in range(FOLDS + 1)]  # the last fold holds nothing
        pools = [root.examples(described, self._pool[pool_folds != fold]) for fold, root in enumerate(roots)]
        unseen = [root.examples(described, self.rows[row_folds == fold]) for fold, root in enumerate(roots)]

        def out_of_fold(models: list[RoiNode]) -> np.ndarray:
            margins = np.empty(len(self.rows), np.float32)
            for fold, (model, examples) in enumerate(zip(models, unseen, strict=True)):
                margins[row_folds == fold] = model.margins(examples)
            return margins

        def children_of(parents: list[RoiNode], members: np.ndarray) -> Iterator[RoiNode]:
            own = self._positive & np.isin(
                self._table.objects[self._pool], self._table.objects[self._truth[members]]
            )
            for fold, (parent, examples) in enumerate(zip(parents, pools, strict=True)):
                seen = pool_folds != fold
                yield train_child(parent, examples, own[seen], ~self._positive[seen], self._rng)

        margins, looks = out_of_fold(roots), _Looks(self._table.roots[self._truth])
        everyone = np.concatenate(
            [looks.typical_first(np.flatnonzero(m)) for m in (~self._ablated, self._ablated)]
        )
        nodes = [GrownNode(ROOT_ID, everyone, roots[-1], margins)]
        models = {ROOT_ID: roots}
        for node in nodes:
            if node.model is None or node.id.count(".") + 1 >= max_depth or len(nodes) >= _MOST_NODES:
                continue
            for step, members in self._split(node, margins, looks).items():
                child = GrownNode(f"{node.id}.{step}", members, None, margins[:0])
                if len(members) >= FEWEST_TO_TRAIN:
                    own = models[child.id] = list(children_of(models[node.id], members))
                    child = child._replace(model=own[-1], margins=out_of_fold(own))
                nodes.append(child)
        return nodes

    def _split(self, node: GrownNode, root_margins: np.ndarray, looks: "_Looks") -> dict[str, np.ndarray]:
        """The root parts what it finds from what it misses, and the VSN parts the looks within each.

        Ablated boxes stay at the root.
        """
        members = node.members[~self._ablated[node.members]]
        if node.id == ROOT_ID:
            worst_first = members[np.argsort(root_margins[members], kind="stable")]
            missed = min(int((root_margins[members] < _FOUND).sum()), int(_LARGEST_TAIL * len(members)))
            if missed >= FEWEST_TO_TRAIN:
                sides = {NodeKind.HEAD: worst_first[missed:], NodeKind.TAIL: worst_first[:missed]}
                return {step: looks.typical_first(side) for step, side in sides.items()}
        groups = looks.cluster(members)
        return {str(number): group for number, group in enumerate(groups, 1)} if len(groups) > 1 else {}

    def _root(self, fold: int) -> RoiNode:
        seen = self._folds[self._pool] != fold
        return train_root(self._table.described, self._pool[seen], self._positive[seen], self._rng)

    def _draw(self, mask: np.ndarray, most: int) -> np.ndarray:
        return np.sort(self._rng.permutation(np.flatnonzero(mask))[:most])


class _Looks:
    """The VSN of a class: two boxes are alike by the cosine of what sets them apart from the class's mean."""

    def __init__(self, roots: np.ndarray) -> None:
        self._vectors = roots - roots.mean(axis=0, dtype=np.float32)
        self._vectors /= np.linalg.norm(self._vectors, axis=1, keepdims=True).clip(min=1e-6)

    def typical_first(self, members: np.ndarray) -> np.ndarray:
        own = self._vectors[members]
        return members[np.argsort(-(own @ own.sum(axis=0)), kind="stable")]

    def cluster(self, members: np.ndarray) -> list[np.ndarray]:
        """The largest first."""
        if len(members) < 2 * FEWEST_TO_TRAIN:
            return [members]
        drawn = self._vectors[members[:: 1 + len(members) // _MOST_CLUSTERED]]
        groups = SimilarityNetwork(drawn @ drawn.T, _QUALITY_PER_CLUSTER).cluster(range(len(drawn)))
        centres = np.array([drawn[group].mean(axis=0) for group in groups])
        nearest = (
            self._vectors[members] @ centres.T / np.linalg.norm(centres, axis=1).clip(min=1e-6)
        ).argmax(axis=1)
        found = (self.typical_first(members[nearest == label]) for label in np.unique(nearest))
        return sorted(found, key=len, reverse=True)
