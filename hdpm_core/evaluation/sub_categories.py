"""Which sub-category each labelled object of a split belongs to, whether or not the model finds it."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from hdpm_core.base.monitor import Monitor
from hdpm_core.data.boxes import Box
from hdpm_core.data.images import crop
from hdpm_core.evaluation.outcomes import Outcomes
from hdpm_core.evaluation.recall_groups import Leaves
from hdpm_core.hierarchy.similar_examples import SimilarExamples
from hdpm_core.hierarchy.tree import ROOT_ID, Sample, Tree


class LeafFinder:
    """Gives an object the deepest node of the training example that looks most like it, once."""

    def __init__(self, trees: Mapping[str, Tree]) -> None:
        self._trees = {name: tree for name, tree in trees.items() if len(tree.nodes) > 1}
        self._examples: dict[str, tuple[SimilarExamples, dict[Sample, str]]] = {}
        self._leaves: dict[tuple[str, Path, Box], str] = {}

    def place(self, outcomes: Outcomes, monitor: Monitor) -> Leaves:
        """A class without sub-categories, or whose training images are gone, is passed over."""
        waiting = defaultdict(list)
        for class_id, image, box, *_ in outcomes.objects.tolist():
            key = outcomes.class_names[class_id], outcomes.images[image].path, Box(*box.tolist())
            if key not in self._leaves and key[0] in self._trees and self._known(key[0], monitor):
                waiting[image].append(key)

        def place_in(image: int) -> dict[tuple[str, Path, Box], str]:
            pixels, leaves = outcomes.images[image].read(), {}
            for name, path, box in waiting[image]:
                examples, nodes = self._examples[name]
                leaves[name, path, box] = nodes[examples.nearest(crop(pixels, box), 1)[0]]
            return leaves

        for leaves in monitor.map(place_in, list(waiting), "Finding each box's sub-category"):
            self._leaves.update(leaves)
        return dict(self._leaves)

    def _known(self, name: str, monitor: Monitor) -> bool:
        if name not in self._examples:
            tree = self._trees[name]
            # Parents come before their children, so the deepest node stays.
            nodes = {tree.samples[index]: node.id for node in tree.nodes.values() for index in node.members}
            self._examples[name] = SimilarExamples.of(tree, ROOT_ID, monitor), nodes
        return bool(self._examples[name][0].samples)
