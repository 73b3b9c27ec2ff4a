"""Keeps the report small enough to send."""

from xml.etree.ElementTree import Element, tostring

from hdpm_core.report.markup import remark

MOST_BYTES = 10_000_000
MOST_IN_A_ROW = 12
_USUAL_BYTES = 3_500, 12_000  # of a plain thumbnail and of a framed one
_FRAMED_ROWS = 3  # to a class
_DOCTYPE = "<!doctype html>\n"


def pictures_in_a_row(classes: int, nodes: int) -> int:
    """A guess at how many will fit, so that few are made only to be dropped."""
    plain, framed = _USUAL_BYTES
    return max(1, min(MOST_IN_A_ROW, MOST_BYTES // (plain * nodes + framed * _FRAMED_ROWS * classes)))


def encoded(page: Element) -> bytes:
    """The page within MOST_BYTES. Each row loses its last pictures first, and then the last classes go."""
    body = page.find("body")
    assert body is not None
    if len(whole := _encode(page)) <= MOST_BYTES:
        return whole
    body.insert(1, remark(f"Some pictures or classes are left out, to stay under {MOST_BYTES / 1e6:g} MB."))
    excess = len(_encode(page)) - MOST_BYTES
    rows = [div for div in page.iter("div") if div.get("class") in ("strip", "figures")]
    pictures = [(place, row, picture) for row in rows for place, picture in enumerate(row)]
    expendable = [(row, picture) for _, row, picture in sorted(pictures, key=lambda entry: entry[0])]
    sections = [(body, section) for section in body.findall("section[@id]")]
    for parent, part in reversed(sections + expendable):
        if excess <= 0:
            break
        excess -= len(_encode(part)) - len(_DOCTYPE)
        parent.remove(part)
    return _encode(page)


def _encode(element: Element) -> bytes:
    return (_DOCTYPE + tostring(element, "unicode", "html")).encode(errors="replace")
