"""What the window remembers between sittings: its look, its layout, recent work and runs kept elsewhere."""

import json
from collections.abc import Callable, Collection
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from PySide6.QtCore import QObject, Signal

from hdpm_core.base.errors import HdpmError
from hdpm_core.base.files import data_folder, write_file
from hdpm_core.data.project import WINDOW_FILE

_VERSION = 1
_MOST_RECENT = 6


@dataclass
class _Contents:
    version: int = _VERSION
    theme: str = "system"
    recent: list[dict[str, str]] = field(default_factory=list)  # the fields of `Recent`, newest first
    # Dataset, class and folder of the runs that lie outside their projects, newest first.
    runs: list[dict[str, str]] = field(default_factory=list)
    layout: dict[str, str] = field(default_factory=dict)  # Qt's own records, in Base64
    # Version 0.1.0 kept these by dataset. Each project takes its own when it is first opened.
    classes: dict[str, Any] = field(default_factory=dict)
    class_orders: dict[str, Any] = field(default_factory=dict)
    landmarks: dict[str, Any] = field(default_factory=dict)


class Recent(NamedTuple):
    kind: str
    path: Path
    picture: str  # these three are a dataset's, as it was when last open
    facts: str
    score: str


class Preferences(QObject):
    """A file that cannot be read is left as it is, and the window then remembers only until it closes."""

    changed = Signal()
    failed = Signal(str)

    def __init__(self, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self._path = data_folder() / WINDOW_FILE
        self.problem: str | None = None
        try:
            self._contents = self._read()
        except HdpmError as error:
            self._contents, self.problem = _Contents(), str(error)

    @property
    def theme(self) -> str:
        return self._contents.theme

    @property
    def layout(self) -> dict[str, str]:
        return self._contents.layout

    def recent(self) -> list[Recent]:
        return [
            Recent(entry["kind"], Path(entry["path"]), *(entry.get(key, "") for key in Recent._fields[2:]))
            for entry in self._contents.recent
        ]

    def remember_theme(self, theme: str) -> None:
        self._change(lambda contents: setattr(contents, "theme", theme))

    def remember_layout(self, layout: dict[str, str]) -> None:
        self._change(lambda contents: setattr(contents, "layout", layout))

    def forget_recent(self) -> None:
        self._change(lambda contents: contents.recent.clear())

    def remember_recent(self, kind: str, path: Path) -> None:
        def change(contents: _Contents) -> None:
            entries = {entry["path"]: entry for entry in contents.recent}
            entry = entries.pop(str(path), {}) | {"kind": kind, "path": str(path)}
            contents.recent = [entry, *entries.values()][:_MOST_RECENT]

        self._change(change)

    def describe_recent(self, path: Path, summary: dict[str, str]) -> None:
        def described(contents: _Contents) -> list[dict[str, str]]:
            return [entry | summary if entry["path"] == str(path) else entry for entry in contents.recent]

        if described(self._contents) != self._contents.recent:
            self._change(lambda contents: setattr(contents, "recent", described(contents)))

    def remember_run(self, dataset: Path, class_name: str, folder: Path) -> None:
        entry = {"dataset": str(dataset), "class": class_name, "folder": str(folder)}
        if entry not in self._contents.runs:
            self._change(lambda contents: contents.runs.insert(0, entry))

    def forget_runs(self, folders: Collection[Path]) -> None:
        def change(contents: _Contents) -> None:
            contents.runs = [run for run in contents.runs if Path(run["folder"]) not in folders]
            contents.recent = [entry for entry in contents.recent if Path(entry["path"]) not in folders]

        if folders:
            self._change(change)

    def _change(self, change: Callable[[_Contents], None]) -> None:
        if self.problem is None:
            try:
                contents = self._read()  # afresh, since another window may have written it
                change(contents)
                write_file(self._path, json.dumps(asdict(contents), indent=1).encode(), durable=False)
                self._contents = contents
            except HdpmError as error:
                self.problem = str(error)
                self.failed.emit(self.problem)
        if self.problem is not None:
            change(self._contents)
        self.changed.emit()

    def _read(self) -> _Contents:
        try:
            stored = json.loads(self._path.read_bytes())
            if stored["version"] > _VERSION:
                raise HdpmError(f"{self._path} is from a newer HDPM, so recent work is not shown or kept.")
            return _Contents(
                theme=str(stored["theme"]),
                recent=[
                    {key: str(entry[key]) for key in ("kind", "path", *dict(entry))}
                    for entry in stored["recent"]
                ],
                classes=dict(stored["classes"]),
                class_orders=dict(stored.get("class_orders", {})),
                runs=[
                    {key: str(run[key]) for key in ("dataset", "class", "folder")} for run in stored["runs"]
                ],
                landmarks=dict(stored.get("landmarks", {})),
                layout={name: str(state) for name, state in dict(stored.get("layout", {})).items()},
            )
        except FileNotFoundError:
            return _Contents()
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise HdpmError(
                f"Cannot read {self._path}, which lists recent work. Delete it to start anew."
            ) from error
