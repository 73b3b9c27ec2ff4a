"""hdpm cache"""

from typing import Annotated

import typer

from hdpm_app.cli.output import show
from hdpm_core.backbones.cache_space import GIGABYTE, cache_space, clear_cache, set_cache_limit


def cache(
    limit: Annotated[
        float | None, typer.Option(metavar="GB", help="Set its limit, from the next training on.")
    ] = None,
    clear: Annotated[bool, typer.Option("--clear", help="Empty it. Runs and edits are kept.")] = False,
) -> None:
    """Show the feature cache's place, size and limit."""
    if limit is not None:
        set_cache_limit(limit)
    if clear:
        clear_cache()
    space = cache_space()
    show(f"Folder: {space.folder}")
    show(f"Size:   {space.used / GIGABYTE:.2f} GB")
    show(f"Limit:  {space.limit / GIGABYTE:g} GB")
