"""Which XML file describes which image. Paths written inside the files are never followed."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path, PureWindowsPath

from hdpm_core.data.dataset import ImageRecord
from hdpm_core.data.folders import folded, shared_start
from hdpm_core.data.splits import folder_split


def pair_files(root: Path, images: Sequence[Path], filenames: Mapping[Path, str]) -> dict[Path, Path]:
    """The XML file of each image that has one. `filenames` holds each one's <filename>, to break ties."""
    namesakes = defaultdict(list)
    for image in images:
        namesakes[folded(image.stem)].append(image)
        namesakes[folded(image.name)].append(image)  # for "a.jpg.xml"

    @cache
    def nearness(xml_folder: Path, image_folder: Path) -> tuple[int, int] | None:
        first, second = xml_folder.relative_to(root).parts, image_folder.relative_to(root).parts
        if len({folder_split(first), folder_split(second)} - {""}) > 1:
            return None
        return shared_start(first, second), len(set(first) & set(second))

    candidates = [
        (near, (xml.stem == image.stem, PureWindowsPath(filename).name == image.name), xml, image)
        for xml, filename in filenames.items()
        for image in namesakes.get(folded(xml.stem), ())
        if (near := nearness(xml.parent, image.parent)) is not None
    ]
    pairs: dict[Path, Path] = {}
    paired_at: dict[Path, tuple[int, int]] = {}
    for near, _, xml, image in sorted(candidates, key=lambda candidate: candidate[:2], reverse=True):
        if image not in pairs and xml not in paired_at:
            pairs[image], paired_at[xml] = xml, near

    # A file whose image is missing must not take a namesake from further off than its neighbours' images.
    usual: dict[Path, Counter[tuple[int, int]]] = defaultdict(Counter)
    for xml, near in paired_at.items():
        usual[xml.parent][near] += 1
    return {
        image: xml for image, xml in pairs.items() if paired_at[xml] >= usual[xml.parent].most_common(1)[0][0]
    }


def new_annotation_path(image: ImageRecord, others: Sequence[ImageRecord]) -> Path:
    """Where the first XML file of an image belongs: with those of its neighbours, or else beside it."""
    neighbours = [other for other in others if other.path.parent == image.path.parent]
    folders = Counter(other.annotation.parent for other in neighbours if other.annotation)
    folder = folders.most_common(1)[0][0] if folders else image.path.parent
    has_namesake = sum(folded(other.path.stem) == folded(image.path.stem) for other in neighbours) > 1
    path = folder / f"{image.path.name if has_namesake else image.path.stem}.xml"
    taken = any(other.annotation == path for other in others)
    return image.path.with_name(path.name) if taken else path
