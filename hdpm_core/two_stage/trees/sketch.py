"""Trees to watch while the features are computed: the boxes seen so far, grouped by their looks alone."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hdpm_core.data.dataset import ImageRecord
from hdpm_core.model.events import SplitMade
from hdpm_core.model.tree import ROOT_ID, Node, Tree
from hdpm_core.two_stage.data.tiles import labels_in_picture, picture_of
from hdpm_core.two_stage.data.views import LabelledViews
from hdpm_core.two_stage.job import Job
from hdpm_core.two_stage.trees.clustering import Similarity, split
from hdpm_core.two_stage.trees.embeddings import box_embeddings

_GROWTH = 1.4  # a tree is drawn again when its class has so many times the boxes
_MOST_BOXES = 600  # of a class, by when it has all its leaves


class Sketch:
    """Nothing is learnt from them. It starts from each class's untrained tree."""

    def __init__(self, job: Job, trees: Sequence[Tree]) -> None:
        self._job, self._trees = job, trees
        self._numbers = [{(e.image, e.label_key): i for i, e in enumerate(t.samples)} for t in trees]
        self._seen: list[dict[int, np.ndarray]] = [{} for _ in trees]  # embeddings, by sample
        self._due = [2.0 * job.recipe.trees.boxes_per_leaf] * len(trees)

    def add(self, record: ImageRecord, image: LabelledViews, token_gains: np.ndarray) -> None:
        for class_id, (numbers, seen) in enumerate(zip(self._numbers, self._seen, strict=True)):
            if class_id in image.classes and self._due[class_id] <= _MOST_BOXES:
                labels = labels_in_picture(record, self._trees[class_id].class_name)
                view = image.views[0]
                embeddings = box_embeddings(view.maps, view.boxes[image.classes == class_id], token_gains)
                seen.update(enumerate(embeddings, numbers[picture_of(record).name, labels[0].key]))
                if len(seen) >= min(self._due[class_id], len(self._trees[class_id].samples)):
                    self._due[class_id] = _GROWTH * len(seen)
                    self._draw(self._trees[class_id], seen)

    def _draw(self, tree: Tree, seen: dict[int, np.ndarray]) -> None:
        recipe, samples, nodes = self._job.recipe.trees, np.array(list(seen)), dict(tree.nodes)
        similarity = Similarity(np.array(list(seen.values())))
        waiting = [(ROOT_ID, np.arange(len(samples)))]
        partitions = similarity.partitions(waiting[0][1], recipe)
        for parent, members in waiting:
            groups = split(partitions, members, recipe.branching)
            if len(groups) > 1 and nodes[parent].depth < self._job.settings.max_depth:
                for number, group in enumerate(groups, 1):
                    node = Node(
                        f"{parent}.{number}", tuple(samples[similarity.typical_first(group)].tolist()), True
                    )
                    nodes[node.id] = node
                    waiting.append((node.id, group))
        self._job.monitor.report(SplitMade(replace(tree, nodes=nodes), 0.0, ROOT_ID))
