"""The tree of sub-categories as cards, growing from left to right."""

import numpy as np
from PIL import Image

from hdpm_core.base.wording import count
from hdpm_core.data.boxes import Box
from hdpm_core.model.tree import ROOT_ID, Node, Tree
from hdpm_core.pictures.sheet import (
    ACCENT,
    CARD,
    EDGE,
    GAP,
    HEADER_HEIGHT,
    MARGIN,
    MUTED,
    Sheet,
    shortened,
    text_width,
)

_THUMBNAILS = 4
_THUMBNAIL_SIDE = 62
_THUMBNAIL_STEP = _THUMBNAIL_SIDE + 4
_PADDING = 10
_CARD_WIDTH = 2 * _PADDING + (_THUMBNAILS - 1) * _THUMBNAIL_STEP + _THUMBNAIL_SIDE
_CARD_HEIGHT = 124
_LEVEL_GAP = 46


def draw_tree(tree: Tree) -> Image.Image:
    """A card for each node: its most typical boxes, their number, its AP, and whether it was selected."""
    cards = card_places(tree)
    selected = tree.selection.node_ids if tree.selection else ()
    sheet = Sheet(
        max((card.x1 - MARGIN for card in cards.values()), default=0),
        max((card.y1 - HEADER_HEIGHT for card in cards.values()), default=0),
        f"Sub-categories of {tree.class_name}",
        _summary(tree),
    )
    for node in tree.nodes.values():
        if node.parent_id is not None:
            sheet.line(_branch(cards[node.parent_id], cards[node.id]), EDGE, 2)
    for node in tree.nodes.values():
        _draw_card(sheet, tree, node, cards[node.id], selected=node.id in selected)
    return sheet.finish()


def card_places(tree: Tree) -> dict[str, Box]:
    """A column for each level and a row for each leaf. A parent is level with the middle of its children."""
    cards: dict[str, Box] = {}

    def place(node: Node, top: float) -> float:
        children, bottom = tree.children(node.id), top
        for child in children:
            bottom = place(child, bottom)
        x = MARGIN + (node.depth - 1) * (_CARD_WIDTH + _LEVEL_GAP)
        y = (cards[children[0].id].y0 + cards[children[-1].id].y0) // 2 if children else top
        cards[node.id] = Box(x, y, x + _CARD_WIDTH, y + _CARD_HEIGHT)
        return max(bottom, top + _CARD_HEIGHT + GAP)

    if ROOT_ID in tree.nodes:
        place(tree.nodes[ROOT_ID], HEADER_HEIGHT)
    return cards


def _summary(tree: Tree) -> str:
    if tree.selection is None:
        return "Training has not finished."
    aps = tree.selection.validation_aps
    if len(aps) == 1:
        return "The detector is the root alone."
    return f"Validation AP: {aps[0]:.1f} for the root alone, {aps[-1]:.1f} for the selected nodes together."


def _branch(parent: Box, child: Box) -> np.ndarray:
    along = np.linspace(0, 1, 24)
    start, end = (parent.y0 + parent.y1) / 2, (child.y0 + child.y1) / 2
    eased = along * along * (3 - 2 * along)
    return np.column_stack([parent.x1 + along * (child.x0 - parent.x1), start + eased * (end - start)])


def _draw_card(sheet: Sheet, tree: Tree, node: Node, card: Box, *, selected: bool) -> None:
    sheet.rectangle(card, CARD, ACCENT if selected else EDGE, width=2.5 if selected else 1, radius=10)
    left, right = card.x0 + _PADDING, card.x1 - _PADDING
    sheet.text(left, card.y0 + 18, shortened(tree.short_title(node.id), 16, right - left - 80 * selected), 16)
    if selected:
        tag = Box(right - text_width("selected", 12) - 16, card.y0 + 9, right, card.y0 + 28)
        sheet.rectangle(tag, ACCENT, radius=9)
        sheet.text(tag.x0 + 8, card.y0 + 18, "selected", 12, CARD)

    for slot, index in enumerate(node.members[:_THUMBNAILS]):
        x, y = left + slot * _THUMBNAIL_STEP, card.y0 + 34
        sheet.sample(tree.samples[index], Box(x, y, x + _THUMBNAIL_SIDE, y + _THUMBNAIL_SIDE))
    sheet.text(left, card.y1 - 15, count(len(node.members), "box", "boxes"), 13, MUTED)
    sheet.text(right, card.y1 - 15, _status(node), 13, MUTED, right=True)


def _status(node: Node) -> str:
    if node.fit is not None and not node.needs_training:
        return f"AP {node.fit.validation_ap:.1f}"
    return "not trained yet" if node.trainable else "too few to train"
