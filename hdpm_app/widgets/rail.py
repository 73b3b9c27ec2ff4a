"""The column of pages at the window's edge."""

from functools import partial

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QActionGroup
from PySide6.QtWidgets import QFrame, QToolButton

from hdpm_app.state.workspace import Page, Workspace
from hdpm_app.widgets.controls import STRETCH, action, column, tool
from hdpm_app.widgets.theme import Theme, is_dark, set_icon

_PAGES = {
    Page.WELCOME: ("home-outline", "Open something, or try the demo"),
    Page.DATASET: ("image-multiple-outline", "Browse the images and edit their boxes"),
    Page.TRAIN: ("file-tree-outline", "Grow the tree of sub-categories"),
    Page.REVIEW: ("clipboard-check-outline", "Check the labels that may be wrong or missing"),
    Page.DETECT: ("image-search-outline", "Run the detector on any images"),
    Page.EVALUATE: ("chart-line", "Measure the detector and see its mistakes"),
    Page.RUNS: ("format-list-numbered", "Name and compare your runs, and choose the one to use"),
}


class Rail(QFrame):
    def __init__(self, workspace: Workspace, theme: Theme) -> None:
        super().__init__()
        self.setObjectName("rail")
        group = QActionGroup(self)
        self.buttons: dict[Page, QToolButton] = {}
        for page, (glyph, tip) in _PAGES.items():
            open_page, key = partial(workspace.go_to, page), f"Ctrl+{page + 1}"
            go = action(self, page.name.title(), open_page, key, glyph=glyph, tip=tip, checkable=True)
            self.buttons[page] = _large(tool(group.addAction(go)))
        self.page_actions = group.actions()
        self.theme_button = _large(
            tool(
                action(
                    self,
                    "Theme",
                    lambda: theme.choose("light" if is_dark() else "dark"),
                    glyph="theme-light-dark",
                    tip="Switch between light and dark",
                )
            )
        )
        self.setLayout(column(*self.buttons.values(), STRETCH, self.theme_button, margin=6, spacing=4))

    def mark(self, current: Page) -> None:
        self.page_actions[current].setChecked(True)
        for page, (glyph, _) in _PAGES.items():
            set_icon(self.page_actions[page], glyph, "accent" if page == current else "muted")


def _large(button: QToolButton) -> QToolButton:
    button.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextUnderIcon)
    button.setIconSize(QSize(24, 24))
    button.setFixedWidth(72)
    return button
