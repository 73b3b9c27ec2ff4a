"""The head of the review queue as a grid."""

from collections.abc import Sequence

from PIL import Image

from hdpm_core.data.boxes import Box
from hdpm_core.data.dataset import Dataset
from hdpm_core.pictures.sheet import CARD, EDGE, HIGHLIGHT, MUTED, Sheet, grid, shortened, wrapped
from hdpm_core.review.label_checks import Suspect

SHOWN = 15
_COLUMNS = 5
_CARD_WIDTH, _CARD_HEIGHT = 240, 276
_PICTURE_HEIGHT = 165
_PADDING = 10
_REASON_LINES = 4


def draw_outliers(suspects: Sequence[Suspect], dataset: Dataset) -> Image.Image:
    """The first `SHOWN` suspects, each in its surroundings and with its reason."""
    shown = suspects[:SHOWN]
    cards, width, height = grid(len(shown), _COLUMNS, _CARD_WIDTH, _CARD_HEIGHT)
    subtitle = f"The first {len(shown)} of {len(suspects)}, most suspect first." if shown else "None found."
    sheet = Sheet(width, height, "Labels that may be wrong or missing", subtitle)
    for rank, (suspect, card) in enumerate(zip(shown, cards, strict=True), start=1):
        sheet.rectangle(card, CARD, EDGE, radius=10)
        area = Box(
            card.x0 + _PADDING, card.y0 + _PADDING, card.x1 - _PADDING, card.y0 + _PICTURE_HEIGHT + _PADDING
        )
        if box := sheet.crop(dataset.image(suspect.image), suspect.box, area, context=0.35):
            sheet.rectangle(box, edge=HIGHLIGHT, width=2.5)
        sheet.text(area.x0, area.y1 + 16, shortened(f"{rank}. {suspect.image}", 15, area.width - 96), 15)
        sheet.text(area.x1, area.y1 + 16, f"suspicion {suspect.suspicion:.2f}", 13, MUTED, right=True)
        for number, line in enumerate(wrapped(suspect.reason, 12, area.width, _REASON_LINES)):
            sheet.text(area.x0, area.y1 + 37 + 16 * number, line, 12, MUTED)
    return sheet.finish()
