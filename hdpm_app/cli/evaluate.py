"""hdpm evaluate"""

from pathlib import Path
from typing import Annotated

import typer

from hdpm_app.cli.output import MODEL_HELP, JsonFlag, note, show_json, show_table
from hdpm_app.cli.progress import monitored


def evaluate(
    model_path: Annotated[Path, typer.Argument(metavar="MODEL", help=MODEL_HELP)],
    folder: Annotated[Path, typer.Argument(metavar="DATASET", help="The dataset's folder.")],
    split: Annotated[str, typer.Option(metavar="NAME", help="train, val, trainval or test.")] = "test",
    root_only: Annotated[bool, typer.Option("--root-only", help="Use the root DPM alone.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Measure a model's average precision, in percent."""
    from hdpm_core.data.opening import open_dataset
    from hdpm_core.runs import evaluating
    from hdpm_core.runs.model_file import load_model

    model = load_model(model_path)
    with monitored() as monitor:
        dataset = open_dataset(folder, monitor)
        if edited := {image.name for image in dataset.split(split)}.intersection(dataset.edited_images):
            note(f"Images of this split whose unsaved edits are applied: {len(edited)}.")
        curves = evaluating.evaluate(model.root_only() if root_only else model, dataset, split, monitor)
    if as_json:
        show_json({"classes": {name: {"ap11": curve.ap11, "ap": curve.ap} for name, curve in curves.items()}})
    else:
        rows = ((name, f"{curve.ap:.1f}", f"{curve.ap11:.1f}") for name, curve in curves.items())
        show_table(("class", "AP", "11-point AP"), rows, numbers=(1, 2))
