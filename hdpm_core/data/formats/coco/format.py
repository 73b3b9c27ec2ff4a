"""COCO behind the formats' seam: which files there are, and which images they mean."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import Any

from hdpm_core.base.errors import HdpmError
from hdpm_core.base.wording import some
from hdpm_core.data.classes import tidy
from hdpm_core.data.dataset import SPLITS, Dataset, ImageRecord, Problem
from hdpm_core.data.folders import Listing, folded, shared_start, written_parts
from hdpm_core.data.formats.annotations import Draft, Findings, Format
from hdpm_core.data.formats.coco.document import CocoDocument
from hdpm_core.data.formats.coco.writer import CocoDraft, box_entry, image_entry
from hdpm_core.data.formats.notes import NOTES_FILE
from hdpm_core.data.formats.text import MAX_COLLECTION_BYTES, TextFile
from hdpm_core.data.splits import file_split, folder_split


class Coco(Format):
    name, title = "coco", "COCO"

    def __init__(self) -> None:
        self._depth = 0  # of the root
        self._file_names: dict[Path, str] = {}  # by image
        self._folders: dict[Path, Path] = {}  # by file, the folder from which its file names start
        self._category_ids: dict[str, Any] = {}

    def read(self, listing: Listing) -> Findings:
        found, documents = Findings(), []
        self._depth = len(listing.root.parts)
        files = [file for file in listing.files(".json") if file.name != NOTES_FILE]
        for file in listing.reporting(files, "Reading annotations"):
            try:
                if CocoDocument.recognises(content := TextFile.read(file, MAX_COLLECTION_BYTES).json()):
                    documents.append(CocoDocument(file, content))
            except HdpmError as error:
                found.problems.append(Problem(file, str(error)))
        namesakes = defaultdict(list)
        for image in listing.images if documents else ():
            namesakes[folded(image.name)].append(image)

        # Of two files with one image, a split's comes before the whole set's, and instances before keypoints.
        documents.sort(key=lambda each: (not self._split_of(each.file), -len(each.categories)))
        for document in documents:
            listing.monitor.check()
            self._take(document, namesakes, found)
        found.class_list = tuple(self._category_ids)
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
        ids = {name: number for number, name in enumerate(dataset.class_list, start=1)}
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

    def _split_of(self, file: Path) -> str:
        return file_split(file.stem) or folder_split(file.parts[self._depth : -1])

    def _take(self, document: CocoDocument, namesakes: dict[str, list[Path]], found: Findings) -> None:
        file, split = document.file, self._split_of(document.file)
        place = file.parts[self._depth : -1]
        missing, repeated = [], []
        folders: Counter[tuple[str, ...]] = Counter()
        for entry in document.images:
            written = written_parts(entry["file_name"])
            image = self._image_meant(
                written, namesakes.get(folded(written[-1]), []) if written else [], split, place
            )
            if image is None:
                missing.append(entry["file_name"])
                continue
            if split:
                found.splits.setdefault(image, set()).add(split)
            if image in found.annotations:
                repeated.append(entry["file_name"])
                continue
            found.annotations[image] = document.annotation(entry)
            self._file_names[image] = entry["file_name"]
            folders[image.parts[: -max(1, shared_start(written[::-1], image.parts[::-1]))]] += 1
        if folders:
            self._folders[file] = Path(*folders.most_common(1)[0][0])
        for category in document.categories.values():
            self._category_ids.setdefault(tidy(category["name"]), category["id"])

        nameless, strays = len(document.content["images"]) - len(document.images), document.strays()
        for present, remark in (
            (missing, f"images that are missing, or that several files could be: {some(missing)}"),
            (repeated, f"images that are described already, so these entries are left out: {some(repeated)}"),
            (nameless, f"images with no file_name, which are left out: {nameless:,}"),
            (strays, f"annotations of no image in it, which are left out: {strays:,}"),
        ):
            if present:
                found.problems.append(Problem(file, f"{file.name} has {remark}."))

    def _image_meant(
        self, written: tuple[str, ...], candidates: list[Path], split: str, place: tuple[str, ...]
    ) -> Path | None:
        """The one that best fits the written folders, the file's split and the file's place."""
        fits = []
        for image in candidates:
            folders = image.parts[self._depth : -1]
            own_split = folder_split(folders)
            depth = shared_start(written[-2::-1], folders[::-1])
            # For a file in one split's folder, a namesake in another's is another picture.
            if split and own_split not in ("", split) and not depth and folder_split(place):
                continue
            fit = (depth, own_split == split, shared_start(place, folders), written[-1] == image.name)
            fits.append((fit, image))
        fits.sort(key=lambda each: each[0], reverse=True)
        return fits[0][1] if fits and (len(fits) == 1 or fits[0][0] != fits[1][0]) else None
