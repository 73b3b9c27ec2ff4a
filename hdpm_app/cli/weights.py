"""hdpm weights"""

from pathlib import Path
from typing import Annotated

import typer

from hdpm_app.cli.output import show
from hdpm_app.cli.progress import monitored
from hdpm_core.features import weights as store


def weights(
    folder: Annotated[
        Path | None, typer.Option("--from", metavar="FOLDER", help="Copy them from here, with no download.")
    ] = None,
) -> None:
    """Get the weights that pretrained features need."""
    if folder is not None:
        store.use_weights_folder(folder)
    else:
        with monitored() as monitor:
            store.fetch_weights(monitor)
    show(f"The weights of {store.WEIGHTS_NAME} are ready, in {store.weights_file()}")
