"""Each image's digest and group. The thumbnails behind them are cached, so a file is decoded only once."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from hdpm_core.base.errors import HdpmError
from hdpm_core.base.events import Progress
from hdpm_core.base.files import atomic_write, cache_folder
from hdpm_core.base.monitor import Monitor
from hdpm_core.data.dataset import ImageRecord
from hdpm_core.data.digests import file_digest
from hdpm_core.data.images import read_grey_square
from hdpm_core.data.near_copies.grouping import group_labels

_VERSION = 3  # raise it when thumbnails or grouping change
_SIDE = 48
_CACHE_BYTES = 10**9  # some 400,000 images
_FILES_PER_TASK = 16
_MOST_BYTES_WITHOUT_POOL = 2**24  # starting the pool loads libraries, which takes longer than decoding these


@dataclass(frozen=True)
class NearCopies:
    digests: list[str]  # equal for identical files
    groups: list[str]  # `ImageRecord.group`
    was_cut: bool  # nearly all the images were one chain of near-copies, and the groups are its parts


def find_near_copies(root: Path, images: Sequence[ImageRecord], monitor: Monitor) -> NearCopies:
    states = [_state(image.path) for image in images]
    keys, sizes = [key for key, _ in states], [size for _, size in states]
    file = cache_folder() / "near-copies" / f"{_hashed(os.fsencode(root))}-{_VERSION}.npz"
    known: dict[str, tuple[str, np.ndarray]] = {}
    with suppress(OSError, ValueError, KeyError, EOFError, BadZipFile), np.load(file) as stored:
        stored_keys, digests = (stored[name].astype(str).tolist() for name in ("keys", "digests"))
        if stored_keys == keys:
            return NearCopies(digests, stored["groups"].astype(str).tolist(), bool(stored["was_cut"]))
        known = dict(zip(stored_keys, zip(digests, stored["thumbnails"], strict=True), strict=True))

    new = [number for number, key in enumerate(keys) if key not in known]
    pooled = sum(sizes[number] for number in new) > _MOST_BYTES_WITHOUT_POOL
    results = _digests_and_thumbnails([images[number].path for number in new], pooled, monitor)
    known.update(zip((keys[number] for number in new), results, strict=True))
    digests, thumbnails = [known[key][0] for key in keys], np.stack([known[key][1] for key in keys])
    del known
    found = _grouped(images, sizes, digests, thumbnails, monitor)
    with suppress(HdpmError, OSError):  # without a cache, opening is only slower
        _store(file, keys, thumbnails, found)
    return found


def _grouped(
    images: Sequence[ImageRecord],
    sizes: list[int],
    digests: list[str],
    thumbnails: np.ndarray,
    monitor: Monitor,
) -> NearCopies:
    # Distinct images go in the order of their digests, so that names and folders cannot sway the result.
    _, distinct, places = np.unique(np.array(digests, bytes), return_index=True, return_inverse=True)
    names: list[list[str]] = [[] for _ in distinct]
    contents = defaultdict(set)
    for image, place in zip(images, places.tolist(), strict=True):
        names[place].append(image.path.name)
        contents[image.fingerprint].add(place)
    labels, was_cut = group_labels(thumbnails[distinct], names, monitor)

    def rank(number: int) -> tuple[int, int, str]:
        return images[number].width * images[number].height, sizes[number], digests[number]

    # The largest member names a group: it is likely to be the original, so later copies change nothing.
    label_of, group_of = labels[places].tolist(), {}
    for number in sorted(distinct.tolist(), key=rank):
        fingerprint = images[number].fingerprint
        group_of[label_of[number]] = fingerprint if len(contents[fingerprint]) == 1 else digests[number]
    return NearCopies(digests, [group_of[label] for label in label_of], was_cut)


def _digests_and_thumbnails(
    paths: list[Path], pooled: bool, monitor: Monitor
) -> Iterator[tuple[str, np.ndarray]]:
    def read(path: Path) -> tuple[str, np.ndarray]:
        monitor.check()
        digest, thumbnail = _hashed(os.fsencode(path)), np.zeros((_SIDE, _SIDE), np.uint8)
        with suppress(HdpmError):  # it is damaged or has just vanished, which its first use will report
            digest = file_digest(path)[: len(digest)]
            thumbnail = read_grey_square(path, _SIDE)
        return digest, thumbnail

    tasks = [paths[start : start + _FILES_PER_TASK] for start in range(0, len(paths), _FILES_PER_TASK)]
    done = 0
    for results in (monitor.map if pooled else map)(lambda task: list(map(read, task)), tasks):
        yield from results
        monitor.report(Progress("Making thumbnails", done := done + len(results), len(paths)))


def _state(path: Path) -> tuple[str, int]:
    """A key that changes whenever the file does, and its size."""
    try:
        status = path.stat()
    except OSError:
        return _hashed(os.fsencode(path)), 0
    facts = b"%b %d %d %d" % (os.fsencode(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    return _hashed(facts), status.st_size


def _store(file: Path, keys: list[str], thumbnails: np.ndarray, found: NearCopies) -> None:
    with atomic_write(file, durable=False) as stream:
        np.savez(
            stream,
            keys=np.array(keys, bytes),
            digests=np.array(found.digests, bytes),
            groups=np.array(found.groups, bytes),
            was_cut=found.was_cut,
            thumbnails=thumbnails,
        )
    room = _CACHE_BYTES - file.stat().st_size
    others = {other: other.stat() for other in file.parent.iterdir() if other != file}
    for other in sorted(others, key=lambda other: -others[other].st_mtime):
        if (room := room - others[other].st_size) < 0:
            other.unlink()


def _hashed(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:24]
