"""JSON of the VGG Image Annotator, versions 1 and 2: an export, or a whole project."""

import math
from collections import Counter
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import Any

from hdpm_core.base.errors import HdpmError
from hdpm_core.base.wording import some
from hdpm_core.data.boxes import Box
from hdpm_core.data.folders import Listing
from hdpm_core.data.formats.annotations import (
    ONLY_POINTS,
    UNNAMED_CLASS,
    Annotation,
    WrittenBox,
    read_objects,
)
from hdpm_core.data.formats.collection import Collection, CollectionReader, Entry
from hdpm_core.data.formats.text import read_json
from hdpm_core.data.formats.values import (
    around,
    bounds,
    dict_at,
    has_text,
    list_at,
    number,
    rotated,
    says_yes,
)

_CLASS_ATTRIBUTES = ("class", "classes", "label", "labels", "category", "type", "name")  # the likeliest first
_NO_AREA = ("point", "polyline")


class Via(CollectionReader):
    name, title, suffixes = "via", "VIA", (".json",)

    def read_file(self, file: Path, listing: Listing) -> Collection | None:
        content = read_json(file)
        content = dict_at(content, "_via_img_metadata") or content
        images = [image for image in _items(content) if has_text(image, "filename")]
        # VIA lists every image that was loaded, seen or not, so one with no region is no negative.
        drawn = [
            (image["filename"], regions) for image in images if (regions := _items(image.get("regions")))
        ]
        shapes = [region for _, regions in drawn for region in regions if dict_at(region, "shape_attributes")]
        if not shapes:
            return None
        key = _class_attribute(file, [shape for shape in shapes if _kind(shape) not in _NO_AREA])
        return Collection(file, [Entry(_annotation(file, name, regions, key)) for name, regions in drawn])


def _items(container: Any) -> list[Any]:
    """Version 1 numbers its regions in an object, where version 2 has a list."""
    items = list(container.values()) if isinstance(container, dict) else container
    return items if isinstance(items, list) else []


def _kind(region: Any) -> str:
    return str(dict_at(region, "shape_attributes").get("name"))


def _attributes(region: Any) -> dict[str, list[str]]:
    """The values of those that are filled in. Checkboxes can have several."""
    filled = {}
    for key, value in dict_at(region, "region_attributes").items():
        values = [name for name, on in value.items() if on] if isinstance(value, dict) else [value]
        if texts := [str(text) for text in values if text is not None and str(text).strip()]:
            filled[key] = texts
    return filled


def _class_attribute(file: Path, regions: list[Any]) -> str | None:
    """Users name their attributes as they like. None if there are none, as in a dataset of one class."""
    uses = Counter(key for region in regions for key in _attributes(region) if key != "difficult")
    keys = [key for key, count in uses.items() if 2 * count > max(uses.values())]
    usual = [key for name in _CLASS_ATTRIBUTES for key in keys if key.strip().lower() == name]
    if len(keys) > 1 and not usual:
        raise HdpmError(
            f"Cannot read {file}: any of the region attributes {some(list(map(repr, keys)))} could be the "
            "class. Rename the right one to 'class'."
        )
    return next(iter(usual or keys), None)


def _annotation(file: Path, name: str, regions: list[Any], key: str | None) -> Annotation:
    areas = [region for region in regions if _kind(region) not in _NO_AREA]
    objects, faults = read_objects(file, areas, partial(_read_region, key), "region")
    extras = {*map(_kind, regions), *(other for region in regions for other in _attributes(region))}
    extras -= {"rect", "difficult", key}
    faults = faults if areas else (ONLY_POINTS,)
    return Annotation(file, objects, faults=faults, extras=frozenset(extras), filename=name)


def _read_region(key: str | None, position: int, region: Any) -> WrittenBox:
    attributes = _attributes(region)
    names = [UNNAMED_CLASS] if key is None else attributes.get(key, [])
    if len(names) != 1:
        raise ValueError(f"has {'several values' if names else 'no value'} for {key!r}")
    difficult = any(map(says_yes, attributes.get("difficult", ())))
    return WrittenBox(position, names[0], _bounds(dict_at(region, "shape_attributes")), difficult)


def _bounds(shape: dict[str, Any]) -> Box:
    x, y, width, height, cx, cy, r, rx, ry = (
        number(shape.get(key)) for key in ("x", "y", "width", "height", "cx", "cy", "r", "rx", "ry")
    )
    match shape.get("name"):
        case "rect":
            return bounds((x, y, x + width, y + height))
        case "circle":
            return around(cx, cy, 2 * r, 2 * r)
        case "ellipse":
            degrees = math.degrees(number(shape.get("theta")))
            return rotated(around(cx, cy, 2 * rx, 2 * ry), degrees, ellipse=True)
        case "polygon":
            points = zip_longest(list_at(shape, "all_points_x"), list_at(shape, "all_points_y"))
            return bounds([number(value) for point in points for value in point])
    raise ValueError(f"is of the unknown kind {shape.get('name')!r}")
