"""Which file describes which image, in formats with one for each. Paths inside files are never followed."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

from hdpm_core.base.errors import HdpmError
from hdpm_core.data.dataset import ImageRecord, Problem
from hdpm_core.data.folders import Listing, folded, shared_start, written_parts
from hdpm_core.data.formats.annotations import Annotation, Findings
from hdpm_core.data.splits import folder_split

Folder = tuple[str, ...]


def read_paired(
    listing: Listing, files: Sequence[Path], read: Callable[[Path], Annotation | None]
) -> Findings:
    """Read each file and find its image. `read` gives None for another program's file."""
    found, annotations = Findings(), []
    for file in listing.reporting(files, "Reading annotations"):
        try:
            if annotation := read(file):
                annotations.append(annotation)
        except HdpmError as error:
            annotations.append(Annotation(file, broken=True))
            found.problems.append(Problem(file, str(error)))
    if annotations:
        found.annotations = _pair(len(listing.root.parts), listing.images, annotations)
    paired = {id(annotation) for annotation in found.annotations.values()}
    for file in (each.file for each in annotations if id(each) not in paired and not each.broken):
        found.problems.append(Problem(file, f"{file.name} has no image of its own name, and is left out."))
    return found


def _pair(
    root_depth: int, images: Sequence[Path], annotations: Sequence[Annotation]
) -> dict[Path, Annotation]:
    namesakes = defaultdict(list)
    for image in images:
        namesakes[folded(image.stem)].append(image)
        namesakes[folded(image.name)].append(image)  # for "a.jpg.xml"

    @cache
    def nearness(first: Folder, second: Folder) -> tuple[int, int] | None:
        if len({folder_split(first), folder_split(second)} - {""}) > 1:
            return None
        return shared_start(first, second), len(set(first) & set(second))

    candidates = []
    for index, annotation in enumerate(annotations):
        stem, folder = annotation.file.stem, annotation.file.parts[root_depth:-1]
        for image in namesakes.get(folded(stem), ()):
            if (near := nearness(folder, image.parts[root_depth:-1])) is not None:
                named = written_parts(annotation.filename)[-1:] == (image.name,)
                candidates.append((near, stem == image.stem, named, index, folder, image))
    pairs: dict[Path, tuple[int, Folder, tuple[int, int]]] = {}
    taken = set()
    usual: dict[Folder, Counter[tuple[int, int]]] = defaultdict(Counter)
    for near, _, _, index, folder, image in sorted(candidates, key=lambda found: found[:3], reverse=True):
        if image not in pairs and index not in taken:
            pairs[image] = index, folder, near
            taken.add(index)
            usual[folder][near] += 1

    # A file whose image is missing must not take a namesake from further off than its neighbours' images.
    least = {folder: counts.most_common(1)[0][0] for folder, counts in usual.items()}
    return {
        image: annotations[index] for image, (index, folder, near) in pairs.items() if near >= least[folder]
    }


def new_annotation_path(image: ImageRecord, others: Sequence[ImageRecord], suffix: str, folder: Path) -> Path:
    """Where the first file of an image belongs: with those of its neighbours, or else in `folder`."""
    neighbours = [other for other in others if other.path.parts[:-1] == image.path.parts[:-1]]
    folders = Counter(other.annotation.parent for other in neighbours if other.annotation)
    folder = folders.most_common(1)[0][0] if folders else folder
    has_namesake = sum(folded(other.path.stem) == folded(image.path.stem) for other in neighbours) > 1
    path = folder / f"{image.path.name if has_namesake else image.path.stem}{suffix}"
    taken = any(other.annotation == path for other in others)
    return image.path.with_name(path.name) if taken else path
