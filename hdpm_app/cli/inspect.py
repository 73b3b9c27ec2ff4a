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
    from hdpm_core.data.project import Project
    from hdpm_core.runs.project_runs import open_project

    with monitored() as monitor:
        dataset = open_project(folder, monitor)[0].dataset
    classes, splits = dataset.class_counts(), dataset.split_counts()
    near_copies = dataset.near_copies()
    if as_json:
        problems = [{"file": str(problem.file), "message": problem.message} for problem in dataset.problems]
        show_json(
            {
                "images": len(dataset.images),
                "classes": classes,
                "splits": splits,
                "automatic_split": any(image.split_is_automatic for image in dataset.images),
                "near_copies": [[image.name for image in group] for group in near_copies],
                "leaked_test_images": [image.name for image in dataset.leaked(dataset.images)],
                "remarks": dataset.split_remarks(),
                "problems": problems,
            }
        )
        return

    show(f"Images in {dataset.root}: {len(dataset.images)}")
    if dataset.edited_images:
        show(f"With unsaved edits, which are counted here: {len(dataset.edited_images)}")
    if near_copies:
        show(f"Groups of near-copies: {len(near_copies)}, with {sum(map(len, near_copies))} images")
    for remark in filter(None, (*dataset.split_remarks(), Project(dataset.root).remark)):
        show(remark)
    for headings, counts in ((("split", "images"), splits), (("class", "boxes"), classes)):
        show()
        show_table(headings, ((name, str(count)) for name, count in counts.items()), numbers=(1,))
    show()
    show(f"Problems: {len(dataset.problems) or 'none'}")
    for problem in dataset.problems:
        show(f"  {problem.message}")
