"""Balancing the automatic split by class, and the project's record of which images must stay where they are.

Each group of near-copies starts on the side that its lot gives it. Groups then move while that brings some
class's share of test boxes nearer to a fifth. Any group may leave the test split, but none may enter it that
a model has learnt from, or whose boxes may be a model's accepted proposals.
"""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from hdpm_core.base.errors import on_os_error
from hdpm_core.base.files import append_line
from hdpm_core.data.dataset import ImageRecord
from hdpm_core.data.formats.notes import require_version
from hdpm_core.data.leakage import FEWEST_TO_BALANCE
from hdpm_core.data.project import Project

FORMAT, VERSION = "hdpm-split", 1
_FILE = "split.jsonl"
_FAIR_SHARES = (0.12, 0.28)  # of a class's boxes. Between them nothing moves, so large datasets keep the lot
_FEWEST_TRAINING_BOXES = 3
_CATCHING_UP = 1 / 3  # the test split's share of the images still to label, while it is short of a class
_IMAGES = ""  # counted as if they were a class


class SplitRecord:
    """Images by digest and by name, so that neither renaming one nor saving it anew loses it.

    Lines are only ever added, and training overrules testing, so any number of writers agree.
    """

    def __init__(self, project: Project) -> None:
        self._project = project
        self._sides = _read(project.places(_FILE))

    def side(self, image: ImageRecord) -> str:
        keys = image.digest, image.name
        return next((side for side in ("train", "test") if not self._sides[side].isdisjoint(keys)), "")

    def settle(self, images: Iterable[ImageRecord]) -> None:
        """Keep them on the sides where they are."""
        new: dict[str, list[str]] = {"train": [], "test": []}
        for image in images:
            side = "test" if image.split == "test" else "train"
            if image.split and self.side(image) not in ("train", side):
                new[side] += image.digest, image.name
        if any(new.values()):
            self._add(new)

    def hold_in_training(self, images: Iterable[ImageRecord]) -> None:
        self.settle(replace(image, split="train") for image in images)

    def move_in(self) -> None:
        """What was recorded while the dataset was read-only."""
        outside = self._project.places(_FILE)[1]
        if outside.is_file() and self._project.writable:
            self._add({side: sorted(keys) for side, keys in self._sides.items()})
            with suppress(OSError):
                outside.unlink()

    def _add(self, new: Mapping[str, list[str]]) -> None:
        self._project.require_root()
        line = json.dumps({"format": FORMAT, "version": VERSION, **new})
        append_line(self._project.file(_FILE), line.encode())
        for side, keys in new.items():
            self._sides[side].update(keys)


def _read(files: Iterable[Path]) -> dict[str, set[str]]:
    sides: dict[str, set[str]] = {"train": set(), "test": set()}
    for file in filter(Path.is_file, files):
        with on_os_error(f"Cannot read {file}"):
            lines = file.read_bytes().splitlines()
        for line in lines:
            with suppress(ValueError, KeyError, TypeError):  # cut short, so nothing has relied on it
                require_version(entry := json.loads(line), FORMAT, VERSION, file)
                for side, keys in sides.items():
                    keys.update(entry[side])
    return sides


def tested_groups(
    images: Sequence[ImageRecord], drawn: set[str], record: SplitRecord, *, newly_labelled: bool
) -> set[str]:
    """The groups to test on, given those that the lot has `drawn`.

    Labelled images move only when there are new ones, so a correction moves none.
    """
    members = defaultdict(list)
    for image in images:
        if image.split_is_automatic and image.split:
            members[image.group].append(image)
    sides = {group: set(map(record.side, members[group])) for group in sorted(members)}
    free = [group for group in sides if "train" not in sides[group]]
    tested = {group for group in free if group in drawn or "test" in sides[group]}
    checked = [image for image in images if image.checked and image.split]
    if len(checked) < FEWEST_TO_BALANCE:
        return tested

    totals = _counts(checked)
    in_test = _counts(
        i for i in checked if (i.group in tested if i.split_is_automatic else i.split == "test")
    )
    if newly_labelled or any(i.split_is_automatic and not record.side(i) for i in checked):
        # Only an image that is `labelled` has its boxes from another program's files.
        movable = {
            group: _counts(image for image in members[group] if image.checked)
            for group in free
            if group in tested or all(i.labelled or not (i.checked or i.labels) for i in members[group])
        }
        _balance(movable, tested, totals, in_test)

    if any(total >= FEWEST_TO_BALANCE and in_test[name] < _fair(total)[0] for name, total in totals.items()):
        blank = [group for group in free if not any(i.checked or i.labels for i in members[group])]
        lacking = int(_CATCHING_UP * len(blank)) - len(tested.intersection(blank))
        tested.update([group for group in blank if group not in tested][: max(lacking, 0)])
    return tested


def _balance(
    movable: Mapping[str, Counter[str]], tested: set[str], totals: Counter[str], in_test: Counter[str]
) -> None:
    """Changes `tested` and `in_test`. Groups are tried in the order of their lots, which favours no look."""
    bounds = {name: _fair(total) for name, total in totals.items()}

    def unfairness(name: str, change: int = 0) -> float:
        """It is 1 with nothing to test on, and 2 with nothing to train on."""
        (fewest, most), count = bounds[name], in_test[name] + change
        return max((fewest - count) / max(fewest, 1), 2 * (count - most) / (totals[name] - most), 0)

    moved = True
    while moved and any(map(unfairness, totals)):
        moved = False
        for group, counts in movable.items():
            sign = -1 if group in tested else 1
            if sum(unfairness(name) - unfairness(name, sign * n) for name, n in counts.items()) > 1e-12:
                tested ^= {group}
                in_test.update({name: sign * n for name, n in counts.items()})
                moved = True


def _fair(total: int) -> tuple[int, int]:
    """The fewest and the most of a class's boxes to test on."""
    fewest, most = (share * total for share in _FAIR_SHARES)
    return round(fewest), min(math.ceil(most), max(total - _FEWEST_TRAINING_BOXES, 0))


def _counts(images: Iterable[ImageRecord]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for image in images:
        counts[_IMAGES] += 1
        counts.update(label.class_name for label in image.labels if label.usable and not label.ignored)
    return counts
