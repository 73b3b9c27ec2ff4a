"""Listing a folder as its owner sees it, without the litter of archivers and file managers."""

import os
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from hdpm_core.base.errors import HdpmError

MAX_FILES = 500_000
_LITTER = {"__MACOSX", "@eaDir"}


def walk_files(folder: Path, on_error: Callable[[OSError], None]) -> Iterator[Path]:
    """Every visible file below `folder`, in a fixed order. A folder that links reach twice is listed once."""
    visited: set[str] = set()
    count = 0
    for parent, folders, files in os.walk(folder, onerror=on_error, followlinks=True):
        real = os.path.realpath(parent)
        if real in visited:
            folders.clear()
            continue
        visited.add(real)
        count += len(files)
        if count > MAX_FILES:
            raise HdpmError(f"{folder} holds more than {MAX_FILES:,} files. Choose a folder further down.")
        here = Path(parent)
        folders[:] = sorted(filter(_is_visible, folders), key=lambda name: ((here / name).is_symlink(), name))
        yield from (here / name for name in sorted(filter(_is_visible, files)))


def _is_visible(name: str) -> bool:
    return not name.startswith(".") and name not in _LITTER


def folded(name: str) -> str:
    """A name without the differences that file systems add: letter case, and how accents are composed."""
    return unicodedata.normalize("NFC", name).casefold()


def shared_start(*paths: Sequence[str]) -> int:
    """How many leading parts all of `paths` have in common."""
    differences = (index for index, parts in enumerate(zip(*paths, strict=False)) if len(set(parts)) > 1)
    return next(differences, min(map(len, paths)))
