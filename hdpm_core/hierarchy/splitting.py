"""The two kinds of split, which alternate down the tree."""

from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np

from hdpm_core.base.monitor import Monitor
from hdpm_core.base.settings import Settings
from hdpm_core.data.images import crop, read_image
from hdpm_core.hierarchy.tree import Node, NodeFit, NodeKind, Sample
from hdpm_core.vsn.network import SimilarityNetwork

FEWEST_TO_TRAIN = 16
# A box counts as found where a detection is as likely right as wrong. The usual threshold, at 95% recall,
# would leave almost no tail.
_FOUND_PROBABILITY = 0.5


class Splitter:
    def __init__(self, samples: Sequence[Sample], settings: Settings, monitor: Monitor) -> None:
        self._samples, self._settings, self._monitor = samples, settings, monitor

    def children(self, node: Node) -> list[Node]:
        """The node's sub-categories, or none. No child ever has all of its parent's examples."""
        if node.fit is None or node.depth >= self._settings.max_depth:
            return []
        groups: dict[str, list[int]] = {}
        if node.kind in (NodeKind.ROOT, NodeKind.CLUSTER):
            groups = _bootstrap(node.members, node.fit)
        # A root that finds everything, or nothing, may still hold several looks.
        if len(groups) < 2 and node.kind != NodeKind.CLUSTER and len(node.members) >= FEWEST_TO_TRAIN:
            groups = {
                str(number): group for number, group in enumerate(self._network.cluster(node.members), 1)
            }
        if len(groups) < 2:
            return []
        trainable = range(FEWEST_TO_TRAIN, self._training_count(node.members))
        return [
            Node(f"{node.id}.{step}", tuple(members), self._training_count(members) in trainable)
            for step, members in groups.items()
        ]

    def _training_count(self, members: Sequence[int]) -> int:
        return sum(not self._samples[member].held_out for member in members)

    @cached_property
    def _network(self) -> SimilarityNetwork:
        crops = [partial(_crop_of, sample) for sample in self._samples]
        return SimilarityNetwork.build(crops, self._settings.seed, self._monitor)


def _bootstrap(members: Sequence[int], fit: NodeFit) -> dict[str, list[int]]:
    found = fit.found_margins >= fit.calibration.margin(_FOUND_PROBABILITY)
    sides = {
        NodeKind.HEAD: [i for i in members if found[i]],
        NodeKind.TAIL: [i for i in members if not found[i]],
    }
    return {str(kind): side for kind, side in sides.items() if side}


def _crop_of(sample: Sample) -> np.ndarray:
    return crop(read_image(sample.path, upright=sample.upright), sample.box)
