"""A model run over the frames of a video or a camera. Frames stream through, so memory stays level."""

import warnings
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from hdpm_core.base.errors import HdpmError
from hdpm_core.base.events import Notice, Progress
from hdpm_core.base.monitor import Monitor
from hdpm_core.base.workers import parallel_map
from hdpm_core.data.camera import Camera
from hdpm_core.data.video import Frame, StackVideo, Video, open_video
from hdpm_core.model.model import DetectOptions, Model
from hdpm_core.ops.detections import Detections


@dataclass(frozen=True, eq=False)
class FramePrediction:
    """What a model made of one frame."""

    source: str  # the video's path, or the camera's name
    frame: Frame
    detections: Detections
    calibrated: bool


@dataclass(eq=False)
class FramePredictor:
    """`predict` for the frames of one source, from any thread.

    Frames much larger than the training images share one scale, which saves its probes and keeps the boxes
    steady. A few frames from across a file choose it, or a camera's first frame that shows an object.
    """

    model: Model
    options: DetectOptions
    video: Video | None
    _sampled: bool = False

    def __call__(self, image: np.ndarray) -> Detections:
        options = self.options
        found = self.model.predict(image, options)
        if found.search is None or options.scale != "auto" or isinstance(self.video, StackVideo):
            return found
        if self.video is None:
            self._settle([found])
        elif not self._sampled:
            with closing(self.video.frames(len(self.video) * sixths // 6 for sixths in (1, 3, 5))) as frames:
                self._settle([self.model.predict(frame.image, options) for frame in frames])
            self._sampled = True
        return found if self.options is options else self.model.predict(image, self.options)

    def _settle(self, samples: Iterable[Detections]) -> None:
        objects: Counter[tuple[str, float]] = Counter()
        for found in samples:
            if found.search:
                objects[found.search.scale, found.search.zoom] += len(found.above(self.model.thresholds))
        for (scale, zoom), _ in (+objects).most_common(1):
            self.options = replace(self.options, scale=scale, zoom=zoom)


def detect_video(
    model: Model,
    source: Video | Camera | Path | str,
    *,
    every: int = 1,
    monitor: Monitor | None = None,
    **options: Any,
) -> Generator[FramePrediction]:
    """The frames in order, each with its detections. The other keywords are those of `DetectOptions`.

    Of a file, one frame in `every` is searched. A camera gives its newest frame each time, and stopping the
    monitor is its ordinary end. Damage is reported at the end: as a `Notice` or, with no listener, a warning.

        for found in detect_video(model, "clip.mp4", every=5):
            print(found.frame.time, found.detections.xyxy)  # seconds, and (n, 4) pixel edges from 0
    """
    if every < 1:
        raise HdpmError(f"`every` must be at least 1, not {every}.")
    monitor, settings = monitor or Monitor(), DetectOptions(**options)
    if not isinstance(source, Video | Camera):
        source = open_video(source, monitor)
    model.prepare(monitor)
    predict = FramePredictor(model, settings, source if isinstance(source, Video) else None)
    if isinstance(source, Camera):
        with closing(source.frames(monitor)) as frames:
            for frame in frames:
                yield FramePrediction(source.name, frame, predict(frame.image), model.calibrated)
    else:
        numbers = range(0, len(source), every)
        for frame, detections in search_frames(source, numbers, lambda frame: predict(frame.image), monitor):
            monitor.report(Progress("Detecting", frame.number // every + 1, len(numbers)))
            yield FramePrediction(str(source.path), frame, detections, model.calibrated)
    if source.damage and monitor.listener:
        monitor.report(Notice(source.damage))
    elif source.damage:
        warnings.warn(source.damage, stacklevel=2)


def search_frames(
    video: Video, numbers: Iterable[int], search: Callable[[Frame], Detections], monitor: Monitor
) -> Iterator[tuple[Frame, Detections]]:
    """Decodes on this thread and searches on the pool. A 4K frame is 25 MB, so few wait for their turn."""
    with closing(video.frames(numbers)) as frames:
        yield from parallel_map(lambda frame: (frame, monitor.call(search, frame)), frames, ahead=2)
