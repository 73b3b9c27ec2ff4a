"""hdpm evaluate"""

from pathlib import Path
from typing import Annotated

import typer

from hdpm_app.cli.output import MODEL_HELP, JsonFlag, note, show_json, show_table
from hdpm_app.cli.progress import monitored
from hdpm_core.base.errors import HdpmError
from hdpm_core.data.classes import class_key


def evaluate(
    model_path: Annotated[Path, typer.Argument(metavar="MODEL", help=MODEL_HELP)],
    folder: Annotated[Path, typer.Argument(metavar="DATASET", help="The dataset's folder.")],
    split: Annotated[str, typer.Option(metavar="NAME", help="train, val, trainval or test.")] = "test",
    root_only: Annotated[bool, typer.Option("--root-only", help="Use the root DPM alone.")] = False,
    against: Annotated[
        Path | None, typer.Option(metavar="MODEL", help="Another model, over which to measure the gain.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Measure a model's average precision, in percent."""
    from hdpm_core.data.opening import open_dataset
    from hdpm_core.evaluation.bootstrap import paired_gain
    from hdpm_core.runs.evaluating import outcomes_by_class
    from hdpm_core.runs.model_file import load_model

    model, rival = load_model(model_path), load_model(against) if against else None
    if rival and not set(map(class_key, model.class_names)) & set(map(class_key, rival.class_names)):
        raise HdpmError(f"{model_path} and {against} have no class in common.")
    with monitored() as monitor:
        dataset = open_dataset(folder, monitor)
        if edited := {image.name for image in dataset.split(split)}.intersection(dataset.edited_images):
            note(f"Images of this split whose unsaved edits are applied: {len(edited)}.")
        found = outcomes_by_class(model.root_only() if root_only else model, dataset, split, monitor)
        others = outcomes_by_class(rival, dataset, split, monitor) if rival else {}
    baselines = {dataset.resolve_class(name): outcomes for name, outcomes in others.items()}
    classes: dict[str, dict[str, object]] = {}
    rows = []
    for name, outcomes in found.items():
        curve = outcomes.curve
        classes[name] = {"ap11": curve.ap11, "ap": curve.ap}
        comparison = ["", "", ""] if rival else []
        if (baseline := baselines.get(dataset.resolve_class(name))) is not None:
            gain, ap = paired_gain([(baseline, outcomes)]), baseline.curve.ap
            classes[name]["against"] = {"ap": ap, "gain": gain.points, "low": gain.low, "high": gain.high}
            comparison = [f"{ap:.1f}", str(gain), gain.interval]
        rows.append([name, f"{curve.ap:.1f}", f"{curve.ap11:.1f}", *comparison])
    if as_json:
        show_json({"classes": classes})
    else:
        more = ["other's AP", "gain", "95% interval"] if rival else []
        show_table(["class", "AP", "11-point AP", *more], rows, numbers=range(1, 6))
