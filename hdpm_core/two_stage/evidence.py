"""The default detector's evidence for the audit of labels: as it trains, and later for any other image."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hdpm_core.audit.ablation import ablate
from hdpm_core.audit.auditor import LabelAudit, audit_labels, audit_missing
from hdpm_core.audit.evidence import CandidateBoxes, Evidence, ImageLabels, Measurements, boxes_to_check
from hdpm_core.backbones.backbone import FeatureMaps
from hdpm_core.base.errors import HdpmError
from hdpm_core.base.events import Notice
from hdpm_core.base.monitor import Monitor
from hdpm_core.base.onnx_graph import Session
from hdpm_core.data.dataset import ImageRecord
from hdpm_core.model.fitting import FitJob
from hdpm_core.model.inference import run_on_images
from hdpm_core.model.model import DetectOptions, Model
from hdpm_core.two_stage import progress
from hdpm_core.two_stage.architecture import DpmSpec
from hdpm_core.two_stage.data.labels import class_ids, labels_of
from hdpm_core.two_stage.data.preparation import TwoStageData
from hdpm_core.two_stage.model import TwoStageModel
from hdpm_core.two_stage.networks.box_head import BoxHead, Candidates
from hdpm_core.two_stage.trees.roi_dpm import describe
from hdpm_core.two_stage.trees.roi_table import RoiTable

_FINE_CHANNELS = 24  # that the probe reads


class TrainingAudit:
    """It judges the labels at once, and seeks missing boxes in `finish`. It needs folds to do either."""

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
        self._images = [
            ImageLabels(each.views[0].boxes, each.classes, each.complete, each.views[0].extent)
            for each in data.images
        ]
        examiners = [_Examiner(head, data.gains) for head in heads]

        def examine(number: int, planted: np.ndarray) -> Evidence:
            start, examiner = table.images.searchsorted(number), examiners[data.folds[number] % len(heads)]
            rows = slice(start, start + len(found[number].boxes))
            candidates = _candidates(found[number], table.roots[rows], table.fine[rows])
            return examiner(self._images[number], data.images[number].views[0].maps, candidates, planted)

        keys = [record.group or job.data.digests[record.name] for record in data.records]
        groups = np.unique(keys, return_inverse=True)[1]
        self._first = audit_labels(
            self._images, examine, groups, rivals, job.settings.seed, job.monitor, progress.OUTLIERS
        )
        if job.settings.ablation:
            self.ablated = ablate(self._images, self._first.findings, groups)

    def finish(self, head: BoxHead) -> LabelAudit:
        """With the final head. It knows these images, so its likeliest few candidates are enough."""
        job, data = self._job, self._data
        session = replace(head, density=0.0).session(data.gains, share=0.5)
        auditor, findings = audit_missing(
            self._first,
            lambda number: _search(session, head.architecture.dpm, data.images[number].views[0].maps),
            job.monitor,
            progress.MISSING,
        )
        by_image = {
            (record.name, job.data.digests[record.name]): _in_pixels(rows, record, image, self._names)
            for record, image, rows in zip(data.records, self._images, findings, strict=True)
        }
        return LabelAudit(self._names, auditor, by_image)


def audit_other_images(
    model: Model | None, audit: LabelAudit, records: Sequence[ImageRecord], monitor: Monitor
) -> dict[str, np.ndarray]:
    """FINDING rows in pixels, by name, for images that training did not see. Damaged ones are left out."""
    assert isinstance(model, TwoStageModel)
    names, gains = audit.class_names, model.gains
    session, examiner = model.head.session(gains), _Examiner(model.head, gains)

    def scan(pixels: np.ndarray, options: DetectOptions) -> tuple[FeatureMaps, CandidateBoxes]:
        maps = model.maps_of(pixels, options)
        return maps, _search(session, model.architecture.dpm, maps)

    findings, task = {}, "Checking the images outside training"
    for record, outcome in zip(
        records, run_on_images(model, scan, records, DetectOptions(), monitor, task), strict=True
    ):
        if isinstance(outcome, HdpmError):
            monitor.report(Notice(f"{outcome} It is left out."))
            continue
        if isinstance(outcome, Exception):
            raise outcome
        maps, candidates = outcome.detections
        size = np.array(maps.cells.shape[1::-1], np.float32)
        boxes = np.reshape([label.box for label in labels_of(record, names)], (-1, 4))
        boxes = boxes * np.tile(size / [record.width, record.height], 2)
        complete = np.array([record.is_complete_for(name) for name in names])
        image = ImageLabels(boxes.astype(np.float32), class_ids(record, names), complete, size)
        rows = audit.auditor.findings(examiner(image, maps, candidates))
        findings[record.name] = _in_pixels(rows, record, image, names)
    return findings


class _Examiner:
    """Measures an image's labels and planted errors with a box head's refiner. Boxes are in fine cells."""

    def __init__(self, head: BoxHead, gains: Sequence[np.ndarray]) -> None:
        self._refine, self._spec = head.refiner_session(gains), head.architecture.dpm

    def __call__(
        self, image: ImageLabels, maps: FeatureMaps, candidates: CandidateBoxes, *planted: np.ndarray
    ) -> Evidence:
        checked = boxes_to_check(image, *planted)
        boxes, rows = np.unique(checked["box"], axis=0, return_inverse=True)
        # The graph cannot run on no boxes.
        outputs = self._refine(rois=np.vstack([boxes, candidates.boxes[:1]]), **maps._asdict())
        refined, errors, logits = (each[rows] for each in outputs)
        descriptors, boxes = _descriptors(*describe(self._spec, maps, boxes))[rows], checked["box"]
        moves = (refined - boxes) / np.tile(boxes[:, 2:] - boxes[:, :2], 2).clip(min=1e-3)
        features = [  # stored auditors depend on this order
            np.log(np.abs(moves).mean(axis=1) + 0.02),
            np.log(np.hypot(*(moves[:, :2] + moves[:, 2:]).T) + 0.05),  # how much of the move is a shift
            np.log(errors + 0.02),
            logits[np.arange(len(boxes)), checked["class"]].clip(-6, 6),
            logits.max(axis=1, where=image.other_classes(checked), initial=-6).clip(max=6),
        ]
        measured = Measurements(refined, np.column_stack(features), descriptors)
        return Evidence(image, candidates, checked, measured)


def _search(head: Session, spec: DpmSpec, maps: FeatureMaps) -> CandidateBoxes:
    found = Candidates.found_by(head, maps)
    return _candidates(found, *describe(spec, maps, found.boxes))


def _candidates(found: Candidates, roots: np.ndarray, fine: np.ndarray) -> CandidateBoxes:
    return CandidateBoxes(found.boxes, found.logits, found.stability[:, None], _descriptors(roots, fine))


def _descriptors(roots: np.ndarray, fine: np.ndarray) -> np.ndarray:
    """What the probe reads, from what `describe` gives."""
    fine = fine[..., :_FINE_CHANNELS]
    return np.hstack([roots, fine.reshape(len(fine), np.prod(fine.shape[1:]))])


def _in_pixels(
    findings: np.ndarray, record: ImageRecord, image: ImageLabels, names: Sequence[str]
) -> np.ndarray:
    """A label's box is copied, since the review knows the label by it."""
    rows, labelled = findings.copy(), findings["label"] >= 0
    for field in ("box", "proposed_box"):
        rows[field] *= np.tile([record.width, record.height] / image.size, 2)
    boxes = np.reshape([label.box for label in labels_of(record, names)], (-1, 4))
    rows["box"][labelled] = boxes[rows["label"][labelled]]
    return rows
