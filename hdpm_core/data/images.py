"""The one image decoder, for display, training and detection alike."""

import errno
import hashlib
import io
import math
import re
import stat
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, UnidentifiedImageError

from hdpm_core.base.errors import HdpmError
from hdpm_core.data.boxes import Box
from hdpm_core.data.folders import natural_key, walk_files

IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp", ".gif", ".ppm", ".pgm"}
    | {".heic", ".heif", ".hif", ".avif"}
)
MAX_PIXELS = 150_000_000
MAX_IMAGE_BYTES = 2**30

_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "GIF", "PPM", "AVIF", "HEIF")
_DEPTHS = (8, 10, 12, 14, 16)  # the bits that sensors put into a 16-bit file
_DEEP_COLOUR = re.compile(r";16[BLN]|'RGB', 65535")  # in what Pillow tells its PNG, TIFF and PPM decoders
_JPEG_START, _JPEG_END = b"\xff\xd8", b"\xff\xd9"
_ENDINGS = {"JPEG": _JPEG_END, "MPO": _JPEG_END, "PNG": b"IEND\xaeB`\x82"}
_FINGERPRINT_BYTES = 4096
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

pillow_heif.register_heif_opener()

# Pillow warns of odd metadata and of large images. The first is harmless, and MAX_PIXELS covers the second.
warnings.filterwarnings("ignore", module=r"PIL\.", category=UserWarning)
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


@dataclass(frozen=True)
class ImageHeader:
    """What can be learnt about an image without decoding it."""

    stored_size: tuple[int, int]  # width, height
    orientation: int  # EXIF's 1 to 8
    cut_short: bool
    # Of the file's length and two ends. Edits are stored under it, so its recipe must not change. It is no
    # proof of identity: uncompressed images with plain margins share one.
    fingerprint: str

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
    with _explaining(path):
        image = _open_whole(path)
        turn = _TURNS.get(_orientation(image))
        image.draft("L", (side, side))
        if image.mode != "L" or image.has_transparency_data:
            image = _to_rgb(image).convert("L")
        image = image.resize((side, side), Image.Resampling.BILINEAR, reducing_gap=4)
        return np.asarray(image if turn is None else image.transpose(turn))


def read_header(path: Path) -> ImageHeader:
    with _explaining(path), _regular(path).open("rb") as stream:
        start = stream.read(_FINGERPRINT_BYTES)
        length = stream.seek(0, io.SEEK_END)
        stream.seek(max(0, length - _FINGERPRINT_BYTES))
        end = stream.read()
        image = _open(stream)
        size, orientation = image.size, _orientation(image)
        # Cameras append data of their own, so an unexpected ending is only a reason to look closer.
        cut_short = not end.endswith(_ENDINGS.get(image.format or "", b"")) and _is_cut_short(image)
    fingerprint = hashlib.sha256(b"%d %b %b" % (length, start, end)).hexdigest()[:24]
    return ImageHeader(size, orientation, cut_short, fingerprint)


def find_images(paths: Iterable[Path]) -> list[Path]:
    """Files as they are given, and the images at any depth in each folder."""

    def refuse(error: OSError) -> None:
        raise HdpmError(f"Cannot read the folder {error.filename}: {error.strerror}.")

    found: list[Path] = []
    for path in map(Path, paths):
        if path.is_dir():
            images = (file for file in walk_files(path, refuse) if file.suffix.lower() in IMAGE_SUFFIXES)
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
    with _explaining(path):
        image = _open_whole(path)
        turn = _TURNS.get(_orientation(image)) if upright else None
        if longest_side is not None:
            image.draft("RGB", (longest_side, longest_side))
        image = _to_rgb(image)
        if longest_side is not None:
            image.thumbnail((longest_side, longest_side), Image.Resampling.LANCZOS)
        return np.array(image if turn is None else image.transpose(turn))


def _open_whole(path: Path) -> Image.Image:
    data = _regular(path).read_bytes()
    if data.startswith(_JPEG_START):
        data += _JPEG_END  # makes the decoder finish a JPEG that was cut short, as viewers do
    return _open(io.BytesIO(data))


def _regular(path: Path) -> Path:
    if not stat.S_ISREG((status := path.stat()).st_mode):
        raise OSError(errno.EINVAL, "it is not an ordinary file")
    if status.st_size > MAX_IMAGE_BYTES:
        raise OSError(errno.EFBIG, f"it is larger than {MAX_IMAGE_BYTES // 2**20:,} MiB")
    return path


def _open(stream: io.BufferedReader | io.BytesIO) -> Image.Image:
    image = Image.open(stream, formats=_FORMATS)
    if image.width * image.height > MAX_PIXELS:
        raise Image.DecompressionBombError
    return image


def _orientation(image: Image.Image) -> int:
    # Asking a PNG that has no EXIF would decode all of it. Pillow turns a TIFF by itself.
    if "exif" not in image.info:
        return 1
    try:
        orientation = image.getexif().get(ExifTags.Base.Orientation)
    except Exception:  # damaged metadata fails in many ways, and does not spoil the picture
        return 1
    return orientation if isinstance(orientation, int) and orientation in _TURNS else 1


def _is_cut_short(image: Image.Image) -> bool:
    image.draft("L", (1, 1))
    try:
        image.load()
    except OSError:
        if image.format == "PNG":  # which, unlike a JPEG, cannot be shown in part
            raise
        return True
    return False


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I") or image.mode == "F":
        # Pillow would clip deep greys at 255 instead of scaling them.
        values = np.nan_to_num(np.asarray(image, np.float32))
        image = _to_8_bits(values, float(values.max()) or 1.0 if image.mode == "F" else _white(values))
    elif image.mode in ("RGB", "RGBA") and _DEEP_COLOUR.search(str(getattr(image, "tile", ""))):
        image = _deep_colour(image)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def _deep_colour(image: Image.Image) -> Image.Image:
    """Pillow keeps only the high byte of 16-bit colour, which is next to nothing of 12-bit data."""
    data = image.fp.getvalue()  # type: ignore[attr-defined]
    if np.asarray(image)[..., :3].max() > 2 ** (_DEPTHS[-2] - 8):
        return image
    import cv2

    values = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    if values is None or values.shape[:2] != (image.height, image.width):
        raise OSError(errno.EINVAL, "its 16-bit colour is stored in an unusual way")
    scaled = _to_8_bits(values[..., 2::-1], _white(values[..., :3]))
    if image.mode == "RGBA":
        scaled.putalpha(_to_8_bits(values[..., -1], _white(values[..., -1])))
    return scaled


def _white(values: np.ndarray) -> float:
    """Files seldom say how many of their 16 bits are in use, so the brightest pixel decides."""
    brightest = float(values.max())
    return next((2**bits - 1 for bits in _DEPTHS if brightest < 2**bits), brightest)


def _to_8_bits(values: np.ndarray, white: float) -> Image.Image:
    return Image.fromarray((values * np.float32(255 / white)).round().clip(0, 255).astype(np.uint8))


@contextmanager
def _explaining(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # decoders report damage with many kinds of exception
        if isinstance(error, Image.DecompressionBombError):
            cause = f"it has more than {MAX_PIXELS // 1_000_000} megapixels"
        elif isinstance(error, FileNotFoundError):
            cause = "there is no such file"
        elif isinstance(error, MemoryError):
            cause = "there is not enough memory"
        elif isinstance(error, UnidentifiedImageError):
            cause = "it is damaged, or not a JPEG, PNG, BMP, TIFF, WebP, HEIC, AVIF, GIF or PPM file"
        else:
            cause = getattr(error, "strerror", None) or f"it is damaged ({error})"
        raise HdpmError(f"Cannot read the image {path}: {cause}.") from error
