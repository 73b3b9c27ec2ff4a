"""What a node's card says, and how it and its branch are drawn."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QFontMetricsF, QPainter, QPainterPath, QPen

from hdpm_app.state.pictures import Picture
from hdpm_app.state.training import TrainingProgress
from hdpm_app.views.train.tree_layout import HEADER, RIM, outliers_of
from hdpm_app.widgets import painting
from hdpm_app.widgets.theme import colour, font, icon
from hdpm_core.base.wording import count
from hdpm_core.labelling.survey import Survey
from hdpm_core.model.tree import LABELLED_ID, NEW_ID, ROOT_ID, Node, NodeKind, Tree, is_within

TOO_FEW, NOT_LABELLED = "Too few to train", "Unlabelled"

MEANINGS = {
    NodeKind.ROOT: "Every box of the class, and one detector for them all.",
    NodeKind.HEAD: "The head: common looks, which the parent's detector finds.",
    NodeKind.TAIL: "The tail: rare looks, which the parent's detector often misses.",
    NodeKind.CLUSTER: "A group of examples that look alike.",
    NodeKind.SMALL: "A detector for boxes too small for the first. It also learns from larger ones.",
    NodeKind.NEW: "Found in unlabelled photos, and unlike every labelled box.",
    NodeKind.LABELLED: "The labelled boxes.",
}
_TITLES = {
    NodeKind.ROOT: "All examples",
    NodeKind.HEAD: "Head: common",
    NodeKind.TAIL: "Tail: rare",
    NodeKind.SMALL: "Small",
    NodeKind.NEW: "New looks",
}
_ROLES = {
    NodeKind.ROOT: "text",
    NodeKind.HEAD: "accent",
    NodeKind.TAIL: "warning",
    NodeKind.CLUSTER: "cluster",
    NodeKind.SMALL: "cluster",
    NodeKind.NEW: "good",
    NodeKind.LABELLED: "text",
}


@dataclass(frozen=True)
class Card:
    node: Node
    picture: Picture | None
    title: str
    outliers: tuple[int, ...]  # the members that training ablated
    status: str = "Trained"
    progress: float | None = None  # while it trains
    selected: bool = False
    ap: float | None = None  # on the held-out images, if there are any
    found: float | None = None  # `Tree.found_share`
    weakest: bool = False
    look_alikes: int = 0  # in unlabelled photos

    @staticmethod
    def of(node: Node, tree: Tree, live: TrainingProgress | None, survey: Survey) -> "Card":
        title = tree.names.get(node.id) or _TITLES.get(node.kind) or tree.short_title(node.id)
        if is_within(node.id, NEW_ID):
            number = node.id.removeprefix(NEW_ID)[1:]
            return Card(node, None, f"New {number}" if number else title, (), NOT_LABELLED)
        if node.id == LABELLED_ID:
            root = Card.of(tree.nodes[ROOT_ID], tree, live, survey)
            return replace(
                root, node=replace(node, trainable=True, fit=root.node.fit), title=title, outliers=()
            )
        ap = node.fit.validation_ap if node.fit and tree.validation_images else None
        card = Card(
            node,
            Picture.of(tree.samples[node.members[0]]) if node.members else None,
            title,
            outliers_of(tree, node),
            found=tree.found_share(node),
            weakest=node is tree.weakest_leaf,
            look_alikes=len(survey.within(tree.class_name, node.id)),
        )
        if live is not None and node.id == live.node_id:
            return replace(card, status="Training", progress=live.node_share, ap=ap)
        if not node.trainable:
            return replace(card, status=TOO_FEW)
        if node.fit is None or node.needs_training:
            return replace(card, status="Waiting" if live else "Not trained")
        card = replace(card, ap=ap)
        status = card.figure or "Trained"
        if tree.selection is None:
            return replace(card, status=status)
        selected = node.id in tree.selection.node_ids
        status += " · selected" if selected else " · not selected"
        return replace(card, status=status, selected=selected)

    @property
    def figure(self) -> str:
        """The box head makes most of a two-stage node's AP, so that would be the same on every card."""
        if self.found is not None:
            return f"recall {self.found:.0%}"
        return "" if self.ap is None else f"AP {self.ap:.0f}"

    @property
    def brief_status(self) -> str:
        if self.found is not None or (self.node.fit is not None and not self.node.needs_training):
            return self.figure or "trained"
        return "too few" if self.status == TOO_FEW else self.status.lower()

    @property
    def size(self) -> str:
        return count(len(self.node.members), "object" if self.status == NOT_LABELLED else "example")

    @property
    def role(self) -> str:
        return _ROLES[NodeKind.NEW if self.status == NOT_LABELLED else self.node.kind]


def draw_card(
    painter: QPainter, area: QRectF, card: Card, title: str, hidden: Sequence[Card], *, chosen: bool
) -> None:
    """Its frame and its heading, which says as much as fits. It stands in for the `hidden` cards below it."""
    _draw_frame(painter, area, card, chosen)
    words = QRectF(area.left() + 5, area.top() + 1, area.width() - 10, HEADER - 1)
    if card.selected or card.weakest:
        mark = icon("alert", "warning") if card.weakest else icon("check-circle", "good")
        mark.paint(painter, QRectF(words.left() - 1, words.top() + 2, 15, 15).toRect())
        words.setLeft(words.left() + 16)
    if hidden:
        tag = painting.Badge(f"+{len(hidden)}", "good" if any(b.selected for b in hidden) else "muted")
        words.setRight(words.right() - painting.badge_size(tag).width())
        painting.draw_badge(painter, words.adjusted(0, 1, 2, 0).topRight(), tag)
    bold, plain, size = font(12, bold=True), font(11), f"{len(card.node.members):,}"
    status = card.brief_status
    wordings = [f"{card.size} · {status}", f"({size}) {status}", status, status.removeprefix("recall ")]
    room = words.width() - 6 - QFontMetricsF(plain).horizontalAdvance(wordings[-1] * bool(card.figure))
    if re.fullmatch(r"Group \d+", title) and QFontMetricsF(bold).horizontalAdvance(title) > room:
        title = title.removeprefix("Group ")  # its number is what tells it from its neighbours
    spare = words.width() - QFontMetricsF(bold).horizontalAdvance(title) - 6
    facts = next((w for w in wordings if QFontMetricsF(plain).horizontalAdvance(w) <= spare), "")
    painting.draw_text(painter, words, title, bold, card.role)
    painting.draw_text(painter, words.adjusted(words.width() - spare, 0, 0, 0), facts, plain, "muted")
    _draw_progress(painter, area, [card, *hidden])


def draw_look_alikes(painter: QPainter, mosaic: QRectF, number: int) -> None:
    tags = (painting.Badge(text, "good") for text in (count(number, "look-alike"), f"{number:,} alike"))
    if number and (tag := next((e for e in tags if painting.badge_size(e).width() < mosaic.width()), None)):
        size = painting.badge_size(tag)
        painting.draw_badge(painter, mosaic.bottomRight() - QPointF(size.width(), size.height()), tag)


def draw_fork(painter: QPainter, area: QRectF, card: Card, *, chosen: bool) -> None:
    """A node whose children are on show: its name, its count and its figure."""
    _draw_frame(painter, area, card, chosen)
    title = {ROOT_ID: "All", NEW_ID: "New"}.get(card.node.id) or card.title.partition(":")[0]
    lines = (
        (title, font(12, bold=True), card.role),
        (f"{len(card.node.members):,}" + " ✓" * card.selected, font(11), "text"),
        (card.brief_status.removeprefix("recall "), font(11), "muted"),
    )
    for number, (text, face, role) in enumerate(lines):
        line = QRectF(area.left() + 1, area.top() + 2 + 15 * number, area.width() - 2, 16)
        painting.draw_text(painter, line, text, face, role, painting.CENTRE)
    _draw_progress(painter, area, [card])


def draw_branch(
    painter: QPainter, path: QPainterPath, node: Node | None, whole: int, length: float, *, chosen: bool
) -> None:
    """That share of its length, to a node or else to outliers. Its width tells the share of `whole` boxes."""
    width, role = 1.5, "bad"
    if node:
        width += 6 * min(len(node.members) / whole, 1) ** 0.7
        role = "warning" if ".tail" in node.id else "good" if is_within(node.id, NEW_ID) else "faint"
        role = "accent" if chosen else role
    pen = QPen(colour(role), width, c=Qt.PenCapStyle.FlatCap)
    if length < 1:
        pen.setDashPattern([max(length * path.length() / width, 0.01), path.length()])
    painter.strokePath(path, pen)


def _draw_frame(painter: QPainter, area: QRectF, card: Card, chosen: bool) -> None:
    role = "accent" if chosen else "warning" if card.weakest else "outline"
    edge = QPen(colour(role), 1 if role == "outline" else 2.5)
    if not card.node.trainable:
        edge.setStyle(Qt.PenStyle.DashLine)
    painting.draw_rounded(painter, area, 6, colour("tint" if chosen else "well"), edge)


def _draw_progress(painter: QPainter, area: QRectF, cards: Sequence[Card]) -> None:
    for share in (card.progress for card in cards if card.progress is not None):
        bar = QRectF(area.left() + RIM, area.top() + HEADER - 3, max(6, share * (area.width() - 2 * RIM)), 3)
        painting.draw_rounded(painter, bar, 1.5, colour("accent"))


def draw_outliers_card(painter: QPainter, area: QRectF, number: int) -> QRectF:
    """Returns the room that is left for their pictures."""
    painting.draw_rounded(painter, area, 5, colour("surface"), QPen(colour("bad"), 1.2))
    face, words = font(11, bold=True), QRectF(area.left() + 4, area.top() + 1, area.width() - 6, 15)
    text = f"{number:,} ablated"
    if QFontMetricsF(face).horizontalAdvance(text) > words.width():
        text = f"{number:,} out"
    painting.draw_text(painter, words, text, face, "bad")
    return area.adjusted(RIM, 16, -RIM, -RIM)
