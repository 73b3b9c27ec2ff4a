"""Where the work on a dataset is kept: in one hidden folder of its own, so that a copy has all of it.

The work on a read-only dataset stays in the data folder, as all work did up to version 0.1.0. Whatever is
there moves in once the dataset can be written.
"""

import hashlib
import json
import os
import stat
import sys
import uuid
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from hdpm_core.base.archive import check_format, explaining
from hdpm_core.base.errors import HdpmError
from hdpm_core.base.files import data_folder, patiently, write_file
from hdpm_core.data.dataset import Dataset

PROJECT_FOLDER = ".hdpm"  # hidden, so that our readers and most others pass over it
WINDOW_FILE = "window.json"  # in the data folder
_SETTINGS_FILE = "project.json"
_FORMAT, _VERSION = "HDPM project", 1


@dataclass(frozen=True)
class ProjectSettings:
    class_name: str = ""  # the one last chosen
    class_order: tuple[str, ...] = ()
    run_in_use: str = ""  # its folder's name


@dataclass(frozen=True)
class Project:
    root: Path  # the dataset's

    @property
    def folder(self) -> Path:
        """It is made when there is first something to keep."""
        return self.root / PROJECT_FOLDER

    @cached_property
    def writable(self) -> bool:
        return is_writable(self.folder if self.folder.is_dir() else self.root)

    @property
    def key(self) -> str:
        """Its name within the data folder."""
        return f"{self.root.name[:40]}-{path_digest(self.root)}"

    @property
    def remark(self) -> str:
        """For the user, if the work is not where they expect it."""
        place = f"your edits and runs are kept in {data_folder()}, and a copy of it will not have them"
        return "" if self.writable else f"{self.root.name} is read-only, so {place}."

    def places(self, name: str) -> tuple[Path, Path]:
        """Of one of the project's own files: inside the dataset, and outside."""
        return self.folder / name, data_folder() / "projects" / self.key / name

    def file(self, name: str) -> Path:
        """The one of `places` to write."""
        return self.places(name)[not self.writable]

    def require_root(self) -> None:
        """Or writing would make the folder anew, and leave the work there."""
        if not self.root.is_dir():
            raise HdpmError(f"{self.root} is gone. If the dataset has moved, open it in its new place.")

    def settings(self) -> ProjectSettings:
        for file in filter(Path.is_file, reversed(self.places(_SETTINGS_FILE))):
            with explaining(file, "project file"):
                stored = json.loads(patiently(file.read_bytes))
                check_format(file, stored, _FORMAT, _VERSION)
                order = tuple(map(str, stored["class_order"]))
                return ProjectSettings(str(stored["class_name"]), order, str(stored["run_in_use"]))
        return ProjectSettings()

    def change_settings(self, **changes: Any) -> None:
        self.require_root()
        settings = replace(self.settings(), **changes)  # afresh, since another window may have written them
        content = {"format": _FORMAT, "version": _VERSION, **asdict(settings)}
        write_file(self.file(_SETTINGS_FILE), json.dumps(content, indent=1).encode())
        if self.writable:
            with suppress(OSError):
                self.places(_SETTINGS_FILE)[1].unlink()


def move_settings_in(dataset: Dataset) -> None:
    """Those from while it was read-only, or else those that version 0.1.0 had in the window's file."""
    project = Project(dataset.root)
    inside, outside = (file.is_file() for file in project.places(_SETTINGS_FILE))
    if outside and project.writable:
        project.change_settings()
    elif not (inside or outside):
        with suppress(TypeError, AttributeError):  # the window reports a damaged file
            stored = read_window_file()
            names, orders = stored.get("classes", {}), stored.get("class_orders", {})
            moved = [place for place, marks in stored.get("landmarks", {}).items() if _moved(marks, dataset)]
            if place := next((p for p in (str(dataset.root), *moved) if p in names or p in orders), None):
                project.change_settings(class_name=names.get(place, ""), class_order=orders.get(place, ()))


def _moved(landmarks: dict[str, str], dataset: Dataset) -> bool:
    """Whether most of these images, by fingerprint, are in the dataset and gone from their old paths."""
    found = [path for fingerprint, path in landmarks.items() if fingerprint in dataset.fingerprints]
    return 2 * sum(not os.path.lexists(path) for path in found) > len(landmarks)


def read_window_file() -> dict[str, Any]:
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads((data_folder() / WINDOW_FILE).read_bytes()))
    return {}


def owner_of(folder: Path) -> Path | None:
    """The dataset of a run or a backup, if that lies in its project."""
    return folder.parents[2] if folder.parent.parent.name == PROJECT_FOLDER else None


def is_writable(folder: Path) -> bool:
    with suppress(OSError):
        if sys.platform == "win32":  # where nothing short of trying tells
            (probe := folder / f".{uuid.uuid4().hex}.tmp").touch()
            patiently(probe.unlink)
            return True
        # The mode binds no administrator, but it is the owner's wish.
        allowed = folder.stat().st_mode & (stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH)
        return bool(allowed) and os.access(folder, os.W_OK)
    return False


def path_digest(path: Path | str) -> str:
    return hashlib.sha256(os.fsencode(path)).hexdigest()[:16]
