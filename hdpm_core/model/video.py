"""A model run over the frames of a video or a camera. Frames stream through, so memory stays level."""

import warnings
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from hdpm_core.base.errors import HdpmError
from hdpm_core.base.events import Notice, Progress
from hdpm_core.base.monitor import Monitor
from hdpm_core.base.workers import parallel_map
from hdpm_core.data.camera import Camera
from hdpm_core.data.video import Frame, Video, open_video
from hdpm_core.model.model import DetectOptions, Model
from hdpm_core.ops.detections import Detections


@dataclass(frozen=True, eq=False)
class FramePrediction:
    """What a model made of one frame."""

    source: str  # the video's path, or the camera's name
    frame: Frame
    detections: Detections
    calibrated: bool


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
    monitor, predict = monitor or Monitor(), partial(model.predict, options=DetectOptions(**options))
    if not isinstance(source, Video | Camera):
        source = open_video(source, monitor)
    model.prepare(monitor)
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
