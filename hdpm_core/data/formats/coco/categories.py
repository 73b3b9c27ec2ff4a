"""Which of a COCO file's categories are classes, and their ids."""

from collections.abc import Sequence
from typing import Any

from hdpm_core.data.classes import tidy
from hdpm_core.data.formats.coco.document import CocoDocument, id_text


def classes_of(document: CocoDocument) -> list[dict[str, Any]]:
    """Without the empty category 0 that Roboflow adds as the parent of the others, often under one's name."""
    categories = dict(document.categories)
    parent = categories.pop("0", None)
    if parent and any(category.get("supercategory") == parent["name"] for category in categories.values()):
        items = document.content["annotations"]
        if not any(id_text(item.get("category_id")) == "0" for item in items):
            return list(categories.values())
    return list(document.categories.values())


def numbered_classes(documents: Sequence[CocoDocument]) -> tuple[tuple[str, ...], dict[str, int]]:
    """The classes in order, and the id of each that has a whole number for one. The first file decides."""
    ids: dict[str, str] = {}
    for document in documents:
        for category in classes_of(document):
            ids.setdefault(tidy(category["name"]), id_text(category["id"]))
    return tuple(ids), {name: int(text) for name, text in ids.items() if text.isdecimal() and len(text) < 19}
