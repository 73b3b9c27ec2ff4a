"""What a node's card says, and how it is drawn."""

from dataclasses import dataclass

from PySide6.QtCore import QPointF, QRectF, QSizeF, Qt
from PySide6.QtGui import QFontMetricsF, QPainter, QPen, QPixmap

from hdpm_app.state.pictures import Picture
from hdpm_app.state.training import TrainingProgress
from hdpm_app.state.wording import count
from hdpm_app.widgets import painting
from hdpm_app.widgets.theme import colour, font, icon
from hdpm_core.hierarchy.tree import Node, NodeKind, Tree

CARD = QSizeF(216, 76)
TOO_FEW = "Too few to train"

MEANINGS = {
    NodeKind.ROOT: "Every box of the class, and one detector for them all.",
    NodeKind.HEAD: "The head: common looks, which the parent's detector finds.",
    NodeKind.TAIL: "The tail: rare looks, which the parent's detector misses.",
    NodeKind.CLUSTER: "A group of examples that look alike.",
    NodeKind.SMALL: "A detector for boxes too small for the first. It also learns from larger ones.",
}
_TITLES = {
    NodeKind.ROOT: "All examples",
    NodeKind.HEAD: "Head: common",
    NodeKind.TAIL: "Tail: rare",
    NodeKind.SMALL: "Small",
}
_ROLES = {
    NodeKind.ROOT: "text",
    NodeKind.HEAD: "accent",
    NodeKind.TAIL: "warning",
    NodeKind.CLUSTER: "cluster",
    NodeKind.SMALL: "cluster",
}


@dataclass(frozen=True)
class Card:
    node: Node
    picture: Picture | None
    status: str
    progress: float | None = None  # while it trains
    selected: bool = False
    ap: float | None = None  # on the held-out images, if there are any

    @staticmethod
    def of(node: Node, tree: Tree, live: TrainingProgress | None) -> "Card":
        picture = Picture.of(tree.samples[node.members[0]]) if node.members else None
        if live is not None and node.id == live.node_id:
            return Card(node, picture, "Training", live.node_share, ap=_held_out_ap(node, tree))
        if not node.trainable:
            return Card(node, picture, TOO_FEW)
        if node.fit is None or node.needs_training:
            return Card(node, picture, "Waiting" if live else "Not trained")
        ap = _held_out_ap(node, tree)
        status = "Trained" if ap is None else f"AP {ap:.0f}"
        if tree.selection is None:
            return Card(node, picture, status, ap=ap)
        selected = node.id in tree.selection.node_ids
        return Card(
            node,
            picture,
            f"{status} · {'selected' if selected else 'not selected'}",
            selected=selected,
            ap=ap,
        )

    @property
    def title(self) -> str:
        return _TITLES.get(self.node.kind) or f"Group {self.node.id.rpartition('.')[2]}: alike"

    @property
    def brief_status(self) -> str:
        if self.node.fit is not None and not self.node.needs_training:
            return "trained" if self.ap is None else f"AP {self.ap:.0f}"
        return "too few" if self.status == TOO_FEW else self.status.lower()

    @property
    def size(self) -> str:
        return count(len(self.node.members), "example")


def _held_out_ap(node: Node, tree: Tree) -> float | None:
    return node.fit.validation_ap if node.fit and tree.validation_images else None


def draw_card(
    painter: QPainter, place: QRectF, card: Card, picture: QPixmap | str | None, *, chosen: bool
) -> None:
    painter.save()
    painter.translate(place.topLeft())
    painter.scale(place.width() / CARD.width(), place.height() / CARD.height())
    _draw_frame(painter, QRectF(QPointF(), CARD), card, 9, chosen)
    painting.draw_picture(painter, QRectF(6, 6, 64, 64), picture)
    left, width = 77, CARD.width() - 81
    painting.draw_text(
        painter, QRectF(left, 7, width, 20), card.title, font(14, bold=True), _ROLES[card.node.kind]
    )
    painting.draw_text(painter, QRectF(left, 28, width, 18), card.size, font(13))
    painting.draw_text(
        painter, QRectF(left, 49, width, 18), card.status, font(12), "good" if card.selected else "muted"
    )
    _draw_progress(painter, QRectF(left + 60, 55, width - 68, 6), card)
    if card.selected:
        _draw_tick(painter, QRectF(CARD.width() - 15, -5, 20, 20))
    painter.restore()


def draw_flat_card(
    painter: QPainter, place: QRectF, card: Card, picture: QPixmap | str | None, *, chosen: bool
) -> None:
    """The card with fewer words, on two lines or on one, for when there is little room."""
    _draw_frame(painter, place, card, min(6, place.height() / 4), chosen)
    side = min(place.height(), 0.32 * place.width())
    square = QRectF(place.left(), place.center().y() - side / 2, side, side)
    painting.draw_picture(painter, square.adjusted(side / 12, side / 12, -side / 12, -side / 12), picture)
    words = place.adjusted(side + 2, 0, -4, 0)
    name = "All" if card.node.kind == NodeKind.ROOT else card.title.partition(":")[0]
    size, role = str(len(card.node.members)), _ROLES[card.node.kind]
    if place.height() >= 28:
        if QFontMetricsF(font(11, bold=True)).horizontalAdvance(card.title) <= words.width():
            name = card.title  # "Head" and "Tail" alone read as parts of an animal
        upper = QRectF(words.left(), words.center().y() - 14, words.width(), 14)
        painting.draw_text(painter, upper, name, font(11, bold=True), role)
        facts = f"{size} · {card.brief_status}"
        painting.draw_text(painter, upper.translated(0, 14), facts, font(10))
    else:
        pixels = max(5, min(11, round(place.height()) - 2))
        painting.draw_text(painter, words, name, font(pixels, bold=True), role)
        before_tick = words.adjusted(0, 0, -10 if card.selected else -4, 0)
        painting.draw_text(painter, before_tick, size, font(pixels), "text", painting.RIGHT)
    _draw_progress(painter, QRectF(words.left(), place.bottom() - 3, words.width(), 3), card)
    if card.selected:
        _draw_tick(painter, QRectF(place.right() - 13, place.top() - 3, 15, 15))


def draw_handle(painter: QPainter, area: QRectF, hidden: list[Card]) -> None:
    """A minus beside an open branch, or the number of cards that a folded one hides."""
    role = "good" if any(card.selected for card in hidden) else "accent" if hidden else "muted"
    painting.draw_rounded(painter, area, area.height() / 2, colour("surface"), QPen(colour(role), 1))
    text = f"+{len(hidden)}" if hidden else "−"
    painting.draw_text(painter, area, text, font(11, bold=True), role, painting.CENTRE)


def _draw_frame(painter: QPainter, area: QRectF, card: Card, radius: float, chosen: bool) -> None:
    edge = QPen(colour("accent" if chosen else "good" if card.selected else "outline"), 2 if chosen else 1.2)
    if not card.node.trainable:
        edge.setStyle(Qt.PenStyle.DashLine)
    painting.draw_rounded(painter, area, radius, colour("tint" if chosen else "surface"), edge)


def _draw_progress(painter: QPainter, bar: QRectF, card: Card) -> None:
    if card.progress is not None:
        painting.draw_rounded(painter, bar, bar.height() / 2, colour("outline"))
        bar.setWidth(max(6.0, bar.width() * card.progress))
        painting.draw_rounded(painter, bar, bar.height() / 2, colour("accent"))


def _draw_tick(painter: QPainter, area: QRectF) -> None:
    painting.draw_rounded(painter, area, area.width() / 2, colour("surface"))
    icon("check-circle", "good").paint(painter, area.toRect())
