"""Putting labels into a VOC XML file while every other byte stays as it was."""

import codecs
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from xml.parsers.expat import ExpatError
from xml.sax.saxutils import escape

from hdpm_core.base.errors import HdpmError
from hdpm_core.data.classes import NOT_TEXT
from hdpm_core.data.dataset import ImageRecord, Label
from hdpm_core.data.formats.annotations import Annotation, ImageDraft
from hdpm_core.data.formats.text import MAX_FILE_BYTES, decimal, read_bytes, spliced
from hdpm_core.data.formats.values import rotation
from hdpm_core.data.formats.voc.annotation import (
    CORNERS,
    TURNED_FIELDS,
    parse_annotation,
    parse_xml,
    written_corners,
)
from hdpm_core.data.formats.voc.markup import Element, Splice, locate
from hdpm_core.data.labels import content

# Codecs that keep a byte-order mark as a character, so that it is written back as it was.
_MARKED_CODECS = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}

_LEAD = b"\n\t"
_NEW_FILE = """\
<annotation>
\t<filename>{filename}</filename>
\t<size>
\t\t<width>{width}</width>
\t\t<height>{height}</height>
\t\t<depth>3</depth>
\t</size>
{objects}</annotation>
"""
_NEW_OBJECT = """\
<object>
\t<name>{}</name>
\t<pose>Unspecified</pose>
\t<truncated>0</truncated>
\t<difficult>{:d}</difficult>
\t<bndbox>
\t\t<xmin>{}</xmin>
\t\t<ymin>{}</ymin>
\t\t<xmax>{}</xmax>
\t\t<ymax>{}</ymax>
\t</bndbox>
</object>"""


class VocDraft(ImageDraft):
    def __init__(self, file: Path) -> None:
        self._file = file
        self._data = read_bytes(file, MAX_FILE_BYTES) if os.path.lexists(file) else None
        super().__init__(None if self._data is None else _read_for_saving(self._data, file))

    def put(self, image: ImageRecord, keys: Sequence[str], removed: dict[str, str]) -> tuple[Label, ...]:
        if self._data is None:
            self._contents[self._file] = new_annotation(image)
            return image.labels
        self._contents[self._file], labels = _rewrite(self._data, self._file, image, keys, removed)
        return labels


def new_annotation(image: ImageRecord) -> bytes:
    objects = "".join(f"\t{_new_object(label, _LEAD).decode()}\n" for label in image.labels)
    filename = escape(NOT_TEXT.sub("_", image.path.name))
    return _NEW_FILE.format(
        filename=filename, width=image.width, height=image.height, objects=objects
    ).encode()


def _read_for_saving(data: bytes, path: Path) -> Annotation:
    annotation = parse_annotation(data, path)
    if annotation is None:
        raise HdpmError(f"{path} is not a VOC annotation, so it is left as it is.")
    return annotation


def _rewrite(
    data: bytes, path: Path, image: ImageRecord, keys: Sequence[str], removed: dict[str, str]
) -> tuple[bytes, tuple[Label, ...]]:
    codec = _MARKED_CODECS.get(data[:2]) or parse_xml(data, path).getroottree().docinfo.encoding
    positions = {
        key: item.position for key, item in zip(keys, _read_for_saving(data, path).objects, strict=True)
    }

    def encoded(document: bytes) -> bytes:
        return document.decode().encode(codec, "xmlcharrefreplace")

    def labels_of(data: bytes) -> tuple[Label, ...]:
        return _read_for_saving(data, path).labels(image.width, image.height)

    try:
        document, labels = _add_and_remove(data.decode(codec).encode(), positions, image.labels, removed)
        elements, corners = locate(document).find_all("object"), written_corners(encoded(document), path)
        splices = [
            splice
            for old, label in zip(labels_of(encoded(document)), labels, strict=True)
            for splice in _set_values(elements[int(old.key)], corners[int(old.key)], old, label)
        ]
        result = encoded(spliced(document, splices))
    except (LookupError, ValueError, ExpatError) as error:
        raise HdpmError(f"Cannot change {path} safely ({error}). Save it as UTF-8 first.") from error
    if list(map(content, labels_of(result))) != list(map(content, labels)):
        raise HdpmError(f"Cannot change {path} safely: it would not read back as edited.")
    return result, labels


def _add_and_remove(
    document: bytes, positions: Mapping[str, int], labels: Sequence[Label], removed: dict[str, str]
) -> tuple[bytes, tuple[Label, ...]]:
    """The document with one <object> for each label, and the labels in its order."""
    root = locate(document)
    if root.self_closing:
        document = spliced(document, [root.with_content(b"\n")])
        root = locate(document)
    objects = root.find_all("object")
    elements = {key: objects[position] for key, position in positions.items()}
    deleted = elements.keys() - {label.key for label in labels}
    splices = [elements[key].removed() for key in deleted]

    lead = (objects or root.children)[-1].lead if root.children else _LEAD
    first = next((elements[label.key] for label in labels if label.key in elements), None)
    offset = first.start - len(first.lead) if first else root.append_at
    places = {}
    for label in labels:
        if element := elements.get(label.key):
            offset = element.end
            places[label.key] = (element.start, 1)
        else:
            source = removed[label.key].encode() if label.key in removed else _new_object(label, lead)
            splices.append(Splice(offset, offset, lead + source))
            places[label.key] = (offset, 0)
    in_order = tuple(sorted(labels, key=lambda label: places[label.key]))
    removed.update({key: elements[key].source.decode() for key in deleted})
    return spliced(document, splices), in_order


def _new_object(label: Label, lead: bytes) -> bytes:
    """Indented like its neighbours."""
    if NOT_TEXT.search(label.class_name):
        raise HdpmError(f"XML cannot hold the class name {label.class_name!r}. Rename that class first.")
    text = _NEW_OBJECT.format(escape(label.class_name), label.difficult, *map(decimal, label.box.to_voc()))
    line_break = b"\r\n" if b"\r" in lead else b"\n" if b"\n" in lead else b""
    indent = lead.rpartition(b"\n")[2]
    return text.encode().replace(b"\t", indent).replace(b"\n", line_break + indent)


def _set_values(element: Element, corners: Sequence[float], old: Label, label: Label) -> Iterator[Splice]:
    """Changes for only those values that now read differently from `label`."""
    name = element.find_all("name")[0]
    if old.class_name != label.class_name:
        yield name.with_content(escape(label.class_name).encode())
    if old.difficult != label.difficult:
        if flags := element.find_all("difficult"):
            yield flags[0].with_content(b"%d" % label.difficult)
        else:
            yield Splice(name.end, name.end, name.lead + b"<difficult>1</difficult>")

    if not element.find_all("bndbox"):
        if old.box != label.box:  # what is moved is its upright bounds
            x0, y0, x1, y1 = label.box
            for tag, value in zip(
                TURNED_FIELDS, ((x0 + x1) / 2, (y0 + y1) / 2, x1 - x0, y1 - y0, 0), strict=True
            ):
                yield element.find_all("robndbox")[0].find_all(tag)[0].with_content(decimal(value).encode())
        return
    box, wanted = element.find_all("bndbox")[0], label.box.to_voc()
    turns = list(_rotations(element)) if old.box != label.box else []
    yield from (value.with_content(b"0.0") for value in turns)  # what is moved is its upright bounds
    for index, tag in enumerate(CORNERS):
        low, high = index % 2, index % 2 + 2
        axis_moved = (old.box[low], old.box[high]) != (label.box[low], label.box[high])
        swapped = corners[low] > corners[high]
        if turns or old.box[index] != label.box[index] or (axis_moved and swapped):
            yield box.find_all(tag)[0].with_content(decimal(wanted[index]).encode())


def _rotations(element: Element) -> Iterator[Element]:
    """The <value> of CVAT's rotation, if the box is turned."""
    for attribute in (
        attribute for group in element.find_all("attributes") for attribute in group.find_all("attribute")
    ):
        if any(name.content == b"rotation" for name in attribute.find_all("name")):
            yield from (value for value in attribute.find_all("value") if rotation(value.content.decode()))
