"""Boxes that a model proposes. They are never stored: the user's answers are, and those close them."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from hdpm_core.data.boxes import Box, iou
from hdpm_core.data.classes import class_key
from hdpm_core.data.dataset import SAME_SUGGESTION, Label
from hdpm_core.data.editing.verdicts import Labelling, Subject


@dataclass(frozen=True)
class Proposal:
    class_name: str
    box: Box
    confidence: float | None = None  # a probability
    replaces: Label | None = None  # the label that it would correct; with none, it is a new box

    def subject(self, image: str) -> Subject:
        return Subject(image, self.replaces.key if self.replaces else None, self.class_name, self.box)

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


def entropy(proposals: Iterable[Proposal]) -> float:
    """How much the answers would teach the model: the entropy of its guesses, in bits."""
    chances = (0.5 if each.confidence is None else each.confidence for each in proposals)
    return -sum(p * math.log2(p) + (1 - p) * math.log2(1 - p) for p in chances if 0 < p < 1)


def _touch(first: Box, second: Box) -> bool:
    """Far quicker than `iou`, which matters in crowded images."""
    return first.x0 < second.x1 and second.x0 < first.x1 and first.y0 < second.y1 and second.y0 < first.y1
