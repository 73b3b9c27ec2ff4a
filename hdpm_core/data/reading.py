"""From a folder to what its own files say, in whichever format. Nothing is written into it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from hdpm_core.base.errors import HdpmError
from hdpm_core.base.monitor import Monitor
from hdpm_core.data.dataset import Dataset, ImageRecord, Label, Problem
from hdpm_core.data.folders import Listing, natural_key
from hdpm_core.data.formats.annotations import Annotation, Findings, Format
from hdpm_core.data.formats.notes import NO_NOTE, NOTES_FILE, Note, read_notes
from hdpm_core.data.formats.registry import FORMATS
from hdpm_core.data.images import IMAGE_SUFFIXES, ImageHeader, read_header
from hdpm_core.data.labels import describe, problem_in
from hdpm_core.data.splits import assign_splits

_EDGE_SLACK = 1  # pixels; tools that count from 0 overshoot by this much
_IMAGE_FOLDERS = {"images", "jpegimages"}
_ANNOTATION_FOLDERS = ("Annotations", "annotations", "labels")


@dataclass(frozen=True)
class DatasetFiles:
    dataset: Dataset  # with each class spelt as in its file
    format: Format
    notes: dict[str, Note]  # by image name
    name_counts: Counter[str]  # of class names as written
    first_files: dict[str, Path]  # where each of those is first seen


def read_files(path: Path, monitor: Monitor) -> DatasetFiles:
    try:
        root = path.resolve(strict=True)
        if not root.is_dir():
            raise HdpmError(
                f"{path} is a file. Choose the folder that holds the images and their annotations."
            )
        return _read(Listing.of(root, IMAGE_SUFFIXES, monitor))
    except OSError as error:
        raise HdpmError(f"Cannot open {error.filename or path}: {error.strerror}.") from error
    except MemoryError:
        raise HdpmError(f"Cannot open {path}: there is not enough memory.") from None


def labels_in(annotation: Annotation | None, note: Note, width: int, height: int) -> tuple[Label, ...]:
    return note.flagged(annotation.labels(width, height)) if annotation else ()


def is_labelled(annotation: Annotation | None, note: Note) -> bool:
    return annotation is not None and not (annotation.broken or annotation.faults or note.partial)


def _read(listing: Listing) -> DatasetFiles:
    root = listing.root
    form, found = _choose_format(listing)
    problems = [Problem(Path(e.filename), f"Cannot read {e.filename}: {e.strerror}.") for e in listing.errors]
    problems += found.problems
    notes_by_path = {
        (file.parent, name): note
        for file in listing.files(".json")
        if file.name == NOTES_FILE
        for name, note in read_notes(file).items()
    }

    images, notes = [], {}
    name_counts: Counter[str] = Counter()
    first_files: dict[str, Path] = {}
    extras: Counter[str] = Counter()
    paths = listing.reporting(listing.images, "Reading images")
    for path, name in zip(paths, _image_names(root, listing.images), strict=True):
        try:
            header = read_header(path)
        except HdpmError as error:
            problems.append(Problem(path, str(error)))
            continue
        if header.cut_short:
            problems.append(Problem(path, f"{path.name} is cut short, so part of the picture is missing."))
        if notes_by_path and (note := notes_by_path.get((path.parent, path.name))):
            notes[name] = note
        annotation = found.annotations.get(path)
        images.append(_record(name, path, header, annotation, notes.get(name, NO_NOTE), problems))
        if annotation:
            for item in annotation.objects:
                name_counts[item.name] += 1
                first_files.setdefault(item.name, annotation.file)
            for extra in annotation.extras:
                extras[extra] += 1
    if not images:
        raise HdpmError(f"No image in {root} can be read. {problems[-1].message}")

    images = assign_splits(root, images, listing.files(".txt"), found, problems, listing.monitor)
    images = [replace(i, split="") if notes.get(i.name, NO_NOTE).left_out else i for i in images]
    dataset = Dataset(
        root,
        tuple(images),
        tuple(problems),
        format=form.name,
        class_list=found.class_list,
        class_ids=found.class_ids,
        extras=dict(extras),
        natural_order=tuple(sorted((image.name for image in images), key=natural_key)),
    )
    return DatasetFiles(dataset, form, notes, name_counts, first_files)


def _choose_format(listing: Listing) -> tuple[Format, Findings]:
    """The first that describes most of the images, or else the one that describes the most.

    A folder with no labels gets the first format.
    """
    if not listing.images:
        raise HdpmError(
            f"{listing.root} has no images. Choose the folder that holds them and their annotations."
        )
    tried = []
    for form in (kind() for kind in FORMATS.values()):
        found = form.read(listing)
        count = sum(not annotation.broken for annotation in found.annotations.values())
        tried.append((count, form, found))
        if 2 * count > len(listing.images):
            break
    count, form, found = max(tried, key=lambda attempt: attempt[0])
    if not count:
        if problems := [problem for _, _, other in tried for problem in other.problems]:
            raise HdpmError(f"No annotation in {listing.root} can be used. {problems[0].message}")
        if whole := _dataset_around(listing.root):
            raise HdpmError(f"{listing.root} has no VOC XML, COCO JSON or YOLO label files. Choose {whole}.")
    for other_count, other, _ in tried:
        if other_count and other is not form:
            message = f"{listing.root.name} is read as {form.title}. Its {other.title} files are passed over."
            found.problems.append(Problem(listing.root, message))
    return form, found


def _dataset_around(folder: Path) -> Path | None:
    """The dataset whose folder of images this is, which the user must not be left to label again."""
    for images in (folder, folder.parent):
        if images.name.lower() in _IMAGE_FOLDERS:
            for name in _ANNOTATION_FOLDERS:
                if any(file.is_file() for file in (images.parent / name).glob("**/*")):
                    return images.parent
    return None


def _image_names(root: Path, files: Sequence[Path]) -> list[str]:
    """Stems. Where those clash, paths within the dataset, and where even those do, with their suffix."""
    names = [file.stem for file in files]
    for keep_suffix in (False, True):
        counts = Counter(names)
        for index, file in enumerate(files):
            if counts[names[index]] > 1:
                inside = "/".join(file.parts[len(root.parts) :])
                names[index] = inside if keep_suffix else inside.removesuffix(file.suffix)
    return names


def _record(
    name: str,
    path: Path,
    header: ImageHeader,
    annotation: Annotation | None,
    note: Note,
    problems: list[Problem],
) -> ImageRecord:
    stored, turned = header.stored_size, header.upright_size
    size = stored if note.stored_pixels else annotation.size if annotation else None
    size_decides = stored != turned and size in (stored, turned)
    upright = not size_decides or size == turned
    width, height = turned if upright else stored
    file = annotation.file if annotation else None
    if annotation:
        turn_unknown = header.orientation != 1 and not size_decides
        for remark in _remarks(annotation, width, height, turn_unknown):
            problems.append(problem_in(annotation.file, path, name, remark))
    labels, labelled = labels_in(annotation, note, width, height), is_labelled(annotation, note)
    return ImageRecord(name, path, width, height, labels, labelled, "", upright, file, header.fingerprint)


def _remarks(annotation: Annotation, width: int, height: int, turn_unknown: bool) -> Iterator[str]:
    for fault in annotation.faults:
        yield f"{fault}. The image is not used for negatives or testing"
    if turn_unknown and annotation.objects:
        yield (
            "nothing tells whether the boxes were drawn before or after the image's EXIF rotation. "
            "They are taken to be on the upright picture"
        )
    if annotation.size and annotation.size != (width, height):
        yield "the size is given as {}×{}, but the image is {}×{}".format(*annotation.size, width, height)
    for _, name, box, *_ in annotation.in_pixels(width, height):
        if max(-box.x0, -box.y0, box.x1 - width, box.y1 - height) > _EDGE_SLACK:
            yield f"{describe(Label('', name, box))} reaches past the image, and is clipped"
