"""Reading annotation files within limits, and changing parts of them while the rest stays as it was."""

import json
import os
import stat
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, AnyStr

import webencodings

from hdpm_core.base.errors import HdpmError

MAX_FILE_BYTES = 16 * 2**20  # of a file that describes one image
MAX_COLLECTION_BYTES = 1024 * 2**20  # of one that describes many
_PEEK_BYTES = 2**16


@dataclass(frozen=True)
class TextFile:
    path: Path
    text: str
    codec: str = "utf-8"
    byte_order_mark: bytes = b""

    @staticmethod
    def read(path: Path, limit: int) -> "TextFile":
        try:
            data = read_bytes(path, limit)
            text, encoding = webencodings.decode(data, "utf-8", errors="strict")
        except UnicodeError as error:
            raise HdpmError(f"Cannot read {path}: it is not in UTF-8. Save it as UTF-8.") from error
        except MemoryError:
            raise HdpmError(f"Cannot read {path}: there is not enough memory.") from None
        mark = "\ufeff".encode(codec := encoding.codec_info.name)
        return TextFile(path, text, codec, mark if data.startswith(mark) else b"")

    @property
    def newline(self) -> str:
        return "\r\n" if "\r\n" in self.text else "\n"

    def encoded(self, text: str) -> bytes:
        """Other text, stored as this file's was."""
        return self.byte_order_mark + text.encode(self.codec)

    def parsed(self, language: str, parse: Callable[[str], Any], error_type: type[Exception]) -> Any:
        try:
            return parse(self.text)
        except RecursionError:
            cause = "it is nested too deeply"
        except MemoryError:
            cause = "there is not enough memory"
        except (error_type, ValueError) as error:
            cause = f"it is not valid {language} ({' '.join(str(error).split())[:200]})"
        raise HdpmError(f"Cannot read {self.path}: {cause}.")

    def json(self) -> Any:
        return self.parsed("JSON", json.loads, json.JSONDecodeError)


def read_json(path: Path) -> Any:
    return TextFile.read(path, MAX_COLLECTION_BYTES).json()


def peek(path: Path) -> str:
    """The start of a file, well enough decoded to tell what kind it is."""
    return str(webencodings.decode(read_bytes(path, MAX_COLLECTION_BYTES, _PEEK_BYTES), "utf-8")[0])


def read_bytes(path: Path, limit: int, count: int = -1) -> bytes:
    try:
        status = os.stat(path)  # noqa: PTH116 (quicker, and called for every file)
        if not stat.S_ISREG(status.st_mode):
            raise HdpmError(f"Cannot read {path}: it is not an ordinary file.")
        if status.st_size > limit:
            raise HdpmError(f"Cannot read {path}: it is larger than {limit // 2**20:,} MiB.")
        with open(path, "rb", buffering=0) as stream:  # noqa: PTH123
            return stream.read(count)
    except OSError as error:
        raise HdpmError(f"Cannot read {path}: {error.strerror}.") from error


def spliced(document: AnyStr, splices: Iterable[tuple[int, int, AnyStr]]) -> AnyStr:
    """The document with each (start, end) replaced. Insertions at one place keep their order."""
    pieces: list[AnyStr] = []
    position = 0
    for start, end, text in sorted(splices, key=lambda splice: splice[:2]):
        pieces += [document[position:start], text]
        position = end
    pieces.append(document[position:])
    return document[:0].join(pieces)


def decimal(number: float, places: int = 9) -> str:
    """Without an exponent or needless zeros, so that a whole number reads as an integer."""
    return f"{number:.{places}f}".rstrip("0").removesuffix(".")
