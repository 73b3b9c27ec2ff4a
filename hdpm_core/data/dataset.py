"""A dataset in memory, whatever its form on disk."""

from dataclasses import dataclass
from pathlib import Path

from hdpm_core.data.boxes import Box


@dataclass(frozen=True)
class Label:
    """One boxed object. `key` names it within its image, and stays the same when it is edited."""

    key: str
    class_name: str
    box: Box
    difficult: bool = False
    usable: bool = True  # false for a point box or a repeat, which is listed but never trained on or counted


@dataclass(frozen=True)
class ImageRecord:
    """One image and its labels. An image that is not `labelled` is never used as a negative."""

    name: str
    path: Path
    width: int
    height: int
    labels: tuple[Label, ...]
    labelled: bool
    split: str  # "train", "val", "test", or "" for an image that training and evaluation leave out
    upright: bool = True  # whether the boxes were drawn on the picture as its EXIF tag turns it


@dataclass(frozen=True)
class Problem:
    file: Path
    message: str


@dataclass(frozen=True)
class Dataset:
    root: Path
    images: tuple[ImageRecord, ...]
    problems: tuple[Problem, ...]
