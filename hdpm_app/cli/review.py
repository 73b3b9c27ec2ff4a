"""hdpm review"""

from pathlib import Path
from typing import Annotated, Any

import typer

from hdpm_app.cli.output import JsonFlag, note, show_json, show_table, voc_box
from hdpm_app.cli.progress import monitored
from hdpm_core.base.errors import HdpmError


def review(
    folder: Annotated[Path, typer.Argument(metavar="RUN", help="A folder that 'hdpm train' wrote.")],
    as_json: JsonFlag = False,
    dataset_folder: Annotated[
        Path | None,
        typer.Option("--dataset", metavar="DATASET", help="Where the run's dataset has moved to."),
    ] = None,
    again: Annotated[
        bool, typer.Option("--again", help="Examine the images anew, with the labels added since.")
    ] = False,
) -> None:
    """List the labels that may be wrong or missing, most suspect first."""
    from hdpm_core.data.opening import open_dataset
    from hdpm_core.review.gathering import gather_evidence
    from hdpm_core.review.queue import Queue
    from hdpm_core.runs.run_folder import load_run

    run = load_run(folder)
    if dataset_folder is None and not run.dataset_path.exists():
        raise HdpmError(
            f"The run's dataset is no longer at {run.dataset_path}. Give its place with --dataset."
        )
    with monitored() as monitor:
        dataset = open_dataset(dataset_folder or run.dataset_path, monitor)
        evidence = gather_evidence(run, dataset, monitor, again=again)
    if not run.finished:
        note(f"The run in {folder} is unfinished, so only its finished nodes count.")
    suspects = Queue(run, evidence).ranked(dataset)
    rows: list[dict[str, Any]] = [
        {
            "image": suspect.image,
            "class": suspect.class_name,
            "kind": suspect.kind,
            "box": voc_box(suspect.box.to_voc()),
            "suspicion": suspect.suspicion,
        }
        for suspect in suspects
    ]
    if as_json:
        show_json(rows)
    elif rows:
        cells = (
            (
                f"{suspect.suspicion:.2f}",
                suspect.image,
                suspect.class_name,
                suspect.kind,
                str(row["box"]),
                suspect.reason,
            )
            for row, suspect in zip(rows, suspects, strict=True)
        )
        show_table(("suspicion", "image", "class", "kind", "box", "why"), cells, numbers=(0,))
    else:
        note("No label is suspect.")
