"""The files as they were before each save, and the journal that tells how to go back to them."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from hdpm_core.base.errors import HdpmError
from hdpm_core.base.files import data_folder
from hdpm_core.data.dataset import Dataset, ImageRecord
from hdpm_core.data.editing.edit_store import label_fields, path_digest, read_label
from hdpm_core.data.editing.merging import Edit
from hdpm_core.data.formats.notes import require_version

FORMAT = "hdpm-journal"
VERSION = 1
_MOMENT = "%Y-%m-%d_%H-%M-%S.%f"
_JOURNAL = ".jsonl"


@dataclass(frozen=True)
class Backup:
    """One save. Paths are those of the dataset where it is now."""

    folder: Path
    originals: Mapping[Path, Path | None]  # the copy of each file that it wrote, or None for a new file
    edits: Mapping[Path, Edit]  # by image: the labels before it, and after it

    @property
    def time(self) -> datetime:
        return datetime.strptime(self.folder.name, _MOMENT).replace(tzinfo=UTC).astimezone()


def new_backup_folder(root: Path) -> Path:
    moment = datetime.now(UTC).strftime(_MOMENT)
    return data_folder() / "backups" / f"{root.name[:40]}-{path_digest(root)}" / moment


def add_to_journal(
    folder: Path, root: Path, existed: Mapping[Path, bool], edits: Iterable[tuple[ImageRecord, Edit]]
) -> int:
    """Note files that are about to be written, and return where the entry starts.

    A line each time keeps a save of many files quick.
    """
    entry = {
        "format": FORMAT,
        "version": VERSION,
        "root": str(root),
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
    journal = _journal_of(folder)
    try:
        journal.parent.mkdir(parents=True, exist_ok=True)
        with journal.open("ab") as stream:
            start = stream.tell()
            stream.write(b"\n" + json.dumps(entry).encode())  # a line that was cut short spoils no other
            stream.flush()
            os.fsync(stream.fileno())
    except OSError as error:
        raise HdpmError(f"Cannot write {journal}: {error.strerror}.") from error
    return start


def cut_journal(folder: Path, start: int) -> None:
    """Take back an entry whose files are as they were. That needs no room on the disk."""
    os.truncate(_journal_of(folder), start)


def backups_of(dataset: Dataset) -> list[Backup]:
    """Oldest first, with those from before the dataset was moved. Its images tell which are its own."""
    fingerprints = {image.path: image.fingerprint for image in dataset.images}
    journals = sorted((data_folder() / "backups").glob(f"*/*{_JOURNAL}"), key=lambda journal: journal.name)
    return [backup for journal in journals for backup in _read(journal, dataset.root, fingerprints)]


def _journal_of(folder: Path) -> Path:
    return folder.with_name(folder.name + _JOURNAL)


def _read(journal: Path, root_now: Path, fingerprints: Mapping[Path, str]) -> Iterator[Backup]:
    try:
        lines = journal.read_bytes().splitlines()
    except OSError as error:
        raise HdpmError(f"Cannot read {journal}: {error.strerror}.") from error
    folder, own = journal.with_suffix(""), False
    originals: dict[Path, Path | None] = {}
    edits = {}
    for line in lines:
        with suppress(ValueError, KeyError, TypeError):  # cut short, so its files were never written
            entry = json.loads(line)
            require_version(entry, FORMAT, VERSION, journal)
            root = Path(entry["root"]) if os.path.lexists(entry["root"]) else root_now
            if not root.is_relative_to(root_now) and not root_now.is_relative_to(root):
                return
            for image in entry["images"]:
                own |= fingerprints.get(root / image["path"]) == image["fingerprint"]
                base, labels = (tuple(map(read_label, image[key])) for key in ("base", "labels"))
                edits[root / image["path"]] = Edit(base, labels)
            for path, existed in entry["files"].items():
                if (root / path).is_relative_to(root_now):
                    originals.setdefault(root / path, folder / path if existed else None)
    if own and originals:
        yield Backup(folder, originals, edits)
