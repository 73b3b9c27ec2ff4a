"""Whether a window can open. Qt aborts the process when it cannot, so we find out first."""

import os
import re
import subprocess
import sys

_TRY_QT = "from PySide6.QtWidgets import QApplication; QApplication([])"
_SECONDS_TO_WAIT = 30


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
