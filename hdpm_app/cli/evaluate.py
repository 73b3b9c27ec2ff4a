"""hdpm evaluate"""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hdpm_app.cli.output import MODEL_HELP, JsonFlag, note, show, show_json, show_table
from hdpm_app.cli.progress import monitored
from hdpm_core.base.errors import HdpmError
from hdpm_core.data.classes import class_key

if TYPE_CHECKING:
    from hdpm_core.data.dataset import ImageRecord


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
    from hdpm_app.cli.opening import open_model
    from hdpm_core.data.opening import open_dataset
    from hdpm_core.evaluation import scoring
    from hdpm_core.metrics.bootstrap import paired_gain

    model, rival = open_model(model_path), open_model(against) if against else None
    if rival and not set(map(class_key, model.class_names)) & set(map(class_key, rival.class_names)):
        raise HdpmError(f"{model_path} and {against} have no class in common.")
    with monitored() as monitor:
        dataset = open_dataset(folder, monitor)
        for remark in dataset.edit_remarks(images := dataset.split(split)):
            note(remark)
        found = scoring.evaluate(model.root_only() if root_only else model, dataset, split, monitor)
        others = scoring.evaluate(rival, dataset, split, monitor) if rival else {}
    for path in filter(None, (model_path, against)):
        _warn_if_trained_on(path, images)
    for remark in dataset.split_remarks(images):
        note(remark)
    baselines = {dataset.resolve_class(name): accuracy for name, accuracy in others.items()}
    classes: dict[str, dict[str, object]] = {}
    rows = []
    for name, own in found.items():
        classes[name] = {"ap11": own.ap11, "ap": own.ap, "ap50_95": own.ap50_95}
        comparison = ["", "", ""] if rival else []
        if (baseline := baselines.get(dataset.resolve_class(name))) is not None:
            gain, ap = paired_gain([(baseline.matches, own.matches)]), baseline.ap
            classes[name]["against"] = {"ap": ap, "gain": gain.points, "low": gain.low, "high": gain.high}
            comparison = [f"{ap:.1f}", str(gain), gain.interval]
        rows.append([name, f"{own.ap:.1f}", f"{own.ap11:.1f}", f"{own.ap50_95:.1f}", *comparison])
    map50, map50_95 = scoring.mean_aps(found)
    if as_json:
        show_json(
            {
                "map50": map50,
                "map": map50_95,
                "leaked_images": len(dataset.leaked(images)),
                "classes": classes,
            }
        )
    else:
        more = ["other's AP", "gain", "95% interval"] if rival else []
        show_table(["class", "AP", "11-point AP", "AP50:95", *more], rows, numbers=range(1, 7))
        show(f"By COCO's rules, mAP50 is {map50:.1f} and mAP50:95 is {map50_95:.1f}.")


def _warn_if_trained_on(path: Path, images: Sequence["ImageRecord"]) -> None:
    """Training takes in the val split too, which is easily forgotten. Only a run knows its images."""
    from hdpm_core.evaluation.assessment import count_trained_on, provenance
    from hdpm_core.io.run_folder import load_run

    with suppress(HdpmError):
        samples = [sample for tree in load_run(path).trees.values() for sample in tree.samples]
        if count := count_trained_on(samples, images):
            note(f"{path}: {provenance(count)}")
