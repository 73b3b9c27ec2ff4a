"""hdpm report"""

from pathlib import Path
from typing import Annotated

import typer

from hdpm_app.cli.output import note, show
from hdpm_app.cli.progress import monitored
from hdpm_app.state.tracing import relocated
from hdpm_core.base.errors import HdpmError


def report(
    folder: Annotated[Path, typer.Argument(metavar="RUN", help="A folder that 'hdpm train' wrote.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The HTML file to write.")] = Path("report.html"),
    dataset_path: Annotated[
        Path | None, typer.Option("--dataset", metavar="DATASET", help="The run's dataset, if it has moved.")
    ] = None,
    split: Annotated[
        str | None, typer.Option(metavar="NAME", help="The split for the curves: test, where there is one.")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace FILE if it exists.")] = False,
) -> None:
    """Write a run's tree, clusters, outliers and curves as one HTML file."""
    from hdpm_app.cli.opening import open_dataset_for
    from hdpm_core.report.page import write_report
    from hdpm_core.runs.run_folder import load_run

    run = load_run(folder)
    if out.is_dir():
        raise HdpmError(f"{out} is a folder. Give --out the name of a file.")
    if out.exists() and not overwrite:
        raise HdpmError(f"{out} exists already. Choose another --out, or add --overwrite.")
    with monitored() as monitor:
        if dataset_path or run.dataset_path.is_dir():
            dataset = open_dataset_for(dataset_path or run.dataset_path, [folder], monitor)
        else:
            dataset = None
            note(f"There is no {run.dataset_path}, so the report has only the trees. See --dataset.")
        write_report(relocated(run, dataset), dataset, out, split, monitor)
    show(f"Wrote {out}")
