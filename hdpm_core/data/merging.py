"""An edit of one image, and how it is laid over a file that may have changed since."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from hdpm_core.data.dataset import Label
from hdpm_core.data.labels import content
from hdpm_core.data.notes import Marks


@dataclass(frozen=True)
class Edit:
    """`base` is what the annotation file said, in its order, and `labels` is what the user wants it to say.

    Once saved, the two agree, and the edit lives on only to keep the keys that the labels had.
    """

    base: tuple[Label, ...]
    labels: tuple[Label, ...]
    marks: Marks | None = None  # if the user has changed them

    @property
    def changes_boxes(self) -> bool:
        return _by_key(self.base) != _by_key(self.labels)

    @property
    def pending(self) -> bool:
        return self.marks is not None or self.changes_boxes

    def same_as(self, other: "Edit") -> bool:
        ours, theirs = ((_by_key(edit.base), _by_key(edit.labels), edit.marks) for edit in (self, other))
        return ours == theirs

    def fits(self, in_file: Sequence[Label]) -> bool:
        """Whether the file holds just the boxes from before the edit, or just those from after it."""
        return _same_boxes(in_file, self.base) or _same_boxes(in_file, self.labels)

    def rebased(self, in_file: Sequence[Label]) -> "Edit":
        """The same changes, made to what the file says now. A box changed on both sides is kept twice."""
        if _same_boxes(in_file, self.labels):
            return Edit(_with_known_keys(in_file, self.labels), self.labels, self.marks)
        before = _by_key(self.base)
        changed = [label for label in self.labels if before.get(label.key) != content(label)]
        base = _with_known_keys(in_file, [*self.base, *changed])
        wanted = {label.key for label in (*base, *changed)}
        known = {label.key for label in (*self.base, *self.labels)}
        ours = [label for label in self.labels if label.key in wanted]
        return Edit(base, (*ours, *(label for label in base if label.key not in known)), self.marks)


def _by_key(labels: Sequence[Label]) -> dict[str, object]:
    return {label.key: content(label) for label in labels}


def _same_boxes(first: Sequence[Label], second: Sequence[Label]) -> bool:
    return Counter(map(content, first)) == Counter(map(content, second))


def _with_known_keys(in_file: Sequence[Label], known: Sequence[Label]) -> tuple[Label, ...]:
    """The file's labels, each with the key of the first equal label in `known`, or else with a new one."""
    keys = defaultdict(list)
    for label in known:
        keys[content(label)].append(label.key)
    keyed: dict[str, Label] = {}
    for label in in_file:
        key = next((key for key in keys[content(label)] if key not in keyed), None)
        # The same on every opening, and never a position, which could be the key of a deleted label.
        key = key or hashlib.sha256(repr((label.key, content(label))).encode()).hexdigest()[:12]
        while key in keyed:
            key += "+"
        keyed[key] = replace(label, key=key)
    return tuple(keyed.values())
