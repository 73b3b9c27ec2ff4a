"""The tracks and counts of Detect's videos, which follow the search of their frames, and of a camera."""

import time
from collections.abc import Mapping
from pathlib import Path

from PySide6.QtCore import QObject, Signal

from hdpm_app.state.frame_search import FrameSearch, VideoSearches
from hdpm_app.state.jobs import CancellableTask, Jobs
from hdpm_core.base.monitor import Monitor
from hdpm_core.counting.counts import Count
from hdpm_core.counting.plan import Plan
from hdpm_core.counting.tally import Tally, Tracks
from hdpm_core.data.media import time_taken
from hdpm_core.data.video import Frame, Video
from hdpm_core.ops.detections import Detections

_PAUSE = 0.3  # seconds between the counts of a video that is still being searched, or of a camera


class VideoTally:
    """A job advances it while the window reads it."""

    def __init__(self, video: Video, plan: Plan, thresholds: Mapping[str, float], every: int) -> None:
        self._video, self._tally, self._every = video, Tally(plan, thresholds), every
        self.tracks, self.time = Tracks(tuple(thresholds)), time_taken(video.path)
        self.count: Count | None = None
        self.reached = 0  # the frames before this one are counted

    @property
    def complete(self) -> bool:
        return self.reached >= len(self._video)

    def advance(self, search: FrameSearch, finished: bool, monitor: Monitor) -> None:
        """As far as the search has come. Once that is `finished`, a frame that it lacks is lost."""
        video, number = self._video, self.reached
        while number < len(video) and ((found := search.known(number)) is not None or finished):
            monitor.check()
            if found is not None:
                self.tracks.add(
                    number, self._tally.update(found, number, float(video.times[number]), video.size)
                )
            number += self._every
        if number > self.reached:
            self.tracks.identities, self.count, self.reached = (
                self._tally.identities(),
                self._tally.count(),
                number,
            )


class Tallies(QObject):
    changed = Signal()

    def __init__(self, parent: QObject, jobs: Jobs) -> None:
        super().__init__(parent)
        self._task = CancellableTask(self, jobs)
        self._searches: VideoSearches | None = None
        self._basis: tuple[Plan, Mapping[str, float], int] = Plan(), {}, 1
        self._followed: int | None = None  # the searches' progress when the last job began
        self.videos: dict[Path, VideoTally] = {}
        self.live: Count | None = None  # since the camera was switched on, or the plan changed
        self._live: tuple[object, Tally] | None = None  # with its basis
        self._live_due = 0.0

    def follow(
        self, searches: VideoSearches | None, plan: Plan, thresholds: Mapping[str, float], every: int
    ) -> None:
        """Cheap unless something is new. Rules change no count, so they need no new one."""
        basis = Plan((), plan.zones, plan.lines), thresholds, every
        if searches is not self._searches or basis != self._basis:
            self._task.cancel()
            self._searches, self._basis, self._followed, self.videos = searches, basis, None, {}
            self.changed.emit()
        self._advance()

    def _advance(self) -> None:
        searches, videos, basis = self._searches, self.videos, self._basis
        if searches is None or self._task.running or searches.progress == self._followed:
            return

        def work(monitor: Monitor) -> None:
            for file, (video, search) in searches.begun.copy().items():
                tally = videos.get(file) or videos.setdefault(file, VideoTally(video, *basis))
                tally.advance(search, file in searches.finished, monitor)
            if not all(tally.complete for tally in videos.values()):
                monitor.stop.wait(_PAUSE)

        def finish(_: None) -> None:
            self.changed.emit()
            self._advance()

        self._followed = searches.progress
        self._task.start("Counting", work, finish)

    def restart_live(self) -> None:
        self._live = self.live = None

    def track_live(self, frame: Frame, found: Detections) -> None:
        """On the camera's job."""
        basis = plan, thresholds, _ = self._basis
        if (live := self._live) is None or live[0] is not basis:
            live = self._live = basis, Tally(plan, thresholds)
        live[1].update(found, frame.number, frame.time, frame.size)
        if (start := time.monotonic()) >= self._live_due:
            self.live = live[1].count()
            self._live_due = start + max(_PAUSE, 20 * (time.monotonic() - start))  # it slows as events mount

    def live_tracks(self, frame: Frame) -> Detections | None:
        return live[1].tracker.between(frame.time) if (live := self._live) else None
