"""CVAT XML, for images and for video."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from lxml import etree

from hdpm_core.data.boxes import Box
from hdpm_core.data.folders import Listing
from hdpm_core.data.formats.annotations import (
    ONLY_POINTS,
    Annotation,
    WrittenBox,
    read_objects,
)
from hdpm_core.data.formats.collection import Collection, CollectionReader, Entry
from hdpm_core.data.formats.text import MAX_COLLECTION_BYTES, read_bytes
from hdpm_core.data.formats.values import around, bounds, number, rotated, rotation, says_yes, stated_size
from hdpm_core.data.formats.voc.annotation import parse_xml

_NO_AREA = {"points", "polyline", "skeleton"}
_PIECES = {"polygon", "mask"}  # which, in one group, make one object
_CUBOID = [f"{axis}{corner}{face}" for face in "12" for corner in ("tl", "bl", "tr", "br") for axis in "xy"]


class Cvat(CollectionReader):
    name, title, suffixes = "cvat", "CVAT", (".xml",)

    def read_file(self, file: Path, listing: Listing) -> Collection | None:
        root = parse_xml(read_bytes(file, MAX_COLLECTION_BYTES), file)
        if root.tag != "annotations":
            return None
        entries = [
            Entry(
                _annotation(
                    file, image.get("name"), image, stated_size(image.get("width"), image.get("height"))
                ),
                image.get("subset", ""),
            )
            for image in root.iterfind("image[@name]")
        ]
        entries += _frames(file, root, listing)
        classes = [name.text for name in root.iterfind("meta//labels/label/name") if name.text]
        return Collection(file, entries, classes) if entries else None


def _frames(file: Path, root: etree._Element, listing: Listing) -> Iterator[Entry]:
    """A video's tracks, by frame. CVAT writes the interpolated boxes too."""
    frames, tasks = defaultdict(list), _task_folders(root, listing)
    for track in root.iterchildren("track"):
        for shape in track.iterfind("*[@frame]"):
            shape.set("label", track.get("label", ""))
            folder, offset = tasks.get(track.get("task_id"), ("", 0))
            frame = number(shape.get("frame")) - offset
            frames[track.get("subset", ""), f"{folder}frame_{frame:06.0f}"].append(shape)
    sizes = {
        stated_size(e.findtext("width"), e.findtext("height")) for e in root.iterfind("meta//original_size")
    }
    size = sizes.pop() if len(sizes) == 1 else None
    for (subset, name), shapes in frames.items():
        yield Entry(_annotation(file, name, shapes, size), subset)


def _task_folders(root: etree._Element, listing: Listing) -> dict[str | None, tuple[str, float]]:
    """A project counts frames across its tasks. The folder and offset of each that counts anew."""
    folders = {image.parent.name for image in listing.images_named("frame_000000")}
    tasks, offset = {}, 0.0
    for task in root.iterfind("meta/project/tasks/task"):
        if (name := task.findtext("name")) in folders:
            tasks[task.findtext("id")] = f"{name}/", offset
        offset += number(task.findtext("size"))
    return tasks


def _annotation(
    file: Path, name: str, shapes: Sequence[etree._Element], size: tuple[int, int] | None
) -> Annotation:
    shapes = [e for e in shapes if isinstance(e.tag, str) and not says_yes(e.get("outside"))]
    groups = defaultdict(list)
    for index, shape in enumerate(shapes):
        if shape.tag not in (*_NO_AREA, "tag"):
            grouped = shape.tag in _PIECES and shape.get("group_id", "0") != "0"
            groups[(shape.get("label"), shape.get("group_id")) if grouped else index].append(shape)
    objects, faults = read_objects(file, list(groups.values()), _read_object, "shape")
    extras = {shape.tag for shape in shapes} - {"box"}
    if not groups and extras & _NO_AREA:
        faults = (ONLY_POINTS,)
    extras.update(a.get("name", "") for shape in shapes for a in shape.iterchildren("attribute"))
    extras.update(key for key in ("occluded", "rotation") for shape in shapes if rotation(shape.get(key)))
    return Annotation(file, objects, size, faults, extras=frozenset(extras - {"difficult"}), filename=name)


def _read_object(position: int, pieces: list[etree._Element]) -> WrittenBox:
    if not (name := pieces[0].get("label", "")).strip():
        raise ValueError("has no label")
    box = bounds([edge for piece in pieces for edge in _bounds(piece)])
    return WrittenBox(position, name, box, says_yes(pieces[0].findtext("attribute[@name='difficult']")))


def _bounds(shape: etree._Element) -> Box:
    def numbers(*keys: str) -> list[float]:
        return [number(shape.get(key)) for key in keys]

    match shape.tag:
        case "box":
            return rotated(bounds(numbers("xtl", "ytl", "xbr", "ybr")), shape.get("rotation"))
        case "ellipse":
            x, y, across, down = numbers("cx", "cy", "rx", "ry")
            return rotated(around(x, y, 2 * across, 2 * down), shape.get("rotation"), ellipse=True)
        case "polygon":
            return bounds([number(c) for c in shape.get("points", "").replace(";", ",").split(",")])
        case "mask":
            x, y, width, height = numbers("left", "top", "width", "height")
            return bounds((x, y, x + width, y + height))
        case "cuboid":
            return bounds(numbers(*_CUBOID))
    raise ValueError(f"is of the unknown kind <{shape.tag}>")
