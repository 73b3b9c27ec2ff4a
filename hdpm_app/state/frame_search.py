"""What one model has found in videos so far. Jobs add to it while the window reads it."""

import pickle
import tempfile
import threading
import time
import weakref
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from statistics import median_low

import numpy as np

from hdpm_core.base.errors import HdpmError
from hdpm_core.base.monitor import Monitor
from hdpm_core.data.video import Frame, Video, open_video
from hdpm_core.model.model import DetectOptions, Model
from hdpm_core.model.video import FramePredictor
from hdpm_core.ops.detections import Detections

COLUMNS = 300
UNSEARCHED = -1
_BYTES_IN_MEMORY = 2**19  # of each video's results, so that a folder of short clips holds no files open


class Timeline:
    """Each class's highest count in each of COLUMNS stretches of time, at any threshold, in fixed memory.

    A column keeps, for each k, the highest k-th best score of its frames. Some frame has k detections above
    a threshold exactly if that score reaches it.
    """

    def __init__(self, class_names: tuple[str, ...], seconds: float) -> None:
        self._class_names, self._step = class_names, seconds / COLUMNS
        self._scores = [np.empty((COLUMNS, 0)) for _ in class_names]
        self._searched = np.zeros(COLUMNS, bool)
        self._first = 0  # the columns that have scrolled out of a live view
        self._lock = threading.Lock()

    def add(self, start: float, end: float, detections: Detections) -> None:
        """They are on screen from `start` to `end`. A time beyond the last column scrolls the others."""
        first, last = int(start / self._step + 1e-6), int(end / self._step - 1e-6)
        last = max(first, last)
        with self._lock:
            if (excess := last - self._first - COLUMNS + 1) > 0:
                self._first += excess
                for values, blank in (
                    (self._searched, False),
                    *((scores, -np.inf) for scores in self._scores),
                ):
                    values[:-excess] = values[excess:]
                    values[-excess:] = blank
            columns = slice(max(first - self._first, 0), last - self._first + 1)
            self._searched[columns] = True
            for class_id in np.unique(detections.class_id):
                new = -np.sort(-detections.confidence[detections.class_id == class_id])
                kept = self._scores[class_id]
                if (lacking := len(new) - kept.shape[1]) > 0:
                    kept = self._scores[class_id] = np.pad(
                        kept, ((0, 0), (0, lacking)), constant_values=-np.inf
                    )
                kept[columns, : len(new)] = np.maximum(kept[columns, : len(new)], new)

    def counts(self, thresholds: Mapping[str, float]) -> dict[str, np.ndarray]:
        """(COLUMNS,) for each class, with UNSEARCHED where no frame has been searched."""
        with self._lock:
            return {
                name: np.where(self._searched, (scores >= thresholds[name]).sum(axis=1), UNSEARCHED)
                for name, scores in zip(self._class_names, self._scores, strict=True)
            }


class FrameSearch:
    """Searches each frame once, down to the slider's floor. A file's results wait in a temporary file."""

    def __init__(self, model: Model, options: DetectOptions, source: Video | float) -> None:
        """For a camera, `source` is the seconds that the timeline spans."""
        self.model, self._video = model, source if isinstance(source, Video) else None
        self._predict = FramePredictor(model, replace(options, min_score=model.lowest_score), self._video)
        self.timeline = Timeline(model.class_names, source.duration if isinstance(source, Video) else source)
        self.searched = 0
        self.seconds = 0.0  # that a search takes of late. The first also loads the networks
        self._times = deque[float](maxlen=5)
        self._offsets = np.full(len(self._video or ()), UNSEARCHED)
        self._last_time = 0.0
        self._lock = threading.Lock()
        self._file = tempfile.SpooledTemporaryFile(_BYTES_IN_MEMORY)  # noqa: SIM115 - jobs hold it with this
        weakref.finalize(self, self._file.close)

    def remaining(self) -> np.ndarray:
        return np.flatnonzero(self._offsets == UNSEARCHED)

    def knows(self, number: int) -> bool:
        return self._video is not None and self._offsets[number] != UNSEARCHED

    def known(self, number: int) -> Detections | None:
        with self._lock:
            if not self.knows(number):
                return None
            self._file.seek(self._offsets[number])
            return pickle.load(self._file)

    def __call__(self, frame: Frame) -> Detections:
        if (known := self.known(frame.number)) is not None:
            return known
        start = time.monotonic()
        found = self._predict(frame.image)
        with self._lock:
            self._times.append(time.monotonic() - start)
            self.seconds = median_low(self._times)
        found = replace(found, parts=found.parts[:, :0])  # most of the bytes, and not shown on a video
        if (video := self._video) is None:
            self.timeline.add(self._last_time, frame.time, found)
            self._last_time = frame.time
            return found
        following = frame.number + 1
        self.timeline.add(
            frame.time, video.times[following] if following < len(video) else video.duration, found
        )
        with self._lock:
            if self._offsets[frame.number] == UNSEARCHED:
                offset = self._file.seek(0, 2)
                pickle.dump(found, self._file)
                self._offsets[frame.number], self.searched = offset, self.searched + 1
        return found


class VideoSearches:
    """One `FrameSearch` for each of a list's videos, kept while the user goes from one to another."""

    def __init__(self, model: Model, options: DetectOptions) -> None:
        self._model, self._options = model, options
        self.begun: dict[Path, tuple[Video, FrameSearch]] = {}
        self.finished: dict[Path, FrameSearch] = {}
        self.failures: dict[Path, HdpmError] = {}

    def of(self, video: Video) -> tuple[Video, FrameSearch]:
        """With the video as it was first opened, whose frames the search has numbered."""
        return self.begun.setdefault(video.path, (video, FrameSearch(self._model, self._options, video)))

    def opened(self, files: Iterable[Path], monitor: Monitor) -> Iterator[tuple[Video, FrameSearch]]:
        """One that cannot be opened joins `failures`, and does not cost the others."""
        for file in files:
            try:
                yield self.begun.get(file) or self.of(open_video(file, monitor))
            except HdpmError as error:
                self.failures[file] = error

    @property
    def progress(self) -> int:
        """It rises whenever there is more to count."""
        return len(self.finished) + sum(search.searched for _, search in self.begun.copy().values())

    @property
    def faults(self) -> list[str]:
        """Sentences for the user."""
        damage = [video.damage for video, _ in self.begun.copy().values()]
        return [*map(str, self.failures.copy().values()), *filter(None, damage)]
