"""hdpm export"""

import re
from pathlib import Path
from typing import Annotated

import typer

from hdpm_app.cli.model_argument import ModelArgument
from hdpm_app.cli.output import show
from hdpm_app.cli.progress import monitored
from hdpm_core.base.errors import HdpmError


def export(
    path: ModelArgument,
    out: Annotated[Path, typer.Option(metavar="FILE.onnx", help="The file to write.")],
    size: Annotated[
        str | None,
        typer.Option(
            metavar="WIDTHxHEIGHT",
            help="Take images of this size alone, as OpenVINO, OpenCV and TensorRT need. Such as 640x480.",
        ),
    ] = None,
    max_objects: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            help="With --size, the most objects to find in an image, all of them refined. "
            "By default it is 100, or more for a model that was trained on crowds.",
        ),
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the file if it exists.")] = False,
) -> None:
    """Write a model as one ONNX file, for ONNX Runtime or, with --size, for other runtimes too."""
    from hdpm_app.cli.opening import open_model
    from hdpm_core.export.onnx_file import export_onnx, limit_of

    if out.is_dir() or out.suffix.lower() != ".onnx":
        raise HdpmError(f"Give --out the name of a file that ends in .onnx, not {out}.")
    if out.exists() and not overwrite:
        raise HdpmError(f"{out} exists already. Choose another --out, or add --overwrite.")
    if (sides := re.fullmatch(r"(\d{1,9})[xX×](\d{1,9})", size or "")) is None and size is not None:
        raise HdpmError(f"Give --size as WIDTHxHEIGHT in pixels, such as 640x480, not {size!r}.")
    fixed = (int(sides[1]), int(sides[2])) if sides else None
    model = open_model(path)
    with monitored() as monitor:
        metadata = export_onnx(model, out, monitor, size=fixed, max_objects=max_objects)
    show(f"Wrote {out}")
    if limit := limit_of(metadata):
        show(f"{limit} --max-objects changes that.")
