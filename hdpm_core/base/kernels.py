"""How kernels are compiled, and kept compiled.

Numba's own cache would run stale code after a change to a kernel in another file, and fails on a damaged
file or a full disk. So we keep its driver and give it a storage of our own.
"""

import hashlib
import pickle
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.serialize import dumps

from hdpm_core.base.errors import HdpmError
from hdpm_core.base.files import atomic_write

Function = TypeVar("Function", bound=Callable[..., Any])

_FAST_MATH = {"contract", "nsz", "arcp"}  # these keep infinities, and the order of sums


def kernel(function: Function) -> Function:
    """Compile on first use: serial and free of the GIL, for the thread pool."""
    compiled: Any = numba.njit(nogil=True, fastmath=_FAST_MATH, error_model="numpy")(function)
    with suppress(RuntimeError):  # no folder is writable, so each process compiles for itself
        driver: Any = FunctionCache(function)
        compiled._cache = driver
        driver._cache_file = _Storage(Path(driver.cache_path), f"{function.__module__}.{function.__name__}")
        # The storage makes its own folder, and survives failing to.
        driver._impl.locator.ensure_cache_path = lambda: None
    return compiled


@contextmanager
def on_first_compilation(tell: Callable[[], None]) -> Iterator[None]:
    """Call `tell` once if a kernel has to be compiled meanwhile."""

    class Teller(event.Listener):
        told = False

        def on_start(self, _: Any) -> None:
            if not self.told:
                self.told = True
                tell()

        def on_end(self, _: Any) -> None:
            pass

    with event.install_listener("numba:compile", Teller()):
        yield


class _Storage:
    """A file for each signature and processor: a checksum, then Numba's pickle of the machine code."""

    def __init__(self, folder: Path, name: str) -> None:
        self._folder, self._name = folder, name

    def load(self, key: Any) -> Any:
        with suppress(OSError):
            content = self._path(key).read_bytes()
            if content[:32] == _checksum(content[32:]):
                return pickle.loads(content[32:])
        return None

    def save(self, key: Any, data: Any) -> None:
        content = dumps(data)
        with suppress(HdpmError), atomic_write(self._path(key), durable=False) as stream:
            stream.write(_checksum(content) + content)

    def _path(self, key: Any) -> Path:
        return self._folder / f"{self._name}.{hashlib.sha256(repr(key).encode()).hexdigest()[:16]}.kernel"


def _checksum(content: bytes) -> bytes:
    return hashlib.sha256(_build_digest() + content).digest()


@cache
def _build_digest() -> bytes:
    """Of all that shapes the machine code: Numba, and the kernels' sources."""
    core = Path(__file__).parents[1]
    digest = hashlib.sha256(numba.__version__.encode())
    for path in kernel_sources(core):
        digest.update(path.read_bytes())
    return digest.digest()


def kernel_sources(package: Path) -> list[Path]:
    """The files that hold kernels, and those that they import from, whose constants are compiled in."""
    texts = {path: path.read_text("utf-8") for path in package.rglob("*.py")}
    holders = {path: text for path, text in texts.items() if "\n@kernel" in text}
    modules = re.findall(rf"^from {package.name}\.([\w.]+) import", "".join(holders.values()), re.MULTILINE)
    imported = {package / f"{module.replace('.', '/')}.py" for module in modules}
    return sorted(holders.keys() | (imported & texts.keys()))
