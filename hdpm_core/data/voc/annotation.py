"""Reading one VOC XML file."""

import math
import re
from dataclasses import dataclass
from pathlib import Path

from lxml import etree

from hdpm_core.base.errors import HdpmError
from hdpm_core.data.boxes import Box
from hdpm_core.data.dataset import Label
from hdpm_core.data.labels import clipped, describe

MAX_XML_BYTES = 16 * 2**20
CORNERS = ("xmin", "ymin", "xmax", "ymax")
PARTIAL_TAG = "partly_labelled"  # ours: set in a file made for an image that may have unboxed objects

_EDGE_SLACK = 1  # pixels; tools that count from 0 overshoot by this much
_DECIMAL_COMMA = re.compile(r"(?<=\d),(?!\d{3}$)")  # "1,234" could be either number, and is refused
_ENCODING_ERRORS = (etree.ErrorTypes.ERR_INVALID_ENCODING, etree.ErrorTypes.ERR_UNSUPPORTED_ENCODING)


@dataclass(frozen=True)
class VocObject:
    position: int  # among the file's <object> elements
    name: str  # as written
    corners: tuple[float, ...]  # as written, in the order of CORNERS
    difficult: bool

    @property
    def box(self) -> Box:
        (xmin, xmax), (ymin, ymax) = sorted(self.corners[::2]), sorted(self.corners[1::2])
        return Box.from_voc(xmin, ymin, xmax, ymax)

    def label(self, width: int, height: int) -> Label:
        name = " ".join(self.name.split())
        return Label(str(self.position), name, clipped(self.box, width, height), self.difficult)


@dataclass(frozen=True)
class Annotation:
    filename: str
    size: tuple[int, int] | None  # width, height
    objects: tuple[VocObject, ...]
    faults: tuple[str, ...]  # one for each object that could not be read
    partial: bool
    encoding: str

    @property
    def complete(self) -> bool:
        """Whether every object in the image can be taken to have a box."""
        return not self.partial and not self.faults

    def overshoots(self, width: int, height: int) -> list[str]:
        """Descriptions of the boxes that reach well past the image."""
        return [
            describe(Label("", item.name, item.box))
            for item in self.objects
            if max(-item.box.x0, -item.box.y0, item.box.x1 - width, item.box.y1 - height) > _EDGE_SLACK
        ]


def read_xml(path: Path) -> bytes:
    try:
        if not path.is_file():
            raise HdpmError(f"Cannot read {path}: there is no such file.")
        if path.stat().st_size > MAX_XML_BYTES:
            raise HdpmError(f"Cannot read {path}: it is larger than {MAX_XML_BYTES // 2**20} MiB.")
        return path.read_bytes()
    except OSError as error:
        raise HdpmError(f"Cannot read {path}: {error.strerror}.") from error


def parse_annotation(data: bytes, path: Path) -> Annotation | None:
    """What the file says, or None for another program's XML. `path` is for messages."""
    parser = etree.XMLParser(resolve_entities=False, no_network=True, remove_comments=True, remove_pis=True)
    try:
        root = etree.fromstring(data.lstrip(), parser)
    except etree.XMLSyntaxError as error:
        if error.code in _ENCODING_ERRORS:
            cause = "it is not in UTF-8, nor in an encoding that it declares. Save it as UTF-8"
        else:
            cause = f"it is not well-formed XML ({' '.join(error.msg.split())})"
        raise HdpmError(f"Cannot read {path}: {cause}.") from error
    if etree.QName(root).localname.lower() != "annotation":
        return None

    objects, faults = [], []
    for position, element in enumerate(root.iterchildren("{*}object")):
        try:
            objects.append(_read_object(position, element))
        except ValueError as fault:
            faults.append(f"object {position + 1} (line {element.sourceline}) {fault}")
    if stray := _stray_boxes(root):
        faults.append(f"the box on line {stray[0].sourceline} is not in an <object> directly under the root")
    fields = _children(root)
    return Annotation(
        filename=_text(fields.get("filename")).strip(),
        size=_read_size(_children(fields.get("size"))),
        objects=tuple(objects),
        faults=tuple(faults),
        partial=_says_yes(fields.get(PARTIAL_TAG)),
        encoding=root.getroottree().docinfo.encoding,
    )


def _read_object(position: int, element: etree._Element) -> VocObject:
    fields = _children(element)
    name = _text(fields.get("name"))
    if not name.strip():
        raise ValueError("has no readable <name>")
    if "bndbox" not in fields:
        raise ValueError("has no <bndbox>")
    if next(fields["bndbox"].itersiblings("{*}bndbox"), None) is not None:
        raise ValueError("has more than one <bndbox>")
    edges = _children(fields["bndbox"])
    corners = tuple(_number(edges.get(tag)) for tag in CORNERS)
    for tag, corner in zip(CORNERS, corners, strict=True):
        if not math.isfinite(corner):
            raise ValueError(f"has {_text(edges.get(tag))[:20]!r} where <{tag}> needs a number")
    return VocObject(position, name, corners, _says_yes(fields.get("difficult")))


def _stray_boxes(root: etree._Element) -> list[etree._Element]:
    """Boxes in a layout that we do not know, which must not make the image pass for a negative."""
    return [
        box
        for child in root.iterchildren("*")
        if child.tag.rpartition("}")[2] != "object"
        for box in child.iter("{*}bndbox")
    ]


def _read_size(fields: dict[str, etree._Element]) -> tuple[int, int] | None:
    width, height = _number(fields.get("width")), _number(fields.get("height"))
    return (round(width), round(height)) if 0 < width < math.inf and 0 < height < math.inf else None


def _children(element: etree._Element | None) -> dict[str, etree._Element]:
    """The first child with each tag."""
    if element is None:
        return {}
    return {child.tag.rpartition("}")[2]: child for child in element.iterchildren("*", reversed=True)}


def _text(element: etree._Element | None) -> str:
    """Empty for an element that holds more than text, such as an entity, which is never resolved."""
    return "" if element is None or len(element) else element.text or ""


def _number(element: etree._Element | None) -> float:
    text = _text(element).strip()
    try:
        return float(_DECIMAL_COMMA.sub(".", text) if "," in text else text)
    except ValueError:
        return math.nan


def _says_yes(element: etree._Element | None) -> bool:
    return _text(element).strip().lower() in ("1", "1.0", "true")
