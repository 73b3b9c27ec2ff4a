"""The user's side of the pyramid cache: where it is, how large it is and may be, and clearing it."""

import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from hdpm_core.base.errors import HdpmError
from hdpm_core.base.files import atomic_write, cache_folder, data_folder

GIGABYTE = 10**9
DEFAULT_LIMIT = 10 * GIGABYTE  # some 6,000 photos of 500×375
DISK_RESERVE = 2**30  # bytes that the cache leaves free for the run itself


@dataclass(frozen=True)
class CacheSpace:
    folder: Path
    used: int  # bytes
    limit: int


def pyramid_folder() -> Path:
    return cache_folder() / "pyramids"


def cache_space() -> CacheSpace:
    used = 0
    for path in pyramid_folder().glob("*"):
        with suppress(OSError):  # a training may just have dropped it
            used += path.stat().st_size
    return CacheSpace(pyramid_folder(), used, cache_limit())


def cache_limit() -> int:
    """In bytes."""
    try:
        return int(json.loads(_limit_file().read_bytes())["limit"])
    except (OSError, ValueError, LookupError, TypeError, OverflowError):
        return DEFAULT_LIMIT


def set_cache_limit(gigabytes: float) -> None:
    """It holds from the next training on."""
    if not 0 <= gigabytes <= 1e6:
        raise HdpmError(f"The cache's limit must be 0 to a million gigabytes, not {gigabytes}.")
    with atomic_write(_limit_file()) as stream:
        stream.write(json.dumps({"version": 1, "limit": round(gigabytes * GIGABYTE)}).encode())


def clear_cache() -> None:
    """Safe during training, which then computes its features again. It removes all that it can."""
    failures = []
    for path in pyramid_folder().glob("*"):
        try:
            path.unlink(missing_ok=True)
        except OSError as error:  # Windows keeps a file while a job has it mapped
            failures.append(error)
    if failures:
        raise HdpmError(
            f"The cache in {pyramid_folder()} is cleared but for {len(failures):,} of its files, which may "
            f"be in use: {failures[0].strerror}."
        )


def _limit_file() -> Path:
    return data_folder() / "cache-limit.json"
