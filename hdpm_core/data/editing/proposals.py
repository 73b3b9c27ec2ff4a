"""Boxes that a model proposes. They are never stored: the user's answers are, and those close them."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from hdpm_core.data.boxes import Box, are_nested, iou
from hdpm_core.data.classes import class_key
from hdpm_core.data.dataset import SAME_SUGGESTION, ImageRecord, Label
from hdpm_core.data.editing.verdicts import Labelling, Subject

_SAME_OBJECT = 0.6  # the IoU from which boxes of two classes are taken for one object. Nested ones have less


@dataclass(frozen=True)
class Proposal:
    class_name: str
    box: Box
    confidence: float | None = None  # a probability
    replaces: Label | None = None  # the label that it would correct; with none, it is a new box

    @property
    def caption(self) -> str:
        return f"{self.class_name}?" + ("" if self.confidence is None else f" {self.confidence:.0%}")

    def subject(self, image: str) -> Subject:
        return Subject(image, self.replaces.key if self.replaces else None, self.class_name, self.box)

    def reaches(self, threshold: float) -> bool:
        return self.confidence is None or self.confidence >= threshold

    def is_rivalled_by(self, box: Box) -> bool:
        """Whether that box is on the same object, whatever its class."""
        return _touch(box, self.box) and iou(box, self.box) >= _SAME_OBJECT

    def is_contradicted(self, labels: Iterable[Label]) -> bool:
        """Whether the user has given its object another class, or a far larger or smaller box."""
        return any(
            are_nested(label.box, self.box) and iou(label.box, self.box) < SAME_SUGGESTION
            if label.class_name == self.class_name
            else self.is_rivalled_by(label.box)
            for label in labels
            if _touch(label.box, self.box)
        )

    def is_open(self, labelling: Labelling) -> bool:
        """Whether it awaits an answer. Undoing the answer opens it again."""
        if self.replaces is not None:
            return self.replaces in labelling.labels
        name = class_key(self.class_name)
        answers = (*((label.class_name, label.box) for label in labelling.labels), *labelling.dismissed)
        return not any(
            _touch(box, self.box) and class_key(other) == name and iou(box, self.box) >= SAME_SUGGESTION
            for other, box in answers
        )


def takes_proposals(image: ImageRecord) -> bool:
    """Test images are labelled by hand. Accepted guesses would share a model's mistakes, and raise its AP."""
    return image.split != "test"


def renamed(proposals: Iterable[Proposal], old: str, new: str) -> tuple[Proposal, ...]:
    """With no `new` name, those of the class go."""
    return tuple(
        replace(proposal, class_name=new) if proposal.class_name == old else proposal
        for proposal in proposals
        if new or proposal.class_name != old
    )


def merged(*sources: Iterable[Proposal]) -> list[Proposal]:
    """Where several sources propose a box for one object, the first counts."""
    kept: list[Proposal] = []
    for source in sources:
        kept += [p for p in source if not any(p.is_rivalled_by(other.box) for other in kept)]
    return kept


def _touch(first: Box, second: Box) -> bool:
    """Far quicker than `iou`, which matters in crowded images."""
    return first.x0 < second.x1 and second.x0 < first.x1 and first.y0 < second.y1 and second.y0 < first.y1
