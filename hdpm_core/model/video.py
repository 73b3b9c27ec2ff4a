"""A model run over the frames of a video or a camera. Frames stream through, so memory stays level."""

import warnings
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import islice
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

_FRAMES_TO_A_TRY = 25
_SAMPLED_FRAMES = 3, 12  # of a file: the fewest, which also vote, and the most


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
    steady. Frames from across a file choose it, or a camera's first frame that shows an object. Choosing
    costs many passes where there is nothing to find, so until then most frames are just fitted.
    """

    model: Model
    options: DetectOptions
    video: Video | None
    _unsettled_frames: int = 0

    def __call__(self, image: np.ndarray) -> Detections:
        model, options = self.model, self.options
        if options.scale != "auto" or isinstance(self.video, StackVideo):
            return model.predict(image, options)
        if self._unsettled_frames % _FRAMES_TO_A_TRY:
            found = model.predict(image, replace(options, scale="fit"))
            if not found.reach(model.thresholds).any():
                self._unsettled_frames += 1
                return found
        if (found := model.predict(image, options)).search is None:
            return found
        if self.video is None:
            self._unsettled_frames += 1
            self.options = self._settled([found]) or options
            return found
        count = np.clip(len(self.video) // _FRAMES_TO_A_TRY, *_SAMPLED_FRAMES)
        numbers = len(self.video) * (2 * np.arange(count) + 1) // (2 * count)
        with closing(self.video.frames(np.unique(numbers).tolist())) as frames:
            settled = self._settled(model.predict(frame.image, options) for frame in frames)
        self.options = settled or replace(options, scale="fit")
        return model.predict(image, self.options)

    def _settled(self, samples: Iterable[Detections]) -> DetectOptions | None:
        """By a vote of the first few that show an object."""
        searches = (each.search for each in samples if each.reach(self.model.thresholds).any())
        votes = Counter((s.scale, s.zoom) for s in islice(filter(None, searches), _SAMPLED_FRAMES[0]))
        for (scale, zoom), _ in votes.most_common(1):
            return replace(self.options, scale=scale, zoom=zoom)
        return None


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
