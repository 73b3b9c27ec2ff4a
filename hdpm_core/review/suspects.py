"""An item of the review queue."""

from dataclasses import dataclass
from enum import StrEnum

from hdpm_core.data.boxes import Box
from hdpm_core.hierarchy.tree import Sample


class Kind(StrEnum):
    BADLY_PLACED = "badly placed"
    WRONG_CLASS = "not this class"
    NO_OBJECT = "no object there"
    MISSING = "missing box"
    DUPLICATE = "duplicate"


@dataclass(frozen=True)
class Suspect:
    """A label that may be wrong, or an object that may lack one. A label is raised once at most.

    Its proposal is to give the label `proposed_box` or `proposed_class`; for MISSING, to add `box`; and for
    NO_OBJECT and DUPLICATE, to delete the label.
    """

    image: str  # `ImageRecord.name`
    class_name: str  # the label's, which need not be a trained one; for MISSING, the detection's
    kind: Kind
    box: Box  # the label's; for MISSING, the detection's
    label_key: str | None  # in the record that was ranked; None for MISSING
    suspicion: float  # 0 to 1: a rough chance that it is a mistake, comparable between kinds and classes
    reason: str  # one sentence of plain text, which may hold class names
    node_id: str  # the nearest sub-category, in the tree of `proposed_class` or else of `class_name`
    typical: tuple[Sample, ...]  # a few of that node's members, most typical first
    proposed_box: Box | None = None  # for BADLY_PLACED
    proposed_class: str | None = None  # for WRONG_CLASS
