"""One line of a YOLO label file: a class, then shares of the image's sides, and perhaps more."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from hdpm_core.data.boxes import Box
from hdpm_core.data.formats.annotations import Annotation, WrittenBox, require_few_boxes
from hdpm_core.data.formats.yolo.class_list import ClassList
from hdpm_core.data.formats.yolo.layout import Layout

_LARGEST_SHARE = 2.0  # beyond it, the numbers are pixels or something else
_COMMENT = re.compile(r"(?<![^\s\d])#")  # but not in a class called C#
_WORD = re.compile(r"[^\s,;|]+")
_WORD_WITH_COMMA = re.compile(r"[^\s,;|]+(?:,\d[^\s,;|]*)?")
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")


class Line(NamedTuple):
    class_id: int | str  # a number, or a name that stands in its place
    numbers: list[float]

    @staticmethod
    def of(text: str, classes: ClassList | None = None) -> "Line":
        """Raises ValueError, with the end of a sentence."""
        try:
            first, *numbers = map(float, text.split())  # nearly every line, and much quicker
            class_id: float | str = first
        except ValueError:
            class_id, numbers = "", []
            with suppress(ValueError):
                word, *words = (text[start:end] for start, end in fields(text, classes))
                class_id = _number(word) if _NUMBER.fullmatch(word) else word
                numbers = list(map(_number, words))
        if len(numbers) >= 4 and isinstance(class_id, str):
            return Line(class_id, numbers)
        if len(numbers) >= 4 and isinstance(class_id, float) and class_id.is_integer() and class_id >= 0:
            return Line(int(class_id), numbers)
        raise ValueError("is not a class followed by four numbers")

    def box(self, outline: int) -> Box:
        """In shares. `outline` is how many of the numbers are an outline's, or 0."""
        shares = self.numbers[: outline or 4]
        # KITTI's lines begin with a name and a few small numbers too.
        checked = self.numbers[:-1] if isinstance(self.class_id, str) else ()
        if not all(abs(share) <= _LARGEST_SHARE for share in (*shares, *checked)):
            raise ValueError("has numbers that are not shares of the image's sides, from 0 to 1")
        if outline:
            return Box(min(shares[::2]), min(shares[1::2]), max(shares[::2]), max(shares[1::2]))
        x, y, across, down = shares[0], shares[1], abs(shares[2]) / 2, abs(shares[3]) / 2
        return Box(x - across, y - down, x + across, y + down)


def fields(text: str, classes: ClassList | None) -> list[tuple[int, int]]:
    """Where the class and each number stand, between spaces, tabs, commas, semicolons or bars."""
    text = without_comment(text)
    spans = [word.span() for word in (_WORD_WITH_COMMA if has_decimal_commas(text) else _WORD).finditer(text)]
    is_number = [_NUMBER.fullmatch(text, *span) is not None for span in spans]
    if len(spans) < 5 or is_number[0] or not any(is_number):
        return spans
    # A name may have several words, and if the list has it, even end in a number.
    words = is_number.index(True)
    if (
        classes
        and classes.number_of(text[spans[0][0] : spans[words][1]]) is not None
        and len(spans) > words + 4
    ):
        words += 1
    return [(spans[0][0], spans[words - 1][1]), *spans[words:]]


def has_decimal_commas(text: str) -> bool:
    """As a spreadsheet writes them in much of Europe. Something else must then part the numbers."""
    text = without_comment(text)
    return bool(re.search(r"\d,\d", text) and not re.search(r"\.\d", text)) and (
        len(re.findall(r"[^\s;|]+", text)) >= 5
    )


def without_comment(text: str) -> str:
    return _COMMENT.split(text, maxsplit=1)[0] if "#" in text else text


def parse_lines(
    file: Path,
    texts: Sequence[str],
    classes: ClassList | None,
    layout: Callable[[], Layout],
    unnamed: set[int] | None = None,
) -> Annotation:
    """`layout` is asked only if a line goes on after its box. `unnamed` gets numbers that the list lacks."""
    require_few_boxes(sum(1 for text in texts if not text.isspace() and text), file)
    objects, faults, extras, scores = [], [], set(), 0
    for position, text in enumerate(texts):
        if not without_comment(text).strip():
            continue
        try:
            line = Line.of(text, classes)
            name = _class_name(line.class_id, classes, set() if unnamed is None else unnamed)
            outline, rest = layout().parts(line.numbers) if len(line.numbers) > 4 else (0, 4)
            objects.append(WrittenBox(position, name, line.box(outline)))
        except ValueError as fault:
            faults.append(f"line {position + 1} {fault}")
            continue
        if rest > 4:
            extras.add("outlines" if outline else "keypoints")
        if trailing := line.numbers[rest:]:
            extras.add("scores or track ids")
            scores += 0 < trailing[0] < 1
    return Annotation(
        file,
        tuple(objects),
        faults=tuple(faults),
        normalised=True,
        extras=frozenset(extras),
        scored=scores > 0,
    )


def _class_name(class_id: int | str, classes: ClassList | None, unnamed: set[int]) -> str:
    if isinstance(class_id, str) or classes is None:
        return str(class_id)
    if class_id not in classes.names:
        unnamed.add(class_id)
        raise ValueError(f"has the class {class_id:g}, which the class list does not name")
    return classes.names[class_id]


def _number(word: str) -> float:
    return float(word.replace(",", "."))
