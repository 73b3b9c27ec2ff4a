"""Putting labels into a COCO file while every other character stays as it was."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any

from hdpm_core.base.errors import HdpmError
from hdpm_core.data.boxes import Box
from hdpm_core.data.classes import tidy
from hdpm_core.data.dataset import ImageRecord, Label
from hdpm_core.data.formats.annotations import Annotation, Draft, file_order
from hdpm_core.data.formats.coco.categories import classes_of
from hdpm_core.data.formats.coco.document import (
    DIFFICULT_KEYS,
    CocoDocument,
    id_text,
    rotation_of,
    written_bbox,
)
from hdpm_core.data.formats.json_spans import Span, children, members, with_items, with_members
from hdpm_core.data.formats.text import MAX_COLLECTION_BYTES, TextFile, decimal, spliced
from hdpm_core.data.formats.values import says_yes
from hdpm_core.data.labels import clipped


class CocoDraft(Draft):
    def __init__(self, file: Path, file_name_of: Callable[[Path], str], category_ids: dict[str, Any]) -> None:
        """`category_ids` is shared by the files of a dataset, so that a new class gets one id in all."""
        self._source = TextFile.read(file, MAX_COLLECTION_BYTES)
        content = self._source.json()
        if not CocoDocument.recognises(content):
            raise HdpmError(f"{file} is not a COCO file, so it is left as it is.")
        self._document = CocoDocument(file, content)
        self._images = {image["file_name"]: image for image in reversed(self._document.images)}
        self._file_name_of, self._category_ids = file_name_of, category_ids
        self._changes: dict[int, str | None] = {}  # to "annotations"
        self._added: dict[str, dict[int, list[str]]] = defaultdict(lambda: defaultdict(list))
        self._ids = {key: _ids_in(content[key]) for key in ("images", "annotations", "categories")}
        self._ids["images"] |= _ids_in(content["annotations"], "image_id")
        self._ids["categories"] |= _ids_in(content["annotations"], "category_id")
        self._fresh_ids = {key: _numbers_after(ids) for key, ids in self._ids.items()}

    def annotation(self, image: ImageRecord) -> Annotation | None:
        entry = self._images.get(self._file_name_of(image.path))
        return self._document.annotation(entry) if entry else None

    def put(self, image: ImageRecord, keys: Sequence[str], removed: dict[str, str]) -> tuple[Label, ...]:
        annotation, file_name = self.annotation(image), self._file_name_of(image.path)
        if annotation and annotation.broken:
            raise HdpmError(f"In {annotation.file}, for {file_name}, {annotation.faults[0]}.")
        entry = self._images.get(file_name) or self._append(
            "images", image_entry(next(self._fresh_ids["images"]), file_name, image)
        )
        indices, objects = self._document.indices(entry), annotation.objects if annotation else ()
        places = {key: indices[item.position] for key, item in zip(keys, objects, strict=True)}
        for key in places.keys() - {label.key for label in image.labels}:
            removed[key], self._changes[places[key]] = self._item_text(places[key]), None

        placed = file_order(image.labels, places, len(self._items))
        for index, label in placed:
            if label.key in places:
                self._changes[index] = self._with_values(self._item_text(index), label, image)
            else:
                text = self._new_item(label, image, entry["id"], removed.get(label.key))
                self._added["annotations"][index].append(text)
        return tuple(label for _, label in placed)

    def contents(self) -> Mapping[Path, bytes]:
        if not self._changes and not self._added:
            return {}
        text, splices = self._source.text, []
        for key in {"annotations", *self._added}:
            span, changes = self._members[key], self._changes if key == "annotations" else {}
            splices.append((*span, with_items(text[slice(*span)], changes, self._added[key])))
        return {self._source.path: self._source.encoded(spliced(text, splices))}

    @cached_property
    def _members(self) -> dict[str, Span]:
        return members(self._source.text)

    @cached_property
    def _items(self) -> list[Span]:
        return children(self._source.text, self._members["annotations"].start)

    @cached_property
    def _classes(self) -> list[dict[str, Any]]:
        return classes_of(self._document)

    def _like_the_others(self, box: Box) -> dict[str, Any]:
        """Readers of an instances or a keypoints file expect these of every annotation."""
        first: dict[str, Any] = next(iter(self._document.content["annotations"]), {})
        x0, y0, x1, y1 = map(_plain, box)
        added: dict[str, Any] = {}
        if "segmentation" in first:
            added["segmentation"] = [[x0, y0, x1, y0, x1, y1, x0, y1]] if first["segmentation"] else []
        if isinstance(first.get("keypoints"), list):
            added |= {"keypoints": [0] * len(first["keypoints"]), "num_keypoints": 0}
        return added

    def _item_text(self, index: int) -> str:
        return self._source.text[slice(*self._items[index])]

    def _append(self, key: str, entry: dict[str, Any]) -> dict[str, Any]:
        self._added[key][len(self._document.content[key])].append(json.dumps(entry))
        return entry

    def _new_item(self, label: Label, image: ImageRecord, image_id: Any, earlier: str | None) -> str:
        category_id = self._category_id(label.class_name)
        if earlier is None or id_text(json.loads(earlier)["category_id"]) not in self._document.categories:
            return json.dumps(
                box_entry(self._new_id(), image_id, category_id, label) | self._like_the_others(label.box)
            )
        values = {"image_id": json.dumps(image_id)}
        if (number := id_text(json.loads(earlier).get("id"))) in self._ids["annotations"]:
            values["id"] = str(self._new_id())  # a box drawn since has taken it
        self._ids["annotations"].add(number)
        return self._with_values(with_members(earlier, values), label, image)

    def _new_id(self) -> int:
        number = next(n for n in self._fresh_ids["annotations"] if str(n) not in self._ids["annotations"])
        self._ids["annotations"].add(str(number))
        return number

    def _category_id(self, name: str) -> Any:
        for category in (*self._classes, *self._document.categories.values()):
            if tidy(category["name"]) == name:
                return category["id"]
        number = self._category_ids.get(name)
        if number is None or id_text(number) in self._ids["categories"]:
            number = next(
                _numbers_after(self._ids["categories"] | set(map(id_text, self._category_ids.values())))
            )
        self._category_ids.setdefault(name, number)
        self._ids["categories"].add(id_text(number))
        self._document.categories[id_text(number)] = self._append("categories", {"id": number, "name": name})
        return number

    def _with_values(self, text: str, label: Label, image: ImageRecord) -> str:
        """An annotation's text, with only those values changed that read differently from `label`."""
        item, values = json.loads(text), {}
        old = self._document.written_box(0, item)
        if tidy(old.name) != label.class_name:
            values["category_id"] = json.dumps(self._category_id(label.class_name))
        if old.difficult and not label.difficult:
            values |= {key: "0" for key in DIFFICULT_KEYS if says_yes(item.get(key))}
        elif label.difficult and not old.difficult:
            values["iscrowd"] = "1"
        shown = clipped(old.box, image.width, image.height)
        if shown != label.box and (rotation_of(item) or not written_bbox(item)):
            values["bbox"] = json.dumps(_bbox(label.box))
            if rotation_of(item):  # what is moved is its upright bounds
                values["attributes"] = with_members(
                    text[slice(*members(text)["attributes"])], {"rotation": "0.0"}
                )
        elif shown != label.box:
            changes: dict[int, str | None] = {
                index: json.dumps(number)
                for index, number in enumerate(_bbox(label.box))
                if shown[index % 2 :: 2] != label.box[index % 2 :: 2] and number != item["bbox"][index]
            }
            values["bbox"] = with_items(text[slice(*members(text)["bbox"])], changes, {})
        if "bbox" in values and "area" in item and not item.get("segmentation"):  # else it is the outline's
            values["area"] = decimal(label.box.area)
        return with_members(text, values) if values else text


def image_entry(number: int, file_name: str, image: ImageRecord) -> dict[str, Any]:
    return {"id": number, "file_name": file_name, "width": image.width, "height": image.height}


def box_entry(number: int, image_id: Any, category_id: Any, label: Label) -> dict[str, Any]:
    """A difficult box is a crowd, the one kind that COCO's evaluation ignores."""
    return {
        "id": number,
        "image_id": image_id,
        "category_id": category_id,
        "bbox": _bbox(label.box),
        "area": _plain(label.box.area),
        "iscrowd": int(label.difficult),
    }


def _bbox(box: Box) -> list[float]:
    return [_plain(number) for number in (box.x0, box.y0, box.width, box.height)]


def _plain(number: float) -> float:
    """Without the noise of arithmetic, and an integer if it is whole."""
    plain: float = json.loads(decimal(number))
    return plain


def _ids_in(entries: list[Any], key: str = "id") -> set[str]:
    return {id_text(entry.get(key)) for entry in entries if isinstance(entry, dict)}


def _numbers_after(ids: set[str]) -> Iterator[int]:
    return count(max((int(text) for text in ids if text.isdecimal() and len(text) < 100), default=0) + 1)
