"""YOLO behind the formats' seam: label files, their class lists, and the splits that a YAML file names."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from types import MappingProxyType

import yaml

from hdpm_core.base.errors import HdpmError
from hdpm_core.data.classes import tidy
from hdpm_core.data.dataset import SPLITS, Dataset, ImageRecord, Problem
from hdpm_core.data.folders import Listing
from hdpm_core.data.formats.annotations import Annotation, Draft, Format, ParsedLabels
from hdpm_core.data.formats.class_ids import gap_name
from hdpm_core.data.formats.pairing import new_annotation_path, read_paired
from hdpm_core.data.formats.text import MAX_FILE_BYTES, TextFile
from hdpm_core.data.formats.yolo.choosing import Chooser, disagreements, role_of
from hdpm_core.data.formats.yolo.class_list import TEXT_LISTS, YAML_SUFFIXES, ClassList, Numbering
from hdpm_core.data.formats.yolo.layout import Layout
from hdpm_core.data.formats.yolo.lines import Line, parse_lines
from hdpm_core.data.formats.yolo.settings import Entry, Parts, Places
from hdpm_core.data.formats.yolo.writer import YoloDraft, box_numbers

_SAMPLED_FILES, _SAMPLED_LINES = 200, 20  # of each role of folder, and of each of those files


class Yolo(Format):
    name, title = "yolo", "YOLO"
    holds_difficult = holds_size = False
    first_class_id = 0
    # Ultralytics passes over images with these suffixes without a word.
    new_suffixes = MappingProxyType(
        {".jpe": ".jpg", ".jfif": ".jpg", ".hif": ".heif", ".gif": ".png", ".ppm": ".png", ".pgm": ".png"}
    )

    def __init__(self) -> None:
        self._root = Path()
        self._lists: list[ClassList] = []
        self._in_use: set[Path] = set()  # of the lists
        self._label_files: dict[Parts, list[Path]] = defaultdict(list)  # by the role of their folder
        self._unnamed: set[int] = set()  # class numbers that labels have and their lists lack
        self._sample, self._inferred = cache(self._read_sample), cache(self._infer_layout)
        self._names = self._settings = Chooser(self._root, (), {}, self._numbers_in)

    def read(self, listing: Listing) -> ParsedLabels:
        root = self._root = listing.root
        files, unreadable = _read_lists(listing)
        self._lists = [settings_file for settings_file in files if settings_file.lists_names]
        if unreadable and not self._lists:  # without it, neither classes nor splits would be right
            return ParsedLabels(problems=unreadable)
        settings, places = (
            [settings_file for settings_file in files if settings_file.nodes],
            cache(partial(Places, listing)),
        )
        entries = {settings_file.source.path: places().entries(settings_file) for settings_file in settings}
        settings = [s for s in settings if _describes_data(s, entries[s.source.path])]
        self._names = Chooser(root, self._lists, entries, self._numbers_in)
        self._settings = Chooser(root, settings, entries, self._numbers_in)

        texts = [file for file in listing.files(".txt") if file.name.lower() not in TEXT_LISTS]
        role = cache(lambda folder: role_of(Path(*folder), root))
        for file in texts:
            if listing.images_named(file.stem):
                self._label_files[role(file.parts[:-1])].append(file)
        found = read_paired(listing, texts, partial(self._read_labels, listing))
        if not self._lists and not any(annotation.objects for annotation in found.annotations.values()):
            return ParsedLabels()  # captions or other text
        found.problems += unreadable

        labelled = defaultdict(list)  # images, by the folder of their labels
        for image, annotation in found.annotations.items():
            labelled[annotation.file.parent].append(image)
        self._add_classes(list(labelled), found)
        found.problems += self._ambiguities(found)
        spoken_for: dict[Path, list[Path]] = defaultdict(list)
        for folder, images in labelled.items():
            if chosen := self._settings.choice_for(folder):
                spoken_for[chosen.source.path] += images
        used = [settings_file for settings_file in settings if settings_file.source.path in spoken_for]
        for settings_file in used:
            places().add_splits(settings_file, spoken_for[settings_file.source.path], found)
        if used and len(settings) > 1:
            places().settle_splits(used, settings, found)
        return found

    def new_file(self, image: ImageRecord, others: Sequence[ImageRecord]) -> Path:
        folders = list(image.path.relative_to(self._root).parts[:-1])
        if "images" in folders:  # Ultralytics looks where the last "images" is "labels"
            folders[-1 - folders[::-1].index("images")] = "labels"
        return new_annotation_path(image, others, ".txt", self._root.joinpath(*folders))

    def draft(self, file: Path) -> Draft:
        class_list = self._names.choice_for(file.parent) or self._settings.choice_for(file.parent)
        others = {other.source.path: other.source.path in self._in_use for other in self._lists}
        numbering = Numbering(file, class_list.source.path if class_list else None, others, self._unnamed)
        return YoloDraft(file, numbering, self._layout(file.parent))

    def export(self, dataset: Dataset) -> Iterator[tuple[Path, bytes]]:
        for image in dataset.images:
            if image.labelled:
                lines = [
                    f"{dataset.class_ids[label.class_name]} {' '.join(box_numbers(label.box, image))}\n"
                    for label in image.labels
                ]
                file = dataset.root / "labels" / image.path.parent.name / f"{image.path.stem}.txt"
                yield file, "".join(lines).encode()
        present = {image.split for image in dataset.images}
        folders = {split: self.image_folder.format(split=split) for split in SPLITS if split in present}
        names = {number: name for name, number in dataset.class_ids.items()}
        # Ultralytics needs both `train` and `val`, and a name for every number up to the last.
        settings = {
            "train": None,
            "val": folders.get("test") or folders.get("train"),
            **folders,
            "names": {n: names.get(n, gap_name(n)) for n in range(max(names, default=-1) + 1)},
        }
        yield (
            dataset.root / "data.yaml",
            yaml.safe_dump(settings, allow_unicode=True, sort_keys=False).encode(),
        )

    def _read_labels(self, listing: Listing, file: Path) -> Annotation | None:
        expected, folder = bool(listing.images_named(file.stem)), file.parent
        try:
            lines = TextFile.read(file, MAX_FILE_BYTES).text.splitlines()
            classes = self._names.choice_for(folder)
            unnamed = self._unnamed if expected else None
            annotation = parse_lines(file, lines, classes, lambda: self._layout(folder), unnamed)
        except HdpmError:
            if expected:
                raise
            return None
        return annotation if expected or annotation.objects else None

    def _add_classes(self, folders: Sequence[Path], found: ParsedLabels) -> None:
        chosen = {folder: class_list for folder in folders if (class_list := self._names.choice_for(folder))}
        found.problems += disagreements(self._root, self._lists, chosen)
        self._in_use = {class_list.source.path for class_list in chosen.values()}
        ids: dict[str, int] = {}
        for class_list in {class_list.source.path: class_list for class_list in chosen.values()}.values():
            for number, name in sorted(class_list.names.items()):
                ids.setdefault(tidy(name), number)
        if not self._lists:
            used = {item.name for annotation in found.annotations.values() for item in annotation.objects}
            numbers = {int(name) for name in used if name.isdecimal()}
            if numbers:
                message = "No data.yaml or classes.txt names the classes, so they go by number."
                found.problems.append(Problem(self._root, message))
            for settings in filter(None, map(self._settings.choice_for, folders)):
                numbers.update(range(settings.count))
            ids = {str(number): number for number in sorted(numbers)}
        found.class_list, found.class_ids = tuple(ids), ids

    def _ambiguities(self, found: ParsedLabels) -> Iterator[Problem]:
        outlined = {
            ann.file.parent: ann.file for ann in found.annotations.values() if "outlines" in ann.extras
        }
        for file in (file for folder, file in outlined.items() if self._layout(folder).ambiguous):
            message = (
                f"The lines of {file.name} and its neighbours are read as outlines, but could be boxes with "
                "keypoints. If they are, give kpt_shape in data.yaml."
            )
            yield Problem(file, message)

    def _layout(self, folder: Path) -> Layout:
        settings = self._settings.choice_for(folder)
        shape = settings.texts("kpt_shape") if settings else []
        if shape and all(side.isdecimal() and len(side) < 5 for side in shape):
            return Layout(keypoints=math.prod(map(int, shape[:2])), declared=True)
        return self._inferred(role_of(folder, self._root))

    def _infer_layout(self, role: Parts) -> Layout:
        return Layout.of([line.numbers for line in self._sample(role)])

    def _numbers_in(self, folder: Path) -> set[int]:
        lines = self._sample(role_of(folder, self._root))
        return {line.class_id for line in lines if isinstance(line.class_id, int)}

    def _read_sample(self, role: Parts) -> list[Line]:
        files, lines = self._label_files[role], []
        for file in files[:: 1 + len(files) // _SAMPLED_FILES]:
            with suppress(HdpmError):  # reported when it is read in earnest
                for text in TextFile.read(file, MAX_FILE_BYTES).text.splitlines()[:_SAMPLED_LINES]:
                    with suppress(ValueError):
                        lines.append(Line.of(text))
        return lines


def _describes_data(settings: ClassList, entries: Sequence[Entry]) -> bool:
    """A model's or a training's YAML file has `nc` or `val` too."""
    return settings.lists_names or settings.source.path.stem == "data" or any(e.place for e in entries)


def _read_lists(listing: Listing) -> tuple[list[ClassList], list[Problem]]:
    lists: list[ClassList] = []
    unreadable = []
    texts = (file for file in listing.files(".txt") if file.name.lower() in TEXT_LISTS)
    for file in (*listing.files(*YAML_SUFFIXES, ".names", ".labels"), *texts):
        try:
            lists += filter(None, [ClassList.read(file)])
        except HdpmError as error:
            unreadable.append(Problem(file, str(error)))
    return lists, unreadable
