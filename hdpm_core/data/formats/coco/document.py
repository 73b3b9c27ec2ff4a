"""Reading one COCO JSON file."""

import math
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

from hdpm_core.base.errors import HdpmError
from hdpm_core.data.boxes import Box
from hdpm_core.data.formats.annotations import MAX_BOXES, Annotation, WrittenBox
from hdpm_core.data.formats.values import (
    bounds,
    dict_at,
    has_text,
    is_confidence,
    list_at,
    number,
    rotated,
    rotation,
    says_yes,
    stated_size,
)

DIFFICULT_KEYS = ("iscrowd", "ignore", "difficult")
_MOST_STRAYS = 0.5
_READ_KEYS = {"id", "image_id", "category_id", "bbox", "area", *DIFFICULT_KEYS}


class CocoDocument:
    """Ids are compared as text, since tools mix `7`, `7.0` and `"7"`."""

    def __init__(self, file: Path, content: dict[str, Any]) -> None:
        self.file, self.content = file, content
        for key in ("images", "annotations", "categories"):
            if not isinstance(content.get(key), list):
                raise HdpmError(f"Cannot read {file}: it has no list of {key!r}.")
        self.images = [image for image in content["images"] if has_text(image, "file_name")]
        self._image_ids = Counter(id_text(image.get("id")) for image in self.images)

        self.categories: dict[str, dict[str, Any]] = {}
        for category in content["categories"]:
            if not has_text(category, "name") or not (key := id_text(category.get("id"))):
                continue
            if self.categories.setdefault(key, category)["name"] != category["name"]:
                raise HdpmError(f"Cannot read {file}: two categories have the id {key}.")

        self._indices: dict[str, list[int]] = defaultdict(list)
        for index, item in enumerate(content["annotations"]):
            if not _is_placeholder(item):
                self._indices[id_text(item.get("image_id")) if isinstance(item, dict) else ""].append(index)
        # Any image could be theirs, so where they are the rule, none could be trusted to give negatives.
        if len(loose := self._indices.get("", [])) > _MOST_STRAYS * len(content["annotations"]):
            raise HdpmError(f"Cannot read {file}: annotation {loose[0] + 1} has no image_id.")

    @staticmethod
    def recognises(content: Any) -> bool:
        """False for other programs' JSON, and for COCO's captions and lists of unlabelled images."""
        if not isinstance(content, dict) or "annotations" not in content:
            return False
        items = content["annotations"]
        boxed = isinstance(items, list) and any(isinstance(i, dict) and "bbox" in i for i in items[:1])
        return "categories" in content or ("images" in content and boxed)

    def strays(self) -> int:
        """How many annotations belong to no image."""
        return sum(
            len(indices) for key, indices in self._indices.items() if not key or key not in self._image_ids
        )

    def indices(self, image: dict[str, Any]) -> list[int]:
        """Where the image's entries are in "annotations"."""
        return self._indices.get(id_text(image.get("id")), [])

    def annotation(self, image: dict[str, Any]) -> Annotation:
        image_id, indices, items = id_text(image.get("id")), self.indices(image), self.content["annotations"]
        bare = Annotation(self.file, filename=image["file_name"])
        if not image_id or self._image_ids[image_id] > 1:
            return replace(bare, faults=("the image has no id of its own",), broken=True)
        if len(indices) > MAX_BOXES:
            return replace(bare, faults=(f"there are more than {MAX_BOXES:,} boxes",), broken=True)
        objects, faults = [], []
        extras: set[str] = set()
        for position, index in enumerate(indices):
            item = items[index]
            try:
                objects.append(self.written_box(position, item))
            except ValueError as fault:
                faults.append(f"annotation {index + 1} {fault}")
            extras.update(key for key in item.keys() - _READ_KEYS if item[key])
        return replace(
            bare,
            objects=tuple(objects),
            size=stated_size(image.get("width"), image.get("height")),
            faults=tuple(faults),
            extras=frozenset(extras),
            scored="score" in extras and any(is_confidence(items[index].get("score")) for index in indices),
        )

    def written_box(self, position: int, item: dict[str, Any]) -> WrittenBox:
        category = self.categories.get(id_text(item.get("category_id")))
        if category is None:
            raise ValueError("has a category_id that no named category has")
        if box := written_bbox(item):
            box = rotated(box, rotation_of(item))
        elif outline := _outline(item):
            box = bounds(outline)
        else:
            raise ValueError("has no bbox of four numbers, and no polygon")
        difficult = any(says_yes(item.get(key)) for key in DIFFICULT_KEYS)
        return WrittenBox(position, category["name"], box, difficult, says_yes(item.get("iscrowd")))


def id_text(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return str(value) if isinstance(value, int | str) else ""


def rotation_of(item: dict[str, Any]) -> float:
    return rotation(dict_at(item, "attributes").get("rotation"))


def written_bbox(item: dict[str, Any]) -> Box | None:
    if len(bbox := list_at(item, "bbox")) == 4:
        x, y, width, height = map(number, bbox)
        if math.isfinite(x + y + width + height) and (width or height or not _outline(item)):
            return bounds((x, y, x + width, y + height))
    return None


def _outline(item: dict[str, Any]) -> list[float]:
    """The coordinates of all its polygons."""
    parts = list_at(item, "segmentation")
    return [number(value) for part in parts for value in (part if isinstance(part, list) else [part])]


def _is_placeholder(item: Any) -> bool:
    """Label Studio writes one for an image with no objects."""
    if not isinstance(item, dict):
        return item is None
    unattached = item.get("image_id") is None or item.get("category_id") is None
    return unattached and not item.get("bbox") and not item.get("segmentation")
