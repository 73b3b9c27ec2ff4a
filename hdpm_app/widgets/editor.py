"""The box editor: a canvas with its tools and keys."""

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QCheckBox, QWidget

from hdpm_app.state.editing import NUDGE
from hdpm_app.state.geometry import WHOLE, dragged
from hdpm_app.state.workspace import Workspace
from hdpm_app.widgets import dialogs
from hdpm_app.widgets.canvas import BoxCanvas
from hdpm_app.widgets.controls import ElidedLabel, action, column, menu_text, row, tool
from hdpm_core.data.boxes import Box
from hdpm_core.data.dataset import Label

_COPY_OFFSET = 10


class BoxEditor(QWidget):
    stepped = Signal(int)  # the user asks for the previous item (-1) or the next (1)

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace, self._editing = workspace, workspace.editing
        self.canvas = BoxCanvas(workspace.pictures)
        self.title = ElidedLabel(role="heading")
        self._hint = ElidedLabel(role="muted")

        previous = action(self, "Previous", lambda: self.stepped.emit(-1), "A", glyph="chevron-left")
        following = action(self, "Next", lambda: self.stepped.emit(1), "D", glyph="chevron-right")
        fit = action(self, "Fit the image", self.canvas.fit, "Ctrl+F", glyph="fit-to-screen-outline")
        self._draw = action(self, "New box", self._toggle_drawing, "W", glyph="vector-square-plus")
        self._draw.setCheckable(True)
        self._difficult = action(
            self,
            "Difficult",
            self._toggle_difficult,
            "X",
            glyph="eye-off-outline",
            tip="Mark the box difficult: it stays, but is neither trained on nor scored",
        )
        self._difficult.setCheckable(True)
        delete = action(self, "Delete", self._delete, "Del", "Backspace", glyph="trash-can-outline")
        relabel = action(self, "Change the class", self._relabel, "Ctrl+E", glyph="tag-outline")
        duplicate = action(self, "Duplicate", self._duplicate, "Ctrl+D", glyph="content-copy")
        self._need_a_box = (self._difficult, delete, relabel, duplicate)
        self.complete = QCheckBox()
        self.complete.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.complete.setToolTip("Training may then take the rest of this image as background.  (C)")
        self.complete.clicked.connect(self._toggle_complete)
        self._mark_complete = action(self, "Complete", self._toggle_complete, "C")

        tools = row(
            tool(previous),
            tool(following),
            self.title,
            *(tool(each, text=True) for each in (self._draw, delete, self._difficult)),
            *map(tool, (relabel, duplicate, fit)),
            spacing=2,
            grow=self.title,
        )
        self.setLayout(column(tools, self.canvas, self.complete, self._hint, spacing=6, grow=self.canvas))

        self.canvas.selection_changed.connect(self._refresh)
        self.canvas.drawing_changed.connect(self._refresh)
        self.canvas.box_drawn.connect(self._add)
        self.canvas.box_dragged.connect(self._move)
        self.canvas.box_nudged.connect(self._nudge)
        workspace.pictures.arrived.connect(self._refresh)
        workspace.class_changed.connect(self._reload)
        self._editing.opened.connect(self.clear)
        self._editing.changed.connect(self._reload)
        self._refresh()

    @property
    def image_name(self) -> str | None:
        return self.canvas.record.name if self.canvas.record else None

    def show_image(self, name: str | None) -> None:
        dataset = self._editing.dataset
        self.canvas.class_name = self._workspace.class_name
        self.canvas.show_record(dataset.image(name) if dataset and name is not None else None)

    def clear(self) -> None:
        self.show_image(None)

    def showEvent(self, event: QShowEvent) -> None:
        self.canvas.setFocus(Qt.FocusReason.OtherFocusReason)

    def _reload(self) -> None:
        self.show_image(self.image_name)

    def _refresh(self) -> None:
        canvas = self.canvas
        selected = canvas.selected if canvas.ready else None
        self.title.setText(canvas.record.path.name if canvas.record else "")
        for each in self._need_a_box:
            each.setEnabled(selected is not None)
        self._difficult.setChecked(selected is not None and selected.difficult)
        self._draw.setEnabled(canvas.ready)
        self._draw.setChecked(canvas.drawing)
        self._offer_complete()
        if canvas.drawing:
            self._hint.setText("Drag from one corner of the object to the opposite one. Esc cancels.")
        elif selected is not None:
            size = f"{selected.box.width:.0f} × {selected.box.height:.0f} px"
            self._hint.setText(f"{size}. Drag the box or its edges; arrows nudge it, Tab goes to the next.")
        else:
            self._hint.setText("Click a box to change it, or press W to draw one. Scroll to zoom.")

    def _offer_complete(self) -> None:
        """Only where the files do not already say that the class is fully labelled."""
        record, name = self.canvas.record, self._workspace.class_name
        matters = bool(record and name and (not record.labelled or name in record.started_classes))
        self.complete.setVisible(matters)
        self._mark_complete.setEnabled(matters)
        self.complete.setText(menu_text(f"Every “{name[:30]}” in this image has its box"))
        self.complete.setChecked(record is not None and record.is_complete_for(name))

    def _toggle_complete(self) -> None:
        if record := self.canvas.record:
            name = self._workspace.class_name
            self._editing.set_complete(record.name, name, not record.is_complete_for(name))
        self._refresh()

    def _target(self) -> tuple[str, Label] | None:
        name, label = self.image_name, self.canvas.selected
        return None if name is None or label is None else (name, label)

    def _toggle_drawing(self) -> None:
        self.canvas.set_drawing(not self.canvas.drawing)
        self.canvas.setFocus()

    def _add(self, image: str, box: Box) -> None:
        class_name = self._workspace.class_name or dialogs.ask_class(self, [], "")
        if class_name:
            self._select(image, self._editing.add(image, class_name, box))

    def _select(self, image: str, key: str | None) -> None:
        if image == self.image_name:
            self.canvas.select(key)

    def _move(self, image: str, key: str, box: Box) -> None:
        self._editing.change(image, key, "drag", box=box)

    def _nudge(self, image: str, key: str, box: Box) -> None:
        self._editing.change(image, key, NUDGE, box=box)

    def _delete(self) -> None:
        if target := self._target():
            self._editing.delete(target[0], target[1].key)

    def _toggle_difficult(self) -> None:
        if target := self._target():
            self._editing.change(
                target[0], target[1].key, "difficult mark", difficult=not target[1].difficult
            )
        self._refresh()

    def _relabel(self) -> None:
        if (target := self._target()) is None:
            return
        if name := dialogs.ask_class(self, list(self._workspace.class_counts()), target[1].class_name):
            self._editing.change(target[0], target[1].key, "change of class", class_name=name)

    def _duplicate(self) -> None:
        if (label := self.canvas.selected) and (record := self.canvas.record):
            box = dragged(label.box, WHOLE, _COPY_OFFSET, _COPY_OFFSET, record)
            self._select(
                record.name, self._editing.add(record.name, label.class_name, box, difficult=label.difficult)
            )
