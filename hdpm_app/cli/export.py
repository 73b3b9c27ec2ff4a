"""hdpm export"""

from pathlib import Path
from typing import Annotated

import typer

from hdpm_app.cli.output import show
from hdpm_app.cli.progress import monitored
from hdpm_core.base.errors import HdpmError


def export(
    path: Annotated[Path, typer.Argument(metavar="MODEL", help="A run's folder or a .hdpm file.")],
    out: Annotated[Path, typer.Option(metavar="FILE.onnx", help="The file to write.")],
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the file if it exists.")] = False,
) -> None:
    """Write a model as one ONNX file, which needs only ONNX Runtime."""
    from hdpm_app.cli.opening import open_model
    from hdpm_core.export.onnx_file import export_onnx

    if out.is_dir() or out.suffix.lower() != ".onnx":
        raise HdpmError(f"Give --out the name of a file that ends in .onnx, not {out}.")
    if out.exists() and not overwrite:
        raise HdpmError(f"{out} exists already. Choose another --out, or add --overwrite.")
    model = open_model(path)
    with monitored() as monitor:
        export_onnx(model, out, monitor)
    show(f"Wrote {out}")
