"""The list of a folder's videos, each with the most that one of its frames holds."""

from pathlib import Path

from PySide6.QtWidgets import QWidget

from hdpm_app.state.detecting import Detecting
from hdpm_app.widgets.controls import STRETCH, chooser, label, row
from hdpm_core.base.wording import count
from hdpm_core.data.video import Video


class VideoChooser(QWidget):
    def __init__(self, detecting: Detecting) -> None:
        super().__init__()
        self._detecting, self._playback = detecting, detecting.playback
        self._listed: object = None  # what the entries were made from
        self.summary = label(role="muted")
        self.choices = chooser("Which of the videos to show")
        self.choices.setMaximumWidth(520)
        self.choices.activated.connect(lambda place: self._playback.choose(self.choices.itemData(place)))
        self.setLayout(row(self.choices, self.summary, STRETCH))
        for signal in (detecting.changed, self._playback.changed):
            signal.connect(self._refresh)
        self.hide()

    def _refresh(self) -> None:
        playback, photos = self._playback, len(self._detecting.photos)
        files, searches = playback.files, playback.searches
        self.setVisible(searches is not None and len(files) + bool(photos) > 1)
        if searches is None:
            return
        done = len(searches.finished) + len(searches.failures)
        if (listed := (searches, files, done, playback.thresholds, photos)) != self._listed:
            self._listed = listed
            entries = [(f"{file.name}: {self._outcome(file)}", file) for file in files]
            self.choices.clear()
            for text, file in [*entries, *[(count(photos, "image"), None)] * bool(photos)]:
                self.choices.addItem(text, file)
            failed = f", {len(searches.failures):,} failed" * bool(searches.failures)
            self.summary.setText(
                f"{len(searches.finished):,} of {count(len(files), 'video')} searched{failed}"
            )
        shown = playback.source.path if isinstance(playback.source, Video) else None
        self.choices.setCurrentIndex(files.index(shown) if shown in files else len(files))

    def _outcome(self, file: Path) -> str:
        searches = self._playback.searches
        assert searches is not None
        if file in searches.failures:
            return "failed"
        if (search := searches.finished.get(file)) is None:
            return "waiting"
        counts = search.timeline.counts(self._playback.thresholds)
        found = ", ".join(f"{most} {name}" for name, series in counts.items() if (most := series.max()) > 0)
        return f"up to {found}" if found else "nothing found"
