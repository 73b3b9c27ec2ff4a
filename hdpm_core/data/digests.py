"""Digests that tell whether images and labels are still those that a run trained on."""

import hashlib
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np

from hdpm_core.base.errors import HdpmError
from hdpm_core.base.events import Notice
from hdpm_core.base.monitor import Monitor
from hdpm_core.data.dataset import ImageRecord
from hdpm_core.data.images import open_stream


def content_digest(record: ImageRecord) -> str:
    return file_digest(record.path)


def file_digest(path: Path) -> str:
    """Of an image's whole file, which is read again only when it has changed."""
    try:
        status = path.stat()
        return _file_digest(path, (status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    except OSError as error:
        raise HdpmError(f"Cannot read the image {path}: {error.strerror}.") from error


def read_unchanged(record: ImageRecord, digest: str) -> np.ndarray | HdpmError:
    """The image, or what is wrong with it if it is damaged for good: its file is as the run found it.

    One that has changed or gone raises. It may come back, and its features must not be cached as this one's.
    """
    try:
        image: np.ndarray | HdpmError = record.read()
    except HdpmError as error:
        image = error
    if content_digest(record) != digest:
        raise HdpmError(f"The image {record.path} has changed since training began.")
    return image


def content_digests(records: Sequence[ImageRecord], monitor: Monitor) -> dict[str, str]:
    """By name, for the images that can be read. The others are reported."""

    def digest(record: ImageRecord) -> str | None:
        try:
            return content_digest(record)
        except HdpmError as error:
            monitor.report(Notice(f"{error} It is left out."))
            return None

    digests = monitor.map(digest, records, "Reading images")
    return {record.name: content for record, content in zip(records, digests, strict=True) if content}


def data_digest(records: Sequence[ImageRecord], contents: dict[str, str], names: Sequence[str]) -> str:
    """Of all that training sees of these classes. Runs store it, so its recipe must not change."""
    digest = hashlib.sha256()
    for record in records:
        labels = [
            (label.class_name, [float(edge) for edge in label.box], label.ignored)
            for label in record.labels
            if (label.class_name in names or label.excluded) and label.usable
        ]
        complete = [record.is_complete_for(name) for name in names]
        facts = (record.name, contents[record.name], record.upright, record.split, complete, labels)
        digest.update(ascii(facts).encode())
    return digest.hexdigest()


@lru_cache(maxsize=200_000)
def _file_digest(path: Path, _state: tuple[int, ...]) -> str:
    with open_stream(path) as stream:
        return hashlib.sha256(stream.read()).hexdigest()
