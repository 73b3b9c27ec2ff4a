"""Puts off the slow imports until a background job needs them."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hdpm_app.state import tasks
else:

    class _OnFirstUse:
        def __getattr__(self, name: str) -> object:
            from hdpm_app.state import tasks

            return getattr(tasks, name)

    tasks = _OnFirstUse()

__all__ = ["tasks"]
