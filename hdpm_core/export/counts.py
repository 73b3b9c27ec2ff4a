"""Counts as rows of a table, and as folders of copies."""

import csv
import filecmp
import io
import json
import os
import re
import shutil
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from itertools import count as numbers
from pathlib import Path
from typing import Any, BinaryIO

from filelock import FileLock, Timeout

from hdpm_core.base.errors import HdpmError, on_os_error, require
from hdpm_core.base.files import atomic_write, make_folder, sync_file
from hdpm_core.base.monitor import Monitor
from hdpm_core.counting.counts import NOTHING_FOUND, Count, Event
from hdpm_core.counting.plan import Plan
from hdpm_core.data.formats.converting import unique_stems
from hdpm_core.export.exporting import check_export
from hdpm_core.export.tables import inert

Row = dict[str, Any]
_FILE_ID = re.compile(rb'"([0-9a-f]{16})"}?\r?\n')  # at the end of a row


@dataclass(frozen=True)
class Columns:
    """What the rows of one table hold. They all have the same keys, but for a video's `events`."""

    class_names: Sequence[str]
    plan: Plan
    sub_categories: Mapping[tuple[str, str], str] = field(default_factory=dict)  # as `sub_categories` gives
    last: str | None = None  # the key of a last column, which the caller fills

    def row(self, source: str, count: Count, time: str | None = None, last: object = None) -> Row:
        plan, moving = self.plan, count.events is not None
        confidence = None if count.confidence is None else round(count.confidence, 4)
        row: Row = {"source": source, "time": time, "total": count.total, "confidence": confidence}
        if plan.rules:
            row |= {
                "verdict": plan.verdict(count.counts),
                "broken": list(map(str, plan.broken(count.counts))),
            }
        row["counts"] = count.counts
        if self.sub_categories:
            row["sub_categories"] = found = Counter[str]()
            for key, heading in self.sub_categories.items():
                found[heading] += count.nodes.get(key, 0)
        for zone in plan.zones:
            seconds = round(count.seconds_in(zone.name), 2) if moving else None
            row.setdefault("zones", {})[zone.name] = {
                "objects": count.zones.get(zone.name, 0),
                "seconds": seconds,
            }
        for line in plan.lines:
            crossings = {way: count.crossings(line.name, way) if moving else None for way in line.directions}
            row.setdefault("lines", {})[line.name] = crossings
        if count.events is not None:
            row["events"] = list(map(_event_row, count.events))
        return row | ({self.last: last} if self.last else {})

    @property
    def headings(self) -> list[str]:
        return [heading for heading, _ in cells(self.row("", Count(dict.fromkeys(self.class_names, 0))))]


def _event_row(event: Event) -> Row:
    row = {
        "frame": event.frame,
        "time": round(event.time, 4),
        "track": event.track,
        "class": event.class_name,
    }
    row |= {"event": event.what, "place": event.place or None}
    return row | ({"seconds": round(event.seconds, 2)} if event.what == "leaves" else {})


def cells(row: Row) -> Iterator[tuple[str, Any]]:
    """The row laid flat, as headings and values."""
    for key, value in row.items():
        if key in ("zones", "lines"):
            yield from ((f"{name} {part}", each) for name in value for part, each in value[name].items())
        elif isinstance(value, dict):
            yield from value.items()
        elif key != "events":
            yield key, "; ".join(value) if isinstance(value, list) else value


class Table:
    """CSV, or JSON lines if the name ends in .jsonl."""

    def __init__(self, stream: BinaryIO, path: Path, columns: Columns, *, durable: bool) -> None:
        self._stream, self._path, self._durable = stream, path, durable
        self._is_csv = path.suffix.lower() != ".jsonl"
        self.header = b"\xef\xbb\xbf" + _csv_line(columns.headings) if self._is_csv else b""

    def add(self, row: Row) -> None:
        line = (
            _csv_line([value for _, value in cells(row)]) if self._is_csv else f"{json.dumps(row)}\n".encode()
        )
        with on_os_error(f"Cannot write {self._path}"):
            self._stream.write(line if self._stream.tell() else self.header + line)
            if self._durable:
                sync_file(self._stream)

    def file_ids(self) -> Iterator[str]:
        """Of the rows of a table that is appended to. Read them all before adding one."""
        self._stream.seek(0)
        return (found[1].decode() for line in self._stream if (found := _FILE_ID.search(line)))


def _csv_line(values: Sequence[Any]) -> bytes:
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerow(
        inert(v) if isinstance(v, str) else v for v in values
    )
    return text.getvalue().encode(errors="backslashreplace")


def _require_suffix(path: Path) -> None:
    require(
        path.suffix.lower() in (".csv", ".jsonl"), f"A table of counts ends in .csv or .jsonl, unlike {path}."
    )


@contextmanager
def new_table(path: Path, columns: Columns, *, overwrite: bool = False) -> Iterator[Table]:
    """It appears whole or not at all."""
    _require_suffix(path)
    check_export(path, "csv", Monitor(), overwrite=overwrite)
    with atomic_write(path) as stream:
        table = Table(stream, path, columns, durable=False)
        stream.write(table.header)
        yield table


@contextmanager
def appended_table(path: Path, columns: Columns) -> Iterator[Table]:
    """Each row is on disk once it has been added. A row that a kill has cut off is dropped."""
    _require_suffix(path)
    with ExitStack() as stack:
        with on_os_error(f"Cannot write {path}"):
            make_folder(path.parent)
            try:
                stack.enter_context(FileLock(path.with_name(f".{path.name}.lock"), blocking=False))
            except Timeout:
                raise HdpmError(f"Another program is adding to {path}.") from None
            stream = stack.enter_context(path.open("a+b"))
            table = Table(stream, path, columns, durable=True)
            stream.seek(0)
            require(
                _begins_as(stream.readline(), table.header, columns),
                f"{path} has other columns than this model and plan give. Choose another name.",
            )
            stream.seek(0)
            stream.truncate(sum(len(line) for line in stream if line.endswith(b"\n")))
            stream.seek(0, os.SEEK_END)
        yield table


def _begins_as(line: bytes, header: bytes, columns: Columns) -> bool:
    start = header or b'{"source": '
    if header or not line.endswith(b"\n"):
        return start.startswith(line) or line.startswith(start)
    with suppress(ValueError, TypeError, AttributeError):
        return [heading for heading, _ in cells(json.loads(line))] == columns.headings
    return False


class Sorter:
    """Copies files into a folder for each class that they hold, or for their verdict. It replaces nothing."""

    def __init__(self, folder: Path, class_names: Sequence[str], plan: Plan, *, by_verdict: bool) -> None:
        require(plan.rules or not by_verdict, "Copying by verdict needs a rule.")
        self._folder, self._plan, self._by_verdict = folder, plan, by_verdict
        stems = unique_stems(((name, "") for name in class_names), [NOTHING_FOUND])
        self._names = dict(zip(class_names, stems, strict=True))

    def copy(self, file: Path, count: Count) -> None:
        found = [self._names[name] for name, number in count.counts.items() if number] or [NOTHING_FOUND]
        for name in [str(self._plan.verdict(count.counts))] if self._by_verdict else found:
            with on_os_error(f"Cannot copy {file} to {self._folder / name}"):
                _copy(file, self._folder / name)


def _copy(file: Path, folder: Path) -> None:
    """Under a name that is free, unless it is there already, as it may be after a kill."""
    for number in numbers(1):
        target = folder / (file.name if number == 1 else f"{file.stem}-{number}{file.suffix}")
        if not os.path.lexists(target):
            with file.open("rb") as original, atomic_write(target) as copy:
                shutil.copyfileobj(original, copy)
            status = file.stat()
            return os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns))
        if filecmp.cmp(file, target, shallow=False):
            return
