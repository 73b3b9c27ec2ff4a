"""The ids that a COCO file gives to images and classes. Results with others cannot be scored against it."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hdpm_core.base.errors import HdpmError
from hdpm_core.base.monitor import Monitor
from hdpm_core.base.wording import some
from hdpm_core.data.classes import class_key, tidy
from hdpm_core.data.folders import Listing, folded, shared_start, written_parts
from hdpm_core.data.formats.coco.document import CocoDocument, id_text
from hdpm_core.data.formats.coco.format import Coco
from hdpm_core.data.formats.text import MAX_COLLECTION_BYTES, TextFile
from hdpm_core.data.images import IMAGE_SUFFIXES, read_header
from hdpm_core.data.resizing import Size, find_resized

_LEVELS_UP = 3  # from a folder of images to its dataset


@dataclass(frozen=True)
class CocoIds:
    document: CocoDocument
    images: dict[Path, dict[str, Any]]  # the entry of each image that the file describes

    @staticmethod
    def find(images: Sequence[Path], place: Path | None = None, monitor: Monitor | None = None) -> "CocoIds":
        """`place` is a COCO file or a dataset's folder. By default, it is the dataset around the images."""
        file = place
        if file is None or file.is_dir():
            file, images = _file_describing(images, place, monitor or Monitor())
        content = TextFile.read(file, MAX_COLLECTION_BYTES).json()
        if not isinstance(content, dict):
            raise HdpmError(f"{file} is not a COCO annotation file.")
        document = CocoDocument(file, {"annotations": []} | content)  # a test server's list has none
        if not (entries := _entries(document, images)):
            raise HdpmError(f"{file} describes none of these images.")
        return CocoIds(document, entries)

    def category_id(self, class_name: str) -> Any:
        """None if the file lacks the class. Roboflow's empty parent category may have the same name."""
        uses = Counter(id_text(item.get("category_id")) for item in self.document.content["annotations"])
        fits = [
            (tidy(category["name"]) == class_name and uses[key] > 0, uses[key], place, category["id"])
            for place, (key, category) in enumerate(self.document.categories.items())
            if class_key(category["name"]) == class_key(class_name)
        ]
        return max(fits)[-1] if fits else None

    def size(self, image: Path) -> tuple[int, int] | None:
        """Width and height of the picture on which the file's boxes were drawn, if it says."""
        return self.document.annotation(self.images[image]).size

    def resized(self, sizes: Mapping[Path, Size]) -> dict[Path, Size]:
        """The stated size of each image that was resized after labelling, judged as when a dataset opens."""
        listed = {path: self.document.annotation(self.images[path]) for path in sizes if path in self.images}
        found = find_resized((path, sizes[path], annotation) for path, annotation in listed.items())
        return {path: listed[path].size or sizes[path] for path in found}

    def is_upright(self, image: Path) -> bool:
        """False if the file's boxes ignore the image's EXIF rotation, so that the search must too."""
        if image not in self.images:
            return True
        header = read_header(image)
        return header.stored_size == header.upright_size or self.size(image) != header.stored_size


def _file_describing(images: Sequence[Path], root: Path | None, monitor: Monitor) -> tuple[Path, list[Path]]:
    """The one COCO file that the dataset has for these images, and those that it describes."""
    real = {image: image.parent.resolve() / image.name for image in images}
    for folder in [root.resolve()] if root else _datasets_around(list(real.values())):
        annotations = Coco().read(Listing.of(folder, IMAGE_SUFFIXES, monitor)).annotations
        by_file = defaultdict(list)
        for image, path in real.items():
            if path in annotations:
                by_file[annotations[path].file].append(image)
        if len(by_file) > 1:
            names = some([str(file.relative_to(folder)) for file in by_file])
            raise HdpmError(
                f"Results are scored against one COCO file, and these images are in several: {names}. "
                "Search the images of one split at a time."
            )
        if by_file:
            return by_file.popitem()
    raise HdpmError(
        f"No COCO file {f'in {root}' if root else 'near these images'} describes them, so they have no ids. "
        "Convert their dataset to COCO and search the copy, or name the file with 'hdpm detect --dataset'."
    )


def _datasets_around(images: Sequence[Path]) -> Iterator[Path]:
    """Folders above the images, nearest first, with a COCO file in them or in their annotations folder."""
    folders = [image.parent.parts for image in images]
    common = Path(*folders[0][: shared_start(*folders)])
    for folder in (common, *common.parents[:_LEVELS_UP]):
        if any(map(_is_coco, (*folder.glob("*.json"), *folder.glob("[Aa]nn*/*.json")))):
            yield folder


def _is_coco(file: Path) -> bool:
    with suppress(HdpmError):
        return '"categories"' in TextFile.read(file, MAX_COLLECTION_BYTES).text
    return False


def _entries(document: CocoDocument, images: Sequence[Path]) -> dict[Path, dict[str, Any]]:
    """Each entry goes to the image that has the longest end of its `file_name`."""
    by_end = defaultdict(list)
    for image in images:
        parts = tuple(map(folded, image.absolute().parts))
        for start in range(len(parts)):
            by_end[parts[start:]].append(image)
    claims = []
    for entry in document.images:
        parts = tuple(map(folded, written_parts(entry["file_name"])))
        end = next((parts[start:] for start in range(len(parts)) if parts[start:] in by_end), None)
        if end and id_text(entry.get("id")):
            if len(by_end[end]) > 1:
                raise HdpmError(
                    f"{entry['file_name']} in {document.file.name} could be any of "
                    f"{some(list(map(str, by_end[end])))}. Search only the images that the file describes."
                )
            claims.append((len(end), by_end[end][0], entry))
    # The best claim on an image comes last, and so stays.
    return {image: entry for _, image, entry in sorted(claims, key=lambda claim: claim[0])}
