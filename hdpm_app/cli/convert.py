"""hdpm convert"""

from pathlib import Path
from typing import Annotated, Literal

import typer

from hdpm_app.cli.output import note, show
from hdpm_app.cli.progress import monitored


def convert(
    folder: Annotated[Path, typer.Argument(metavar="DATASET", help="The dataset's folder.")],
    out: Annotated[Path, typer.Argument(metavar="OUT", help="A new or empty folder.")],
    to: Annotated[Literal["voc", "coco", "yolo"], typer.Option(help="The format to write.")],
) -> None:
    """Copy a dataset into another format."""
    from hdpm_core.data.formats.converting import convert_dataset
    from hdpm_core.data.opening import open_dataset

    with monitored() as monitor:
        dataset = open_dataset(folder, monitor)
        result = convert_dataset(dataset, out, to, monitor)
    if dataset.edited_images:
        note(f"Images whose unsaved edits are applied: {len(dataset.edited_images)}.")
    for remark in result.remarks:
        note(remark)
    show(f"Wrote {result.folder} (images: {result.images}, boxes: {result.boxes})")
