"""Turns any exception into words for the user, and keeps the details of unexpected ones in a log."""

import traceback
from datetime import datetime
from pathlib import Path

from hdpm_core.base.errors import HdpmError
from hdpm_core.base.files import data_folder


def log_file() -> Path:
    return data_folder() / "errors.log"


def explain(error: BaseException) -> str:
    if isinstance(error, HdpmError):
        return str(error)
    cause = (
        f"Something unexpected went wrong: {str(error).partition(chr(10))[0][:200] or type(error).__name__}."
    )
    try:
        log_file().parent.mkdir(parents=True, exist_ok=True)
        with log_file().open("a", encoding="utf-8", errors="backslashreplace") as log:
            print(f"--- {datetime.now():%Y-%m-%d %H:%M:%S}", file=log)
            traceback.print_exception(error, file=log)
    except OSError:
        return f"{cause} The details could not be written to {log_file()}."
    return f"{cause} The details are in {log_file()}."
