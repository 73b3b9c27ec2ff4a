"""The files that arrive in folders, each given once, and only when it has been written whole.

Folders are polled, since network shares and cameras' cards send no notice of a change.
"""

import hashlib
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from hdpm_core.base.errors import HdpmError
from hdpm_core.base.events import Notice
from hdpm_core.base.monitor import Monitor
from hdpm_core.data.folders import walk_files
from hdpm_core.data.images import IMAGE_SUFFIXES, read_header
from hdpm_core.data.video import VIDEO_SUFFIXES, is_video, open_video

POLL_SECONDS = 0.5
# How long a file must stay unchanged. Some videos look whole at any length, so they wait longer.
IMAGE_SECONDS, VIDEO_SECONDS = 1.0, 10.0
PATIENCE = 60.0  # seconds, after which an unfinished file is reported. It is tried again if it changes
_BATCH = 200


def file_id(file: Path) -> str:
    """It changes when the file does, so a camera may write one name again and again."""
    status = file.stat()
    facts = b"%b %d %d" % (os.fsencode(os.path.realpath(file)), status.st_size, status.st_mtime_ns)
    return hashlib.sha256(facts).hexdigest()[:16]


def arrivals(folders: Sequence[Path], done: Iterable[str], monitor: Monitor) -> Iterator[dict[Path, str]]:
    """Batches of files with their `file_id`s, but for those `done`, until the monitor is stopped."""
    known = {int(each, 16) for each in done}
    waiting: dict[str, float] = {}  # since when, by id
    faults: set[str] = set()
    while not monitor.stop.is_set():
        start, errors = time.monotonic(), list[OSError]()
        new = {file: key for file, key in _listed(folders, errors) if int(key, 16) not in known}
        now = time.monotonic()
        waiting = {key: waiting.get(key, now) for key in new.values()}
        earlier, faults = faults, {f"Cannot read {error.filename}: {error.strerror}." for error in errors}
        for fault in faults - earlier:
            monitor.report(Notice(f"{fault} It is still being watched."))
        batch: dict[Path, str] = {}
        for file, key in new.items():
            waited = start - waiting[key]
            if waited < (VIDEO_SECONDS if is_video(file) else IMAGE_SECONDS) or int(key, 16) in known:
                continue
            if (fault := _unfinished(file, monitor)) and waited < PATIENCE:
                continue
            known.add(int(key, 16))
            if fault:
                monitor.report(Notice(f"{fault} It will be counted if it changes."))
            else:
                batch[file] = key
            if len(batch) == _BATCH:
                yield batch
                batch = {}
        if batch:
            yield batch
        monitor.stop.wait(max(POLL_SECONDS, 4 * (now - start)))  # a large folder must not take a whole core


def _listed(folders: Sequence[Path], errors: list[OSError]) -> Iterator[tuple[Path, str]]:
    for folder in folders:
        for file in walk_files(folder, errors.append):
            if (suffix := file.suffix.lower()) in IMAGE_SUFFIXES or suffix in VIDEO_SUFFIXES:
                try:
                    yield file, file_id(file)
                except OSError as error:
                    errors.append(error)


def _unfinished(file: Path, monitor: Monitor) -> str:
    """A sentence, or nothing if it is whole. A JPEG would decode to its top half without complaint."""
    try:
        cut_short = (open_video(file, monitor) if is_video(file) else read_header(file)).cut_short
    except HdpmError as error:
        return str(error)
    return f"{file} is cut short." * cut_short
