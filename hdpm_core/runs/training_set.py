"""The images and boxes that a run learnt from, as its trees list them, and how those of two runs differ."""

import json
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from hdpm_core.base.archive import explaining
from hdpm_core.base.files import patiently
from hdpm_core.base.wording import count, some
from hdpm_core.data.boxes import Box, iou
from hdpm_core.data.dataset import Dataset
from hdpm_core.model.tree_files import TREE_FILE

_SAME_OBJECT = 0.5  # the IoU of a box before and after it was corrected
Boxes = Counter[tuple[str, Box]]  # of one image: each class and box


@dataclass(frozen=True)
class TrainingSet:
    images: Mapping[str, Boxes]  # by name

    @staticmethod
    def of(run: Path) -> "TrainingSet":
        """It loads no detector, so that opening a dataset does not wait for one."""
        with explaining(run, "run"):
            files = sorted(run.glob(f"class-*/{TREE_FILE}"))
            return _read(tuple((file, file.stat().st_mtime_ns) for file in files))

    def class_counts(self) -> Counter[str]:
        return Counter(name for boxes in self.images.values() for name, _ in boxes.elements())

    def is_from(self, dataset: Dataset) -> bool:
        """Whether the dataset has most of the images by name, and enough of the boxes to rule out chance."""
        present = [name for name in self.images if name in dataset]
        same = sum(
            len(
                {_rounded(label.box) for label in dataset.image(name).labels}
                & {b for _, b in self.images[name]}
            )
            for name in present
        )
        return 2 * len(present) > len(self.images) and 4 * same >= self.class_counts().total()

    def changes_since(self, earlier: "TrainingSet") -> list[str]:
        """Sentences that hold whichever run is the older. Only shared classes are compared box by box."""
        ours, theirs, sentences = self.class_counts(), earlier.class_counts(), []
        for names, noun, words in (
            (ours.keys() - theirs.keys(), ("class", "classes"), "more"),
            (theirs.keys() - ours.keys(), ("class", "classes"), "fewer"),
            (self.images.keys() - earlier.images.keys(), ("image", "images"), "more"),
            (earlier.images.keys() - self.images.keys(), ("image", "images"), "fewer"),
        ):
            if names:
                sentences.append(f"{count(len(names), *noun)} {words}: {some(sorted(names))}.")
        shared, changes, changed = ours.keys() & theirs.keys(), Counter[str](), []
        for name in sorted(self.images.keys() & earlier.images.keys()):
            new, old = self.images[name], earlier.images[name]
            came, went = ([b for b in boxes.elements() if b[0] in shared] for boxes in (new - old, old - new))
            if came or went:
                changed.append(name)
                changes += _box_changes(came, went)
        if changed:
            what = ", ".join(f"{count(number, 'box', 'boxes')} {how}" for how, number in changes.items())
            sentences.append(f"{what}, in {count(len(changed), 'image')}: {some(changed)}.")
        return sentences


def _box_changes(came: list[tuple[str, Box]], went: list[tuple[str, Box]]) -> Counter[str]:
    changes: Counter[str] = Counter()
    for name, box in came:
        before = max(went, key=lambda old: iou(old[1], box), default=None)
        if before is None or iou(before[1], box) < _SAME_OBJECT:
            changes["more"] += 1
        else:
            changes["placed differently" if before[0] == name else "in another class"] += 1
            went.remove(before)
    return changes + Counter({"fewer": len(went)})


def _rounded(box: Box) -> Box:
    """Converting a dataset moves edges by a little."""
    return Box(*map(round, box))


@lru_cache(maxsize=32)
def _read(files: tuple[tuple[Path, int], ...]) -> TrainingSet:
    images: dict[str, Boxes] = defaultdict(Counter)
    for file, _ in files:
        with explaining(file, "run file"):
            tree = json.loads(patiently(file.read_bytes))
            for name in tree.get("other_images", ()):
                images.setdefault(str(name), Counter())
            for sample in tree["samples"]:
                images[str(sample["image"])][str(tree["class"]), _rounded(sample["box"])] += 1
    return TrainingSet(dict(images))
