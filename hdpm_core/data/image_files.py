"""An open image file and its frames. Pillow decodes all but the samples that it would spoil or refuse."""

import copy
import errno
import logging
import math
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, UnidentifiedImageError

from hdpm_core.base.errors import HdpmError
from hdpm_core.data.pixels import flattened, from_bands, is_deep

if TYPE_CHECKING:
    import tifffile
    from tifffile import TiffPage

MAX_PIXELS = 500_000_000

_MOST_SAMPLES = 4 * MAX_PIXELS  # in all bands of a page
_BAND_PIXELS = 4_000_000
_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "GIF", "PPM", "AVIF", "HEIF")
_ANIMATED = ("GIF", "PNG", "WEBP", "AVIF")  # the further pictures of a phone's JPEG or HEIC are not frames
_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_DEEP_COLOUR = re.compile(r";16B|'RGB', 65535")  # in what Pillow tells its PNG and PPM decoders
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
if Image.MAX_IMAGE_PIXELS:  # Pillow refuses twice its limit
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS // 2)

# Both libraries warn of odd metadata, which is harmless, and Pillow of large images, which MAX_PIXELS covers.
warnings.filterwarnings("ignore", module=r"PIL\.", category=UserWarning)
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
logging.getLogger("tifffile").addHandler(logging.NullHandler())


class PillowFile:
    def __init__(self, stream: BinaryIO) -> None:
        self._stream, self._image = stream, Image.open(stream, formats=_FORMATS)
        self.format, self.size = self._image.format, _allowed(self._image.size)
        self.orientation = _orientation(self._image)

    def __len__(self) -> int:
        return getattr(self._image, "n_frames", 1) if self.format in _ANIMATED else 1

    def frame(self, number: int = 0) -> Image.Image:
        """As stored. Where it can be, it is not decoded yet, so that `draft` still acts."""
        image = self._image
        if self.format in _ANIMATED:
            image.seek(number)
        if not number and image.mode in ("RGB", "RGBA") and _DEEP_COLOUR.search(str(image.tile)):
            return self._deep_colour()
        return image

    def seconds(self, number: int) -> float:
        """How long a frame is shown. Browsers give a tenth of a second to one that does not say."""
        self._image.seek(number)
        self._image.load()
        return (self._image.info.get("duration") or 100) / 1000

    def _deep_colour(self) -> Image.Image:
        """Pillow keeps only the high byte of 16-bit colour, which is next to nothing of 12-bit data."""
        import cv2

        self._stream.seek(0)
        samples = cv2.imdecode(np.frombuffer(self._stream.read(), np.uint8), cv2.IMREAD_UNCHANGED)
        if samples is None:
            raise OSError(errno.EINVAL, "it is damaged")
        return from_bands(samples[..., 2::-1], samples[..., 3] if samples.shape[2] == 4 else None)


class TiffFile:
    format, orientation = "TIFF", 1  # its pages are always turned, as Pillow does it

    def __init__(self, stream: BinaryIO) -> None:
        import tifffile

        self._stream = stream
        self._pillow: Image.Image | None = None
        # Without these flags, tifffile would skip the tags of a microscope's later pages.
        file = tifffile.TiffFile(stream, is_lsm=False, is_scanimage=False)
        pages = [page.aspage() for page in file.pages]
        first, *others = [page for page in pages if not (page.is_reduced or page.is_mask)] or pages[:1]
        self._pages = [first, *(page for page in others if not _is_overview(page, first))]
        # A lone picture may end in a stray pointer to a next page. In a stack, that page has been lost.
        stream.seek(file.pages.next_page_offset or 0)
        is_stack = len(self._pages) > 1 or file.is_imagej or file.is_ome or file.is_shaped
        self._lost = is_stack and any(stream.read(file.tiff.offsetsize))
        self._count = len(self._pages)
        if len(pages) == 1 and not self._lost and first.is_final:
            room = (file.filehandle.size - first.dataoffsets[0]) // first.nbytes
            # A frame that was saved alone may keep its stack's description.
            if room > 1 and (promised := _frames_in_one_page(file)) > 1:
                self._count, self._lost = min(promised, room), promised > room
        size = _allowed((first.imagewidth, first.imagelength))
        self.size = size[::-1] if first.tags.valueof("Orientation", 1) in (5, 6, 7, 8) else size

    def __len__(self) -> int:
        return self._count + self._lost  # reading a lost page fails, which reports the damage

    def frame(self, number: int = 0) -> Image.Image:
        follows = number and self._count > len(self._pages)  # its samples follow those of the only page
        page = copy.copy(self._pages[0]) if follows else self._pages[number]
        if follows:
            page.dataoffsets = tuple(offset + number * page.nbytes for offset in page.dataoffsets)
        _allowed((page.imagewidth, page.imagelength))
        if not _suits_pillow(page):
            return turned(_from_samples(page), page.tags.valueof("Orientation", 1))
        self._pillow = self._pillow or Image.open(self._stream, formats=["TIFF"])
        self._pillow.seek(page.index)
        if not follows:
            return self._pillow
        image = self._pillow.copy()  # for its palette
        image.frombytes(page.asarray().tobytes())
        return image

    def seconds(self, number: int) -> float:
        """Pages have no times, so each page's is its number."""
        return 1.0


ImageFile = PillowFile | TiffFile


def open_image(stream: BinaryIO) -> ImageFile:
    """By content. The stream must stay open while frames are read."""
    stream.seek(0)
    kind = TiffFile if stream.read(4) in _TIFF_STARTS else PillowFile
    stream.seek(0)
    return kind(stream)


def turned(image: Image.Image, orientation: int) -> Image.Image:
    return image.transpose(_TURNS[orientation]) if orientation in _TURNS else image


def to_array(image: Image.Image, orientation: int) -> np.ndarray:
    """RGB bytes, turned. A large picture goes in bands, since each step from Pillow makes a copy."""
    image.load()  # which turns a TIFF
    if image.width * image.height <= _BAND_PIXELS:
        return np.array(turned(flattened(image), orientation))
    image = flattened(image) if is_deep(image) else image
    (width, height), step = image.size, math.ceil(_BAND_PIXELS / image.width)
    pixels = np.empty((width, height, 3) if orientation >= 5 else (height, width, 3), np.uint8)
    stored = _turned_back(pixels, orientation)
    for top in range(0, height, step):
        stored[top : top + step] = flattened(image.crop((0, top, width, min(top + step, height))))
    return pixels


def _turned_back(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """A view of an upright picture, laid out as it is stored."""
    pixels = pixels[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]
    return pixels.swapaxes(0, 1) if orientation >= 5 else pixels


@contextmanager
def explaining(path: Path) -> Iterator[None]:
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


def _allowed(size: tuple[int, int]) -> tuple[int, int]:
    if size[0] * size[1] > MAX_PIXELS:
        raise Image.DecompressionBombError
    return size


def _orientation(image: Image.Image) -> int:
    if "exif" not in image.info:  # asking a PNG that has no EXIF would decode all of it
        return 1
    try:
        orientation = image.getexif().get(ExifTags.Base.Orientation)
    except Exception:  # damaged metadata fails in many ways, and does not spoil the picture
        return 1
    return orientation if isinstance(orientation, int) and orientation in _TURNS else 1


def _frames_in_one_page(file: "tifffile.TiffFile") -> int:
    """ImageJ above 4 GB, and MetaMorph always, describe only the first frame. The rest follow its samples."""
    if file.is_imagej:  # its series would hide that the file is cut short
        return int((file.imagej_metadata or {}).get("images", 1))
    return file.series[0].size // file.pages.first.size if file.is_stk or file.is_shaped else 1


def _is_overview(page: "TiffPage", first: "TiffPage") -> bool:
    """Not every writer marks a pyramid's levels and its thumbnail as reduced."""
    return 2 * page.imagewidth <= first.imagewidth + 1 and 2 * page.imagelength <= first.imagelength + 1


def _suits_pillow(page: "TiffPage") -> bool:
    """Palettes, inks, less than a byte, and JPEG or premultiplied alpha in an ordinary picture."""
    colours = {0: 1, 1: 1, 2: 3}.get(page.photometric)  # white is zero, black is zero, RGB
    if colours is None or page.bitspersample in (1, 2, 4):
        return True
    ordinary = page.dtype == np.uint8 and page.samplesperpixel == colours + _has_alpha(page)
    return ordinary and (page.compression in (6, 7) or page.extrasamples == (1,))


def _has_alpha(page: "TiffPage") -> bool:
    """Writers call the fourth of many bands alpha, too. OpenCV does not name its alpha at all."""
    if page.samplesperpixel != (4 if page.photometric == 2 else 2):
        return False
    return any(page.extrasamples) if page.extrasamples else page.photometric == 2


def _from_samples(page: "TiffPage") -> Image.Image:
    """Of many bands, the first three. Of two, the first."""
    if page.size > _MOST_SAMPLES:
        raise OSError(errno.EFBIG, f"its {page.samplesperpixel} bands are too large to read")
    if page.dtype is None or page.dtype.kind == "c" or page.imagedepth > 1:
        raise OSError(errno.EINVAL, "its samples are complex numbers, a volume or of an unknown type")
    planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]  # (planes, rows, columns, samples)
    samples = planes[0] if len(planes) == 1 else np.moveaxis(planes[..., 0], 0, -1)
    bands = samples[..., : 1 if samples.shape[2] < 3 else 3]
    if "GDAL_NODATA" in page.tags:
        bands = np.ma.masked_equal(bands, page.nodata)
    return from_bands(bands, samples[..., -1] if _has_alpha(page) else None, negative=page.photometric == 0)
