"""The tree of sub-categories, as immutable values that any thread may read."""

import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from itertools import filterfalse
from pathlib import Path
from typing import Any

import numpy as np

from hdpm_core.base.archive import Archive
from hdpm_core.base.monitor import Monitor
from hdpm_core.data.boxes import Box
from hdpm_core.data.images import crop, read_image
from hdpm_core.metrics.calibration import Calibration

ROOT_ID = "root"
UNFAMILIAR_ID = "root.unfamiliar"  # in place of a node, for a detection that was rejected as near to none
NEW_ID, LABELLED_ID = "root.new", "root.labelled"  # only in a tree that is shown over unlabelled photos
_WELL_FOUND = 0.9


@dataclass(frozen=True)
class Sample:
    """One positive box as training saw it. Nodes refer to samples by their index."""

    image: str  # `ImageRecord.name`
    path: Path
    upright: bool
    label_key: str
    box: Box
    held_out: bool  # on a validation image: placed in the tree, but trained on only in the final refit

    def crop(self) -> np.ndarray:
        """The pixels in the box, read from the image's file."""
        return crop(read_image(self.path, upright=self.upright), self.box)


class NodeKind(StrEnum):
    ROOT = "root"
    HEAD = "head"
    TAIL = "tail"
    CLUSTER = "cluster"
    SMALL = "small"  # the boxes of the root's tail that are smaller than the root's filters
    NEW = "new"
    LABELLED = "labelled"


@dataclass(frozen=True, eq=False, kw_only=True)
class NodeFit(ABC):
    """What training measured of a node. Each detector adds what it keeps of its own."""

    validation_ap: float  # percent, all-point, of this node alone on the whole class
    margin_calibration: Calibration  # from the margins below to probabilities
    # For every sample of the tree, less whatever it gained by being trained on; -inf where unknown:
    found_margins: np.ndarray  # the best score of a window that would count as a hit
    fitted_margins: np.ndarray  # the best score of a window that fits the box closely
    stale: bool = False  # trained before the labels were corrected, and due to be trained on

    @property
    @abstractmethod
    def ablation_counts(self) -> np.ndarray:
        """(2, samples): in how many rounds of ablation each was dropped, and in how many it took part."""

    @abstractmethod
    def why_ablated(self, sample: int, title: str) -> str:
        """A sentence or two for the user, to whom the node is known by that title."""

    @abstractmethod
    def to_archive(self) -> Archive: ...

    @cached_property
    def ablated(self) -> frozenset[int]:
        """The samples that were dropped in most of the rounds."""
        dropped, rounds = self.ablation_counts
        return frozenset(np.flatnonzero(2 * dropped > rounds).tolist())

    @property
    def borrowed(self) -> frozenset[int]:
        """The samples that a component or a node other than their own took."""
        return frozenset()

    def recall(self, samples: tuple[int, ...]) -> float | None:
        """The share of these that the node finds out of fold, if that is known."""
        return None

    def filter_pictures(
        self, tree: "Tree", run: Path | None, monitor: Monitor
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        """Two grey or RGB pictures of what each of its components looks for, if they can be drawn."""
        return []


@dataclass(frozen=True, eq=False)
class Node:
    id: str  # its path in the tree, such as "root.tail.2"
    members: tuple[int, ...]  # sample indices, most typical first
    trainable: bool  # false when it has too few examples: it is shown, and never gets a fit
    fit: NodeFit | None = None
    settled: bool = False  # it has been split, or found to have no sub-categories

    @property
    def needs_training(self) -> bool:
        return self.trainable and (self.fit is None or self.fit.stale)

    @property
    def parent_id(self) -> str | None:
        return self.id.rpartition(".")[0] or None

    @property
    def depth(self) -> int:
        """1 for the root."""
        return self.id.count(".") + 1

    @property
    def kind(self) -> NodeKind:
        step = self.id.rpartition(".")[2]
        return NodeKind.CLUSTER if step.isdigit() else NodeKind(step)


def is_within(node_id: str, branch: str) -> bool:
    """Whether the node is that branch, or lies below it."""
    return f"{node_id}.".startswith(f"{branch}.")


def node_title(node_id: str) -> str:
    """The node's path in words, such as "Tail › group 2.1". `Tree.title` is shorter, but needs the tree."""
    runs = re.findall(r"\d+(?:\.\d+)*|[^.]+", node_id)[1:]
    steps = [f"group {run}" if run[0].isdigit() else run for run in runs]
    return " › ".join(steps).capitalize() or "All examples"


@dataclass(frozen=True)
class Selection:
    """The nodes that make up the detector, in the order in which they were added, starting with the root."""

    node_ids: tuple[str, ...]
    validation_aps: tuple[float, ...]  # percent, after adding each


@dataclass(frozen=True, eq=False)
class Tree:
    class_name: str
    samples: tuple[Sample, ...]
    nodes: dict[str, Node]  # parents before children
    selection: Selection | None = None
    validation_images: tuple[str, ...] = ()  # digests of the held-out image files
    other_images: tuple[str, ...] = ()  # names of those that it learns from and that have no sample
    names: Mapping[str, str] = field(default_factory=dict)  # that the user has given, by node

    def title(self, node_id: str) -> str:
        """The user's name for the node, or else such as "Tail › group 7"."""
        return self.names.get(node_id) or self._usual_title(node_id)

    def short_title(self, node_id: str) -> str:
        """Only the last step of the title, for where the parents are in sight."""
        return self.names.get(node_id) or self._usual_title(node_id).rpartition(" › ")[2].capitalize()

    def _usual_title(self, node_id: str) -> str:
        return node_title(self._flat_ids.get(node_id, node_id))

    @cached_property
    def _flat_ids(self) -> dict[str, str]:
        """Groups within groups are numbered on from their branch's own, in the order in which they grew."""
        flat, last = {ROOT_ID: ROOT_ID}, Counter[str]()
        for node_id in self.nodes:
            parent, _, step = node_id.rpartition(".")
            if step.isdigit():
                branch = re.sub(r"\.\d+$", "", flat[parent])
                last[branch] += 1
                flat[node_id] = f"{branch}.{last[branch]}"
            elif parent:
                flat[node_id] = f"{flat[parent]}.{step}"
        return flat

    def children(self, node_id: str) -> list[Node]:
        return [node for node in self.nodes.values() if node.parent_id == node_id]

    def found_share(self, node: Node) -> float | None:
        """Of the node's boxes, those that the root finds out of fold, if that is known."""
        root = self.nodes[ROOT_ID].fit
        return root.recall(node.members) if root and self.validation_images else None

    @cached_property
    def weakest_leaf(self) -> Node | None:
        """Of the trained leaves, that with the lowest `found_share`, unless all are found nearly always."""
        parents = {node.parent_id for node in self.nodes.values()}
        leaves = [
            node for node in self.nodes.values() if node.fit and node.parent_id and node.id not in parents
        ]
        shares = {node: share for node in leaves if (share := self.found_share(node)) is not None}
        weakest = min(shares, key=shares.__getitem__, default=None)
        return weakest if weakest and shares[weakest] < _WELL_FOUND else None

    def ablated_in(self, node: Node) -> frozenset[int]:
        return node.fit.ablated.intersection(node.members) if node.fit else frozenset()

    def kept_in(self, node: Node) -> tuple[int, ...]:
        """The members that training did not ablate, most typical first."""
        return tuple(filterfalse(self.ablated_in(node).__contains__, node.members))

    def detector_entries(self) -> dict[str, Any]:
        """What its detector adds to `tree.json`."""
        return {}
