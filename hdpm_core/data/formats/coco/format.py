"""COCO behind the formats' seam: which files there are, and which images they mean."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import Any

from hdpm_core.data.classes import tidy
from hdpm_core.data.dataset import SPLITS, Dataset, ImageRecord
from hdpm_core.data.folders import Listing, shared_start, written_parts
from hdpm_core.data.formats.annotations import Draft, Format, ParsedLabels
from hdpm_core.data.formats.coco.categories import numbered_classes
from hdpm_core.data.formats.coco.document import CocoDocument
from hdpm_core.data.formats.coco.writer import CocoDraft, box_entry, image_entry
from hdpm_core.data.formats.collection import Collection, Entry, read_collections
from hdpm_core.data.formats.notes import NOTES_FILE
from hdpm_core.data.formats.text import read_json


class Coco(Format):
    name, title = "coco", "COCO"
    file_per_image = False

    def __init__(self) -> None:
        self._file_names: dict[Path, str] = {}  # by image
        self._folders: dict[Path, Path] = {}  # by file, the folder from which its file names start
        self._category_ids: dict[str, Any] = {}

    def read(self, listing: Listing) -> ParsedLabels:
        by_file = {}

        def read_file(file: Path) -> Collection | None:
            if not CocoDocument.recognises(content := read_json(file)):
                return None
            by_file[file] = CocoDocument(file, content)
            return _collection(by_file[file])

        files = [file for file in listing.files(".json") if file.name != NOTES_FILE]
        found, used = read_collections(listing, files, read_file)
        documents = [by_file[file] for file in used]
        for category in (entry for document in documents for entry in document.categories.values()):
            self._category_ids.setdefault(tidy(category["name"]), category["id"])
        folders: dict[Path, Counter[tuple[str, ...]]] = defaultdict(Counter)
        for image, annotation in found.annotations.items():
            self._file_names[image] = annotation.filename
            depth = shared_start(written_parts(annotation.filename)[::-1], image.parts[::-1])
            folders[annotation.file][image.parts[: -max(1, depth)]] += 1
        self._folders = {file: Path(*counts.most_common(1)[0][0]) for file, counts in folders.items()}
        found.class_list, found.class_ids = numbered_classes(documents)
        return found

    def new_file(self, image: ImageRecord, others: Sequence[ImageRecord]) -> Path:
        """The file of its nearest neighbours in its split, since the file may decide the split."""

        def fit(other: ImageRecord) -> tuple[bool, int]:
            return other.split == image.split, shared_start(other.path.parts, image.path.parts)

        nearest = max((other for other in others if other.annotation), key=fit)
        assert nearest.annotation is not None
        return nearest.annotation

    def draft(self, file: Path) -> Draft:
        def file_name_of(image: Path) -> str:
            if image in self._file_names:
                return self._file_names[image]
            folder = self._folders.get(file, file.parent).parts
            shared = shared_start(folder, image.parts)
            return "/".join(("..",) * (len(folder) - shared) + image.parts[shared:])

        return CocoDraft(file, file_name_of, self._category_ids)

    def export(self, dataset: Dataset) -> Iterator[tuple[Path, bytes]]:
        ids = dataset.class_ids
        image_ids, box_ids = count(1), count(1)
        for split in (*SPLITS, ""):
            images, boxes = [], []
            for image in dataset.images:
                if image.labelled and image.split == split:
                    images.append(image_entry(number := next(image_ids), image.path.name, image))
                    boxes += [box_entry(next(box_ids), number, ids[b.class_name], b) for b in image.labels]
            if images:
                categories = [{"id": number, "name": name} for name, number in ids.items()]
                content = {"info": {}, "images": images, "annotations": boxes, "categories": categories}
                file = dataset.root / "annotations" / f"instances_{split or 'other'}.json"
                yield file, json.dumps(content).encode()


def _collection(document: CocoDocument) -> Collection:
    nameless, strays = len(document.content["images"]) - len(document.images), document.strays()
    remarks = (
        (nameless, f"images with no file_name, which are left out: {nameless:,}"),
        (strays, f"annotations of no image in it, which are left out: {strays:,}"),
    )
    return Collection(
        document.file,
        [Entry(document.annotation(image)) for image in document.images],
        [category["name"] for category in document.categories.values()],
        [remark for present, remark in remarks if present],
    )
