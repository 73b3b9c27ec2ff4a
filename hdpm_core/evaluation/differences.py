"""Where two models differ on the same images, each at its own thresholds: by sub-category, and by image."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from hdpm_core.data.boxes import Box
from hdpm_core.data.dataset import ImageRecord
from hdpm_core.evaluation.assessment import Comparison, Evaluation
from hdpm_core.evaluation.diagnosis import Diagnosis
from hdpm_core.evaluation.recall_groups import RecallGroup
from hdpm_core.metrics.bootstrap import Gain, paired_recall_gain


@dataclass(frozen=True)
class Mistakes:
    """Of one model in one image."""

    missed: frozenset[int]  # rows of the first model's `Outcomes.objects`
    false_positives: tuple[Box, ...]


@dataclass(frozen=True)
class Disagreement:
    image: ImageRecord
    ours: Mistakes
    theirs: Mistakes


class Differences:
    """On the classes that both have, as the first model spells them."""

    def __init__(
        self,
        evaluation: Evaluation,
        diagnosis: Diagnosis,
        comparison: Comparison,
        thresholds: Mapping[str, float],
    ) -> None:
        """The `thresholds` are the other model's."""
        self._ours, self._theirs = diagnosis, Diagnosis(comparison.rival.outcomes, thresholds)
        theirs = {spelling: name for name, spelling in comparison.rival.truth.labelled_as.items()}
        self._their_names = {name: theirs[evaluation.truth.labelled_as[name]] for name in comparison.gains}
        # Both list a class's objects in the same order.
        self._they_found = np.zeros_like(diagnosis.found)
        for name, their_name in self._their_names.items():
            self._they_found[diagnosis.objects_of(name)] = self._theirs.found[
                self._theirs.objects_of(their_name)
            ]

    def recall(self, group: RecallGroup) -> tuple[float, Gain]:
        """The other model's, and the first's gain over it in points."""
        outcomes = self._ours.outcomes
        counts = (
            np.bincount(outcomes.objects["image"][mask], minlength=len(outcomes.images))
            for mask in (group.members & self._they_found, group.members & self._ours.found, group.members)
        )
        return float(self._they_found[group.members].mean()), paired_recall_gain(*counts)

    def images(self, class_name: str | None, group: RecallGroup | None = None) -> list[Disagreement]:
        """The largest differences first. No false positive belongs to a `group`."""
        names = list(self._their_names) if class_name is None else [class_name]
        members = group.members if group else np.any([self._ours.objects_of(name) for name in names], axis=0)
        outcomes, names = self._ours.outcomes, [] if group else names
        missed: list[dict[int, set[int]]] = [defaultdict(set), defaultdict(set)]
        for by_image, found in zip(missed, (self._ours.found, self._they_found), strict=True):
            for row in np.flatnonzero(members & ~found).tolist():
                by_image[int(outcomes.objects["image"][row])].add(row)
        wrong = _wrong(self._ours, names), _wrong(self._theirs, [self._their_names[name] for name in names])
        differing = []
        for number, image in enumerate(outcomes.images):
            ours, theirs = (Mistakes(frozenset(missed[n][number]), tuple(wrong[n][number])) for n in (0, 1))
            extra = abs(len(ours.false_positives) - len(theirs.false_positives))
            if size := len(ours.missed ^ theirs.missed) + extra:
                differing.append((size, Disagreement(image, ours, theirs)))
        return [disagreement for _, disagreement in sorted(differing, key=lambda pair: -pair[0])]


def _wrong(diagnosis: Diagnosis, class_names: list[str]) -> dict[int, list[Box]]:
    by_image = defaultdict(list)
    for name in class_names:
        rows = diagnosis.outcomes.false_positives[diagnosis.shown_of(name)]
        for image, box in zip(rows["image"].tolist(), rows["box"].tolist(), strict=True):
            by_image[image].append(Box(*box))
    return by_image
