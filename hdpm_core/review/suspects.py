"""The items of the review queue, and their wording."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import numpy as np

from hdpm_core.data.boxes import Box, are_nested, iou
from hdpm_core.data.dataset import ImageRecord, Label
from hdpm_core.model.tree import Sample
from hdpm_core.ops.boxes import box_iou

SAME_OBJECT_IOU = 0.6  # from which two boxes may be of one object
SETTLING_IOU = 0.4  # from it, a box that the user has drawn, changed or deleted settles a missing one
_DUPLICATE_LOG_ODDS = (np.log(0.05), 5)  # at that IoU, and at 1
_NESTED_LOG_ODDS = -0.5  # of a duplicate. Geometry alone cannot rule out one object in front of another


class Kind(StrEnum):
    BADLY_PLACED = "badly placed"
    WRONG_CLASS = "not this class"
    NO_OBJECT = "no object there"
    MISSING = "missing box"
    DUPLICATE = "duplicate"


@dataclass(frozen=True)
class Suspect:
    """A label that may be wrong, or an object that may lack one.

    Its proposal is to give the label `proposed_box` or `proposed_class`; for MISSING, to add `box`; and for
    NO_OBJECT and DUPLICATE, to delete the label.
    """

    image: str  # `ImageRecord.name`
    class_name: str  # the label's, which need not be a trained one; for MISSING, the detection's
    box: Box  # the label's; for MISSING, the detection's
    label_key: str | None  # in the record that was ranked; None for MISSING
    kind: Kind
    log_odds: float  # of a mistake
    reason: str  # one sentence of plain text, which may hold class names
    node_id: str  # the nearest sub-category, in the tree of `proposed_class` or else of `class_name`
    typical: tuple[Sample, ...] = ()  # a few of that node's members, most typical first
    proposed_box: Box | None = None  # for BADLY_PLACED
    proposed_class: str | None = None  # for WRONG_CLASS

    @property
    def suspicion(self) -> float:
        """A rough chance that it is a mistake, comparable between kinds and classes."""
        return float(np.exp(-np.logaddexp(0, -self.log_odds)))


def are_one_mistake(one: Suspect, other: Suspect) -> bool:
    """Whether mending either leaves nothing to mend of the other. Two labels are always two mistakes."""
    if other.kind != Kind.MISSING:
        one, other = other, one
    if other.kind != Kind.MISSING or one.kind in (Kind.NO_OBJECT, Kind.DUPLICATE):
        return False
    return settles(
        one.proposed_class or one.class_name, one.proposed_box or one.box, other.class_name, other.box
    )


def settles(name: str, box: Box, missing_name: str, missing_box: Box) -> bool:
    """Whether a new or changed label of that class accounts for an object that lacked one."""
    return iou(box, missing_box) >= SETTLING_IOU or (name == missing_name and are_nested(box, missing_box))


def about(
    record: ImageRecord, label: Label, kind: Kind, log_odds: float, reason: str, node_id: str, **proposal: Any
) -> Suspect:
    subject = record.name, label.class_name, label.box, label.key
    return Suspect(*subject, kind, float(log_odds), reason, node_id, **proposal)


def badly_placed(
    record: ImageRecord, label: Label, box: Box, confidence: float, log_odds: float, node_id: str
) -> Suspect:
    found = _found(label.class_name, confidence)
    reason = f"The model finds {found}, at an IoU of only {iou(label.box, box):.2f} with this box."
    return about(record, label, Kind.BADLY_PLACED, log_odds, reason, node_id, proposed_box=box)


def wrong_class(
    record: ImageRecord, label: Label, name: str, confidence: float, log_odds: float, node_id: str
) -> Suspect:
    reason = f"It is labelled “{label.class_name}”, but the model finds {_found(name, confidence)}."
    return about(record, label, Kind.WRONG_CLASS, log_odds, reason, node_id, proposed_class=name)


def missing(
    record: ImageRecord, name: str, box: Box, confidence: float, log_odds: float, node_id: str
) -> Suspect:
    reason = f"The model finds {_found(name, confidence)} here, but it has no box."
    return Suspect(record.name, name, box, None, Kind.MISSING, float(log_odds), reason, node_id)


def duplicates(
    record: ImageRecord, labels: Sequence[Label], node_of: Callable[[Label], str]
) -> Iterator[Suspect]:
    """Of two labels of a class on one object, the later.

    That includes one box nested in another, but not in a crowd, where objects really do cover one another.
    """
    boxes = np.reshape([label.box for label in labels], (-1, 4))
    overlaps = box_iou(boxes, boxes)
    neighbours = np.count_nonzero(overlaps, axis=1) - 1

    def is_spare(first: int, second: int) -> bool:
        outer = max(first, second, key=lambda place: labels[place].box.area)
        is_alone = neighbours[outer] == 1 and not (labels[first].ignored or labels[second].ignored)
        return is_alone and are_nested(labels[first].box, labels[second].box)

    for place, (label, earlier) in enumerate(zip(labels, np.tril(overlaps, -1), strict=True)):
        if (repeat := earlier.max()) >= SAME_OBJECT_IOU:
            log_odds = np.interp(repeat, (SAME_OBJECT_IOU, 1), _DUPLICATE_LOG_ODDS)
            reason = f"Another “{label.class_name}” box has an IoU of {repeat:.2f} with this one."
            yield about(record, label, Kind.DUPLICATE, log_odds, reason, node_of(label))
        elif any(is_spare(place, int(other)) for other in np.flatnonzero(earlier)):
            reason = f"This and another “{label.class_name}” box lie one within the other."
            yield about(record, label, Kind.DUPLICATE, _NESTED_LOG_ODDS, reason, node_of(label))


def _found(name: str, confidence: float) -> str:
    return f"“{name}” (confidence {np.clip(confidence, 0.01, 0.99):.0%})"
