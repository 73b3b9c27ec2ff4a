"""A model's accuracy on a dataset's split."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from hdpm_core.base.errors import HdpmError
from hdpm_core.base.events import Notice
from hdpm_core.base.monitor import Monitor
from hdpm_core.data.dataset import Dataset, ImageRecord
from hdpm_core.metrics.average_precision import Matches, PrecisionRecall, coco_aps
from hdpm_core.metrics.matching import GroundTruth
from hdpm_core.model.inference import Output, Prediction, detect_images
from hdpm_core.model.model import DetectOptions, Model
from hdpm_core.ops.detections import Detections

_NOTHING = GroundTruth(np.empty((0, 4)), np.empty(0, bool))


class NothingToFind(HdpmError):
    """The split shows none of a model's classes."""


@dataclass(frozen=True, eq=False)
class SplitTruth:
    """What there is to find in a split. Classes are spelt as the model has them.

    For a class, an image counts only if all its objects there have their boxes. Otherwise it is given
    neither boxes nor detections, so that all classes and models share one list of images.
    """

    images: tuple[ImageRecord, ...]
    boxes: dict[str, list[GroundTruth]]  # for each class that has a box to find, by image
    labelled_as: dict[str, str]  # the dataset's spellings
    left_out: dict[str, str]  # why each other class cannot be measured

    @staticmethod
    def of(dataset: Dataset, split: str, class_names: Sequence[str], monitor: Monitor) -> "SplitTruth":
        images, spellings, left_out = dataset.split(split), {}, {}
        for name in class_names:
            try:
                spellings[name] = _measurable(dataset, split, name)
            except HdpmError as error:
                left_out[name] = str(error)
        if not spellings:
            raise NothingToFind(next(iter(left_out.values())))
        for reason in left_out.values():
            monitor.report(Notice(reason))
        boxes = {
            name: [GroundTruth.of(image, s) if image.is_complete_for(s) else _NOTHING for image in images]
            for name, s in spellings.items()
        }
        return SplitTruth(images, boxes, spellings, left_out)

    def scored(self, class_name: str, detections: Sequence[Detections]) -> list[Detections]:
        """Those of the class's detections, by image, that count."""
        pairs = zip(self.images, detections, strict=True)
        return [
            found if image.is_complete_for(self.labelled_as[class_name]) else found[:0]
            for image, found in pairs
        ]


def _measurable(dataset: Dataset, split: str, class_name: str) -> str:
    """The dataset's spelling of a class that has a box to find in the split."""
    name = dataset.resolve_class(class_name)
    complete = (image for image in dataset.split(split) if image.is_complete_for(name))
    if not any(GroundTruth.of(image, name).positives for image in complete):
        raise HdpmError(
            f"The {split} split of {dataset.root} has no fully labelled image with {name!r} to find."
        )
    return name


@dataclass(frozen=True, eq=False)
class ClassAccuracy(PrecisionRecall):
    """A class's curve by VOC's rule at IoU 0.5, with COCO's figures beside it."""

    matches: Matches
    ap50: float
    ap50_95: float

    @staticmethod
    def measure(detections: Sequence[Detections], truths: Sequence[GroundTruth]) -> "ClassAccuracy":
        matches, aps = Matches.of(detections, truths), coco_aps(detections, truths)
        return ClassAccuracy(
            **vars(matches.curve), matches=matches, ap50=float(aps[0]), ap50_95=float(aps.mean())
        )


def mean_aps(classes: Mapping[str, ClassAccuracy]) -> tuple[float, float]:
    """mAP50 and mAP50:95, in percent."""
    return fmean(a.ap50 for a in classes.values()), fmean(a.ap50_95 for a in classes.values())


def evaluate(
    model: Model,
    dataset: Dataset,
    split: str = "test",
    monitor: Monitor | None = None,
    *,
    exact: bool = False,
) -> dict[str, ClassAccuracy]:
    """The accuracy on each of the model's classes that the split shows: "train", "val", "trainval" or "test".

    `ap`, `ap11`, `ap50` and `ap50_95` are in percent. `scores`, `precision` and `recall` are arrays (m,) over
    the detections, best first.

        evaluate(model, dataset, "test")["fish"].ap50
    """
    monitor = monitor or Monitor()
    truth = SplitTruth.of(dataset, split, model.class_names, monitor)
    options = DetectOptions(model.score_floor, exact=exact)
    found = list(predictions(detect_images(model, truth.images, options, monitor, "Evaluating")))
    return {
        name: ClassAccuracy.measure(truth.scored(name, [d.of_class(name) for d in found]), boxes)
        for name, boxes in truth.boxes.items()
    }


def predictions(outcomes: Iterable[Prediction[Output] | Exception]) -> Iterator[Output]:
    """An unreadable image is an error here, since AP would be wrong without it."""
    for outcome in outcomes:
        if isinstance(outcome, Exception):
            raise outcome
        yield outcome.detections
