"""Recall by object size and by sub-category, with how far each figure can be trusted."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np

from hdpm_core.data.boxes import Box
from hdpm_core.data.folders import natural_key
from hdpm_core.evaluation.diagnosis import Diagnosis
from hdpm_core.ops.boxes import box_area

Leaves = Mapping[tuple[str, Path, Box], str]  # the title of each object's leaf, by class, image and box
_Z = 1.96  # for 95%


@dataclass(frozen=True, eq=False)
class RecallGroup:
    title: str
    members: np.ndarray  # a mask of `Outcomes.objects`
    boxes: int
    found: int

    @staticmethod
    def of(title: str, members: np.ndarray, diagnosis: Diagnosis) -> "RecallGroup":
        return RecallGroup(title, members, int(members.sum()), int(diagnosis.found[members].sum()))

    @property
    def recall(self) -> float:
        return self.found / self.boxes

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's, at 95%."""
        centre, total = self.found + _Z**2 / 2, self.boxes + _Z**2
        spread = _Z * math.sqrt(self.found * (1 - self.recall) + _Z**2 / 4)
        return max((centre - spread) / total, 0), min((centre + spread) / total, 1)


def by_size(diagnosis: Diagnosis, class_name: str | None) -> list[RecallGroup]:
    """In thirds, by the side of a square of the same area. COCO's fixed sizes suit only its own images."""
    of_class = diagnosis.objects_of(class_name)
    sides = np.sqrt(box_area(diagnosis.outcomes.objects["box"])).round()
    edges = np.unique(np.quantile(sides[of_class], [1 / 3, 2 / 3], method="higher"))
    groups = []
    for low, high in pairwise([0, *edges[edges > sides[of_class].min()], np.inf]):
        if high == np.inf:
            title = f"{low:,.0f} px and over" if low else "All sizes"
        else:
            title = f"{low:,.0f} to {high - 1:,.0f} px" if low else f"Under {high:,.0f} px"
        groups.append(RecallGroup.of(title, of_class & (low <= sides) & (sides < high), diagnosis))
    return groups


def by_sub_category(diagnosis: Diagnosis, class_name: str, leaves: Leaves) -> list[RecallGroup]:
    objects, images = diagnosis.outcomes.objects, diagnosis.outcomes.images
    of_class, nodes = diagnosis.objects_of(class_name), np.full(len(objects), "", object)
    places = zip(objects["image"][of_class].tolist(), objects["box"][of_class].tolist(), strict=True)
    nodes[of_class] = [leaves.get((class_name, images[image].path, Box(*box)), "") for image, box in places]
    titles = sorted(set(nodes) - {""}, key=natural_key)
    return [RecallGroup.of(title, nodes == title, diagnosis) for title in titles]


def clearly_weakest(groups: Sequence[RecallGroup], fewest: int) -> tuple[RecallGroup, RecallGroup] | None:
    """The group whose interval lies furthest below that of the rest, and the rest; if any lies below.

    Among many groups of under `fewest` boxes, one would often do so by chance.
    """
    boxes, found = sum(group.boxes for group in groups), sum(group.found for group in groups)
    everything = np.any([group.members for group in groups], axis=0)
    pairs = [
        (
            group,
            RecallGroup("The rest", everything & ~group.members, boxes - group.boxes, found - group.found),
        )
        for group in groups
        if fewest <= group.boxes < boxes
    ]
    gaps = [rest.interval[0] - group.interval[1] for group, rest in pairs]
    return pairs[int(np.argmax(gaps))] if max(gaps, default=0) > 0 else None
