"""The outcomes at given thresholds: the confusion matrix, precision and recall, and where AP is lost.

It is all array work, quick enough to follow a slider. A `class_name` of None stands for all classes.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from hdpm_core.data.boxes import Box
from hdpm_core.data.dataset import ImageRecord
from hdpm_core.evaluation.outcomes import Cause, Outcomes
from hdpm_core.metrics.average_precision import COCO_RECALLS
from hdpm_core.metrics.calibration import score_text

_MOST_EXAMPLES = 1000


@dataclass(frozen=True)
class Example:
    """A labelled object, a detection, or a detection with the label that it lies on."""

    image: ImageRecord
    class_name: str  # the detection's, if there is one
    label: Box | None
    label_class: str  # empty without a label
    detection: Box | None
    score: float | None
    cause: Cause | None  # None for an object that is found
    caption: str  # what became of it

    @property
    def box(self) -> Box:
        box = self.detection or self.label
        assert box is not None
        return box

    def title(self, calibrated: bool) -> str:
        return (
            self.class_name
            if self.score is None
            else f"{score_text(self.score, calibrated)} {self.class_name}"
        )


@dataclass(frozen=True)
class Examples:
    count: int
    first: list[Example]  # the worst, if there are very many


class Diagnosis:
    def __init__(self, outcomes: Outcomes, thresholds: Mapping[str, float]) -> None:
        self.outcomes, self.class_names = outcomes, outcomes.class_names
        self.thresholds = {name: thresholds[name] for name in self.class_names}
        objects, wrong = outcomes.objects, outcomes.false_positives
        limits, neither = np.array(list(self.thresholds.values())), len(self.class_names)
        self.found = objects["score"] >= limits[objects["class_id"]]
        self._shown = wrong["score"] >= limits[wrong["class_id"]]

        # An object that is not found is blamed on the best false positive on it, of another class if any is.
        self._blamed = np.full(len(objects), -1)
        on_lost = self._shown & np.append(~self.found, False)[wrong["object"]]
        for cause in (Cause.LOOSE_BOX, Cause.WRONG_CLASS):
            rows = np.flatnonzero(on_lost & (wrong["cause"] == cause))
            lost, best = np.unique(wrong["object"][rows], return_index=True)
            self._blamed[lost] = rows[best]
        self._why_lost = np.append(wrong["cause"], Cause.MISSED)[self._blamed]
        confused = self._why_lost == Cause.WRONG_CLASS
        self._taken_for = np.where(self.found, objects["class_id"], neither)
        self._taken_for[confused] = wrong["class_id"][self._blamed[confused]]
        self._extra = self._shown.copy()
        self._extra[self._blamed[confused]] = False

        # Labelled classes by detected ones. The last row is the background, and the last column the missed.
        # Each object and each detection counts once, so the sums give the same precision and recall as AP's.
        self.confusion = np.zeros((neither + 1, neither + 1), int)
        np.add.at(self.confusion, (objects["class_id"], self._taken_for), 1)
        np.add.at(self.confusion[neither], wrong["class_id"][self._extra], 1)

    def boxes(self, class_name: str | None) -> int:
        return int(self.objects_of(class_name).sum())

    def recall(self, class_name: str | None) -> float:
        """For all classes it is their mean, as mAP is."""
        shares = self.confusion.diagonal()[:-1] / self.confusion.sum(axis=1)[:-1]
        return float(shares[self._ids(class_name)].mean())

    def precision(self, class_name: str | None) -> float | None:
        """None without detections. For all classes it is the mean of those that have some."""
        ids, detections = self._ids(class_name), self.confusion.sum(axis=0)
        ids = ids[detections[ids] > 0]
        return float((self.confusion.diagonal()[ids] / detections[ids]).mean()) if len(ids) else None

    def lost_ap(self, class_name: str | None) -> dict[Cause, float]:
        """The points by which AP50 falls short of 100, shared out exactly among the causes."""
        points = np.mean([self._lost_ap(class_id) for class_id in self._ids(class_name)], axis=0)
        return dict(zip(Cause, points.tolist(), strict=True))

    def confused_with(self, class_name: str) -> list[str]:
        """The classes that its detections lie on or that its lost objects are taken for, commonest first."""
        class_id, wrong = self.class_names.index(class_name), self.outcomes.false_positives
        mistaken = wrong[
            self._shown & (wrong["class_id"] == class_id) & (wrong["cause"] == Cause.WRONG_CLASS)
        ]
        places = zip(mistaken["image"].tolist(), mistaken["label"].tolist(), strict=True)
        counts = Counter(self.outcomes.images[image].labels[label].class_name for image, label in places)
        counts.update(dict(zip(self.class_names, self.confusion[class_id, :-1].tolist(), strict=True)))
        return [name for name, number in counts.most_common() if number and name != class_name]

    def objects_of(self, class_name: str | None) -> np.ndarray:
        """A mask of `Outcomes.objects`."""
        return np.isin(self.outcomes.objects["class_id"], self._ids(class_name))

    def shown_of(self, class_name: str | None) -> np.ndarray:
        """A mask of `Outcomes.false_positives`: those that reach the threshold."""
        return self._shown & np.isin(self.outcomes.false_positives["class_id"], self._ids(class_name))

    def false_positives(self, class_name: str | None, cause: Cause | None = None) -> Examples:
        """The most confident first."""
        wrong, mask = self.outcomes.false_positives, self.shown_of(class_name)
        return self._detections(mask if cause is None else mask & (wrong["cause"] == cause))

    def false_negatives(self, class_name: str | None) -> Examples:
        return self.objects(self.objects_of(class_name) & ~self.found)

    def true_positives(self, class_name: str | None) -> Examples:
        return self.objects(self.objects_of(class_name) & self.found)

    def caused_by(self, class_name: str | None, cause: Cause) -> Examples:
        """The class's false positives and lost objects that `lost_ap` charges to this cause."""
        lost = self.objects_of(class_name) & ~self.found & (self._why_lost == cause)
        wrong = self.false_positives(class_name, cause)
        if cause == Cause.LOOSE_BOX or (cause == Cause.WRONG_CLASS and class_name is None):
            return wrong  # those on the lost objects are among them
        objects = self.objects(lost)
        return Examples(objects.count + wrong.count, objects.first + wrong.first)

    def cell(self, labelled: int, detected: int) -> Examples:
        """Those that a cell of `confusion` counts."""
        if labelled == len(self.class_names):
            return self._detections(self._extra & (self.outcomes.false_positives["class_id"] == detected))
        return self.objects((self.outcomes.objects["class_id"] == labelled) & (self._taken_for == detected))

    def objects(self, mask: np.ndarray) -> Examples:
        """Those that are not found first, then by rising score. Of those never found, the largest."""
        rows = np.flatnonzero(mask)
        chosen = self.outcomes.objects[rows]
        areas = (chosen["box"][:, 2:] - chosen["box"][:, :2]).prod(axis=1)
        order = rows[np.lexsort((-areas, chosen["score"], self.found[rows]))]
        return Examples(len(rows), [self._object(row) for row in order[:_MOST_EXAMPLES].tolist()])

    def _detections(self, mask: np.ndarray) -> Examples:
        rows = np.flatnonzero(mask)
        return Examples(len(rows), [self._detection(row) for row in rows[:_MOST_EXAMPLES].tolist()])

    def _object(self, row: int) -> Example:
        if self._blamed[row] >= 0:
            return self._detection(self._blamed[row])
        class_id, image, box, score, _ = self.outcomes.objects[row].tolist()
        name, found, seen = self.class_names[class_id], self.found[row], score > -np.inf
        fate = "found" if found else "too weak" if seen else "not found"
        return Example(
            self.outcomes.images[image],
            name,
            Box(*box.tolist()),
            name,
            None,
            score if seen else None,
            None if found else Cause.MISSED,
            fate,
        )

    def _detection(self, row: int) -> Example:
        class_id, number, box, score, cause, place, _ = self.outcomes.false_positives[row].tolist()
        name, image, cause = self.class_names[class_id], self.outcomes.images[number], Cause(cause)
        label = image.labels[place] if place >= 0 else None
        caption = "no label here" if label is None else cause.words
        if label is not None and cause == Cause.WRONG_CLASS:
            caption = f"on {label.class_name}"
        label_box, label_class = (label.box, label.class_name) if label else (None, "")
        return Example(image, name, label_box, label_class, Box(*box.tolist()), score, cause, caption)

    def _ids(self, class_name: str | None) -> np.ndarray:
        ids = np.arange(len(self.class_names))
        return ids if class_name is None else ids[[self.class_names.index(class_name)]]

    def _lost_ap(self, class_id: int) -> np.ndarray:
        """AP is the mean, over levels of recall, of the precision at which an object brings recall there.

        What that precision lacks is the share of false positives among the detections so far. If the object
        reaches the threshold, the loss goes to their causes. If not, it goes to why the object is lost.
        """
        objects, wrong = self.outcomes.objects, self.outcomes.false_positives
        rows = np.flatnonzero(objects["class_id"] == class_id)
        rows = rows[np.lexsort((objects["outranked"][rows], -objects["score"][rows]))]
        hits = int(np.isfinite(objects["score"][rows]).sum())
        tally, outranked = np.arange(1, hits + 1), objects["outranked"][rows[:hits]]
        levels = np.bincount(np.searchsorted(tally / len(rows), COCO_RECALLS), minlength=hits + 1)
        weights = np.append(levels[:hits], np.full(len(rows) - hits, levels[hits] / max(len(rows) - hits, 1)))

        # Precision is interpolated: each hit takes that of the best one from there on.
        precision = tally / (tally + outranked)
        peaks = np.flatnonzero(precision == np.maximum.accumulate(precision[::-1])[::-1])
        best = peaks[np.searchsorted(peaks, np.arange(hits))]
        causes = wrong["cause"][wrong["class_id"] == class_id][: outranked.max(initial=0)]
        counts = np.vstack([np.zeros(len(Cause)), np.eye(len(Cause))[causes].cumsum(axis=0)])
        losses = np.eye(len(Cause))[self._why_lost[rows]]
        losses[:hits] = np.where(
            self.found[rows[:hits], None],
            counts[outranked[best]] / (tally + outranked)[best, None],
            losses[:hits] * (1 - precision[best, None]),
        )
        return 100 * weights @ losses / len(COCO_RECALLS)
