"""What there is to search in a file or a folder: still images, and files of many frames."""

from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from PIL import ExifTags, Image

from hdpm_core.base.monitor import Monitor
from hdpm_core.data.images import IMAGE_SUFFIXES, find_images, open_stream
from hdpm_core.data.stacks import count_frames
from hdpm_core.data.video import VIDEO_SUFFIXES, holds_video, is_video, open_container

_JPEG_SUFFIXES = (".jpg", ".jpeg")  # not opened, so that a large folder of photos is listed at once


def find_media(paths: Iterable[Path], monitor: Monitor) -> tuple[list[Path], list[Path]]:
    """The files for `read_image` and those for `open_video`. Folders are searched at any depth."""
    stills: list[Path] = []
    videos: list[Path] = []
    for file in find_images(paths, IMAGE_SUFFIXES | VIDEO_SUFFIXES):
        monitor.check()
        (videos if _has_frames(file) else stills).append(file)
    return stills, videos


def time_taken(file: Path) -> str | None:
    """When the camera says that it took the photo or video, in ISO 8601. Only a video's has a time zone."""
    with suppress(Exception):  # metadata is missing or damaged in many ways
        if is_video(file):
            with open_container(file) as container:
                return datetime.fromisoformat(container.metadata["creation_time"]).isoformat(
                    timespec="seconds"
                )
        with open_stream(file) as stream, Image.open(stream) as image:
            if "exif" in image.info or image.format == "TIFF":  # asking a PNG without would decode all of it
                tags = image.getexif()
                text = tags.get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.DateTimeOriginal)
                text = text or tags[ExifTags.Base.DateTime]
                return datetime.strptime(text[:19], "%Y:%m:%d %H:%M:%S").isoformat()
    return None


def _has_frames(file: Path) -> bool:
    if file.suffix.lower() in _JPEG_SUFFIXES:
        return False
    if is_video(file):
        return True
    return frames > 1 if (frames := count_frames(file)) else holds_video(file)
