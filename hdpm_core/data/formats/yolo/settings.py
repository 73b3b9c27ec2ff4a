"""Where the splits of a YOLO dataset's YAML file lie among the folders that are really here."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from hdpm_core.base.wording import some
from hdpm_core.data.dataset import Problem
from hdpm_core.data.folders import Listing, folded, written_parts
from hdpm_core.data.formats.annotations import ParsedLabels
from hdpm_core.data.formats.yolo.class_list import ClassList
from hdpm_core.data.splits import folder_split, split_named

Parts = tuple[str, ...]

_USUAL_KEYS = ("train", "val", "valid", "validation", "test")


class Entry(NamedTuple):
    key: str
    written: str
    place: Parts  # folded; empty if it is not here
    exact: bool  # it is where the file says, and not just under the same last names


class Places:
    """The folders of images and the lists that an entry could mean, in any letter case."""

    def __init__(self, listing: Listing) -> None:
        self._root = folded_parts(listing.root)
        self._lists = {
            folded_parts(text): text for text in listing.files(".txt") if not text.stem.isdecimal()
        }
        by_folder = defaultdict(list)
        for image in listing.images:
            by_folder[image.parts[:-1]].append(image)
        self._below: dict[Parts, list[Path]] = defaultdict(list)
        for folder, images in by_folder.items():
            for depth in range(len(self._root), len(folder) + 1):
                self._below[tuple(map(folded, folder[:depth]))] += images

    def entries(self, settings: ClassList) -> list[Entry]:
        return [
            self._entry(settings, key, written)
            for key in settings.nodes
            if split_named(key)
            for written in settings.texts(key)
            if written.lower() not in ("null", "~", "none", "true", "false")
        ]

    def add_splits(self, settings: ClassList, labelled: Iterable[Path], found: ParsedLabels) -> None:
        """`labelled` are the images whose labels the file speaks for."""
        file, splits_at = settings.source.path, self._splits_at(settings)
        for key, written, place, _ in self.entries(settings):
            if not place and key in _USUAL_KEYS:
                message = f"{file.name} has {written!r} for {key}, where no images are."
                found.problems.append(Problem(file, message))
        for place, splits in splits_at.items():
            if place in self._lists:
                found.split_lists[self._lists[place]] = "train" if "train" in splits else min(splits)
            for image in self._below.get(place, ()):
                found.splits.setdefault(image, set()).update(splits)
        if any("train" in splits and place in self._below for place, splits in splits_at.items()):
            apart = folded_parts(file.parent) not in self._below  # as in a folder of configurations
            for image in labelled:
                if apart or image.is_relative_to(file.parent):
                    found.splits.setdefault(image, set())

    def settle_splits(
        self, used: Sequence[ClassList], settings: Sequence[ClassList], found: ParsedLabels
    ) -> None:
        """List the files that split the same images in different ways, and keep their test images apart.

        A common second file trains on train and val, and names the test folder as its `val`.
        """
        declared = {
            other.source.path: {
                (image, split)
                for place, splits in self._splits_at(other).items()
                for image in self._below.get(place) or [self._lists[place]]
                for split in splits
            }
            for other in settings
        }
        disputed: set[Path] = set()
        for file in (settings_file.source.path for settings_file in used):
            ours, images = declared[file], {image for image, _ in declared[file]}
            for other, theirs in declared.items():
                if ours - theirs and theirs - ours and any(image in images for image, _ in theirs):
                    disputed |= {file, other}
        if not disputed:
            return
        pairs = {pair for file in disputed for pair in declared[file]}
        depth = len(self._root)
        tested = {path for path, split in pairs if "test" in (split, folder_split(path.parts[depth:-1]))}
        names = some(["/".join(file.parts[depth:]) for file in sorted(disputed)], 8)
        message = f"These files disagree on the splits: {names}."
        if tested and any(split == "train" and path not in tested for path, split in pairs):
            lists = tested.intersection(self._lists.values())
            found.split_lists |= dict.fromkeys(lists, "test")
            found.splits |= {image: {"test"} for image in tested - lists}
            message += " Images that any of them tests on, or that lie in a test folder, are not trained on."
        found.problems.append(Problem(min(disputed), f"{message} Remove those that do not apply."))

    def _splits_at(self, settings: ClassList) -> dict[Parts, set[str]]:
        splits_at = defaultdict(set)
        for entry in self.entries(settings):
            splits_at[entry.place].add(split_named(entry.key))
        # Ultralytics demands a `val`, so people without one name their train or test images again.
        return {place: splits - {"val"} or splits for place, splits in splits_at.items() if place}

    def _entry(self, settings: ClassList, key: str, written: str) -> Entry:
        """A written path is often from another machine, so the longest end of it that is here counts."""
        given = written_parts(written)
        parts = tuple(map(folded, written_parts("".join(settings.texts("path")[:1])) + given))[-32:]
        for start in range(len(parts) + (not given)):
            for home in (folded_parts(settings.source.path.parent), self._root):
                if (place := home + parts[start:]) in self._below or place in self._lists:
                    return Entry(key, written, place, start == 0 or parts[start - 1] == home[-1])
        return Entry(key, written, (), False)


def folded_parts(path: Path) -> Parts:
    return tuple(map(folded, path.parts))
