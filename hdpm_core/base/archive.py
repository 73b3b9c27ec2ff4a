"""The container of models and trained nodes: a zip of one JSON header and NumPy arrays, never a pickle."""

import json
import math
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from hdpm_core.base.errors import HdpmError
from hdpm_core.base.files import atomic_write, patiently

Arrays = dict[str, np.ndarray]
Archive = tuple[dict[str, Any], Arrays]  # a header, and arrays by name

_HEADER = "header.json"
_MOST_BYTES = 2 * 2**30  # unpacked; a thousand classes of twenty components each come to half of this
_MOST_HEADER_BYTES = 16 * 2**20


def write_archive(path: Path, header: dict[str, Any], arrays: Mapping[str, np.ndarray]) -> None:
    """Equal content gives equal bytes."""
    with atomic_write(path) as stream, zipfile.ZipFile(stream, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_HEADER), json.dumps(header, indent=1))
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w") as member:
                np.lib.format.write_array(member, np.ascontiguousarray(array), allow_pickle=False)


def read_archive(path: Path) -> Archive:
    """Call it inside `explaining`."""
    with patiently(lambda: zipfile.ZipFile(path)) as archive:
        if sum(member.file_size for member in archive.infolist()) > _MOST_BYTES:
            raise ValueError("it unpacks to more than 2 GB")
        if archive.getinfo(_HEADER).file_size > _MOST_HEADER_BYTES:
            raise ValueError("its header is larger than 16 MB")
        arrays = {}
        for member in archive.infolist():
            if member.filename.endswith(".npy"):
                with archive.open(member) as stream:
                    arrays[member.filename.removesuffix(".npy")] = np.lib.format.read_array(
                        stream, allow_pickle=False
                    )
        return json.loads(archive.read(_HEADER)), arrays


def finite_numbers(values: dict[str, Any]) -> dict[str, float]:
    if not all(math.isfinite(value) for value in values.values()):
        raise ValueError("a number is not finite")
    return {name: float(value) for name, value in values.items()}


def check_format(path: Path, header: dict[str, Any], name: str, version: int) -> None:
    if header["format"] != name:
        raise HdpmError(f"{path} is not an {name} file.")
    if header["version"] > version:
        raise HdpmError(
            f"{path} has version {header['version']} of the {name} format, and this program reads up to "
            f"version {version}. Update HDPM to open it."
        )


@contextmanager
def explaining(path: Path, what: str) -> Iterator[None]:
    """Turn any failure to make sense of a stored file into one line that names it."""
    try:
        yield
    except HdpmError:
        raise
    except Exception as error:  # damage shows itself as almost any kind of exception
        cause = getattr(error, "strerror", None)
        if cause is None:
            cause = f"it is damaged, or not a {what}"
            if type(error) is ValueError:  # as our own checks raise; other kinds speak only to programmers
                cause += f" ({' '.join(str(error).split())[:100]})"
        raise HdpmError(f"Cannot open the {what} {path}: {cause}.") from error
