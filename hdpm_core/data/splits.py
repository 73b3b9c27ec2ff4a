"""Which images are for training and which for testing: by list, by folder, or automatically."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path, PurePosixPath

from hdpm_core.base.monitor import Monitor
from hdpm_core.base.wording import some
from hdpm_core.data.dataset import ImageRecord, Problem
from hdpm_core.data.folders import folded, shared_start
from hdpm_core.data.formats.annotations import Findings
from hdpm_core.data.formats.text import MAX_COLLECTION_BYTES, TextFile

AUTOMATIC_TEST_SHARE = 0.2

_SPLIT_WORDS = {
    **dict.fromkeys(("train", "training", "trainval"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
# Words that may stand beside a split's in a name. Any other, as in "test_tube", makes it no split.
_FILLER = re.compile(r"(image|img|annotation|annot|label|xml|data|dataset|set|list|file|voc|split)s?")
_OTHER_TASKS = {"layout", "segmentation", "action"}
_TRAILING_NUMBER = re.compile(r"[\s,;]+[-+]?\d+$")


def assign_splits(
    root: Path,
    images: Sequence[ImageRecord],
    text_files: Sequence[Path],
    found: Findings,
    problems: list[Problem],
    monitor: Monitor | None = None,
) -> list[ImageRecord]:
    """The images with `split` set. What is amiss is added to `problems`."""
    by_folder = _folder_splits(images)
    listed, covered = _listed_splits(root, images, text_files, found, problems)
    has_held_out = bool({"val", "test"} & {*by_folder.values(), *listed.values()})

    def split_of(image: ImageRecord) -> str:
        if split := listed.get(image.path):
            return split
        if (split := by_folder[image.path.parts[:-1]]) in ("val", "test"):
            return split
        if image.path in covered and image.labelled:
            return ""
        return "train" if has_held_out or listed else _automatic_split(image)

    images = [replace(image, split=split_of(image), group=image.fingerprint) for image in images]
    if unlisted := [image.name for image in images if not image.split]:
        problems.append(
            Problem(
                root, f"Labelled images in {root.name} are in no split list, and left out: {some(unlisted)}."
            )
        )
    return _without_test_copies(images, problems)


@lru_cache(maxsize=1024)
def split_named(name: str) -> str:
    """The split that a name such as "Validation_Images" stands for, or ""."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
    words = [word for word in re.findall(r"[^\W\d_]+", spaced) if not _FILLER.fullmatch(word)]
    return _SPLIT_WORDS.get("".join(words), "")


def file_split(stem: str) -> str:
    """The split in a name such as "instances_val2017", or ""."""
    return split_named(stem) or folder_split(re.split(r"[\W_]+", stem))


def folder_split(folders: Sequence[str]) -> str:
    """The split named by the innermost of `folders` that names one, or ""."""
    return next(filter(None, map(split_named, reversed(folders))), "")


def _automatic_split(image: ImageRecord) -> str:
    # Decided by content alone, so identical images stay together and adding images moves none.
    return "test" if int(image.fingerprint[:8], 16) / 16**8 < AUTOMATIC_TEST_SHARE else "train"


def _folder_splits(images: Sequence[ImageRecord]) -> dict[tuple[str, ...], str]:
    folders = {image.path.parts[:-1] for image in images}
    shared = shared_start(*folders)  # what holds everything divides nothing
    return {folder: folder_split(folder[shared:]) for folder in folders}


def _listed_splits(
    root: Path,
    images: Sequence[ImageRecord],
    text_files: Sequence[Path],
    found: Findings,
    problems: list[Problem],
) -> tuple[dict[Path, str], set[Path]]:
    """The split of each listed image, and the images for which a training list speaks."""
    memberships: dict[Path, set[str]] = defaultdict(set)
    memberships.update(found.splits)
    covered: set[Path] = set()
    all_lists = _split_lists(images, text_files)
    for file, split in found.split_lists.items():
        all_lists[file.parent][file] = split
    for folder, lists in all_lists.items():
        scope = _images_near(folder, root, images)
        index = defaultdict(list)
        for path in scope:
            index[folded(path.stem)].append(path)
            index[folded(path.name)].append(path)
        for file, split in lists.items():
            meant = {entry: _images_meant(entry, split, index) for entry in _read_entries(file)}
            for paths in meant.values():
                for path in paths:
                    memberships[path].add(split)
            if split == "train" and any(meant.values()):
                covered.update(scope)
            if not meant:
                problems.append(Problem(file, f"{file.name} is empty."))
            if missing := [entry for entry, paths in meant.items() if not paths]:
                message = f"{file.name} lists images that are missing or unreadable: {some(missing)}."
                problems.append(Problem(file, message))
    for path, splits in memberships.items():
        if "test" in splits and len(splits) > 1:
            message = f"{path.name} is listed for both training and testing. It is left out of training."
            problems.append(Problem(path, message))
    chosen = {path: min(splits, key=("test", "val", "train").index) for path, splits in memberships.items()}
    return chosen, covered


def _split_lists(images: Sequence[ImageRecord], text_files: Sequence[Path]) -> dict[Path, dict[Path, str]]:
    """By folder, each list and its split. Per-class lists count only where there are no plain ones."""
    stems = {image.path.stem for image in images}
    files = {
        file for file in text_files if file.stem not in stems and file.parent.name.lower() not in _OTHER_TASKS
    }
    # Beside its kin, "train_val" is the validation list of VOC's class "train".
    kin = {file.with_stem("train_val") for file in files if file.stem in ("train_train", "train_test")}
    lists: dict[Path, dict[Path, str]] = defaultdict(dict)
    for file in sorted(files - kin):
        if split := split_named(file.stem):
            lists[file.parent][file] = split

    plain = {(folder, split) for folder, splits in lists.items() for split in splits.values()}
    for file in sorted(files):
        split = _SPLIT_WORDS.get(file.stem.lower().rpartition("_")[2], "")
        # Elsewhere, a name such as "scores_test.txt" is a list only for want of any other.
        if split and (file.parent, split) not in plain and (not plain or "ImageSets" in file.parts):
            lists[file.parent].setdefault(file, split)
    return lists


def _images_near(folder: Path, root: Path, images: Sequence[ImageRecord]) -> list[Path]:
    """The images under the nearest folder above a list that has any, so that years do not mix."""
    while True:
        parts = folder.parts
        near = [image.path for image in images if image.path.parts[: len(parts)] == parts]
        if near or folder == root:
            return near
        folder = folder.parent


def _read_entries(file: Path) -> Iterator[str]:
    """An unreadable list stops the opening, since going on could train on test images."""
    text = TextFile.read(file, MAX_COLLECTION_BYTES).text
    return filter(None, map(str.strip, text.splitlines()))


def _images_meant(entry: str, split: str, index: dict[str, list[Path]]) -> list[Path]:
    """The images that a line names by stem, file name or path. A flag or an XML path may follow."""
    if len(exact := index.get(folded(entry), ())) == 1:
        return list(exact)
    for text in (entry, _TRAILING_NUMBER.sub("", entry), entry.split()[0]):
        written = PurePosixPath(text.strip("\"',;").replace("\\", "/"))
        candidates = index.get(folded(written.name))
        if not candidates and not written.suffix[1:].isdigit():
            candidates = index.get(folded(written.stem))
        if candidates:
            break
    else:
        return []
    if len(candidates) == 1:
        return candidates

    def fit(path: Path) -> tuple[int, bool, bool]:
        shared_folders = shared_start(path.parent.parts[::-1], written.parent.parts[::-1])
        return (
            shared_folders,
            folder_split(path.parent.parts) == split,
            written.name in (path.stem, path.name),
        )

    best = max(map(fit, candidates))
    return [path for path in candidates if fit(path) == best]


def _without_test_copies(images: list[ImageRecord], problems: list[Problem]) -> list[ImageRecord]:
    left_out = set()
    for group in _identical_across_splits(images):
        kept = min(group, key=lambda image: ("test", "val", "train").index(image.split))
        for copy in (image for image in group if image.split != kept.split):
            message = f"{copy.path.name} ({copy.split}) is identical to {kept.path.name} ({kept.split})."
            if kept.split == "test":
                left_out.add(copy.path)
                message += " It is left out of training."
            problems.append(Problem(copy.path, message))
    return [replace(image, split="") if left_out and image.path in left_out else image for image in images]


def _identical_across_splits(images: Sequence[ImageRecord]) -> Iterable[list[ImageRecord]]:
    alike = defaultdict(list)
    for image in images:
        if image.split:
            alike[image.fingerprint].append(image)
    identical = defaultdict(list)
    for group in alike.values():
        if len({image.split for image in group}) > 1:
            for image in group:
                with suppress(OSError):  # it has just vanished, which its first use will report
                    identical[hashlib.sha256(image.path.read_bytes()).digest()].append(image)
    return identical.values()
