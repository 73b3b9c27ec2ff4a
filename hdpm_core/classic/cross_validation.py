"""Out-of-fold models of one class: its root is trained again without each fold of the images."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from hdpm_core.backbones.store import Store
from hdpm_core.backbones.weights import prepare_weights
from hdpm_core.base.archive import check_format, explaining, read_archive
from hdpm_core.base.events import Notice, Progress
from hdpm_core.base.monitor import Monitor
from hdpm_core.classic.box_head.network import WindowBoxHead
from hdpm_core.classic.dpm.model import LOWEST_MARGIN, Dpm
from hdpm_core.classic.dpm.training.ablation import Stage
from hdpm_core.classic.features.cache import PyramidCache
from hdpm_core.classic.files import read_backbone
from hdpm_core.classic.hierarchy.fitting import Fitter, window_margins
from hdpm_core.classic.hierarchy.training_set import TrainingImage, TrainingSet, compute_features
from hdpm_core.classic.hierarchy.validation import Validation
from hdpm_core.classic.tree import window_fit
from hdpm_core.data.dataset import ImageRecord
from hdpm_core.data.folds import deal_folds
from hdpm_core.model.auditing import AuditJob
from hdpm_core.model.tree import ROOT_ID
from hdpm_core.ops.detections import Detections

_STEPS = 10  # of progress, for each fold


class OutOfFold(ABC):
    """What models of a class that never saw an image make of it. Boxes are (n, 4), in pixels."""

    images: Collection[str]  # the names of those that it can judge

    def __init__(self, job: AuditJob, name: str) -> None:
        root = window_fit(job.trees[name].nodes[ROOT_ID])
        assert root is not None
        self.calibration = root.calibration  # of the detections' scores

    @abstractmethod
    def detect(self, record: ImageRecord) -> Detections:
        """Scored by their margins."""

    @abstractmethod
    def margins(self, record: ImageRecord, boxes: np.ndarray) -> np.ndarray:
        """The score (n,) of the best window on each box, or -inf if none fits."""

    def refine(self, record: ImageRecord, boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each box as the box head would move it, and its predicted IoU (n,) where it is."""
        return boxes, np.zeros(len(boxes))


class FoldModels(OutOfFold):
    """It trains them. Images of the test split are in the folds too, but no model learns from them."""

    def __init__(self, job: AuditJob, name: str) -> None:
        super().__init__(job, name)
        tree, monitor = job.trees[name], job.monitor
        self._data = data = _training_set(job, name)
        if data.left_out:
            monitor.report(
                Notice(f"The dataset is very large: the review of {name} omits {data.left_out:,} images.")
            )
        count, samples = data.backbone.review_folds, range(len(data.samples))
        folds = _folds(data.images, job.digests, count, job.settings.seed)
        in_test = np.array([image.record.split not in ("train", "val") for image in data.images])
        self.images: dict[str, tuple[TrainingImage, Dpm, WindowBoxHead | None]] = {}
        for fold in range(count):

            def on_round(stage: Stage, number: int, rounds: int, objective: float, fold: int = fold) -> None:
                done = fold * _STEPS + _STEPS * number // rounds
                monitor.report(Progress(f"Checking the {name} boxes", done, count * _STEPS))

            held_out, rest = np.flatnonzero(folds == fold), data.holding_out(in_test | (folds == fold))
            if len(held_out) and rest.trained_on(samples) and rest.negative_scenes():
                model = Fitter(rest, job.settings, monitor).retrain_root(tree, on_round)
                self.images |= {data.images[n].record.name: (data.images[n], *model) for n in held_out}

    def detect(self, record: ImageRecord) -> Detections:
        image, dpm, box_head = self.images[record.name]
        rows = Validation([image], self._data.nms_threshold).scan(
            dpm, box_head, self._data.backbone, Monitor()
        )
        return Detections.of(rows["box"], rows["score"])

    def margins(self, record: ImageRecord, boxes: np.ndarray) -> np.ndarray:
        image, dpm, _ = self.images[record.name]
        return window_margins(dpm, [(image.scene, box) for box in boxes], self._data.backbone, Monitor())[0]

    def refine(self, record: ImageRecord, boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        image, _, box_head = self.images[record.name]
        if box_head is None:
            return super().refine(record, boxes)
        arguments = boxes, image.scene.pyramid(), self._data.backbone
        return box_head.refine(*arguments)[0], box_head.refine(*arguments, move=False)[1]


class StoredDetections(OutOfFold):
    """Those in a class's `review.evidence`, where earlier releases kept them. The models were not kept."""

    def __init__(self, job: AuditJob, name: str) -> None:
        super().__init__(job, name)
        path, present = (
            job.class_folders[name] / "review.evidence",
            {(r.name, r.fingerprint) for r in job.records},
        )
        with explaining(path, "evidence file"):
            header, arrays = read_archive(path)
            check_format(path, header, "HDPM evidence", 1)
            rows = arrays["detections"]  # sorted by image
            parts = np.split(rows, np.searchsorted(rows["image"], range(1, len(header["images"]))))
            self.images: dict[str, Detections] = {
                image: Detections.of(part["box"], part["score"])
                for (image, fingerprint), part in zip(header["images"], parts, strict=True)
                if (image, fingerprint) in present
            }
            unfit = arrays["labels"][np.isinf(arrays["labels"]["margin"])]
            self._unfit = {
                (header["images"][row["image"]][0], *row["box"].astype(np.float32).tolist()) for row in unfit
            }

    def detect(self, record: ImageRecord) -> Detections:
        return self.images[record.name]

    def margins(self, record: ImageRecord, boxes: np.ndarray) -> np.ndarray:
        """Planted errors cannot be scored, so it tells only which labels no window fits."""
        return np.where([(record.name, *box) in self._unfit for box in boxes], -np.inf, LOWEST_MARGIN)


def _training_set(job: AuditJob, name: str) -> TrainingSet:
    """The images as the class's tree sees them, with their features cached. Damaged ones are left out."""
    prepare_weights(job.settings.weights, job.monitor, verify=True)
    records, cache = job.records, PyramidCache(read_backbone(job.folder), Store())
    while True:
        data = TrainingSet.gather(records, job.digests, name, job.settings, cache, job.trees[name])
        if not (damaged := compute_features(data, job.digests, job.monitor)):
            return data
        records = [record for record in records if record.name not in damaged]


def _folds(images: Sequence[TrainingImage], digests: Mapping[str, str], count: int, seed: int) -> np.ndarray:
    """Each image's fold. Those that show the class are dealt evenly, and near-copies stay together.

    If all that can be learnt from is one group, such as a single clip, only exact copies stay together.
    """
    groups = {i.record.group for i in images if i.truth.positives and i.record.split in ("train", "val")}
    keys = [(len(groups) > 1 and image.record.group) or digests[image.record.name] for image in images]
    turns = [(image.record.split not in ("train", "val"), image.truth.positives == 0) for image in images]
    return deal_folds(keys, turns, count, seed)
