"""An edit of one image, and how it is laid over a file that may have changed since."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from hdpm_core.data.boxes import Box, iou
from hdpm_core.data.dataset import Label
from hdpm_core.data.formats.notes import Marks
from hdpm_core.data.labels import content

_SAME_OBJECT = 0.3  # intersection over union of a box before and after another program has moved it


@dataclass(frozen=True)
class Edit:
    """`base` is what the annotation file said, in its order, and `labels` is what the user wants it to say.

    Once saved, the two agree, and the edit lives on only for the labels' keys and the user's verdicts.
    """

    base: tuple[Label, ...]
    labels: tuple[Label, ...]
    marks: Marks | None = None  # if the user has changed them
    dismissed: tuple[tuple[str, Box], ...] = ()

    @property
    def changes_boxes(self) -> bool:
        return _by_key(self.base) != _by_key(self.labels)

    @property
    def pending(self) -> bool:
        return self.marks is not None or self.changes_boxes

    @property
    def verdicts(self) -> frozenset[object]:
        """What the user has said that no annotation file holds."""
        flags = ((label.key, label.kept, label.excluded) for label in self.labels if _is_judged(label))
        return frozenset((*flags, *self.dismissed))

    def same_as(self, other: "Edit") -> bool:
        ours, theirs = ((_by_key(e.base), _by_key(e.labels), e.marks, e.verdicts) for e in (self, other))
        return ours == theirs

    def fits(self, in_file: Sequence[Label]) -> bool:
        """Whether the file holds just the boxes from before the edit, or just those from after it."""
        return _same_boxes(in_file, self.base) or _same_boxes(in_file, self.labels)

    def before(self, saved: "Edit") -> "Edit":
        """The same changes and verdicts, on the file as it was before `saved` was written to it."""
        in_file, ours = _by_key(self.base), _by_key(self.labels)
        if in_file != _by_key(saved.labels):
            return self  # another program has been there since, so the keys tell nothing
        changed = {key for key in in_file | ours if in_file.get(key) != ours.get(key)}
        labels = [label for label in saved.base if label.key not in changed]
        labels += [label for label in self.labels if label.key in changed]
        return replace(self, base=saved.base, labels=with_verdicts(labels, self.labels))

    def following(self, unscaled: Sequence[Label], scaled: Sequence[Label]) -> "Edit":
        """If it was made on the unscaled boxes, the same on the scaled ones. What the user placed stays."""
        if not _same_boxes(unscaled, self.base):
            return self
        boxes = {content(old): new.box for old, new in zip(unscaled, scaled, strict=True)}
        base = tuple(replace(label, box=boxes[content(label)]) for label in self.base)
        moved = {(old.key, old.box): new.box for old, new in zip(self.base, base, strict=True)}
        labels = tuple(
            replace(label, box=moved.get((label.key, label.box), label.box)) for label in self.labels
        )
        return replace(self, base=base, labels=labels)

    def rebased(self, in_file: Sequence[Label]) -> "Edit":
        """The same changes, made to what the file says now. A box changed on both sides is kept twice."""
        if _same_boxes(in_file, self.labels):
            return self._on(_with_known_keys(in_file, self.labels), self.labels)
        before = _by_key(self.base)
        changed = [label for label in self.labels if before.get(label.key) != content(label)]
        base = _with_known_keys(in_file, [*self.base, *changed])
        wanted = {label.key for label in (*base, *changed)}
        known = {label.key for label in (*self.base, *self.labels)}
        ours = [label for label in self.labels if label.key in wanted]
        gone = [label for label in self.labels if label.key not in wanted]
        theirs = _inheriting([label for label in base if label.key not in known], gone)
        return self._on(base, (*ours, *theirs))

    def _on(self, base: tuple[Label, ...], labels: Sequence[Label]) -> "Edit":
        """Only the file says which difficult boxes are crowds."""
        crowds = {label.key for label in base if label.crowd}
        labels = [replace(label, crowd=label.difficult) if label.key in crowds else label for label in labels]
        return replace(self, base=base, labels=tuple(labels))


def with_verdicts(labels: Sequence[Label], judged: Sequence[Label]) -> tuple[Label, ...]:
    """`labels` with the verdicts that their keys have in `judged`.

    An excluded box that they lack is added, or its object would become background.
    """
    by_key = {label.key: label for label in judged}
    result = []
    for label in labels:
        source = by_key.pop(label.key, label)
        result.append(replace(label, kept=source.kept, excluded=source.excluded))
    return (*result, *(label for label in by_key.values() if label.excluded))


def _is_judged(label: Label) -> bool:
    return label.kept or label.excluded


def _inheriting(new: Sequence[Label], gone: Sequence[Label]) -> list[Label]:
    """The new labels, each with the verdict on the label that it has replaced, if it has."""
    heirs = list(new)
    for label in filter(_is_judged, gone):
        share, place = max(
            ((iou(label.box, other.box), at) for at, other in enumerate(new)), default=(0.0, 0)
        )
        if share >= _SAME_OBJECT and max(gone, key=lambda other: iou(other.box, new[place].box)) is label:
            heirs[place] = replace(new[place], kept=label.kept, excluded=label.excluded)
    return heirs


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
