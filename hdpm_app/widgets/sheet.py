"""The room of the editor's canvas: it has all of it, or the place of one among several images."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from PySide6.QtCore import QPointF, QRect, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QPen, QResizeEvent
from PySide6.QtWidgets import QSizePolicy, QWidget

from hdpm_app.state.workspace import Workspace
from hdpm_app.widgets import painting
from hdpm_app.widgets.canvas import BoxCanvas
from hdpm_app.widgets.theme import colour
from hdpm_core.data.editing.proposals import Proposal, takes_proposals
from hdpm_core.labelling.annotating import Annotating
from hdpm_core.labelling.sheets import SheetShape

_GAP = 4  # between tiles, and half of it around them
_PICTURE_SIDE = 2048  # so that those of a sheet all stay in memory
_ALONE = SheetShape()


class _Tile(BoxCanvas):
    """It only shows. The canvas takes its place as soon as the pointer moves on it."""

    entered = Signal()
    picture_came = Signal()  # perhaps its own

    def __init__(self, workspace: Workspace, awaits_proposals: Callable[[], bool]) -> None:
        super().__init__(workspace.pictures, workspace.class_colour)
        self._awaits_proposals = awaits_proposals
        workspace.pictures.arrived.connect(self.picture_came)

    def paint_overlay(self, painter: QPainter) -> None:
        super().paint_overlay(painter)
        if self.remark:
            painting.draw_tag(painter, self.origin + QPointF(4, 4), self.remark, painting.CHOSEN, 13)

    @property
    def remark(self) -> str:
        """What is easily overlooked among other images."""
        if self.labels or self.record is None:
            return ""
        if not takes_proposals(self.record):
            return "Test image: box it yourself"
        return "Searching…" if self._awaits_proposals() else "Nothing here?"

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if not event.buttons():
            self.entered.emit()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.entered.emit()


class Sheet(QWidget):
    entered = Signal(str)  # the pointer has come to another of its images
    appeared = Signal()  # an image or a proposal that was not on screen

    def __init__(self, canvas: BoxCanvas, workspace: Workspace) -> None:
        super().__init__()
        self._canvas, self._workspace = canvas, workspace
        self.works: dict[str, Annotating] = {}  # by image; none while the canvas is alone
        self.tiles: dict[str, _Tile] = {}
        self.awaits_proposals: Callable[[], bool] = lambda: False  # for an image on show
        self._shape, self._active = _ALONE, ""
        self._on_screen: set[tuple[str, str]] = set()
        canvas.setParent(self)
        self.setMinimumSize(canvas.minimumSize())
        canvas.setMinimumSize(0, 0)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)
        workspace.editing.changed.connect(self._reload)

    def show_images(self, proposals: Mapping[str, Sequence[Proposal]], shape: SheetShape = _ALONE) -> None:
        self.works = {name: Annotating(self._workspace.editing, name, p) for name, p in proposals.items()}
        self._shape = shape if proposals else _ALONE
        self._canvas.picture_side = _PICTURE_SIDE if proposals else None
        self._canvas.class_number = self._class_number if proposals else None
        for name in self.tiles.keys() - proposals.keys():
            self.tiles[name].hide()
            self.tiles[name].deleteLater()
        self.tiles = {name: self.tiles.get(name) or self._new_tile(name) for name in proposals}
        self._reload()
        self._arrange()
        self._notice_changes()

    def activate(self, image: str | None) -> None:
        self._active = image or ""
        self._arrange()

    def others_on_screen(self) -> list[Annotating]:
        """An image that is still loading, or is damaged, has not been seen."""
        return [work for name, work in self.works.items() if name != self._active and self.tiles[name].ready]

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._arrange()

    def paintEvent(self, event: QPaintEvent) -> None:
        if self._active in self.tiles:
            with QPainter(self) as painter:
                painter.setRenderHints(painting.SMOOTH)
                frame = QRectF(self._canvas.geometry()).adjusted(-1, -1, 1, 1)
                painting.draw_rounded(
                    painter, frame, 9, QColor(Qt.GlobalColor.transparent), QPen(colour("accent"), 2)
                )

    def _notice_changes(self) -> None:
        tiles, before = self.tiles.items(), self._on_screen
        self._on_screen = {(name, key) for name, tile in tiles if tile.ready for key in ("", *tile.proposals)}
        if self._on_screen - before:
            self.appeared.emit()

    def _class_number(self, name: str) -> str:
        """Its key in the list of classes. Names would bury the objects of such small images."""
        names = self._workspace.classes.names
        return str(names.index(name) + 1) if name in names else name

    def _new_tile(self, name: str) -> _Tile:
        tile = _Tile(self._workspace, self.awaits_proposals)
        tile.picture_side = _PICTURE_SIDE
        tile.viewing, tile.class_number = self._canvas.viewing, self._class_number
        tile.setParent(self)
        tile.setMinimumSize(0, 0)
        tile.setFocusProxy(self._canvas)
        tile.entered.connect(partial(self.entered.emit, name))
        tile.picture_came.connect(self._notice_changes)
        return tile

    def _reload(self) -> None:
        dataset = self._workspace.dataset
        for name, work in self.works.items():
            record = dataset.image(name) if dataset and name in dataset else None
            self.tiles[name].show_record(record, work.open_proposals() if record else {})

    def _arrange(self) -> None:
        columns, rows = self._shape
        width, height = self.width() // columns, self.height() // rows
        for place, (name, tile) in enumerate(self.tiles.items()):
            row, column = divmod(place, columns)
            tile.setGeometry(
                QRect(column * width + _GAP // 2, row * height + _GAP // 2, width - _GAP, height - _GAP)
            )
            tile.setVisible(name != self._active)
        active = self.tiles.get(self._active)
        self._canvas.setGeometry(active.geometry() if active else self.rect())
        self.update()
