"""The audit of the training labels: what is ablated, and what the review will raise."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hdpm_core.audit.ablation import ablate
from hdpm_core.audit.auditor import LabelAudit, first_look, second_look
from hdpm_core.audit.evidence import Evidence, Examiner, search, vectors_of
from hdpm_core.data.dataset import ImageRecord
from hdpm_core.model.fitting import FitJob
from hdpm_core.two_stage import progress
from hdpm_core.two_stage.data.preparation import TwoStageData, labels_of
from hdpm_core.two_stage.data.views import LabelledViews
from hdpm_core.two_stage.networks.box_head import BoxHead, Candidates
from hdpm_core.two_stage.trees.roi_table import RoiTable


class TrainingAudit:
    """It takes the first look at once, and the second in `finish`. Without folds nothing can be judged."""

    def __init__(
        self,
        job: FitJob,
        data: TwoStageData,
        names: Sequence[str],
        heads: Sequence[BoxHead],
        found: Sequence[Candidates],
        table: RoiTable,
        rivals: np.ndarray,
    ) -> None:
        self._job, self._data, self._names = job, data, tuple(names)
        self.ablated = np.zeros(sum(len(image.classes) for image in data.images), bool)  # through all images
        if not data.validates:
            return
        examiners = [Examiner(head, data.gains) for head in heads]

        def examine(number: int, decoys: np.ndarray) -> Evidence:
            start, examiner = table.images.searchsorted(number), examiners[data.folds[number] % len(heads)]
            rows = slice(start, start + len(found[number].boxes))
            vectors = vectors_of(table.roots[rows], table.fine[rows])
            return examiner(data.images[number], found[number], vectors, decoys)

        keys = [record.group or job.data.digests[record.name] for record in data.records]
        groups = np.unique(keys, return_inverse=True)[1]
        self._first = first_look(
            data.images, examine, groups, rivals, job.settings.seed, job.monitor, progress.OUTLIERS
        )
        if job.settings.ablation:
            self.ablated = ablate(data.images, self._first.findings, groups)

    def finish(self, head: BoxHead) -> LabelAudit:
        """With the final head. It knows these images, so its likeliest few candidates are enough."""
        job, data = self._job, self._data
        session = replace(head, density=0.0).session(data.gains, share=0.5)
        auditor, findings = second_look(
            self._first,
            lambda number: search(session, data.images[number].views[0].maps),
            job.monitor,
            progress.MISSING,
        )
        by_image = {
            (record.name, job.data.digests[record.name]): in_pixels(rows, record, image, self._names)
            for record, image, rows in zip(data.records, data.images, findings, strict=True)
        }
        return LabelAudit(self._names, auditor, by_image)


def in_pixels(
    findings: np.ndarray, record: ImageRecord, image: LabelledViews, names: Sequence[str]
) -> np.ndarray:
    """A label's box is copied, since the review knows the label by it."""
    rows, labelled = findings.copy(), findings["label"] >= 0
    for field in ("box", "proposed_box"):
        rows[field] *= np.tile([record.width, record.height] / image.views[0].extent, 2)
    boxes = np.reshape([label.box for label in labels_of(record, names)], (-1, 4))
    rows["box"][labelled] = boxes[rows["label"][labelled]]
    return rows
