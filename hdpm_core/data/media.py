"""What there is to search in a file or a folder: still images, and files of many frames."""

from collections.abc import Iterable
from pathlib import Path

from hdpm_core.base.monitor import Monitor
from hdpm_core.data.images import IMAGE_SUFFIXES, find_images
from hdpm_core.data.stacks import count_frames
from hdpm_core.data.video import VIDEO_SUFFIXES, holds_video, is_video

_JPEG_SUFFIXES = (".jpg", ".jpeg")  # not opened, so that a large folder of photos is listed at once


def find_media(paths: Iterable[Path], monitor: Monitor) -> tuple[list[Path], list[Path]]:
    """The files for `read_image` and those for `open_video`. Folders are searched at any depth."""
    stills: list[Path] = []
    videos: list[Path] = []
    for file in find_images(paths, IMAGE_SUFFIXES | VIDEO_SUFFIXES):
        monitor.check()
        (videos if _has_frames(file) else stills).append(file)
    return stills, videos


def _has_frames(file: Path) -> bool:
    if file.suffix.lower() in _JPEG_SUFFIXES:
        return False
    if is_video(file):
        return True
    return frames > 1 if (frames := count_frames(file)) else holds_video(file)
