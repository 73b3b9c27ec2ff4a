"""Puts off the slow imports until a background job needs them."""

from typing import TYPE_CHECKING

from hdpm_core.data.collector import collector_paused

if TYPE_CHECKING:
    from hdpm_app.state import tasks
else:

    class _OnFirstUse:
        def __getattr__(self, name: str) -> object:
            with collector_paused():  # it would halt the window, going through all that is imported
                from hdpm_app.state import tasks

            return getattr(tasks, name)

    tasks = _OnFirstUse()

__all__ = ["tasks"]
