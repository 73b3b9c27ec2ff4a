"""What annotation files say about one image, and the seam behind which each format keeps its own ways."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from hdpm_core.base.errors import HdpmError
from hdpm_core.data.boxes import Box
from hdpm_core.data.dataset import Dataset, ImageRecord, Label, Problem
from hdpm_core.data.folders import Listing
from hdpm_core.data.labels import clipped

MAX_BOXES = 50_000  # in one image
ONLY_POINTS = "there are only points or lines, which give no box"
UNNAMED_CLASS = "object"  # in a file whose shapes have no labels at all
_SIX_DECIMALS = 1e-6  # the precision with which most tools write shares


class WrittenBox(NamedTuple):
    position: int  # among the image's entries in the file, unreadable ones too
    name: str  # as written
    box: Box
    difficult: bool = False
    crowd: bool = False


@dataclass(frozen=True, slots=True)
class Annotation:
    file: Path
    objects: tuple[WrittenBox, ...] = ()
    size: tuple[int, int] | None = None  # width, height
    faults: tuple[str, ...] = ()  # one for each object that could not be read
    broken: bool = False  # nothing could be read. The file still claims its image, so it is never replaced.
    normalised: bool = False  # boxes are given as shares of the image's sides
    extras: frozenset[str] = frozenset()  # what else it says of objects, which a `Label` does not hold
    filename: str = ""  # of the image, if the file gives one
    scored: bool = False  # its boxes have confidences, as a model's output does

    def in_pixels(self, width: int, height: int) -> Sequence[WrittenBox]:
        if not self.normalised:
            return self.objects
        sides = (width, height, width, height)
        return [item._replace(box=Box(*map(_pixels, item.box, sides))) for item in self.objects]

    def labels(self, width: int, height: int) -> tuple[Label, ...]:
        return tuple(
            Label(str(position), " ".join(name.split()), clipped(box, width, height), difficult, crowd=crowd)
            for position, name, box, difficult, crowd in self.in_pixels(width, height)
        )


@dataclass
class ParsedLabels:
    """What one format makes of a folder."""

    annotations: dict[Path, Annotation] = field(default_factory=dict)  # by image
    problems: list[Problem] = field(default_factory=list)
    class_list: tuple[str, ...] = ()
    class_ids: Mapping[str, int] = field(default_factory=dict)  # the number that the files give each class
    splits: dict[Path, set[str]] = field(default_factory=dict)  # by image, where the format declares them
    split_lists: dict[Path, str] = field(default_factory=dict)  # lists that it names, with their splits
    passed_over: set[Path] = field(default_factory=set)  # label files that lost to others
    weight: float = 0.0  # how many images it describes, counting for less those whose files are suspect


class Draft(ABC):
    """One annotation file, read afresh for saving and changed in memory."""

    @abstractmethod
    def annotation(self, image: ImageRecord) -> Annotation | None:
        """What the file said of the image when it was read, or None if it had nothing on it."""

    @abstractmethod
    def put(self, image: ImageRecord, keys: Sequence[str], removed: dict[str, str]) -> tuple[Label, ...]:
        """Give the image its `labels`, and return them in the file's order.

        `keys` names the objects that it had, in order. `removed` keeps the source text of deleted objects
        by key, so that undo brings them back whole.
        """

    @abstractmethod
    def contents(self) -> Mapping[Path, bytes]:
        """The files to write, in a safe order."""


class ImageDraft(Draft):
    """Of a file that describes one image. `put` fills `_contents`."""

    def __init__(self, annotation: Annotation | None) -> None:
        self._annotation = annotation
        self._contents: dict[Path, bytes] = {}

    def annotation(self, image: ImageRecord) -> Annotation | None:
        return self._annotation

    def contents(self) -> Mapping[Path, bytes]:
        return self._contents


class Reader(ABC):
    """A format that can be opened. An instance serves one dataset."""

    name: ClassVar[str]  # `Dataset.format`
    title: ClassVar[str]  # for people
    file_per_image: ClassVar[bool] = True

    @abstractmethod
    def read(self, listing: Listing) -> ParsedLabels:
        """What this format's files in the folder say. A bad file is a problem in the result, not an error."""


class EditableFormat(Reader):
    """One whose files can be changed in place. It may remember from `read` what saving will need."""

    holds_difficult: ClassVar[bool] = True

    @abstractmethod
    def new_file(self, image: ImageRecord, others: Sequence[ImageRecord]) -> Path:
        """Where the first labels of an image belong."""

    @abstractmethod
    def draft(self, file: Path) -> Draft: ...


class Format(EditableFormat):
    """One in which a whole dataset can be written, too."""

    holds_size: ClassVar[bool] = True
    smallest_side: ClassVar[float] = 0.0  # of a box
    image_folder: ClassVar[str] = "images/{split}"  # in a new dataset
    first_class_id: ClassVar[int] = 1
    new_suffixes: ClassVar[Mapping[str, str]] = {}  # for images that its readers pass over; ".png" decodes

    @abstractmethod
    def export(self, dataset: Dataset) -> Iterator[tuple[Path, bytes]]:
        """The files of a new dataset whose images are in place. Only those `labelled` get annotations."""


def read_objects(
    file: Path, items: Sequence[Any], read: Callable[[int, Any], WrittenBox], noun: str
) -> tuple[tuple[WrittenBox, ...], tuple[str, ...]]:
    """An image's objects, and a fault for each item on which `read` raises ValueError."""
    require_few_boxes(len(items), file)
    objects, faults = [], []
    for position, item in enumerate(items):
        try:
            objects.append(read(position, item))
        except ValueError as fault:
            faults.append(f"{noun} {position + 1} {fault}")
    return tuple(objects), tuple(faults)


def file_order(labels: Sequence[Label], places: Mapping[str, int], end: int) -> list[tuple[int, Label]]:
    """The labels in the order to write them, each with the index of its entry in the file.

    `places` gives that by key. A label with no entry gets the index of the one that it goes before, or `end`.
    """
    placed = [(end := places.get(label.key, end), label) for label in reversed(labels)][::-1]
    return sorted(placed, key=lambda item: item[0])


def require_few_boxes(count: int, file: Path) -> None:
    if count > MAX_BOXES:
        raise HdpmError(f"Cannot read {file}: it gives one image more than {MAX_BOXES:,} boxes.")


def _pixels(share: float, side: int) -> float:
    edge = share * side
    whole = round(edge, 0)
    return whole if abs(edge - whole) <= _SIX_DECIMALS * side else round(edge, 6)
