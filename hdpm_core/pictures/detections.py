"""Detections drawn on their images."""

from collections.abc import Mapping, Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from hdpm_core.data.boxes import Box
from hdpm_core.data.classes import tidy
from hdpm_core.metrics.calibration import score_text
from hdpm_core.model.tree import ROOT_ID, node_title
from hdpm_core.ops.detections import Detection
from hdpm_core.pictures.sheet import CARD, HIGHLIGHT, TEXT, Sheet, grid, mapped, shortened, text_width

_COLUMNS = 3
_CELL_WIDTH, _CELL_HEIGHT = 480, 360
_SMALLEST_TEXT, _TEXT_SHARE = 12, 1 / 60  # pixels, and of an image's longer side
_LABEL_SIZE, _LABEL_HEIGHT, _LABEL_PADDING = 13, 19, 5
_TITLE = "Detections"
_LEGEND = (
    "Each label gives the class, the confidence and any sub-category that fired. Thin squares are parts."
)


def draw_detections(
    image: np.ndarray, detections: Sequence[Detection], colours: Mapping[str, str], *, calibrated: bool
) -> Image.Image:
    """A copy of one RGB image at its own size, with its detections (best first) in their classes' colours."""
    picture = Image.fromarray(image)
    pen, size = ImageDraw.Draw(picture), max(_SMALLEST_TEXT, round(max(picture.size) * _TEXT_SHARE))
    font, padding = ImageFont.load_default(size), size // 4
    for detection in reversed(detections):
        pen.rectangle(detection.box, outline=colours[detection.class_name], width=size // 6)
    for detection in reversed(detections):
        label = f"{tidy(detection.class_name)} {score_text(detection.score, calibrated)}"
        label += "" if detection.track is None else f" #{detection.track}"
        width, height = font.getlength(label) + 2 * padding, size + 2 * padding
        x, y = max(min(detection.box.x0, picture.width - width), 0), max(detection.box.y0 - height, 0)
        pen.rectangle((x, y, x + width, y + height), colours[detection.class_name])
        pen.text((x + padding, y + height / 2), label, TEXT, font, "lm")
    return picture


def draw_detection_sheet(results: Sequence[tuple[np.ndarray, Sequence[Detection]]]) -> Image.Image:
    """A grid of RGB images, each with its detections (best first)."""
    cells, width, height = grid(len(results), _COLUMNS, _CELL_WIDTH, _CELL_HEIGHT)
    sheet = Sheet(width, height, _TITLE, _LEGEND)
    for (image, detections), cell in zip(results, cells, strict=True):
        whole, place = Box(0, 0, image.shape[1], image.shape[0]), sheet.picture(image, cell)
        for detection in reversed(detections):
            for part in detection.parts:
                sheet.rectangle(mapped(part, whole, place), edge=CARD, width=0.5)
            sheet.rectangle(mapped(detection.box, whole, place), edge=HIGHLIGHT, width=2.5)
        for detection in reversed(detections):
            _draw_label(sheet, detection, mapped(detection.box, whole, place), place)
    return sheet.finish()


def _draw_label(sheet: Sheet, detection: Detection, box: Box, place: Box) -> None:
    """Above the box, and moved as needed to stay on the image."""
    label = f"{detection.class_name} {detection.score:.2f}"
    if detection.node_id != ROOT_ID:
        label += f" · {node_title(detection.node_id)}"
    label = shortened(label, _LABEL_SIZE, place.width - 2 * _LABEL_PADDING)
    width = text_width(label, _LABEL_SIZE) + 2 * _LABEL_PADDING
    x, y = min(box.x0, place.x1 - width), max(box.y0 - _LABEL_HEIGHT, place.y0)
    sheet.rectangle(Box(x, y, x + width, y + _LABEL_HEIGHT), HIGHLIGHT)
    sheet.text(x + _LABEL_PADDING, y + _LABEL_HEIGHT / 2, label, _LABEL_SIZE)
