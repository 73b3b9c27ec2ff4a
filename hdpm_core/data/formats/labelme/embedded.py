"""LabelMe files that came with no image file, and hold the picture in `imageData`. Each is its own image."""

import base64
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from hdpm_core.base.errors import HdpmError
from hdpm_core.data.folders import Listing
from hdpm_core.data.formats.text import peek, read_json
from hdpm_core.data.formats.values import has_text

SUFFIX = ".json"


def embedded_image(file: Path) -> bytes:
    try:
        return base64.b64decode(read_json(file)["imageData"])
    except (KeyError, TypeError, ValueError):
        raise HdpmError(f"Cannot read {file}: it holds no picture in imageData.") from None


def with_embedded_images(listing: Listing) -> Listing:
    """Only from folders where none has an image file. Elsewhere, the image was deleted on purpose."""
    alone: dict[Path, list[Path]] = defaultdict(list)
    paired: dict[Path, list[Path]] = defaultdict(list)
    for file in listing.files(SUFFIX):
        (paired if listing.images_named(file.stem) else alone)[file.parent].append(file)

    def has_picture(file: Path) -> bool:
        listing.monitor.check()
        try:
            return '"shapes"' in peek(file) and has_text(read_json(file), "imageData")
        except HdpmError:  # reported when the labels are read
            return False

    found = []
    for folder, files in alone.items():
        if (files := list(filter(has_picture, files))) and not any(map(has_picture, paired[folder])):
            found += files
    return replace(listing, images=listing.images + found) if found else listing
