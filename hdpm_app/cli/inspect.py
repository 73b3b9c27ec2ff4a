"""hdpm inspect"""

from pathlib import Path
from typing import Annotated

import typer

from hdpm_app.cli.output import JsonFlag, show, show_json, show_table
from hdpm_app.cli.progress import monitored


def inspect(
    folder: Annotated[Path, typer.Argument(metavar="DATASET", help="The dataset's folder.")],
    as_json: JsonFlag = False,
) -> None:
    """Count images and boxes, and list a dataset's problems."""
    from hdpm_core.data.opening import open_dataset

    with monitored() as monitor:
        dataset = open_dataset(folder, monitor)
    classes, splits = dataset.class_counts(), dataset.split_counts()
    if as_json:
        problems = [{"file": str(problem.file), "message": problem.message} for problem in dataset.problems]
        show_json({"images": len(dataset.images), "classes": classes, "splits": splits, "problems": problems})
        return

    show(f"Images in {dataset.root}: {len(dataset.images)}")
    if dataset.edited_images:
        show(f"With unsaved edits, which are counted here: {len(dataset.edited_images)}")
    for headings, counts in ((("split", "images"), splits), (("class", "boxes"), classes)):
        show()
        show_table(headings, ((name, str(count)) for name, count in counts.items()), numbers=(1,))
    show()
    show(f"Problems: {len(dataset.problems) or 'none'}")
    for problem in dataset.problems:
        show(f"  {problem.message}")
