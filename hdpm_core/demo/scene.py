"""One underwater picture, painted from the back to the front."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageFilter, ImageOps

from hdpm_core.data.boxes import Box
from hdpm_core.demo.props import PLANTS, REEF, Drawing
from hdpm_core.demo.shapes import WHITE, Colour, hsv, mix, render
from hdpm_core.ops.boxes import box_iou

_VARIANTS = 8
_PLACING_TRIES = 60
_GRAIN = 2.0  # grey levels


@dataclass(frozen=True)
class Scenery:
    """Plants and reef drawn once, and reused at many sizes: drawing each afresh would be slow."""

    plants: list[Image.Image]
    reef: list[Image.Image]

    @staticmethod
    def draw(rng: Generator) -> "Scenery":
        def variants(drawings: tuple[Drawing, ...]) -> list[Image.Image]:
            return [render(drawing(rng), 100) for drawing in drawings for _ in range(_VARIANTS)]

        return Scenery(variants(PLANTS), variants(REEF))


class DemoScene:
    """Starts as water and sea bed. Add swimmers, then `finish` it."""

    def __init__(self, size: tuple[int, int], scenery: Scenery, rng: Generator) -> None:
        self._scenery, self._rng = scenery, rng
        self._taken: list[Box] = []
        hue, light = rng.uniform(0.47, 0.58), rng.uniform(0.68, 0.98)
        surface, deep = hsv(hue, rng.uniform(0.5, 0.75), light), hsv(hue + 0.08, 0.88, 0.5 * light)
        self._water = mix(surface, deep, 0.6)
        self._image = _water(size, surface, deep, rng)
        bed = rng.uniform(0.72, 0.92)
        for distance, level in ((0.88, bed - 0.1), (0.55, bed), (0.15, bed + 0.09)):
            self._add_bed(level, distance)

    def find_room(self, width: int, height: int) -> Box:
        """Reserve a place that overlaps the earlier ones as little as it can."""
        room = np.array(self._image.size) - (width, height)
        corners = self._rng.integers(2, room - 1, (_PLACING_TRIES, 2))
        places = np.hstack([corners, corners + np.array([width, height])])
        crowding = box_iou(places, np.array(self._taken).reshape(-1, 4)).sum(axis=1)
        self._taken.append(Box(*places[crowding.argmin()].tolist()))
        return self._taken[-1]

    def add_swimmer(self, sprite: Image.Image) -> Box:
        """Place it facing either way, at some distance in the water."""
        box = self.find_room(*sprite.size)
        self._paste(sprite, box.x0, box.y0, distance=self._rng.uniform(0, 0.6) ** 2)
        return box

    def grow_over(self, box: Box) -> None:
        """Hide part of the box behind a plant in the foreground, if one can reach it."""
        height = self._image.height - box.y0 + 5
        if height < 190:
            x = box.x0 + box.width * self._rng.choice([0.1, 0.9])
            self._add_prop(self._scenery.plants, x, self._image.height + 5, height, distance=0)

    def finish(self) -> Image.Image:
        self._add_bubbles()
        grain = self._rng.standard_normal((self._image.height, self._image.width, 1), dtype=np.float32)
        return Image.fromarray((np.asarray(self._image) + _GRAIN * grain).clip(0, 255).astype(np.uint8))

    def _add_bed(self, level: float, distance: float) -> None:
        """A bank of sand whose top is near `level` of the height, and what grows on it."""
        rng, (width, height) = self._rng, self._image.size
        x = np.arange(width)
        top = (
            level * height + 10 * np.sin(x / 70 + rng.uniform(0, 6)) + 3 * np.sin(x / 23 + rng.uniform(0, 6))
        )
        cover = (np.arange(height)[:, None] - top).clip(0, 1)
        sand = mix(hsv(0.11, 0.38, 0.92), self._water, min(distance + 0.12, 0.93))
        self._image.paste(sand, mask=Image.fromarray((255 * cover).astype(np.uint8)))
        for column in rng.integers(0, width, rng.integers(3, 7) * width // 320):
            if rng.random() < 0.45:
                props, tall = self._scenery.plants, rng.uniform(60, 130 + 70 * distance)
            else:
                props, tall = self._scenery.reef, rng.uniform(28, 70)
            self._add_prop(props, column, top[column] + rng.uniform(6, 16), tall, distance)

    def _add_prop(
        self, props: list[Image.Image], x: float, foot: float, height: float, distance: float
    ) -> None:
        sprite = props[self._rng.integers(len(props))]
        width = round(sprite.width * height / sprite.height * self._rng.uniform(0.8, 1.1))
        sprite = sprite.resize((width, round(height)), Image.Resampling.BILINEAR)
        self._paste(sprite, x - width / 2, foot - height, distance)

    def _paste(self, sprite: Image.Image, x: float, y: float, distance: float) -> None:
        """At a `distance` of 1 a thing has faded wholly into the colour of the water."""
        if self._rng.random() < 0.5:
            sprite = ImageOps.mirror(sprite)
        faded = Image.blend(sprite.convert("RGB"), Image.new("RGB", sprite.size, self._water), distance)
        self._image.paste(faded, (round(x), round(y)), sprite)

    def _add_bubbles(self) -> None:
        rng, (width, height) = self._rng, self._image.size
        mask = Image.new("L", (3 * width, 3 * height))
        pen = ImageDraw.Draw(mask)
        for source in rng.uniform((0, 0.3 * height), (width, height), (rng.integers(1, 4), 2)):
            for step in range(rng.integers(3, 8)):
                x, y = 3 * (source + rng.normal((0, -14 * step), 4))
                pen.circle((x, y), rng.uniform(4, 8 + 1.5 * step), fill=35, outline=150, width=2)
        self._image.paste(WHITE, mask=mask.reduce(3))


def _water(size: tuple[int, int], surface: Colour, deep: Colour, rng: Generator) -> Image.Image:
    """Water that darkens with depth, crossed by shafts of sunlight. It is smooth, so it is made small."""
    depth, across = np.mgrid[0:1:60j, 0:1:120j]
    bearing = np.arctan2(across - rng.uniform(-0.2, 1.2), depth + 0.8)
    shafts = sum(np.sin(bearing * rng.uniform(12, 48) + rng.uniform(0, 6)) for _ in range(3))
    glow = np.clip(shafts, 0, 2) * rng.uniform(8, 20) * (1 - depth) ** 1.5
    colours = surface + depth[..., None] ** 0.85 * np.subtract(deep, surface) + glow[..., None]
    small = Image.fromarray(colours.clip(0, 255).astype(np.uint8)).filter(ImageFilter.SMOOTH)
    return small.resize(size, Image.Resampling.BILINEAR)
