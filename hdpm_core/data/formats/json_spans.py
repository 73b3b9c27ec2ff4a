"""Changing JSON text in place. Writing the parsed values again would restyle all of it."""

import json
import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from hdpm_core.data.formats.text import spliced

_GAP = re.compile(r"[\s,:]*")
_DECODER = json.JSONDecoder()


class Span(NamedTuple):
    start: int
    end: int


def children(text: str, start: int) -> list[Span]:
    """The items of the valid array at `start`, or the keys and values in turn of the object there."""
    spans = []
    position = _skip(text, start + 1)
    while text[position] not in "]}":
        spans.append(Span(position, _DECODER.raw_decode(text, position)[1]))
        position = _skip(text, spans[-1].end)
    return spans


def members(text: str) -> dict[str, Span]:
    """The values of the object that `text` holds."""
    spans = children(text, text.index("{"))
    return {json.loads(text[slice(*key)]): value for key, value in zip(spans[::2], spans[1::2], strict=True)}


def with_members(text: str, values: Mapping[str, str]) -> str:
    """An object's text, with some members set to other JSON text."""
    spans = members(text)
    end = max(span.end for span in spans.values())
    splices = [
        (*spans[key], value) if key in spans else (end, end, f', "{key}": {value}')
        for key, value in values.items()
    ]
    return spliced(text, splices)


def with_items(array: str, changes: Mapping[int, str | None], added: Mapping[int, Sequence[str]]) -> str:
    """An array's text, with items replaced, removed (None), and added before an index or after the last."""
    spans = children(array, 0)
    opening, closing = (array[: spans[0].start], array[spans[-1].end :]) if spans else ("[", array[1:])
    gaps = [array[before.end : after.start] for before, after in pairwise(spans)]
    usual_gap = gaps[-1] if gaps else "," + (opening[1:] or " ")
    pieces = []
    for index in range(len(spans) + 1):
        for item in added.get(index, ()):
            pieces += [usual_gap, item]
        if index < len(spans) and (kept := changes.get(index, array[slice(*spans[index])])):
            pieces += [gaps[index - 1] if index else usual_gap, kept]
    return opening + "".join(pieces[1:]) + closing


def _skip(text: str, position: int) -> int:
    gap = _GAP.match(text, position)
    assert gap is not None
    return gap.end()
