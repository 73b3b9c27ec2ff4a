"""A dataset in memory, whatever its form on disk."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hdpm_core.base.errors import HdpmError
from hdpm_core.base.wording import some
from hdpm_core.data.boxes import Box, iou
from hdpm_core.data.classes import class_key
from hdpm_core.data.images import read_image

SPLITS = ("train", "val", "test")
SAME_SUGGESTION = 0.5  # intersection over union
AUTOMATIC_SPLIT = (
    "The split is automatic: it keeps about a fifth of each class for testing, and near-copies on one side."
)
_NAMES_SHOWN = 8


@dataclass(frozen=True)
class Label:
    """One boxed object. `key` names it within its image, and stays the same when it is edited."""

    key: str
    class_name: str
    box: Box
    difficult: bool = False
    usable: bool = True  # false for a point box or a repeat, which is listed but never trained on or scored
    excluded: bool = False  # the user's verdict: an object, but not one to learn from
    kept: bool = False  # the user's verdict: right as it is, so not to be suspected again
    crowd: bool = field(default=False, compare=False)  # COCO's kind of difficult box: many objects in one
    renamed_to: str = field(default="", compare=False)  # the new name of its whole, fully labelled class

    @property
    def ignored(self) -> bool:
        """Whether it is neither a positive nor a negative, in training and in scoring."""
        return self.difficult or self.excluded or self.crowd


@dataclass(frozen=True)
class Curation:
    """What the user has said about an image as a whole."""

    split: str = ""  # one of SPLITS, in place of the declared or automatic one
    tags: frozenset[str] = frozenset()
    removed: bool = False  # taken out of the dataset. Its files and labels stay, so it can be put back


UNCURATED = Curation()


@dataclass(frozen=True)
class ImageRecord:
    """One image and its labels.

    An image that is not `labelled` may show objects that have no box, and so may any image for a class that
    the user started: `is_complete_for` decides. Its labels still count: see `Dataset.training_images`.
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
    complete_for: frozenset[str] = frozenset()  # classes of which, the user says, every object here has a box
    started_classes: frozenset[str] = frozenset()  # begun by editing, anywhere in the dataset
    dismissed: tuple[tuple[str, Box], ...] = ()  # (class, box): suggestions that the user turned down
    # Equal for near-copies, which no split or fold may part. A hex digest of content, set on opening.
    group: str = ""
    digest: str = ""  # leading hex digits of its whole file's, set on opening
    split_is_automatic: bool = False  # drawn by us, since the dataset declares none
    curation: Curation = UNCURATED  # `split` follows it already

    @property
    def checked(self) -> bool:
        """Whether it is complete for any class, and so can be tested on."""
        return self.labelled or bool(self.complete_for)

    def is_complete_for(self, class_name: str) -> bool:
        """Whether every object of the class has its box, so that the rest of the image gives negatives."""
        return class_name in self.complete_for or (self.labelled and class_name not in self.started_classes)

    def is_dismissed(self, class_name: str, box: Box) -> bool:
        """Whether the user has turned down this suggestion, or one that overlaps it well."""
        return any(
            name == class_name and iou(box, other) >= SAME_SUGGESTION for name, other in self.dismissed
        )

    def read(self) -> np.ndarray:
        """The picture (height, width, 3) that the boxes refer to."""
        return read_image(self.path, upright=self.upright)


@dataclass(frozen=True)
class Problem:
    """Something wrong with a file. The message is a sentence that names the file, so it can stand alone."""

    file: Path
    message: str
    image: str = ""  # the name of the image concerned, where `file` may describe many
    joined_class: str = ""  # a class whose spellings were joined, for `DatasetEditor.set_parted`
    unlisted: tuple[str, ...] = ()  # the names of labelled images that the split lists omit


class ImageState(NamedTuple):
    split: str
    split_is_automatic: bool
    checked: bool
    has_boxes: bool

    @staticmethod
    def of(image: ImageRecord) -> "ImageState":
        return ImageState(image.split, image.split_is_automatic, image.checked, bool(image.labels))

    @property
    def is_trained_on(self) -> bool:
        return (self.checked or self.has_boxes) and self.split in ("train", "val")


@dataclass(frozen=True)
class Census:
    """Counts of images and boxes, which follow an edit without a pass over all the images.

    Removed images count in nothing but `removed`.
    """

    states: Counter[ImageState]  # the number of images in each
    boxes: Counter[str]  # by class
    images_of: Mapping[str, frozenset[str]]  # by class: the names of those that have a box of it
    straddling: tuple[str, ...]  # the images whose near-copies lie both in and out of the test split
    tags: Counter[str]  # the number of images with each
    removed: frozenset[str]  # the images' names

    @staticmethod
    def of(images: Sequence[ImageRecord]) -> "Census":
        removed = frozenset(image.name for image in images if image.curation.removed)
        images = [image for image in images if not image.curation.removed]
        shared = {image.group for image in images if image.split == "test" and image.group}
        shared &= {image.group for image in images if image.split != "test"}
        straddling = tuple(image.name for image in images if image.group in shared)
        states = Counter(map(ImageState.of, images))
        tags = Counter(tag for image in images for tag in image.curation.tags)
        return Census(states, _boxes(images), _images_of(images), straddling, tags, removed)

    def after(self, old: Sequence[ImageRecord], new: Sequence[ImageRecord]) -> "Census":
        """With the `old` images replaced by the `new` ones, which have the same splits and curation."""
        old, new = ([image for image in images if not image.curation.removed] for images in (old, new))
        left, came, images_of = _images_of(old), _images_of(new), dict(self.images_of)
        for name in left.keys() | came.keys():
            if turned := left.get(name, frozenset()) ^ came.get(name, frozenset()):
                images_of[name] = turned ^ images_of.get(name, frozenset())
        return Census(
            self.states + Counter(map(ImageState.of, new)) - Counter(map(ImageState.of, old)),
            self.boxes + _boxes(new) - _boxes(old),
            {name: images for name, images in images_of.items() if images},
            self.straddling,
            self.tags,
            self.removed,
        )


@dataclass(frozen=True)
class Dataset:
    """A snapshot of a folder's images and labels, with the user's edits. `open_dataset` makes one.

    Boxes are (x0, y0, x1, y1): pixel edges counted from 0, on the array that `ImageRecord.read` returns.

        for image in dataset.split("test"):
            pixels = image.read()  # (height, width, 3), uint8 RGB
            boxes = [label.box for label in image.labels if label.usable and not label.ignored]
    """

    root: Path
    images: tuple[ImageRecord, ...]
    problems: tuple[Problem, ...]
    edited_images: tuple[str, ...] = ()  # names of the images whose labels include unsaved edits
    format: str = "voc"  # a key of `registry.READERS`
    class_list: tuple[str, ...] = ()  # in the order that the files declare, if they do
    class_ids: Mapping[str, int] = field(default_factory=dict)  # the number that the files give each class
    # Fields of the files that a `Label` does not hold, and the number of images with each.
    extras: Mapping[str, int] = field(default_factory=dict)
    # The spellings of each class that has several, by the commonest.
    joined_spellings: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    parted_spellings: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    natural_order: tuple[str, ...] = ()  # the images' names, sorted for people

    @cached_property
    def _by_name(self) -> dict[str, ImageRecord]:
        return {image.name: image for image in self.images}

    @cached_property
    def census(self) -> Census:
        return Census.of(self.images)

    @cached_property
    def fingerprints(self) -> frozenset[str]:
        return frozenset(image.fingerprint for image in self.images)

    def build_indexes(self) -> None:
        """Do now what the first look-up and the first counts would do, such as on another thread."""
        _ = self._by_name, self.census, self.fingerprints

    def inherit_indexes(self, earlier: "Dataset", edited: Sequence[ImageRecord]) -> None:
        """From a dataset that differs only in what these images are labelled with."""
        if "census" in vars(earlier):
            old = [earlier.image(image.name) for image in edited]
            by_name = earlier._by_name | {image.name: image for image in edited}
            vars(self).update(_by_name=by_name, census=earlier.census.after(old, edited))

    def __contains__(self, image_name: str) -> bool:
        return image_name in self._by_name

    def image(self, name: str) -> ImageRecord:
        if name not in self._by_name:
            raise HdpmError(f"{self.root} has no image named {name!r}.")
        return self._by_name[name]

    def class_counts(self) -> dict[str, int]:
        """Every box read, difficult and unusable ones too, by class, commonest first."""
        return dict(self._class_counts)

    @cached_property
    def _class_counts(self) -> dict[str, int]:
        return dict(sorted(self.census.boxes.items(), key=lambda item: (-item[1], item[0])))

    def split_counts(self) -> dict[str, int]:
        """The number of checked images in each split that has any."""
        counts: Counter[str] = Counter()
        for state, images in self.census.states.items():
            counts[state.split] += images * state.checked
        return {name: counts[name] for name in SPLITS if counts[name]}

    def split(self, name: str) -> tuple[ImageRecord, ...]:
        """The checked images of one of SPLITS, or of "trainval"."""
        wanted = {"train", "val"} if name == "trainval" else {name} & set(SPLITS)
        images = tuple(image for image in self.images if image.checked and image.split in wanted)
        if not images:
            known = ", ".join(self.split_counts()) or "none"
            raise HdpmError(f"{self.root} has no labelled images in a split {name!r}. Its splits: {known}.")
        return images

    def fairest_split(self) -> str:
        """The one to measure a model on: test, or else the next best."""
        return next((name for name in ("test", "val") if name in self.split_counts()), "train")

    def training_images(self) -> tuple[ImageRecord, ...]:
        """The images of train and val that are labelled, have boxes or are complete for some class."""
        return tuple(image for image in self.images if ImageState.of(image).is_trained_on)

    def unlabelled_images(self) -> list[ImageRecord]:
        """Those of train and val with no label at all, and no near-copy in the test split.

        A third of an automatic split's are left out, so that balancing still has some to move.
        """
        blank = (i for i in self.images if i.split in ("train", "val") and not (i.checked or i.labels))
        straddling = set(self.census.straddling)
        free = (image for image in blank if not image.split_is_automatic or int(image.group[-4:], 16) % 3)
        return [image for image in free if image.name not in straddling]

    def near_copies(self) -> list[list[ImageRecord]]:
        """Each group that has more than one image."""
        groups = defaultdict(list)
        for image in self.images:
            groups[image.group].append(image)
        return [members for group, members in groups.items() if group and len(members) > 1]

    def leaked(self, images: Sequence[ImageRecord]) -> list[ImageRecord]:
        """The test images among `images` that have a near-copy in training."""
        trained = self._trained_groups
        return [
            image for image in images if image.checked and image.split == "test" and image.group in trained
        ]

    @cached_property
    def _trained_groups(self) -> set[str]:
        """Of those that reach into the test split."""
        images = map(self.image, self.census.straddling)
        return {image.group for image in images if ImageState.of(image).is_trained_on}

    def split_remarks(self, images: Sequence[ImageRecord] | None = None) -> list[str]:
        """Sentences to show beside an AP on `images`, or without them on opening. Often there are none."""
        states = self.census.states if images is None else Counter(map(ImageState.of, images))
        images = list(map(self.image, self.census.straddling)) if images is None else images
        tested = sum(number for state, number in states.items() if state.checked and state.split == "test")
        remarks = []
        if any(state.split_is_automatic for state in states):
            remarks.append(AUTOMATIC_SPLIT)
        if leaked := len(self.leaked(images)):
            remarks.append(
                f"{leaked:,} of {tested:,} test images {'has' if leaked == 1 else 'have'} "
                "a near-copy in training, so AP on them is likely to be higher than on new photos."
            )
        return remarks

    def edit_remarks(self, images: Sequence[ImageRecord]) -> Iterator[str]:
        """Sentences on where these images differ from their files, by the user's edits and verdicts."""
        if edited := sorted({image.name for image in images}.intersection(self.edited_images)):
            yield f"Using your unsaved edits to {some(edited, _NAMES_SHOWN)}."
        if removed := sorted(self.census.removed):
            yield f"Leaving out the images that you took out of the dataset: {some(removed, _NAMES_SHOWN)}."
        if names := [image.name for image in images if any(label.excluded for label in image.labels)]:
            yield f"Leaving out the boxes that you excluded in {some(names, _NAMES_SHOWN)}."

    def resolve_class(self, name: str) -> str:
        """The dataset's own spelling of a class."""
        classes = self.class_counts()
        matches = [known for known in classes if class_key(known) == class_key(name)]
        if name in matches or len(matches) == 1:
            return name if name in matches else matches[0]
        if not classes:
            raise HdpmError(f"{self.root} has no boxes. Open it in the window to draw some.")
        raise HdpmError(f"{self.root} has no class {name!r}. Its classes: {', '.join(classes)}.")


def _boxes(images: Iterable[ImageRecord]) -> Counter[str]:
    return Counter(label.class_name for image in images for label in image.labels)


def _images_of(images: Iterable[ImageRecord]) -> dict[str, frozenset[str]]:
    names = defaultdict(list)
    for image in images:
        for label in image.labels:
            names[label.class_name].append(image.name)
    return {class_name: frozenset(images) for class_name, images in names.items()}
