"""Places the tree from left to right: a fork for each node that splits, and rows of cards for the leaves."""

from dataclasses import dataclass, field
from itertools import chain, zip_longest

import numpy as np
from PySide6.QtCore import QPointF, QRectF, QSizeF
from PySide6.QtGui import QPainterPath

from hdpm_core.model.tree import NEW_ID, ROOT_ID, Node, Tree

HEADER, RIM = 20, 3  # of a card, in pixels
OUTLIERS = ".ablated"  # after an open node's id, it names the card of those that it has `left_behind`
READABLE = QSizeF(76, 50)  # a branch stays closed if a card in it would be smaller
_ROOMY_ROW = 110  # pixels. Rows hold more cards before they get lower than this
_FORK, _REACH = QSizeF(66, 50), 20  # the reach is from one level to the next
_GAP, _RAIL = 5, 13  # between the cards of a row, and above it, where their branches run
_MOST_ABREAST = 6


@dataclass
class TreeLayout:
    areas: dict[str, QRectF] = field(default_factory=dict)  # of the nodes on show, parents first
    opened: set[str] = field(default_factory=set)  # those that show their children, and so are forks
    outliers: dict[str, QRectF] = field(default_factory=dict)  # of an open node's `left_behind`
    branches: dict[str, QPainterPath] = field(default_factory=dict)  # to each of both, from its parent

    @staticmethod
    def of(tree: Tree, top: str, area: QRectF) -> "TreeLayout":
        """The `top` node always shows its children, and the others do while there is room, level by level."""
        if not tree.children(top):
            return TreeLayout({top: area})
        layout, waiting = TreeLayout(opened={top}), tree.children(top)
        for node in waiting:
            if children := tree.children(node.id):
                rows = _rows(tree, top, layout.opened | {node.id}, area.width(), _MOST_ABREAST)
                width = area.width() - _indent(node.id, top) - _FORK.width() - _REACH
                if width >= READABLE.width() and len(rows) * (READABLE.height() + _RAIL) <= area.height():
                    layout.opened.add(node.id)
                    waiting += children
        choices = [_rows(tree, top, layout.opened, area.width(), n) for n in range(1, _MOST_ABREAST + 1)]
        rows = next((rows for rows in choices if len(rows) * _ROOMY_ROW <= area.height()), choices[-1])
        layout._place(tree, top, area, rows)
        return layout

    def _place(self, tree: Tree, top: str, area: QRectF, rows: list[list[str]]) -> None:
        places, rails, height = {}, {}, area.height() / len(rows)
        for number, names in enumerate(rows):
            left, rail = area.left() + _indent(names[0], top), area.top() + number * height + 4
            step = (area.right() - left + _GAP) / len(names)
            for place, name in enumerate(names):
                corner = QPointF(round(left + place * step), round(rail + _RAIL - 4))
                places[name] = QRectF(corner, QSizeF(int(step - _GAP), int(height - _RAIL)))
                if place:  # the first is reached from its side
                    rails[name] = QPointF(left, rail + 2)
        for name in sorted(self.opened, key=len, reverse=True):
            middles = [place.center().y() for other, place in places.items() if _parent(other) == name]
            middle = (min(middles) + max(middles)) / 2
            places[name] = QRectF(
                QPointF(area.left() + _indent(name, top), middle - _FORK.height() / 2), _FORK
            )
        for name in places.keys() - {top}:
            self.branches[name] = _branch(places[_parent(name)], places[name], rails.get(name))
        self.areas = {name: places[name] for name in tree.nodes if name in places}
        self.outliers = {name: places[name + OUTLIERS] for name in self.opened if name + OUTLIERS in places}


def _parent(name: str) -> str:
    return name.rpartition(".")[0]


def _indent(name: str, top: str) -> float:
    return (name.count(".") - top.count(".")) * (_FORK.width() + _REACH)


def _rows(tree: Tree, node_id: str, opened: set[str], width: float, abreast: int) -> list[list[str]]:
    """The cards below an open node, whose fork begins `width` from the right edge. A row's are siblings."""
    width -= _FORK.width() + _REACH
    children = [child.id for child in tree.children(node_id)]
    rows = [row for name in children if name in opened for row in _rows(tree, name, opened, width, abreast)]
    cards = [name for name in children if name not in opened]
    cards += [node_id + OUTLIERS] * bool(left_behind(tree, node_id))
    abreast = _MOST_ABREAST if node_id == NEW_ID else abreast  # they must not crowd out the labelled ones
    abreast = max(1, min(abreast, int((width + _GAP) // (READABLE.width() + _GAP))))
    own = [row.tolist() for row in np.array_split(cards, -(-len(cards) // abreast))] if cards else []
    return own + rows if children[0] not in opened else rows + own


def _branch(fork: QRectF, card: QRectF, rail: QPointF | None) -> QPainterPath:
    start, end = QPointF(fork.right(), fork.center().y()), rail or QPointF(card.left(), card.center().y())
    path, bend = QPainterPath(start), QPointF(0.7 * _REACH, 0)
    path.cubicTo(start + bend, end - bend, end)
    if rail:
        above = QPointF(card.center().x(), rail.y())
        path.lineTo(above - bend)
        path.quadTo(above, QPointF(above.x(), card.top()))
    return path


def inside(card: QRectF) -> QRectF:
    return card.adjusted(RIM, HEADER, -RIM, -RIM)


def outliers_of(tree: Tree, node: Node) -> tuple[int, ...]:
    """The members that training ablated, the lowest score first."""
    fit = node.fit or tree.nodes[ROOT_ID].fit
    return tuple(sorted(tree.ablated_in(node), key=lambda i: (fit.fitted_margins[i], i))) if fit else ()


def left_behind(tree: Tree, node_id: str) -> list[int]:
    """The node's outliers that went to none of its children."""
    outliers = outliers_of(tree, tree.nodes[node_id])
    placed = {index for child in tree.children(node_id) for index in child.members} if outliers else ()
    return [index for index in outliers if index not in placed]


def pictured(tree: Tree, node_id: str) -> list[int]:
    """The members for a closed card's mosaic. Its children take turns, so that it shows all its looks."""
    node = tree.nodes[node_id]
    turns = zip_longest(*(pictured(tree, child.id) for child in tree.children(node_id)))
    outliers, ordered = tree.ablated_in(node), dict.fromkeys(chain(*turns, node.members))
    return [index for index in ordered if index is not None and index not in outliers]
