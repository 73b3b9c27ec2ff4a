"""Scores for every image and box of a class, each from a model that did not train on that image."""

import hashlib
from collections.abc import Sequence

import numpy as np

from hdpm_core.base.events import Progress
from hdpm_core.dpm.training.ablation import Stage
from hdpm_core.dpm.training.scenes import Scene
from hdpm_core.hierarchy.training_set import TrainingImage
from hdpm_core.hierarchy.tree import ROOT_ID
from hdpm_core.metrics.matching import IGNORED, match
from hdpm_core.review.evidence import DETECTION, LABEL, OTHER, ClassEvidence
from hdpm_core.review.retraining import Retrainer

_FOLDS = {"hog": 3, "dinov2": 2}  # pretrained features need fewer boxes to learn from
_STEPS = 10  # of each fold: nine for its training, then the scoring
_DECOY_TRIES = 10


def cross_fit(retrainer: Retrainer) -> ClassEvidence:
    """The labels are `retrainer.data.samples`, in their order. What the tree says of them is left blank."""
    data, tree = retrainer.data, retrainer.tree
    numbers = {image.record.name: number for number, image in enumerate(data.images)}
    labels = np.zeros(len(data.samples), LABEL)
    labels["image"] = [numbers[sample.image] for sample in data.samples]
    labels["box"] = [sample.box for sample in data.samples]
    labels["margin"] = labels["decoy_margin"] = -np.inf
    labels["fit"] = labels["decoy_fit"] = np.nan
    classes: dict[str, int] = {}
    others = np.array(
        [
            (number, label.box, 0, -np.inf, np.nan, classes.setdefault(label.class_name, len(classes)))
            for number, image in enumerate(data.images)
            for label in image.record.labels
            if label.class_name != tree.class_name and label.usable
        ],
        OTHER,
    )

    fold_count = _FOLDS[retrainer.settings.features]

    def report(fold: int, step: int) -> None:
        task = f"Checking the {tree.class_name} boxes"
        retrainer.monitor.report(Progress(task, fold * _STEPS + step, fold_count * _STEPS))

    folds = deal_folds(data.images, retrainer.contents, fold_count, retrainer.settings.seed)
    may_train = np.array([image.record.split in ("train", "val") for image in data.images])
    rng = np.random.default_rng(retrainer.settings.seed)
    found = [np.zeros(0, DETECTION)]
    for fold in range(fold_count):

        def on_round(stage: Stage, number: int, rounds: int, objective: float, fold: int = fold) -> None:
            report(fold, (_STEPS - 1) * number // rounds)

        report(fold, 0)
        training, own = may_train & (folds != fold), np.flatnonzero(folds == fold)
        positives = [data.positives[row] for row in np.flatnonzero(training[labels["image"]])]
        images, unseen = ([data.images[i] for i in indices] for indices in (np.flatnonzero(training), own))
        if not (unseen and positives and any(image.record.labelled for image in images)):
            continue
        dpm = retrainer.train(tree.nodes[ROOT_ID], positives, images, on_round)

        scanned = retrainer.scan(dpm, unseen)
        found.append(np.zeros(len(scanned), DETECTION))
        found[-1]["image"], found[-1]["box"] = own[scanned["image"]], scanned["box"]
        found[-1]["score"] = scanned["score"]

        for boxes in (labels, others):
            rows = np.flatnonzero(folds[boxes["image"]] == fold)
            places = retrainer.places(boxes[rows])
            boxes["margin"][rows] = retrainer.margins(dpm, places)
            boxes["fit"][rows] = retrainer.fits(places)
        rows = np.flatnonzero(folds[labels["image"]] == fold)
        decoys = {row: place for row in rows if (place := _decoy(labels["box"][row], unseen, rng))}
        labels["decoy_margin"][list(decoys)] = retrainer.margins(dpm, list(decoys.values()))
        labels["decoy_fit"][list(decoys)] = retrainer.fits(list(decoys.values()))
    report(fold_count, 0)

    detections = np.concatenate(found)
    detections = detections[np.argsort(detections["image"], kind="stable")]
    names = tuple((image.record.name, image.record.fingerprint) for image in data.images)
    return ClassEvidence(names, labels, detections, _hits(detections, data.images, may_train), others)


def deal_folds(
    images: Sequence[TrainingImage], contents: dict[str, str], count: int, seed: int
) -> np.ndarray:
    """Each image's fold. Those that show the class are dealt evenly, and copies of a file stay together."""
    folds: dict[str, int] = {}
    for image in sorted(
        images,
        key=lambda image: (
            image.record.split not in ("train", "val"),
            image.truth.positives == 0,
            hashlib.sha256(f"folds {seed} {contents[image.record.name]}".encode()).digest(),
        ),
    ):
        folds.setdefault(contents[image.record.name], len(folds) % count)
    return np.array([folds[contents[image.record.name]] for image in images])


def _decoy(
    box: np.ndarray, images: Sequence[TrainingImage], rng: np.random.Generator
) -> tuple[Scene, np.ndarray] | None:
    """A box of the same size on the background of some image, if there is room for one."""
    for number in rng.integers(len(images), size=_DECOY_TRIES):
        image = images[number]
        room = np.array([image.record.width, image.record.height]) - (box[2:] - box[:2])
        decoy = box + np.tile(rng.random(2) * room - box[:2], 2)
        if image.record.labelled and (room >= 0).all() and image.scene.is_clear(decoy[None])[0]:
            return image.scene, decoy
    return None


def _hits(detections: np.ndarray, images: Sequence[TrainingImage], may_train: np.ndarray) -> np.ndarray:
    """`ClassEvidence.hits`. Scores are calibrated on these, so the test split's labels do not count."""
    hits = np.full(len(detections), -1, np.int8)
    starts = np.searchsorted(detections["image"], np.arange(len(images) + 1))
    for number, image in enumerate(images):
        if may_train[number] and image.record.labelled:
            rows = slice(starts[number], starts[number + 1])
            matches = match(detections["box"][rows], image.truth)
            hits[rows] = np.where(matches == IGNORED, -1, matches >= 0)
    return hits
