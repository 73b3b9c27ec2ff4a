"""YOLO behind the formats' seam: label files, their class lists, and the splits that a YAML file names."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import yaml

from hdpm_core.base.errors import HdpmError
from hdpm_core.data.classes import tidy
from hdpm_core.data.dataset import SPLITS, Dataset, ImageRecord, Problem
from hdpm_core.data.folders import Listing, folded, shared_start, written_parts
from hdpm_core.data.formats.annotations import Annotation, Draft, Findings, Format
from hdpm_core.data.formats.pairing import new_annotation_path, read_paired
from hdpm_core.data.formats.text import MAX_FILE_BYTES, TextFile
from hdpm_core.data.formats.yolo.class_list import TEXT_LISTS, YAML_SUFFIXES, ClassList
from hdpm_core.data.formats.yolo.lines import YoloDraft, new_line, parse_lines


class Yolo(Format):
    name, title = "yolo", "YOLO"
    holds_difficult = holds_size = False

    def __init__(self) -> None:
        self._root = Path()
        self._lists: list[ClassList] = []
        self._nearest: dict[tuple[str, ...], ClassList | None] = {}  # by folder of label files

    def read(self, listing: Listing) -> Findings:
        self._root, unreadable = listing.root, []
        texts = listing.files(".txt")
        yaml_files = sorted(listing.files(*YAML_SUFFIXES), key=lambda file: file.stem != "data")
        for file in (
            *yaml_files,
            *listing.files(".names", ".labels"),
            *(f for f in texts if f.name.lower() in TEXT_LISTS),
        ):
            try:
                self._lists += filter(None, [ClassList.read(file)])
            except HdpmError as error:
                unreadable.append(Problem(file, str(error)))
        if unreadable and not self._lists:  # without it, neither classes nor splits would be right
            return Findings(problems=unreadable)

        names = {folded(name) for image in listing.images for name in (image.stem, image.name)}

        def read_labels(file: Path) -> Annotation | None:
            expected = folded(file.stem) in names
            try:
                lines = TextFile.read(file, MAX_FILE_BYTES).text.splitlines()
                annotation = parse_lines(file, lines, self._classes_for(file))
            except HdpmError:
                if expected:
                    raise
                return None
            return annotation if expected or annotation.objects else None

        found = read_paired(listing, [f for f in texts if f.name.lower() not in TEXT_LISTS], read_labels)
        if not self._lists:
            if not any(annotation.objects for annotation in found.annotations.values()):
                return Findings()  # captions or other text
            message = f"{self._root.name} has no data.yaml or classes.txt, so its classes go by number."
            found.problems.append(Problem(self._root, message))
        found.problems += unreadable
        used = {each.source.path: each for each in self._nearest.values() if each}.values()
        found.class_list = tuple(
            dict.fromkeys(tidy(name) for each in used for _, name in sorted(each.names.items()))
        )
        # One YAML file to a folder: a second is another view of the same images.
        for settings in {
            each.source.path.parent: each for each in reversed(self._lists) if each.nodes
        }.values():
            _add_splits(settings, listing, found)
        return found

    def new_file(self, image: ImageRecord, others: Sequence[ImageRecord]) -> Path:
        folders = list(image.path.relative_to(self._root).parts[:-1])
        if "images" in folders:  # Ultralytics looks where the last "images" is "labels"
            folders[-1 - folders[::-1].index("images")] = "labels"
        return new_annotation_path(image, others, ".txt", self._root.joinpath(*folders))

    def draft(self, file: Path) -> Draft:
        classes = self._classes_for(file)
        return YoloDraft(file, classes.source.path if classes else None)

    def export(self, dataset: Dataset) -> Iterator[tuple[Path, bytes]]:
        numbers = {name: number for number, name in enumerate(dataset.class_list)}
        for image in dataset.images:
            if image.labelled:
                lines = [
                    new_line(numbers[label.class_name], label.box, image) + "\n" for label in image.labels
                ]
                file = dataset.root / "labels" / image.path.parent.name / f"{image.path.stem}.txt"
                yield file, "".join(lines).encode()
        present = {image.split for image in dataset.images}
        settings: dict[str, object] = {
            split: self.image_folder.format(split=split) for split in SPLITS if split in present
        }
        settings["names"] = dict(enumerate(dataset.class_list))
        yield (
            dataset.root / "data.yaml",
            yaml.safe_dump(settings, allow_unicode=True, sort_keys=False).encode(),
        )

    def _classes_for(self, file: Path) -> ClassList | None:
        folder = file.parts[:-1]
        if folder not in self._nearest:

            def nearness(each: ClassList) -> tuple[int, bool]:
                own = each.source.path.parts[:-1]
                return (shared := shared_start(own, folder)), shared == len(own)

            self._nearest[folder] = max(self._lists, key=nearness, default=None)
        return self._nearest[folder]


def _add_splits(settings: ClassList, listing: Listing, found: Findings) -> None:
    """A written path is often from another machine, so the longest end of it that is here counts."""
    file = settings.source.path
    below = defaultdict(list)
    for image in listing.images:
        for depth in range(len(listing.root.parts) + 1, len(image.parts)):
            below[image.parts[:depth]].append(image)
    lists = {text.parts: text for text in listing.files(".txt")}
    base = written_parts("".join(settings.texts("path")[:1]))
    for split in SPLITS:
        for written in settings.texts(split):
            parts = (base + written_parts(written))[-32:]
            places = (
                home + parts[start:]
                for start in range(len(parts))
                for home in (file.parts[:-1], listing.root.parts)
            )
            place = next((place for place in places if place in below or place in lists), ())
            if place in lists:
                found.split_lists[lists[place]] = split
            elif place in below:
                for image in below[place]:
                    found.splits.setdefault(image, set()).add(split)
            elif written not in ("null", "~"):
                found.problems.append(
                    Problem(file, f"{file.name} has {written!r} for {split}, where no images are.")
                )
