"""A model's accuracy on a dataset's split."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from hdpm_core.base.errors import HdpmError
from hdpm_core.base.events import Notice
from hdpm_core.base.monitor import Monitor
from hdpm_core.data.dataset import Dataset, ImageRecord
from hdpm_core.detector.model import Model
from hdpm_core.dpm.model import LOWEST_MARGIN
from hdpm_core.features.cache_space import cache_limit
from hdpm_core.features.store import Store
from hdpm_core.metrics.average_precision import Matches, PrecisionRecall
from hdpm_core.metrics.matching import GroundTruth

Found = tuple[np.ndarray, np.ndarray]  # boxes (n, 4) and scores (n,), best first


def evaluate(
    model: Model,
    dataset: Dataset,
    split: str = "test",
    monitor: Monitor | None = None,
    *,
    exact: bool = False,
) -> dict[str, PrecisionRecall]:
    """A curve for each of the model's classes that the split shows."""
    found = matches_by_class(model, dataset, split, monitor, exact=exact)
    return {name: matches.curve for name, matches in found.items()}


def matches_by_class(
    model: Model,
    dataset: Dataset,
    split: str = "test",
    monitor: Monitor | None = None,
    *,
    exact: bool = False,
) -> dict[str, Matches]:
    """What became of each detection; see `evaluate`."""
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
    searched = search_images(model, list(images.values()), monitor, "Evaluating", exact=exact)
    found = dict(zip(images, searched, strict=True))
    return {
        name: Matches.of([found[image.path][name] for image in own], truths_in(own, dataset, name))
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


def search_images(
    model: Model, images: Sequence[ImageRecord], monitor: Monitor, task: str, *, exact: bool = False
) -> Iterator[dict[str, Found]]:
    """For each image and class, all that the model finds at any score.

    An unreadable image is an error, since AP would be wrong.
    """
    model.prepare(monitor)
    min_score = 0 if model.calibrated else LOWEST_MARGIN
    store = Store(cache_limit()) if model.projection else None  # the network runs once for all models

    def search(image: ImageRecord) -> dict[str, Found]:
        boxes, scores = defaultdict(list), defaultdict(list)
        for each in model.detect(image.read(), min_score=min_score, exact=exact, store=store):
            boxes[each.class_name].append(each.box)
            scores[each.class_name].append(each.score)
        return {
            name: (np.reshape(boxes[name], (-1, 4)), np.array(scores[name])) for name in model.class_names
        }

    return monitor.map(search, images, task)
