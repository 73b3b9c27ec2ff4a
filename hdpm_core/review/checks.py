"""From the audit's findings to the suspects among an image's labels as they stand now."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from hdpm_core.audit.mistakes import LIKELY_OBJECT, Mistake
from hdpm_core.data.boxes import Box, iou
from hdpm_core.data.dataset import ImageRecord, Label
from hdpm_core.model.tree import ROOT_ID, Tree
from hdpm_core.ops.boxes import box_iou
from hdpm_core.review.suspects import (
    SAME_OBJECT_IOU,
    SETTLING_IOU,
    Kind,
    Suspect,
    about,
    badly_placed,
    duplicates,
    missing,
    settles,
    wrong_class,
)

_MOVED_IOU = 0.1  # from it, a new box is the correction of one that has gone
_UNTRAINED_LOG_ODDS = -0.1  # at most: the model knows nothing of that class, which may look like its own


@dataclass(frozen=True, eq=False)
class RunEvidence:
    """What `gather_evidence` gives, and `Queue` ranks."""

    class_names: tuple[str, ...]
    images: Mapping[tuple[str, str], np.ndarray]  # by name and fingerprint: FINDING rows, in pixels


class ClassChecks:
    """For the tree's class."""

    def __init__(self, tree: Tree, evidence: RunEvidence, least_suspicion: float) -> None:
        self._name, self._evidence, self._least = tree.class_name, evidence, least_suspicion
        self._homes = {  # children come after their parents, so the deepest node stays
            (tree.samples[member].image, tree.samples[member].box): node.id
            for node in tree.nodes.values()
            for member in node.members
        }
        self._trained: dict[str, set[Box]] = defaultdict(set)
        for sample in tree.samples:
            self._trained[sample.image].add(sample.box)

    def check(self, record: ImageRecord) -> Iterator[Suspect]:
        """Nothing, for an image that was not judged or whose file has changed since."""
        if (rows := self._evidence.images.get((record.name, record.fingerprint))) is None:
            return
        names, name = self._evidence.class_names, self._name
        judged = {(names[row["class"]], Box(*row["box"].tolist())): row for row in rows[rows["label"] >= 0]}
        labels = [label for label in record.labels if label.class_name == name]
        by_key = {label.key: judged[name, label.box] for label in labels if (name, label.box) in judged}
        # An audit may be younger than the training. The edits between the two count as much as later ones.
        trained = self._trained.get(record.name, set())
        gone = trained - {label.box for label in labels}
        for label in labels:
            corrected = label.box not in trained and any(iou(label.box, box) >= _MOVED_IOU for box in gone)
            if label.key in by_key and not corrected:
                yield _unless_taken(record, label, self._wrong(record, label, by_key[label.key]))
        labels.sort(key=lambda label: by_key[label.key]["log_odds"] if label.key in by_key else np.inf)
        yield from duplicates(record, labels, lambda label: self._home(record, label))

        if record.is_complete_for(name):
            unjudged = [label for label in record.labels if (label.class_name, label.box) not in judged]
            unlabelled = _missing_rows(rows[rows["class"] == names.index(name)], labels)
            for row in unlabelled[expit(unlabelled["log_odds"]) >= self._least]:
                if all(iou(Box(*row["box"].tolist()), box) < SETTLING_IOU for box in gone):
                    yield from self._unlabelled(record, row, unjudged)

    def _wrong(self, record: ImageRecord, label: Label, row: np.void) -> Suspect:
        log_odds, confidence, home = row["log_odds"], row["confidence"], self._home(record, label)
        if row["mistake"] == Mistake.MISNAMED:
            name = self._evidence.class_names[row["proposed_class"]]
            return wrong_class(record, label, name, confidence, log_odds, ROOT_ID)
        if row["mistake"] == Mistake.STRAY:
            reason = f"The model finds no “{self._name}” here."
            return about(record, label, Kind.NO_OBJECT, log_odds, reason, home)
        box = Box(*row["proposed_box"].tolist())
        if confidence > LIKELY_OBJECT:
            return badly_placed(record, label, box, confidence, log_odds, home)
        reason = "This box seems to be off its object. The model is unsure of the right place."
        return about(record, label, Kind.BADLY_PLACED, log_odds, reason, home, proposed_box=box)

    def _unlabelled(self, record: ImageRecord, row: np.void, unjudged: list[Label]) -> Iterator[Suspect]:
        box, log_odds = Box(*row["box"].tolist()), float(row["log_odds"])
        untrained = [other for other in unjudged if other.class_name not in self._evidence.class_names]
        if record.is_dismissed(self._name, box) or any(
            settles(other.class_name, other.box, self._name, box)
            for other in unjudged
            if other not in untrained
        ):
            return
        if on_it := [other for other in untrained if iou(other.box, box) >= SAME_OBJECT_IOU]:
            log_odds = min(log_odds, _UNTRAINED_LOG_ODDS)
            yield wrong_class(record, on_it[0], self._name, row["confidence"], log_odds, ROOT_ID)
        else:
            yield missing(record, self._name, box, row["confidence"], log_odds, ROOT_ID)

    def _home(self, record: ImageRecord, label: Label) -> str:
        return self._homes.get((record.name, label.box), ROOT_ID)


def _missing_rows(rows: np.ndarray, labels: list[Label]) -> np.ndarray:
    """Among one class's findings. An object whose shifted label has been deleted since now lacks one."""
    unlabelled, boxes = rows[rows["label"] < 0], {label.box for label in labels}
    for row in rows[(rows["mistake"] == Mistake.SHIFTED) & (rows["confidence"] > LIKELY_OBJECT)]:
        if Box(*row["box"].tolist()) not in boxes:
            meant = box_iou(unlabelled["box"], row["proposed_box"][None])[:, 0] >= SAME_OBJECT_IOU
            log_odds = min(row["log_odds"], logit(row["confidence"]))
            unlabelled["log_odds"][meant] = unlabelled["log_odds"][meant].clip(min=log_odds)
    return unlabelled


def _unless_taken(record: ImageRecord, label: Label, suspect: Suspect) -> Suspect:
    """A proposal must not make a duplicate. If another label is where it leads, this one is the spare."""
    name, box = suspect.proposed_class or label.class_name, suspect.proposed_box or label.box
    others = (other for other in record.labels if other.class_name == name and other.key != label.key)
    if suspect.kind == Kind.NO_OBJECT or all(iou(other.box, box) < SAME_OBJECT_IOU for other in others):
        return suspect
    reason = f"The “{name}” that this box seems meant for has another box already."
    return about(record, label, Kind.DUPLICATE, suspect.log_odds, reason, ROOT_ID)
