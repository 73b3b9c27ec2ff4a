"""hdpm gui. Qt aborts the process when it cannot open a window, so that is tried in another one first."""

import os
import re
import subprocess
import sys
from pathlib import Path
from typing import Annotated

import typer

from hdpm_core.base.errors import HdpmError

_TRY_QT = "from PySide6.QtWidgets import QApplication; QApplication([])"
_SECONDS_TO_WAIT = 30


def gui(
    path: Annotated[
        Path | None, typer.Argument(metavar="[PATH]", help="A dataset, run or model to open.")
    ] = None,
) -> None:
    """Open the window."""
    if path is not None and not path.exists():
        raise HdpmError(f"There is no file or folder {path}.")
    if reason := why_no_window():
        raise HdpmError(f"Cannot open the window. {reason} 'hdpm --help' lists the commands that need none.")

    from hdpm_app.launch import run_window

    raise typer.Exit(run_window(path))


def why_no_window() -> str | None:
    """The reason as a sentence, or None if a window can open."""
    if sys.platform != "linux":
        return None
    display = os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    if not display and not os.environ.get("QT_QPA_PLATFORM"):
        return "There is no display."
    try:
        trial = subprocess.run(
            [sys.executable, "-P", "-c", _TRY_QT],
            env={**os.environ, "QT_DEBUG_PLUGINS": "1", "QT_FORCE_STDERR_LOGGING": "1"},
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_SECONDS_TO_WAIT,
        )
    except subprocess.TimeoutExpired:
        return f"The display {display} does not answer."
    if trial.returncode == 0:
        return None
    if missing := re.search(r"([\w.+-]+): cannot open shared object file", trial.stderr):
        return f"Qt needs the system library {missing[1]}. Install the package that holds it."
    return f"Qt cannot use the display {display or os.environ['QT_QPA_PLATFORM']}."


def is_invisible() -> bool:
    """Whether Qt is set to draw where nobody can see it."""
    return os.environ.get("QT_QPA_PLATFORM", "").startswith(("offscreen", "minimal"))
