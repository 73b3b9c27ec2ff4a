"""The varieties of the demo's one class. They differ in shape, since the features hardly see colour.

They also differ more in their proportions than the three components of one DPM can cover, which gives the
hierarchy a tail to learn. Each faces right, in units of about half its length.
"""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from hdpm_core.demo.shapes import (
    INK,
    WHITE,
    Colour,
    Figure,
    Shape,
    curve,
    directions,
    hsv,
    mix,
    oval,
    posed,
    ribbon,
    spike,
)


def reef_fish(rng: Generator) -> Figure:
    hue = rng.choice([0.02, 0.06, 0.08, 0.13, 0.6, 0.76, 0.95]) + rng.normal(0, 0.01)
    skin = hsv(hue, rng.uniform(0.65, 0.9), rng.uniform(0.92, 1))
    fins = hsv(0.13, 0.85, 1) if 0.5 < hue < 0.8 else hsv(hue - 0.03, 0.9, 0.85)
    fork, spread, crest = rng.uniform(0.98, 1.18), rng.uniform(0.38, 0.5), rng.uniform(0.58, 0.68)
    body = [(1, 0.04), (0.78, -0.24), (0.25, -0.44), (-0.3, -0.33), (-0.78, -0.1)]
    body += [(-0.78, 0.1), (-0.3, 0.32), (0.25, 0.42), (0.76, 0.27)]
    tail = [(-0.68, 0), (-0.95, -0.3), (-1.3, -spread), (-fork, 0), (-1.3, spread), (-0.95, 0.3)]

    markings = [Shape(oval(0.2, 0.42, 0.85, 0.25), mix(skin, WHITE, 0.55))]
    pattern = rng.integers(4)
    if pattern == 0:
        for x in np.array([0.38, -0.12, -0.58]) + rng.normal(0, 0.04):
            markings += [_bar(x, 0.085, mix(skin, INK, 0.6)), _bar(x, 0.06, WHITE)]
    elif pattern == 1:
        for y in (-0.2, -0.03, 0.14):
            stripe = ribbon([(0.55, y, 0.01), (0, 1.2 * y, 0.035), (-0.8, 0.3 * y, 0.01)])
            markings.append(Shape(stripe, mix(skin, WHITE, 0.7)))
    elif pattern == 2:
        spots = rng.uniform((-0.6, -0.35, 0.02), (0.45, 0.15, 0.05), (16, 3))
        markings += [Shape(oval(*spot), mix(skin, WHITE, 0.7)) for spot in spots]
    gill = ribbon([(0.52, -0.22, 0.004), (0.43, 0.02, 0.018), (0.53, 0.26, 0.004)])
    mouth = ribbon([(1, 0.07, 0.016), (0.9, 0.12, 0.014), (0.8, 0.1, 0.004)])
    markings += [Shape(line, mix(skin, INK, 0.55)) for line in (gill, mouth)]

    figure = [
        _fin(tail, (-0.55, 0), fins),
        _fin(
            [(0.5, -0.33), (0.12, -crest), (-0.3, 0.06 - crest), (-0.55, -0.36), (-0.4, -0.2)], (0.3, 0), fins
        ),
        _fin([(-0.1, 0.3), (-0.42, 0.52), (-0.56, 0.36), (-0.45, 0.18)], (-0.1, 0.1), fins),
        _fin([(0.4, 0.33), (0.12, 0.58), (0.1, 0.36)], (0.4, 0.25), fins),
        Shape(curve(body), skin, markings, rounded=True),
        _fin([(0.34, 0.08), (0, 0.04), (-0.03, 0.18), (0.1, 0.26)], (0.36, 0.08), fins),
        *_eye(0.7, -0.08, 0.085),
    ]
    return posed(figure, rng.uniform(-0.3, 0.3), rng.uniform(0.95, 1.3), rng.normal(0, 0.05))


def pufferfish(rng: Generator) -> Figure:
    hue = rng.uniform(0.07, 0.2)
    skin, fins = hsv(hue, rng.uniform(0.5, 0.75), 0.95), hsv(hue - 0.05, 0.8, 0.95)
    belly = mix(skin, WHITE, 0.8)
    rays = directions(np.linspace(0, 2 * np.pi, 22, endpoint=False) + rng.normal(0, 0.03, 22))
    length = rng.uniform(0.95, 1.04)
    spots = rng.uniform((-0.7, -0.75, 0.025), (0.3, 0.05, 0.06), (22, 3))
    markings = [Shape(oval(0.05, 0.62, 0.95, 0.48), belly)]
    markings += [Shape(oval(*spot), mix(skin, INK, 0.5)) for spot in spots]
    markings += [Shape(spike(0.42 * ray, 0.62 * ray, 0.035), mix(skin, INK, 0.25)) for ray in rays[2:10]]
    figure = [
        *(Shape(spike(0.7 * ray, length * ray, 0.075), belly) for ray in rays),
        _fin([(-0.7, 0), (-1.14, -0.27), (-1.22, 0), (-1.14, 0.27)], (-0.65, 0), fins),
        Shape(oval(0, 0, 0.8, 0.77), skin, markings, rounded=True),
        _fin([(0.08, 0.1), (-0.24, -0.06), (-0.31, 0.12), (-0.22, 0.3)], (0.1, 0.1), fins),
        Shape(oval(0.77, 0.14, 0.1, 0.11), hsv(0.02, 0.6, 0.95)),
        Shape(oval(0.8, 0.14, 0.045), INK),
        *_eye(0.42, -0.2, 0.16),
    ]
    return posed(figure, rng.uniform(-0.3, 0.3), rng.uniform(0.88, 1.05))


def seahorse(rng: Generator) -> Figure:
    hue = rng.choice([0.0, 0.05, 0.1, 0.13, 0.9])
    skin = hsv(hue, rng.uniform(0.55, 0.8), 1)
    ridge = hsv(hue - 0.03, 0.85, 0.75)
    paunch = rng.uniform(0.24, 0.3)
    trunk = [(0.02, -0.8, 0.13), (-0.14, -0.56, 0.13), (-0.02, -0.2, paunch), (-0.02, 0.12, paunch - 0.03)]
    trunk += [(-0.16, 0.45, 0.12), (-0.16, 0.78, 0.085), (0.04, 0.99, 0.07), (0.27, 0.87, 0.055)]
    trunk += [(0.24, 0.66, 0.045), (0.08, 0.66, 0.035), (0.08, 0.79, 0.015)]
    rings = [
        Shape(ribbon([(-0.4, y - 0.04, 0.012), (0, y + 0.02, 0.014), (0.4, y - 0.02, 0.012)]), ridge)
        for y in np.arange(-0.5, 0.6, 0.125)
    ]
    crest = [(0.04, -1.13), (-0.13, -1.07), (-0.28, -0.92), (-0.38, -0.73), (-0.42, -0.53), (-0.42, -0.33)]
    snout = rng.uniform(-0.68, -0.56)
    figure = [
        *(Shape(spike((0.02 + 0.3 * x, -0.3 + 0.5 * y), (x, y), 0.11), ridge) for x, y in crest),
        _fin([(-0.2, -0.1), (-0.54, -0.16), (-0.58, 0.08), (-0.46, 0.3), (-0.2, 0.18)], (-0.1, 0.04), ridge),
        Shape(
            ribbon(trunk), skin, [Shape(oval(0.24, -0.05, 0.2, 0.42), mix(skin, WHITE, 0.6)), *rings], True
        ),
        Shape(ribbon([(0.1, -0.8, 0.13), (0.36, snout - 0.08, 0.055), (0.58, snout, 0.065)]), skin),
        Shape(oval(0.05, -0.8, 0.22, 0.18), skin),
        *_eye(0.12, -0.82, 0.07),
    ]
    return posed(figure, rng.uniform(-0.15, 0.2), rng.uniform(1, 1.25))


def eel(rng: Generator) -> Figure:
    hue = rng.choice([0.1, 0.2, 0.68, 0.78])
    skin = hsv(hue, rng.uniform(0.55, 0.8), 0.9)
    fins = hsv(0.13, 0.8, 1) if hue > 0.5 else hsv(hue - 0.06, 0.85, 0.9)
    x = np.linspace(-1, 0.76, 12)
    y = rng.uniform(0.08, 0.12) * np.sin(rng.uniform(6, 7) * (x - 0.76) - 1.57) * np.sqrt(1.2 - np.abs(x))
    girth = np.minimum(0.015 + 0.11 * np.sqrt(x + 1), 0.105)
    head, gape = y[-1], rng.uniform(0.04, 0.1)
    spots = rng.uniform((-0.9, -0.07, 0.012), (0.68, 0.05, 0.028), (36, 3))
    spots[:, 1] += np.interp(spots[:, 0], x, y)
    markings = [Shape(ribbon(np.column_stack([x, y + girth, 0.55 * girth])), mix(skin, WHITE, 0.6))]
    markings += [Shape(oval(*spot), mix(skin, INK, 0.5)) for spot in spots]
    crest = np.column_stack([x, y - 0.04, girth + 0.025 * (x < 0.55) - 0.045 * (x > 0.55)])
    figure = [
        Shape(ribbon(crest), fins),
        Shape(ribbon([(0.72, head + 0.04, 0.06), (0.97, head + gape, 0.018)]), mix(skin, WHITE, 0.6)),
        Shape(ribbon(np.column_stack([x, y, girth])), skin, markings),
        Shape(curve([(0.66, head), (0.78, head - 0.11), (1.03, head - 0.02), (0.82, head + 0.04)]), skin),
        *_eye(0.83, head - 0.04, 0.042),
    ]
    return posed(figure, rng.uniform(-0.07, 0.07))


COMMON_VARIETY = "reef fish"
VARIETIES: dict[str, Callable[[Generator], Figure]] = {
    COMMON_VARIETY: reef_fish,
    "pufferfish": pufferfish,
    "seahorse": seahorse,
    "eel": eel,
}


def _fin(outline: ArrayLike, root: tuple[float, float], colour: Colour) -> Shape:
    """A fin whose rays fan out from `root`."""
    edge = curve(outline)
    return Shape(edge, colour, [Shape(spike(tip, root, 0.012), mix(colour, INK, 0.25)) for tip in edge[1::2]])


def _bar(x: float, half_width: float, colour: Colour) -> Shape:
    return Shape(
        ribbon([(x - 0.08, -0.6, half_width), (x + 0.03, 0, half_width), (x - 0.08, 0.6, half_width)]), colour
    )


def _eye(x: float, y: float, radius: float) -> Figure:
    return [
        Shape(oval(x, y, radius), WHITE),
        Shape(oval(x + 0.15 * radius, y, 0.66 * radius), INK),
        Shape(oval(x + 0.3 * radius, y - 0.3 * radius, 0.2 * radius), WHITE),
    ]
