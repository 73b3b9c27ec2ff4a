"""Label Studio's exports JSON and JSON-MIN: a list of tasks, in percent of the image's sides."""

import cmath
import math
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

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
    list_at,
    number,
    rotated,
    rotation,
    stated_size,
)
from hdpm_core.data.images import IMAGE_SUFFIXES

Region = dict[str, Any]  # a result's `value` with the image's size, as JSON-MIN has it

_SHAPE_KEYS = ("x", "y", "width", "height", "radiusX", "radiusY", "rotation", "points", "vertices", "rle")
_AREA_KEYS = {"height", "radiusX", "points", "vertices", "rle"}  # a keypoint has only x, y and width
_URL_QUERY = re.compile(r"^.*local-files/?\?d=|\?.*$")


class LabelStudio(CollectionReader):
    name, title, suffixes = "labelstudio", "Label Studio", (".json",)

    def read_file(self, file: Path, listing: Listing) -> Collection | None:
        content = read_json(file)
        tasks = content if isinstance(content, list) else [content]
        submitted = [found for task in tasks if isinstance(task, dict) for found in _submissions(task)]
        regions = [region for _, _, regions in submitted for region in regions]
        if not any("original_width" in region or _class_names(region) for region in regions):
            return None
        # Where an image has several annotations the first is used: the ground truth, or else the latest.
        submitted.sort(key=lambda found: _priority(found[1]), reverse=True)
        default = [] if any(map(_class_names, regions)) else [UNNAMED_CLASS]
        named = [(_image_path(data), regions) for data, _, regions in submitted]
        entries = [Entry(_annotation(file, name, regions, default)) for name, regions in named if name]
        rest = len(named) - len(entries)
        remark = f"annotations of tasks with no image or with several, which are left out: {rest:,}"
        return Collection(file, entries, remarks=[remark] if rest else [])


def _submissions(task: dict[str, Any]) -> Iterator[tuple[dict[str, Any], dict[str, Any], list[Region]]]:
    """The task's data, and each annotation with its regions. Drafts, predictions and skips are none."""
    if not (data := dict_at(task, "data")):  # JSON-MIN, with one record for each annotation
        regions = [region for key in task for region in list_at(task, key) if _is_region(region)]
        if (regions or task.get("annotation_id")) and not task.get("was_cancelled"):
            yield task, task, regions
        return
    for annotation in list_at(task, "annotations") or list_at(task, "completions"):
        if isinstance(annotation, dict) and not (
            annotation.get("was_cancelled") or annotation.get("skipped")
        ):
            results = (item for item in list_at(annotation, "result") if isinstance(item, dict))
            regions = [item | dict_at(item, "value") for item in results]
            yield data, annotation, list(filter(_is_region, regions))


def _priority(annotation: dict[str, Any]) -> tuple[bool, str]:
    return bool(annotation.get("ground_truth")), str(
        annotation.get("updated_at", annotation.get("created_at"))
    )


def _is_region(item: Any) -> bool:
    return isinstance(item, dict) and not item.keys().isdisjoint(_SHAPE_KEYS)


def _image_path(data: dict[str, Any]) -> str:
    """The project's own template decides which field holds the image."""
    paths = {key: _URL_QUERY.sub("", value) for key, value in data.items() if isinstance(value, str)}
    images = [path for path in paths.values() if f".{path.rpartition('.')[2].lower()}" in IMAGE_SUFFIXES]
    return images[0] if len(images) == 1 else paths.get("image", "")


def _class_names(region: Region) -> list[str]:
    """From `rectanglelabels`, `polygonlabels`, `labels` and their like."""
    names = (name for key in region if key.endswith("labels") for name in list_at(region, key))
    return [name for name in names if isinstance(name, str) and name.strip()]


def _annotation(file: Path, name: str, regions: list[Region], default: list[str]) -> Annotation:
    # A region's shape is repeated with each thing that is said of it, such as its label or a choice.
    by_shape = defaultdict(list)
    for region in regions:
        if region.keys() & _AREA_KEYS:
            by_shape[repr([region.get(key) for key in _SHAPE_KEYS])].append(region)
    areas = [
        region for alike in by_shape.values() for region in list(filter(_class_names, alike)) or alike[:1]
    ]
    sizes = (stated_size(region.get("original_width"), region.get("original_height")) for region in regions)
    size = next(filter(None, sizes), None)

    def read(position: int, region: Region) -> WrittenBox:
        if len(names := _class_names(region) or default) != 1:
            raise ValueError(f"has {'several labels' if names else 'no label'}")
        return WrittenBox(position, names[0], _bounds(region, size))

    objects, faults = read_objects(file, areas, read, "region")
    extras = {
        key for key in ("rotation", "points", "choices", "text") for region in regions if region.get(key)
    }
    extras.update("keypoints" for region in regions if not region.keys() & _AREA_KEYS)
    faults = (ONLY_POINTS,) if regions and not areas else faults
    return Annotation(file, objects, size, faults, normalised=True, extras=frozenset(extras), filename=name)


def _bounds(region: Region, size: tuple[int, int] | None) -> Box:
    """In shares. It turns in pixels, clockwise about (x, y): a rectangle's corner, an ellipse's centre."""
    if region.keys() & {"rle", "vertices"}:
        raise ValueError("is a brush mask or a curve, which is not read")
    if "points" in region:
        points = [point for point in list_at(region, "points") if isinstance(point, list)]
        return bounds([number(value) / 100 for point in points for value in point])
    if rotation(region.get("rotation")) and not size:
        raise ValueError("is turned, and the image's size is not given")
    sides = size or (1, 1)
    x, width, rx = (number(region.get(key)) * sides[0] / 100 for key in ("x", "width", "radiusX"))
    y, height, ry = (number(region.get(key)) * sides[1] / 100 for key in ("y", "height", "radiusY"))
    degrees = number(region.get("rotation") or 0)
    if "radiusX" in region:
        box = rotated(around(x, y, 2 * rx, 2 * ry), degrees, ellipse=True)
    else:
        centre = complex(x, y) + complex(width, height) / 2 * cmath.exp(1j * math.radians(degrees % 360))
        box = rotated(around(centre.real, centre.imag, width, height), degrees)
    return Box(*(edge / side for edge, side in zip(box, sides * 2, strict=True)))
