"""Writing files into a user's dataset: together or not at all, and never without a backup."""

import os
import stat
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from hdpm_core.base.errors import HdpmError
from hdpm_core.base.files import atomic_write, data_folder
from hdpm_core.data.edit_store import path_digest
from hdpm_core.data.text import MAX_COLLECTION_BYTES, read_bytes


class DatasetWriter:
    """Serves one save. `backup` gets each file as it was before it."""

    def __init__(self, root: Path) -> None:
        self._root = root
        moment = datetime.now(UTC).strftime("%Y-%m-%d_%H-%M-%S.%f")
        self.backup = data_folder() / "backups" / f"{root.name[:40]}-{path_digest(root)}" / moment
        self._seen: set[Path] = set()

    def write(self, contents: Mapping[Path, bytes]) -> None:
        originals = {
            path: read_bytes(path, MAX_COLLECTION_BYTES) for path in contents if os.path.lexists(path)
        }
        changed = {path: data for path, data in contents.items() if data != originals.get(path)}
        for path in changed:
            if path in originals:
                _require_writable(path)
                if path not in self._seen:
                    _put(self.backup / path.relative_to(self._root), originals[path])
            self._seen.add(path)
        written = []
        try:
            for path, data in changed.items():
                _put(path, data)
                written.append(path)
        except HdpmError:
            for path in written:
                with suppress(HdpmError, OSError):
                    _put(path, originals[path]) if path in originals else path.unlink()
            raise


def _put(path: Path, data: bytes) -> None:
    with atomic_write(path.resolve()) as stream:
        stream.write(data)


def _require_writable(path: Path) -> None:
    # Replacing a file needs no right to write to it, so its owner's wish has to be looked up.
    if not os.access(path, os.W_OK) or not path.stat().st_mode & (stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH):
        raise HdpmError(f"Cannot write {path}: it is read-only.")
