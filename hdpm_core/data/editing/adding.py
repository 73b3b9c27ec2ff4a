"""Copying photos, and frames of videos, into a dataset. No file that is there is changed.

The labels that photos have where they come from are not copied as files. They become edits, which works for
every format. Saving them adds the photos to the dataset's split lists.
"""

import shutil
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from PIL import Image

from hdpm_core.base.errors import HdpmError, Stopped
from hdpm_core.base.events import Progress
from hdpm_core.base.files import atomic_write
from hdpm_core.base.monitor import Monitor
from hdpm_core.data.dataset import Dataset, ImageRecord
from hdpm_core.data.digests import file_digest
from hdpm_core.data.editing.editor import DatasetEditor
from hdpm_core.data.editing.verdicts import Labelling, new_label_key
from hdpm_core.data.folders import walk_files
from hdpm_core.data.formats.converting import unique_stems
from hdpm_core.data.images import IMAGE_SUFFIXES, find_images, read_header
from hdpm_core.data.near_copies.frames import distinct_frames
from hdpm_core.data.opening import open_dataset
from hdpm_core.data.reading import COLLECTION_FILES, dataset_around
from hdpm_core.data.splits import split_named
from hdpm_core.data.video import is_video, open_video

_JPEG_QUALITY = 95
_LABEL_SUFFIXES = (".xml", ".txt", ".json")
_COLLECTIONS = (*COLLECTION_FILES, "*[Aa]nnotations*", "labels")


@dataclass
class Added:
    folder: Path
    places: dict[Path, Path] = field(default_factory=dict)  # each photo's file in the dataset, new or not
    new: list[Path] = field(default_factory=list)
    known: int = 0  # photos and frames that the dataset had already
    labelled: int = 0  # photos whose labels came with them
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


def bring_labels(editor: DatasetEditor, added: Added, monitor: Monitor) -> None:
    """Give the photos the labels that they have at home, unless they have some here.

    The `editor` must know the copies. A photo stays complete for the classes that its home has.
    """
    here = {image.path: image for image in editor.dataset.images}
    bare = {
        photo.parent.resolve() / photo.name: image
        for photo, place in added.places.items()
        if (image := here.get(place)) and not (image.labels or image.checked)
    }
    by_folder = defaultdict(list)
    for photo in bare:
        by_folder[photo.parent].append(photo)
    wanted = {}
    for home in sorted(set(filter(None, map(_home_of, by_folder.values()))) - {editor.dataset.root}):
        try:
            source = open_dataset(home, monitor)
        except Stopped:
            break
        except HdpmError as error:
            added.faults.append(f"No labels were taken from {home}. {error}")
            continue
        for image in source.images:
            if (copy := bare.get(image.path)) is None or not (image.labels or image.checked):
                continue
            if image.upright == copy.upright:
                labelling = _labelling_of(image, source.class_counts(), editor)
                wanted[copy.name] = replace(labelling, curation=copy.curation)
            else:
                added.faults.append(
                    f"The boxes of {image.path} ignore its EXIF rotation, and were not taken."
                )
    try:
        editor.set_labellings(wanted)
        added.labelled = len(wanted)
    except HdpmError as error:  # the photos are in the dataset by now, and that must be told
        added.faults.append(f"The photos' labels were not taken. {error}")


def _home_of(photos: Sequence[Path]) -> Path | None:
    """Of photos in one folder. It takes a sign of labels, since opening any large folder would be slow."""
    folder = photos[0].parent
    beside = (photo.with_suffix(suffix).is_file() for photo in photos for suffix in _LABEL_SUFFIXES)
    has_own = any(beside) or any(any(folder.glob(pattern)) for pattern in _COLLECTIONS)
    if (home := folder if has_own else dataset_around(folder)) is None:
        return folder.parent if any(folder.parent.glob("annotations/*.json")) else None
    # YOLO's names of classes lie above the splits.
    return home.parent if split_named(home.name) and any(home.parent.glob("*.y*ml")) else home


def _labelling_of(image: ImageRecord, class_names: Iterable[str], editor: DatasetEditor) -> Labelling:
    labels = (replace(label, key=new_label_key()) for label in image.labels if label.usable)
    complete = frozenset(editor.spelt(name) for name in class_names if image.is_complete_for(name))
    return Labelling(tuple(labels), (), complete)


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
            place = next((twin for twin in alike if file_digest(twin) == file_digest(photo)), None)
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
