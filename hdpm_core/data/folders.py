"""Listing a folder as its owner sees it, without the litter of archivers and file managers."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote

from hdpm_core.base.errors import HdpmError
from hdpm_core.base.events import Progress
from hdpm_core.base.monitor import Monitor

MAX_FILES = 500_000
_LITTER = {"__MACOSX", "@eaDir"}
_FILES_PER_REPORT = 100
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}(-|__)")
_NUMBER = re.compile(r"[0-9]+")


@dataclass(frozen=True)
class Listing:
    """The files of a dataset. Readers take theirs from here, so a path in a file never leads outside."""

    root: Path
    images: list[Path]
    others: dict[str, list[Path]]  # by suffix, in lower case
    errors: list[OSError]
    monitor: Monitor

    @staticmethod
    def of(root: Path, image_suffixes: Collection[str], monitor: Monitor) -> "Listing":
        listing = Listing(root, [], defaultdict(list), [], monitor)
        for file in walk_files(root, listing.errors.append):
            monitor.check()
            if (suffix := file.suffix.lower()) not in image_suffixes:
                listing.others[suffix].append(file)
            else:
                listing.images.append(file)
        return listing

    def files(self, *suffixes: str) -> list[Path]:
        return [file for suffix in suffixes for file in self.others.get(suffix, ())]

    def folder_of(self, file: Path) -> tuple[str, ...]:
        return file.parts[len(self.root.parts) : -1]

    def shown(self, path: Path) -> str:
        """For a message."""
        return "/".join(path.parts[len(self.root.parts) :]) or self.root.name

    def images_named(self, name: str) -> Sequence[Path]:
        """The images with this file name or stem, as it is or as Label Studio and its like spell it."""
        if exact := self._by_name.get(folded(name)):
            return exact
        plain = folded(unquote(name))
        if plain in self._by_plain_name or (uploaded := _UPLOAD_PREFIX.sub("", plain)) == plain:
            return self._by_plain_name.get(plain, ())
        return self._by_plain_name.get(uploaded) or self._by_uploaded_name.get(uploaded, ())

    @cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        return self._index(folded)

    @cached_property
    def _by_plain_name(self) -> dict[str, list[Path]]:
        encoded = any("%" in name for name in self._by_name)
        return self._index(lambda name: folded(unquote(name))) if encoded else self._by_name

    @cached_property
    def _by_uploaded_name(self) -> dict[str, list[Path]]:
        """Label Studio stores `my cat (1).jpg` as `my_cat_1.jpg`."""
        return self._index(lambda name: re.sub(r"[^-\w.]", "", folded(name).replace(" ", "_")))

    def _index(self, spelling: Callable[[str], str]) -> dict[str, list[Path]]:
        index = defaultdict(list)
        for image in self.images:
            index[spelling(image.stem)].append(image)
            index[spelling(image.name)].append(image)
        return index

    def reporting(self, files: Sequence[Path], task: str) -> Iterator[Path]:
        # Not on the pool: the work holds the GIL, and starting the pool loads the heavy libraries.
        for done, file in enumerate(files, start=1):
            self.monitor.check()
            yield file
            if done % _FILES_PER_REPORT == 0 or done == len(files):
                self.monitor.report(Progress(task, done, len(files)))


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


def natural_key(name: str) -> str:
    """Sorts as people do: `img2` before `IMG10`."""
    return _NUMBER.sub(lambda number: number[0].zfill(20), name.casefold())


def shared_start(*paths: Sequence[str]) -> int:
    """How many leading parts all of `paths` have in common."""
    return len(os.path.commonprefix([tuple(path) for path in paths]))  # noqa: RUF071


def written_parts(path: str) -> tuple[str, ...]:
    """The names in a path that a file gives, from whichever system. They are only ever compared."""
    return tuple(part for part in path.replace("\\", "/").split("/") if part not in ("", ".", ".."))


def words(name: str) -> list[str]:
    """The words and numbers in a name such as `trainImages_2017`, in lower case."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", name)
    return re.findall(r"[^\W\d_]+|\d+", folded(spaced).replace("jpegimages", "images"))
