"""A dialog in which the user picks from boxes that the model has ranked by their look."""

from collections.abc import Sequence

from PySide6.QtCore import QSize, Qt
from PySide6.QtWidgets import QDialog, QListView, QWidget

from hdpm_app.state.pictures import Picture, Pictures
from hdpm_app.widgets.controls import ElidedLabel, button, column, label, row
from hdpm_app.widgets.grid import Thumbnail, ThumbnailGrid
from hdpm_app.widgets.painting import Badge
from hdpm_core.data.editing.proposals import takes_proposals
from hdpm_core.evaluation.look_alikes import LookAlike


class Picker(QDialog):
    """Those that the model puts in the sub-category start as picked, unless they are in test images."""

    def __init__(
        self, parent: QWidget, pictures: Pictures, found: Sequence[LookAlike], question: str, answer: str
    ) -> None:
        super().__init__(parent)
        self._found = found
        self._rows: set[int] = set()
        self.setWindowTitle("Look-alikes")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.grid = ThumbnailGrid(pictures, self._describe, QSize(116, 122))
        self.grid.setAccessibleName("Look-alikes, the most alike first")
        self.grid.setSelectionMode(QListView.SelectionMode.MultiSelection)
        self.grid.set_captions([match.image.name for match in found])
        self._count = ElidedLabel(role="muted")
        self.confirm = button(answer, "check", "", self.accept, primary=True)
        self.confirm.setDefault(True)
        none = button("Pick none", "selection-off", "", self.grid.clearSelection)
        below = row(
            self._count, none, button("Cancel", "close", "", self.reject), self.confirm, grow=self._count
        )
        self.setLayout(column(label(question, wrap=True), self.grid, below, margin=14, grow=self.grid))
        self.resize(900, 580)
        self.grid.selection_changed.connect(self._refresh)
        likely = [place for place, m in enumerate(found) if m.belongs and takes_proposals(m.image)]
        self.grid.choose_several(likely, 0)
        self._refresh()

    @property
    def picked(self) -> list[LookAlike]:
        return [self._found[place] for place in sorted(self._rows)]

    def _describe(self, place: int) -> Thumbnail:
        match, picked = self._found[place], place in self._rows
        picture = Picture(match.image.path, match.image.upright, box=match.label.box)
        return Thumbnail(picture, match.image.name, [Badge("picked", "good")] * picked)

    def _refresh(self) -> None:
        self._rows = set(self.grid.selected_rows())
        self._count.setText(f"{len(self._rows):,} of {len(self._found):,} picked. Click one to change that.")
