"""From a folder to what its own files say, in whichever format. Nothing is written into it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from hdpm_core.base.errors import HdpmError
from hdpm_core.base.monitor import Monitor
from hdpm_core.base.wording import some
from hdpm_core.data.dataset import Dataset, ImageRecord, Label, Problem
from hdpm_core.data.folders import Listing, natural_key
from hdpm_core.data.formats.annotations import Annotation, ParsedLabels, Reader
from hdpm_core.data.formats.folder_names import without_copies
from hdpm_core.data.formats.labelme.embedded import with_embedded_images
from hdpm_core.data.formats.masks import without_masks
from hdpm_core.data.formats.notes import NO_NOTE, NOTES_FILE, Note, read_notes
from hdpm_core.data.formats.registry import READERS
from hdpm_core.data.formats.unread import unread_labels
from hdpm_core.data.images import IMAGE_SUFFIXES, ImageHeader, read_header
from hdpm_core.data.labels import describe, problem_in
from hdpm_core.data.resizing import Size, find_resized, in_proportion, scaled
from hdpm_core.data.split_lists import SplitList
from hdpm_core.data.splits import assign_splits

_EDGE_SLACK = 1  # pixels; tools that count from 0 overshoot by this much
_IMAGE_FOLDERS = {"images", "jpegimages"}
COLLECTION_FILES = ("*[Aa]nnotations.*", "*labels.csv", "via_*.json", "project-*.json")  # of many images


@dataclass(frozen=True)
class DatasetFiles:
    dataset: Dataset  # with each class spelt as in its file
    format: Reader
    notes: dict[str, Note]  # by image name
    name_counts: Counter[str]  # of class names as written
    first_files: dict[str, Path]  # where each of those is first seen
    resized: dict[Path, tuple[Label, ...]]  # the images whose boxes are scaled, and those boxes unscaled
    split_lists: list[SplitList]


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
    listing, problems = without_masks(with_embedded_images(listing))
    listing, copies = without_copies(listing)
    problems += copies
    form, found = _choose_format(listing)
    problems += [
        Problem(Path(e.filename), f"Cannot read {e.filename}: {e.strerror}.") for e in listing.errors
    ]
    problems += found.problems
    notes_by_path = {
        (file.parent, name): note
        for file in listing.files(".json")
        if file.name == NOTES_FILE
        for name, note in read_notes(file).items()
    }

    headers = _read_headers(listing, problems)
    notes, upright = {}, {}
    names = dict(zip(listing.images, _image_names(root, listing.images), strict=True))
    for path, header in headers.items():
        note = notes_by_path.get((path.parent, path.name)) if notes_by_path else None
        if note:
            notes[names[path]] = note
        upright[path] = _is_upright(header, found.annotations.get(path), note or NO_NOTE)
    resized = find_resized(
        (path, _size(headers[path], upright[path]), annotation)
        for path, annotation in found.annotations.items()
        if path in headers
    )

    images, unscaled = [], {}
    left_out = {name for name, note in notes.items() if note.left_out}
    name_counts: Counter[str] = Counter()
    first_files: dict[str, Path] = {}
    extras: Counter[str] = Counter()
    for path, header in headers.items():
        name, size, annotation = names[path], _size(header, upright[path]), found.annotations.get(path)
        if annotation:
            turn_unknown = header.orientation != 1 and upright[path] is None
            for remark in _remarks(annotation, size, path in resized, turn_unknown):
                problems.append(problem_in(annotation.file, path, name, remark))
            if path in resized:
                left_out.update([name] if _is_distorted(annotation, size) else [])
                unscaled[path] = annotation.labels(*size)
                annotation = scaled(annotation, *size)
            for item in annotation.objects:
                name_counts[item.name] += 1
                first_files.setdefault(item.name, annotation.file)
            for extra in annotation.extras:
                extras[extra] += 1
        note, file = notes.get(name, NO_NOTE), annotation.file if annotation else None
        labels, labelled = labels_in(annotation, note, *size), is_labelled(annotation, note)
        turned = upright[path] is not False
        images.append(ImageRecord(name, path, *size, labels, labelled, "", turned, file, header.fingerprint))

    images, lists = assign_splits(root, images, listing.files(".txt"), found, problems, listing.monitor)
    images = [replace(image, split="") if image.name in left_out else image for image in images]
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
    return DatasetFiles(dataset, form, notes, name_counts, first_files, unscaled, lists)


def _read_headers(listing: Listing, problems: list[Problem]) -> dict[Path, ImageHeader]:
    headers = {}
    for path in listing.reporting(listing.images, "Reading images"):
        try:
            headers[path] = header = read_header(path)
        except HdpmError as error:
            problems.append(Problem(path, str(error)))
            continue
        if header.cut_short:
            problems.append(Problem(path, f"{path.name} is cut short, so part of the picture is missing."))
        if header.frames > 1:
            advice = "Only the first is used. Save the others as images of their own."
            problems.append(Problem(path, f"{path.name} has {header.frames:,} frames. {advice}"))
    if not headers:
        raise HdpmError(f"No image in {listing.root} can be read. {problems[-1].message}")
    return headers


def _choose_format(listing: Listing) -> tuple[Reader, ParsedLabels]:
    """The first that describes most of the images, or else the one that describes the most.

    A folder with no labels gets the first format.
    """
    if not listing.images:
        raise HdpmError(
            f"{listing.root} has no images. Choose the folder that holds them and their annotations."
        )
    tried = []
    for form in (kind() for kind in READERS.values()):
        found = form.read(listing)
        tried.append((sum(not annotation.broken for annotation in found.annotations.values()), form, found))
        if 2 * found.weight > len(listing.images):
            break
    count, form, found = max(tried, key=lambda attempt: (attempt[2].weight, attempt[0]))
    if not count:
        if problems := [problem for _, _, other in tried for problem in other.problems]:
            raise HdpmError(f"No annotation in {listing.root} can be used. {problems[0].message}")
        if whole := dataset_around(listing.root):
            raise HdpmError(f"{listing.root} has no VOC XML or other label files. Choose {whole}.")
    accounted_for = found.passed_over | {problem.file for problem in found.problems}
    for other_count, other, its in tried:
        files = dict.fromkeys(ann.file for ann in its.annotations.values() if not ann.broken)
        accounted_for.update(files)
        if other_count and other is not form:
            message = f"{listing.root.name} is read as {form.title}. Its {other.title} files are passed over"
            names = some([listing.shown(file) for file in files])
            found.problems.append(Problem(listing.root, f"{message}: {names}."))
    found.problems += unread_labels(listing, accounted_for)
    return form, found


def dataset_around(folder: Path) -> Path | None:
    """The dataset whose folder of images this is, which the user must not be left to label again."""
    for images in (folder, folder.parent):
        if images.name.lower() in _IMAGE_FOLDERS:
            for pattern in ("[Aa]nnotations/**/*", "labels/**/*", *COLLECTION_FILES):
                if any(file.is_file() for file in images.parent.glob(pattern)):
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


def _is_upright(header: ImageHeader, annotation: Annotation | None, note: Note) -> bool | None:
    """Whether the boxes were drawn after the EXIF rotation, if their stated size tells."""
    stored, turned = header.stored_size, header.upright_size
    size = stored if note.stored_pixels else annotation.size if annotation else None
    if stored == turned or not size:
        return None
    fits = (size == stored, size == turned)
    if not any(fits):
        fits = in_proportion(size, stored), in_proportion(size, turned)
    return fits[1] if fits[0] != fits[1] else None


def _size(header: ImageHeader, upright: bool | None) -> Size:
    return header.stored_size if upright is False else header.upright_size


def _remarks(annotation: Annotation, size: Size, resized: bool, turn_unknown: bool) -> Iterator[str]:
    for fault in annotation.faults:
        yield f"{fault}. The image is not used for negatives or testing"
    if turn_unknown and annotation.objects:
        yield (
            "nothing tells whether the boxes were drawn before or after the image's EXIF rotation. "
            "They are taken to be on the upright picture"
        )
    if annotation.size and annotation.size != size:
        remark = "the size is given as {}×{}, but the image is {}×{}".format(*annotation.size, *size)
        if resized and _is_distorted(annotation, size):
            remark += (
                ". It may have been cropped, padded or stretched, so it is left out of training and testing. "
                "Put the original image back, or correct the size and the boxes in the file"
            )
        elif annotation.objects:
            follow = resized or annotation.normalised
            remark += ". The boxes are scaled with it" if follow else ". The boxes are taken as they are"
        yield remark
    width, height = annotation.size if resized and annotation.size else size
    for _, name, box, *_ in annotation.in_pixels(width, height):
        if max(-box.x0, -box.y0, box.x1 - width, box.y1 - height) > _EDGE_SLACK:
            yield f"{describe(Label('', name, box))} reaches past the image, and is clipped"


def _is_distorted(annotation: Annotation, size: Size) -> bool:
    """Of a resized image: whether its boxes cannot be placed for certain."""
    return bool(annotation.objects and annotation.size and not in_proportion(annotation.size, size))
