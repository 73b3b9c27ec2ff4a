"""A model's accuracy on a dataset's split."""

import numpy as np

from hdpm_core.base.errors import HdpmError
from hdpm_core.base.events import Notice
from hdpm_core.base.monitor import Monitor
from hdpm_core.data.dataset import Dataset, ImageRecord
from hdpm_core.evaluation.matching import Truth
from hdpm_core.evaluation.precision import Outcomes, PrecisionRecall
from hdpm_core.features.cache_space import cache_limit
from hdpm_core.features.store import Store
from hdpm_core.hierarchy.detector import LOWEST_MARGIN, Model


def evaluate(
    model: Model,
    dataset: Dataset,
    split: str = "test",
    monitor: Monitor | None = None,
    *,
    exact: bool = False,
    box_regression: bool = True,
) -> dict[str, PrecisionRecall]:
    """A curve for each of the model's classes that the split shows.

    An unreadable image is an error, since AP would be wrong.
    """
    found = outcomes_by_class(model, dataset, split, monitor, exact=exact, box_regression=box_regression)
    return {name: outcomes.curve for name, outcomes in found.items()}


def outcomes_by_class(
    model: Model,
    dataset: Dataset,
    split: str = "test",
    monitor: Monitor | None = None,
    *,
    exact: bool = False,
    box_regression: bool = True,
) -> dict[str, Outcomes]:
    """What became of each detection; see `evaluate`."""
    records = dataset.split(split)
    monitor, truths, mistakes = monitor or Monitor(), {}, []
    for name in model.class_names:
        try:
            truths[name] = split_truths(dataset, split, name)
        except HdpmError as error:
            mistakes.append(error)
    if not truths:
        raise mistakes[0]
    for mistake in mistakes:
        monitor.report(Notice(str(mistake)))
    model.prepare(monitor)
    min_score = 0 if model.calibrated else LOWEST_MARGIN
    store = Store(cache_limit()) if model.projection else None  # the network runs once for all models

    def detect(record: ImageRecord) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        detections = model.detect(
            record.read(), min_score=min_score, exact=exact, box_regression=box_regression, store=store
        )
        by_class = {name: [d for d in detections if d.class_name == name] for name in truths}
        return {
            name: (np.array([d.box for d in own]), np.array([d.score for d in own]))
            for name, own in by_class.items()
        }

    found = list(monitor.map(detect, records, "Evaluating"))
    return {
        name: Outcomes.of([found[index][name] for index in known], list(known.values()))
        for name, known in truths.items()
    }


def split_truths(dataset: Dataset, split: str, class_name: str) -> dict[int, Truth]:
    """By index in the split, for the images in which every object of the class has its box."""
    name = dataset.resolve_class(class_name)
    records = enumerate(dataset.split(split))
    truths = {index: Truth.of(record, name) for index, record in records if record.is_complete_for(name)}
    if not any(truth.positives for truth in truths.values()):
        raise HdpmError(
            f"The {split} split of {dataset.root} has no fully labelled image with {name!r} to find."
        )
    return truths
