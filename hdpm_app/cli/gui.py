"""hdpm gui"""

from pathlib import Path
from typing import Annotated

import typer

from hdpm_app.cli.display import why_no_window
from hdpm_core.base.errors import HdpmError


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
