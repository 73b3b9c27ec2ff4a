"""What the window remembers between sittings: its look, its layout, recent work and each class's runs."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path

from PySide6.QtCore import QObject, Signal

from hdpm_app.state.tracing import Landmarks, has_moved, landmarks_of
from hdpm_core.base.errors import HdpmError
from hdpm_core.base.files import data_folder, write_file
from hdpm_core.data.dataset import Dataset

_VERSION = 1
_MOST_RECENT = 6


@dataclass
class _Contents:
    version: int = _VERSION
    theme: str = "system"
    recent: list[dict[str, str]] = field(default_factory=list)  # kind and path, newest first
    classes: dict[str, str] = field(default_factory=dict)  # by dataset: the class last chosen
    class_orders: dict[str, list[str]] = field(default_factory=dict)  # by dataset
    runs: list[dict[str, str]] = field(default_factory=list)  # dataset, class and folder, newest first
    landmarks: dict[str, Landmarks] = field(default_factory=dict)  # by dataset
    layout: dict[str, str] = field(default_factory=dict)  # Qt's own records, in Base64

    def hand_on(self, old: str, new: str) -> None:
        """The old place keeps its runs too, in case its drive was only unplugged, but has no second heir."""
        runs = []
        for run in self.runs:
            if run["dataset"] == old and (inherited := run | {"dataset": new}) not in self.runs:
                runs.append(inherited)
            runs.append(run)
        self.runs = runs
        if old in self.classes:
            self.classes[new] = self.classes[old]
        if old in self.class_orders:
            self.class_orders[new] = self.class_orders[old]
        self.recent = [entry for entry in self.recent if entry["path"] != old]
        del self.landmarks[old]


class Preferences(QObject):
    """A file that cannot be read is left as it is, and the window then remembers only until it closes."""

    changed = Signal()
    failed = Signal(str)

    def __init__(self, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self._path = data_folder() / "window.json"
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

    def recent(self) -> list[tuple[str, Path]]:
        return [(entry["kind"], Path(entry["path"])) for entry in self._contents.recent]

    def last_class(self, dataset: Path) -> str:
        return self._contents.classes.get(str(dataset), "")

    def class_order(self, dataset: Path) -> list[str]:
        return self._contents.class_orders.get(str(dataset), [])

    def runs(self, dataset: Path, class_name: str) -> list[Path]:
        """Newest first."""
        wanted = (str(dataset), class_name)
        return [
            Path(run["folder"]) for run in self._contents.runs if (run["dataset"], run["class"]) == wanted
        ]

    def homes(self) -> dict[Path, Path]:
        """For each run's folder, the last place of its dataset."""
        return {Path(run["folder"]): Path(run["dataset"]) for run in reversed(self._contents.runs)}

    def recognise(self, dataset: Dataset) -> None:
        """Note how to know the dataset again, and give it the runs that it had in another place."""
        here = str(dataset.root)

        def change(contents: _Contents) -> None:
            for place, landmarks in list(contents.landmarks.items()):
                if place != here and has_moved(landmarks, dataset.fingerprints):
                    contents.hand_on(place, here)
            contents.landmarks[here] = landmarks_of(dataset)

        self._change(change)

    def remember_theme(self, theme: str) -> None:
        self._change(lambda contents: setattr(contents, "theme", theme))

    def remember_layout(self, layout: dict[str, str]) -> None:
        self._change(lambda contents: setattr(contents, "layout", layout))

    def forget_recent(self) -> None:
        self._change(lambda contents: contents.recent.clear())

    def remember_class(self, dataset: Path, class_name: str) -> None:
        self._change(lambda contents: contents.classes.update({str(dataset): class_name}))

    def remember_class_order(self, dataset: Path, names: list[str]) -> None:
        if names != self.class_order(dataset):
            self._change(lambda contents: contents.class_orders.update({str(dataset): list(names)}))

    def remember_recent(self, kind: str, path: Path) -> None:
        def change(contents: _Contents) -> None:
            others = [entry for entry in contents.recent if entry["path"] != str(path)]
            contents.recent = [{"kind": kind, "path": str(path)}, *others][:_MOST_RECENT]

        self._change(change)

    def remember_run(self, dataset: Path, class_name: str, folder: Path) -> None:
        if folder not in self.runs(dataset, class_name):
            entry = {"dataset": str(dataset), "class": class_name, "folder": str(folder)}
            self._change(lambda contents: contents.runs.insert(0, entry))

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
                recent=[{key: str(entry[key]) for key in ("kind", "path")} for entry in stored["recent"]],
                classes=dict(stored["classes"]),
                class_orders={
                    place: list(map(str, names))
                    for place, names in dict(stored.get("class_orders", {})).items()
                },
                runs=[
                    {key: str(run[key]) for key in ("dataset", "class", "folder")} for run in stored["runs"]
                ],
                landmarks={
                    place: {fingerprint: str(path) for fingerprint, path in dict(marks).items()}
                    for place, marks in dict(stored.get("landmarks", {})).items()
                },
                layout={name: str(state) for name, state in dict(stored.get("layout", {})).items()},
            )
        except FileNotFoundError:
            return _Contents()
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise HdpmError(
                f"Cannot read {self._path}, which lists recent work. Delete it to start anew."
            ) from error
