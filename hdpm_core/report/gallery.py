"""Thumbnails that travel inside the page."""

import base64
import io
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element

from PIL import Image, ImageDraw

from hdpm_core.base.errors import HdpmError
from hdpm_core.base.monitor import Monitor
from hdpm_core.data.boxes import Box
from hdpm_core.data.images import crop, crop_frame, read_image
from hdpm_core.pictures.sheet import HIGHLIGHT
from hdpm_core.report.markup import tag

_PLAIN_SIDE, _FRAMED_SIDE = 128, 256
_CONTEXT = 0.35  # of a framed box's size, on each side


class Crop(NamedTuple):
    name: str
    path: Path
    upright: bool
    box: Box


def thumbnails(crops: Sequence[Crop], monitor: Monitor, *, framed: bool = False) -> list[Element]:
    """Each box alone, or `framed` in its surroundings."""
    return list(monitor.map(lambda source: _thumbnail(source, framed), crops))


def captioned(crops: Sequence[Crop], captions: Sequence[str], monitor: Monitor) -> Element:
    figures = (
        tag("figure", picture, tag("figcaption", tag("b", source.name), caption))
        for source, caption, picture in zip(
            crops, captions, thumbnails(crops, monitor, framed=True), strict=True
        )
    )
    return tag("div", *figures, class_="figures")


def _thumbnail(source: Crop, framed: bool) -> Element:
    try:
        image = read_image(source.path, upright=source.upright)
    except HdpmError:
        return tag("span", "no image", class_="thumbnail", title=source.name)
    box = source.box
    side, context = (_FRAMED_SIDE, _CONTEXT) if framed else (_PLAIN_SIDE, 0.0)
    pixels = crop(image, box, context)
    scale = side / max(pixels.shape[:2])
    picture = Image.fromarray(pixels).resize(
        [max(round(length * scale), 1) for length in pixels.shape[1::-1]]
    )
    if framed:
        left, top, _, _ = crop_frame(box, context, image.shape[1], image.shape[0])
        frame = [(edge - start) * scale for edge, start in zip(box, (left, top) * 2, strict=True)]
        ImageDraw.Draw(picture).rectangle(frame, outline=HIGHLIGHT, width=3)
    picture.save(data := io.BytesIO(), "JPEG", quality=80)
    address = f"data:image/jpeg;base64,{base64.b64encode(data.getvalue()).decode()}"
    return tag("img", src=address, alt=source.name, title=source.name, class_="thumbnail")
