"""Notices that another window has the same dataset open."""

from pathlib import Path

from PySide6.QtCore import QLockFile

from hdpm_core.base.files import data_folder
from hdpm_core.data.editing.edit_store import path_digest


class DatasetLock:
    """It only serves to tell the user. It is `DatasetEditor` that keeps two windows from harm."""

    def __init__(self) -> None:
        self._lock: QLockFile | None = None

    def move_to(self, dataset: Path) -> bool:
        """False if another window has it."""
        self.release()
        self._lock = QLockFile(str(data_folder() / f"open-{path_digest(dataset)}.lock"))
        self._lock.setStaleLockTime(0)  # held for as long as its process lives
        return self._lock.tryLock(0) or self._lock.error() != QLockFile.LockError.LockFailedError

    def release(self) -> None:
        if self._lock is not None:
            self._lock.unlock()
