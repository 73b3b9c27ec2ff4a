"""HOG's evidence for the audit of labels. Training makes none, so the first review cross-validates the roots.

Boxes are in pixels. The probe reads HOG cells, so nothing has to be downloaded.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import cv2
import numpy as np

from hdpm_core.audit.audit_file import AUDIT_FILE, read_audit
from hdpm_core.audit.auditor import LabelAudit, audit_labels, audit_missing
from hdpm_core.audit.evidence import (
    CandidateBoxes,
    Evidence,
    ImageLabels,
    Measurements,
    boxes_to_check,
    regression_features,
)
from hdpm_core.audit.mistakes import Mistake
from hdpm_core.audit.objects import RULED_OUT
from hdpm_core.base.errors import HdpmError
from hdpm_core.base.events import Notice
from hdpm_core.classic.cross_validation import FoldModels, OutOfFold, StoredDetections
from hdpm_core.classic.dpm.model import LOWEST_MARGIN
from hdpm_core.classic.features.hog import Hog
from hdpm_core.classic.features.hog_kernels import fill_hog
from hdpm_core.data.dataset import ImageRecord
from hdpm_core.data.folds import copy_groups
from hdpm_core.data.targets import IGNORE
from hdpm_core.model.auditing import AuditJob
from hdpm_core.model.fitting import positive_labels, why_too_few_boxes
from hdpm_core.ops.nesting import nested_classes
from hdpm_core.ops.roi_align import with_context

_FEWEST_CANDIDATES, _LIKELY_LOGIT = 30, -3.0  # an image keeps so many detections, and all above that logit
_CELL, _GRID, _CONTEXT = 8, 6, 0.25  # of a descriptor: pixels of a cell, cells a side, and a share of the box
_BYTE_GAIN = 250


def audit_run(job: AuditJob) -> LabelAudit | None:
    """The audit that is stored, or else a new one of all the classes that still have enough boxes."""
    training = [record for record in job.records if record.split in ("train", "val")]
    reasons = {name: why_too_few_boxes(training, name, job.settings.recipe) for name in job.trees}
    names = [name for name, reason in reasons.items() if reason is None]
    models: dict[str, OutOfFold] = {}
    if not job.again:
        with suppress(HdpmError):  # it can be made again, so a damaged file counts as none
            stored = read_audit(job.folder / AUDIT_FILE)
            if set(stored.class_names) == set(job.trees):
                return stored
        with suppress(HdpmError):
            models = {name: StoredDetections(job, name) for name in names}
    if not any(model.images for model in models.values()):
        if not job.examine:
            return None
        models = {name: FoldModels(job, name) for name in names}
    for name in names:
        if not any(
            positive_labels(record, name) for record in training if record.name in models[name].images
        ):
            reasons[name] = "They are in too few images to hold any out."
            del models[name]
    notices = [f"The {name!r} boxes cannot be reviewed. {why}" for name, why in reasons.items() if why]
    if not models:
        raise HdpmError(notices[0])
    for notice in notices:
        job.monitor.report(Notice(notice))
    audit = _audit(job, tuple(models), list(models.values()))
    # The classes that were passed over are named too, or the next review would take them for new ones.
    audit = replace(audit, class_names=(*models, *(name for name in job.trees if name not in models)))
    job.keep(AUDIT_FILE, audit)
    return audit


def _audit(job: AuditJob, names: tuple[str, ...], models: Sequence[OutOfFold]) -> LabelAudit:
    """The audit is fitted to the training images, and then judges the test images too."""
    monitor = job.monitor
    records = [record for record in job.records if any(record.name in model.images for model in models)]
    records.sort(key=lambda record: record.split not in ("train", "val"))
    count = sum(record.split in ("train", "val") for record in records)
    images = [_labels(record, names, models) for record in records]
    candidates: dict[int, CandidateBoxes] = {}
    unfit: dict[int, np.ndarray] = {}  # the labels that no window fits

    def examine(number: int, *planted: np.ndarray) -> Evidence:
        record, image, pixels = records[number], images[number], records[number].read()
        checked = boxes_to_check(image, *planted)
        candidates[number] = _candidates(record, pixels, models)
        measured, has_window = _measure(record, pixels, models, image, checked)
        unfit[number] = checked["label"][~has_window & (checked["mistake"] == Mistake.NONE)]
        return Evidence(image, candidates[number], checked, measured)

    groups = np.unique(copy_groups(records[:count], job.digests), return_inverse=True)[1]
    known = [(i.classes[i.classes != IGNORE], i.boxes[i.classes != IGNORE]) for i in images]
    rivals = ~nested_classes(known[:count], len(names))
    first = audit_labels(
        images[:count], examine, groups, rivals, job.settings.seed, monitor, "Checking the labels"
    )
    auditor, findings = audit_missing(first, candidates.pop, monitor, "Looking for missing boxes")
    rest, task = range(count, len(records)), "Checking the images outside training"
    findings += monitor.map(lambda number: auditor.findings(examine(number)), rest, task)
    for number, rows in enumerate(findings):  # small and thin boxes are common, and mostly right
        rows["log_odds"][np.isin(rows["label"], unfit[number])] = RULED_OUT
    examined = zip(records, images, findings, strict=True)
    in_pixels = {record.name: image.in_pixels(rows, record, names) for record, image, rows in examined}
    return LabelAudit.of(names, auditor, in_pixels, job.digests)


def _labels(record: ImageRecord, names: Sequence[str], models: Sequence[OutOfFold]) -> ImageLabels:
    """A class is left alone in an image that its cross-validation left out."""
    image = ImageLabels.of(record, names, np.array([record.width, record.height], np.float32))
    judged = np.array([record.name in model.images for model in models])
    classes = np.where(judged[image.classes], image.classes, IGNORE)
    return replace(image, classes=classes, complete=image.complete & judged)


def _candidates(record: ImageRecord, pixels: np.ndarray, models: Sequence[OutOfFold]) -> CandidateBoxes:
    """Each has a logit for the class that detected it. The whole image stands in if nothing is detected."""
    boxes, logits = [np.array([[0, 0, record.width, record.height]])], [np.full((1, len(models)), RULED_OUT)]
    for class_id, model in enumerate(models):
        if record.name in model.images:
            found = model.detect(record)
            boxes.append(found.xyxy)
            logits.append(np.full((len(found), len(models)), RULED_OUT))
            logits[-1][:, class_id] = model.calibration.slope * found.confidence + model.calibration.intercept
    best = np.vstack(logits).max(axis=1)
    rows = np.argsort(-best, kind="stable")[: _FEWEST_CANDIDATES + (best > _LIKELY_LOGIT).sum()]
    kept = np.vstack(boxes)[rows]
    return CandidateBoxes(kept, np.vstack(logits)[rows], np.empty((len(rows), 0)), _describe(pixels, kept))


def _measure(
    record: ImageRecord,
    pixels: np.ndarray,
    models: Sequence[OutOfFold],
    image: ImageLabels,
    checked: np.ndarray,
) -> tuple[Measurements, np.ndarray]:
    """With a mask of the boxes that a window fits. A DPM can score those, even if too weak to be detected."""
    boxes = checked["box"].astype(float)
    margins, ious, refined = np.full((len(boxes), len(models)), -np.inf), np.zeros(len(boxes)), boxes.copy()
    for class_id, model in enumerate(models):
        if record.name in model.images:
            of_class = checked["class"] == class_id
            margins[:, class_id] = model.margins(record, boxes)
            refined[of_class], ious[of_class] = model.refine(record, boxes[of_class])
    margin = margins[np.arange(len(boxes)), checked["class"]]
    has_window = np.isfinite(margin)
    features = [
        has_window,
        np.where(has_window, margin, LOWEST_MARGIN),
        margins.max(axis=1, where=image.other_classes(checked), initial=LOWEST_MARGIN),
        ious,
        *regression_features(boxes, refined),
    ]
    return Measurements(refined, np.column_stack(features), _describe(pixels, boxes)), has_window


def _describe(pixels: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Bytes (n, d): HOG cells on a grid that is stretched over each box and its context."""
    side, octaves = _CELL * (_GRID + 2), [pixels]  # HOG drops the outer ring of cells
    descriptors = np.empty((len(boxes), _GRID, _GRID, Hog.channels), np.float32)
    for cells, (x0, y0, x1, y1) in zip(descriptors, boxes @ with_context(_CONTEXT), strict=True):
        octave = int(np.log2(max(np.sqrt((x1 - x0) * (y1 - y0)) / side, 1)))  # so that the warp cannot alias
        while len(octaves) <= octave:
            octaves.append(cv2.pyrDown(octaves[-1]))
        warp = np.array([[(x1 - x0) / side, 0, x0], [0, (y1 - y0) / side, y0]]) / 2**octave
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        patch = cv2.warpAffine(
            octaves[octave], warp, (side, side), flags=flags, borderMode=cv2.BORDER_REPLICATE
        )
        planes = np.ascontiguousarray(patch.transpose(2, 0, 1), np.float32)
        fill_hog(planes, _CELL, np.ones(Hog.channels, np.float32), cells)
    centred = (_BYTE_GAIN * (descriptors - Hog.typical)).clip(-127, 127).astype(np.int8)
    return centred.reshape(len(boxes), _GRID**2 * Hog.channels)
