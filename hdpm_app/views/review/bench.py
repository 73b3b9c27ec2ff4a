"""One item in the editor, with its explanation and the verdicts."""

from PySide6.QtWidgets import QWidget

from hdpm_app.state.review_items import Item
from hdpm_app.state.workspace import Workspace
from hdpm_app.views.review.explanation import Explanation
from hdpm_app.views.review.tiles import extent
from hdpm_app.views.review.verdicts import VerdictBar
from hdpm_app.widgets.controls import column, panel
from hdpm_app.widgets.editor import BoxEditor
from hdpm_core.data.dataset import ImageRecord


class Bench(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._item: Item | None = None
        self.editor = BoxEditor(workspace, verdict_keys=False)
        self.editor.canvas.selection_changed.connect(self._light)
        self.editor.canvas.drawing_changed.connect(self._light)
        self.explanation = Explanation(workspace.pictures)
        self.verdicts = VerdictBar()
        picture = panel(self.editor, margin=8)
        below = panel(self.explanation, self.verdicts, margin=10)
        self.setLayout(column(picture, below, spacing=10, grow=picture))

    @property
    def item_is_selected(self) -> bool:
        """False while the user has turned to another box of the image, such as the proposed correction."""
        canvas, key = self.editor.canvas, self._item.case.label_key if self._item else None
        return canvas.selected is None or canvas.selected.key in ([key] if key else canvas.proposals)

    def show_item(self, item: Item, record: ImageRecord) -> None:
        """The view and the selection are the user's for as long as the item stays the same."""
        editor, canvas = self.editor, self.editor.canvas
        label, proposal = item.label_in(record), item.proposal_in(record)
        proposals = [proposal] if proposal else []
        if item is not self._item or editor.image_name != record.name:
            self._item = item
            editor.show_image(record.name, proposals)
            canvas.set_drawing(False)
            self.select_item(record)
            canvas.zoom_to(extent(item))
        elif proposals != list(canvas.proposals.values()):
            editor.propose(proposals)
        has_left = not item.is_open and (label is None or label.box != item.case.box)
        canvas.former_box = item.case.box if has_left else None
        canvas.remarks = {label.key: "delete?"} if label and item.is_open and item.proposes_deleting else {}
        self._light()
        self.explanation.explain(item, record)

    def select_item(self, record: ImageRecord) -> None:
        """Its label, or else the box proposed for it."""
        canvas, label = self.editor.canvas, self._item and self._item.label_in(record)
        canvas.select(label.key if label else next(iter(canvas.proposals), None))

    def clear(self) -> None:
        self._item = None
        self.editor.clear()

    def _light(self) -> None:
        """An item has to stand out in a crowd, until the user turns to the rest of the image."""
        canvas, item = self.editor.canvas, self._item
        attended = canvas.selected is not None and self.item_is_selected and not canvas.drawing
        canvas.spotlight = extent(item) if item and item.is_open and attended else None
        canvas.update()
