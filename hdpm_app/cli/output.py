"""Results go to standard output and all else to standard error, always as plain text."""

import io
import json
import os
import re
import sys
from collections.abc import Iterable, Sequence
from typing import Annotated

import typer
from rich.cells import cell_len

MISTAKE = 2
BROKEN_RULE = 3
INTERRUPTED = 130

JsonFlag = Annotated[bool, typer.Option("--json", help="Print JSON instead of a table.")]

# Control codes and the marks that reorder text, which a class or file name could bring to the terminal.
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def set_up_streams() -> None:
    """No text may fail to print, be it the help or a progress bar.

    Windows's console takes any character, but a file or a pipe would get the code page, which lacks most.
    """
    encoding = "utf-8" if sys.platform == "win32" and not os.environ.get("PYTHONIOENCODING") else None
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=encoding, errors="backslashreplace")


def plain(text: str) -> str:
    return _CONTROLS.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def show(line: str = "") -> None:
    print(plain(line), flush=True)


def note(line: str) -> None:
    print(plain(line), file=sys.stderr, flush=True)


def complain(line: str) -> None:
    note(f"hdpm: {line}")


def show_json(value: object) -> None:
    print(json.dumps(value, indent=2), flush=True)


def show_table(
    headings: Sequence[str], rows: Iterable[Sequence[str]], *, numbers: Sequence[int] = ()
) -> None:
    """Aligned columns, never wrapped or cut, so that a row stays one line. `numbers` are set to the right."""
    lines = [[plain(cell) for cell in row] for row in (headings, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = []
        for column, (cell, width) in enumerate(zip(line, widths, strict=True)):
            padding = " " * (width - cell_len(cell))
            cells.append(padding + cell if column in numbers else cell + padding)
        show("  ".join(cells).rstrip())


def voc_box(corners: Iterable[float]) -> list[float]:
    """`Box.to_voc()` for printing: two decimals at most, and whole numbers as such."""
    rounded = (round(float(corner), 2) for corner in corners)
    return [int(corner) if corner.is_integer() else corner for corner in rounded]
