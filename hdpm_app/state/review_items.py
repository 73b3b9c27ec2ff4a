"""What the Review page lists: the items of the ranked queue, or the outliers of one node."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import StrEnum
from heapq import merge
from typing import TYPE_CHECKING

from hdpm_app.state.tracing import Tracer
from hdpm_core.data.boxes import Box, iou
from hdpm_core.data.dataset import SAME_SUGGESTION, Dataset, ImageRecord, Label
from hdpm_core.data.editing.proposals import Proposal, takes_proposals
from hdpm_core.data.editing.verdicts import Labelling, Subject, Verdict
from hdpm_core.model.tree import Node, Sample, Tree
from hdpm_core.review.outliers import Outlier
from hdpm_core.review.suspects import Kind, Suspect

if TYPE_CHECKING:
    from hdpm_core.review.queue import Queue

_TYPICAL_SHOWN = 6


class Outcome(StrEnum):
    KEPT = "kept"
    DISMISSED = "dismissed"
    CORRECTED = "corrected"
    ADDED = "added"
    DIFFICULT = "difficult"
    EXCLUDED = "excluded"
    DELETED = "deleted"
    SETTLED = "settled"  # by an edit of another box


@dataclass(frozen=True)
class OutlierCase:
    """The fields of a `Suspect` that a box has for being an outlier. It is no mistake of any kind yet."""

    sample: Sample
    class_name: str
    label_key: str | None  # None if the label is gone
    reason: str
    node_id: str
    typical: tuple[Sample, ...]
    ablated: bool
    kind = proposed_box = proposed_class = None

    @property
    def image(self) -> str:
        return self.sample.image

    @property
    def box(self) -> Box:
        return self.sample.box


@dataclass(eq=False)
class Item:
    """It stays the same object through edits and their undoing, so a list of items keeps its order."""

    case: Suspect | OutlierCase  # as it was when last open
    is_open: bool = True
    by_hand: bool = False  # in a test image, where the model's box or class is not offered

    @property
    def proposes_deleting(self) -> bool:
        return self.case.kind in (Kind.NO_OBJECT, Kind.DUPLICATE)

    def takes(self, verdict: Verdict) -> bool:
        """Whether the verdict applies. Where nothing is proposed, accepting only goes on to the next."""
        if verdict == Verdict.ACCEPT:
            return self.proposes_deleting or not (self.case.kind is None or self.by_hand)
        adds_box = self.case.kind == Kind.MISSING and verdict in (Verdict.DIFFICULT, Verdict.EXCLUDE)
        return not (self.by_hand and adds_box)

    @property
    def fix(self) -> str:
        """What accepting would do, in words, or "" if nothing."""
        case = self.case
        if not (self.is_open and self.takes(Verdict.ACCEPT)):
            return ""
        if self.proposes_deleting:
            return "delete the box"
        if case.proposed_class:
            return f"change the class to {case.proposed_class}"
        return "add the box" if case.kind == Kind.MISSING else "move the box"

    def label_in(self, record: ImageRecord) -> Label | None:
        """For a missing box, the label that has been added for it."""
        case = self.case
        if case.kind != Kind.MISSING:
            return next((label for label in record.labels if label.key == case.label_key), None)
        if self.is_open or record.is_dismissed(case.class_name, case.box):
            return None
        near = [label for label in record.labels if iou(label.box, case.box) >= SAME_SUGGESTION]
        return max(near, key=lambda label: iou(label.box, case.box), default=None)

    def proposal_in(self, record: ImageRecord) -> Proposal | None:
        """The box that accepting would give."""
        case = self.case
        if not self.is_open or not self.takes(Verdict.ACCEPT) or self.proposes_deleting:
            return None
        name, box = case.proposed_class or case.class_name, case.proposed_box or case.box
        return Proposal(name, box, replaces=self.label_in(record))

    def outcome_in(self, record: ImageRecord) -> Outcome:
        """What the labels now say of it. That nothing has touched it counts as SETTLED."""
        case, label = self.case, self.label_in(record)
        if case.kind == Kind.MISSING and record.is_dismissed(case.class_name, case.box):
            return Outcome.DISMISSED
        if label is None:
            return Outcome.SETTLED if case.kind == Kind.MISSING else Outcome.DELETED
        conditions = {
            Outcome.EXCLUDED: label.excluded,
            Outcome.DIFFICULT: label.difficult,
            Outcome.ADDED: case.kind == Kind.MISSING,
            Outcome.CORRECTED: (label.box, label.class_name) != (case.box, case.class_name),
            Outcome.KEPT: label.kept,
        }
        return next((outcome for outcome, shows in conditions.items() if shows), Outcome.SETTLED)

    def ruling(self, verdict: Verdict) -> tuple[Verdict, Subject]:
        """What the user's verdict on the item comes to for the labels."""
        case = self.case
        name, box = case.proposed_class or case.class_name, case.proposed_box or case.box
        deletes = verdict == Verdict.ACCEPT and self.proposes_deleting
        return Verdict.DELETE if deletes else verdict, Subject(case.image, case.label_key, name, box)


class Items:
    """Items that close and open again as the labels change. One is taken out only with its image."""

    def __init__(self, dataset: Dataset, items: Iterable[Item]) -> None:
        self._dataset = dataset
        self.all = list(items)
        self.turned: list[Item] = []  # those that the last edit, undo or redo closed or opened
        self._by_image: dict[str, list[Item]] = defaultdict(list)
        for item in self.all:
            self._by_image[item.case.image].append(item)

    def follow(self, dataset: Dataset) -> None:
        """Take in the edits that led to `dataset`. Only the images that they touch are looked at."""
        before, self._dataset = self._dataset, dataset
        if dataset is before:
            return
        self.turned = []
        self.all = [item for item in self.all if item.case.image in dataset]
        for record in dataset.images:
            old = before.image(record.name) if record.name in before else record  # a photo just added
            if old is not record and Labelling.of(old) != Labelling.of(record):
                were_open = {item for item in self._by_image[record.name] if item.is_open}
                self._update(record)
                self.turned += [i for i in self._by_image[record.name] if i.is_open != (i in were_open)]

    def _update(self, record: ImageRecord) -> None:
        raise NotImplementedError


class RankedItems(Items):
    """Most suspect first."""

    def __init__(self, queue: "Queue", dataset: Dataset) -> None:
        super().__init__(dataset, (_item(s, dataset.image(s.image)) for s in queue.ranked(dataset)))
        self._queue = queue

    def take_in(self, wider: "RankedItems") -> None:
        """Add the items of images that this queue had no evidence for. Its own stay as they are."""
        wider.follow(self._dataset)
        new = [item for item in wider.all if item.is_open and not self._by_image[item.case.image]]
        for item in new:
            self._by_image[item.case.image].append(item)
        self.all, self._queue = list(merge(self.all, new, key=_suspicion, reverse=True)), wider._queue

    def _update(self, record: ImageRecord) -> None:
        raised = {_identity(suspect): suspect for suspect in self._queue.in_image(record)}
        for item in self._by_image[record.name]:
            suspect = raised.pop(_identity(item.case), None)
            item.case, item.is_open = suspect or item.case, suspect is not None
            item.by_hand = not takes_proposals(record)
        for suspect in raised.values():
            less_suspect = (
                place for place, other in enumerate(self.all) if _suspicion(other) < suspect.suspicion
            )
            self.all.insert(next(less_suspect, len(self.all)), item := _item(suspect, record))
            self._by_image[record.name].append(item)


class OutlierItems(Items):
    """In the order of `rank_outliers`. A box is open for as long as it is as training saw it."""

    def __init__(self, tree: Tree, node: Node, outliers: Iterable[Outlier], dataset: Dataset) -> None:
        cases = (case for case in _cases(tree, node, outliers) if case.image in dataset)
        super().__init__(dataset, map(Item, cases))
        self.node, self._tracer = node, Tracer(tree)
        for image in self._by_image:
            self._update(dataset.image(image))

    def _update(self, record: ImageRecord) -> None:
        for item in self._by_image[record.name]:
            case = item.case
            assert isinstance(case, OutlierCase)
            # Keys hold while the dataset is open, so a box once traced is followed wherever it is moved.
            if case.label_key is None and (label := self._tracer.label_of(case.sample, self._dataset)):
                item.case = replace(case, label_key=label.key)
            item.is_open = item.outcome_in(record) == Outcome.SETTLED and not record.curation.removed


def _item(suspect: Suspect, record: ImageRecord) -> Item:
    return Item(suspect, by_hand=not takes_proposals(record))


def _suspicion(item: Item) -> float:
    assert isinstance(item.case, Suspect)
    return item.case.suspicion


def _identity(case: Suspect | OutlierCase) -> str | tuple[str, Box]:
    return case.label_key or (case.class_name, case.box)


def _cases(tree: Tree, node: Node, outliers: Iterable[Outlier]) -> Iterable[OutlierCase]:
    if (fit := node.fit) is None:
        return
    typical = tuple(tree.samples[m] for m in node.members if m not in fit.ablated)[:_TYPICAL_SHOWN]
    for outlier in outliers:
        if (index := outlier.index) not in fit.ablated:
            reason = f"{outlier.reason} It may be only a hard example."
        else:
            reason = fit.why_ablated(index, tree.title(node.id))
        yield OutlierCase(
            outlier.sample, tree.class_name, None, reason, node.id, typical, index in fit.ablated
        )
