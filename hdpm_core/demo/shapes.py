"""Vector figures made of polygons, and their antialiased rendering. y points down."""

import colorsys
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw

Colour = tuple[int, int, int]

WHITE: Colour = (250, 250, 244)
INK: Colour = (22, 26, 44)
_SUPERSAMPLING = 3
_POINTS_PER_SPAN = 6


@dataclass(frozen=True, eq=False)
class Shape:
    """A filled polygon (n, 2). Its `markings` are clipped to it, and a `rounded` one is lit from above."""

    outline: np.ndarray
    colour: Colour
    markings: Sequence["Shape"] = ()
    rounded: bool = False


Figure = list[Shape]  # back to front


def hsv(hue: float, saturation: float, value: float) -> Colour:
    red, green, blue = (round(255 * part) for part in colorsys.hsv_to_rgb(hue % 1, saturation, value))
    return red, green, blue


def mix(first: Colour, second: Colour, share: float) -> Colour:
    red, green, blue = (round(a + share * (b - a)) for a, b in zip(first, second, strict=True))
    return red, green, blue


def curve(points: ArrayLike, *, closed: bool = True) -> np.ndarray:
    """A Catmull-Rom spline through points (n, d). A repeated point makes a corner."""
    knots = np.asarray(points, dtype=float)
    spans = np.arange(len(knots) - (not closed))[:, None] + np.arange(-1, 3)
    controls = knots.take(spans, axis=0, mode="wrap" if closed else "clip")
    powers = (np.arange(_POINTS_PER_SPAN) / _POINTS_PER_SPAN)[:, None] ** np.arange(4)
    blend = powers @ np.array([[0, 2, 0, 0], [-1, 0, 1, 0], [2, -5, 4, -1], [-1, 3, -3, 1]]) / 2
    smooth = (blend @ controls).reshape(-1, knots.shape[1])
    return smooth if closed else np.vstack([smooth, knots[-1]])


def directions(angles: ArrayLike) -> np.ndarray:
    """Unit vectors (..., 2) at angles in radians, clockwise from the right."""
    return np.stack([np.cos(angles), np.sin(angles)], axis=-1)


_CIRCLE = directions(np.linspace(0, 2 * np.pi, 32, endpoint=False))


def oval(x: float, y: float, radius: float, height_radius: float | None = None) -> np.ndarray:
    return _CIRCLE * (radius, height_radius or radius) + (x, y)


def ribbon(spine: ArrayLike) -> np.ndarray:
    """The outline of a smooth stroke through points (n, 3): x, y and half its width there."""
    path = curve(spine, closed=False)
    along = np.gradient(path[:, :2], axis=0)
    across = along[:, ::-1] * (-1, 1) * (path[:, 2] / np.maximum(np.hypot(*along.T), 1e-9))[:, None]
    return np.vstack([path[:, :2] + across, (path[:, :2] - across)[::-1]])


def spike(base: ArrayLike, tip: ArrayLike, half_width: float) -> np.ndarray:
    start, end = np.asarray(base, dtype=float), np.asarray(tip, dtype=float)
    across = (end - start)[::-1] * (-1, 1) * half_width / np.hypot(*(end - start))
    return np.array([start + across, end, start - across])


def posed(figure: Sequence[Shape], turn: float = 0, stretch: float = 1, bend: float = 0) -> Figure:
    """The figure arched by `bend`, made `stretch` times as tall, and turned clockwise by `turn` radians."""
    rotation = np.array([[np.cos(turn), np.sin(turn)], [-np.sin(turn), np.cos(turn)]])

    def move(shape: Shape) -> Shape:
        x, y = shape.outline.T
        outline = np.column_stack([x, stretch * y + bend * x * x]) @ rotation
        return replace(shape, outline=outline, markings=[move(marking) for marking in shape.markings])

    return [move(shape) for shape in figure]


def render(figure: Figure, size: float) -> Image.Image:
    """An RGBA picture that fits the figure tightly, and has the area of a square of side `size`."""
    corners = np.vstack([shape.outline for shape in figure])
    origin, extent = corners.min(axis=0), np.ptp(corners, axis=0)
    scale = _SUPERSAMPLING * size / np.sqrt(extent.prod())
    canvas = Image.new("RGBA", _pixels(extent * scale))
    pen = ImageDraw.Draw(canvas)
    for shape in figure:
        outline = (shape.outline - origin) * scale
        if shape.markings or shape.rounded:
            corner = np.floor(outline.min(axis=0))
            patch = _patch(shape, origin + corner / scale, scale)
            mask = Image.new("1", patch.size)
            ImageDraw.Draw(mask).polygon((outline - corner).ravel().tolist(), fill=1)
            canvas.paste(patch, (int(corner[0]), int(corner[1])), mask)
        else:
            pen.polygon(outline.ravel().tolist(), fill=shape.colour)
    return canvas.reduce(_SUPERSAMPLING)


def _patch(shape: Shape, origin: np.ndarray, scale: float) -> Image.Image:
    """The shape's colour, markings and shading over the whole rectangle around it."""
    patch = Image.new("RGB", _pixels((shape.outline.max(axis=0) - origin) * scale), shape.colour)
    pen = ImageDraw.Draw(patch)
    for marking in shape.markings:
        pen.polygon(((marking.outline - origin) * scale).ravel().tolist(), fill=marking.colour)
    if shape.rounded:
        heights = np.linspace(0, 1, patch.height)[:, None]
        for colour, strength in ((WHITE, 70 * (1 - heights) ** 3), (INK, 105 * heights**2.5)):
            mask = Image.fromarray(strength.astype(np.uint8)).resize(patch.size, Image.Resampling.NEAREST)
            patch.paste(colour, mask=mask)
    return patch


def _pixels(extent: np.ndarray) -> tuple[int, int]:
    return int(extent[0]) + 1, int(extent[1]) + 1
