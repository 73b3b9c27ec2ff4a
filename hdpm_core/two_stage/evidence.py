"""The default detector's evidence for the audit of labels: as it trains, and later for any other image."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from hdpm_core.audit.ablation import ablate
from hdpm_core.audit.audit_file import AUDIT_FILE, LATER_AUDIT_FILE, read_audit
from hdpm_core.audit.auditor import LabelAudit, audit_labels, audit_missing
from hdpm_core.audit.evidence import (
    CandidateBoxes,
    Evidence,
    ImageLabels,
    Measurements,
    boxes_to_check,
    regression_features,
)
from hdpm_core.backbones.backbone import FeatureMaps
from hdpm_core.backbones.store import Store
from hdpm_core.base.errors import HdpmError
from hdpm_core.base.events import Notice
from hdpm_core.base.onnx_graph import Session
from hdpm_core.data.dataset import ImageRecord
from hdpm_core.data.folds import copy_groups
from hdpm_core.model.auditing import AuditJob
from hdpm_core.model.fitting import FitJob, TrainingData
from hdpm_core.model.model import DetectOptions
from hdpm_core.two_stage import progress
from hdpm_core.two_stage.architecture import DpmSpec
from hdpm_core.two_stage.data.labels import usual_side
from hdpm_core.two_stage.data.preparation import TwoStageData
from hdpm_core.two_stage.data.sampling import read_resized
from hdpm_core.two_stage.data.tiles import WORTH_CUTTING, joined_findings, tiled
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
            ImageLabels(image.views[0].boxes, image.classes, image.complete, image.views[0].extent)
            for image in data.images
        ]
        examiners = [_Examiner(head, data.gains) for head in heads]

        def examine(number: int, planted: np.ndarray) -> Evidence:
            start, examiner = table.images.searchsorted(number), examiners[data.folds[number] % len(heads)]
            rows = slice(start, start + len(found[number].boxes))
            candidates = _candidates(found[number], table.roots[rows], table.fine[rows])
            return examiner(self._images[number], data.images[number].views[0].maps, candidates, planted)

        groups = np.unique(copy_groups(data.records, job.data.digests), return_inverse=True)[1]
        self._first = audit_labels(
            self._images, examine, groups, rivals, job.settings.seed, job.monitor, progress.OUTLIERS
        )
        if job.settings.ablation:
            descriptors = [evidence.measured.descriptors for evidence in self._first.evidence]
            self.ablated = ablate(self._images, self._first.findings, descriptors, groups)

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
        examined = zip(data.records, self._images, findings, strict=True)
        rows = [image.in_pixels(each, record, self._names) for record, image, each in examined]
        return LabelAudit.of(
            self._names, auditor, joined_findings(data.records, rows, self._names), job.data.digests
        )


def audit_run(job: AuditJob) -> LabelAudit:
    """Training's audit of its own images, with what the same auditor makes of the others."""
    if not any(tree.validation_images for tree in job.trees.values()):
        raise HdpmError(
            "This run had too few different images to hold any out, so it cannot check their labels. "
            "Label at least eight, and train again."
        )
    audit, later = read_audit(job.folder / AUDIT_FILE), {}

    def audit_of(findings: dict[str, np.ndarray]) -> LabelAudit:
        return LabelAudit.of(audit.class_names, audit.auditor, findings, job.digests)

    with suppress(HdpmError):  # it can be made again, so a damaged file, or another auditor's, counts as none
        stored = read_audit(job.folder / LATER_AUDIT_FILE)
        same = stored.class_names == audit.class_names and np.array_equal(
            stored.auditor.probe, audit.auditor.probe
        )
        if same and not job.again:
            later = stored.by_name(job.digests)
    known = audit.by_name(job.digests)
    if job.examine and (rest := [r for r in job.records if r.name not in known and r.name not in later]):
        later |= _examine_others(job, audit, rest)
        job.keep(LATER_AUDIT_FILE, audit_of(later))
    return audit_of(later | known)


def _examine_others(
    job: AuditJob, audit: LabelAudit, records: Sequence[ImageRecord]
) -> dict[str, np.ndarray]:
    """FINDING rows in pixels, by name, for images that training did not see. Damaged ones are left out."""
    model, monitor, names = job.model, job.monitor, audit.class_names
    assert isinstance(model, TwoStageModel)
    model.prepare(monitor)
    session, examiner = model.head.session(model.gains), _Examiner(model.head, model.gains)
    data, options = TrainingData(records, dict(job.digests), names), DetectOptions(store=Store())
    trained = [record for record in job.records if (record.name, job.digests[record.name]) in audit.findings]
    if (
        trained and usual_side(trained) > WORTH_CUTTING * model.trained_side
    ):  # so it was trained on tiles of them
        data = tiled(data, model.trained_side)

    def examine(record: ImageRecord) -> np.ndarray | HdpmError:
        scale = model.scale.of(record.width, record.height, model.architecture)
        try:
            resized = read_resized(data, model.architecture.backbone, record, [scale])
        except HdpmError as error:  # it has changed or gone
            return error
        if isinstance(resized, HdpmError):
            return resized
        maps = model.maps_of_resized(resized[0], options)
        image = ImageLabels.of(record, names, np.array(maps.cells.shape[1::-1], np.float32))
        candidates = _search(session, model.architecture.dpm, maps)
        return image.in_pixels(audit.auditor.findings(examiner(image, maps, candidates)), record, names)

    examined, findings, errors = [], [], []
    results = monitor.map(examine, data.records, "Checking the images outside training")
    for record, rows in zip(data.records, results, strict=True):
        if isinstance(rows, HdpmError):
            errors.append(str(rows))
        else:
            examined.append(record)
            findings.append(rows)
    for message in dict.fromkeys(errors):
        monitor.report(Notice(f"{message} It is left out."))
    return joined_findings(examined, findings, names)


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
        refined, errors, logits = (output[rows] for output in outputs)
        descriptors, boxes = _descriptors(*describe(self._spec, maps, boxes))[rows], checked["box"]
        features = [  # stored auditors depend on this order
            *regression_features(boxes, refined),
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
