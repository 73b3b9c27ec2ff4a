"""The tree as a zoomable map of cards, whose branches fold."""

from PySide6.QtCore import QEvent, QPointF, QRectF, QSizeF, Qt, Signal
from PySide6.QtGui import QHelpEvent, QKeyEvent, QMouseEvent, QPainter, QPen, QResizeEvent
from PySide6.QtWidgets import QToolTip

from hdpm_app.state.pictures import Pictures
from hdpm_app.state.training import TrainingProgress
from hdpm_app.state.wording import count
from hdpm_app.views.train.cards import CARD, MEANINGS, Card, draw_card, draw_flat_card, draw_handle
from hdpm_app.views.train.layout import branches, card_rows, folded_to_fit, folded_to_show, is_below
from hdpm_app.widgets.controls import tooltip
from hdpm_app.widgets.theme import colour
from hdpm_app.widgets.zoom import ZoomView
from hdpm_core.hierarchy.tree import ROOT_ID, Tree, node_title

_GAP = QSizeF(34, 9)
_PITCH = CARD + _GAP
_FULL_CARDS_FROM = 0.75
_READABLE_ROW = 36  # pixels
_TAG_ROOM = 90  # beside a folded card, in the tree's own units


class TreeView(ZoomView):
    """Until the user folds or opens a branch, it folds whatever would make the cards too small to read."""

    largest_fit = 1.15
    largest_scale = 2.5

    node_chosen = Signal()

    def __init__(self, pictures: Pictures) -> None:
        super().__init__()
        self._pictures = pictures
        self._tree: Tree | None = None
        self.cards: dict[str, Card] = {}
        self.areas: dict[str, QRectF] = {}  # of the cards on show
        self.chosen = ROOT_ID
        self.folded: set[str] = set()
        self._folded_by_hand = False
        self._pressed_handle: str | None = None
        self.setAccessibleName("Tree of sub-categories")
        pictures.arrived.connect(self.update)

    def show_tree(self, tree: Tree | None, live: TrainingProgress | None) -> None:
        cards = {name: Card.of(node, tree, live) for name, node in tree.nodes.items()} if tree else {}
        if cards == self.cards:
            return
        if tree is None or self._tree is None or tree.class_name != self._tree.class_name:
            self.chosen, self.areas, self._folded_by_hand = ROOT_ID, {}, False
        before = set(self.cards), self._prominent()
        self._tree, self.cards = tree, cards
        if self.chosen not in cards:
            self.chosen = ROOT_ID
        if before != (set(cards), self._prominent()) or self.chosen not in self.areas:
            self._arrange()
        self.update()

    def centre_of(self, node_id: str) -> QPointF:
        return self.to_view(self.areas[node_id].center())

    def handle_of(self, node_id: str) -> QRectF:
        """Where to click to fold or open a branch. Its size does not follow the zoom."""
        area = self.areas[node_id]
        edge = self.to_view(QPointF(area.right(), area.center().y()))
        if node_id in self.folded:
            height = min(18.0, _PITCH.height() * self.scale)
            return QRectF(edge.x() + 8, edge.y() - height / 2, 36, height)
        return QRectF(edge.x() + _GAP.width() * self.scale_across() / 2 - 7, edge.y() - 7, 14, 14)

    def choose(self, node_id: str) -> None:
        self.chosen = node_id
        if not QRectF(self.rect()).contains(self._on_screen(node_id)):
            self.look_at(self.areas[node_id].center(), self.scale)
        self.update()
        self.node_chosen.emit()

    def zoom_on_chosen(self, factor: float) -> None:
        """The chosen card stays where it is, if it can be seen."""
        centre = self.centre_of(self.chosen) if self.chosen in self.areas else None
        self.zoom(factor, centre if centre is not None and QRectF(self.rect()).contains(centre) else None)

    def toggle(self, node_id: str) -> None:
        if self._tree is not None and node_id in branches(self._tree):
            self._fold(self.folded ^ {node_id}, anchor=node_id)

    def fold_all(self) -> None:
        """All but the way to the selected nodes and to the one in training."""
        if self._tree is not None:
            self._fold(folded_to_show(self._tree, self._prominent()) - {ROOT_ID}, anchor=ROOT_ID)
            self.fit()

    def unfold_all(self) -> None:
        self._fold(set(), anchor=self.chosen)

    def _prominent(self) -> set[str]:
        return {name for name, card in self.cards.items() if card.selected or card.progress is not None}

    def _fold(self, folded: set[str], anchor: str) -> None:
        self.folded, self._folded_by_hand = folded, True
        self._arrange(anchor)
        self.node_chosen.emit()  # which may have moved up, out of a folded branch

    def _arrange(self, anchor: str | None = None) -> None:
        """In a zoomed view, the `anchor` card, or else the chosen one, stays where the user put it."""
        if (tree := self._tree) is None:
            self.areas, self.folded = {}, set()
            return
        if self._folded_by_hand:
            self.folded &= branches(tree)
        else:
            self.folded = folded_to_fit(
                tree, {self.chosen, *self._prominent()}, self.height() // _READABLE_ROW
            )
        self.chosen = min((name for name in self.folded if is_below(self.chosen, name)), default=self.chosen)
        anchor = anchor or self.chosen
        before = self.centre_of(anchor) if anchor in self.areas else None
        self.areas = {
            name: QRectF(QPointF((tree.nodes[name].depth - 1) * _PITCH.width(), row * _PITCH.height()), CARD)
            for name, row in card_rows(tree, self.folded).items()
        }
        self.extent = QSizeF(
            max(area.right() + _TAG_ROOM * (name in self.folded) for name, area in self.areas.items()),
            max(area.bottom() for area in self.areas.values()),
        )
        if self.fitted or before is None:
            self.fit()
        else:
            self.origin += before - self.centre_of(anchor)
            self.update()

    def _hidden_below(self, node_id: str) -> list[Card]:
        return [card for name, card in self.cards.items() if is_below(name, node_id)]

    def _on_screen(self, node_id: str) -> QRectF:
        area = self.areas[node_id]
        return QRectF(self.to_view(area.topLeft()), self.to_view(area.bottomRight()))

    def _handles(self) -> dict[str, QRectF]:
        shown = branches(self._tree) & self.areas.keys() if self._tree else ()
        return {name: self.handle_of(name) for name in shown}

    def resizeEvent(self, event: QResizeEvent) -> None:
        if self.fitted:
            self._arrange()

    def scale_across(self) -> float:
        """From afar, cards flatten into lines of text instead of shrinking until no one can read them."""
        return max(self.scale, min(self.scale_to_fit_width(), _FULL_CARDS_FROM))

    def paint_content(self, painter: QPainter) -> None:
        areas, handles = {name: self._on_screen(name) for name in self.areas}, self._handles()
        painter.setPen(QPen(colour("faint"), 1))
        painter.setRenderHint(QPainter.RenderHint.Antialiasing, False)
        for name, child in areas.items():
            end = child.center().y()
            if name in self.folded:
                painter.drawLine(QPointF(child.right(), end), handles[name].center())
            if (parent_id := self.cards[name].node.parent_id) is not None:
                parent = areas[parent_id]
                middle, start = (parent.right() + child.left()) / 2, parent.center().y()
                corners = [(parent.right(), start), (middle, start), (middle, end), (child.left(), end)]
                painter.drawPolyline([QPointF(*corner) for corner in corners])
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        draw = draw_card if self.scale >= _FULL_CARDS_FROM else draw_flat_card
        for name, area in areas.items():
            if area.intersects(QRectF(self.rect())):
                card = self.cards[name]
                picture = self._pictures.get(card.picture) if card.picture else None
                draw(painter, area, card, picture, chosen=name == self.chosen)
        for name, handle in handles.items():
            draw_handle(painter, handle, self._hidden_below(name) if name in self.folded else [])

    def _node_at(self, point: QPointF) -> str | None:
        return next((name for name in self.areas if self._on_screen(name).contains(point)), None)

    def _handle_at(self, point: QPointF) -> str | None:
        return next((name for name, handle in self._handles().items() if handle.contains(point)), None)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._pressed_handle = self._handle_at(event.position())
        if self._pressed_handle is not None:
            self.toggle(self._pressed_handle)
            return
        if (node_id := self._node_at(event.position())) is not None:
            self.chosen = node_id
            self.update()
            self.node_chosen.emit()
        super().mousePressEvent(event)

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        if self._pressed_handle is not None:  # whose first click has moved the cards
            return
        if self.scale < 1:
            self.look_at(self.to_content(event.position()), 1.0)
        else:
            self.fit()

    KEYS = (
        ("Arrows", "Choose a neighbouring node"),
        ("Home", "Choose the root"),
        ("Space, Enter", "Fold or open the node's branch"),
    )

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if (card := self.cards.get(self.chosen)) is None:
            return
        key = Qt.Key(event.key())
        if key in (Qt.Key.Key_Space, Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self.toggle(self.chosen)
            return
        if key == Qt.Key.Key_Right and self.chosen in self.folded:
            self.toggle(self.chosen)
        level = sorted(
            (name for name in self.areas if self.cards[name].node.depth == card.node.depth),
            key=lambda name: self.areas[name].top(),
        )
        place = level.index(self.chosen)
        neighbours = {
            Qt.Key.Key_Left: card.node.parent_id,
            Qt.Key.Key_Right: next(
                (name for name, c in self.cards.items() if c.node.parent_id == self.chosen), None
            ),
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
        if (node_id := self._handle_at(point)) is not None:
            below = count(len(self._hidden_below(node_id)), "sub-category", "sub-categories")
            return f"{'Show' if node_id in self.folded else 'Hide'} {below} below this one  (Space)"
        if (node_id := self._node_at(point)) is not None:
            card = self.cards[node_id]
            return f"{node_title(node_id)}\n{MEANINGS[card.node.kind]}\n{card.size}. {card.status}."
        return ""
