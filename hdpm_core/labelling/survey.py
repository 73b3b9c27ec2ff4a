"""What the trees have found in unlabelled photos, and which of those to label. `surveying.py` finds it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from operator import itemgetter
from typing import NamedTuple, TypeVar

import numpy as np

from hdpm_core.data.dataset import Dataset, ImageRecord
from hdpm_core.data.editing.proposals import Proposal, takes_proposals
from hdpm_core.data.editing.verdicts import Labelling
from hdpm_core.model.tree import LABELLED_ID, NEW_ID, ROOT_ID, Node, Sample, Tree, is_within
from hdpm_core.ops.detections import Detection

Item = TypeVar("Item")


class Find(NamedTuple):
    image: ImageRecord
    detection: Detection

    @property
    def proposal(self) -> Proposal:
        return Proposal(self.detection.class_name, self.detection.box, self.detection.score)

    def is_open_in(self, image: ImageRecord) -> bool:
        """Whether it awaits an answer, in its image as that now stands."""
        proposal = self.proposal
        return (
            _is_unfinished(image, [proposal.class_name])
            and proposal.is_open(Labelling.of(image))
            and not proposal.is_contradicted(image.labels)
        )


class Branch(NamedTuple):
    """The finds of a leaf, the likeliest first, or those of a new branch, the most typical first."""

    class_name: str
    node_id: str
    finds: tuple[Find, ...]
    promise: float = 0.0  # of a new branch: how much labelling it should teach


@dataclass(frozen=True, eq=False)
class Survey:
    branches: tuple[Branch, ...] = ()  # the most promising first
    searched: int = 0  # images

    def left_open(self, dataset: Dataset) -> "Survey":
        def is_open(find: Find) -> bool:
            if find.image.name not in dataset:
                return False
            return (image := dataset.image(find.image.name)) is find.image or find.is_open_in(image)

        known = (branch for branch in self.branches if branch.class_name in dataset.census.boxes)
        branches = (branch._replace(finds=tuple(filter(is_open, branch.finds))) for branch in known)
        return Survey(tuple(branch for branch in branches if branch.finds), self.searched)

    def within(self, class_name: str, node_id: str) -> list[Find]:
        """The branches take turns. New ones count only for themselves, as they look like no labelled node."""
        return in_turns(
            branch.finds
            for branch in self.branches
            if branch.class_name == class_name
            and is_within(branch.node_id, node_id)
            and is_within(branch.node_id, NEW_ID) == is_within(node_id, NEW_ID)
        )

    def grafted(self, tree: Tree) -> Tree:
        """For showing: with its class's new branches as nodes, and their finds as samples."""
        samples, nodes, new = list(tree.samples), dict(tree.nodes), {}
        for name, node_id, finds, _ in self.branches:
            if name == tree.class_name and is_within(node_id, NEW_ID):
                new[node_id] = Node(node_id, tuple(range(len(samples), len(samples) + len(finds))), False)
                samples += (Sample(e.name, e.path, e.upright, "", found.box, False) for e, found in finds)
        if not new:
            return tree
        if len(nodes) == 1:  # or the labelled boxes would have no card
            nodes[LABELLED_ID] = Node(LABELLED_ID, tree.kept_in(nodes[ROOT_ID]), False)
        nodes[NEW_ID] = Node(NEW_ID, tuple(range(len(tree.samples), len(samples))), False)
        return replace(tree, samples=tuple(samples), nodes=nodes | new)

    def to_label(self, count: int) -> list[Find]:
        """One find in each of up to so many images, which between them show the most promising new looks."""
        chosen: dict[str, Find] = {}
        waiting = [iter(b.finds) for b in self.branches if is_within(b.node_id, NEW_ID)][:count]
        for finds in chain.from_iterable([waiting] * count):
            if find := next((e for e in finds if scene_of(e.image) not in chosen), None):
                chosen[scene_of(find.image)] = find
        return list(chosen.values())[:count]


def images_to_survey(dataset: Dataset, class_names: Sequence[str]) -> list[ImageRecord]:
    """The unfinished ones. Labelling a near-copy of a test image would flatter the next model."""
    straddling = set(dataset.census.straddling)
    return [e for e in dataset.images if _is_unfinished(e, class_names) and e.name not in straddling]


def in_fair_order(images: Sequence[ImageRecord]) -> list[ImageRecord]:
    """So that the first few are a sample of all. Near-copies wait."""
    scenes = defaultdict(list)
    for place in np.random.default_rng(0).permutation(len(images)).tolist():
        scenes[scene_of(images[place])].append(images[place])
    return in_turns(scenes.values())


def _is_unfinished(image: ImageRecord, class_names: Iterable[str]) -> bool:
    is_wanted = takes_proposals(image) and not image.curation.removed
    return is_wanted and not all(map(image.is_complete_for, class_names))


def scene_of(image: ImageRecord) -> str:
    """Near-copies share it."""
    return image.group or image.name


def in_turns(lists: Iterable[Sequence[Item]]) -> list[Item]:
    return [item for _, item in sorted((pair for own in lists for pair in enumerate(own)), key=itemgetter(0))]
