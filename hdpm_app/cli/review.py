"""hdpm review"""

from pathlib import Path
from typing import Annotated

import typer

from hdpm_app.cli.output import JsonFlag, note, show_json, show_table, voc_box


def review(
    folder: Annotated[Path, typer.Argument(metavar="RUN", help="A folder that 'hdpm train' wrote.")],
    as_json: JsonFlag = False,
) -> None:
    """List the boxes that training found suspect, worst first."""
    from hdpm_core.review.outliers import rank_outliers
    from hdpm_core.runs.folder import load_run

    run = load_run(folder)
    if not run.finished:
        note(f"The run in {folder} is unfinished, so only its finished nodes count.")
    suspects = [(name, outlier) for name, tree in run.trees.items() for outlier in rank_outliers(tree)]
    suspects.sort(key=lambda suspect: -suspect[1].suspicion)
    rows = [
        {
            "image": outlier.sample.image,
            "class": class_name,
            "kind": outlier.kind,
            "box": voc_box(outlier.sample.box.to_voc()),
            "suspicion": float(outlier.suspicion),
        }
        for class_name, outlier in suspects
    ]
    if as_json:
        show_json(rows)
    elif rows:
        cells = (
            (f"{outlier.suspicion:.2f}", outlier.sample.image, class_name, str(row["box"]), outlier.reason)
            for row, (class_name, outlier) in zip(rows, suspects, strict=True)
        )
        show_table(("suspicion", "image", "class", "box", "why"), cells, numbers=(0,))
    else:
        note("No box is suspect.")
