"""The forms of export, and the places that may take them. Quick to import, unlike `exporting.py`."""

from pathlib import Path
from typing import NamedTuple

from hdpm_core.base.errors import HdpmError, on_os_error
from hdpm_core.base.staging import is_vacant


class Export(NamedTuple):
    title: str
    suffix: str = ""  # of its one file; without one, it fills a folder
    holds_images: bool = False


EXPORTS = {
    "voc": Export("VOC XML dataset", holds_images=True),
    "coco": Export("COCO dataset", holds_images=True),
    "yolo": Export("YOLO dataset", holds_images=True),
    "csv": Export("CSV table", ".csv"),
    "json": Export("JSON list", ".json"),
    "coco-results": Export("COCO results", ".json"),
    "devkit": Export("VOC devkit results"),
    "images": Export("Drawn images", holds_images=True),
}
VIDEO_EXPORTS = {
    "video": Export("Drawn video", ".mp4"),
    "csv": EXPORTS["csv"],
    "json": EXPORTS["json"],
    "counts": Export("Counts for each frame", ".csv"),
}


class Occupied(HdpmError):
    """The place holds something already. The user may be asked whether to overwrite."""


def check_place(out: Path, to: str, *, overwrite: bool = False) -> None:
    """Raise unless `out` may take the export `to`, a key of EXPORTS or VIDEO_EXPORTS."""
    is_file = bool((EXPORTS | VIDEO_EXPORTS)[to].suffix)
    with on_os_error(f"Cannot export to {out}"):
        if not out.exists():
            return
        if not (out.is_file() if is_file else out.is_dir()):
            raise HdpmError(f"{out} is not a {'file' if is_file else 'folder'}. Choose another name.")
        if not overwrite and (out.is_file() or not is_vacant(out)):
            raise Occupied(f"{out} {'exists already' if out.is_file() else 'is not empty'}.")
