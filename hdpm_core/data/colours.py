"""The colour of each class, in the window and in every picture that we write."""

import zlib
from collections import Counter
from collections.abc import Iterable, Mapping

from hdpm_core.data.classes import class_key

# All are bright, so that they show inside a dark rim on any photo and take dark text. None is a leaf's green,
# the grey of steel, or the white of a proposed correction.
PALETTE = (
    "#ff6259",
    "#3fe0ff",
    "#ffe23d",
    "#ff5fdc",
    "#5dffc0",
    "#ff9d2b",
    "#7d9dff",
    "#ffc4dc",
    "#c58aff",
    "#d2ff7a",
    "#d9ab7d",
    "#17bfae",
)


def class_colours(names: Iterable[str], settled: Mapping[str, str] | None = None) -> dict[str, str]:
    """A colour `#rrggbb` for each class, added to those already `settled`. None repeats while one is free.

    A colour goes by the name, so it does not depend on the order, and seldom on which other classes exist.
    """
    colours = dict(settled or {})
    uses = Counter(colours.values())
    for name in sorted(set(names) - colours.keys()):
        start = zlib.crc32(class_key(name).encode(errors="replace")) % len(PALETTE)
        colours[name] = min(PALETTE[start:] + PALETTE[:start], key=uses.__getitem__)
        uses[colours[name]] += 1
    return colours
