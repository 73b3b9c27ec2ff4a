"""Putting labels into a YOLO label file, in the style of its other lines and with all else as it was."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from hdpm_core.data.boxes import Box
from hdpm_core.data.dataset import ImageRecord, Label
from hdpm_core.data.formats.annotations import Annotation, ImageDraft, file_order
from hdpm_core.data.formats.text import MAX_FILE_BYTES, TextFile, decimal, spliced
from hdpm_core.data.formats.yolo.class_list import Numbering
from hdpm_core.data.formats.yolo.layout import Layout
from hdpm_core.data.formats.yolo.lines import Line, fields, has_decimal_commas, parse_lines

_PLACES = 12  # enough that no edge moves by a millionth of a pixel


def box_numbers(box: Box, image: ImageRecord) -> list[str]:
    (x, width), (y, height) = _shares(box.x0, box.x1, image.width), _shares(box.y0, box.y1, image.height)
    return [x, y, width, height]


class YoloDraft(ImageDraft):
    def __init__(self, file: Path, numbering: Numbering, layout: Layout) -> None:
        exists = os.path.lexists(file)
        self._source = TextFile.read(file, MAX_FILE_BYTES) if exists else TextFile(file, "")
        self._lines = self._source.text.splitlines(keepends=True)
        self._numbering, self._layout = numbering, layout
        self._read = self._parsed(self._lines)
        super().__init__(self._read if exists else None)

    def put(self, image: ImageRecord, keys: Sequence[str], removed: dict[str, str]) -> tuple[Label, ...]:
        newline = self._source.newline
        lines = [line if line != line.rstrip("\r\n") else line + newline for line in self._lines] + [""]
        places = {key: item.position for key, item in zip(keys, self._read.objects, strict=True)}
        for key in places.keys() - {label.key for label in image.labels}:
            removed[key], lines[places[key]] = lines[places[key]], ""

        placed = file_order(image.labels, places, len(lines) - 1)
        for index, label in reversed(placed):
            if label.key in places:
                lines[index] = self._with_values(lines[index], label, image)
            elif label.key in removed:
                lines[index] = self._with_values(removed[label.key], label, image) + lines[index]
            else:
                lines[index] = self._new_line(label, image) + lines[index]
        text = "".join(lines)
        if self._lines and not self._lines[-1].endswith(("\n", "\r")):
            text = text.removesuffix(newline)

        self._contents = {**self._numbering.contents, self._source.path: self._source.encoded(text)}
        return tuple(label for _, label in placed)

    def _parsed(self, lines: Sequence[str]) -> Annotation:
        return parse_lines(self._source.path, lines, self._numbering.classes, lambda: self._layout)

    def _new_line(self, label: Label, image: ImageRecord) -> str:
        """Of the same kind as its neighbours, since Ultralytics drops an image whose lines differ in kind."""
        outline, keypoints, gap, model = self._layout.outlines, self._layout.keypoints, " ", ""
        if self._read.objects:
            model = self._lines[self._read.objects[0].position]
            outline = "outlines" in self._read.extras
            corners, end = self._layout.parts(Line.of(model, self._numbering.classes).numbers)
            keypoints = 0 if corners else end - 4
            spans = fields(model, self._numbering.classes)
            gap = model[spans[1][1] : spans[2][0]]
        if outline:
            sides = (image.width, image.height) * 2
            x0, y0, x1, y1 = (
                decimal(edge / side, _PLACES) for edge, side in zip(label.box, sides, strict=True)
            )
            numbers = [x1, y0, x1, y1, x0, y1, x0, y0]  # the last is never 1, which could be a track id
        else:
            numbers = box_numbers(label.box, image) + ["0"] * keypoints
        words = [self._class_word(label.class_name, model), *(_styled(number, model) for number in numbers)]
        return gap.join(words) + self._source.newline

    def _class_word(self, name: str, model: str) -> str:
        """The name itself if the line `model` has one, and if it would read back. Otherwise its number."""
        classes = self._numbering.classes
        with suppress(ValueError):
            named = isinstance(Line.of(model, classes).class_id, str)
            if named and Line.of(f"{name} .5 .5 .5 .5", classes) == (name, [0.5] * 4):
                return name
        return str(self._numbering.number_of(name))

    def _with_values(self, line: str, label: Label, image: ImageRecord) -> str:
        """The line, with only those numbers changed that read differently from `label`."""
        annotation = self._parsed([line])
        if not annotation.objects:  # a deleted line whose class has left the list since
            return self._new_line(label, image)
        spans, numbers = fields(line, self._numbering.classes), Line.of(line, self._numbering.classes).numbers
        (old,), (outline, _) = annotation.labels(image.width, image.height), self._layout.parts(numbers)
        values = {}
        for axis, side in enumerate((image.width, image.height)):
            low, high = label.box[axis::2]
            if old.box[axis::2] == (low, high):
                continue
            if not outline:
                values[axis], values[2 + axis] = _shares(low, high, side)
                continue
            # The box is the outline's bounds, so the outline is stretched to fit it.
            first, last = annotation.objects[0].box[axis::2]
            for count, index in enumerate(range(axis, outline, 2)):
                along = (numbers[index] - first) / (last - first) if last > first else count % 2
                values[index] = decimal((low + along * (high - low)) / side, _PLACES)
        splices = [(*spans[1 + index], _styled(text, line)) for index, text in values.items()]
        if old.class_name != label.class_name:
            splices.append((*spans[0], self._class_word(label.class_name, line)))
        return spliced(line, splices)


def _styled(number: str, model: str) -> str:
    return number.replace(".", ",") if "," in model and has_decimal_commas(model) else number


def _shares(low: float, high: float, side: int) -> tuple[str, str]:
    """Centre and extent, rounded so that neither edge falls outside 0 to 1 when a reader adds them up."""
    scale = 10**_PLACES
    centre, extent = round((low + high) / 2 / side * scale), round((high - low) / side * scale)
    extent = min(extent, 2 * centre, 2 * (scale - centre))
    while extent and centre / scale + extent / scale / 2 > 1:
        extent -= 1
    return decimal(centre / scale, _PLACES), decimal(extent / scale, _PLACES)
