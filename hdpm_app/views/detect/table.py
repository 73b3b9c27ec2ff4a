"""A row for every image and video, with its counts, to sort and to filter."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from PySide6.QtCore import QPointF, QRectF, QSignalBlocker, Qt, QTimer, Signal
from PySide6.QtGui import QPainter
from PySide6.QtWidgets import QStyledItemDelegate, QStyleOptionViewItem, QWidget

from hdpm_app.state.counting import Source, path_of
from hdpm_app.state.pictures import Picture
from hdpm_app.state.workspace import Workspace
from hdpm_app.widgets import painting
from hdpm_app.widgets.controls import action, chooser, column, row, tool, tooltip
from hdpm_app.widgets.grid import Index
from hdpm_app.widgets.tables import LongTable
from hdpm_app.widgets.theme import colour, font
from hdpm_core.counting.counts import Count, sub_categories
from hdpm_core.data.folders import natural_key
from hdpm_core.data.video import Video
from hdpm_core.metrics.calibration import score_text
from hdpm_core.model.inference import Photo

_THUMBNAIL_WIDTH, _ROW_HEIGHT, _NAME_WIDTH = 68, 54, 184
_LONG = 500  # rows, beyond which the order follows the counts only now and then
_CORRECTED = " (corrected)"
_VERDICT_ROLES = {"pass": "good", "fail": "bad"}


class _Column(NamedTuple):
    heading: str
    value: Callable[[Source], Any]  # None where there is none
    text: Callable[[Any], str] = str


class CountTable(QWidget):
    chosen_changed = Signal()

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace, self._detecting, self._counting = workspace, workspace.detecting, workspace.counting
        self.rows: list[Source] = []
        self.chosen: Source | None = None
        self._columns: list[_Column] = []
        self._names: dict[Source, str] = {}  # to sort by
        self._sorted_by: dict[Source, Any] = {}  # the values that gave the present order
        self.filter = chooser("Which rows to show")
        self.by_node = action(
            self,
            "Sub-categories",
            self._lay_out,
            glyph="file-tree-outline",
            tip="Count by sub-category too",
            checkable=True,
        )
        self.view = view = LongTable("Counts in each image and video", self._cell, _ROW_HEIGHT)
        view.setItemDelegateForColumn(0, _NamePainter(self, self._paint_name))
        view.horizontalHeader().setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
        view.horizontalHeader().setSortIndicatorShown(True)
        view.horizontalHeader().setSortIndicatorClearable(True)
        self.setLayout(
            column(row(self.filter, tool(self.by_node, text=True), grow=self.filter), view, grow=view)
        )
        self._soon = QTimer(self, singleShot=True, interval=400)

        self._soon.timeout.connect(self._arrange)
        view.horizontalHeader().sortIndicatorChanged.connect(lambda: self._arrange(afresh=True))
        self.filter.activated.connect(lambda: self._arrange(afresh=True))
        view.chosen.connect(self.choose)
        workspace.pictures.arrived.connect(view.viewport().update)
        self._counting.listed.connect(self._list)
        self._counting.changed.connect(self._follow)
        for signal in (self._counting.plan_changed, self._detecting.model_changed):
            signal.connect(self._lay_out)

    @property
    def sub_categories(self) -> dict[tuple[str, str], str]:
        """Those that are on show."""
        model = self._detecting.model
        return sub_categories(model, self._workspace.node_title) if model and self.by_node.isChecked() else {}

    def chosen_row(self) -> int | None:
        return self.view.currentIndex().row() if self.chosen is not None else None

    def choose(self, place: int) -> None:
        if 0 <= place < len(self.rows):
            self.view.mark(place, scroll=True)
            self._take(self.rows[place])

    def step(self, places: int) -> None:
        self.choose((self.chosen_row() or 0) + places)

    def outcome(self, source: Source) -> str:
        if (count := self._counting.counts.get(source)) is None:
            return "unreadable" if self._counting.failure(source) else "waiting"
        return f"{count}{_CORRECTED * (source in self._detecting.corrections)}"

    def _take(self, source: Source | None) -> None:
        if source != self.chosen:
            self.chosen = source
            self.chosen_changed.emit()

    def _list(self) -> None:
        """New files come first, and no filter may hide them."""
        self.filter.setCurrentIndex(0)
        shown = self._detecting.playback.source
        self.chosen, self._names = shown.path if isinstance(shown, Video) else None, {}
        self._arrange()
        self.view.scrollTo(self.view.currentIndex())

    def _follow(self) -> None:
        if self.filter.currentIndex() > 0 or self.view.horizontalHeader().sortIndicatorSection() > 0:
            if len(self._counting.sources) <= _LONG:
                self._arrange()
            elif not self._soon.isActive():
                self._soon.start()
        self.view.viewport().update()

    def _lay_out(self) -> None:
        """The columns and the filters."""
        counting, model, plan = self._counting, self._detecting.model, self._counting.plan
        names = model.class_names if model else ()

        def of_count(value: Callable[..., Any], *arguments: Any) -> Callable[[Source], Any]:
            return lambda source: value(count, *arguments) if (count := counting.counts.get(source)) else None

        def of_class(count: Count, name: str) -> int:
            return count.counts.get(name, 0)

        columns = [
            _Column("Name", self._sort_name),
            *[_Column("Verdict", counting.verdict)] * bool(plan.rules),
            _Column("Found", of_count(lambda count: count.total)),
            _Column(
                "Best",
                of_count(lambda count: count.confidence),
                partial(score_text, calibrated=not model or model.calibrated),
            ),
            _Column("Time", counting.time, lambda time: time[:19].replace("T", " ")),
            *(_Column(name, of_count(of_class, name)) for name in names),
            *(
                _Column(title, of_count(lambda count, key: count.nodes.get(key, 0), key))
                for key, title in self.sub_categories.items()
            ),
            *(
                _Column(zone.name, of_count(lambda count, name: count.zones.get(name, 0), zone.name))
                for zone in plan.zones
            ),
            *(
                _Column(f"{line.name} {way}", of_count(Count.crossings, line.name, way))
                for line in plan.lines
                for way in line.directions
            ),
        ]
        header, headings = self.view.horizontalHeader(), [each.heading for each in columns]
        place = header.sortIndicatorSection()
        sorted_by = self._columns[place].heading if 0 <= place < len(self._columns) else None
        self._columns = columns
        self.view.set_headings(headings, {0: _NAME_WIDTH, headings.index("Time"): 150})
        with QSignalBlocker(header):
            header.setSortIndicator(
                headings.index(sorted_by) if sorted_by in headings else -1, header.sortIndicatorOrder()
            )

        self._filters: dict[str, Callable[[Source], Any]] = {
            "All": lambda _: True,
            "Something found": of_count(lambda count: count.total),
            "Nothing found": of_count(lambda count: not count.total),
            **{
                verdict.title(): partial(self._has_verdict, verdict)
                for verdict in _VERDICT_ROLES
                if plan.rules
            },
            "Corrected": self._detecting.corrections.__contains__,
            "Unreadable": counting.failure,
            **{f"With {name}": of_count(of_class, name) for name in names if names[1:]},
        }
        before = self.filter.currentText()
        self.filter.clear()
        self.filter.addItems(list(self._filters))
        self.filter.setCurrentText(before)
        self._arrange()

    def _has_verdict(self, verdict: str, source: Source) -> bool:
        return self._counting.verdict(source) == verdict

    def _sort_name(self, source: Source) -> str:
        return self._names.get(source) or self._names.setdefault(source, natural_key(path_of(source).name))

    def _arrange(self, *, afresh: bool = False) -> None:
        """Unless `afresh`, the chosen row stays and corrected ones do not move, as the user goes on."""
        header, kept, rows = (
            self.view.horizontalHeader(),
            None if afresh else self.chosen,
            self._counting.sources,
        )
        if self.filter.currentIndex() > 0:
            passes = self._filters[self.filter.currentText()]
            rows = [source for source in rows if passes(source) or source == kept]
        if 0 <= (place := header.sortIndicatorSection()) < len(self._columns):
            values = dict(zip(rows, map(self._columns[place].value, rows), strict=True))
            if not afresh:
                held = self._detecting.corrections.keys() & self._sorted_by.keys() & values.keys()
                values |= {source: self._sorted_by[source] for source in held}
            self._sorted_by, pairs = values, list(zip(values.values(), rows, strict=True))
            known = [pair for pair in pairs if pair[0] is not None]
            known.sort(
                key=lambda pair: pair[0], reverse=header.sortIndicatorOrder() == Qt.SortOrder.DescendingOrder
            )
            rows = [source for _, source in known] + [source for value, source in pairs if value is None]
        self.rows, current = rows, self.view.currentIndex().row()
        self.view.set_row_count(len(rows))
        if kept is None or not (0 <= current < len(rows) and rows[current] == kept):
            current = rows.index(kept) if kept is not None and kept in rows else 0
        self.view.mark(current, scroll=afresh)
        self._take(rows[current] if rows else None)

    def _cell(self, place: int, column: int, role: int) -> Any:
        if place >= len(self.rows):
            return None
        source, (_, value, text) = self.rows[place], self._columns[column]
        if role == Qt.ItemDataRole.ToolTipRole:
            return tooltip(self._counting.failure(source) or f"{path_of(source)}\n{self.outcome(source)}")
        if column == 0:
            is_text = role == Qt.ItemDataRole.AccessibleTextRole
            return f"{path_of(source).name}: {self.outcome(source)}" if is_text else None
        if role == Qt.ItemDataRole.DisplayRole:
            return "" if (found := value(source)) is None else text(found)
        if role == Qt.ItemDataRole.ForegroundRole:
            return colour(_VERDICT_ROLES.get(found := value(source), "text" if found else "faint"))
        return painting.CENTRE if role == Qt.ItemDataRole.TextAlignmentRole else None

    def _paint_name(self, painter: QPainter, area: QRectF, place: int) -> None:
        source, detecting = self.rows[place], self._detecting
        is_photo = isinstance(source, Photo)
        picture = self._workspace.pictures.get(
            Picture(path_of(source), not isinstance(source, Photo) or source.upright)
        )
        prediction = detecting.predictions.get(source) if isinstance(source, Photo) else None
        name, outcome = path_of(source).name, self.outcome(source)
        tag = "corrected" if outcome.endswith(_CORRECTED) else "video" * (not is_photo)

        def draw(painter: QPainter, area: QRectF) -> None:
            frame = painting.draw_picture(painter, QRectF(2, 3, _THUMBNAIL_WIDTH, area.height() - 6), picture)
            if frame is not None and prediction is not None:
                scale = frame.width() / prediction.size[0]
                for found in prediction.detections.above(detecting.thresholds).to_list():
                    x0, y0, x1, y1 = (edge * scale for edge in found.box)
                    outline = QRectF(x0, y0, x1 - x0, y1 - y0).translated(frame.topLeft())
                    painting.draw_outline(
                        painter, outline, self._workspace.class_colour(found.class_name), 0.8
                    )
            if tag:
                painting.draw_tag(painter, QPointF(2, 3), tag, painting.OTHER, 8)
            words = area.adjusted(_THUMBNAIL_WIDTH + 10, 8, 0, -area.height() / 2)
            painting.draw_text(painter, words, name, font(12), elide=Qt.TextElideMode.ElideMiddle)
            below = words.translated(0, words.height())
            painting.draw_text(painter, below, outcome.removesuffix(_CORRECTED), font(11), "muted")

        painting.draw_cached(
            painter, area, (source, outcome, id(prediction), painting.picture_key(picture)), draw
        )


class _NamePainter(QStyledItemDelegate):
    def __init__(self, parent: QWidget, paint: Callable[[QPainter, QRectF, int], None]) -> None:
        super().__init__(parent)
        self._paint = paint

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        super().paint(painter, option, index)
        self._paint(painter, QRectF(option.rect), index.row())
