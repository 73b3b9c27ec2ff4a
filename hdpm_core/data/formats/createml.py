"""Create ML JSON: a list of images, whose boxes are given by centre and size."""

from pathlib import Path
from typing import Any

from hdpm_core.data.folders import Listing
from hdpm_core.data.formats.annotations import Annotation, WrittenBox, read_objects
from hdpm_core.data.formats.collection import Collection, CollectionReader, Entry
from hdpm_core.data.formats.text import read_json
from hdpm_core.data.formats.values import around, dict_at, has_text, is_confidence, number

# Apple's own examples spell both in several ways.
_NAME_KEYS = ("image", "imagefilename", "imageFilename", "image_filename")
_LIST_KEYS = ("annotations", "annotation")


class CreateMl(CollectionReader):
    name, title, suffixes = "createml", "Create ML", (".json",)

    def read_file(self, file: Path, listing: Listing) -> Collection | None:
        content = read_json(file)
        images = [_fields(image) for image in content] if isinstance(content, list) else []
        named = [(name, items) for name, items in images if name and items is not None]
        listed = [item for _, items in named for item in items]
        if not named or (
            listed and not any(isinstance(item, dict) and "coordinates" in item for item in listed)
        ):
            return None
        entries = []
        for name, items in named:
            objects, faults = read_objects(file, items, _read_box, "annotation")
            scored = any(isinstance(item, dict) and is_confidence(item.get("confidence")) for item in items)
            entries.append(Entry(Annotation(file, objects, faults=faults, filename=name, scored=scored)))
        rest = len(images) - len(named)
        remark = f"entries with no image or no list of annotations, which are left out: {rest:,}"
        return Collection(file, entries, remarks=[remark] if rest else [])


def _fields(image: Any) -> tuple[str, list[Any] | None]:
    if not isinstance(image, dict):
        return "", None
    name = next((image[key] for key in _NAME_KEYS if has_text(image, key)), "")
    return name, next((image[key] for key in _LIST_KEYS if isinstance(image.get(key), list)), None)


def _read_box(position: int, item: Any) -> WrittenBox:
    if not has_text(item, "label"):
        raise ValueError("has no label")
    box = around(*(number(dict_at(item, "coordinates").get(key)) for key in ("x", "y", "width", "height")))
    return WrittenBox(position, item["label"], box)
