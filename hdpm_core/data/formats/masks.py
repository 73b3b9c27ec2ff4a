"""Segmentation masks among a dataset's images. They are labels that we do not read, and no photos."""

import re
from collections import Counter, defaultdict
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from hdpm_core.base.errors import HdpmError
from hdpm_core.base.wording import some
from hdpm_core.data.dataset import Problem
from hdpm_core.data.folders import Listing, words
from hdpm_core.data.formats.folder_names import subject
from hdpm_core.data.images import read_image

_MASK_WORD = re.compile(
    r"(mask|seg(mask|map|mentation)?|trimap|matte|label(map)?|annotation|annot|ann|gt|(ground)?truth)s?"
)
_VOC_FOLDERS = {"SegmentationClass", "SegmentationObject", "SegmentationClassAug"}
_LABEL_SUFFIXES = (".xml", ".txt", ".json")
_SAMPLES = 3  # of each folder
_FLAT = 0.85  # the share of a mask's pixels that equal the one to their right


def without_masks(listing: Listing) -> tuple[Listing, list[Problem]]:
    """Less the images that are named as masks, in folder or stem, go with a photo's name, and are flat.

    The name alone will not do: a folder `masks` may hold photos of people who wear one.
    """
    groups = defaultdict(list)  # by folder, and by the number of mask words in the path
    for image in listing.images:
        folder = listing.folder_of(image)
        groups[folder, sum(map(_mask_words, (*folder, image.stem)))].append(image)
    if not any(count for _, count in groups):
        return listing, []
    fewest: dict[tuple[str, ...], int] = {}
    for (_, count), images in sorted(groups.items(), key=lambda group: -group[0][1]):
        fewest.update((_photo_name(image), count) for image in images)
    label_files = Counter((file.suffix, file.stem) for file in listing.files(*_LABEL_SUFFIXES))

    def has_own_labels(image: Path) -> bool:
        """As scans of shipping labels may: there is a label file for each image of that name."""
        return max(label_files[suffix, image.stem] for suffix in _LABEL_SUFFIXES) >= len(
            listing.images_named(image.stem)
        )

    masks, problems = set(), []
    for (folder, count), images in groups.items():
        listing.monitor.check()
        samples = images[:: -(-len(images) // _SAMPLES)]
        if _VOC_FOLDERS.intersection(folder) or (
            count
            and any(fewest[_photo_name(image)] < count for image in images)
            and not all(map(has_own_labels, samples))
            and all(map(_is_flat, samples))
        ):
            masks.update(images)
            names = some([listing.shown(image) for image in images])
            message = f"These images look like masks, and are read neither as labels nor as photos: {names}."
            problems.append(Problem(images[0].parent, message))
    return replace(listing, images=[image for image in listing.images if image not in masks]), problems


@lru_cache(maxsize=2**12)
def _mask_words(name: str) -> int:
    return sum(bool(_MASK_WORD.fullmatch(word)) for word in words(name))


def _photo_name(image: Path) -> tuple[str, ...]:
    """Equal for `img_7`, `7_mask` and `mask_7`."""
    return subject(tuple(word for word in words(image.stem) if not _MASK_WORD.fullmatch(word)))


def _is_flat(image: Path) -> bool:
    try:
        pixels = read_image(image)
    except HdpmError:
        return False
    return bool((pixels[:, 1:] != pixels[:, :-1]).any(2).sum() <= (1 - _FLAT) * pixels[..., 0].size)
