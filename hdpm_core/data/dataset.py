"""A dataset in memory, whatever its form on disk."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from hdpm_core.base.errors import HdpmError
from hdpm_core.data.boxes import Box
from hdpm_core.data.classes import class_key
from hdpm_core.data.images import read_image

SPLITS = ("train", "val", "test")


@dataclass(frozen=True)
class Label:
    """One boxed object. `key` names it within its image, and stays the same when it is edited."""

    key: str
    class_name: str
    box: Box
    difficult: bool = False
    usable: bool = True  # false for a point box or a repeat, which is listed but never trained on or scored


@dataclass(frozen=True)
class ImageRecord:
    """One image and its labels.

    An image that is not `labelled` may show objects that have no box, so it never gives negatives. It can
    still have labels, such as those that the user drew on it: see `Dataset.partly_labelled`.
    """

    name: str
    path: Path
    width: int
    height: int
    labels: tuple[Label, ...]
    labelled: bool
    split: str  # one of SPLITS, or "" for an image that training and evaluation leave out
    upright: bool = True  # whether the boxes were drawn on the picture as its EXIF tag turns it
    annotation: Path | None = None  # the file that holds its labels, even if that is broken
    fingerprint: str = ""  # `ImageHeader.fingerprint`

    def read(self) -> np.ndarray:
        """The picture (height, width, 3) that the boxes refer to."""
        return read_image(self.path, upright=self.upright)


@dataclass(frozen=True)
class Problem:
    """Something wrong with a file. The message is a sentence that names the file, so it can stand alone."""

    file: Path
    message: str


@dataclass(frozen=True)
class Dataset:
    root: Path
    images: tuple[ImageRecord, ...]
    problems: tuple[Problem, ...]
    edited_images: tuple[str, ...] = ()  # names of the images whose labels include unsaved edits

    @cached_property
    def _by_name(self) -> dict[str, ImageRecord]:
        return {image.name: image for image in self.images}

    def image(self, name: str) -> ImageRecord:
        if name not in self._by_name:
            raise HdpmError(f"{self.root} has no image named {name!r}.")
        return self._by_name[name]

    def class_counts(self) -> dict[str, int]:
        """Every box read, difficult and unusable ones too, by class, commonest first."""
        counts = Counter(label.class_name for image in self.images for label in image.labels)
        return dict(sorted(counts.items(), key=lambda item: (-item[1], item[0])))

    def split_counts(self) -> dict[str, int]:
        """The number of labelled images in each split that has any."""
        counts = Counter(image.split for image in self.images if image.labelled)
        return {name: counts[name] for name in SPLITS if counts[name]}

    def split(self, name: str) -> tuple[ImageRecord, ...]:
        """The labelled images of one of SPLITS, or of "trainval"."""
        wanted = {"train", "val"} if name == "trainval" else {name} & set(SPLITS)
        images = tuple(image for image in self.images if image.labelled and image.split in wanted)
        if not images:
            known = ", ".join(self.split_counts()) or "none"
            raise HdpmError(f"{self.root} has no labelled images in a split {name!r}. Its splits: {known}.")
        return images

    def partly_labelled(self) -> tuple[ImageRecord, ...]:
        """Training images outside `split("trainval")`, whose boxes are positives. They give no negatives."""
        return tuple(
            image
            for image in self.images
            if image.labels and not image.labelled and image.split in ("train", "val")
        )

    def resolve_class(self, name: str) -> str:
        """The dataset's own spelling of a class."""
        classes = self.class_counts()
        for known in classes:
            if class_key(known) == class_key(name):
                return known
        raise HdpmError(f"{self.root} has no class {name!r}. Its classes: {', '.join(classes) or 'none'}.")
