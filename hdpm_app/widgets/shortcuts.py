"""The Page menu and the sheet of keys. Both are read from the pages' widgets, so neither can fall behind."""

import re
from collections.abc import Iterator

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import (
    QAbstractButton,
    QCheckBox,
    QDialog,
    QDialogButtonBox,
    QMenu,
    QPushButton,
    QStackedWidget,
    QTabWidget,
    QToolButton,
    QTreeWidget,
    QTreeWidgetItem,
    QWidget,
)

from hdpm_app.widgets.controls import column, menu_text, tooltip

_KEY_HINT = re.compile(r"  \[(\w+)\]$")  # as in "Keep  [K]"


class PageMenu(QMenu):
    """Its entries are stand-ins: a page's own action in the menu bar would take its key on every page."""

    def __init__(self, pages: QStackedWidget) -> None:
        super().__init__("&Page", pages.window())
        self._pages = pages
        self.setToolTipsVisible(True)
        self.aboutToShow.connect(self._fill)

    def _fill(self) -> None:
        self.clear()
        shown = [widget for widget in in_tab_order(self._pages) if widget.isVisible()]
        for widget in shown:
            if isinstance(widget, QToolButton) and widget.defaultAction() is not None:
                self._add_command(widget.defaultAction())
            elif (
                isinstance(widget, QPushButton | QCheckBox) and widget.focusPolicy() != Qt.FocusPolicy.NoFocus
            ):
                self._add_button(widget)
        self.addSeparator()
        for command in (command for widget in shown for command in widget.actions()):
            listed = {entry.text().partition("\t")[2] for entry in self.actions()}
            if _has_only_a_key(command) and keys_of(command)[0] not in listed:
                self._add_command(command)

    def _add_command(self, command: QAction) -> None:
        entry = self._stand_in(command, "\t".join([command.text(), *keys_of(command)[:1]]))
        entry.triggered.connect(command.trigger)

    def _add_button(self, button: QAbstractButton) -> None:
        entry = self._stand_in(
            button, _KEY_HINT.sub(r"\t\1", button.text() or menu_text(button.accessibleName()))
        )
        if isinstance(button, QPushButton) and button.menu() is not None:
            entry.setText(f"{entry.text()}…")
            entry.triggered.connect(button.showMenu, Qt.ConnectionType.QueuedConnection)  # after this closes
        else:
            entry.triggered.connect(button.click)

    def _stand_in(self, source: QAction | QAbstractButton, text: str) -> QAction:
        entry = self.addAction(text)
        entry.setToolTip(source.toolTip())
        entry.setEnabled(source.isEnabled())
        entry.setCheckable(source.isCheckable())
        entry.setChecked(source.isChecked())
        return entry


def _has_only_a_key(command: QAction) -> bool:
    """Without those, such as Enter, that act on whichever list has the keyboard."""
    return (
        bool(command.shortcuts())
        and command.shortcutContext() == Qt.ShortcutContext.WindowShortcut
        and not any(isinstance(owner, QToolButton) for owner in command.associatedObjects())
    )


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
        self.resize(1040, 620)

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
        item = QTreeWidgetItem(table, list(texts))
        item.setFont(0, bold)
        item.setToolTip(1, tooltip(texts[1]))
    table.setColumnWidth(0, 190)
    return table


def in_tab_order(container: QWidget) -> Iterator[QWidget]:
    """The container and all within it, whether shown or not. Its dialogs and menus are left out."""
    widget: QWidget | None = container
    while widget is not None:
        if container.isAncestorOf(widget):
            yield widget
        if (widget := widget.nextInFocusChain()) is container:
            return


def keys_of(command: QAction) -> list[str]:
    return [keys.toString(QKeySequence.SequenceFormat.NativeText) for keys in command.shortcuts()]


def keys_within(container: QWidget) -> list[tuple[str, str]]:
    """Each key with its meaning. A widget that reads key presses itself lists them in its `KEYS`."""
    found = []
    for widget in in_tab_order(container):
        found += [(", ".join(keys_of(c)), _meaning(c)) for c in widget.actions() if keys_of(c)]
        found += getattr(widget, "KEYS", ())
    return list(dict.fromkeys(found))


def _meaning(command: QAction) -> str:
    name, tip = command.iconText(), command.whatsThis()
    return f"{name}: {tip}" if tip and not tip.startswith(name) else tip or name
