"""Where the splits of a YOLO dataset's YAML file lie among the folders that are really here."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from hdpm_core.data.dataset import Problem
from hdpm_core.data.folders import Listing, folded, written_parts
from hdpm_core.data.formats.annotations import Findings
from hdpm_core.data.formats.yolo.class_list import ClassList
from hdpm_core.data.splits import split_named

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

    def add_splits(self, settings: ClassList, labelled: Iterable[Path], found: Findings) -> None:
        """`labelled` are the images whose labels the file speaks for."""
        file, splits_at = settings.source.path, defaultdict(set)
        for key, written, place, _ in self.entries(settings):
            if place:
                splits_at[place].add(split_named(key))
            elif key in _USUAL_KEYS:
                found.problems.append(
                    Problem(file, f"{file.name} has {written!r} for {key}, where no images are.")
                )
        for place, splits in splits_at.items():
            # Ultralytics demands a `val`, so people without one name their train or test images again.
            splits = splits - {"val"} or splits
            if place in self._lists:
                found.split_lists[self._lists[place]] = "train" if "train" in splits else min(splits)
            for image in self._below.get(place, ()):
                found.splits.setdefault(image, set()).update(splits)
        if any("train" in splits and place in self._below for place, splits in splits_at.items()):
            apart = folded_parts(file.parent) not in self._below  # as in a folder of configurations
            for image in labelled:
                if apart or image.is_relative_to(file.parent):
                    found.splits.setdefault(image, set())

    def _entry(self, settings: ClassList, key: str, written: str) -> Entry:
        """A written path is often from another machine, so the longest end of it that is here counts."""
        own = written_parts(written)
        parts = tuple(map(folded, written_parts("".join(settings.texts("path")[:1])) + own))[-32:]
        for start in range(len(parts) + (not own)):
            for home in (folded_parts(settings.source.path.parent), self._root):
                if (place := home + parts[start:]) in self._below or place in self._lists:
                    return Entry(key, written, place, start == 0 or parts[start - 1] == home[-1])
        return Entry(key, written, (), False)


def folded_parts(path: Path) -> Parts:
    return tuple(map(folded, path.parts))
