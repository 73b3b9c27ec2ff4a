"""A video or a camera with its boxes, the player's controls, and the counts over time."""

import math

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtGui import QPixmap
from PySide6.QtWidgets import QCheckBox, QScrollArea, QSlider, QWidget

from hdpm_app.state.player import Shown
from hdpm_app.state.workspace import Workspace
from hdpm_app.views.detect import export_actions
from hdpm_app.views.detect.threshold import ThresholdBar
from hdpm_app.views.detect.timeline import TimelineView
from hdpm_app.views.detect.view import DetectionView
from hdpm_app.widgets.controls import (
    ElidedLabel,
    action,
    chooser,
    holder,
    label,
    panel,
    row,
    tool,
)
from hdpm_app.widgets.theme import set_icon
from hdpm_core.counting.counts import Event
from hdpm_core.data.camera import Camera
from hdpm_core.data.stream import Stream
from hdpm_core.data.video import Video, time_text

_CAMERAS = 4
_JUMP_SECONDS = 5
_STRIDES = (1, 2, 3, 5, 10, 30)


class VideoPanel(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace, self._detecting = workspace, workspace.detecting
        self._playback = playback = workspace.detecting.playback
        self._shown: Shown | None = None
        self.view = DetectionView(workspace, choosable=False)
        self.damage = label(role="warning", wrap=True)
        self.timeline = TimelineView(workspace.class_colour)
        self.lanes = QScrollArea()  # for the page to place
        self.lanes.setWidgetResizable(True)
        self.lanes.setWidget(self.timeline)
        self.lanes.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.timeline.setAutoFillBackground(False)
        self.threshold = ThresholdBar(self._detecting)
        parts = (self._make_heading(), self.damage, self.view, self._make_controls(), self.threshold)
        self.setLayout(row(panel(*parts, grow=self.view, margin=8)))

        self.timeline.dragged.connect(self._go_to_share)
        self.slider.valueChanged.connect(lambda value: self._go_to_share(value / self.slider.maximum()))
        playback.source_changed.connect(self._take_source)
        playback.changed.connect(self.refresh)

    def _make_heading(self) -> QWidget:
        playback = self._playback
        self.title = ElidedLabel(role="heading", keep_end=True)
        self.cameras = chooser("Which of this computer's cameras to use")
        self.cameras.addItems([f"Camera {index}" for index in range(_CAMERAS)])
        self.cameras.activated.connect(lambda index: playback.open_camera(Camera(index)))
        self.tracks = QCheckBox("Tracks")
        self.tracks.setToolTip("Show each object with its id, and in the class of its whole track")
        self.tracks.clicked.connect(playback.show_tracks)
        self.every = chooser("How many frames to search for counting. Tracking fills in those between.")
        self.every.addItems([f"1 frame in {stride}" if stride > 1 else "Every frame" for stride in _STRIDES])
        self.every.activated.connect(lambda place: playback.set_every(_STRIDES[place]))
        self.add_frame = action(
            self,
            "Add frame to dataset",
            lambda: export_actions.add_frame(self._workspace),
            "F",
            glyph="image-plus-outline",
            tip="Copy this frame into the open dataset, with its detections as boxes to accept or correct",
        )
        fit = action(self, "Fit the picture", self.view.fit, "Ctrl+F", glyph="fit-to-screen-outline")
        self.leave = tool(action(self, "Close the video or camera", playback.close, "Ctrl+W", glyph="close"))
        tools = (self.tracks, tool(self.add_frame), tool(fit), self.leave)
        return holder(row(self.cameras, self.title, *tools, spacing=4, grow=self.title))

    def _make_controls(self) -> QWidget:
        playback = self._playback
        self.play = action(
            self, "Play or pause", lambda: playback.pause() if playback.playing else playback.play(), "Space"
        )
        set_icon(self.play, "play")
        self._steps = (
            action(
                self,
                "Previous frame",
                lambda: playback.seek(playback.position - 1),
                "A",
                glyph="chevron-left",
            ),
            action(
                self, "Next frame", lambda: playback.seek(playback.position + 1), "D", glyph="chevron-right"
            ),
            action(self, f"Back {_JUMP_SECONDS} seconds", lambda: self._jump(-_JUMP_SECONDS), "Shift+A"),
            action(self, f"Forward {_JUMP_SECONDS} seconds", lambda: self._jump(_JUMP_SECONDS), "Shift+D"),
        )
        self.time = label(role="heading")
        self.slider = QSlider(Qt.Orientation.Horizontal)
        self.slider.setProperty("role", "time")
        self.slider.setAccessibleName("Place in the video")
        self.slider.setToolTip("Drag to go through the video")
        self._advice = ElidedLabel(role="muted")
        buttons = row(*map(tool, (self.play, *self._steps[:2])), spacing=0)
        controls = row(buttons, self.slider, self._advice, self.time, self.every, grow=self.slider)
        controls.setStretchFactor(self._advice, 1)
        return holder(controls)

    def _take_source(self) -> None:
        source = self._playback.source
        is_file = isinstance(source, Video)
        self.cameras.setVisible(not isinstance(source, Video | Stream))
        self.every.setVisible(is_file)
        self.view.marked_track = None
        self._advice.setVisible(not is_file)
        self.slider.setVisible(is_file)
        for step in self._steps:
            step.setEnabled(is_file)
        if isinstance(source, Video):
            # In milliseconds, so that it moves evenly at a variable frame rate.
            with QSignalBlocker(self.slider):
                self.slider.setRange(0, max(round(1000 * source.duration), 1))
                self.slider.setSingleStep(1000)
                self.slider.setPageStep(self.slider.maximum() // 10)
        elif source is not None:
            self.cameras.setCurrentIndex(source.index)
        self.refresh()

    def go_to(self, event: Event) -> None:
        self.view.marked_track = event.track
        self._playback.show_tracks(True)
        self._playback.seek(event.frame)

    def _go_to_share(self, share: float) -> None:
        if isinstance(video := self._playback.source, Video):
            self._playback.seek(video.number_at(share * video.duration))

    def _jump(self, seconds: float) -> None:
        if isinstance(video := self._playback.source, Video):
            self._playback.seek(video.number_at(video.times[self._playback.position] + seconds))

    def refresh(self) -> None:
        playback = self._playback
        source, search, shown, found = playback.source, playback.search, playback.shown, playback.detections
        if shown is not self._shown:
            self._shown = shown
            self.view.show_pixmap(QPixmap.fromImage(shown.image) if shown else None)
        if source is None or search is None:
            return
        self.view.calibrated = search.model.calibrated
        self.view.show_detections([] if found is None else found.to_list())
        self.add_frame.setEnabled(shown is not None)
        self.damage.setText(source.damage or playback.notice)
        self.damage.setVisible(bool(self.damage.text()))
        self.tracks.setChecked(playback.with_tracks)
        if not self.play.property("glyph").startswith(glyph := "pause" if playback.playing else "play"):
            set_icon(self.play, glyph)
        outcome = "detecting…" if found is None else f"{len(found)} found"
        if isinstance(source, Video):
            playhead = self._place_in(source, outcome)
        else:
            playhead = None
            self._describe_camera(outcome, searched=found is not None)
        if self.lanes.isVisible():
            counts = search.timeline.counts(self._detecting.thresholds)
            self.timeline.show_counts(counts, {} if found is None else found.counts(), playhead)

    def _place_in(self, video: Video, outcome: str) -> float:
        """Returns the share of the duration that has passed."""
        playback = self._playback
        time = float(video.times[playback.position])
        self.time.setText(f"{time_text(time)} / {time_text(video.duration)}")
        if not self.slider.isSliderDown():
            with QSignalBlocker(self.slider):
                self.slider.setValue(math.ceil(1000 * time))
        frame = playback.shown.frame.number if playback.shown else 0
        self.title.setText(f"{video.path.name}, frame {frame:,}: {outcome}")
        return time / video.duration

    def _describe_camera(self, outcome: str, *, searched: bool) -> None:
        playback = self._playback
        self.time.setText(time_text(playback.shown.frame.time) if playback.shown else "")
        state = "Recording" if playback.recording else "Live" if playback.playing else "Switched off"
        self.title.setText(f"{state}: {outcome}" if searched else state)
        advice = (
            "Pause to end the recording and save it."
            if playback.recording
            else "Pause switches the camera off."
        )
        self._advice.setText(advice if playback.playing else "Play switches the camera on.")
