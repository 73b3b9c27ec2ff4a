"""Which images are meant, in formats where one file describes many. Paths in it are never followed."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, NamedTuple

from hdpm_core.base.errors import HdpmError
from hdpm_core.base.wording import some
from hdpm_core.data.classes import tidy
from hdpm_core.data.dataset import Problem
from hdpm_core.data.folders import Listing, folded, natural_key, shared_start, written_parts
from hdpm_core.data.formats.annotations import Annotation, ParsedLabels, Reader
from hdpm_core.data.formats.conflicts import Candidate, resolve_conflicts
from hdpm_core.data.formats.folder_names import Folder, Namesakes, Trust, is_among_labels, subject, trust
from hdpm_core.data.images import IMAGE_SUFFIXES
from hdpm_core.data.splits import file_split, folder_split, split_named


class Entry(NamedTuple):
    annotation: Annotation  # whose `filename` is the image's path as written
    subset: str = ""  # a name such as "Validation", if the file gives the image one


@dataclass(frozen=True)
class Collection:
    file: Path
    entries: Sequence[Entry]
    class_list: Sequence[str] = ()
    remarks: Sequence[str] = ()  # each completes "The file has ..."


class CollectionReader(Reader):
    """A format that is only read, and whose files each describe many images."""

    file_per_image = False
    suffixes: ClassVar[tuple[str, ...]]

    def read(self, listing: Listing) -> ParsedLabels:
        files = listing.files(*self.suffixes)
        return read_collections(listing, files, lambda file: self.read_file(file, listing))[0]

    @abstractmethod
    def read_file(self, file: Path, listing: Listing) -> Collection | None:
        """None for another program's file. HdpmError for one of ours that cannot be read."""


def read_collections(
    listing: Listing, files: Sequence[Path], read: Callable[[Path], Collection | None]
) -> tuple[ParsedLabels, list[Path]]:
    """Read each file and find its images. `read` gives None for another program's file.

    Also returns the files in use, the best first.
    """
    found, namesakes = ParsedLabels(), Namesakes(listing)
    collections = {}
    candidates: list[Candidate] = []
    splits: dict[int, str] = {}  # by id of annotation
    for file in listing.reporting(files, "Reading annotations"):
        try:
            if collection := read(file):
                collections[file] = collection
                candidates += _candidates(listing, namesakes, collection, splits, found)
        except HdpmError as error:
            found.problems.append(Problem(file, str(error)))
    candidates = resolve_conflicts(listing, candidates, found)
    for candidate in candidates:
        if split := splits[id(candidate.annotation)]:
            found.splits.setdefault(candidate.image, set()).add(split)
    used = list(dict.fromkeys(candidate.annotation.file for candidate in candidates))
    found.class_list = tuple(dict.fromkeys(tidy(n) for file in used for n in collections[file].class_list))
    return found, used


def _candidates(
    listing: Listing,
    namesakes: Namesakes,
    collection: Collection,
    splits: dict[int, str],
    found: ParsedLabels,
) -> Iterator[Candidate]:
    file, entries = collection.file, collection.entries
    place = listing.folder_of(file)
    # labelImg writes a file for each image, whose name then says nothing of a split.
    of_one_image = len(entries) == 1 and bool(listing.images_named(file.stem))
    source, names = (file.parent, place) if of_one_image else (file, (*place, file.stem))
    own_split = ("" if of_one_image else file_split(file.stem)) or folder_split(place)
    scored = 2 * sum(entry.annotation.scored for entry in entries) > sum(
        bool(entry.annotation.objects) for entry in entries
    )
    order, missing = natural_key("/".join(names)), []
    for annotation, subset in entries:
        split = splits[id(annotation)] = split_named(subset) or own_split
        written = written_parts(annotation.filename)
        image = _image_meant(listing, namesakes, written, (*place, subset) if subset else place, split)
        if image is None:
            missing.append(annotation.filename)
            continue
        folder = listing.folder_of(image)
        level = min(trust(names, folder), Trust.SCORED if scored else Trust.USUAL)
        nearness = (shared_start(subject(place), subject(folder)), folded(written[-1]) == folded(image.name))
        # A split's file comes before the whole set's, and COCO's instances before its keypoints.
        tie_break = (bool(split), len(collection.class_list), level, len(entries), order)
        yield Candidate(annotation, image, source, level, nearness, tie_break)
    remarks = list(collection.remarks)
    if missing:
        remarks.append(f"images that are missing, or that several files could be: {some(missing, 8)}")
    found.problems += [Problem(file, f"{file.name} has {remark}.") for remark in remarks]


def _image_meant(
    listing: Listing, namesakes: Namesakes, written: Folder, place: Folder, split: str
) -> Path | None:
    """The one that best fits the written folders, the file's split and the file's place."""
    if not written:
        return None
    stem, dot, suffix = written[-1].rpartition(".")
    # Images are often converted after labelling, so another suffix will do.
    for name in (written[-1], stem) if (dot + suffix).lower() in IMAGE_SUFFIXES else written[-1:]:
        fits = []
        for image in namesakes.near(name, place + written[:-1], (split,)):
            folders = listing.folder_of(image)
            own_split = folder_split(folders)
            depth = shared_start(written[-2::-1], folders[::-1])
            # For a file in one split's folder, a namesake in another's is another picture.
            if split and own_split not in ("", split) and not depth and folder_split(place):
                continue
            fit = (
                depth,
                own_split == split,
                shared_start(subject(place), subject(folders)),
                len(set(subject(place)) & set(subject(folders))),
                written[-1] == image.name,
                trust(folders, place).trusted and not is_among_labels(image),
                shared_start(place, folders),
                trust(folders, place),
            )
            fits.append((fit, image))
        if fits:
            fits.sort(key=lambda pair: pair[0], reverse=True)
            return fits[0][1] if len(fits) == 1 or fits[0][0] != fits[1][0] else None
    return None
