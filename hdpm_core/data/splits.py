"""Which images are for training and which for testing: by list, by folder, or automatically."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path, PurePosixPath

from hdpm_core.base.monitor import Monitor
from hdpm_core.base.wording import some
from hdpm_core.data.dataset import ImageRecord, Problem
from hdpm_core.data.folders import folded, shared_start, words
from hdpm_core.data.formats.annotations import ParsedLabels
from hdpm_core.data.formats.text import MAX_COLLECTION_BYTES, TextFile
from hdpm_core.data.leakage import drawn_for_testing, without_test_copies
from hdpm_core.data.near_copies.search import find_near_copies
from hdpm_core.data.split_lists import SplitList

_SPLIT_WORDS = {
    **dict.fromkeys(("train", "training", "trainval"), "train"),
    **dict.fromkeys(("val", "valid", "validate", "validating", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
# Words that may stand beside a split's in a name. For any other see `_splits_beside_training`.
_FILLER = re.compile(r"(?:(?:image|img|annotation|annot|label|xml|data|set|list|file|voc|split)s?)+")
# These mean a split only beside a training one. "eval" is settled by its other neighbours.
_HELD_OUT_WORDS = {
    **dict.fromkeys(("dev", "devel", "development", "vali"), "val"),
    **dict.fromkeys(("eval", "evaluate", "evaluation"), "eval"),
    **dict.fromkeys(("holdout", "heldout", "unseen", "tests"), "test"),
}
# "traindata" is two words. All of it must be known, so "trains" and "valves" are one.
_KIND = f"{_FILLER.pattern}|(?:photo|pic|picture|frame|sample|dir|folder)s?|"
_RUN_TOGETHER = re.compile(f"({_KIND})({'|'.join((*_SPLIT_WORDS, *_HELD_OUT_WORDS))})({_KIND})")
_NO_SPLIT = re.compile(r"\b(test (tube|strip|kit|card|pattern|rig)|dev (board|kit))s?\b")
_OTHER_TASKS = {"layout", "segmentation", "action"}
_TRAILING_NUMBER = re.compile(r"[\s,;]+[-+]?\d+$")


def assign_splits(
    root: Path,
    images: Sequence[ImageRecord],
    text_files: Sequence[Path],
    found: ParsedLabels,
    problems: list[Problem],
    monitor: Monitor,
) -> tuple[list[ImageRecord], list[SplitList]]:
    """The images with `split` and `group` set, and the lists that gave the splits.

    What is amiss is added to `problems`.
    """
    copies = find_near_copies(root, images, monitor)
    if copies.was_cut:
        message = (
            f"Nearly all the images in {root.name} are near-copies of one another, as in one long video. "
            "They are cut into groups that still look alike, so AP will be higher than on new photos."
        )
        problems.append(Problem(root, message))
    memberships, covered, lists = _listed_splits(root, images, text_files, found, problems)
    splits = _declared_splits(root, images, memberships, covered, problems)
    if automatic := splits is None:
        tested = drawn_for_testing(copies.groups)
        splits = ["test" if group in tested else "train" for group in copies.groups]
    images = [
        replace(image, split=split, group=group, digest=digest, split_is_automatic=automatic)
        for image, split, group, digest in zip(
            images, splits or (), copies.groups, copies.digests, strict=True
        )
    ]
    return without_test_copies(images, problems), [] if automatic else lists


def _declared_splits(
    root: Path,
    images: Sequence[ImageRecord],
    memberships: dict[Path, set[str]],
    covered: set[Path],
    problems: list[Problem],
) -> list[str] | None:
    """Each image's split, or None if the dataset declares none that can be used."""
    for path, split in _annotation_file_splits(images).items():
        memberships.setdefault(path, {split})
    if (listed := _one_split_each(root, memberships, problems)) is None:
        return None
    by_folder = _folder_splits({image.path.parts[:-1] for image in images})
    if not listed and {"val", "test"}.isdisjoint(by_folder.values()):
        return None

    # A folder that the declaration omits is tested on if its name says so. It is trained on only as the
    # validation set that the declaration lacks.
    omissible = {"", "train"} | ({"val"} & set(listed.values()))
    splits, omitted, unnamed = [], [], []
    for image in images:
        folder = by_folder[image.path.parts[:-1]]
        if image.path in listed:
            splits.append(listed[image.path])
        elif image.labelled and image.path in covered and folder in omissible:
            splits.append("")
            omitted.append(image.name)
        else:
            splits.append(folder or "train")
            if image.labelled and not folder:
                unnamed.append(image.name)
    if omitted:
        message = f"Labelled images in {root.name} are in none of its splits, and left out: {some(omitted)}."
        problems.append(Problem(root, message, unlisted=tuple(omitted)))
    if unnamed and "train" in by_folder.values():
        message = f"Labelled images in {root.name} are in no split's folder, and trained on: {some(unnamed)}."
        problems.append(Problem(root, message))
    return splits


def _one_split_each(
    root: Path, memberships: dict[Path, set[str]], problems: list[Problem]
) -> dict[Path, str] | None:
    """Test comes before val and val before train, unless that would leave nothing to train on."""
    training = [splits for splits in memberships.values() if "train" in splits]
    order = ("test", "val", "train")
    if training and all("test" in splits for splits in training):
        message = f"{root.name} lists all its training images for testing too, so it is split automatically."
        problems.append(Problem(root, message))
        return None
    if training and {"train"} not in training:
        order = ("test", "train", "val")
        message = f"{root.name} lists its training images for validation too. They count as training images."
        problems.append(Problem(root, message))
    for path, splits in memberships.items():
        if {"train", "test"} <= splits:
            message = f"{path.name} is listed for both training and testing. It is left out of training."
            problems.append(Problem(path, message))
    if both := [path.name for path, splits in memberships.items() if splits == {"val", "test"}]:
        message = f"{root.name} lists images for both validation and testing. They are only tested on"
        problems.append(Problem(root, f"{message}: {some(both)}."))
    return {path: min(splits, key=order.index) for path, splits in memberships.items()}


@lru_cache(maxsize=1024)
def split_named(name: str) -> str:
    """The split that a name such as "Validation_Images" stands for, or ""."""
    return _SPLIT_WORDS.get("".join(word for word in _words(name) if not _FILLER.fullmatch(word)), "")


def file_split(stem: str) -> str:
    """The split in a name such as "instances_val2017", or ""."""
    return split_named(stem) or folder_split(re.split(r"[\W_]+", stem))


def folder_split(folders: Sequence[str]) -> str:
    """The split named by the innermost of `folders` that names one, or ""."""
    return next(filter(None, map(split_named, reversed(folders))), "")


def _words(name: str) -> list[str]:
    """Without numbers."""
    parted = (match.groups() if (match := _RUN_TOGETHER.fullmatch(word)) else [word] for word in words(name))
    return [word for parts in parted for word in parts if word and not word.isdecimal()]


def _leads_with_split(name: str) -> bool:
    return name.lower().startswith((*_SPLIT_WORDS, *_HELD_OUT_WORDS, "hold", "held"))


def _splits_beside_training(names: Collection[str]) -> dict[str, str]:
    """For neighbouring folders or files of which one is for training, the split that each name hints at."""

    def hint(name: str) -> str:
        text = re.sub(r"\b(hold|held) out\b", r"\1out", " ".join(_words(name)))
        meant = {
            _SPLIT_WORDS.get(word) or _HELD_OUT_WORDS.get(word) for word in _NO_SPLIT.sub("", text).split()
        }
        if {"train", "test"} <= meant:  # it holds both
            return ""
        return split_named(name) or next(
            (split for split in ("train", "test", "val", "eval") if split in meant), ""
        )

    hints = {name: split for name in names if (split := hint(name))}
    present = set(hints.values())
    if "train" not in present or len(present) == 1:
        return {}
    evaluation = "val" if "test" in present and "val" not in present else "test"
    return {name: evaluation if split == "eval" else split for name, split in hints.items()}


def _folder_splits(folders: set[tuple[str, ...]]) -> dict[tuple[str, ...], str]:
    """The innermost name that stands for a split decides."""
    shared = shared_start(*folders)  # what holds everything divides nothing
    children = defaultdict(set)
    for folder in folders:
        for depth in range(shared, len(folder)):
            children[folder[:depth]].add(folder[depth])
    hints = {parent: _splits_beside_training(names) for parent, names in children.items()}

    def split_of(folder: tuple[str, ...]) -> str:
        depths = reversed(range(shared, len(folder)))
        named = (split_named(folder[depth]) or hints[folder[:depth]].get(folder[depth]) for depth in depths)
        return next(filter(None, named), "")

    return {folder: split_of(folder) for folder in folders}


def _annotation_file_splits(images: Sequence[ImageRecord]) -> dict[Path, str]:
    """From files that each describe many images, as `holdout.json` beside `train.json` does."""
    described = defaultdict(list)
    for image in images:
        if image.annotation and not folded(image.annotation.name).startswith(folded(image.path.stem)):
            described[image.annotation].append(image.path)
    hints = _splits_beside_training({file.stem for file in described})
    return {path: hints[file.stem] for file in described if file.stem in hints for path in described[file]}


def _listed_splits(
    root: Path,
    images: Sequence[ImageRecord],
    text_files: Sequence[Path],
    found: ParsedLabels,
    problems: list[Problem],
) -> tuple[dict[Path, set[str]], set[Path], list[SplitList]]:
    """The splits of each listed image, the images for which a training list speaks, and the lists."""
    memberships: dict[Path, set[str]] = defaultdict(set)
    memberships.update((path, set(splits)) for path, splits in found.splits.items() if splits)
    covered = {path for path, splits in found.splits.items() if not splits}
    stems = {image.path.stem for image in images}
    files = {
        file for file in text_files if file.stem not in stems and file.parent.name.lower() not in _OTHER_TASKS
    }
    beside = defaultdict(list)
    for file in sorted(files):
        beside[file.parent].append(file)
    all_lists, read = _split_lists(files), []
    for file, split in found.split_lists.items():
        all_lists[file.parent][file] = split
    for folder, lists in all_lists.items():
        scope = _images_near(folder, root, images)
        index = _index(scope)
        for file, split in lists.items():
            meant = {entry: _images_meant(entry, split, index) for entry in _read_entries(file)}
            read.append(SplitList(file, split, {p: entry for entry, paths in meant.items() for p in paths}))
            for path in read[-1].entries:
                memberships[path].add(split)
            if split == "train" and any(meant.values()):
                covered.update(scope)
            if not meant:
                problems.append(Problem(file, f"{file.name} is empty."))
            if missing := [entry for entry, paths in meant.items() if not paths]:
                message = f"{file.name} lists images that are missing or unreadable: {some(missing)}."
                problems.append(Problem(file, message))
        # A name such as "test_hard.txt" could be anything, so it speaks only for what no plain list has.
        others = {file.stem: file for file in beside[folder] if file not in lists}
        for stem, split in _splits_beside_training([*others, *lists.values()]).items():
            # Only a leading word counts, since "cat_test.txt" lists all of VOC's test images again.
            if stem in others and split != "train" and _leads_with_split(stem):
                for entry in _read_entries(others[stem]):
                    for path in _images_meant(entry, split, index):
                        memberships.setdefault(path, {split})
    return memberships, covered, read


def _split_lists(files: set[Path]) -> dict[Path, dict[Path, str]]:
    """By folder, each list and its split. Per-class lists count only where there are no plain ones."""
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


def _index(paths: Sequence[Path]) -> dict[tuple[str, ...], list[Path]]:
    """Images by stem and by name. Where those repeat, also with their folders, innermost first."""
    index: dict[tuple[str, ...], list[Path]] = defaultdict(list)
    for path in paths:
        index[folded(path.stem),].append(path)
        index[folded(path.name),].append(path)
    for name, namesakes in [item for item in index.items() if len(item[1]) > 1]:
        for path in namesakes:
            folders = path.parts[-2::-1]
            for count in range(1, len(folders) + 1):
                index[name + folders[:count]].append(path)
    return index


def _images_meant(entry: str, split: str, index: dict[tuple[str, ...], list[Path]]) -> list[Path]:
    """The images that a line names by stem, file name or path. A flag or an XML path may follow."""
    if len(exact := index.get((folded(entry),), ())) == 1:
        return list(exact)
    for text in (entry, _TRAILING_NUMBER.sub("", entry), entry.split()[0]):
        written = PurePosixPath(text.strip("\"',;").replace("\\", "/"))
        key: tuple[str, ...] = (folded(written.name),)
        if key not in index and not written.suffix[1:].isdigit():
            key = (folded(written.stem),)
        if key in index:
            break
    else:
        return []
    for folder in reversed(written.parent.parts):
        if (*key, folder) not in index:
            break
        key = (*key, folder)
    if len(candidates := index[key]) == 1:
        return candidates

    def fit(path: Path) -> tuple[bool, bool]:
        return folder_split(path.parent.parts) == split, written.name in (path.stem, path.name)

    best = max(map(fit, candidates))
    return [path for path in candidates if fit(path) == best]
