"""Copying photos, and frames of videos, into a dataset. No file that is there is changed."""

import shutil
import tempfile
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from PIL import Image

from hdpm_core.base.errors import HdpmError, Stopped
from hdpm_core.base.events import Progress
from hdpm_core.base.files import atomic_write
from hdpm_core.base.monitor import Monitor
from hdpm_core.data.dataset import Dataset
from hdpm_core.data.digests import file_digest
from hdpm_core.data.folders import walk_files
from hdpm_core.data.formats.converting import unique_stems
from hdpm_core.data.images import IMAGE_SUFFIXES, find_images, read_header
from hdpm_core.data.near_copies.frames import distinct_frames
from hdpm_core.data.video import is_video, open_video

_JPEG_QUALITY = 95


@dataclass
class Added:
    folder: Path
    places: dict[Path, Path] = field(default_factory=dict)  # each photo's file in the dataset, new or not
    new: list[Path] = field(default_factory=list)
    known: int = 0  # photos and frames that the dataset had already
    faults: list[str] = field(default_factory=list)


def frame_name(video: Path, number: int) -> str:
    return f"{video.stem}-{number:06}.jpg"


def add_photos(dataset: Dataset, sources: Sequence[Path], monitor: Monitor) -> Added:
    """Copy photos, folders of them and the distinct frames of videos to where most training images are.

    A source that fails does not stop the rest. After a stop, what has been copied stays, and is reported.
    """
    images = [image for image in dataset.images if image.split == "train"] or dataset.images
    added = Added(Counter(image.path.parent for image in images).most_common(1)[0][0])
    with tempfile.TemporaryDirectory() as scratch, suppress(Stopped):
        photos = []
        for number, source in enumerate(sources):
            try:
                if is_video(source):
                    photos += _frames(source, Path(scratch, str(number)), added, monitor)
                else:
                    photos += find_images([source])
            except HdpmError as error:
                added.faults.append(str(error))
        _copy(photos, dataset, added, monitor)
    return added


def _frames(path: Path, folder: Path, added: Added, monitor: Monitor) -> list[Path]:
    video, files = open_video(path, monitor), []
    for frame in distinct_frames(video, monitor):
        files.append(folder / frame_name(path, frame.number))
        with atomic_write(files[-1], durable=False) as stream:
            Image.fromarray(frame.image).save(stream, "JPEG", quality=_JPEG_QUALITY)
    added.faults += [video.damage] if video.damage else []
    return files


def _copy(photos: Sequence[Path], dataset: Dataset, added: Added, monitor: Monitor) -> None:
    present = defaultdict(list)
    for image in dataset.images:
        present[image.fingerprint].append(image.path)
    # No stem of any file is used again, or a photo could be taken for the one that a stray label describes.
    taken = {file.stem for file in walk_files(dataset.root, lambda _: None)}
    stems = unique_stems(((photo.stem, photo.suffix) for photo in photos), taken)
    for done, (photo, stem) in enumerate(zip(photos, stems, strict=True)):
        monitor.check()
        monitor.report(Progress("Adding photos", done, len(photos)))
        try:
            alike = present[read_header(photo).fingerprint]
            if photo.suffix.lower() not in IMAGE_SUFFIXES:
                raise HdpmError(f"{photo} is not named as an image is, so the dataset would not list it.")
            place = next((each for each in alike if file_digest(each) == file_digest(photo)), None)
            if place is None:
                place = added.folder / f"{stem}{photo.suffix}"
                with atomic_write(place) as copy, photo.open("rb") as original:
                    shutil.copyfileobj(original, copy)
                alike.append(place)
                added.new.append(place)
            else:
                added.known += 1
            added.places[photo] = place
        except HdpmError as error:
            added.faults.append(str(error))
