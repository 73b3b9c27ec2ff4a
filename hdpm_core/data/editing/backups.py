"""The files as they were before each save, and the journal that tells how to go back to them."""

import json
import os
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import pairwise
from pathlib import Path
from typing import Any

from hdpm_core.base.errors import HdpmError, on_os_error
from hdpm_core.base.files import append_line, data_folder, long_path, write_file
from hdpm_core.data.dataset import Dataset, ImageRecord
from hdpm_core.data.editing.edit_store import label_fields, read_label
from hdpm_core.data.editing.merging import Edit
from hdpm_core.data.formats.notes import require_version
from hdpm_core.data.labels import content
from hdpm_core.data.project import Project, owner_of

FORMAT = "hdpm-journal"
VERSION = 1
ROOM = 500 * 10**6  # bytes of one dataset's copies, beyond which they are pruned
LATEST_KEPT = 10
FEW_BOXES = 20  # a save that removed or changed more, as restoring may, is never pruned
_MOMENT = "%Y-%m-%d_%H-%M-%S.%f"
_JOURNAL = ".jsonl"


@dataclass(frozen=True)
class Backup:
    """One save. Paths are those of the dataset where it is now."""

    folder: Path
    originals: Mapping[Path, Path | None]  # the copy of each file that it wrote, or None for a new file
    edits: Mapping[Path, Edit]  # by image: the labels before it, and after it
    pruned: bool = False  # then earlier copies stand in for its own, and it only leads back to earlier saves

    @property
    def time(self) -> datetime:
        return datetime.strptime(self.folder.name, _MOMENT).replace(tzinfo=UTC).astimezone()

    @property
    def boxes_replaced(self) -> int:
        return sum(
            (Counter(map(content, edit.base)) - Counter(map(content, edit.labels))).total()
            for edit in self.edits.values()
        )


def new_backup_folder(root: Path) -> Path:
    return _folder_of(root) / datetime.now(UTC).strftime(_MOMENT)


def copy_in(folder: Path, name: str) -> Path:
    """Where a save keeps a file. Within the dataset, other tools must not take it for an annotation."""
    return folder / (f"{name}.before" if owner_of(folder) else name)


def add_to_journal(
    folder: Path,
    root: Path,
    existed: Mapping[Path, bool],
    edits: Iterable[tuple[ImageRecord, Edit]],
    **more: object,
) -> int:
    """Note files that are about to be written, and return where the entry starts.

    A line each time keeps a save of many files quick.
    """
    entry = {
        "format": FORMAT,
        "version": VERSION,
        "root": "." if owner_of(folder) else str(root),
        "files": {path.relative_to(root).as_posix(): was for path, was in existed.items()},
        "images": [
            {
                "path": image.path.relative_to(root).as_posix(),
                "fingerprint": image.fingerprint,
                "base": list(map(label_fields, edit.base)),
                "labels": list(map(label_fields, edit.labels)),
            }
            for image, edit in edits
        ],
    }
    return append_line(_journal_of(folder), json.dumps(entry | more).encode())


def cut_journal(folder: Path, start: int) -> None:
    """Take back an entry whose files are as they were. That needs no room on the disk."""
    os.truncate(_journal_of(folder), start)


def backups_of(dataset: Dataset) -> list[Backup]:
    """The saves that can be gone back from, oldest first."""
    return [save for save in saves_of(dataset) if not save.pruned]


def saves_of(dataset: Dataset) -> list[Backup]:
    """Oldest first, with those from before the dataset was moved. Its images tell which are its own."""
    fingerprints = {image.path: image.fingerprint for image in dataset.images}
    journals = _journals(dataset)
    # One that has been copied into the project may still lie outside too.
    saves = {j.name: save for j in journals for save in _read(j, dataset.root, fingerprints)}
    return list(saves.values())


def move_backups_in(dataset: Dataset) -> None:
    """From the data folder. None is removed before all have arrived, since one may stand in for another."""
    project = Project(dataset.root)
    journals = [journal for journal in _journals(dataset) if not owner_of(journal)]
    if not (journals and project.writable):
        return
    fingerprints, moved = {image.path: image.fingerprint for image in dataset.images}, []
    for journal in journals:
        entries, source = list(_entries(journal)), journal.with_suffix("")
        places = {entry.get("root") for entry in entries if os.path.lexists(entry.get("root", ""))}
        if places - {str(dataset.root)} or not any(_read(journal, dataset.root, fingerprints)):
            continue
        target = _folder_of(dataset.root) / source.name
        if not _journal_of(target).exists():  # which is written last
            with on_os_error(f"Cannot read {source}"):
                for copy in filter(Path.is_file, long_path(source).rglob("*")):
                    name = copy.relative_to(long_path(source)).as_posix()
                    write_file(copy_in(target, name), copy.read_bytes())
            lines = (json.dumps(entry | {"root": "."}) for entry in entries)
            write_file(_journal_of(target), "\n".join(lines).encode())
        moved.append(journal)
    for journal in moved:
        shutil.rmtree(long_path(journal.with_suffix("")), ignore_errors=True)
        with suppress(OSError):
            journal.unlink()
            journal.parent.rmdir()  # if that was the last


def prune_backups(dataset: Dataset) -> None:
    """Give up small steps within a day's work, oldest first, until the dataset's copies fit in `ROOM`.

    Going back takes each file's first copy from the chosen save on. So once a save is no longer offered, its
    copy of a file is needless if there is another since the last save that is offered. Journals always stay.
    """
    folder = _folder_of(dataset.root)
    with suppress(HdpmError, OSError):  # the save has succeeded, and the next one tries again
        excess = (
            sum(path.stat().st_size for path in long_path(folder).glob("*/**/*") if path.is_file()) - ROOM
        )
        if excess <= 0:
            return
        saves = [save for save in saves_of(dataset) if save.folder.parent == folder]
        by_folder = {save.folder: save for save in saves}
        small_steps = {
            save.folder
            for earlier, save in pairwise(saves[:-LATEST_KEPT])
            if earlier.time.date() == save.time.date() and save.boxes_replaced <= FEW_BOXES
        }
        firsts: dict[Path, Path] = {}  # by file: the first save to copy it, from the last that is offered on
        for journal in _journals(dataset):
            if (save := by_folder.get(journal.with_suffix(""))) is None:
                firsts = {}  # it may be of a folder in or around the dataset, and is offered there
                continue
            stored = {p: copy_in(save.folder, p.relative_to(dataset.root).as_posix()) for p in save.originals}
            copies = {path: long_path(copy) for path, copy in stored.items() if long_path(copy).is_file()}
            needless = {path: firsts[path] for path in copies.keys() & firsts.keys()}
            if needless and (save.pruned or (save.folder in small_steps and excess > 0)):
                excess -= _prune(save, dataset.root, needless)
            elif not save.pruned:
                firsts = {}
            firsts = dict.fromkeys(copies, save.folder) | firsts


def _prune(save: Backup, root: Path, stand_ins: Mapping[Path, Path]) -> int:
    """The journal comes first, so that no save is offered without its copies. Returns the bytes freed."""
    names = {path.relative_to(root).as_posix(): folder.name for path, folder in stand_ins.items()}
    add_to_journal(save.folder, root, {}, (), pruned=names)
    copies = [long_path(copy_in(save.folder, name)) for name in names]
    freed = sum(copy.stat().st_size for copy in copies)
    for copy in copies:
        copy.unlink()
        with suppress(OSError):
            os.removedirs(copy.parent)  # while they are empty, which the one with the journal is not
    return freed


def _folder_of(root: Path) -> Path:
    project = Project(root)
    return project.folder / "backups" if project.writable else data_folder() / "backups" / project.key


def _journals(dataset: Dataset) -> list[Path]:
    """Oldest first: all in the data folder, and those of the projects in and around the dataset."""
    roots = {root for folder in {i.path.parent for i in dataset.images} for root in (folder, *folder.parents)}
    journals = list((data_folder() / "backups").glob(f"*/*{_JOURNAL}"))
    journals += (file for root in roots for file in Project(root).folder.glob(f"backups/*{_JOURNAL}"))
    return sorted(journals, key=lambda journal: journal.name)


def _journal_of(folder: Path) -> Path:
    return folder.with_name(folder.name + _JOURNAL)


def _entries(journal: Path) -> Iterator[dict[str, Any]]:
    with on_os_error(f"Cannot read {journal}"):
        lines = journal.read_bytes().splitlines()
    for line in lines:
        with suppress(ValueError, KeyError, TypeError):  # cut short, so its files were never written
            require_version(entry := json.loads(line), FORMAT, VERSION, journal)
            yield entry


def _read(journal: Path, root_now: Path, fingerprints: Mapping[Path, str]) -> Iterator[Backup]:
    folder, is_ours, pruned = journal.with_suffix(""), False, False
    originals: dict[Path, Path | None] = {}
    edits = {}
    for entry in _entries(journal):
        with suppress(ValueError, KeyError, TypeError):
            root = owner_of(journal) or (Path(entry["root"]) if os.path.lexists(entry["root"]) else root_now)
            if not root.is_relative_to(root_now) and not root_now.is_relative_to(root):
                return
            for image in entry["images"]:
                is_ours |= fingerprints.get(root / image["path"]) == image["fingerprint"]
                base, labels = (tuple(map(read_label, image[key])) for key in ("base", "labels"))
                edits[root / image["path"]] = Edit(base, labels)
            for path, existed in entry["files"].items():
                if (root / path).is_relative_to(root_now):
                    originals.setdefault(root / path, long_path(copy_in(folder, path)) if existed else None)
            for path, earlier in entry.get("pruned", {}).items():
                pruned = True
                if root / path in originals:
                    originals[root / path] = long_path(copy_in(folder.with_name(earlier), path))
    if is_ours and originals:
        yield Backup(folder, originals, edits, pruned)
