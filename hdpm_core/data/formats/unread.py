"""Files that look like labels and were not read, so that nobody labels the same images again."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from hdpm_core.base.errors import HdpmError
from hdpm_core.base.wording import some
from hdpm_core.data.dataset import Problem
from hdpm_core.data.folders import Listing, folded
from hdpm_core.data.formats.text import peek

_TABLES = (".txt", ".csv", ".tsv", ".dat", ".idl", ".lst")
_TEXT = (*_TABLES, ".json", ".jsonl", ".ndjson", ".geojson", ".odgt", ".manifest", ".xml")
_RECORDS = (".tfrecord", ".tfrecords", ".record")
_BINARY = (".mat", ".xlsx", ".xls", ".ods", ".parquet", ".pkl", ".npy", ".npz", ".h5", ".nii", ".nrrd")
_SAMPLES = 5  # of the files in one folder that are named after images
_SHOWN = 8

_LABEL_NAME = re.compile(
    r"label|mask|annot|annos?\b|b?box|bbx|ground.?truth|(?<![a-z])gt(?![a-z])", re.IGNORECASE
)
_BOX_FIELD = re.compile(
    r"(?<![a-z])(bbox|(ro)?bndbox|bounding.?box|x_?min|xtl|box_?2d|[fg]?t?box(es)?\"|shape_attributes|(rectangle|polygon|ellipse|brush|keypoint)labels)"
    r"|\"(points|coordinates|polygon|segmentation|xy)\"\s*:|<(box|polygon)[ >]",
    re.IGNORECASE,
)
_FOUR_NUMBERS = re.compile(r"(?<![\w.])(-?\d{1,9}(\.\d{1,20})?[ \t,;()]{1,4}){3}-?\d")
_LAST_WORD = re.compile(r"[-_. ][^\W\d_]+$")
_IMAGE_NAME = re.compile(r"\.(jpe?g|png|bmp|tiff?|webp)\b", re.IGNORECASE)


def unread_labels(listing: Listing, accounted_for: set[Path]) -> Iterator[Problem]:
    """One problem for each kind of file."""
    # DeepPCB's `1.txt` is for `1_test.jpg`.
    stems = cache(lambda: {_LAST_WORD.sub("", folded(image.stem)) for image in listing.images})

    def is_named_after_image(stem: str) -> bool:
        names = stem, _LAST_WORD.sub("", stem)
        return any(map(listing.images_named, names)) or folded(stem) in stems()

    for suffix in (*_TEXT, *_RECORDS, *_BINARY):
        alike = defaultdict(list)
        for file in listing.files(suffix):
            if file not in accounted_for:
                per_image = is_named_after_image(file.stem)
                alike[file.parts[:-1] if per_image else file.parts, per_image].append(file)
        unread: dict[bool, list[Path]] = defaultdict(list)
        for (_, per_image), files in alike.items():
            listing.monitor.check()
            samples = files[:: -(-len(files) // _SAMPLES)]
            if any(_looks_like_labels(file, listing, per_image) for file in samples):
                unread[per_image] += files
        for files in unread.values():
            names = some([listing.shown(file) for file in files], _SHOWN)
            yield Problem(files[0], f"These files look like labels, and were not read: {names}.")


def _looks_like_labels(file: Path, listing: Listing, per_image: bool) -> bool:
    suffix, named = file.suffix.lower(), bool(_LABEL_NAME.search(listing.shown(file)))
    if suffix not in _TEXT:
        return named or suffix in _RECORDS
    with suppress(HdpmError):
        start = peek(file)
        if suffix != ".txt" and _BOX_FIELD.search(start):  # a README may speak of boxes
            return True
        if suffix == ".json":  # COCO's boxes may come after all its images
            return '"file_name"' in start and not re.match("captions|image_info", file.name)
        return bool(_FOUR_NUMBERS.search(start) and (per_image or named or _IMAGE_NAME.search(start)))
    return False
