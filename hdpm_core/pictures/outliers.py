"""The outliers of training as a ranked grid."""

from collections.abc import Sequence

from PIL import Image

from hdpm_core.data.boxes import Box
from hdpm_core.model.tree import Tree
from hdpm_core.pictures.sheet import CARD, EDGE, HIGHLIGHT, MUTED, Sheet, grid, shortened, wrapped
from hdpm_core.review.outliers import Outlier

SHOWN = 15
_COLUMNS = 5
_CARD_WIDTH, _CARD_HEIGHT = 240, 276
_PICTURE_HEIGHT = 165
_PADDING = 10
_REASON_LINES = 4


def draw_outliers(tree: Tree, outliers: Sequence[Outlier]) -> Image.Image:
    """The first `SHOWN` of the ranked outliers, each in its surroundings and with its reason."""
    shown = outliers[:SHOWN]
    cards, width, height = grid(len(shown), _COLUMNS, _CARD_WIDTH, _CARD_HEIGHT)
    subtitle = (
        f"The {len(shown)} of {len(tree.samples)} that training fits worst." if shown else "None found."
    )
    sheet = Sheet(width, height, f"Outliers among the {tree.class_name} boxes", subtitle)
    for rank, (outlier, card) in enumerate(zip(shown, cards, strict=True), start=1):
        sheet.rectangle(card, CARD, EDGE, radius=10)
        area = Box(
            card.x0 + _PADDING, card.y0 + _PADDING, card.x1 - _PADDING, card.y0 + _PICTURE_HEIGHT + _PADDING
        )
        if box := sheet.sample(outlier.sample, area, context=0.35):
            sheet.rectangle(box, edge=HIGHLIGHT, width=2.5)
        sheet.text(area.x0, area.y1 + 16, shortened(f"{rank}. {outlier.sample.image}", 15, area.width), 15)
        for number, line in enumerate(wrapped(outlier.reason, 12, area.width, _REASON_LINES)):
            sheet.text(area.x0, area.y1 + 37 + 16 * number, line, 12, MUTED)
    return sheet.finish()
