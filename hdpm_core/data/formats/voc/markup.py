"""Changing an XML file in place. A parser that writes the tree again would restyle all of it."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple
from xml.parsers import expat

_START_TAG = re.compile(rb"""<(?:[^>"']|"[^"]*"|'[^']*')*>""")
_SPACE = b" \t\r\n"


class Splice(NamedTuple):
    start: int
    end: int
    text: bytes


@dataclass
class Element:
    """Where an element lies in a UTF-8 document, in bytes."""

    document: bytes = field(repr=False)
    tag: str
    start: int
    content_start: int
    content_end: int = 0
    end: int = 0
    children: list["Element"] = field(default_factory=list)

    @property
    def source(self) -> bytes:
        return self.document[self.start : self.end]

    @property
    def content(self) -> bytes:
        return self.document[self.content_start : self.content_end]

    @property
    def lead(self) -> bytes:
        """The line break and indentation before the element."""
        return self.document[self._before_space(self.start) : self.start]

    @property
    def append_at(self) -> int:
        """Where a last child goes. The element must have a closing tag."""
        return self._before_space(self.content_end)

    @property
    def self_closing(self) -> bool:
        return self.content_start == self.end

    def find_all(self, tag: str) -> list["Element"]:
        return [child for child in self.children if child.tag.rpartition(":")[2] == tag]

    def with_content(self, text: bytes) -> Splice:
        if self.self_closing:
            return Splice(self.end - len(b"/>"), self.end, b">%b</%b>" % (text, self.tag.encode()))
        return Splice(self.content_start, self.content_end, text)

    def removed(self) -> Splice:
        return Splice(self.start - len(self.lead), self.end, b"")

    def _before_space(self, offset: int) -> int:
        while offset and self.document[offset - 1] in _SPACE:
            offset -= 1
        return offset


def locate(document: bytes) -> Element:
    """The root of a well-formed UTF-8 document, whatever encoding it declares."""
    skipped = len(document) - len(document.lstrip())
    parser = expat.ParserCreate("utf-8")
    open_elements = [Element(document, "", 0, 0)]

    def opened(tag: str, _attributes: object) -> None:
        start = skipped + parser.CurrentByteIndex
        start_tag = _START_TAG.match(document, start)
        assert start_tag is not None
        element = Element(document, tag, start, start_tag.end())
        open_elements[-1].children.append(element)
        open_elements.append(element)

    def closed(_tag: str) -> None:
        element = open_elements.pop()
        if document.endswith(b"/>", 0, element.content_start):
            element.content_end = element.end = element.content_start
        else:
            element.content_end = skipped + parser.CurrentByteIndex
            element.end = document.index(b">", element.content_end) + 1

    parser.StartElementHandler, parser.EndElementHandler = opened, closed
    parser.DefaultHandler = lambda _text: None  # having one keeps entities unresolved
    parser.Parse(document[skipped:], True)
    return open_elements[0].children[0]
