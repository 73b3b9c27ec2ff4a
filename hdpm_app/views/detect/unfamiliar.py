"""The objects that the model rejected as unlike all its training boxes, and what the user says they are."""

from collections import defaultdict
from functools import partial, reduce

from PySide6.QtCore import QSize, Qt
from PySide6.QtWidgets import QDialog, QWidget

from hdpm_app.state.adding import Request
from hdpm_app.state.pictures import Picture
from hdpm_app.state.workspace import Workspace
from hdpm_app.widgets import dialogs
from hdpm_app.widgets.controls import STRETCH, action, button, column, label, row, tool
from hdpm_app.widgets.grid import Thumbnail, ThumbnailGrid
from hdpm_core.data.editing.verdicts import Labelling, Subject, Verdict
from hdpm_core.model.inference import Photo

_ABOUT = (
    "The model left these out, since they look like none of its training boxes. Select some and say what "
    "they are. Their photos then join the dataset, and the next training learns from them."
)


class UnfamiliarDialog(QDialog):
    def __init__(self, parent: QWidget, workspace: Workspace) -> None:
        super().__init__(parent)
        self._workspace, rejected = workspace, workspace.detecting.unfamiliar
        self._left = [(photo, each) for photo, detections in rejected.items() for each in detections]
        self.setWindowTitle("Unfamiliar objects")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.grid = ThumbnailGrid(workspace.pictures, self._describe, QSize(116, 122), grows=True)
        self.grid.setAccessibleName("Unfamiliar objects")
        self._answers = [
            action(self, text, answer, key, glyph=glyph, tip=tip)
            for text, answer, key, glyph, tip in (
                ("Not my objects (N)", self._dismiss, "N", "close", "Teach the model to ignore them"),
                ("A rare look (Y)", self._accept, "Y", "check", "Label them as the model guessed"),
                ("Another class… (C)", self._rename, "C", "tag-plus-outline", "Label them as you say"),
            )
        ]
        below = row(
            *(tool(e, text=True) for e in self._answers), STRETCH, button("Close", "", "", self.reject)
        )
        about = _ABOUT if workspace.dataset else f"{_ABOUT} Open a dataset first."
        self.setLayout(column(label(about, wrap=True), self.grid, below, margin=14, grow=self.grid))
        self.resize(900, 580)
        for answer in self._answers:
            answer.setEnabled(workspace.dataset is not None)
        self._list(0)

    def _list(self, place: int) -> None:
        self.grid.relist([f"{detection.class_name}?" for _, detection in self._left])
        self.grid.choose(min(place, len(self._left) - 1))

    def _describe(self, place: int) -> Thumbnail:
        photo, detection = self._left[place]
        return Thumbnail(Picture(photo.path, photo.upright, box=detection.box), photo.path.name)

    def _dismiss(self) -> None:
        self._answer(Verdict.DISMISS)

    def _accept(self) -> None:
        self._answer(Verdict.ACCEPT)

    def _rename(self) -> None:
        if name := dialogs.ask_class(self, ["", *self._workspace.class_counts()], ""):
            self._answer(Verdict.ACCEPT, name)

    def _answer(self, verdict: Verdict, name: str | None = None) -> None:
        detecting, rows, subjects = (
            self._workspace.detecting,
            set(self.grid.selected_rows()),
            defaultdict(list),
        )
        if not rows:
            return
        for photo, detection in (self._left[place] for place in sorted(rows)):
            subjects[photo].append(Subject("", None, name or detection.class_name, detection.box))
            detecting.settle_unfamiliar(photo, detection)
        self._left = [each for place, each in enumerate(self._left) if place not in rows]
        open_photos = {photo for photo, _ in self._left} | set(filter(detecting.shown, subjects))

        def answered(photo: Photo, labelling: Labelling) -> Labelling:
            """A photo in which nothing else was found is finished, or it would give no negatives."""
            for subject in subjects[photo]:
                labelling = labelling.judged(verdict, subject)
            finished = () if photo in open_photos else detecting.thresholds
            return reduce(Labelling.completing, finished, labelling)

        proposals = {photo.path: detecting.shown(photo) for photo in subjects}
        edits = {photo.path: partial(answered, photo) for photo in subjects}
        self._workspace.adding.add(Request(list(proposals), proposals, lambda: None, edits))
        if self._left:
            self._list(min(rows))
        else:
            self.accept()
