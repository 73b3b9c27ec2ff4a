"""Whether more labels would help: AP on the test split after training on shares of the training images."""

import hashlib
import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from hdpm_core.backbones.store import Store
from hdpm_core.base.errors import HdpmError
from hdpm_core.base.events import Progress
from hdpm_core.base.monitor import Monitor
from hdpm_core.data.dataset import Dataset, ImageRecord
from hdpm_core.evaluation.scoring import ClassAccuracy, SplitTruth, evaluate
from hdpm_core.metrics.bootstrap import Gain, paired_gain
from hdpm_core.metrics.matching import GroundTruth
from hdpm_core.model.fitting import TrainingData, Untrainable
from hdpm_core.model.settings import Settings
from hdpm_core.runs.fit import fit

SHARES = (0.25, 0.5, 1.0)


@dataclass(frozen=True)
class Point:
    share: float
    boxes: int  # that were trained on
    ap: float  # all-point


@dataclass(frozen=True)
class LearningCurve:
    points: tuple[Point, ...]  # without the shares that had too few boxes to train on
    gain: Gain | None  # from half of the images to all


def learning_curves(
    dataset: Dataset, class_names: Sequence[str], settings: Settings, monitor: Monitor
) -> dict[str | None, LearningCurve]:
    """By class, and under None for the mean of those that could be trained on half of the images.

    Every share is trained afresh, the whole too: a run may have started from another, or on older labels.
    """
    if settings.retired:
        raise HdpmError(
            "This run is of an earlier kind of model, which is no longer trained. Train anew first."
        )
    quiet = Monitor(stop=monitor.stop)
    spellings = SplitTruth.of(dataset, "test", class_names, quiet).labelled_as  # fails before any training
    data = TrainingData.of(dataset.training_images(), list(spellings.values()), monitor)
    store = Store()
    measured: dict[str, dict[float, tuple[int, ClassAccuracy]]] = {name: {} for name in spellings}
    for done, share in enumerate(SHARES):
        records = share_of(data, share, settings.seed)
        monitor.report(Progress(f"Training on {len(records):,} images", done, len(SHARES)))
        try:
            model = fit(
                replace(data, records=records), settings, quiet, store=store, skip_untrainable=True
            ).model
        except Untrainable:
            continue
        assert model is not None
        accuracies = evaluate(model, dataset, "test", quiet)
        for name, spelling in spellings.items():
            if spelling in accuracies:
                boxes = sum(GroundTruth.of(record, spelling).positives for record in records)
                measured[name][share] = boxes, accuracies[spelling]
    curves: dict[str | None, LearningCurve] = {name: _curve([b]) for name, b in measured.items()}
    if doubled := [by_share for by_share in measured.values() if set(SHARES[-2:]) <= set(by_share)]:
        curves[None] = _curve(doubled)
    return curves


def share_of(data: TrainingData, share: float, seed: int) -> list[ImageRecord]:
    """About that share of each class's images. Near-copies stay together, and a larger share holds a smaller.

    Each group is drawn for its rarest class, which a plain draw could leave out.
    """
    groups = defaultdict(list)
    for record in data.records:
        groups[record.group or data.digests[record.name]].append(record)
    shown = {
        key: {label.class_name for record in group for label in record.labels} & set(data.class_names)
        for key, group in groups.items()
    }
    counts, strata = Counter(name for names in shown.values() for name in names), defaultdict(list)
    for key in sorted(groups, key=lambda key: hashlib.sha256(f"{seed} {key}".encode()).digest()):
        strata[min(((counts[name], name) for name in shown[key]), default=None)].append(key)
    drawn = (key for keys in strata.values() for key in keys[: math.ceil(share * len(keys))])
    names = {record.name for key in drawn for record in groups[key]}
    return [record for record in data.records if record.name in names]


def _curve(classes: Sequence[dict[float, tuple[int, ClassAccuracy]]]) -> LearningCurve:
    points = {
        share: Point(
            share,
            sum(by_share[share][0] for by_share in classes),
            fmean(by_share[share][1].ap for by_share in classes),
        )
        for share in SHARES
        if all(share in by_share for by_share in classes)
    }
    half, whole = SHARES[-2:]
    # One large group of near-copies can leave the half with nearly all of the boxes.
    doubles = half in points and whole in points and points[whole].boxes >= 1.3 * points[half].boxes
    gain = None
    if doubles:
        gain = paired_gain([(by_share[half][1].matches, by_share[whole][1].matches) for by_share in classes])
    return LearningCurve(tuple(points.values()), gain)
