"""The videos or camera on the Detect page: which is on show, whether it plays, and the search of frames."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject, Qt, QTimer, Signal

from hdpm_app.state.frame_search import FrameSearch, VideoSearches
from hdpm_app.state.jobs import CancellableTask, Job, Jobs
from hdpm_app.state.loading import tasks
from hdpm_app.state.player import FilePlayer, Precedence, Screen, Shown, watch
from hdpm_app.state.tallies import Tallies
from hdpm_core.base.errors import HdpmError
from hdpm_core.base.events import Event, Notice, Progress
from hdpm_core.base.monitor import Monitor
from hdpm_core.base.wording import count
from hdpm_core.counting.counts import Count
from hdpm_core.counting.plan import Plan
from hdpm_core.data.camera import Camera
from hdpm_core.data.video import Frame, Video, open_video
from hdpm_core.model.model import DetectOptions, Model
from hdpm_core.model.video import FramePrediction, search_frames
from hdpm_core.ops.detections import Detections

LIVE_SECONDS = 60.0  # on a camera's timeline
_FIRST_PASS = 60  # frames from all over the video, so that the timeline takes shape early
_POLL_MILLISECONDS = 8


class Playback(QObject):
    files_changed = Signal()
    source_changed = Signal()
    changed = Signal()
    wrote = Signal(str, object)  # the news, and the path

    def __init__(self, parent: QObject, jobs: Jobs, exporting: CancellableTask) -> None:
        super().__init__(parent)
        self._jobs, self._exporting = jobs, exporting
        self._model: Model | None = None
        self._options = DetectOptions()
        self.thresholds: Mapping[str, float] = {}
        self.files: Sequence[Path] = ()  # the videos that are searched, of which one is on show
        self.searches: VideoSearches | None = None
        self.opening, self.scan = CancellableTask(self, jobs), CancellableTask(self, jobs)
        self.source: Video | Camera | None = None
        self.search: FrameSearch | None = None
        self.shown: Shown | None = None
        self.position = 0  # the frame last asked for or played, which a seek may not have shown yet
        self.playing = self.recording = self.scanned = False
        self.tallies, self._plan = Tallies(self, jobs), Plan()
        self.every = 1  # the scan searches one frame in so many
        self.with_tracks = False
        self.notice = ""  # the last that a stream has given
        self._screen, self._precedence = Screen(), Precedence()
        self._player: FilePlayer | None = None
        self._job: Job | None = None  # the seek, the playing or the live view
        self._watched = self._due = False
        self._poll = QTimer(self, interval=_POLL_MILLISECONDS, timerType=Qt.TimerType.PreciseTimer)
        self._poll.timeout.connect(self._collect)
        for task in (self.opening, self.scan):
            task.changed.connect(self.changed)
        for signal in (self.changed, exporting.changed):
            signal.connect(
                lambda: self.tallies.follow(self.searches, self._plan, self.thresholds, self.every)
            )
        self.tallies.changed.connect(self.changed)

    @property
    def detections(self) -> Detections | None:
        """Of the frame on show: its tracks if they are wanted and known, or what reaches the thresholds."""
        if self.shown is None:
            return None
        frame, _, found = self.shown
        if isinstance(self.source, Camera) and self.with_tracks:
            return self.tallies.live_tracks(frame)
        if isinstance(self.source, Video) and self._is_tracked(self.source, frame.number):
            return self.tallies.videos[self.source.path].tracks.at(frame.number)
        return None if found is None else found.above(self.thresholds)

    @property
    def count(self) -> Count | None:
        """Of the source on show, so far."""
        if isinstance(self.source, Video):
            return tally.count if (tally := self.tallies.videos.get(self.source.path)) else None
        return self.tallies.live if self.source else None

    def _is_tracked(self, video: Video, number: int) -> bool:
        tally = self.tallies.videos.get(video.path)
        return self.with_tracks and tally is not None and number < tally.reached

    def set_plan(self, plan: Plan) -> None:
        self._plan = plan
        self.changed.emit()

    def set_every(self, every: int) -> None:
        self.every, self.scanned = every, False
        if self.searches is not None:
            self.scan.cancel()
            self.searches.finished = {}
        self.show_tracks(self.with_tracks or every > 1)
        self.resume_scan()

    def show_tracks(self, wanted: bool) -> None:
        """A camera then shows every frame, with the tracks moved on from the last that was searched."""
        self.with_tracks, screen = wanted, self._screen
        if isinstance(self.source, Camera):
            self.source.on_each = (lambda frame: screen.post(Shown.of(frame, None))) if wanted else None
        elif self.shown and self.shown.detections is None and not self.playing:
            self.seek(self.position)
        self.changed.emit()

    def open(self, files: Sequence[Path]) -> None:
        """Shows the first that can be opened."""

        def first(monitor: Monitor) -> Video:
            for file in files[:-1]:
                with suppress(HdpmError):  # the scan will report it
                    return open_video(file, monitor)
            return open_video(files[-1], monitor)

        def take(video: Video) -> None:
            self._list(files, video)

        self.opening.start(f"Opening {files[0].name}", first, take)

    def choose(self, file: Path | None) -> None:
        """One of `files`, or none of them, which makes way for the photos."""
        if file == (self.source.path if isinstance(self.source, Video) else None):
            if self.files:  # or it is another list's first that is being opened
                self.opening.cancel()
        elif file is None or (self.searches and file in self.searches.failures):
            self._take(None)
        else:
            self.opening.start(f"Opening {file.name}", lambda monitor: open_video(file, monitor), self._take)

    def open_camera(self, camera: Camera) -> None:
        self._take(camera)
        self._list(())
        self.play()

    def close(self) -> None:
        if self.source is not None or self.opening.running:
            self._take(None)
        self._list(())

    def use(self, model: Model | None, options: DetectOptions) -> None:
        """What was found before is forgotten."""
        self._model, self._options = model, options
        self._forget_searches()
        self._start_afresh()

    def _list(self, files: Sequence[Path], shown: Video | None = None) -> None:
        if files or self.files:
            self.files = files
            self._forget_searches()
            if shown is not None:
                self._take(shown)
            self.files_changed.emit()
            self.changed.emit()

    def _forget_searches(self) -> None:
        self.scan.cancel()
        self.searches = VideoSearches(self._model, self._options) if self._model and self.files else None

    def _start_afresh(self) -> None:
        """For a new source, model or scale. A camera that is on stays on, and one that is off stays off."""
        source, was_playing = self.source, self.playing
        self._halt()
        self.scan.cancel()
        self.search, self.scanned = None, False
        self.shown = self.shown and self.shown._replace(detections=None)
        if isinstance(source, Video) and self.searches is not None:
            self.search = self.searches.of(source)[1]
        elif isinstance(source, Camera) and self._model is not None:
            self.search = FrameSearch(self._model, self._options, LIVE_SECONDS)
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
            start, tracked = self.position if self.position < last else 0, partial(self._is_tracked, source)

            def finish(_: None) -> None:
                if player is self._player and self._job is None:
                    self.position = last  # even if the last frames are lost, so that it plays again

            self._run(lambda monitor: player.play(start, search, tracked, monitor), finish, playing=True)

    def pause(self) -> None:
        """On the very frame that is on screen. A camera is switched off."""
        if self.playing:
            self._halt()
            self.changed.emit()

    def resume_scan(self) -> None:
        """The video on show first, then the others."""
        searches, every = self.searches, self.every
        if searches is not None:
            first, finished = [self.source.path] if isinstance(self.source, Video) else [], searches.finished
            files = [file for file in dict.fromkeys([*first, *self.files]) if file not in finished]

            def scan(monitor: Monitor) -> None:
                for video, search in searches.opened(files, monitor):
                    _scan(self._precedence, video, search, every, monitor)
                    finished[video.path] = search

            def finish(_: None) -> None:
                self.scanned = True

            self.scan.start("Counting", scan, finish)

    def export(self, to: str, out: Path, colours: Mapping[str, str]) -> None:
        """A table of all the videos, a drawing of the one on show, or a camera until it is paused.

        The user has agreed to replace `out`.
        """
        source, searches, thresholds = self.source, self.searches, self.thresholds
        if source is None or self._model is None:
            return
        calibrated = self._model.calibrated

        def write(found: Iterable[tuple[str, Frame, Detections]]) -> tuple[int, int]:
            predictions = (
                FramePrediction(name, frame, detections.above(thresholds), calibrated)
                for name, frame, detections in found
            )
            return tasks.export_video(predictions, out, to, overwrite=True, colours=colours)

        def report(numbers: tuple[int, int]) -> None:
            if searches is not None and searches is self.searches:
                self.scanned = len(searches.finished) + len(searches.failures) >= len(self.files)
            news = f"Wrote {count(numbers[1], 'detection')} in {count(numbers[0], 'frame')} to {out}."
            faults = searches.faults if searches else [source.damage]
            self.wrote.emit(" ".join(filter(None, [news, *faults])), out)

        if isinstance(source, Camera):
            self._go_live(source, lambda frames: write((source.name, *pair) for pair in frames), report)
            self.recording = True
            self.changed.emit()
        elif searches is not None:
            files = [source.path] if to == "video" else self.files
            self.scan.cancel()  # the export searches what remains
            self._exporting.start(
                "Exporting", lambda monitor: write(_all(self._precedence, files, searches, monitor)), report
            )

    def _take(self, source: Video | Camera | None) -> None:
        self._halt()
        self.opening.cancel()
        if (player := self._player) is not None:
            self._jobs.start(lambda _: player.close())
        if isinstance(source, Video) and self.searches is not None:
            source = self.searches.of(source)[0]
        self.source, self.shown, self.position, self._screen = source, None, 0, Screen()
        self._player = (
            FilePlayer(source, self._screen, self._precedence) if isinstance(source, Video) else None
        )
        self._start_afresh()
        self.source_changed.emit()

    def _go_live(
        self,
        camera: Camera,
        consume: Callable[[Iterator[tuple[Frame, Detections]]], object],
        on_result: Callable[..., None] | None = None,
    ) -> None:
        if (model := self._model) is None:
            return
        camera.ask_permission()
        search, screen = FrameSearch(model, self._options, LIVE_SECONDS), self._screen
        self.search, self.shown = search, None  # an old picture must not pass for a live one
        self.tallies.restart_live()
        self.show_tracks(self.with_tracks)

        def track(frame: Frame) -> Detections:
            self.tallies.track_live(frame, found := search(frame))
            return found

        def work(monitor: Monitor) -> object:
            with closing(watch(camera, track, screen, monitor)) as frames:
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

        def hear(event: Event) -> None:
            if isinstance(event, Notice):
                self.notice = event.message
                self.changed.emit()

        self._halt()
        job = self._job = self._jobs.start(work, on_result, on_event=hear, on_end=end)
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
            self.shown, self.notice = shown, ""
            if self.playing:
                self.position = shown.frame.number
            self.changed.emit()


def _scan(precedence: Precedence, video: Video, search: FrameSearch, every: int, monitor: Monitor) -> None:
    total = math.ceil(len(video) / every)
    for stride in dict.fromkeys((max(total // _FIRST_PASS, 1) * every, every)):
        numbers = (int(number) for number in search.remaining() if number % stride == 0)
        for _ in search_frames(video, precedence.in_background(numbers, monitor), search, monitor):
            monitor.report(Progress("Counting", min(search.searched, total), total))


def _all(
    precedence: Precedence, files: Sequence[Path], searches: VideoSearches, monitor: Monitor
) -> Iterator[tuple[str, Frame, Detections]]:
    for video, search in searches.opened(files, monitor):
        numbers = precedence.in_background(range(len(video)), monitor)
        for frame, detections in search_frames(video, numbers, search, monitor):
            monitor.report(Progress("Exporting", frame.number + 1, len(video)))
            yield str(video.path), frame, detections
        searches.finished[video.path] = search
