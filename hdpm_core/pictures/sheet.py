"""The look that the pictures share, and an antialiased page to draw them on."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from hdpm_core.base.errors import HdpmError
from hdpm_core.data.boxes import Box
from hdpm_core.data.images import read_image
from hdpm_core.model.tree import Sample

PAGE = "#f3f5f9"
CARD = "#ffffff"
EDGE = "#c9d1de"
TEXT = "#1b2433"
MUTED = "#5b677a"
ACCENT = "#1b66d2"
HIGHLIGHT = "#ffd43b"

MARGIN = 28
GAP = 14
HEADER_HEIGHT = 96
_MIN_WIDTH = 720
_TITLE_SIZE, _SUBTITLE_SIZE = 26, 15
_SUPERSAMPLING = 2


class Sheet:
    """A titled page. Its content starts at (`MARGIN`, `HEADER_HEIGHT`); all lengths are in final pixels."""

    def __init__(self, content_width: float, content_height: float, title: str, subtitle: str) -> None:
        width = max(content_width, _MIN_WIDTH)
        size = _scaled([width + 2 * MARGIN, HEADER_HEIGHT + content_height + MARGIN])
        self._image = Image.new("RGB", (size[0], size[1]), PAGE)
        self._pen = ImageDraw.Draw(self._image)
        self.text(MARGIN, 40, shortened(title, _TITLE_SIZE, width), _TITLE_SIZE)
        self.text(MARGIN, 70, shortened(subtitle, _SUBTITLE_SIZE, width), _SUBTITLE_SIZE, MUTED)

    def text(
        self, x: float, y: float, line: str, size: int, colour: str = TEXT, *, right: bool = False
    ) -> None:
        """One line, centred on `y`, that starts at `x`, or ends there if `right`."""
        scaled_x, scaled_y = _scaled([x, y])
        self._pen.text((scaled_x, scaled_y), line, colour, _font(size), "rm" if right else "lm")

    def rectangle(
        self, box: Box, fill: str | None = None, edge: str | None = None, width: float = 1, radius: float = 0
    ) -> None:
        self._pen.rounded_rectangle(
            _scaled(box), radius * _SUPERSAMPLING, fill, edge, round(width * _SUPERSAMPLING)
        )

    def line(self, points: np.ndarray, colour: str, width: float) -> None:
        self._pen.line(_scaled(points.ravel().tolist()), colour, round(width * _SUPERSAMPLING), joint="curve")

    def picture(self, pixels: np.ndarray, area: Box) -> Box:
        """Fit RGB pixels into the middle of `area`, keeping their shape. Tells where they went."""
        rows, columns = pixels.shape[:2]
        scale = min(area.width / columns, area.height / rows)
        spare_x, spare_y = (area.width - columns * scale) / 2, (area.height - rows * scale) / 2
        place = Box(area.x0 + spare_x, area.y0 + spare_y, area.x1 - spare_x, area.y1 - spare_y)
        x0, y0, x1, y1 = _scaled(place)
        resized = Image.fromarray(pixels).resize((max(x1 - x0, 1), max(y1 - y0, 1)), Image.Resampling.LANCZOS)
        self._image.paste(resized, (x0, y0))
        return place

    def sample(self, sample: Sample, area: Box, *, context: float = 0.0) -> Box | None:
        """Show a box's surroundings in `area`, with `context` of its size to spare on each side.

        Tells where the box itself went, or None if its image can no longer be read.
        """
        self.rectangle(area, PAGE)
        try:
            image = read_image(sample.path, upright=sample.upright)
        except HdpmError:
            self.text(area.x0 + 4, (area.y0 + area.y1) / 2, "no image", 12, MUTED)
            return None
        box = sample.box
        zoom = (1 + 2 * context) * max(box.width / area.width, box.height / area.height)
        left, right = _span((box.x0 + box.x1) / 2, zoom * area.width, image.shape[1])
        top, bottom = _span((box.y0 + box.y1) / 2, zoom * area.height, image.shape[0])
        place = self.picture(image[top:bottom, left:right], area)
        return mapped(box, Box(left, top, right, bottom), place)

    def finish(self) -> Image.Image:
        return self._image.reduce(_SUPERSAMPLING)


def grid(count: int, most_columns: int, width: float, height: float) -> tuple[list[Box], float, float]:
    """Places for `count` cells in reading order, and the width and height that they fill."""
    columns = max(min(count, most_columns), 1)
    corners = [
        (MARGIN + index % columns * (width + GAP), HEADER_HEIGHT + index // columns * (height + GAP))
        for index in range(count)
    ]
    cells = [Box(x, y, x + width, y + height) for x, y in corners]
    return cells, columns * (width + GAP) - GAP, cells[-1].y1 - HEADER_HEIGHT if cells else 0


def mapped(box: Box, source: Box, target: Box) -> Box:
    """Where `box` lies, clipped, when `source` is stretched over `target`."""
    x0, x1 = np.interp([box.x0, box.x1], [source.x0, source.x1], [target.x0, target.x1])
    y0, y1 = np.interp([box.y0, box.y1], [source.y0, source.y1], [target.y0, target.y1])
    return Box(x0, y0, x1, y1)


def text_width(line: str, size: int) -> float:
    return _font(size).getlength(line) / _SUPERSAMPLING


def shortened(text: str, size: int, width: float) -> str:
    """The text on one line, cut to fit."""
    line = " ".join(text.split())
    if text_width(line, size) <= width:
        return line
    while line and text_width(f"{line}…", size) > width:
        line = line[:-1]
    return f"{line}…"


def wrapped(text: str, size: int, width: float, most_lines: int) -> list[str]:
    lines: list[str] = []
    for word in text.split():
        if lines and (len(lines) == most_lines or text_width(f"{lines[-1]} {word}", size) <= width):
            lines[-1] += f" {word}"
        else:
            lines.append(word)
    return [shortened(line, size, width) for line in lines]


def _span(centre: float, length: float, limit: int) -> tuple[int, int]:
    """Whole pixels about `centre`, slid to lie within 0 to `limit`."""
    whole = min(max(round(length), 1), limit)
    start = min(max(round(centre - whole / 2), 0), limit - whole)
    return start, start + whole


def _scaled(lengths: Sequence[float]) -> list[int]:
    return [round(length * _SUPERSAMPLING) for length in lengths]


@cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size * _SUPERSAMPLING)
