"""Places the tree as a treemap: each node's area follows its count, and its children lie inside it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate, chain, zip_longest

from PySide6.QtCore import QRectF, QSizeF

from hdpm_core.model.tree import ROOT_ID, Node, Tree

HEADER, RIM = 20, 3  # of a card, in pixels
_GAP = 4
_LEAST = QSizeF(104, 64)  # that a card is given, however few its boxes, if there is room
_READABLE = QSizeF(84, 50)  # a branch stays closed if a card in it would be smaller


@dataclass
class Treemap:
    areas: dict[str, QRectF] = field(default_factory=dict)  # of the cards on show, parents first
    opened: set[str] = field(default_factory=set)  # those that show their children
    outliers: dict[str, QRectF] = field(default_factory=dict)  # of an open node's `left_behind`

    @staticmethod
    def of(tree: Tree, top: str, area: QRectF) -> "Treemap":
        """The `top` node fills the area, and always shows its children."""
        result, waiting = Treemap(), [(top, area)]
        for node_id, card in waiting:
            result.areas[node_id] = card
            if not (children := tree.children(node_id)):
                continue
            counts = [len(child.members) for child in children]
            if behind := left_behind(tree, node_id):
                counts.append(len(behind))
            places = divide(inside(card), counts)
            if node_id == top or all(place.size().expandedTo(_READABLE) == place.size() for place in places):
                result.opened.add(node_id)
                waiting += zip((child.id for child in children), places, strict=False)
                if behind:
                    result.outliers[node_id] = places[-1]
        return result


def inside(card: QRectF) -> QRectF:
    return card.adjusted(RIM, HEADER, -RIM, -RIM)


def outliers_of(tree: Tree, node: Node) -> tuple[int, ...]:
    """The members that training ablated, the lowest score first."""
    fit = node.fit or tree.nodes[ROOT_ID].fit
    return tuple(sorted(tree.ablated_in(node), key=lambda i: (fit.fitted_margins[i], i))) if fit else ()


def left_behind(tree: Tree, node_id: str) -> list[int]:
    """The node's outliers that went to none of its children."""
    placed = {index for child in tree.children(node_id) for index in child.members}
    return [index for index in outliers_of(tree, tree.nodes[node_id]) if index not in placed]


def pictured(tree: Tree, node_id: str) -> list[int]:
    """The members for a closed card's mosaic. Its children take turns, so that it shows all its looks."""
    node = tree.nodes[node_id]
    turns = zip_longest(*(pictured(tree, child.id) for child in tree.children(node_id)))
    outliers, ordered = tree.ablated_in(node), dict.fromkeys(chain(*turns, node.members))
    return [index for index in ordered if index is not None and index not in outliers]


def divide(area: QRectF, counts: Sequence[int]) -> list[QRectF]:
    """A rectangle for each count, in order: halves the counts, cuts across the longer side, and repeats."""
    if len(counts) == 1:
        return [area]
    sums = list(accumulate(counts))
    first = min(range(1, len(counts)), key=lambda number: abs(2 * sums[number - 1] - sums[-1]))
    wide = area.width() / _LEAST.width() >= area.height() / _LEAST.height()
    size, least = (area.size(), _LEAST) if wide else (area.size().transposed(), _LEAST.transposed())
    length, abreast = max(0.0, size.width() - _GAP), max(1, size.height() // least.height())
    before, after = (-(-cards // abreast) * least.width() for cards in (first, len(counts) - first))
    if before + after <= length:
        cut = min(max(length * sums[first - 1] / sums[-1], before), length - after)
    else:
        cut = length * first / len(counts)
    one, other, cut = QRectF(area), QRectF(area), round(cut)
    if wide:
        one.setWidth(cut)
        other.setLeft(min(one.right() + _GAP, area.right()))
    else:
        one.setHeight(cut)
        other.setTop(min(one.bottom() + _GAP, area.bottom()))
    return divide(one, counts[:first]) + divide(other, counts[first:])
