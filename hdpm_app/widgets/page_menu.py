"""A menu of all that the page on show can do."""

import re

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QAbstractButton, QCheckBox, QMenu, QPushButton, QStackedWidget, QToolButton

from hdpm_app.widgets.controls import menu_text
from hdpm_app.widgets.survey import in_tab_order, keys_of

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
        and not any(isinstance(each, QToolButton) for each in command.associatedObjects())
    )
