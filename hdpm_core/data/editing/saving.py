"""Writing files into a user's dataset: together or not at all, and never without a backup."""

import os
import stat
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from hdpm_core.base.errors import HdpmError, on_os_error
from hdpm_core.base.files import patiently, write_file
from hdpm_core.data.dataset import ImageRecord
from hdpm_core.data.editing.backups import add_to_journal, copy_in, cut_journal, new_backup_folder
from hdpm_core.data.editing.merging import Edit
from hdpm_core.data.formats.text import MAX_COLLECTION_BYTES, read_bytes


class DatasetWriter:
    """Serves one save. `backup` gets each file as it was before it."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self.backup = new_backup_folder(root)
        self._seen: set[Path] = set()

    def write(self, contents: Mapping[Path, bytes | None], edits: Iterable[tuple[ImageRecord, Edit]]) -> None:
        """None removes a file. `edits` says what this does to the labels, for the journal."""
        originals = {
            path: read_bytes(path, MAX_COLLECTION_BYTES) for path in contents if os.path.lexists(path)
        }
        changed = {path: data for path, data in contents.items() if data != originals.get(path)}
        for path in changed:
            if path in originals:
                _require_writable(path)
                if path not in self._seen:
                    _put(copy_in(self.backup, path.relative_to(self._root).as_posix()), originals[path])
        if not changed:
            return
        start = add_to_journal(self.backup, self._root, {path: path in originals for path in changed}, edits)
        self._seen.update(changed)
        written = []
        try:
            for path, data in changed.items():
                _put(path, data)
                written.append(path)
        except HdpmError:
            with suppress(HdpmError, OSError):  # then the journal still tells how to go back
                for path in reversed(written):
                    _put(path, originals.get(path))
                cut_journal(self.backup, start)
            raise


def _put(path: Path, data: bytes | None) -> None:
    if data is None:
        with on_os_error(f"Cannot remove {path}"):
            patiently(path.unlink)
    else:
        write_file(path.resolve(), data)


def _require_writable(path: Path) -> None:
    # Replacing a file needs no right to write to it, so its owner's wish has to be looked up.
    if not os.access(path, os.W_OK) or not path.stat().st_mode & (stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH):
        raise HdpmError(f"Cannot write {path}: it is read-only.")
