"""The sheet of keyboard shortcuts."""

from PySide6.QtWidgets import QDialog, QDialogButtonBox, QTabWidget, QTreeWidget, QTreeWidgetItem, QWidget

from hdpm_app.widgets.controls import column


class KeySheet(QDialog):
    """A tab for each place. It may stay open beside the window."""

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("Keyboard shortcuts")
        self.tabs = QTabWidget(documentMode=True)
        self.tabs.tabBar().setAccessibleName("Where the keys work")
        self.tabs.tabBar().setDrawBase(False)
        close = QDialogButtonBox(QDialogButtonBox.StandardButton.Close, self)
        close.rejected.connect(self.reject)
        self.setLayout(column(self.tabs, close, margin=12))
        self.resize(760, 620)

    def show_keys(self, keys_by_place: dict[str, list[tuple[str, str]]], current: str) -> None:
        while (old := self.tabs.widget(0)) is not None:
            self.tabs.removeTab(0)
            old.deleteLater()
        for place, keys in keys_by_place.items():
            if keys:
                index = self.tabs.addTab(_table(place, keys), place)
                if place == current:
                    self.tabs.setCurrentIndex(index)
        self.show()
        self.raise_()
        self.activateWindow()


def _table(place: str, keys: list[tuple[str, str]]) -> QTreeWidget:
    table = QTreeWidget()
    table.setRootIsDecorated(False)
    table.setAccessibleName(f"Keys: {place}")
    table.setHeaderLabels(["Key", "Does"])
    bold = table.font()
    bold.setBold(True)
    for texts in keys:
        QTreeWidgetItem(table, list(texts)).setFont(0, bold)
    table.setColumnWidth(0, 190)
    return table
