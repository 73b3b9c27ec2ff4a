"""The one image decoder, for display, training and detection alike."""

import errno
import hashlib
import io
import math
import stat
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import Image

from hdpm_core.base.errors import HdpmError
from hdpm_core.data.boxes import Box
from hdpm_core.data.folders import natural_key, walk_files
from hdpm_core.data.formats.labelme import embedded
from hdpm_core.data.image_files import ImageFile, explaining, open_image, to_array, turned
from hdpm_core.data.pixels import flattened

IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp", ".gif", ".ppm", ".pgm"}
    | {".heic", ".heif", ".hif", ".avif"}
)
MAX_IMAGE_BYTES = 2_040 * 2**20  # room for the most pixels, uncompressed and with alpha
HUGE_PIXELS = 50e6  # work on many pictures decodes only one of these at a time

_JPEG_START, _JPEG_END = b"\xff\xd8", b"\xff\xd9"
_ENDINGS = {"JPEG": _JPEG_END, "MPO": _JPEG_END, "PNG": b"IEND\xaeB`\x82"}
_FINGERPRINT_BYTES = 4096


@dataclass(frozen=True)
class ImageHeader:
    """What can be learnt about an image without decoding it."""

    stored_size: tuple[int, int]  # width, height
    orientation: int  # EXIF's 1 to 8
    cut_short: bool
    # Of the file's length and two ends. Edits are stored under it, so its recipe must not change. It is no
    # proof of identity: uncompressed images with plain margins share one.
    fingerprint: str
    frames: int = 1  # of an animation or a TIFF stack, whose first is the picture

    @property
    def upright_size(self) -> tuple[int, int]:
        return self.stored_size[::-1] if self.orientation >= 5 else self.stored_size


def read_image(path: Path | str, *, upright: bool = True) -> np.ndarray:
    """The picture (rows, columns, 3) in uint8 RGB, turned as its EXIF tag says if `upright`."""
    return _decode(Path(path), upright, None)


def read_thumbnail(path: Path, longest_side: int, *, upright: bool = True) -> np.ndarray:
    """`read_image`, shrunk to fit `longest_side`. Much quicker for a large JPEG."""
    return _decode(Path(path), upright, longest_side)


def read_grey_square(path: Path, side: int) -> np.ndarray:
    """The upright picture in uint8 grey, squeezed to (side, side). A JPEG is decoded at a reduced size."""
    with explaining(path), _opened(path) as file:
        image = file.frame()
        image.draft("L", (side, side))
        if image.mode != "L" or image.has_transparency_data:
            image = flattened(image).convert("L")
        image = image.resize((side, side), Image.Resampling.BILINEAR, reducing_gap=4)
        return np.asarray(turned(image, file.orientation))


def read_header(path: Path) -> ImageHeader:
    with explaining(path), open_stream(path) as stream:
        start = stream.read(_FINGERPRINT_BYTES)
        length = stream.seek(0, io.SEEK_END)
        stream.seek(max(0, length - _FINGERPRINT_BYTES))
        end = stream.read()
        file = open_image(stream)
        # Cameras append data of their own, so an unexpected ending is only a reason to look closer.
        cut_short = not end.endswith(_ENDINGS.get(file.format or "", b"")) and _is_cut_short(file.frame())
        frames = len(file)
    fingerprint = hashlib.sha256(b"%d %b %b" % (length, start, end)).hexdigest()[:24]
    return ImageHeader(file.size, file.orientation, cut_short, fingerprint, frames)


def read_size(path: Path) -> tuple[int, int]:
    """The stored width and height, with no decoding."""
    with explaining(path), open_stream(path) as stream:
        return open_image(stream).size


def find_images(paths: Iterable[Path], suffixes: Collection[str] = IMAGE_SUFFIXES) -> list[Path]:
    """Files as they are given, and the images at any depth in each folder."""

    def refuse(error: OSError) -> None:
        raise HdpmError(f"Cannot read the folder {error.filename}: {error.strerror}.")

    found: list[Path] = []
    for path in map(Path, paths):
        if path.is_dir():
            images = (file for file in walk_files(path, refuse) if file.suffix.lower() in suffixes)
            found += sorted(images, key=lambda file: (natural_key(str(file.parent)), natural_key(file.name)))
        else:
            found.append(path)
    return list(dict.fromkeys(found))


def crop(image: np.ndarray, box: Box, margin: float = 0.0) -> np.ndarray:
    """A copy of the box, grown each way by `margin` of its size and clipped to the image. Never empty."""
    x0, y0, x1, y1 = map(int, crop_frame(box, margin, image.shape[1], image.shape[0]))
    return image[y0:y1, x0:x1].copy()


def crop_frame(box: Box, margin: float, width: int, height: int) -> Box:
    """The pixels that `crop` takes from an image of this size."""

    def span(low: float, high: float, limit: int) -> tuple[int, int]:
        extra = margin * (high - low)
        start = min(max(math.floor(low - extra), 0), limit - 1)
        return start, min(max(math.ceil(high + extra), start + 1), limit)

    (x0, x1), (y0, y1) = span(box[0], box[2], width), span(box[1], box[3], height)
    return Box(x0, y0, x1, y1)


def _decode(path: Path, upright: bool, longest_side: int | None) -> np.ndarray:
    with explaining(path), _opened(path) as file:
        image = file.frame()
        if longest_side is not None:
            image.draft("RGB", (longest_side, longest_side))
            image.load()
            image = flattened(image)
            image.thumbnail((longest_side, longest_side), Image.Resampling.LANCZOS)
        return to_array(image, file.orientation if upright else 1)


@contextmanager
def _opened(path: Path) -> Iterator[ImageFile]:
    with open_stream(path) as stream:
        if stream.read(len(_JPEG_START)) != _JPEG_START:
            yield open_image(stream)
        else:  # an added end makes the decoder finish a JPEG that was cut short, as viewers do
            yield open_image(io.BytesIO(b"".join([_JPEG_START, stream.read(), _JPEG_END])))


def open_stream(path: Path) -> BinaryIO:
    """The encoded image, which may lie inside a label file."""
    if path.suffix.lower() == embedded.SUFFIX:
        return io.BytesIO(embedded.embedded_image(path))
    return _regular(path).open("rb")


def _regular(path: Path) -> Path:
    if not stat.S_ISREG((status := path.stat()).st_mode):
        raise OSError(errno.EINVAL, "it is not an ordinary file")
    if status.st_size > MAX_IMAGE_BYTES:
        raise OSError(errno.EFBIG, f"it is larger than {MAX_IMAGE_BYTES // 2**20:,} MiB")
    return path


def _is_cut_short(image: Image.Image) -> bool:
    image.draft("L", (1, 1))
    try:
        image.load()
    except OSError:
        if image.format == "PNG":  # which, unlike a JPEG, cannot be shown in part
            raise
        return True
    return False
