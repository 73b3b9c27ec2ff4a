"""The answer for one image or video, and how an image's is reached."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from hdpm_core.counting.plan import Plan
from hdpm_core.data.boxes import Box
from hdpm_core.model.model import Model
from hdpm_core.model.tree import ROOT_ID
from hdpm_core.ops.boxes import NMS_THRESHOLD, box_centres, box_iou
from hdpm_core.ops.detections import Detections

NOTHING_FOUND = "nothing found"


class Event(NamedTuple):
    frame: int
    time: float  # seconds
    track: int
    what: str  # "appears", "enters", "leaves", or the direction of a crossing
    place: str = ""  # the name of the zone or line
    seconds: float = 0.0  # that it had been in the zone which it leaves
    class_name: str = ""


@dataclass(frozen=True, slots=True)
class Count:
    counts: dict[str, int]  # for every class of the model
    confidence: float | None = None  # the best among those counted
    nodes: Mapping[tuple[str, str], int] = field(default_factory=dict)  # by class and node
    zones: Mapping[str, int] = field(default_factory=dict)  # the objects in each, by name
    events: Sequence[Event] | None = None  # of a video, in order

    @staticmethod
    def of(objects: Detections, zones: Mapping[str, int], events: Sequence[Event] | None = None) -> "Count":
        names = map(objects.class_names.__getitem__, objects.class_id.tolist())
        nodes = Counter(zip(names, objects.node, strict=True))
        return Count(objects.counts(), max(objects.confidence.tolist(), default=None), nodes, zones, events)

    def __str__(self) -> str:
        found = sorted(((name, n) for name, n in self.counts.items() if n), key=lambda pair: -pair[1])
        return ", ".join(f"{number:,} {name}" for name, number in found) or NOTHING_FOUND

    @property
    def total(self) -> int:
        return sum(self.counts.values())

    def crossings(self, line: str, direction: str) -> int:
        return sum(event.place == line and event.what == direction for event in self.events or ())

    def seconds_in(self, zone: str) -> float:
        """Summed over the objects."""
        return sum(event.seconds for event in self.events or () if event.place == zone)


class Correction(NamedTuple):
    """The user's word on whether there is an object of this class here. It holds at any threshold."""

    class_name: str
    box: Box
    present: bool


def corrected(found: Detections, corrections: Sequence[Correction]) -> Detections:
    """An added box has a confidence of 1, or a margin above any other, and replaces the model's own there."""
    for class_name, box, present in corrections:
        if class_name in found.class_names:
            class_id = found.class_names.index(class_name)
            same = (found.class_id == class_id) & (box_iou(found.xyxy, np.array([box]))[:, 0] > NMS_THRESHOLD)
            score = found.confidence.max(initial=1.0)
            added = Detections.of([box], [score], class_id, ROOT_ID, None, found.class_names)
            found = Detections.merge([added, found[~same]]) if present else found[~same]
    return found


def count_image(found: Detections, size: tuple[int, int], plan: Plan) -> Count:
    """Of detections that reach their thresholds."""
    inside = {zone.name: zone.holds(box_centres(found.xyxy), size) for zone in plan.zones}
    objects = found[np.any(list(inside.values()), axis=0)] if inside else found
    return Count.of(objects, {name: int(mask.sum()) for name, mask in inside.items()})


def sub_categories(model: Model, title: Callable[[str, str], str]) -> dict[tuple[str, str], str]:
    """A heading for each of `Count.nodes`' keys. `title` names a class's node."""
    return {
        (name, node): f"{name} › {title(name, node)}"
        for name in model.class_names
        for node in model.node_ids(name)
    }
