"""Chooses the classes of one run."""

from collections.abc import Collection

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QLineEdit, QListWidget, QListWidgetItem, QWidget

from hdpm_app.widgets.controls import STRETCH, button, column, label, row
from hdpm_core.base.wording import count

_PURPOSE = "The classes make one model. A class with too few boxes is named and left out."
_NAME = Qt.ItemDataRole.UserRole


class ClassDialog(QDialog):
    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("Classes to train")
        self.filter = QLineEdit(placeholderText="Find a class", clearButtonEnabled=True)
        self.filter.setToolTip("List only the classes whose names hold this text")
        self.filter.setAccessibleName("Find a class")
        self.list = QListWidget()
        self.list.setAccessibleName("Classes to train")
        self.list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.all = button("All", "check-all", "Tick every class in the list", lambda: self._tick(True))
        self.none = button("None", "minus", "Untick every class in the list", lambda: self._tick(False))
        self.keep = button("OK", "check", "Use these classes for the next run", self.accept, primary=True)
        cancel = button("Cancel", "close", "Leave the choice as it was", self.reject)
        self._total = label(role="muted")
        self.setLayout(
            column(
                label(_PURPOSE, "muted", wrap=True),
                row(self.filter, self.all, self.none),
                self.list,
                row(self._total, STRETCH, cancel, self.keep),
                spacing=12,
                margin=18,
            )
        )
        self.keep.setDefault(True)
        self.resize(460, 480)
        self.filter.textChanged.connect(self._narrow)
        self.list.itemChanged.connect(self._count)

    def ask(self, boxes: dict[str, int], ticked: Collection[str]) -> None:
        self.list.clear()
        self.filter.clear()
        for name, number in boxes.items():
            item = QListWidgetItem(f"{name}  ({count(number, 'box', 'boxes')})")
            item.setData(_NAME, name)
            item.setCheckState(_state(name in ticked))
            self.list.addItem(item)
        self._count()
        self.list.setCurrentRow(0)
        self.list.setFocus()
        self.open()

    def ticked(self) -> tuple[str, ...]:
        return tuple(item.data(_NAME) for item in self._items() if item.checkState() == _state(True))

    def _items(self) -> list[QListWidgetItem]:
        return [self.list.item(place) for place in range(self.list.count())]

    def _tick(self, ticked: bool) -> None:
        for item in self._items():
            if not item.isHidden():
                item.setCheckState(_state(ticked))

    def _narrow(self, text: str) -> None:
        for item in self._items():
            item.setHidden(text.strip().casefold() not in item.data(_NAME).casefold())

    def _count(self) -> None:
        ticked = len(self.ticked())
        self._total.setText(f"{ticked:,} of {self.list.count():,} ticked")
        self.keep.setEnabled(ticked > 0)


def _state(ticked: bool) -> Qt.CheckState:
    return Qt.CheckState.Checked if ticked else Qt.CheckState.Unchecked
