"""Reading and changing one YOLO label file: a class number and shares of the image's sides on each line."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from hdpm_core.base.errors import HdpmError
from hdpm_core.data.boxes import Box
from hdpm_core.data.dataset import ImageRecord, Label
from hdpm_core.data.formats.annotations import Annotation, Draft, WrittenBox, require_few_boxes
from hdpm_core.data.formats.text import MAX_FILE_BYTES, TextFile, decimal, spliced
from hdpm_core.data.formats.yolo.class_list import ClassList

_PLACES = 12  # enough that no edge moves by a millionth of a pixel
_LARGEST_SHARE = 2.0  # beyond it, the numbers are pixels or something else


def parse_lines(file: Path, lines: Sequence[str], classes: ClassList | None) -> Annotation:
    require_few_boxes(sum(1 for line in lines if not line.isspace() and line), file)
    objects, faults, extras = [], [], set()
    for position, line in enumerate(lines):
        if words := line.partition("#")[0].split():
            try:
                objects.append(_read_line(position, words, classes))
            except ValueError as fault:
                faults.append(f"line {position + 1} {fault}")
            if len(words) > 5:
                extras.add("outlines" if _is_outline(words, classes) else "keypoints or scores")
    return Annotation(file, tuple(objects), faults=tuple(faults), in_shares=True, extras=frozenset(extras))


def new_line(number: int, box: Box, image: ImageRecord) -> str:
    (x, width), (y, height) = _shares(box.x0, box.x1, image.width), _shares(box.y0, box.y1, image.height)
    return f"{number} {x} {y} {width} {height}"


class YoloDraft(Draft):
    def __init__(self, file: Path, class_file: Path | None) -> None:
        self._exists = os.path.lexists(file)
        self._source = TextFile.read(file, MAX_FILE_BYTES) if self._exists else TextFile(file, "")
        self._lines = self._source.text.splitlines(keepends=True)
        self._classes = self._first_classes = ClassList.read(class_file) if class_file else None
        self._annotation = parse_lines(file, self._lines, self._classes)
        self._contents: dict[Path, bytes] = {}

    def annotation(self, image: ImageRecord) -> Annotation | None:
        return self._annotation if self._exists else None

    def put(self, image: ImageRecord, keys: Sequence[str], removed: dict[str, str]) -> tuple[Label, ...]:
        newline = self._source.newline
        lines = [line if line != line.rstrip("\r\n") else line + newline for line in self._lines] + [""]
        places = {key: item.position for key, item in zip(keys, self._annotation.objects, strict=True)}
        for key in places.keys() - {label.key for label in image.labels}:
            removed[key], lines[places[key]] = lines[places[key]], ""

        in_order: list[tuple[int, Label]] = []
        following = len(lines) - 1
        for label in reversed(image.labels):
            if label.key in places:
                following = places[label.key]
                lines[following] = self._with_values(lines[following], label, image)
            elif label.key in removed:
                lines[following] = self._with_values(removed[label.key], label, image) + lines[following]
            else:
                number = self._number_of(label.class_name)
                lines[following] = new_line(number, label.box, image) + newline + lines[following]
            in_order.insert(0, (following, label))
        text = "".join(lines)
        if self._lines and not self._lines[-1].endswith(("\n", "\r")):
            text = text.removesuffix(newline)

        if self._classes and self._classes is not self._first_classes:
            source = self._classes.source
            self._contents[source.path] = source.encoded(source.text)
        self._contents[self._source.path] = self._source.encoded(text)
        return tuple(label for _, label in sorted(in_order, key=lambda placed: placed[0]))

    def contents(self) -> Mapping[Path, bytes]:
        return self._contents

    def _number_of(self, name: str) -> int:
        if self._classes is None:
            if name.isdecimal() and len(name) < 10 and name == str(int(name)):
                return int(name)
            raise HdpmError(f"{self._source.path} has no class list to add {name!r} to. Add a classes.txt.")
        if (number := self._classes.number_of(name)) is None:
            self._classes = self._classes.with_class(name)
        return max(self._classes.names) if number is None else number

    def _with_values(self, line: str, label: Label, image: ImageRecord) -> str:
        """The line, with only those numbers changed that read differently from `label`."""
        found = list(re.finditer(r"\S+", line.partition("#")[0]))
        words, values = [word[0] for word in found], {}
        annotation = parse_lines(self._source.path, [line], self._classes)
        if not annotation.objects:  # a deleted line whose class has left the list since
            return new_line(self._number_of(label.class_name), label.box, image) + self._source.newline
        (old,) = annotation.labels(image.width, image.height)
        if old.class_name != label.class_name:
            values[0] = str(self._number_of(label.class_name))
        for axis, side in enumerate((image.width, image.height)):
            low, high = label.box[axis::2]
            if old.box[axis::2] == (low, high):
                continue
            if not _is_outline(words, self._classes):
                values[1 + axis], values[3 + axis] = _shares(low, high, side)
                continue
            # The box is the outline's bounds, so the outline is stretched to fit it.
            first, last = annotation.objects[0].box[axis::2]
            for count, index in enumerate(range(1 + axis, len(words), 2)):
                along = (float(words[index]) - first) / (last - first) if last > first else count % 2
                values[index] = decimal((low + along * (high - low)) / side, _PLACES)
        return spliced(line, [(*found[index].span(), text) for index, text in values.items()])


def _read_line(position: int, words: list[str], classes: ClassList | None) -> WrittenBox:
    try:
        number, *shares = map(float, words)
    except ValueError:
        shares = []
    if len(shares) < 4 or not number.is_integer() or number < 0:
        raise ValueError("is not a class number followed by four numbers")
    name = classes.names.get(int(number)) if classes else str(int(number))
    if name is None:
        raise ValueError(f"has the class {number:g}, which the class list does not name")
    outline = _is_outline(words, classes)
    if not all(abs(share) <= _LARGEST_SHARE for share in (shares if outline else shares[:4])):
        raise ValueError("has numbers that are not shares of the image's sides, from 0 to 1")
    if outline:
        return WrittenBox(
            position, name, Box(min(shares[::2]), min(shares[1::2]), max(shares[::2]), max(shares[1::2]))
        )
    x, y, across, down = shares[0], shares[1], abs(shares[2]) / 2, abs(shares[3]) / 2
    return WrittenBox(position, name, Box(x - across, y - down, x + across, y + down))


def _is_outline(words: Sequence[str], classes: ClassList | None) -> bool:
    """Three or more points. Otherwise, what follows a box is a score or keypoints."""
    return len(words) >= 7 and len(words) % 2 == 1 and not (classes and "kpt_shape" in classes.nodes)


def _shares(low: float, high: float, side: int) -> tuple[str, str]:
    """Centre and extent, rounded so that neither edge falls outside 0 to 1 when a reader adds them up."""
    scale = 10**_PLACES
    centre, extent = round((low + high) / 2 / side * scale), round((high - low) / side * scale)
    extent = min(extent, 2 * centre, 2 * (scale - centre))
    while extent and centre / scale + extent / scale / 2 > 1:
        extent -= 1
    return decimal(centre / scale, _PLACES), decimal(extent / scale, _PLACES)
