"""Reading one VOC XML file."""

import json
import math
import re
from pathlib import Path

from lxml import etree

from hdpm_core.base.errors import HdpmError
from hdpm_core.data.boxes import Box
from hdpm_core.data.formats.annotations import Annotation, WrittenBox, require_few_boxes
from hdpm_core.data.formats.values import around, is_confidence, number, rotated, says_yes, stated_size

CORNERS = ("xmin", "ymin", "xmax", "ymax")
TURNED_FIELDS = ("cx", "cy", "w", "h", "angle")  # of roLabelImg's <robndbox>; the angle is in radians

# One for all files, since making one costs as much as a file. lxml locks it while it is in use.
_PARSER = etree.XMLParser(resolve_entities=False, no_network=True, remove_comments=True, remove_pis=True)
_IN_A_NAMESPACE = etree.XPath("//*[namespace-uri()]")
# Boxes in a layout that we do not know, which must not make the image pass for a negative.
_STRAY_BOXES = etree.XPath("*[not(self::object)]/descendant-or-self::*[self::bndbox or self::robndbox]")
_READ_TAGS = {"name", "bndbox", "difficult"}
_SAYS_NOTHING = {"", "0", "unspecified", "false"}
_ROTATION = etree.XPath("string(attributes/attribute[name='rotation']/value)")  # CVAT's
_DECLARED_ENCODING = re.compile(rb"""<\?xml[^>]*?encoding\s*=\s*["']([\w.-]+)""")


def parse_xml(data: bytes, path: Path) -> etree._Element:
    try:
        root = etree.fromstring(data.lstrip(), _PARSER)
    except etree.XMLSyntaxError as error:
        if error.code == etree.ErrorTypes.ERR_UNSUPPORTED_ENCODING or not _decodes(data.lstrip()):
            cause = "it is not in UTF-8, nor in an encoding that it declares. Save it as UTF-8"
        else:
            cause = f"it is not well-formed XML ({' '.join(error.msg.split())})"
        raise HdpmError(f"Cannot read {path}: {cause}.") from error
    for element in _IN_A_NAMESPACE(root):
        element.tag = element.tag.rpartition("}")[2]
    return root


def _decodes(document: bytes) -> bool:
    """libxml2 cannot tell us: the error that it gives for a wrong encoding depends on its version."""
    declared = _DECLARED_ENCODING.match(document)
    try:
        # Without a declaration, XML has JSON's rule: UTF-8, unless the first bytes say UTF-16 or UTF-32.
        document.decode(declared[1].decode() if declared else json.detect_encoding(document))
    except (UnicodeError, LookupError):
        return False
    return True


def parse_annotation(data: bytes, path: Path) -> Annotation | None:
    """What the file says, or None for another program's XML."""
    root = parse_xml(data, path)
    if root.tag.lower() != "annotation":
        return None

    objects, faults = [], []
    extras: set[str] = set()
    elements = list(root.iterchildren("object"))
    require_few_boxes(len(elements), path)
    for position, element in enumerate(elements):
        try:
            objects.append(_read_object(position, element, extras))
        except ValueError as fault:
            faults.append(f"object {position + 1} (line {element.sourceline}) {fault}")
    if stray := _STRAY_BOXES(root):
        faults.append(f"the box on line {stray[0].sourceline} is not in an <object> directly under the root")
    fields = _children(root)
    size = _children(fields.get("size"))
    scores = (element.findtext(tag) for tag in extras & {"score", "confidence"} for element in elements)
    return Annotation(
        path,
        filename=_text(fields.get("filename")).strip(),
        size=stated_size(_text(size.get("width")), _text(size.get("height"))),
        objects=tuple(objects),
        faults=tuple(faults),
        extras=frozenset(extras),
        scored=any(map(is_confidence, scores)),
    )


def written_corners(data: bytes, path: Path) -> list[list[float]]:
    """For each <object>, the corners as they stand in the file, in the order of CORNERS."""
    edges = [
        _children(_children(item).get("bndbox")) for item in parse_xml(data, path).iterchildren("object")
    ]
    return [[_number(fields.get(tag)) for tag in CORNERS] for fields in edges]


def _read_object(position: int, element: etree._Element, extras: set[str]) -> WrittenBox:
    fields = _children(element)
    name = _text(fields.get("name"))
    if not name.strip():
        raise ValueError("has no readable <name>")
    if (kind := "bndbox" if "bndbox" in fields else "robndbox") not in fields:
        raise ValueError("has no <bndbox>")
    if len(fields) < len(element) and len(element.findall(kind)) > 1:
        raise ValueError(f"has more than one <{kind}>")
    edges, tags = _children(fields[kind]), CORNERS if kind == "bndbox" else TURNED_FIELDS
    values = [_number(edges.get(tag)) for tag in tags]
    if not all(map(math.isfinite, values)):
        tag = tags[list(map(math.isfinite, values)).index(False)]
        raise ValueError(f"has {_text(edges.get(tag))[:20]!r} where <{tag}> needs a number")
    for tag in fields.keys() - _READ_TAGS - extras:
        if isinstance(tag, str) and (
            len(fields[tag]) or _text(fields[tag]).strip().lower() not in _SAYS_NOTHING
        ):
            extras.add(tag)
    if kind == "robndbox":
        box = rotated(around(*values[:4]), math.degrees(values[4]))
    else:
        xmin, ymin, xmax, ymax = values
        box = Box.from_voc(min(xmin, xmax), min(ymin, ymax), max(xmin, xmax), max(ymin, ymax))
        box = rotated(box, _ROTATION(element)) if "attributes" in fields else box
    return WrittenBox(position, name, box, says_yes(_text(fields.get("difficult"))))


def _children(element: etree._Element | None) -> dict[str, etree._Element]:
    """The first child with each tag."""
    if element is None:
        return {}
    return {child.tag: child for child in reversed(element)}


def _text(element: etree._Element | None) -> str:
    """Empty for an element that holds more than text, such as an entity, which is never resolved."""
    return "" if element is None or len(element) else element.text or ""


def _number(element: etree._Element | None) -> float:
    return number(_text(element))
