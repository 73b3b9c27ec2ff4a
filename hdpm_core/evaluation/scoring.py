"""A model's accuracy on a dataset's split."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from hdpm_core.base.errors import HdpmError
from hdpm_core.base.events import Notice
from hdpm_core.base.monitor import Monitor
from hdpm_core.data.dataset import Dataset, ImageRecord
from hdpm_core.detector.inference import Output, Prediction, detect_images
from hdpm_core.detector.model import DetectOptions, Model
from hdpm_core.metrics.average_precision import Matches, PrecisionRecall, coco_aps
from hdpm_core.metrics.matching import GroundTruth
from hdpm_core.ops.detections import Detections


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
    return fmean(each.ap50 for each in classes.values()), fmean(each.ap50_95 for each in classes.values())


def evaluate(
    model: Model,
    dataset: Dataset,
    split: str = "test",
    monitor: Monitor | None = None,
    *,
    exact: bool = False,
) -> dict[str, ClassAccuracy]:
    """The accuracy on each of the model's classes that the split shows."""
    monitor, wanted, mistakes = monitor or Monitor(), {}, []
    for name in model.class_names:
        try:
            wanted[name] = scored_images(dataset, split, name)
        except HdpmError as error:
            mistakes.append(error)
    if not wanted:
        raise mistakes[0]
    for mistake in mistakes:
        monitor.report(Notice(str(mistake)))
    images = {image.path: image for own in wanted.values() for image in own}
    options = DetectOptions(model.score_floor, exact=exact)
    searched = predictions(detect_images(model, list(images.values()), options, monitor, "Evaluating"))
    found = dict(zip(images, searched, strict=True))
    return {
        name: ClassAccuracy.measure(
            [found[image.path].of_class(name) for image in own], truths_in(own, dataset, name)
        )
        for name, own in wanted.items()
    }


def scored_images(dataset: Dataset, split: str, class_name: str) -> list[ImageRecord]:
    """Those of the split in which every object of the class has its box. Some box must be there to find."""
    images, name = dataset.split(split), dataset.resolve_class(class_name)
    complete = [image for image in images if image.is_complete_for(name)]
    if not any(GroundTruth.of(image, name).positives for image in complete):
        raise HdpmError(
            f"The {split} split of {dataset.root} has no fully labelled image with {name!r} to find."
        )
    return complete


def truths_in(images: Sequence[ImageRecord], dataset: Dataset, class_name: str) -> list[GroundTruth]:
    """`class_name` may be spelt as the model has it."""
    name = dataset.resolve_class(class_name)
    return [GroundTruth.of(image, name) for image in images]


def predictions(outcomes: Iterable[Prediction[Output] | Exception]) -> Iterator[Output]:
    """An unreadable image is an error here, since AP would be wrong without it."""
    for outcome in outcomes:
        if isinstance(outcome, Exception):
            raise outcome
        yield outcome.detections
