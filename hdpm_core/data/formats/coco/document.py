"""Reading one COCO JSON file."""

import math
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

from hdpm_core.base.errors import HdpmError
from hdpm_core.data.boxes import Box
from hdpm_core.data.formats.annotations import MAX_BOXES, Annotation, WrittenBox

DIFFICULT_KEYS = ("iscrowd", "ignore", "difficult")
_READ_KEYS = {"id", "image_id", "category_id", "bbox", "area", *DIFFICULT_KEYS}


class CocoDocument:
    """Ids are compared as text, since tools mix `7`, `7.0` and `"7"`."""

    def __init__(self, file: Path, content: dict[str, Any]) -> None:
        self.file, self.content = file, content
        for key in ("images", "annotations", "categories"):
            if not isinstance(content.get(key), list):
                raise HdpmError(f"Cannot read {file}: it has no list of {key!r}.")
        self.images = [image for image in content["images"] if _has_text(image, "file_name")]
        self._image_ids = Counter(id_text(image.get("id")) for image in self.images)

        self.categories: dict[str, dict[str, Any]] = {}
        for category in content["categories"]:
            if not _has_text(category, "name") or not (number := id_text(category.get("id"))):
                continue
            if self.categories.setdefault(number, category)["name"] != category["name"]:
                raise HdpmError(f"Cannot read {file}: two categories have the id {number}.")

        self._indices: dict[str, list[int]] = defaultdict(list)
        for index, item in enumerate(content["annotations"]):
            self._indices[id_text(item.get("image_id")) if isinstance(item, dict) else ""].append(index)
        if "" in self._indices:  # any image could be theirs, so none could be trusted to give negatives
            raise HdpmError(f"Cannot read {file}: annotation {self._indices[''][0] + 1} has no image_id.")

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
        return sum(len(indices) for number, indices in self._indices.items() if number not in self._image_ids)

    def indices(self, image: dict[str, Any]) -> list[int]:
        """Where the image's entries are in "annotations"."""
        return self._indices.get(id_text(image.get("id")), [])

    def annotation(self, image: dict[str, Any]) -> Annotation:
        number, indices = id_text(image.get("id")), self.indices(image)
        if not number or self._image_ids[number] > 1:
            return Annotation(self.file, faults=("the image has no id of its own",), broken=True)
        if len(indices) > MAX_BOXES:
            return Annotation(self.file, faults=(f"there are more than {MAX_BOXES:,} boxes",), broken=True)
        objects, faults = [], []
        extras: set[str] = set()
        for position, index in enumerate(indices):
            item = self.content["annotations"][index]
            try:
                objects.append(self.written_box(position, item))
            except ValueError as fault:
                faults.append(f"annotation {index + 1} {fault}")
            extras.update(key for key in item.keys() - _READ_KEYS if item[key])
        width, height = _number(image.get("width")), _number(image.get("height"))
        size = (round(width), round(height)) if 0 < width < math.inf and 0 < height < math.inf else None
        return Annotation(self.file, tuple(objects), size, tuple(faults), extras=frozenset(extras))

    def written_box(self, position: int, item: dict[str, Any]) -> WrittenBox:
        category = self.categories.get(id_text(item.get("category_id")))
        if category is None:
            raise ValueError("has a category_id that no named category has")
        bbox = item.get("bbox")
        x, y, width, height = (
            map(_number, bbox) if isinstance(bbox, list) and len(bbox) == 4 else [math.nan] * 4
        )
        x1, y1 = round(x + width, 9), round(y + height, 9)
        if not math.isfinite(x1 + y1):
            raise ValueError("has no bbox of four numbers")
        box = Box(min(x, x1), min(y, y1), max(x, x1), max(y, y1))
        difficult = any(says_yes(item.get(key)) for key in DIFFICULT_KEYS)
        return WrittenBox(position, category["name"], box, difficult, says_yes(item.get("iscrowd")))


def id_text(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return str(value) if isinstance(value, int | str) else ""


def says_yes(value: Any) -> bool:
    return value in (1, "1", "true", "True")


def _has_text(item: Any, key: str) -> bool:
    return isinstance(item, dict) and isinstance(item.get(key), str) and bool(item[key].strip())


def _number(value: Any) -> float:
    try:
        return math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan
