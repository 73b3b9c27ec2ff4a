"""Reading a folder of images and VOC XML files, however they are arranged."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from hdpm_core.base.errors import HdpmError
from hdpm_core.base.events import Progress
from hdpm_core.base.monitor import Monitor
from hdpm_core.data.classes import class_key, spellings_by_class
from hdpm_core.data.dataset import Dataset, ImageRecord, Problem
from hdpm_core.data.folders import walk_files
from hdpm_core.data.images import IMAGE_SUFFIXES, ImageHeader, read_header
from hdpm_core.data.labels import mark_usable
from hdpm_core.data.splits import assign_splits, some
from hdpm_core.data.voc.annotation import Annotation, parse_annotation, read_xml
from hdpm_core.data.voc.pairing import pair_files

_MASK_FOLDERS = {"SegmentationClass", "SegmentationObject", "SegmentationClassAug"}
_FILES_PER_REPORT = 100


def read_voc(root: Path, monitor: Monitor) -> Dataset:
    """What the files under `root` say. Images are not decoded, and nothing is written."""
    problems: list[Problem] = []
    image_files, xml_files, text_files = _list_files(root, monitor, problems)
    annotations = _read_annotations(xml_files, monitor, problems)
    _require_dataset(root, image_files, annotations, problems)

    filenames = {xml: annotation.filename if annotation else "" for xml, annotation in annotations.items()}
    pairs = pair_files(root, image_files, filenames)
    if not pairs:
        raise HdpmError(f"No XML file in {root} has the name of an image there, as a.xml has for a.jpg.")
    for xml in sorted(annotations.keys() - pairs.values()):
        if annotations[xml]:
            problems.append(Problem(xml, f"{xml.name} has no image of its own name, and is left out."))

    images = []
    names = _image_names(root, image_files)
    for path in _reporting(image_files, "Reading images", monitor):
        try:
            header = read_header(path)
        except HdpmError as error:
            problems.append(Problem(path, str(error)))
            continue
        if header.cut_short:
            problems.append(Problem(path, f"{path.name} is cut short, so part of the picture is missing."))
        image = ImageRecord(names[path], path, *header.upright_size, (), False, "")
        image = replace(image, annotation=pairs.get(path), fingerprint=header.fingerprint)
        if image.annotation and (annotation := annotations[image.annotation]):
            image = _annotated(image, header, annotation, image.annotation, problems)
        images.append(image)
    if not images:
        raise HdpmError(f"No image in {root} can be read. {problems[-1].message}")

    problems += _unlabelled_problems(images)
    images = _with_one_spelling(images, annotations, problems)
    return Dataset(root, tuple(assign_splits(root, images, text_files, problems)), tuple(problems))


def _list_files(
    root: Path, monitor: Monitor, problems: list[Problem]
) -> tuple[list[Path], list[Path], list[Path]]:
    def note(error: OSError) -> None:
        problems.append(Problem(Path(error.filename), f"Cannot read {error.filename}: {error.strerror}."))

    images, xmls, texts = [], [], []
    for file in walk_files(root, note):
        monitor.check()
        suffix = file.suffix.lower()
        if suffix in IMAGE_SUFFIXES and _MASK_FOLDERS.isdisjoint(file.parts):
            images.append(file)
        elif suffix == ".xml":
            xmls.append(file)
        elif suffix == ".txt":
            texts.append(file)
    return images, xmls, texts


def _read_annotations(
    files: Sequence[Path], monitor: Monitor, problems: list[Problem]
) -> dict[Path, Annotation | None]:
    """Each VOC file's content. A broken one is None, and still claims its image, so it is never replaced."""
    annotations: dict[Path, Annotation | None] = {}
    for file in _reporting(files, "Reading annotations", monitor):
        try:
            if annotation := parse_annotation(read_xml(file), file):
                annotations[file] = annotation
        except HdpmError as error:
            annotations[file] = None
            problems.append(Problem(file, str(error)))
    return annotations


def _require_dataset(
    root: Path, images: Sequence[Path], annotations: dict[Path, Annotation | None], problems: list[Problem]
) -> None:
    if problems and not any(annotations.values()):
        raise HdpmError(f"No VOC annotation in {root} can be read. {problems[0].message}")
    lacking = [what for what, found in (("images", images), ("VOC XML files", annotations)) if not found]
    if lacking:
        raise HdpmError(
            f"{root} has no {' and no '.join(lacking)}. "
            "Choose a folder that holds both the images and their annotations."
        )


def _reporting(files: Sequence[Path], task: str, monitor: Monitor) -> Iterator[Path]:
    # Not on the pool: the work holds the GIL, and starting the pool loads the heavy libraries.
    for done, file in enumerate(files, start=1):
        monitor.check()
        yield file
        if done % _FILES_PER_REPORT == 0 or done == len(files):
            monitor.report(Progress(task, done, len(files)))


def _image_names(root: Path, files: Sequence[Path]) -> dict[Path, str]:
    """Stems. Where those clash, paths within the dataset, and where even those do, with their suffix."""
    names = {file: file.stem for file in files}
    for keep_suffix in (False, True):
        counts = Counter(names.values())
        for file in files:
            if counts[names[file]] > 1:
                inside = file.relative_to(root)
                names[file] = (inside if keep_suffix else inside.with_suffix("")).as_posix()
    return names


def _annotated(
    image: ImageRecord, header: ImageHeader, annotation: Annotation, xml: Path, problems: list[Problem]
) -> ImageRecord:
    size_decides = header.stored_size != header.upright_size and annotation.size in (
        header.stored_size,
        header.upright_size,
    )
    upright = not size_decides or annotation.size == header.upright_size
    width, height = header.upright_size if upright else header.stored_size

    remarks = [f"{fault}. The image is not used for negatives or testing" for fault in annotation.faults]
    if header.orientation != 1 and not size_decides and annotation.objects:
        remarks.append(
            "<size> does not tell whether the boxes were drawn before or after the image's EXIF rotation. "
            "They are taken to be on the upright picture"
        )
    if annotation.size and annotation.size != (width, height):
        remarks.append("<size> says {}×{}, but the image is {}×{}".format(*annotation.size, width, height))
    remarks += [
        f"{box} reaches past the image, and is clipped" for box in annotation.overshoots(width, height)
    ]
    problems += [Problem(xml, f"In {xml.name}, {remark}.") for remark in remarks]

    labels = tuple(item.label(width, height) for item in annotation.objects)
    return replace(
        image, width=width, height=height, labels=labels, labelled=annotation.complete, upright=upright
    )


def _unlabelled_problems(images: Sequence[ImageRecord]) -> Iterator[Problem]:
    by_folder = defaultdict(list)
    for image in images:
        if image.annotation is None:
            by_folder[image.path.parent].append(image.path.name)
    for folder, names in by_folder.items():
        yield Problem(
            folder,
            f"Images in {folder.name} have no XML file, and are never used as negatives: {some(names)}.",
        )


def _with_one_spelling(
    images: Sequence[ImageRecord], annotations: dict[Path, Annotation | None], problems: list[Problem]
) -> list[ImageRecord]:
    written = [
        (item.name, image.annotation)
        for image in images
        if image.annotation and (annotation := annotations[image.annotation])
        for item in annotation.objects
    ]
    first_file = dict(reversed(written))
    chosen = {}
    for key, (commonest, *others) in spellings_by_class(name for name, _ in written).items():
        chosen[key] = " ".join(commonest.split())
        for other in others:
            message = (
                f"The class {other!r}, first seen in {first_file[other].name}, is read as {chosen[key]!r}."
            )
            problems.append(Problem(first_file[other], message))
    return [
        replace(
            image,
            labels=mark_usable(
                replace(label, class_name=chosen[class_key(label.class_name)]) for label in image.labels
            ),
        )
        for image in images
    ]
