"""The tree as a picture of the class: branches as thick as their counts, which end in mosaics."""

from PySide6.QtCore import QEvent, QPointF, QRectF, Qt, QVariantAnimation, Signal
from PySide6.QtGui import (
    QHelpEvent,
    QKeyEvent,
    QMouseEvent,
    QPainter,
    QPainterPath,
    QPaintEvent,
    QResizeEvent,
)
from PySide6.QtWidgets import QToolTip, QWidget

from hdpm_app.state.pictures import Pictures
from hdpm_app.state.training import TrainingProgress
from hdpm_app.views.train.cards import (
    MEANINGS,
    Card,
    draw_branch,
    draw_card,
    draw_fork,
    draw_look_alikes,
    draw_outliers_card,
)
from hdpm_app.views.train.mosaic import MOST_CELLS, draw_mosaic
from hdpm_app.views.train.tree_layout import RIM, TreeLayout, inside, left_behind, pictured
from hdpm_app.widgets import painting
from hdpm_app.widgets.controls import tooltip
from hdpm_core.base.wording import count
from hdpm_core.labelling.survey import Survey
from hdpm_core.model.tree import ROOT_ID, Tree, is_within

_STRIP_WIDTH, _STRIP_HEIGHT = 76, 56  # of the outliers beside a mosaic, or below it
_GROWING = 700  # milliseconds, in which a new branch grows and its card appears


class TreeView(QWidget):
    """A branch shows its children where they would be readable. Zooming in gives it the whole view."""

    node_chosen = Signal()
    outliers_chosen = Signal(bool)  # whether the chosen node was clicked on its outliers

    def __init__(self, pictures: Pictures) -> None:
        super().__init__()
        self._pictures = pictures
        self._tree: Tree | None = None
        self._grafted: tuple[Tree | None, Survey | None, Tree | None] = (None, None, None)
        self.cards: dict[str, Card] = {}
        self.areas: dict[str, QRectF] = {}  # of the cards on show, parents first
        self.branches: dict[str, QPainterPath] = {}
        self._new: set[str] = set()  # the nodes that are growing
        self._growth = QVariantAnimation(self, startValue=0.0, endValue=1.0, duration=_GROWING)
        self._growth.valueChanged.connect(lambda: self.update())
        self.outlier_areas: dict[str, QRectF] = {}
        self._mosaics: dict[str, QRectF] = {}  # of the closed cards
        self._outliers: dict[str, list[int]] = {}
        self.chosen = self.top = ROOT_ID
        self.setAccessibleName("Tree of sub-categories")
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setMinimumSize(240, 160)
        pictures.arrived.connect(self.update)

    def show_tree(self, tree: Tree | None, live: TrainingProgress | None, survey: Survey) -> None:
        if self._grafted[:2] != (tree, survey):
            self._grafted = tree, survey, tree and survey.grafted(tree)
        tree = self._grafted[2]
        cards = {name: Card.of(node, tree, live, survey) for name, node in tree.nodes.items()} if tree else {}
        if cards == self.cards:
            return
        same_class = tree is not None and self._tree is not None and tree.class_name == self._tree.class_name
        if not same_class or self.chosen not in cards:
            self.chosen = self.top = ROOT_ID
        if not same_class:
            self._new = set()
        elif (live or survey.branches) and (new := cards.keys() - self.cards.keys()):
            # Splits come in bursts, whose branches grow together.
            growing = self._growth.state() == QVariantAnimation.State.Running
            self._new = new | self._new if growing else new
            self._growth.start()
        self._tree, self.cards = tree, cards
        self._arrange()

    def choose(self, node_id: str) -> None:
        """The view zooms as far as it must to show the node."""
        self.chosen = node_id
        while not is_within(node_id, self.top):
            self.top = self.cards[self.top].node.parent_id or ROOT_ID
        self._arrange()
        self.node_chosen.emit()

    def zoom_in(self) -> None:
        self.top = self.chosen
        self._arrange()
        self.node_chosen.emit()

    def zoom_out(self) -> None:
        if self.cards:
            self._zoom_out_to(self.cards[self.top].node.parent_id or ROOT_ID)

    def show_all(self) -> None:
        self._zoom_out_to(ROOT_ID)

    def _zoom_out_to(self, top: str) -> None:
        if self._tree is not None:
            self.top = top
            self.choose([name for name in self._laid_out().areas if is_within(self.chosen, name)][-1])

    def _laid_out(self) -> TreeLayout:
        whole = QRectF(self.rect()).adjusted(1, 1, -1, -1)
        return TreeLayout.of(self._tree, self.top, whole) if self._tree else TreeLayout()

    def _arrange(self) -> None:
        tree, layout = self._tree, self._laid_out()
        while tree is not None and self.chosen not in layout.areas:
            self.top = next(child.id for child in tree.children(self.top) if is_within(self.chosen, child.id))
            layout = self._laid_out()
        self.areas, self.outlier_areas, self.branches = layout.areas, layout.outliers, layout.branches
        self._mosaics = {name: inside(self.areas[name]) for name in self.areas.keys() - layout.opened}
        self._outliers = {name: left_behind(tree, name) for name in layout.outliers} if tree else {}
        for name, mosaic in self._mosaics.items():
            if (outliers := self.cards[name].outliers) and (strip := _cut_strip(mosaic)):
                self._outliers[name], self.outlier_areas[name] = list(outliers), strip
        self.update()

    def _hidden_below(self, node_id: str) -> list[Card]:
        if node_id not in self._mosaics:
            return []
        return [card for name, card in self.cards.items() if name != node_id and is_within(name, node_id)]

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._arrange()

    def paintEvent(self, event: QPaintEvent) -> None:
        if (tree := self._tree) is None:
            return
        with QPainter(self) as painter:
            painter.setRenderHints(painting.SMOOTH)
            grown, whole = self._growth.currentValue(), max(len(tree.nodes[self.top].members), 1)
            for name, path in sorted(self.branches.items(), key=lambda pair: is_within(self.chosen, pair[0])):
                node = tree.nodes.get(name)  # or it leads to outliers
                length = min(2 * grown, 1) if name in self._new else 1
                draw_branch(painter, path, node, whole, length, chosen=is_within(self.chosen, name))
            for name, area in self.areas.items():
                card, chosen = self.cards[name], name == self.chosen
                painter.setOpacity(max(2 * grown - 1, 0) if name in self._new else 1)
                if name in self._mosaics:
                    title = tree.title(name) if name == self.top else card.title
                    draw_card(painter, area, card, title, self._hidden_below(name), chosen=chosen)
                    usual = [tree.samples[index] for index in pictured(tree, name)[:MOST_CELLS]]
                    draw_mosaic(painter, self._mosaics[name], usual, self._pictures)
                    draw_look_alikes(painter, self._mosaics[name], card.look_alikes)
                else:
                    draw_fork(painter, area, card, chosen=chosen)
            painter.setOpacity(1)
            for name, area in self.outlier_areas.items():
                samples = [tree.samples[index] for index in self._outliers[name]]
                room = draw_outliers_card(painter, area, len(samples))
                draw_mosaic(painter, room, samples, self._pictures)

    def _at(self, point: QPointF) -> tuple[str | None, bool]:
        """The node there, and whether the point is on its outliers."""
        for areas in (self.outlier_areas, self.areas):
            for name, area in areas.items():
                if area.contains(point):
                    return name, areas is self.outlier_areas
        return None, False

    def mousePressEvent(self, event: QMouseEvent) -> None:
        node_id, on_outliers = self._at(event.position())
        if node_id is not None:
            self.choose(node_id)
            self.outliers_chosen.emit(on_outliers)

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self._toggle_zoom()

    def _toggle_zoom(self) -> None:
        if self.chosen == self.top:
            self.zoom_out()
        else:
            self.zoom_in()

    KEYS = (
        ("Left, Right", "Choose the node's parent, or its first child"),
        ("Up, Down", "Choose another node of the same level"),
        ("Home", "Choose the root"),
        ("Space, Enter", "Zoom in on the node, or out again"),
    )

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if self._tree is None:
            return
        key, node = Qt.Key(event.key()), self.cards[self.chosen].node
        if key in (Qt.Key.Key_Space, Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self._toggle_zoom()
            return
        level = [name for name, card in self.cards.items() if card.node.depth == node.depth]
        place = level.index(self.chosen)
        neighbours = {
            Qt.Key.Key_Left: node.parent_id,
            Qt.Key.Key_Right: next((child.id for child in self._tree.children(node.id)), None),
            Qt.Key.Key_Up: level[max(place - 1, 0)],
            Qt.Key.Key_Down: level[min(place + 1, len(level) - 1)],
            Qt.Key.Key_Home: ROOT_ID,
        }
        if (node_id := neighbours.get(key)) is not None:
            self.choose(node_id)
        else:
            super().keyPressEvent(event)

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QHelpEvent) and (text := self._tip_at(QPointF(event.pos()))):
            QToolTip.showText(event.globalPos(), tooltip(text), self)
            return True
        return super().event(event)

    def _tip_at(self, point: QPointF) -> str:
        node_id, on_outliers = self._at(point)
        if node_id is None or self._tree is None:
            return ""
        card, title = self.cards[node_id], self._tree.title(node_id)
        if on_outliers:
            return f"{title}: {count(len(self._outliers[node_id]), 'outlier')}, which training ablated."
        lines = [title, MEANINGS[card.node.kind], f"{card.size}. {card.status}."]
        if card.look_alikes:
            lines.append(f"{count(card.look_alikes, 'look-alike')} in unlabelled photos.")
        if hidden := self._hidden_below(node_id):
            lines.append(f"Double-click to see its {count(len(hidden), 'sub-category', 'sub-categories')}.")
        return "\n".join(lines)


def _cut_strip(mosaic: QRectF) -> QRectF | None:
    """Takes room for the outliers off the mosaic's longer side, if it can spare that."""
    strip = QRectF(mosaic)
    if mosaic.width() >= max(mosaic.height(), 2 * _STRIP_WIDTH):
        strip.setLeft(mosaic.right() - _STRIP_WIDTH)
        mosaic.setRight(strip.left() - RIM)
    elif mosaic.height() >= 2 * _STRIP_HEIGHT:
        strip.setTop(mosaic.bottom() - _STRIP_HEIGHT)
        mosaic.setBottom(strip.top() - RIM)
    else:
        return None
    return strip
