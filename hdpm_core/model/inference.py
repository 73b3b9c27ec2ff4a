"""The one loop that runs a model over image files: for commands, the window and evaluation alike."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Generic, TypeVar

import numpy as np

from hdpm_core.backbones.store import Store
from hdpm_core.base.errors import HdpmError, Stopped
from hdpm_core.base.events import Progress
from hdpm_core.base.monitor import Monitor
from hdpm_core.base.workers import single_threaded
from hdpm_core.data.dataset import ImageRecord
from hdpm_core.data.images import HUGE_PIXELS, read_image, read_size
from hdpm_core.model.model import DetectOptions, Model
from hdpm_core.ops.detections import Detections

Output = TypeVar("Output")


@dataclass(frozen=True)
class Photo:
    path: Path
    upright: bool = True  # as in `ImageRecord`


@dataclass(frozen=True, eq=False)
class Prediction(Generic[Output]):
    """What a model made of one photo."""

    photo: Photo
    size: tuple[int, int]  # width, height
    detections: Output


def detect_images(
    model: Model,
    photos: Sequence[Photo | ImageRecord],
    options: DetectOptions,
    monitor: Monitor,
    task: str | None = None,
) -> Iterator[Prediction[Detections] | Exception]:
    """For each photo in order, its detections or why it has none: one bad image must not cost the rest."""
    return run_on_images(model, model.predict, photos, options, monitor, task)


def run_on_images(
    model: Model,
    predict: Callable[[np.ndarray, DetectOptions], Output],
    photos: Sequence[Photo | ImageRecord],
    options: DetectOptions,
    monitor: Monitor,
    task: str | None = None,
) -> Iterator[Prediction[Output] | Exception]:
    """`detect_images` with any of the model's methods. It reports progress if the task has a name."""
    if not photos:
        return
    model.prepare(monitor)
    if model.weights:  # the network then runs once for all models
        options = replace(options, store=options.store or Store())

    def run(photo: Photo | ImageRecord) -> Prediction[Output] | Exception:
        try:
            image = read_image(photo.path, upright=photo.upright)
            size = image.shape[1], image.shape[0]
            return Prediction(Photo(photo.path, photo.upright), size, predict(image, options))
        except Stopped:
            raise
        except Exception as error:
            return error

    def alone(photo: Photo | ImageRecord) -> Prediction[Output] | Exception:
        with single_threaded():  # as for the rest, or its sums would differ
            return monitor.call(run, photo)

    first = alone(photos[0])  # which someone waits for, so it gets every core
    outcomes = chain([first], monitor.map(lambda photo: None if _is_huge(photo) else run(photo), photos[1:]))
    for done, (photo, beside_others) in enumerate(zip(photos, outcomes, strict=True), start=1):
        outcome = alone(photo) if beside_others is None else beside_others
        if task is not None:
            monitor.report(Progress(task, done, len(photos)))
        yield outcome


def _is_huge(photo: Photo | ImageRecord) -> bool:
    """Only one such picture is in memory at a time, and the cores share its tiles."""
    try:
        return math.prod(read_size(photo.path)) > HUGE_PIXELS
    except HdpmError:  # reading it will say why
        return False
