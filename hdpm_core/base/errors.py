"""The exceptions that callers are expected to handle."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


class HdpmError(Exception):
    """Something that the user can put right. The message is one line that names the file or the cause."""


class Stopped(Exception):
    """The stop flag was raised. Finished work has been kept."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise HdpmError(message)


@contextmanager
def on_os_error(
    failure: str, cause: Callable[[OSError], object] = lambda error: error.strerror or error
) -> Iterator[None]:
    """Raise an OSError again as an HdpmError, such as "Cannot read a.jpg: Permission denied."."""
    try:
        yield
    except OSError as error:
        raise HdpmError(f"{failure}: {cause(error)}.") from error
