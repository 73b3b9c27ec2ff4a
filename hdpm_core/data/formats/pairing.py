"""Which file describes which image, in formats with one for each. Paths inside files are never followed."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache
from pathlib import Path

from hdpm_core.base.errors import HdpmError
from hdpm_core.base.wording import some
from hdpm_core.data.dataset import ImageRecord, Problem
from hdpm_core.data.folders import Listing, folded, natural_key, shared_start, written_parts
from hdpm_core.data.formats.annotations import Annotation, ParsedLabels
from hdpm_core.data.formats.conflicts import Candidate, resolve_conflicts
from hdpm_core.data.formats.folder_names import FEW, Folder, Namesakes, Trust, is_among_labels, subject, trust
from hdpm_core.data.splits import folder_split


def read_paired(
    listing: Listing,
    files: Sequence[Path],
    read: Callable[[Path], Annotation | None],
    if_scored: Trust = Trust.SCORED,
) -> ParsedLabels:
    """Read each file and find its image. `read` gives None for another program's file."""
    found = ParsedLabels()
    by_folder = defaultdict(list)
    for file in listing.reporting(files, "Reading annotations"):
        try:
            annotation = read(file)
        except HdpmError as error:
            annotation = Annotation(file, broken=True)
            found.problems.append(Problem(file, str(error)))
        if annotation:
            by_folder[listing.folder_of(file)].append(annotation)

    namesakes = Namesakes(listing)
    candidates: list[Candidate] = []
    for folder, annotations in by_folder.items():
        listing.monitor.check()
        candidates += _candidates(listing, namesakes, folder, annotations, if_scored)
    resolve_conflicts(listing, candidates, found)
    found.problems += _other_images(listing, candidates, found)
    paired = {id(candidate.annotation) for candidate in candidates}
    for annotations in by_folder.values():
        for file in (ann.file for ann in annotations if id(ann) not in paired and not ann.broken):
            message = f"{file.name} has no image of its own name near it, and is left out."
            found.problems.append(Problem(file, message))
    return found


def _candidates(
    listing: Listing,
    namesakes: Namesakes,
    folder: Folder,
    annotations: Sequence[Annotation],
    if_scored: Trust,
) -> Iterator[Candidate]:
    """Each file of one folder is a candidate for the nearest images of its name."""
    source, order = annotations[0].file.parent, natural_key("/".join(folder))
    scored = 2 * sum(annotation.scored for annotation in annotations) > sum(
        bool(annotation.objects) for annotation in annotations
    )

    @cache
    def fit(place: Folder) -> tuple[int, ...] | None:
        near = _nearness(folder, place)
        return near and (*near, trust(place, folder).trusted)

    nearest = []
    for annotation in annotations:
        images = list(namesakes.near(annotation.file.stem, folder))
        fits = [
            ((*near, len(images) == 1 or not is_among_labels(image)), image)
            for image in images
            if (near := fit(listing.folder_of(image)))
        ]
        best = max((near for near, _ in fits), default=())
        images = [image for near, image in fits if near == best]
        if 0 < len(images) < FEW:  # among more, its own image is missing
            nearest.append((annotation, best[:-2], images))

    # A file whose image is missing must not take a namesake from further off than its neighbours' images.
    counts = Counter(near for _, near, _ in nearest)
    usual = max(counts, key=lambda near: (counts[near], near), default=())
    for annotation, near, images in nearest:
        for image in images if near >= usual else ():
            place = listing.folder_of(image)
            level = min(trust(folder, place), if_scored if scored else Trust.USUAL)
            tie_break = (
                folder == place,
                level,
                annotation.file.stem == image.stem,
                written_parts(annotation.filename)[-1:] == (image.name,),
                trust(place, folder),
                len(annotations),
                order,  # "v2" before "v1"
            )
            yield Candidate(annotation, image, source, level, near, tie_break)


@lru_cache(maxsize=2**12)
def _nearness(first: Folder, second: Folder) -> tuple[int, ...] | None:
    """None for the folders of two splits."""
    splits = folder_split(first), folder_split(second)
    if all(splits) and splits[0] != splits[1]:
        return None
    first, second = subject(first), subject(second)
    return (
        shared_start(first, second),
        all(splits),
        len(set(first) & set(second)),
        shared_start(first[::-1], second[::-1]),
    )


def _other_images(
    listing: Listing, candidates: Sequence[Candidate], found: ParsedLabels
) -> Iterator[Problem]:
    """Where labels could as well be for an image that is left without any."""
    unlabelled = [candidate for candidate in candidates if candidate.image not in found.annotations]
    image_of = {id(ann): image for image, ann in found.annotations.items()} if unlabelled else {}
    doubts = defaultdict(list)
    for candidate in unlabelled:
        if chosen := image_of.get(id(candidate.annotation)):
            doubts[candidate.source, chosen.parent, candidate.image.parent].append((candidate, chosen))
    for (source, _, _), cases in doubts.items():
        candidate, chosen = cases[0]
        message = (
            f"{listing.shown(candidate.annotation.file)} is taken to be for {listing.shown(chosen)}, "
            f"though it could be for {listing.shown(candidate.image)}."
        )
        if others := [candidate.annotation.file.name for candidate, _ in cases[1:]]:
            message += f" The same goes for {some(others)}."
        yield Problem(source, message)


def new_annotation_path(image: ImageRecord, others: Sequence[ImageRecord], suffix: str, folder: Path) -> Path:
    """Where the first file of an image belongs: with those of its neighbours, or else in `folder`."""
    neighbours = [other for other in others if other.path.parts[:-1] == image.path.parts[:-1]]
    folders = Counter(other.annotation.parent for other in neighbours if other.annotation)
    folder = folders.most_common(1)[0][0] if folders else folder
    has_namesake = sum(folded(other.path.stem) == folded(image.path.stem) for other in neighbours) > 1
    path = folder / f"{image.path.name if has_namesake else image.path.stem}{suffix}"
    taken = any(other.annotation == path for other in others)
    return image.path.with_name(path.name) if taken else path
