"""Telling an earlier export's files, which `overwrite` may replace, from the user's labels and photos.

A dataset export keeps the digests of its files in a manifest, so labels that were corrected since count as
the user's. A drawn image or video says what it is in its comment.
"""

import hashlib
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from PIL import Image

from hdpm_core.base.errors import HdpmError
from hdpm_core.base.files import write_file
from hdpm_core.base.monitor import Monitor
from hdpm_core.data.reading import read_files
from hdpm_core.data.video import open_container

if TYPE_CHECKING:
    from av.container import OutputContainer

MANIFEST = ".hdpm-export.json"
DRAWN_COMMENT = b"Detections drawn by HDPM"
CSV_HEADER = "image,class,score,xmin,ymin,xmax,ymax,subcategory"

# VOC and CVAT; COCO, Create ML and LabelMe; TensorFlow's CSV; YOLO's labels and its YAML.
_LABELS = re.compile(
    r'<annotations?\b|"(annotations?|shapes)"\s*:|\A.*\bx_?min\b|'
    r"\A\s*\S+([ \t,;]+[01]?[.,]\d+){4}|^(names|nc)\s*:",
    re.IGNORECASE | re.MULTILINE,
)


class Manifest:
    """The digests of what exports have written into a folder, by path within it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._digests: dict[str, list[str]] = {}
        with suppress(OSError, ValueError, KeyError, TypeError):  # then nothing counts as ours
            stored = json.loads((folder / MANIFEST).read_bytes())["files"]
            self._digests = {name: list(digests) for name, digests in dict(stored).items()}

    def vouches_for(self, file: Path) -> bool:
        digests = self._digests.get(file.relative_to(self._folder).as_posix())
        return digests is not None and _digest(file) in digests

    def add(self, moves: Mapping[Path, Path], folder: Path) -> None:
        """Before the moves, and with the digests that they replace, in case of a kill halfway."""
        for staged, target in moves.items():
            name = target.relative_to(self._folder).as_posix()
            self._digests[name] = list(dict.fromkeys([_digest(staged), *self._digests.get(name, ())]))
        write_file(
            folder / MANIFEST,
            json.dumps({"format": "hdpm-export", "version": 1, "files": self._digests}).encode(),
        )


def require_no_labels_in(folder: Path, monitor: Monitor) -> None:
    """Even under other names, guesses among a dataset's labels would be trained on as if they were true."""
    try:
        images = read_files(folder, monitor).dataset.images
    except HdpmError:
        return  # it is no dataset
    manifest = Manifest(folder.resolve())
    for file in dict.fromkeys(image.annotation for image in images):
        if file and not manifest.vouches_for(file):
            raise HdpmError(
                f"{folder} holds labels that no export wrote, or that were changed since, "
                f"such as {file.name}. Choose another place."
            )


def holds_labels(file: Path) -> bool:
    data = file.read_bytes()
    text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig", errors="ignore")
    return not text.startswith((CSV_HEADER, '[{"image_id"')) and _LABELS.search(text) is not None


def is_drawn(file: Path) -> bool:
    with suppress(OSError, Image.DecompressionBombError), Image.open(file) as image:
        return image.info.get("comment") == DRAWN_COMMENT
    return False


def mark_drawn_video(container: "OutputContainer") -> None:
    container.metadata["comment"] = DRAWN_COMMENT.decode()


def is_drawn_video(file: Path) -> bool:
    import av

    with suppress(av.FFmpegError), open_container(file) as container:
        return container.metadata.get("comment") == DRAWN_COMMENT.decode()
    return False


def _digest(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
