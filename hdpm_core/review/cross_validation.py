"""Out-of-fold predictions for a tree of DPMs: its root is trained again without each fold, and judges it."""

from collections.abc import Mapping, Sequence

import numpy as np

from hdpm_core.backbones.cache_space import cache_limit
from hdpm_core.backbones.store import Store
from hdpm_core.backbones.weights import prepare_weights
from hdpm_core.base.events import Notice, Progress
from hdpm_core.base.monitor import Monitor
from hdpm_core.classic.box_head.network import WindowHead
from hdpm_core.classic.dpm.model import Dpm
from hdpm_core.classic.dpm.training.ablation import Stage
from hdpm_core.classic.features.cache import PyramidCache
from hdpm_core.classic.files import read_backbone
from hdpm_core.classic.hierarchy.fitting import Fitter, Place, window_margins
from hdpm_core.classic.hierarchy.training_set import TrainingImage, TrainingSet, compute_features
from hdpm_core.classic.hierarchy.validation import Validation
from hdpm_core.data.dataset import ImageRecord
from hdpm_core.data.digests import content_digests
from hdpm_core.data.folds import deal_folds
from hdpm_core.model.tree import ROOT_ID
from hdpm_core.ops.detections import Detections
from hdpm_core.review.neighbour_scores import add_neighbour_scores, places_of
from hdpm_core.review.out_of_fold import OutOfFoldPredictions
from hdpm_core.runs.run_folder import Run

_STEPS = 10  # of each fold: nine for its training, then the scan
_DECOY_TRIES = 10


def cross_validate(
    run: Run, name: str, records: Sequence[ImageRecord], monitor: Monitor
) -> OutOfFoldPredictions:
    """Images of the test split are judged too, but no model learns from them."""
    tree, settings, data = run.trees[name], run.settings, training_set_of(run, name, records, monitor)
    if data.left_out:
        monitor.report(
            Notice(f"The dataset is very large: the review of {name} omits {data.left_out:,} images.")
        )
    records, count = [image.record for image in data.images], data.backbone.review_folds
    folds = _folds(data.images, content_digests(records, Monitor(stop=monitor.stop)), count, settings.seed)
    may_train = np.array([record.split in ("train", "val") for record in records])

    def report(step: int) -> None:
        monitor.report(Progress(f"Checking the {name} boxes", step, count * _STEPS))

    models, by_image = {}, [Detections.empty()] * len(records)
    for fold in range(count):

        def on_round(stage: Stage, number: int, rounds: int, objective: float, fold: int = fold) -> None:
            report(fold * _STEPS + (_STEPS - 1) * number // rounds)

        report(fold * _STEPS)
        own, rest = np.flatnonzero(folds == fold), data.holding_out(~may_train | (folds == fold))
        samples = range(len(data.samples))
        if len(own) and rest.trained_on(samples) and rest.negative_scenes():
            models[fold] = Fitter(rest, settings, monitor).retrain(
                tree.nodes[ROOT_ID], tree, samples, on_round
            )
            unseen = Validation([data.images[number] for number in own], data.nms_threshold)
            rows = unseen.scan(*models[fold], data.backbone, monitor)
            for number, detections in zip(own, unseen.by_image(rows), strict=True):
                by_image[number] = detections

    # A DPM can score any box, also one too weak to be detected, which tells more than its detections do.
    predictions = OutOfFoldPredictions.of(name, records, by_image)
    labels, rng = predictions.labels, np.random.default_rng(settings.seed)
    labels["margin"] = labels["decoy_margin"] = predictions.others["margin"] = -np.inf
    for fold, model in models.items():
        for boxes in (predictions.others, labels):
            rows = np.flatnonzero(folds[boxes["image"]] == fold)
            boxes["margin"][rows], boxes["fit"][rows] = _score(
                *model, places_of(boxes[rows], data), data, monitor
            )
        images = [data.images[number] for number in np.flatnonzero(folds == fold)]
        decoys = {row: place for row in rows if (place := _decoy(labels["box"][row], images, rng))}
        scores = _score(*model, list(decoys.values()), data, monitor)
        labels["decoy_margin"][list(decoys)], labels["decoy_fit"][list(decoys)] = scores
    report(count * _STEPS)
    add_neighbour_scores(predictions, tree, data, settings, monitor)
    return predictions


def training_set_of(run: Run, name: str, records: Sequence[ImageRecord], monitor: Monitor) -> TrainingSet:
    """These images as the class's tree sees them, with their features cached. Damaged ones are left out."""
    prepare_weights(run.settings.weights, monitor, verify=True)
    digests, cache = (
        content_digests(records, monitor),
        PyramidCache(read_backbone(run.folder), Store(cache_limit())),
    )
    usable = set(digests)
    while True:
        records = [record for record in records if record.name in usable]
        data = TrainingSet.gather(records, digests, name, run.settings, cache, run.trees[name])
        if not (damaged := compute_features(data, digests, monitor)):
            return data
        usable -= damaged


def _folds(images: Sequence[TrainingImage], digests: Mapping[str, str], count: int, seed: int) -> np.ndarray:
    """Each image's fold. Those that show the class are dealt evenly, and near-copies stay together.

    If all that can be learnt from is one group, such as a single clip, only exact copies stay together.
    """
    groups = {i.record.group for i in images if i.truth.positives and i.record.split in ("train", "val")}
    keys = [(len(groups) > 1 and image.record.group) or digests[image.record.name] for image in images]
    turns = [(image.record.split not in ("train", "val"), image.truth.positives == 0) for image in images]
    return deal_folds(keys, turns, count, seed)


def _score(
    dpm: Dpm, box_head: WindowHead | None, places: Sequence[Place], data: TrainingSet, monitor: Monitor
) -> tuple[np.ndarray, list[float]]:
    """Each box's margin, and its IoU with an object as the box head predicts it."""

    def predicted_iou(place: Place) -> float:
        if box_head is None:
            return np.nan
        return box_head.refine(place[1][None], place[0].pyramid(), data.backbone, move=False)[1][0]

    return window_margins(dpm, places, data.backbone, monitor)[0], list(monitor.map(predicted_iou, places))


def _decoy(box: np.ndarray, images: Sequence[TrainingImage], rng: np.random.Generator) -> Place | None:
    """A box of the same size on the background of some image, if there is room for one."""
    for number in rng.integers(len(images), size=_DECOY_TRIES):
        image = images[number]
        room = np.array([image.record.width, image.record.height]) - (box[2:] - box[:2])
        decoy = box + np.tile(rng.random(2) * room - box[:2], 2)
        if image.record.labelled and (room >= 0).all() and image.scene.is_clear(decoy[None])[0]:
            return image.scene, decoy
    return None
