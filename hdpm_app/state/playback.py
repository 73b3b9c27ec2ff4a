"""The video or camera on the Detect page: where it stands, whether it plays, and the search of its frames."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, Qt, QTimer, Signal

from hdpm_app.state.frame_search import FrameSearch
from hdpm_app.state.jobs import CancellableTask, Job, Jobs
from hdpm_app.state.loading import tasks
from hdpm_app.state.player import FilePlayer, Screen, Shown, watch
from hdpm_app.state.wording import count
from hdpm_core.base.events import Progress
from hdpm_core.base.monitor import Monitor
from hdpm_core.data.camera import Camera
from hdpm_core.data.video import Frame, Video, open_video
from hdpm_core.model.video import FramePrediction, search_frames
from hdpm_core.ops.detections import Detections

if TYPE_CHECKING:
    from hdpm_app.state.detecting import Detecting

LIVE_SECONDS = 60.0  # on a camera's timeline
_FIRST_PASS = 60  # frames from all over the video, so that the timeline takes shape early
_POLL_MILLISECONDS = 8


class Playback(QObject):
    source_changed = Signal()
    changed = Signal()

    def __init__(self, detecting: "Detecting", jobs: Jobs) -> None:
        super().__init__(detecting)
        self._detecting, self._jobs = detecting, jobs
        self.opening, self.scan = CancellableTask(self, jobs), CancellableTask(self, jobs)
        self.source: Video | Camera | None = None
        self.search: FrameSearch | None = None
        self.shown: Shown | None = None
        self.position = 0  # the frame last asked for or played, which a seek may not have shown yet
        self.playing = self.recording = self.scanned = False
        self._screen = Screen()
        self._player: FilePlayer | None = None
        self._job: Job | None = None  # the seek, the playing or the live view
        self._watched = self._due = False
        self._poll = QTimer(self, interval=_POLL_MILLISECONDS, timerType=Qt.TimerType.PreciseTimer)
        self._poll.timeout.connect(self._collect)
        for task in (self.opening, self.scan):
            task.changed.connect(self.changed)

    @property
    def detections(self) -> Detections | None:
        """Those of the frame on show that reach the thresholds."""
        found = self.shown.detections if self.shown else None
        return None if found is None else found.above(self._detecting.thresholds)

    def open(self, path: Path) -> None:
        self.opening.start(f"Opening {path.name}", lambda monitor: open_video(path, monitor), self._take)

    def open_camera(self, index: int) -> None:
        self._take(Camera(index))
        self.play()

    def close(self) -> None:
        if self.source is not None or self.opening.running:
            self._take(None)

    def start_afresh(self) -> None:
        """For a new source, model or zoom. A camera that is on stays on, and one that is off stays off."""
        model, source, was_playing = self._detecting.model, self.source, self.playing
        self._halt()
        self.scan.cancel()
        self.search, self.scanned = None, False
        self.shown = self.shown and self.shown._replace(detections=None)
        if model is not None and source is not None:
            span = source if isinstance(source, Video) else LIVE_SECONDS
            self.search = FrameSearch(model, self._detecting.zoom, span)
        self._due = True
        self.watch(self._watched)
        if was_playing:
            self.play()
        self.changed.emit()

    def watch(self, watched: bool) -> None:
        """Work starts only while someone looks. Out of sight, only the scan and a recording go on."""
        self._watched = watched
        if not watched and not self.recording:
            self.pause()
        elif watched and self._due:
            self._due = False
            self.seek(self.position)
            self.resume_scan()

    def seek(self, number: int) -> None:
        player, search = self._player, self.search
        if player is not None and search is not None:
            self.position = number = min(max(number, 0), len(player.video) - 1)
            self._run(lambda monitor: player.show(number, search, monitor), playing=False)

    def play(self) -> None:
        source, player, search = self.source, self._player, self.search
        if isinstance(source, Camera):
            self._go_live(source, lambda frames: deque(frames, maxlen=0))
        elif source is not None and player is not None and search is not None:
            last = len(source) - 1
            start = self.position if self.position < last else 0

            def finish(_: None) -> None:
                if player is self._player and self._job is None:
                    self.position = last  # even if the last frames are lost, so that it plays again

            self._run(lambda monitor: player.play(start, search, monitor), finish, playing=True)

    def pause(self) -> None:
        """On the very frame that is on screen. A camera is switched off."""
        if self.playing:
            self._halt()
            self.changed.emit()

    def resume_scan(self) -> None:
        player, search = self._player, self.search
        if player is not None and search is not None:

            def finish(_: None) -> None:
                self.scanned = True

            self.scan.start("Counting", lambda monitor: _scan(player, search, monitor), finish)

    def export(self, to: str, out: Path, colours: Mapping[str, str]) -> None:
        """All of a file, or a camera from now until it is paused. The user has agreed to replace `out`."""
        detecting, source, search = self._detecting, self.source, self.search
        if source is None or search is None:
            return
        name = source.name if isinstance(source, Camera) else str(source.path)
        thresholds, calibrated = detecting.thresholds, search.model.calibrated

        def write(found: Iterator[tuple[Frame, Detections]]) -> tuple[int, int]:
            predictions = (
                FramePrediction(name, frame, each.above(thresholds), calibrated) for frame, each in found
            )
            return tasks.export_video(predictions, out, to, overwrite=True, colours=colours)

        def report(numbers: tuple[int, int]) -> None:
            self.scanned |= search is self.search
            news = f"Wrote {count(numbers[1], 'detection')} in {count(numbers[0], 'frame')} to {out}."
            detecting.wrote.emit(" ".join(filter(None, [news, source.damage])), out)

        if isinstance(source, Camera):
            self._go_live(source, write, report)
            self.recording = True
            self.changed.emit()
        elif (player := self._player) is not None:
            self.scan.cancel()  # the export searches what remains
            detecting.exporting.start(
                "Exporting", lambda monitor: write(_all(player, search, monitor)), report
            )

    def _take(self, source: Video | Camera | None) -> None:
        self._halt()
        self.opening.cancel()
        if (player := self._player) is not None:
            self._jobs.start(lambda _: player.close())
        self.source, self.shown, self.position, self._screen = source, None, 0, Screen()
        self._player = FilePlayer(source, self._screen) if isinstance(source, Video) else None
        self.start_afresh()
        self.source_changed.emit()

    def _go_live(
        self,
        camera: Camera,
        consume: Callable[[Iterator[tuple[Frame, Detections]]], object],
        on_result: Callable[..., None] | None = None,
    ) -> None:
        if (model := self._detecting.model) is None:
            return
        camera.ask_permission()
        search, screen = FrameSearch(model, self._detecting.zoom, LIVE_SECONDS), self._screen
        self.search, self.shown = search, None  # an old picture must not pass for a live one

        def work(monitor: Monitor) -> object:
            with closing(watch(camera, search, screen, monitor)) as frames:
                return consume(frames)

        self._run(work, on_result, playing=True)

    def _run(
        self,
        work: Callable[[Monitor], object],
        on_result: Callable[..., None] | None = None,
        *,
        playing: bool,
    ) -> None:
        def end() -> None:
            if job is self._job:
                self._collect()
                self._job, self.playing, self.recording = None, False, False
                self._poll.stop()
                self.changed.emit()

        self._halt()
        job = self._job = self._jobs.start(work, on_result, on_end=end)
        self.playing = playing
        self._poll.start()
        self.changed.emit()

    def _halt(self) -> None:
        """The job is stopped and not abandoned, so that a recording is still saved and reported."""
        if self._job is not None:
            self._job.stop()
        if self.playing:
            self._screen.take()
        self._job, self.playing, self.recording = None, False, False
        self._poll.stop()

    def _collect(self) -> None:
        if (shown := self._screen.take()) is not None:
            self.shown = shown
            if self.playing:
                self.position = shown.frame.number
            self.changed.emit()


def _scan(player: FilePlayer, search: FrameSearch, monitor: Monitor) -> None:
    video = player.video
    for stride in dict.fromkeys((max(len(video) // _FIRST_PASS, 1), 1)):
        numbers = (int(number) for number in search.remaining() if number % stride == 0)
        for _ in search_frames(video, player.in_background(numbers, monitor), search, monitor):
            monitor.report(Progress("Counting", search.searched, len(video)))


def _all(player: FilePlayer, search: FrameSearch, monitor: Monitor) -> Iterator[tuple[Frame, Detections]]:
    video = player.video
    numbers = player.in_background(range(len(video)), monitor)
    for frame, detections in search_frames(video, numbers, search, monitor):
        monitor.report(Progress("Exporting", frame.number + 1, len(video)))
        yield frame, detections
