"""False positives or false negatives, worst first. A click opens one in the editor."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from PySide6.QtCore import QModelIndex, QSize, Qt
from PySide6.QtWidgets import QWidget

from hdpm_app.state.pictures import Picture
from hdpm_app.state.workspace import Workspace
from hdpm_app.widgets.controls import ElidedLabel, action, column, label, row, tooltip
from hdpm_app.widgets.grid import Thumbnail, ThumbnailGrid
from hdpm_app.widgets.painting import Badge
from hdpm_core.data.images import crop_frame
from hdpm_core.metrics.calibration import score_text

if TYPE_CHECKING:
    from hdpm_core.evaluation.mistakes import Mistake

_CONTEXT = 0.35  # of a box's size, shown on each side


class MistakeGrid(QWidget):
    def __init__(self, workspace: Workspace, title: str, order: str, meaning: str) -> None:
        super().__init__()
        self._workspace, self._title, self._order = workspace, title, order
        self.mistakes: Sequence[Mistake] = ()
        self._calibrated = True
        self.heading, self._remark = label(role="heading"), ElidedLabel(role="muted")
        self.heading.setToolTip(tooltip(meaning))
        self.grid = ThumbnailGrid(workspace.pictures, self.describe, QSize(112, 116))
        self.grid.setAccessibleName(title)
        self.grid.setSelectionMode(ThumbnailGrid.SelectionMode.SingleSelection)
        self.grid.clicked.connect(self._edit)
        edit = action(
            self.grid,
            "Open the mistake in the editor",
            lambda: self._edit(self.grid.currentIndex()),
            "Return",
            "Enter",
        )
        edit.setShortcutContext(Qt.ShortcutContext.WidgetShortcut)
        self.setLayout(column(row(self.heading, self._remark, grow=self._remark), self.grid, spacing=4))

    def show_mistakes(self, mistakes: "Sequence[Mistake]", calibrated: bool) -> None:
        """The view stays where it was, for someone who works through them."""
        bar = self.grid.verticalScrollBar()
        scrolled = bar.value()
        self.mistakes, self._calibrated = mistakes, calibrated
        self.grid.set_captions([each.cause for each in mistakes])
        self.grid.doItemsLayout()
        bar.setValue(scrolled)
        self.heading.setText(f"{self._title}: {len(mistakes):,}")
        self._remark.setText(f"{self._order} Click one to edit its image." if mistakes else "")

    def describe(self, place: int) -> Thumbnail:
        mistake = self.mistakes[place]
        image, box = mistake.image, mistake.box
        shown = crop_frame(box, _CONTEXT, image.width, image.height)
        badges = (
            [] if mistake.score is None else [Badge(score_text(mistake.score, self._calibrated), "muted")]
        )
        return Thumbnail(
            Picture(image.path, image.upright, box=box, margin=_CONTEXT),
            f"{image.name}: {mistake.cause}",
            badges,
            [box.moved(-shown.x0, -shown.y0)],
            round(shown.width),
        )

    def _edit(self, index: QModelIndex) -> None:
        if index.isValid():
            mistake = self.mistakes[index.row()]
            self._workspace.edit_wanted.emit(mistake.image.name, mistake.box)
