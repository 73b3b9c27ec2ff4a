"""TensorFlow CSV: a header, and a row for each box, with edges counted from 0."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

from hdpm_core.base.errors import HdpmError
from hdpm_core.data.folders import Listing
from hdpm_core.data.formats.annotations import Annotation, Findings, Reader, WrittenBox, read_objects
from hdpm_core.data.formats.collection import Collection, Entry, read_collections
from hdpm_core.data.formats.text import MAX_COLLECTION_BYTES, TextFile, peek
from hdpm_core.data.formats.values import bounds, is_confidence, number, says_yes, stated_size

Row = dict[str, str]  # by the keys of _HEADINGS, and "line"

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_REQUIRED = ("filename", "class", *_CORNERS)
_HEADINGS = {  # in lower case and without punctuation, the likeliest first
    "filename": ("filename", "imagename", "imagepath", "image", "file", "filepath", "path", "imageid"),
    "class": ("class", "classname", "label", "labelname", "category", "name", "classid"),
    **{corner: (corner,) for corner in _CORNERS},
    "width": ("width", "imagewidth"),
    "height": ("height", "imageheight"),
    "difficult": ("difficult",),
    "score": ("score", "confidence"),
    "split": ("split", "subset", "set"),
}
_THOUSANDS = re.compile(r"([1-9]\d?)[.,'\s](\d{3})")
_TITLE_LINES = 10  # that may stand above the header


class TensorFlowCsv(Reader):
    name, title = "tensorflow", "TensorFlow CSV"
    file_per_image = False

    def read(self, listing: Listing) -> Findings:
        return read_collections(listing, listing.files(".csv", ".tsv"), _read_file)[0]


def _read_file(file: Path) -> Collection | None:
    # Other tables may be huge, or in any encoding, and are no concern of ours.
    if not (header := _find_header(peek(file))):
        return None
    by_image = defaultdict(list)
    for row in _rows(TextFile.read(file, MAX_COLLECTION_BYTES), *header):
        by_image[row["filename"]].append(row)
    nameless = by_image.pop("", [])
    entries = [
        Entry(_annotation(file, name, rows), rows[0].get("split", "")) for name, rows in by_image.items()
    ]
    if all(max(item.box) <= 1 for entry in entries for item in entry.annotation.objects):
        entries = [Entry(replace(each, in_shares=True), subset) for each, subset in entries]
    lines = [row["line"] for row in nameless if any(row[corner] for corner in _CORNERS)]
    remark = f"rows with no file name, which are left out: {len(lines):,}, from line {''.join(lines[:1])}"
    return Collection(file, entries, remarks=[remark] if lines else [])


def _find_header(start: str) -> tuple[int, str, dict[str, int]] | None:
    """Its line from 0, the delimiter, and the place of each column."""
    for index, line in enumerate(islice(io.StringIO(start, newline=None), _TITLE_LINES)):
        for delimiter in ",;\t|":
            cells = [re.sub(r"[\W_]", "", cell).lower() for cell in line.split(delimiter)]
            columns = {
                key: places[0]
                for key, headings in _HEADINGS.items()
                if (places := [cells.index(heading) for heading in headings if heading in cells])
            }
            if columns.keys() >= set(_REQUIRED):
                return index, delimiter, columns
    return None


def _rows(source: TextFile, header: int, delimiter: str, columns: dict[str, int]) -> Iterator[Row]:
    lines = islice(io.StringIO(source.text, newline=None), header, None)
    table = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        headings = next(table)
        for cells in table:
            if cells == headings:  # files joined end to end
                continue
            row = {key: cells[at].strip() if at < len(cells) else "" for key, at in columns.items()}
            # A size is whole, so "1.920" shows that a spreadsheet has grouped the digits.
            if any(_THOUSANDS.fullmatch(row.get(side, "")) for side in ("width", "height")):
                for key in row.keys() & {"width", "height", *_CORNERS}:
                    row[key] = "".join(m.groups()) if (m := _THOUSANDS.fullmatch(row[key])) else row[key]
            if any(cells[len(headings) :]):
                row["overlong"] = "yes"
            yield row | {"line": str(header + table.line_num)}
    except csv.Error as error:
        raise HdpmError(f"Cannot read {source.path}: it is not valid CSV ({error}).") from error


def _annotation(file: Path, name: str, rows: list[Row]) -> Annotation:
    boxed = [row for row in rows if any(row[key] for key in _REQUIRED[1:])]  # a name alone is a negative
    objects, faults = read_objects(file, boxed, _read_box, "row")
    sizes = {stated_size(row.get("width"), row.get("height")) for row in rows}
    size = sizes.pop() if len(sizes) == 1 else None
    if any((round(item.box.width), round(item.box.height)) == size for item in objects):
        size = None  # some tables give the box's size under these headings
    scored = any(is_confidence(row.get("score")) for row in boxed)
    return Annotation(file, objects, size, faults, filename=name, scored=scored)


def _read_box(position: int, row: Row) -> WrittenBox:
    try:
        if "overlong" in row:
            raise ValueError("has more cells than the header")
        if not row["class"]:
            raise ValueError("has no class")
        for low, high in (("xmin", "xmax"), ("ymin", "ymax")):
            if number(row[high]) < number(row[low]) and _THOUSANDS.fullmatch(row[high]):
                raise ValueError(f"has {row[high]!r}, which could be thousands. Save it without separators")
        box = bounds([number(row[corner]) for corner in _CORNERS])
    except ValueError as fault:
        raise ValueError(f"(line {row['line']}) {fault}") from None
    return WrittenBox(position, row["class"], box, says_yes(row.get("difficult")))
