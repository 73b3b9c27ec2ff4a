"""Tables with a row for each box, and edges counted from 0: with a header as in TensorFlow, or with none."""

import csv
import io
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

from hdpm_core.base.errors import HdpmError
from hdpm_core.data.folders import Listing
from hdpm_core.data.formats.annotations import Annotation, WrittenBox, read_objects
from hdpm_core.data.formats.collection import Collection, CollectionReader, Entry
from hdpm_core.data.formats.text import MAX_COLLECTION_BYTES, TextFile, peek
from hdpm_core.data.formats.values import bounds, is_confidence, number, says_yes, stated_size
from hdpm_core.data.images import IMAGE_SUFFIXES

Row = dict[str, str]  # by the keys of _HEADINGS, and "line"

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_REQUIRED = ("filename", "class", *_CORNERS)
_HEADINGS = {  # in lower case and without punctuation, the likeliest first
    "filename": ("filename", "imagename", "imagepath", "image", "file", "filepath", "path", "imageid"),
    "class": ("class", "classname", "label", "labelname", "category", "name", "classid"),
    **{corner: (corner, short) for corner, short in zip(_CORNERS, ("x1", "y1", "x2", "y2"), strict=True)},
    "width": ("width", "imagewidth"),
    "height": ("height", "imageheight"),
    "difficult": ("difficult",),
    "score": ("score", "confidence"),
    "split": ("split", "subset", "set"),
}
_LAYOUTS = (  # of a table with no header
    ("filename", *_CORNERS, "class"),  # keras-retinanet
    ("filename", "class", *_CORNERS),
    ("filename", *_CORNERS, "class", "width", "height"),  # SKU-110K
    ("filename", "width", "height", "class", *_CORNERS),  # TensorFlow
)
_DELIMITERS = ",;\t|"
_THOUSANDS = re.compile(r"([1-9]\d?)[.,'\s](\d{3})")
_TITLE_LINES = 10  # that may stand above the table


class TensorFlowCsv(CollectionReader):
    name, title, suffixes = "tensorflow", "TensorFlow CSV", (".csv", ".tsv")

    def read_file(self, file: Path, listing: Listing) -> Collection | None:
        # Other tables may be huge, or in any encoding, and are no concern of ours.
        if not (header := _find_header(peek(file))):
            return None
        start, delimiter, columns = header
        (_, headings), *lines = _lines(file, start, delimiter)
        # The header comes again where files were joined end to end.
        return _collection(
            file, (_row(*line, columns, len(headings)) for line in lines if line[1] != headings)
        )


class HeaderlessCsv(CollectionReader):
    name, title, suffixes = "csv", "headerless CSV", (".csv", ".tsv")

    def read_file(self, file: Path, listing: Listing) -> Collection | None:
        if not (found := _find_first_row(peek(file))):
            return None
        lines = _lines(file, *found)
        widths = Counter(
            max(at for at, cell in enumerate(cells, 1) if cell) for _, cells in lines if any(cells[1:])
        )
        width = max(widths, key=widths.__getitem__, default=0)
        readings = [
            [_row(*line, {key: at for at, key in enumerate(layout)}, width) for line in lines]
            for layout in _LAYOUTS
            if len(layout) == width
        ]
        readings = [rows for rows in readings if 2 * sum(map(_has_corners, rows)) > widths[width]]
        if not readings:
            return None
        fitting = [rows for rows in readings if not any(map(_is_inverted, rows))]
        if len(fitting) == 1:
            return _collection(file, fitting[0])
        if fitting:
            cause = "more than one column could be the class"
        else:
            line = next(filter(_is_inverted, readings[0]))["line"]
            cause = f"the numbers on line {line} are not xmin, ymin, xmax and ymax in that order"
        raise HdpmError(
            f"Cannot read {file}: it has no header, and {cause}. Give the corners, under a first "
            f"line that names the columns, such as {','.join(_LAYOUTS[0])}."
        )


def _collection(file: Path, rows: Iterable[Row]) -> Collection:
    by_image = defaultdict(list)
    for row in rows:
        by_image[row["filename"]].append(row)
    nameless = by_image.pop("", [])
    entries = [
        Entry(_annotation(file, name, rows), rows[0].get("split", "")) for name, rows in by_image.items()
    ]
    if all(max(item.box) <= 1 for entry in entries for item in entry.annotation.objects):
        entries = [Entry(replace(annotation, normalised=True), subset) for annotation, subset in entries]
    lines = [row["line"] for row in nameless if any(row[corner] for corner in _CORNERS)]
    remark = f"rows with no file name, which are left out: {len(lines):,}, from line {''.join(lines[:1])}"
    return Collection(file, entries, remarks=[remark] if lines else [])


def _find_header(start: str) -> tuple[int, str, dict[str, int]] | None:
    """Its line from 0, the delimiter, and the place of each column."""
    for index, line in enumerate(islice(io.StringIO(start, newline=None), _TITLE_LINES)):
        for delimiter in _DELIMITERS:
            cells = [re.sub(r"[\W_]", "", cell).lower() for cell in line.split(delimiter)]
            columns = {
                key: places[0]
                for key, headings in _HEADINGS.items()
                if (places := [cells.index(heading) for heading in headings if heading in cells])
            }
            if columns.keys() >= set(_REQUIRED):
                return index, delimiter, columns
    return None


def _find_first_row(start: str) -> tuple[int, str] | None:
    """The first line, from 0, that begins with an image's name, and its delimiter. None under a header."""
    lines = list(islice(io.StringIO(start, newline=None), _TITLE_LINES))
    for index, line in enumerate(lines):
        for delimiter in _DELIMITERS:
            first, *rest = line.split(delimiter)
            if len(rest) >= 5 and Path(first.strip('" ')).suffix.lower() in IMAGE_SUFFIXES:
                headed = any(sum(map(bool, above.strip().split(delimiter))) > 5 for above in lines[:index])
                return None if headed else (index, delimiter)
    return None


def _lines(file: Path, start: int, delimiter: str) -> list[tuple[int, list[str]]]:
    """Each line's number and cells, from the line `start` on."""
    text = io.StringIO(TextFile.read(file, MAX_COLLECTION_BYTES).text, newline=None)
    table = csv.reader(islice(text, start, None), delimiter=delimiter, skipinitialspace=True)
    try:
        return [(start + table.line_num, [cell.strip() for cell in cells]) for cells in table]
    except csv.Error as error:
        raise HdpmError(f"Cannot read {file}: it is not valid CSV ({error}).") from error


def _row(line: int, cells: Sequence[str], columns: dict[str, int], width: int) -> Row:
    row = {key: cells[at] if at < len(cells) else "" for key, at in columns.items()}
    # A size is whole, so "1.920" shows that a spreadsheet has grouped the digits.
    if any(_THOUSANDS.fullmatch(row.get(side, "")) for side in ("width", "height")):
        for key in row.keys() & {"width", "height", *_CORNERS}:
            row[key] = "".join(m.groups()) if (m := _THOUSANDS.fullmatch(row[key])) else row[key]
    return row | {"line": str(line)} | ({"overlong": "yes"} if any(cells[width:]) else {})


def _has_corners(row: Row) -> bool:
    """And numbers for the size too, if it has a place for one."""
    return all(math.isfinite(number(row.get(key, 0))) for key in (*_CORNERS, "width", "height"))


def _is_inverted(row: Row) -> bool:
    return number(row["xmax"]) < number(row["xmin"]) or number(row["ymax"]) < number(row["ymin"])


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
            raise ValueError("has more cells than the table has columns")
        if not row["class"]:
            raise ValueError("has no class")
        for low, high in (("xmin", "xmax"), ("ymin", "ymax")):
            if number(row[high]) < number(row[low]) and _THOUSANDS.fullmatch(row[high]):
                raise ValueError(f"has {row[high]!r}, which could be thousands. Save it without separators")
        box = bounds([number(row[corner]) for corner in _CORNERS])
    except ValueError as fault:
        raise ValueError(f"(line {row['line']}) {fault}") from None
    return WrittenBox(position, row["class"], box, says_yes(row.get("difficult")))
