"""What the user can say about a box or a suggestion, and what that makes of an image's labels."""

import uuid
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any

from hdpm_core.data.boxes import Box, iou
from hdpm_core.data.dataset import UNCURATED, Curation, ImageRecord, Label

_ALREADY_BOXED = 0.9  # intersection over union


class Verdict(StrEnum):
    """Each value completes "Undo …". A remark says what it does to a label; then to a suggestion."""

    ACCEPT = "accept"  # take the subject's box and class; add it
    KEEP = "keep"  # right as it is; dismiss it
    DIFFICULT = "difficult mark"  # mark it; add it so marked
    EXCLUDE = "exclusion"  # leave it out of training; add it so marked
    INCLUDE = "inclusion"  # take back an exclusion; nothing
    DELETE = "delete"  # remove it; dismiss it
    DISMISS = "dismiss"  # as KEEP


@dataclass(frozen=True)
class Subject:
    """What a verdict is about: the label with `key`, or with no key a suggested object that has no label.

    `class_name` and `box` are what is proposed. A suggestion needs both. For a label, either may be left out.
    """

    image: str
    key: str | None = None
    class_name: str | None = None
    box: Box | None = None


@dataclass(frozen=True)
class Labelling:
    """All that the user can change about one image."""

    labels: tuple[Label, ...]
    dismissed: tuple[tuple[str, Box], ...] = ()
    complete_for: frozenset[str] = frozenset()
    curation: Curation = UNCURATED

    @staticmethod
    def of(image: ImageRecord) -> "Labelling":
        return Labelling(image.labels, image.dismissed, image.complete_for, image.curation)

    def adding(self, label: Label) -> "Labelling":
        return replace(self, labels=(*self.labels, label))

    def changing(self, key: str, **fields: Any) -> "Labelling":
        return replace(
            self,
            labels=tuple(replace(label, **fields) if label.key == key else label for label in self.labels),
        )

    def without(self, key: str) -> "Labelling":
        return replace(self, labels=tuple(label for label in self.labels if label.key != key))

    def completing(self, class_name: str, complete: bool = True) -> "Labelling":
        names = self.complete_for | {class_name} if complete else self.complete_for - {class_name}
        return replace(self, complete_for=names)

    def judged(self, verdict: Verdict, subject: Subject) -> "Labelling":
        """A verdict on a label that is gone changes nothing."""
        if subject.key is not None:
            return self._with_label_judged(verdict, subject.key, subject)
        name, box = subject.class_name, subject.box
        if name is None or box is None:
            raise ValueError(f"A suggestion in {subject.image} needs a class and a box.")
        if verdict in (Verdict.KEEP, Verdict.DISMISS, Verdict.DELETE):
            return replace(self, dismissed=tuple(dict.fromkeys((*self.dismissed, (name, box)))))
        for label in self.labels:
            if label.class_name == name and iou(label.box, box) >= _ALREADY_BOXED:
                return self._with_label_judged(verdict, label.key, Subject(subject.image))
        if verdict == Verdict.INCLUDE:
            return self
        label = Label(new_label_key(), name, box)
        return self.adding(label)._with_label_judged(verdict, label.key, subject)

    def _with_label_judged(self, verdict: Verdict, key: str, proposed: Subject) -> "Labelling":
        match verdict:
            case Verdict.ACCEPT:
                fields = {"class_name": proposed.class_name, "box": proposed.box}
                return self.changing(key, **{name: value for name, value in fields.items() if value})
            case Verdict.KEEP | Verdict.DISMISS:
                return self.changing(key, kept=True, excluded=False)
            case Verdict.DIFFICULT:
                return self.changing(key, difficult=True)
            case Verdict.EXCLUDE:
                return self.changing(key, excluded=True, kept=False)
            case Verdict.INCLUDE:
                return self.changing(key, excluded=False)
            case Verdict.DELETE:
                return self.without(key)


def new_label_key() -> str:
    """A key that no label has had, or will get from another editor."""
    return uuid.uuid4().hex[:12]
