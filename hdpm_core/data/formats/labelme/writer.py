"""Putting labels into a LabelMe file while every other character stays as it was."""

import json
import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hdpm_core.base.errors import HdpmError
from hdpm_core.data.boxes import Box
from hdpm_core.data.classes import tidy
from hdpm_core.data.dataset import ImageRecord, Label
from hdpm_core.data.formats.annotations import ImageDraft, file_order
from hdpm_core.data.formats.json_spans import children, members, with_items, with_members
from hdpm_core.data.formats.labelme.document import (
    MAX_BYTES,
    is_flagged,
    kind_of,
    object_shapes,
    parse_labelme,
    read_object,
)
from hdpm_core.data.formats.text import TextFile, spliced
from hdpm_core.data.formats.values import dict_at, number
from hdpm_core.data.labels import clipped, content

_VERSION = "5.0.0"  # of the layout of a new file


class LabelMeDraft(ImageDraft):
    def __init__(self, file: Path) -> None:
        self._file = file
        self._source = TextFile.read(file, MAX_BYTES) if os.path.lexists(file) else None
        super().__init__(parse_labelme(self._source.json(), file) if self._source else None)
        if self._source and not self._annotation:
            raise HdpmError(f"{file} is not a LabelMe file, so it is left as it is.")

    def put(self, image: ImageRecord, keys: Sequence[str], removed: dict[str, str]) -> tuple[Label, ...]:
        if self._source is None or self._annotation is None:
            self._contents[self._file] = _new_file(image, self._file)
            return image.labels
        span = members(self._source.text)["shapes"]
        array = self._source.text[slice(*span)]
        texts = [array[slice(*item)] for item in children(array, 0)]
        groups = object_shapes(json.loads(array))
        places = {key: groups[i.position] for key, i in zip(keys, self._annotation.objects, strict=True)}

        changes: dict[int, str | None] = {}
        deleted = {}
        for key in places.keys() - {label.key for label in image.labels}:
            deleted[key] = json.dumps([texts[index] for index in places[key]])
            changes |= dict.fromkeys(places[key])
        added: dict[int, list[str]] = defaultdict(list)
        placed = file_order(image.labels, {key: group[0] for key, group in places.items()}, len(texts))
        for index, label in placed:
            if indices := places.get(label.key):
                changes |= zip(indices, _with_values([texts[i] for i in indices], label, image), strict=True)
            elif label.key in removed:
                added[index] += _with_values(json.loads(removed[label.key]), label, image)
            else:
                added[index].append(json.dumps(_new_shape(label), ensure_ascii=False))
        in_order = tuple(label for _, label in placed)

        text = spliced(self._source.text, [(*span, with_items(array, changes, added))])
        result = parse_labelme(json.loads(text), self._file)
        assert result is not None
        if list(map(content, result.labels(image.width, image.height))) != list(map(content, in_order)):
            raise HdpmError(f"Cannot change {self._file} safely: it would not read back as edited.")
        removed.update(deleted)
        self._contents[self._file] = self._source.encoded(text)
        return in_order


def _new_file(image: ImageRecord, file: Path) -> bytes:
    fields: dict[str, Any] = {
        "version": _VERSION,
        "flags": {},
        "shapes": [_new_shape(label) for label in image.labels],
        "imagePath": Path(os.path.relpath(image.path, file.parent)).as_posix(),
        "imageData": None,
        "imageHeight": image.height,
        "imageWidth": image.width,
    }
    return json.dumps(fields, indent=2).encode()


def _new_shape(label: Label) -> dict[str, Any]:
    return {
        "label": label.class_name,
        "points": _corners(label.box),
        "group_id": None,
        "shape_type": "rectangle",
        "flags": {"difficult": True} if label.difficult else {},
    }


def _corners(box: Box) -> list[list[float]]:
    return [[float(box.x0), float(box.y0)], [float(box.x1), float(box.y1)]]


def _with_values(texts: list[str], label: Label, image: ImageRecord) -> list[str]:
    """The shapes of one object, with only those values changed that read differently from `label`."""
    shapes = [json.loads(text) for text in texts]
    old = read_object(0, shapes)
    shown, result = clipped(old.box, image.width, image.height), []
    for text, shape in zip(texts, shapes, strict=True):
        values: dict[str, Any] = {}
        if tidy(old.name) != label.class_name:
            values["label"] = label.class_name
        if label.difficult != (is_flagged(shape) if "label" in values else old.difficult):
            flags = dict_at(shape, "flags")
            if "difficult" in shape:
                values["difficult"] = label.difficult
            if "difficult" in flags or "difficult" not in shape:
                values["flags"] = flags | {"difficult": label.difficult}
        if shown != label.box:
            if kind_of(shape) in ("rectangle", "polygon") and old.box.area:
                text = _stretched(text, old.box, shown, label.box)
            else:  # a circle, a mask or a turned box cannot take every proportion
                values |= {"points": _corners(label.box), "shape_type": "rectangle"}
                values |= {key: None for key in ("mask",) if key in shape}
        result.append(with_members(text, {k: json.dumps(v, ensure_ascii=False) for k, v in values.items()}))
    return result


def _stretched(text: str, old: Box, shown: Box, new: Box) -> str:
    """A shape's text, with its points moved so that the bounds `old` become `new`."""
    splices = []
    for point in children(text, members(text)["points"].start):
        for axis, span in enumerate(children(text, point.start)):
            if shown[axis::2] != new[axis::2]:
                (first, last), (low, high) = old[axis::2], new[axis::2]
                value = number(json.loads(text[slice(*span)]))
                moved = round(low + (value - first) / (last - first) * (high - low), 9)
                if moved != round(value, 9):
                    splices.append((*span, json.dumps(moved)))
    return spliced(text, splices)
