"""Small builders for labels, buttons and layouts. Text given to them is never read as markup."""

import html
from collections.abc import Callable, Sequence

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QAction, QKeySequence, QPainter, QPaintEvent
from PySide6.QtWidgets import (
    QBoxLayout,
    QComboBox,
    QFrame,
    QHBoxLayout,
    QLabel,
    QLayout,
    QMenu,
    QProgressBar,
    QPushButton,
    QSizePolicy,
    QSplitter,
    QStyledItemDelegate,
    QToolButton,
    QVBoxLayout,
    QWidget,
)

from hdpm_app.widgets.theme import icon, set_icon

STRETCH = None
PAGE_MARGIN = 12
Part = QWidget | QLayout | None


def tooltip(text: str) -> str:
    """Qt guesses whether a tooltip is markup, so plain text has to be given as escaped markup."""
    return f'<p style="white-space: pre-wrap">{html.escape(text)}</p>' if text else ""


def menu_text(text: str) -> str:
    """In menus and on buttons a single & would mark a shortcut."""
    return text.replace("&", "&&")


def label(text: str = "", role: str = "", *, wrap: bool = False) -> QLabel:
    result = QLabel(text)
    result.setTextFormat(Qt.TextFormat.PlainText)
    result.setProperty("role", role)
    result.setWordWrap(wrap)
    return result


class ElidedLabel(QLabel):
    """One line that gives way to its neighbours, and shows all of itself as a tooltip."""

    def __init__(self, text: str = "", role: str = "", *, keep_end: bool = False) -> None:
        super().__init__()
        self._elide = Qt.TextElideMode.ElideMiddle if keep_end else Qt.TextElideMode.ElideRight
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setProperty("role", role)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.setText(text)

    def setText(self, text: str) -> None:
        super().setText(" ".join(text.splitlines()))
        self.setToolTip(tooltip(text))

    def paintEvent(self, event: QPaintEvent) -> None:
        text = self.fontMetrics().elidedText(self.text(), self._elide, self.width())
        with QPainter(self) as painter:
            painter.drawText(self.rect(), self.alignment(), text)


class Glyph(QWidget):
    """An icon standing alone."""

    def __init__(self, name: str, side: int, role: str = "accent") -> None:
        super().__init__()
        self._name, self._role = name, role
        self.setFixedSize(side, side)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            icon(self._name, self._role).paint(painter, self.rect())


def button(
    text: str, glyph: str, tip: str, on_click: Callable[[], object] | None = None, *, primary: bool = False
) -> QPushButton:
    result = QPushButton(text)
    result.setProperty("role", "primary" if primary else "")
    result.setToolTip(tooltip(tip))
    result.setIconSize(QSize(18, 18))
    result.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    result.setAutoDefault(True)  # Enter presses it too
    if glyph:
        set_icon(result, glyph, "white" if primary else "muted")
    if on_click is not None:
        result.clicked.connect(lambda: on_click())
    return result


def action(
    owner: QWidget,
    text: str,
    on_trigger: Callable[[], object],
    *keys: str,
    glyph: str = "",
    tip: str = "",
    checkable: bool = False,
) -> QAction:
    """A command whose keys work for as long as `owner` is on screen."""
    result = QAction(text, owner, checkable=checkable)
    result.setShortcuts([QKeySequence(key) for key in keys])
    key = result.shortcut().toString(QKeySequence.SequenceFormat.NativeText)
    result.setToolTip((tip or text.replace("&", "")) + (f"  ({key})" if key else ""))
    result.setWhatsThis(tip)  # for screen readers, and the sheet of keys
    if glyph:
        set_icon(result, glyph)
    result.triggered.connect(lambda: on_trigger())
    owner.addAction(result)
    return result


def tool(command: QAction, *, text: bool = False) -> QToolButton:
    result = QToolButton()
    result.setDefaultAction(command)
    result.setIconSize(QSize(18, 18))
    result.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    if text:
        result.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
    return result


def menu_button(text: str, tip: str, entries: QMenu | Sequence[QAction]) -> QPushButton:
    """As quiet as a tool. In a menu, commands have their names and show their keys."""
    result = button(text, "", tip)
    result.setProperty("role", "tools")
    menu = entries if isinstance(entries, QMenu) else QMenu(result)
    menu.addActions([] if isinstance(entries, QMenu) else entries)
    menu.setToolTipsVisible(True)
    result.setMenu(menu)
    return result


def chooser(tip: str) -> QComboBox:
    result = QComboBox()
    result.setItemDelegate(QStyledItemDelegate(result))
    result.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToContents)
    result.setMaximumWidth(260)
    result.setToolTip(tooltip(tip))
    result.setAccessibleName(tip)
    return result


def progress_bar() -> QProgressBar:
    result = QProgressBar()
    result.setTextVisible(False)
    return result


def show_progress(bar: QProgressBar, done: int, total: int) -> None:
    """With no `total`, the bar only shows that work goes on."""
    bar.setRange(0, total)
    bar.setValue(done)


def row(*parts: Part, spacing: int = 8, margin: int = 0, grow: Part = None) -> QHBoxLayout:
    layout = QHBoxLayout()
    _fill(layout, parts, spacing, margin, grow)
    return layout


def column(*parts: Part, spacing: int = 8, margin: int = 0, grow: Part = None) -> QVBoxLayout:
    layout = QVBoxLayout()
    _fill(layout, parts, spacing, margin, grow)
    return layout


def _fill(layout: QBoxLayout, parts: tuple[Part, ...], spacing: int, margin: int, grow: Part) -> None:
    layout.setSpacing(spacing)
    layout.setContentsMargins(margin, margin, margin, margin)
    for part in parts:
        if part is None:
            layout.addStretch(1)
        elif isinstance(part, QWidget):
            layout.addWidget(part, int(part is grow))
        else:
            layout.addLayout(part, int(part is grow))


def holder(layout: QLayout) -> QWidget:
    result = QWidget()
    result.setLayout(layout)
    return result


def panel(*parts: Part, grow: Part = None, margin: int = 12) -> QFrame:
    result = QFrame()
    result.setProperty("role", "panel")
    result.setLayout(column(*parts, margin=margin, grow=grow))
    return result


def splitter(first: QWidget, second: QWidget, sizes: tuple[int, int]) -> QSplitter:
    """Two panes, of which the larger takes up any spare room."""
    result = QSplitter(Qt.Orientation.Horizontal)
    result.addWidget(first)
    result.addWidget(second)
    result.setHandleWidth(10)
    result.setChildrenCollapsible(False)
    result.setStretchFactor(sizes.index(max(sizes)), 1)
    result.setSizes(list(sizes))
    return result
