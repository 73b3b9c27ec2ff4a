"""The two kinds of split, which alternate down the tree."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from hdpm_core.base.monitor import Monitor
from hdpm_core.classic.dpm.model import Dpm
from hdpm_core.classic.dpm.training.initialisation import FEWEST_ROOT_CELLS
from hdpm_core.classic.hierarchy.fitting import SMALL_ROOT_SHARE
from hdpm_core.classic.hierarchy.training_set import TrainingSet
from hdpm_core.classic.recipe import ClassicSettings
from hdpm_core.classic.vsn.network import SimilarityNetwork
from hdpm_core.model.settings import Recipe
from hdpm_core.model.tree import ROOT_ID, Node, NodeFit, NodeKind, Sample

FEWEST_TO_TRAIN = 16
MOST_NODES = 48  # such a tree is split no further: few are selected, and nobody can survey more
# A box counts as found where a detection is as likely right as wrong. The usual threshold, at 95% recall,
# would leave almost no tail.
_FOUND_PROBABILITY = 0.5
_SMALLEST_SIDE = 0.2  # of a node: taking off fewer, and too few to train, would only repeat its model


class Splitter:
    def __init__(self, data: TrainingSet, settings: ClassicSettings, monitor: Monitor) -> None:
        self._data, self._settings, self._monitor = data, settings, monitor

    def children(self, node: Node, root: Dpm) -> list[Node]:
        """The node's sub-categories: none, or at least two, unless all its boxes are small."""
        if node.fit is None or node.depth >= self._settings.max_depth or len(node.members) < FEWEST_TO_TRAIN:
            return []
        groups: dict[str, list[int]] = {}
        if node.kind in (NodeKind.ROOT, NodeKind.CLUSTER):
            groups = _bootstrap(node.members, node.fit)
        # A root that finds nearly everything, or nearly nothing, may still hold several appearances.
        if not groups and node.kind not in (NodeKind.CLUSTER, NodeKind.SMALL):
            small = self._small(node, root)
            rest = sorted(set(node.members) - set(small))
            groups = {str(number): group for number, group in enumerate(self.groups(rest), 1) if group}
            groups |= {NodeKind.SMALL: small} if small else {}
        if len(groups) < 2 and NodeKind.SMALL not in groups:
            return []
        return [
            Node(f"{node.id}.{step}", tuple(members), is_trainable(members, self._data.samples))
            for step, members in groups.items()
        ]

    def groups(self, members: Sequence[int]) -> list[list[int]]:
        return self._network.cluster(members)

    def _small(self, node: Node, root: Dpm) -> list[int]:
        """Of the root's tail, if they are enough to train and a root can be made that much smaller."""
        if not self._settings.recipe.small_node or node.id != f"{ROOT_ID}.{NodeKind.TAIL}":
            return []
        if SMALL_ROOT_SHARE * _fewest_cells(root) < FEWEST_ROOT_CELLS:
            return []
        small = [member for member in node.members if is_small(member, self._data, root)]
        return small if is_trainable(small, self._data.samples) else []

    @cached_property
    def _network(self) -> SimilarityNetwork:
        crops = [sample.crop for sample in self._data.samples]
        return SimilarityNetwork.build(crops, self._settings.seed, self._monitor)


def is_trainable(members: Sequence[int], samples: Sequence[Sample]) -> bool:
    return (
        len(members) >= FEWEST_TO_TRAIN
        and sum(not samples[i].held_out for i in members) >= Recipe.fewest_boxes
    )


def is_small(sample: int, data: TrainingSet, root: Dpm) -> bool:
    """Whether a box, as it is scanned, is smaller than any window of the root's."""
    cells = data.samples[sample].box.area * (data.positives[sample].scene.scale / data.backbone.cell) ** 2
    return cells < _fewest_cells(root)


def _fewest_cells(dpm: Dpm) -> int:
    return min(math.prod(component.shape) for component in dpm.components)


def is_found(fit: NodeFit) -> np.ndarray:
    """For each sample of the tree."""
    return fit.found_margins >= fit.margin_calibration.margin(_FOUND_PROBABILITY)


def _bootstrap(members: Sequence[int], fit: NodeFit) -> dict[str, list[int]]:
    found = is_found(fit)
    head, tail = [i for i in members if found[i]], [i for i in members if not found[i]]
    if min(len(head), len(tail)) < min(_SMALLEST_SIDE * len(members), FEWEST_TO_TRAIN):
        return {}
    return {NodeKind.HEAD: head, NodeKind.TAIL: tail}
