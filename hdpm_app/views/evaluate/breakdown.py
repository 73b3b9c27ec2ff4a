"""Bars that open their examples: the lost AP by cause, and recall by size and by sub-category."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from PySide6.QtCore import QLineF, QRectF, QSignalBlocker, QSize, Qt, Signal
from PySide6.QtGui import QPainter, QPen
from PySide6.QtWidgets import (
    QListWidget,
    QListWidgetItem,
    QStyle,
    QStyledItemDelegate,
    QStyleOptionViewItem,
    QWidget,
)

from hdpm_app.views.evaluate.snapshot import Selection, Snapshot
from hdpm_app.widgets import painting
from hdpm_app.widgets.controls import column, label, tooltip
from hdpm_app.widgets.grid import Index
from hdpm_app.widgets.theme import colour, font
from hdpm_core.evaluation.diagnosis import Examples
from hdpm_core.evaluation.outcomes import Cause
from hdpm_core.evaluation.recall_groups import RecallGroup, by_size, by_sub_category

_CAUSES = {
    Cause.WRONG_CLASS: "A detection lies on an object of another class.",
    Cause.LOOSE_BOX: "A detection touches an object of its class, at an IoU under 0.5.",
    Cause.DUPLICATE: "A second detection of an object that is found already.",
    Cause.BACKGROUND: "A false positive where there is no label. It may be an unlabelled object.",
    Cause.MISSED: "An object with no detection on it above the threshold.",
}


class Bar(NamedTuple):
    share: float
    figure: str
    selection: Selection
    title: str
    tip: str
    interval: tuple[float, float] | None = None


def examples_of(class_name: str | None, cause: Cause) -> Selection:
    title = cause.words.capitalize() + ("" if class_name is None else f": {class_name}")
    return Selection(title, lambda snapshot: snapshot.diagnosis.caused_by(class_name, cause))


class _Bars(QWidget):
    picked = Signal(object)  # a `Selection`

    def __init__(self, name: str) -> None:
        super().__init__()
        self.bars: Sequence[Bar] = ()
        self.remark, self.list = label(role="muted", wrap=True), QListWidget()
        self.list.setAccessibleName(name)
        self.list.setItemDelegate(_BarPainter(self))
        for signal in (self.list.clicked, self.list.activated):
            signal.connect(lambda index: self.picked.emit(self.bars[index.row()].selection))
        self.setLayout(column(self.remark, self.list, spacing=4, grow=self.list))

    def _show(self, remark: str, bars: Sequence[Bar]) -> None:
        self.remark.setText(remark)
        self.bars, current = bars, self.list.currentRow()
        with QSignalBlocker(self.list):
            self.list.clear()
            for bar in bars:
                QListWidgetItem(f"{bar.title}: {bar.figure}", self.list).setToolTip(tooltip(bar.tip))
            self.list.setCurrentRow(current)


class LostAp(_Bars):
    def __init__(self) -> None:
        super().__init__("Lost AP by cause")

    def show_snapshot(self, snapshot: Snapshot) -> None:
        lost = snapshot.diagnosis.lost_ap(snapshot.class_name)
        bars = [
            Bar(
                points / max(*lost.values(), 1),
                f"{points:.1f} points",
                examples_of(snapshot.class_name, cause),
                cause.words.capitalize(),
                _CAUSES[cause],
            )
            for cause, points in lost.items()
        ]
        total = f"AP50 of {snapshot.subject} is {sum(lost.values()):.1f} points short of 100."
        self._show(f"{total} Click a cause to see its examples.", bars)


class Recall(_Bars):
    def __init__(self) -> None:
        super().__init__("Recall by size and by sub-category")

    def show_snapshot(self, snapshot: Snapshot) -> None:
        bars = [
            Bar(
                group.recall,
                f"{group.recall:.0%}, {group.found:,} of {group.boxes:,}",
                Selection(group.title, partial(_members, snapshot.class_name, group.title)),
                group.title,
                "{}: the 95% interval is {:.0%} to {:.0%}.".format(group.title, *group.interval),
                group.interval,
            )
            for group in _groups(snapshot, snapshot.class_name)
        ]
        remark = f"The share of {snapshot.subject} that is found, with its 95% interval."
        self._show(remark + " Choose a class for its sub-categories." * (snapshot.class_name is None), bars)


def _groups(snapshot: Snapshot, class_name: str | None) -> list[RecallGroup]:
    kinds = [] if class_name is None else by_sub_category(snapshot.diagnosis, class_name, snapshot.leaves)
    return by_size(snapshot.diagnosis, class_name) + kinds


def _members(class_name: str | None, title: str, snapshot: Snapshot) -> Examples:
    group = next((group for group in _groups(snapshot, class_name) if group.title == title), None)
    return snapshot.diagnosis.objects(group.members) if group else Examples(0, [])


class _BarPainter(QStyledItemDelegate):
    def __init__(self, owner: _Bars) -> None:
        super().__init__(owner)
        self._owner = owner

    def sizeHint(self, option: QStyleOptionViewItem, index: Index) -> QSize:
        return QSize(200, 28)

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        bar, area = self._owner.bars[index.row()], QRectF(option.rect)
        painter.save()
        painter.setRenderHints(painting.SMOOTH)
        if option.state & (QStyle.StateFlag.State_Selected | QStyle.StateFlag.State_MouseOver):
            chosen = option.state & QStyle.StateFlag.State_Selected
            painting.draw_rounded(painter, area, 6, colour("tint" if chosen else "hover"))
        track = area.adjusted(0.4 * area.width(), 8, -130, -8)
        title = area.adjusted(6, 0, -0.61 * area.width(), 0)
        painting.draw_text(painter, title, bar.title, font(13), elide=Qt.TextElideMode.ElideLeft)
        painting.draw_text(painter, area.adjusted(0, 0, -6, 0), bar.figure, font(13), align=painting.RIGHT)
        painting.draw_rounded(painter, track, 3, colour("border"))
        filled = track.adjusted(0, 0, (bar.share - 1) * track.width(), 0)
        painting.draw_rounded(painter, filled, 3, colour("fill"))
        if bar.interval:
            low, high = (track.left() + end * track.width() for end in bar.interval)
            y = track.bottom() + 3
            painter.setPen(QPen(colour("muted"), 1.5))
            painter.drawLines([QLineF(low, y, high, y), *(QLineF(x, y - 2, x, y + 2) for x in (low, high))])
        painter.restore()
