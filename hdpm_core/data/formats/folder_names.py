"""What the names of folders tell: which belong together, and which hold backups or a model's output."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from enum import IntEnum
from functools import lru_cache
from pathlib import Path

from hdpm_core.base.errors import HdpmError
from hdpm_core.base.wording import some
from hdpm_core.data.dataset import Problem
from hdpm_core.data.folders import Listing, folded, words
from hdpm_core.data.images import read_header

Folder = tuple[str, ...]  # its names, from the dataset's root

FEW = 8  # namesakes that are compared one by one
_LONGEST_RUN = 3

_IMAGE_WORD = re.compile(r"(image|img|jpe?g|png|photo|picture|frame)s?")
_LABEL_WORD = re.compile(r"(label|annotation|annot|anno|ann|xml|json|txt|gt|ground|truth|instance)s?")
# Both are searched for in words joined by spaces, and in folders joined by slashes.
_DERIVED = re.compile(
    r"\b(back ?ups?|bak|predict(ions?|ed)?|preds?|visuali[sz]\w+|viz|detection results"
    r"|runs/(detect|segment|pose|obb))\b|(^|/)(model )?detections( \d+)?($|/)"
)
_DOUBTFUL = re.compile(
    r"\b(old|copy|previous|archived?|te?mp|trash|unused|detections|detected|inference|results|outputs?|runs"
    r"|pseudo|auto|vis|overlays?|previews?|thumb(nail)?s?|drawn|painted|debug|masks?|depth|segmentation)\b"
)


class Trust(IntEnum):
    """How likely a place is to hold the true labels, or the photos themselves."""

    DERIVED = 0  # named as a backup, a model's output or painted copies
    SCORED = 1  # its boxes have confidences
    DOUBTFUL = 2  # named as such things may be, and other things too
    UNKNOWN = 3
    USUAL = 4

    @property
    def trusted(self) -> bool:
        return self >= Trust.UNKNOWN


@lru_cache(maxsize=2**14)
def trust(place: Folder, other: Folder = ()) -> Trust:
    """By the names that it does not share with the other: `labels/old` suits `images/old`."""
    shared = set(subject(other))
    distinctive = "/".join(" ".join(words(name)) for name in place if _subject(name) not in shared)
    if _DERIVED.search(distinctive):
        return Trust.DERIVED
    if _DOUBTFUL.search(distinctive):
        return Trust.DOUBTFUL
    return Trust.USUAL if shared.issuperset(subject(place)) else Trust.UNKNOWN


@lru_cache(maxsize=2**14)
def subject(place: Folder) -> Folder:
    """Without the words that only say what kind of file is there: `cam1_images` and `labels/cam1` agree."""
    return tuple(filter(None, map(_subject, place)))


def is_among_labels(image: Path) -> bool:
    """A PNG file in a folder of labels is less likely to be the photo than a namesake elsewhere."""
    return image.suffix.lower() == ".png" and any(map(_LABEL_WORD.fullmatch, words(image.parts[-2])))


class Namesakes:
    """Narrows down the images of one name, so that pairing stays linear where every folder has that name."""

    def __init__(self, listing: Listing) -> None:
        self._listing = listing
        self._indexes: dict[int, dict[Folder, list[Path]]] = {}

    def near(self, name: str, *places: Folder) -> Iterable[Path]:
        """The images of the name that share with one of the places something that few others share."""
        images = self._listing.images_named(name)
        if len(images) <= FEW:
            return images
        if (index := self._indexes.get(id(images))) is None:
            index = self._indexes[id(images)] = defaultdict(list)
            for image in images:
                for key in _keys(self._listing.folder_of(image)):
                    index[key].append(image)
        groups = [index[key] for place in places for key in _keys(place) if key in index]
        telling = [group for group in groups if len(group) <= FEW] or [min(groups, key=len)[:FEW]]
        return dict.fromkeys(image for group in telling for image in group)


def without_copies(listing: Listing) -> tuple[Listing, list[Problem]]:
    """Less the images in a folder of backups or painted copies, where the photo of that name is elsewhere."""
    by_folder = defaultdict(list)
    for image in listing.images:
        by_folder[listing.folder_of(image)].append(image)
    derived = [folder for folder in by_folder if trust(folder) == Trust.DERIVED]
    if not derived:
        return listing, []
    suspects = {folder: by_folder.pop(folder) for folder in derived}
    photos = {folded(image.stem): image for images in by_folder.values() for image in images}
    problems, left_out = [], set()
    for images in suspects.values():
        copies = [image for image in images if folded(image.stem) in photos]
        if 2 * len(copies) > len(images) and _same_size(copies[0], photos[folded(copies[0].stem)]):
            left_out.update(copies)
            folder, originals = copies[0].parent, photos[folded(copies[0].stem)].parent
            message = (
                f"Images in {listing.shown(folder)} look like copies of those in {listing.shown(originals)}, "
                f"and are passed over: {some([copy.name for copy in copies])}."
            )
            problems.append(Problem(folder, message))
    return replace(listing, images=[image for image in listing.images if image not in left_out]), problems


def _same_size(first: Path, second: Path) -> bool:
    """Whichever way up, since programs paint on the upright picture."""
    try:
        return sorted(read_header(first).stored_size) == sorted(read_header(second).stored_size)
    except HdpmError:
        return False


@lru_cache(maxsize=2**14)
def _keys(place: Folder) -> Sequence[Folder]:
    """Each start of its path, and each short run of names in it."""
    names = subject(place)

    def runs() -> Iterator[Folder]:
        for start in range(len(names)):
            for end in range(start + 1, min(start + _LONGEST_RUN, len(names)) + 1):
                yield names[start:end]

    return [*(("/", *names[:end]) for end in range(len(names) + 1)), ("/", *names, "/"), *runs()]


@lru_cache(maxsize=2**14)
def _subject(name: str) -> str:
    return " ".join(w for w in words(name) if not (_IMAGE_WORD.fullmatch(w) or _LABEL_WORD.fullmatch(w)))
