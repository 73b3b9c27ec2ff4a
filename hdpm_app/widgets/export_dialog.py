"""Asks where a model will run, which decides the kind of ONNX file to write."""

from collections import Counter
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QDialog, QFormLayout, QSpinBox, QWidget

from hdpm_app.state.folders import classes_name
from hdpm_app.state.workspace import Workspace
from hdpm_app.widgets import dialogs
from hdpm_app.widgets.controls import STRETCH, button, chooser, column, holder, label, row
from hdpm_core.export.onnx_file import SIDES

if TYPE_CHECKING:
    from hdpm_core.model.model import Model

_ANY = "The file takes images of any size, and finds any number of objects. "
_FIXED = "The file takes images of one size, such as your camera's. Stretching others to it costs accuracy. "
# For each place: whether it needs a fixed size, and what to know.
_PLACES = {
    "ONNX Runtime, on a processor": (False, _ANY + "OpenVINO and OpenCV refuse it."),
    "OpenVINO": (True, _FIXED + "It needs no conversion and no settings."),
    "OpenCV": (True, _FIXED + "It needs OpenCV 5 or later."),
    "A web browser": (False, _ANY + "It runs in onnxruntime-web, on WebAssembly."),
    "A graphics card, or anywhere else": (
        True,
        _FIXED + "It uses only operators that TensorRT 10 lists, but has not been tested there.",
    ),
}


class ExportDialog(QDialog):
    def __init__(self, parent: QWidget, workspace: Workspace) -> None:
        super().__init__(parent)
        self.setWindowTitle("Export the model")
        self._workspace = workspace
        self._model: Model | None = None
        self.place = chooser("Where the model will run")
        self.place.addItems(list(_PLACES))
        self.sides = [QSpinBox(minimum=SIDES[0], maximum=SIDES[-1], value=side) for side in (640, 480)]
        for side, name in zip(self.sides, ("Width", "Height"), strict=True):
            side.setAccessibleName(f"{name} in pixels")
            side.setToolTip(f"{name} of the images that your program will give the file")
        self._size = holder(row(self.sides[0], label("×"), self.sides[1], label("pixels"), STRETCH))
        self._fields = QFormLayout()
        self._fields.addRow("It will run in", self.place)
        self._fields.addRow("Image size", self._size)
        self.note = label(wrap=True)
        self.start = button("Export…", "export", "Choose where to write the file", self._export, primary=True)
        buttons = row(STRETCH, button("Cancel", "close", "", self.reject), self.start)
        self.setLayout(column(self._fields, self.note, STRETCH, buttons, spacing=12, margin=18))
        self.start.setDefault(True)
        self.resize(500, 220)
        self.place.currentTextChanged.connect(self._refresh)
        self._refresh()

    def ask(self, model: "Model") -> None:
        """The size that is offered is the commonest in the open dataset."""
        self._model, dataset = model, self._workspace.dataset
        sizes = Counter((image.width, image.height) for image in (dataset.images if dataset else ()))
        for size, _ in sizes.most_common(1):
            for side, pixels in zip(self.sides, size, strict=True):
                side.setValue(pixels)
        self.open()

    def _refresh(self) -> None:
        fixed, note = _PLACES[self.place.currentText()]
        self._fields.setRowVisible(self._size, fixed)
        self.note.setText(note)

    def _export(self) -> None:
        assert self._model is not None
        width, height = (side.value() for side in self.sides)
        size = (width, height) if _PLACES[self.place.currentText()][0] else None
        name = classes_name(self._model.class_names) + (f"-{width}x{height}" if size else "")
        if path := dialogs.ask_where_to_save(self, "Export the model", f"{name}.onnx"):
            self.accept()
            self._workspace.export_onnx(self._model, path, size)
