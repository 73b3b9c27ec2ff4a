"""Writing a dataset anew, in any format."""

import os
import re
import shutil
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from PIL import Image

from hdpm_core.base.errors import HdpmError, on_os_error
from hdpm_core.base.events import Progress
from hdpm_core.base.files import patiently
from hdpm_core.base.monitor import Monitor
from hdpm_core.base.staging import failure_text, is_vacant, staged, sweep
from hdpm_core.base.wording import some
from hdpm_core.data.boxes import Box
from hdpm_core.data.classes import class_key
from hdpm_core.data.dataset import SPLITS, Curation, Dataset, ImageRecord
from hdpm_core.data.folders import folded
from hdpm_core.data.formats.annotations import Format
from hdpm_core.data.formats.class_ids import new_class_ids, numbering_remarks
from hdpm_core.data.formats.labelme import embedded
from hdpm_core.data.formats.notes import NO_NOTE, NOTES_FILE, Marks, Note, encode_notes
from hdpm_core.data.formats.registry import FORMATS

_UNSAFE = re.compile(
    '[<>:"/\\\\|?*\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufeff\ufffe\uffff]'
)
_RESERVED = {*SPLITS, "classes", "_classes", "labels", "predefined_classes"}  # would pass for lists
_DEVICE = re.compile(r"^(con|prn|aux|nul|com\d|lpt\d)(?=\.|$)", re.IGNORECASE)  # on Windows
_LONGEST_STEM = 200  # bytes


@dataclass(frozen=True)
class Conversion:
    folder: Path
    images: int
    boxes: int
    remarks: tuple[str, ...]  # sentences on what the format could not hold; show them to the user


def convert_dataset(dataset: Dataset, out: Path, to: str, monitor: Monitor | None = None) -> Conversion:
    """Copy the dataset, as it is shown, into the new or empty folder `out`. `to` is a key of FORMATS.

    The folder appears whole, or after a failure or a stop, not at all.
    """
    if to not in FORMATS:
        raise HdpmError(f"There is no format {to!r}. Choose one of {', '.join(FORMATS)}.")
    form, monitor, out = FORMATS[to](), monitor or Monitor(), Path(os.path.realpath(out))
    dataset = replace(dataset, images=tuple(image for image in dataset.images if not image.curation.removed))
    if out.is_relative_to(dataset.root):
        raise HdpmError(f"{out} is inside the dataset, which would then hold every image twice.")
    with on_os_error(f"Cannot convert {dataset.root} to {out}", failure_text):
        if out.exists() and not (out.is_dir() and is_vacant(out)):
            raise HdpmError(f"{out} exists already. Choose a new or empty folder.")
        with staged(out.parent) as new:
            copy, notes = write_copy(dataset, new, form, monitor)
            if out.exists():
                sweep(out)
                out.rmdir()  # which fails if anything has appeared in it
            patiently(lambda: new.rename(out))
    boxes = sum(len(image.labels) for image in copy.images)
    return Conversion(out, len(copy.images), boxes, tuple(_remarks(dataset, copy, notes, form)))


def write_copy(dataset: Dataset, folder: Path, form: Format, monitor: Monitor) -> tuple[Dataset, list[Note]]:
    """Fill a new folder. Returns the dataset as written, and each image's note. May raise OSError."""
    copy = _planned(dataset, folder, form)
    notes = [_note(image, form, dataset) for image in dataset.images]
    for done, (source, image) in enumerate(zip(dataset.images, copy.images, strict=True), start=1):
        monitor.check()
        image.path.parent.mkdir(parents=True, exist_ok=True)
        if image.path.suffix == ".png" != source.path.suffix:
            Image.fromarray(source.read()).save(image.path)
        else:
            shutil.copyfile(source.path, image.path)
        monitor.report(Progress("Copying images", done, len(copy.images)))
    for file, data in (*_notes_files(copy.images, notes), *form.export(copy)):
        monitor.check()
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(data)
    return copy, notes


def _planned(dataset: Dataset, root: Path, form: Format) -> Dataset:
    """The dataset as it will be. `labelled` says which images get annotations."""
    images = []
    suffixes = {**form.new_suffixes, embedded.SUFFIX: ".png"}
    files = [(i.name, suffixes.get(i.path.suffix.lower(), i.path.suffix)) for i in dataset.images]
    for image, stem, (_, suffix) in zip(dataset.images, unique_stems(files), files, strict=True):
        path = root / form.image_folder.format(split=image.split or "other") / f"{stem}{suffix}"
        labels = tuple(
            replace(label, box=_at_least(label.box, form.smallest_side, image)) for label in image.labels
        )
        images.append(replace(image, path=path, labels=labels, labelled=image.labelled or bool(labels)))
    ids = new_class_ids(dataset, form.first_class_id)
    return Dataset(root, tuple(images), (), class_list=tuple(ids), class_ids=ids)


def unique_stems(files: Iterable[tuple[str, str]], in_use: Iterable[str] = ()) -> Iterator[str]:
    """For each (name, suffix): different from each other, and plain on any file system and in a list."""
    taken = {*_RESERVED, *map(folded, in_use)}
    for name, suffix in files:
        plain = _UNSAFE.sub("_", name).encode()[:_LONGEST_STEM].decode(errors="ignore")
        stem = plain = _DEVICE.sub(r"\1_", re.sub(r"^[\s.',;]+|[\s.',;]+$", "", plain)) or "image"
        number = 1
        while folded(stem) in taken or folded(stem + suffix) in taken:
            stem = f"{plain}-{(number := number + 1)}"
        taken |= {folded(stem), folded(stem + suffix)}
        yield stem


def _at_least(box: Box, side: float, image: ImageRecord) -> Box:
    x0 = min(box.x0, image.width - side) if box.width < side else box.x0
    y0 = min(box.y0, image.height - side) if box.height < side else box.y0
    return Box(x0, y0, max(box.x1, x0 + side), max(box.y1, y0 + side))


def _note(image: ImageRecord, form: Format, dataset: Dataset) -> Note:
    classes = {label.class_name for label in image.labels}
    parted = frozenset(map(class_key, classes & dataset.parted_spellings.keys()))
    note = Note(
        Marks(image.complete_for, parted, Curation(tags=image.curation.tags)),
        started=image.started_classes & classes,
        partial=bool(image.labels) and not image.labelled,
        left_out=not image.split,
        stored_pixels=not image.upright and not form.holds_size,
    )
    return note if form.holds_difficult else note.with_difficult(image.labels)


def _notes_files(images: Sequence[ImageRecord], notes: Sequence[Note]) -> list[tuple[Path, bytes]]:
    by_file: dict[Path, dict[str, Note]] = defaultdict(dict)
    for image, note in zip(images, notes, strict=True):
        if note != NO_NOTE:
            by_file[image.path.with_name(NOTES_FILE)][image.path.name] = note
    return [(file, encode_notes(noted)) for file, noted in by_file.items()]


def _remarks(dataset: Dataset, copy: Dataset, notes: Sequence[Note], form: Format) -> Iterator[str]:
    for what, count in (
        ("which boxes are difficult", sum(bool(note.difficult) for note in notes)),
        ("which images are only partly labelled", sum(note.partial for note in notes)),
        (
            "which images were checked for a class",
            sum(bool(n.started or n.marks.complete_for) for n in notes),
        ),
        ("which tags an image has", sum(bool(note.marks.curation.tags) for note in notes)),
        ("that boxes ignore the EXIF rotation", sum(note.stored_pixels for note in notes)),
    ):
        if count:
            yield (
                f"{form.title} cannot say {what} (images: {count:,}). That is kept in {NOTES_FILE} beside "
                "the images, which only HDPM reads."
            )
    pairs = list(zip(dataset.images, copy.images, strict=True))
    for remark, names in (
        (
            "Unlabelled images have no annotation, and other programs may take them for negatives",
            [new.path.name for _, new in pairs if not new.labelled],
        ),
        ("Images that are in no split stay out of all", [new.path.name for _, new in pairs if not new.split]),
        (
            "Images were renamed",
            [f"{old.name} to {new.path.name}" for old, new in pairs if old.path.name != new.path.name],
        ),
        (
            "Boxes under a pixel wide or high were grown to one",
            [new.path.name for old, new in pairs if old.labels != new.labels],
        ),
        (
            "Excluded boxes are ordinary boxes in the copy",
            [new.path.name for _, new in pairs if any(label.excluded for label in new.labels)],
        ),
        (
            "Only classes, boxes and the difficult flag are carried over. Left behind",
            [f"{name} (images: {count:,})" for name, count in Counter(dataset.extras).most_common()],
        ),
    ):
        if names:
            yield f"{remark}: {some(names, 8)}."
    splits = {image.split for image in copy.images}
    if form.name == "yolo" and "val" not in splits and splits - {""}:
        stand_in = "test" if "test" in splits else "train"
        yield (
            f"There is no val split, and Ultralytics needs one, so data.yaml names the {stand_in} images "
            "for it. A model that is chosen on them will score too well on them."
        )
    if form.name != "voc":
        yield from numbering_remarks(dataset, copy.class_ids, form.first_class_id)
    if count := len(dataset.problems):
        yield f"{dataset.root.name} has problems ({count:,}). What could not be read is not copied."
