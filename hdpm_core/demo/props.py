"""Everything on the reef that is not a fish: what grows or lies on the bed, and other swimmers."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from hdpm_core.demo.shapes import (
    INK,
    WHITE,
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


def sea_grass(rng: Generator) -> Figure:
    hue, rise = rng.uniform(0.24, 0.44), np.linspace(0, 1, 7)
    blades = []
    for lean in rng.normal(0, 0.22, rng.integers(4, 8)):
        x = lean * (0.3 + rise) + 0.1 * rise**0.5 * np.sin(7 * rise + rng.uniform(0, 6))
        spine = np.column_stack([x, -rise * rng.uniform(1, 2.2), 0.055 * np.sin(0.5 + 2.6 * rise)])
        blades.append(Shape(ribbon(spine), hsv(hue + rng.normal(0, 0.02), 0.7, rng.uniform(0.45, 0.8))))
    return blades


def kelp(rng: Generator) -> Figure:
    hue, rise = rng.uniform(0.18, 0.36), np.linspace(0, 1, 11)
    stalk = np.column_stack([0.12 * np.sin(5 * rise + rng.uniform(0, 6)), -2.2 * rise, np.full(11, 0.018)])
    figure = [Shape(ribbon(stalk), hsv(hue, 0.7, 0.45))]
    for index, (x, y, _) in enumerate(stalk[1:]):
        reach = (-1) ** index * rng.uniform(0.3, 0.5)
        leaf = ribbon([(x, y, 0.01), (x + 0.6 * reach, y - 0.12, 0.085), (x + reach, y - 0.38, 0.005)])
        figure.append(Shape(leaf, hsv(hue, 0.7, rng.uniform(0.5, 0.8))))
    return figure


def branching_coral(rng: Generator) -> Figure:
    colour = hsv(rng.choice([0.0, 0.04, 0.8, 0.92]), rng.uniform(0.45, 0.7), 0.95)
    figure = []

    def grow(start: np.ndarray, angle: float, level: int) -> None:
        length, width = rng.uniform(0.25, 0.42) * 0.88**level, 0.07 * 0.78**level
        middle = start + length / 2 * directions(angle)
        end = middle + length / 2 * directions(0.6 * angle - 0.2 * np.pi)
        shade = mix(mix(colour, INK, 0.3), mix(colour, WHITE, 0.25), level / 3)
        figure.append(Shape(ribbon([(*start, width), (*middle, 0.9 * width), (*end, 0.8 * width)]), shade))
        figure.append(Shape(oval(end[0], end[1], 0.8 * width), shade))
        if level < 3:
            for side in (-1, 1):
                grow(end, angle + side * rng.uniform(0.35, 0.8), level + 1)

    grow(np.zeros(2), -np.pi / 2, 0)
    return figure


def sponges(rng: Generator) -> Figure:
    hue = rng.choice([0.07, 0.12, 0.75, 0.85])
    figure = []
    for x in rng.permutation([-0.45, -0.16, 0.14, 0.42]):
        top, colour = -rng.uniform(0.5, 1.2), hsv(hue, 0.55, rng.uniform(0.7, 0.95))
        tube = ribbon([(0.45 * x, 0, 0.08), (0.85 * x, top / 2, 0.13), (x, top, 0.13)])
        figure += [
            Shape(tube, colour, rounded=True),
            Shape(oval(x, top, 0.14, 0.065), mix(colour, WHITE, 0.35)),
            Shape(oval(x, top, 0.095, 0.035), mix(colour, INK, 0.65)),
        ]
    return figure


def rock(rng: Generator) -> Figure:
    colour = hsv(rng.uniform(0.55, 0.75), 0.25, rng.uniform(0.4, 0.65))
    dome = directions(np.linspace(np.pi - 0.25, 2 * np.pi + 0.25, 7)) * rng.uniform(0.8, 1.1, (7, 1))
    pits = rng.uniform((-0.8, -0.7, 0.04, 0.03), (0.8, 0.1, 0.14, 0.06), (10, 4))
    markings = [Shape(oval(*pit), mix(colour, INK, 0.2)) for pit in pits]
    return [Shape(curve(dome * (1, rng.uniform(0.55, 0.9))), colour, markings, rounded=True)]


def starfish(rng: Generator) -> Figure:
    colour = hsv(rng.uniform(-0.05, 0.08), 0.7, 0.95)
    rays = directions(np.arange(10) * np.pi / 5 + rng.normal(0, 0.06, 10))
    dots = [Shape(oval(x, y, 0.045), WHITE) for reach in (0.2, 0.45, 0.7) for x, y in reach * rays[::2]]
    star = Shape(curve(rays * np.tile([1, 0.36], 5)[:, None]), colour, dots, rounded=True)
    return posed([star], rng.uniform(0, 2))


def jellyfish(rng: Generator) -> Figure:
    colour, fall = hsv(rng.uniform(0.72, 0.98), 0.35, 1), np.linspace(0, 1, 6)
    figure = []
    for index, x in enumerate(np.linspace(-0.45, 0.45, 7)):
        sway = x + 0.12 * fall * np.sin(8 * fall + rng.uniform(0, 6))
        width = (0.06 if index % 2 else 0.022) * (1.1 - fall)
        strand = ribbon(np.column_stack([sway, fall * rng.uniform(0.8, 1.4), width]))
        figure.append(Shape(strand, mix(colour, WHITE, 0.3)))
    bell = [(-0.64, 0), (-0.5, -0.48), (0, -0.7), (0.5, -0.48), (0.64, 0), (0.3, 0.08), (-0.3, 0.08)]
    spots = [Shape(oval(x, -0.32, 0.09, 0.14), mix(colour, WHITE, 0.6)) for x in (-0.28, 0, 0.28)]
    return posed([*figure, Shape(curve(bell), colour, spots, rounded=True)], rng.normal(0, 0.3))


def turtle(rng: Generator) -> Figure:
    skin, shell = hsv(rng.uniform(0.2, 0.3), 0.45, 0.78), hsv(rng.uniform(0.06, 0.14), 0.65, 0.5)
    stroke = rng.uniform(-0.3, 0.15)
    plates = [
        Shape(oval(x + shift, y, 0.135, 0.11), mix(shell, WHITE, 0.25))
        for y, shift in ((-0.32, 0.15), (-0.07, 0))
        for x in (-0.55, -0.24, 0.07, 0.38)
    ]
    carapace = [(0.6, 0.02), (0.3, -0.38), (-0.25, -0.42), (-0.78, 0.04), (-0.1, 0.14)]
    figure = [
        Shape(ribbon([(-0.5, 0.08, 0.08), (-0.76, 0.26, 0.1), (-1, 0.3, 0.01)]), skin),
        Shape(ribbon([(0.4, 0.04, 0.13), (0.8, -0.06, 0.1)]), skin),
        Shape(oval(0.86, -0.09, 0.21, 0.15), skin, [Shape(oval(0.92, -0.13, 0.035), INK)]),
        Shape(oval(-0.05, 0.1, 0.6, 0.16), mix(skin, WHITE, 0.5)),
        Shape(curve(carapace), shell, plates, rounded=True),
        Shape(ribbon([(0.38, 0.12, 0.07), (0.26, 0.42, 0.13), (stroke - 0.1, 0.66, 0.01)]), skin),
    ]
    return posed(figure, rng.normal(0, 0.2))


def squid(rng: Generator) -> Figure:
    colour = hsv(rng.uniform(-0.08, 0.06), 0.45, 0.98)
    arms = [
        Shape(ribbon([(-0.3, 0.4 * y, 0.05), (-0.75, y, 0.04), (rng.uniform(-1.3, -1), end, 0.008)]), colour)
        for y in np.linspace(-0.2, 0.2, 5)
        for end in [rng.normal(1.6 * y, 0.08)]
    ]
    spots = rng.uniform((-0.1, -0.25, 0.02), (0.8, 0.2, 0.045), (14, 3))
    mantle = [(1.05, 0), (0.4, -0.27), (-0.12, -0.22), (-0.12, 0.22), (0.4, 0.27)]
    figure = [
        *arms,
        Shape(curve([(1.1, 0), (0.66, -0.45), (0.45, 0), (0.66, 0.45)]), mix(colour, INK, 0.2)),
        Shape(oval(-0.26, 0, 0.22, 0.19), colour),
        Shape(curve(mantle), colour, [Shape(oval(*spot), mix(colour, INK, 0.3)) for spot in spots], True),
        Shape(oval(-0.3, -0.02, 0.09), WHITE),
        Shape(oval(-0.3, -0.02, 0.055), INK),
    ]
    return posed(figure, rng.normal(-0.1, 0.3))


def urchin(rng: Generator) -> Figure:
    colour = hsv(rng.uniform(0.72, 1.02), 0.6, 0.8)
    rays = directions(np.linspace(0, 2 * np.pi, 24, endpoint=False) + rng.normal(0, 0.04, 24))
    spines = [
        Shape(spike(0.6 * ray, rng.uniform(0.95, 1.1) * ray, 0.07), mix(colour, WHITE, 0.6)) for ray in rays
    ]
    dots = [
        Shape(oval(x, y, 0.045), mix(colour, WHITE, 0.6))
        for reach in (0.3, 0.55)
        for x, y in reach * rays[::2]
    ]
    return posed([*spines, Shape(oval(0, 0, 0.75), colour, dots, rounded=True)], stretch=rng.uniform(0.75, 1))


def nautilus(rng: Generator) -> Figure:
    shell, bands = hsv(0.11, 0.15, 1), hsv(rng.uniform(0.02, 0.07), 0.8, 0.65)
    flesh = mix(bands, WHITE, 0.5)
    stripes = [
        Shape(
            ribbon(
                [(0.1, 0, 0.01), (*0.4 * directions(angle), 0.06), (*0.8 * directions(angle + 0.3), 0.09)]
            ),
            bands,
        )
        for angle in np.arange(1.6, 5.6, 0.6) + rng.normal(0, 0.1)
    ]
    figure = [
        *(
            Shape(ribbon([(0.4, 0.2, 0.08), (0.8, y, 0.04), (1.15, rng.normal(y, 0.08), 0.01)]), flesh)
            for y in (0.05, 0.2, 0.35, 0.5)
        ),
        Shape(oval(0, 0, 0.7, 0.66), shell, stripes, rounded=True),
        Shape(curve([(0.15, 0.05), (0.55, -0.3), (0.95, 0.02), (0.55, 0.35)]), flesh),
        Shape(oval(0.55, 0.08, 0.11), WHITE),
        Shape(oval(0.56, 0.08, 0.06), INK),
    ]
    return posed(figure, rng.normal(0, 0.25))


def shrimp(rng: Generator) -> Figure:
    colour = hsv(rng.uniform(-0.02, 0.06), 0.6, 1)
    dark = mix(colour, INK, 0.35)
    body = [
        (0.75, -0.42, 0.03),
        (0.3, -0.45, 0.22),
        (-0.2, -0.3, 0.25),
        (-0.42, 0.12, 0.18),
        (-0.25, 0.52, 0.11),
        (0.1, 0.62, 0.06),
    ]
    segments = [Shape(spike(ray, (0.1, 0.1), 0.035), dark) for ray in directions(np.arange(2, 4.9, 0.35))]
    figure = [
        *(
            Shape(ribbon([(x, -0.3, 0.025), (x + 0.08, -0.05, 0.02), (x + 0.24, 0.1, 0.008)]), dark)
            for x in (-0.1, 0.05, 0.2, 0.35)
        ),
        *(
            Shape(ribbon([(0.6, -0.45, 0.014), (0.8, y, 0.012), (0.2, y - 0.14, 0.006)]), colour)
            for y in (-0.68, -0.8)
        ),
        Shape(curve([(0, 0.6), (0.36, 0.42), (0.3, 0.62), (0.36, 0.82)]), dark),
        Shape(ribbon(body), colour, segments, rounded=True),
        Shape(oval(0.45, -0.52, 0.055), INK),
    ]
    return posed(figure, rng.normal(0, 0.4))


Drawing = Callable[[Generator], Figure]
PLANTS: tuple[Drawing, ...] = (sea_grass, kelp)
REEF: tuple[Drawing, ...] = (branching_coral, branching_coral, sponges, rock)
DISTRACTORS: dict[str, Drawing] = {
    "jellyfish": jellyfish,
    "turtle": turtle,
    "squid": squid,
    "starfish": starfish,
    "urchin": urchin,
    "nautilus": nautilus,
    "shrimp": shrimp,
}
