"""The classes in their fixed order: each one's number, colour and boxes, and the changes to a whole class."""

from PySide6.QtCore import QPoint, QRectF, QSize, Qt
from PySide6.QtGui import QColor, QPainter, QPen
from PySide6.QtWidgets import (
    QListWidget,
    QListWidgetItem,
    QMenu,
    QStyledItemDelegate,
    QStyleOptionViewItem,
    QWidget,
)

from hdpm_app.state.workspace import Workspace
from hdpm_app.widgets import dialogs, painting
from hdpm_app.widgets.controls import STRETCH, action, column, label, menu_button, row, tool, tooltip
from hdpm_app.widgets.grid import Index
from hdpm_app.widgets.theme import colour, font
from hdpm_core.base.wording import count
from hdpm_core.data.editing.class_changes import completing

_ROW_HEIGHT = 22
MERGE, DELETE, MARK = "Merge", "Delete", "Mark them"


class ClassPanel(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace, self._editing = workspace, workspace.editing
        self.bars = ClassBars(workspace)
        tip = "Start a new class, or several from a list"
        self.new = tool(action(self, "Add", self._start, "Ctrl+N", glyph="plus", tip=tip), text=True)
        tip = "Rename the current class. The name of another class merges the two"
        rename = action(
            self, "Rename or merge the class…", self._rename, "F2", glyph="pencil-outline", tip=tip
        )
        tip = "Delete the current class with all its boxes"
        delete = action(self, "Delete the class…", self._delete, glyph="tag-remove-outline", tip=tip)
        tip = "For a class that you started late: say that the images finished before lack none of its boxes"
        late = action(self, "Mark finished images complete…", self._complete, glyph="check-all", tip=tip)
        self.rename, self.delete, self.catch_up = rename, delete, late
        self._menu = QMenu(self)
        self._menu.addActions([rename, delete, late])
        tools = self.new, menu_button("Edit", "Change the current class", self._menu)
        self.setLayout(
            column(row(label("Classes", "heading"), STRETCH, *tools, spacing=0), self.bars, spacing=2)
        )

        self.bars.itemClicked.connect(lambda item: self.choose(item.text()))
        self.bars.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        self.bars.customContextMenuRequested.connect(self._show_menu)
        for signal in (workspace.class_changed, workspace.editing.changed):
            signal.connect(self._refresh)

    def choose(self, name: str) -> None:
        self._workspace.choose_class(name)
        if self._workspace.class_name != name:
            self._is_locked()

    def _is_locked(self) -> bool:
        if training := self._workspace.training.live is not None:
            self._workspace.told.emit("The class can be changed once training has ended.")
        return training

    def _start(self) -> None:
        if not self._is_locked():
            self._workspace.add_classes(dialogs.ask_new_classes(self, self._workspace.classes.names))

    def _rename(self) -> None:
        old, names = self._workspace.class_name, self._workspace.classes.names
        if self._is_locked() or not (new := dialogs.ask_new_name(self, names, old)):
            return
        merge = new != old and new in names
        details = (
            f"Its boxes become “{new}”. An image stays complete only if it was complete for both classes. "
            "You can undo this."
        )
        if not merge or dialogs.ask_which(self, f"Merge “{old}” into “{new}”?", details, MERGE):
            self._editing.rename_class(old, new, merge=merge)

    def _delete(self) -> None:
        name = self._workspace.class_name
        boxes = self.bars.counts.get(name, 0)
        question = f"Delete “{name}” and its {count(boxes, 'box', 'boxes')}?"
        details = "Those objects become background for the other classes. You can undo this."
        if not self._is_locked() and (not boxes or dialogs.ask_which(self, question, details, DELETE)):
            self._editing.delete_class(name)

    def _complete(self) -> None:
        name, dataset = self._workspace.class_name, self._workspace.dataset
        names = self._workspace.classes.names
        wanted = completing(dataset, name, set(names[: names.index(name)])) if dataset else {}
        if not wanted:
            self._workspace.told.emit(f"Each image that you have finished is complete for “{name}” already.")
            return
        question = f"You finished {count(len(wanted), 'image')} before you started “{name}”."
        details = "Mark them complete for it only if each such object in them has its box, or there is none."
        if dialogs.ask_which(self, question, details, MARK):
            self._editing.apply("complete mark", wanted)

    def _show_menu(self, at: QPoint) -> None:
        if item := self.bars.itemAt(at):
            self.choose(name := item.text())
            if name == self._workspace.class_name:
                self._menu.popup(self.bars.viewport().mapToGlobal(at))

    def _refresh(self) -> None:
        workspace = self._workspace
        name, names, counts = workspace.class_name, workspace.classes.names, workspace.class_counts()
        self.bars.show_counts({listed: counts.get(listed, 0) for listed in names}, name)
        for control in (self.rename, self.delete):
            control.setEnabled(name in names)
        started = bool(workspace.dataset and name in workspace.dataset.images[0].started_classes)
        self.catch_up.setEnabled(started and name in names)


class ClassBars(QListWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.colour_of = workspace.class_colour
        self.counts: dict[str, int] = {}
        self.current = ""
        self.setItemDelegate(_BarPainter(self))
        self.setUniformItemSizes(True)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)  # the number keys and the toolbar serve the keyboard

    def show_counts(self, counts: dict[str, int], current: str) -> None:
        if list(counts) != list(self.counts):
            self.clear()
            for number, name in enumerate(counts, start=1):
                QListWidgetItem(name, self).setToolTip(tooltip(f"{name}  (type {number})"))
        if current != self.current and current in counts:
            self.scrollToItem(self.item(list(counts).index(current)))
        self.counts, self.current = counts, current
        self.updateGeometry()
        self.viewport().update()

    def sizeHint(self) -> QSize:
        return QSize(100, _ROW_HEIGHT * len(self.counts) + 4)

    def minimumSizeHint(self) -> QSize:
        return self.sizeHint().boundedTo(QSize(100, 3 * _ROW_HEIGHT + 4))


class _BarPainter(QStyledItemDelegate):
    def __init__(self, bars: ClassBars) -> None:
        super().__init__(bars)
        self._bars = bars

    def sizeHint(self, option: QStyleOptionViewItem, index: Index) -> QSize:
        return QSize(100, _ROW_HEIGHT)

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        name, counts = index.data(), self._bars.counts
        current, area, ink = name == self._bars.current, QRectF(option.rect), self._bars.colour_of(name)
        painter.save()
        painter.setRenderHints(painting.SMOOTH)
        if current:
            painting.draw_rounded(painter, area, 5, colour("tint"))
        painting.draw_key(painter, QRectF(area.left() + 3, area.top() + 3, 22, 16), str(index.row() + 1), ink)
        names = QRectF(area.left() + 31, area.top(), 0.5 * area.width(), area.height())
        painting.draw_text(painter, names, name, font(12, bold=current))
        painting.draw_text(
            painter, area.adjusted(0, 0, -5, 0), f"{counts[name]:,}", font(11), "muted", painting.RIGHT
        )
        length = (area.right() - names.right() - 42) * counts[name] / max(1, *counts.values())
        bar = QRectF(names.right() + 3, area.center().y() - 4, max(length, 2), 8)
        painting.draw_rounded(painter, bar, 2, QColor(ink), QPen(QColor(0, 0, 0, 70), 1))
        painter.restore()
