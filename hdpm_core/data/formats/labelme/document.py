"""Reading one LabelMe file."""

import math
from collections import defaultdict
from pathlib import Path
from typing import Any

from hdpm_core.data.boxes import Box
from hdpm_core.data.formats.annotations import ONLY_POINTS, Annotation, WrittenBox, read_objects
from hdpm_core.data.formats.values import (
    around,
    bounds,
    has_text,
    is_confidence,
    number,
    says_yes,
    stated_size,
)

MAX_BYTES = 256 * 2**20  # a file may hold its image
_NO_AREA = {"point", "points", "line", "linestrip"}
_IGNORE = "__ignore__"  # LabelMe's class for regions to leave out


def parse_labelme(content: Any, file: Path) -> Annotation | None:
    """What the file says, or None for another program's JSON."""
    if not isinstance(content, dict) or not isinstance(shapes := content.get("shapes"), list):
        return None
    if "imagePath" not in content and not any(isinstance(s, dict) and "points" in s for s in shapes):
        return None
    pieces = [[shapes[index] for index in group] for group in object_shapes(shapes)]
    objects, faults = read_objects(file, pieces, read_object, "shape")
    return Annotation(
        file,
        objects,
        stated_size(content.get("imageWidth"), content.get("imageHeight")),
        (ONLY_POINTS,) if shapes and not pieces else faults,
        extras=frozenset(map(kind_of, shapes)) - {"rectangle"},
        filename=content["imagePath"] if has_text(content, "imagePath") else "",
        scored=not says_yes(content.get("checked"))
        and any(isinstance(shape, dict) and is_confidence(shape.get("score")) for shape in shapes),
    )


def object_shapes(shapes: list[Any]) -> list[list[int]]:
    """For each object, where its shapes are. Polygons with one label and one `group_id` are one object."""
    groups = defaultdict(list)
    for index, shape in enumerate(shapes):
        if (kind := kind_of(shape)) not in _NO_AREA:
            grouped = kind == "polygon" and has_text(shape, "label") and shape.get("group_id") is not None
            groups[(shape["label"], str(shape["group_id"])) if grouped else index].append(index)
    return list(groups.values())


def read_object(position: int, pieces: list[Any]) -> WrittenBox:
    first = pieces[0]
    if not has_text(first, "label"):
        raise ValueError("has no label")
    box = bounds([edge for piece in pieces for edge in _bounds(piece)])
    return WrittenBox(position, first["label"], box, is_flagged(first) or first["label"] == _IGNORE)


def is_flagged(shape: dict[str, Any]) -> bool:
    """As difficult: X-AnyLabeling has a field for it, and LabelMe has flags."""
    return any(isinstance(h, dict) and says_yes(h.get("difficult")) for h in (shape, shape.get("flags")))


def kind_of(shape: Any) -> str:
    return shape["shape_type"] if has_text(shape, "shape_type") else "polygon"


def _bounds(shape: dict[str, Any]) -> Box:
    points = shape.get("points")
    if not isinstance(points, list) or not all(isinstance(p, list) and len(p) == 2 for p in points):
        raise ValueError("has no list of points")
    coordinates = [number(value) for point in points for value in point]
    if kind_of(shape) == "circle" and len(points) == 2:  # its centre, and a point on it
        diameter = 2 * math.dist(coordinates[:2], coordinates[2:])
        return around(coordinates[0], coordinates[1], diameter, diameter)
    return bounds(coordinates)
