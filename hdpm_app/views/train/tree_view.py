"""The tree as a zoomable map of cards."""

from PySide6.QtCore import QEvent, QPointF, QRectF, QSizeF, Qt, Signal
from PySide6.QtGui import QHelpEvent, QKeyEvent, QMouseEvent, QPainter, QPen
from PySide6.QtWidgets import QToolTip

from hdpm_app.state.pictures import Pictures
from hdpm_app.state.training import Live
from hdpm_app.views.train.cards import CARD, MEANINGS, Card, draw_card, draw_flat_card
from hdpm_app.views.train.layout import card_rows
from hdpm_app.widgets.controls import tooltip
from hdpm_app.widgets.theme import colour
from hdpm_app.widgets.zoom import ZoomView
from hdpm_core.hierarchy.tree import ROOT_ID, Tree, node_title

_PITCH = CARD + QSizeF(26, 9)
_FULL_CARDS_FROM = 0.75


class TreeView(ZoomView):
    largest_fit = 1.15
    largest_scale = 2.5

    node_chosen = Signal()

    def __init__(self, pictures: Pictures) -> None:
        super().__init__()
        self._pictures = pictures
        self.cards: dict[str, Card] = {}
        self._areas: dict[str, QRectF] = {}
        self.chosen = ROOT_ID
        self.setAccessibleName("Tree of sub-categories")
        pictures.arrived.connect(self.update)

    def show_tree(self, tree: Tree | None, live: Live | None) -> None:
        cards = {name: Card.of(node, tree, live) for name, node in tree.nodes.items()} if tree else {}
        if cards == self.cards:
            return
        reshaped, self.cards = cards.keys() != self.cards.keys(), cards
        if self.chosen not in cards:
            self.chosen = ROOT_ID
        if reshaped:
            self._arrange(tree)
        self.update()

    def centre_of(self, node_id: str) -> QPointF:
        return self.to_view(self._areas[node_id].center())

    def choose(self, node_id: str) -> None:
        self.chosen = node_id
        if not QRectF(self.rect()).contains(self.centre_of(node_id)):
            self.look_at(self._areas[node_id].center(), self.scale)
        self.update()
        self.node_chosen.emit()

    def _arrange(self, tree: Tree | None) -> None:
        before = self._areas.get(self.chosen)
        rows = card_rows(tree) if tree else {}
        self._areas = {
            name: QRectF(
                QPointF((self.cards[name].node.depth - 1) * _PITCH.width(), place * _PITCH.height()), CARD
            )
            for name, place in rows.items()
        }
        areas = self._areas.values()
        self.extent = QSizeF(
            max((a.right() for a in areas), default=1), max((a.bottom() for a in areas), default=1)
        )
        if self.fitted or before is None or tree is None:
            self.fit()
        else:  # the chosen card stays where the user put it
            self.origin += self.to_view(before.center()) - self.centre_of(self.chosen)

    def scale_across(self) -> float:
        """From afar, cards flatten into lines of text instead of shrinking until no one can read them."""
        return max(self.scale, min(self.scale_to_fit_width(), _FULL_CARDS_FROM))

    def paint_content(self, painter: QPainter) -> None:
        areas = {
            name: QRectF(self.to_view(area.topLeft()), self.to_view(area.bottomRight()))
            for name, area in self._areas.items()
        }
        painter.setPen(QPen(colour("faint"), 1))
        painter.setRenderHint(QPainter.RenderHint.Antialiasing, False)
        for name, card in self.cards.items():
            if card.node.parent_id is not None:
                parent, child = areas[card.node.parent_id], areas[name]
                middle, start, end = (
                    (parent.right() + child.left()) / 2,
                    parent.center().y(),
                    child.center().y(),
                )
                corners = [(parent.right(), start), (middle, start), (middle, end), (child.left(), end)]
                painter.drawPolyline([QPointF(*corner) for corner in corners])
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        draw = draw_card if self.scale >= _FULL_CARDS_FROM else draw_flat_card
        for name, card in self.cards.items():
            if areas[name].intersects(QRectF(self.rect())):
                picture = self._pictures.get(card.picture) if card.picture else None
                draw(painter, areas[name], card, picture, chosen=name == self.chosen)

    def _node_at(self, point: QPointF) -> str | None:
        return next(
            (name for name, area in self._areas.items() if area.contains(self.to_content(point))), None
        )

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if (node_id := self._node_at(event.position())) is not None:
            self.chosen = node_id
            self.update()
            self.node_chosen.emit()
        super().mousePressEvent(event)

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        if self.scale < 1:
            self.look_at(self.to_content(event.position()), 1.0)
        else:
            self.fit()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if (card := self.cards.get(self.chosen)) is None:
            return
        level = sorted(
            (name for name, other in self.cards.items() if other.node.depth == card.node.depth),
            key=lambda name: self._areas[name].top(),
        )
        place = level.index(self.chosen)
        neighbours = {
            Qt.Key.Key_Left: card.node.parent_id,
            Qt.Key.Key_Right: next(
                (name for name, c in self.cards.items() if c.node.parent_id == self.chosen), None
            ),
            Qt.Key.Key_Up: level[max(place - 1, 0)],
            Qt.Key.Key_Down: level[min(place + 1, len(level) - 1)],
        }
        if (node_id := neighbours.get(Qt.Key(event.key()))) is not None:
            self.choose(node_id)
        else:
            super().keyPressEvent(event)

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QHelpEvent) and (node_id := self._node_at(QPointF(event.pos()))) is not None:
            card = self.cards[node_id]
            text = f"{node_title(node_id)}\n{MEANINGS[card.node.kind]}\n{card.size}. {card.status}."
            QToolTip.showText(event.globalPos(), tooltip(text), self)
            return True
        return super().event(event)
