"""hdpm weights"""

from pathlib import Path
from typing import Annotated

import typer

from hdpm_app.cli.output import show
from hdpm_app.cli.progress import monitored
from hdpm_core.backbones.weights import ALL_WEIGHTS, DINOV2, RESNET18, take_from_folder


def weights(
    folder: Annotated[
        Path | None, typer.Option("--from", metavar="FOLDER", help="Copy them from here, with no download.")
    ] = None,
    everything: Annotated[
        bool, typer.Option("--all", help="Also those for a box from a click, and for tuned models.")
    ] = False,
) -> None:
    """Get the weights of the pretrained networks."""
    if folder is not None:
        take_from_folder(folder, ALL_WEIGHTS)
    else:
        with monitored() as monitor:
            for network in ALL_WEIGHTS if everything else (DINOV2, RESNET18):
                network.fetch(monitor)
    for network in ALL_WEIGHTS:
        state = (
            f"ready, in {network.file}" if network.ready else f"not on this computer ({network.megabytes} MB)"
        )
        show(f"The weights of {network.name} are {state}")
