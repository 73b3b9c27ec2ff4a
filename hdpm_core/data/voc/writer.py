"""Putting labels into a VOC XML file while every other byte stays as it was."""

import codecs
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from xml.parsers.expat import ExpatError
from xml.sax.saxutils import escape

from hdpm_core.base.errors import HdpmError
from hdpm_core.data.classes import class_key
from hdpm_core.data.dataset import ImageRecord, Label
from hdpm_core.data.labels import content
from hdpm_core.data.voc.annotation import CORNERS, PARTIAL_TAG, Annotation, VocObject, parse_annotation
from hdpm_core.data.voc.markup import Element, Splice, locate, spliced

# Codecs that keep a byte-order mark as a character, so that it is written back as it was.
_MARKED_CODECS = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}

_NEW_FILE = f"""\
<annotation>
\t<filename>{{filename}}</filename>
\t<size>
\t\t<width>{{width}}</width>
\t\t<height>{{height}}</height>
\t\t<depth>3</depth>
\t</size>
\t<{PARTIAL_TAG}>1</{PARTIAL_TAG}>
</annotation>
"""
_NEW_OBJECT = b"""\
<object>
\t<name>?</name>
\t<pose>Unspecified</pose>
\t<truncated>0</truncated>
\t<difficult>0</difficult>
\t<bndbox>
\t\t<xmin>1</xmin>
\t\t<ymin>1</ymin>
\t\t<xmax>1</xmax>
\t\t<ymax>1</ymax>
\t</bndbox>
</object>"""


@dataclass(frozen=True)
class Rewritten:
    data: bytes
    labels: tuple[Label, ...]  # in the order of the file
    removed: dict[
        str, bytes
    ]  # the <object> of each deleted label by key, so that undo can bring it back whole


def blank_annotation(image: ImageRecord) -> bytes:
    """A first file for an unlabelled image, marked since nobody has said that every object is boxed."""
    text = _NEW_FILE.format(filename=escape(image.path.name), width=image.width, height=image.height)
    return text.encode(errors="replace")


def read_for_saving(data: bytes, path: Path) -> Annotation:
    annotation = parse_annotation(data, path)
    if annotation is None:
        raise HdpmError(f"{path} is not a VOC annotation, so it is left as it is.")
    return annotation


def rewrite(
    data: bytes, path: Path, image: ImageRecord, keys: Sequence[str], removed: Mapping[str, bytes]
) -> Rewritten:
    """The file `data` with the labels of `image`. `keys` names the objects that it has now, in order."""
    annotation = read_for_saving(data, path)
    codec = _MARKED_CODECS.get(data[:2], annotation.encoding)
    positions = {key: item.position for key, item in zip(keys, annotation.objects, strict=True)}

    def encoded(document: bytes) -> bytes:
        return document.decode().encode(codec, "xmlcharrefreplace")

    try:
        document = data.decode(codec).encode()
        document, labels, taken_out = _add_and_remove(document, positions, image.labels, removed)
        items = read_for_saving(encoded(document), path).objects
        elements = locate(document).find_all("object")
        splices = [
            splice
            for item, label in zip(items, labels, strict=True)
            for splice in _set_values(elements[item.position], item, label, image)
        ]
        result = encoded(spliced(document, splices))
    except (LookupError, ValueError, ExpatError) as error:
        raise HdpmError(f"Cannot change {path} safely ({error}). Save it as UTF-8 first.") from error

    written = [item.label(image.width, image.height) for item in read_for_saving(result, path).objects]
    if list(map(content, written)) != list(map(content, labels)):
        raise HdpmError(f"Cannot change {path} safely: it would not read back as edited.")
    return Rewritten(result, labels, taken_out)


def _add_and_remove(
    document: bytes, positions: Mapping[str, int], labels: Sequence[Label], removed: Mapping[str, bytes]
) -> tuple[bytes, tuple[Label, ...], dict[str, bytes]]:
    """The document with one <object> for each label, the labels in its order, and the objects taken out."""
    root = locate(document)
    if root.self_closing:
        document = spliced(document, [root.with_content(b"\n")])
        root = locate(document)
    objects = root.find_all("object")
    elements = {key: objects[position] for key, position in positions.items()}
    deleted = elements.keys() - {label.key for label in labels}
    splices = [elements[key].removed() for key in deleted]

    lead = (objects or root.children)[-1].lead if root.children else b"\n\t"
    first = next((elements[label.key] for label in labels if label.key in elements), None)
    offset = first.start - len(first.lead) if first else root.append_at
    places = {}
    for label in labels:
        if element := elements.get(label.key):
            offset = element.end
            places[label.key] = (element.start, 1)
        else:
            splices.append(Splice(offset, offset, lead + removed.get(label.key, _new_object(lead))))
            places[label.key] = (offset, 0)
    in_order = tuple(sorted(labels, key=lambda label: places[label.key]))
    return spliced(document, splices), in_order, {key: elements[key].source for key in deleted}


def _new_object(lead: bytes) -> bytes:
    """A blank object, indented like its neighbours."""
    line_break = b"\r\n" if b"\r" in lead else b"\n" if b"\n" in lead else b""
    indent = lead.rpartition(b"\n")[2]
    return _NEW_OBJECT.replace(b"\t", indent).replace(b"\n", line_break + indent)


def _set_values(element: Element, item: VocObject, label: Label, image: ImageRecord) -> Iterator[Splice]:
    """Changes for only those values that now read differently from `label`."""
    old = item.label(image.width, image.height)
    name = element.find_all("name")[0]
    if class_key(old.class_name) != class_key(label.class_name):
        yield name.with_content(escape(label.class_name).encode())
    if old.difficult != label.difficult:
        if flags := element.find_all("difficult"):
            yield flags[0].with_content(b"%d" % label.difficult)
        else:
            yield Splice(name.end, name.end, name.lead + b"<difficult>1</difficult>")

    box, wanted = element.find_all("bndbox")[0], label.box.to_voc()
    for index, tag in enumerate(CORNERS):
        low, high = index % 2, index % 2 + 2
        axis_moved = (old.box[low], old.box[high]) != (label.box[low], label.box[high])
        swapped = item.corners[low] > item.corners[high]
        if old.box[index] != label.box[index] or (axis_moved and swapped):
            yield box.find_all(tag)[0].with_content(f"{wanted[index]:.15g}".encode())
