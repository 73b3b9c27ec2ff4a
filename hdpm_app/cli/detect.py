"""hdpm detect"""

import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from hdpm_app.cli.output import (
    MISTAKE,
    MODEL_HELP,
    JsonFlag,
    complain,
    note,
    show,
    show_json,
    show_table,
    voc_box,
)
from hdpm_app.cli.progress import monitored
from hdpm_core.base.errors import HdpmError

if TYPE_CHECKING:
    from hdpm_core.export.results import Results

_MOST_ZOOM = 8


def detect(
    model_path: Annotated[Path, typer.Argument(metavar="MODEL", help=MODEL_HELP)],
    places: Annotated[
        list[str], typer.Argument(metavar="IMAGE_OR_FOLDER...", help="Folders are searched at any depth.")
    ],
    min_score: Annotated[
        float | None,
        typer.Option(
            metavar="S", help="A probability, or a margin for a .mat. The model's own unless given."
        ),
    ] = None,
    exact: Annotated[
        bool,
        typer.Option("--exact", help="Score in floating point instead of bytes."),
    ] = False,
    no_box_regression: Annotated[
        bool,
        typer.Option(
            "--no-box-regression",
            help="Do not move boxes to the object's edges. HDPM's models still merge agreeing windows.",
        ),
    ] = False,
    zoom: Annotated[
        float, typer.Option(metavar="Z", help="Look for smaller objects: 2 finds those of half the size.")
    ] = 1.0,
    to: Annotated[
        Literal["voc", "coco", "yolo", "csv", "json", "coco-results", "devkit", "images"] | None,
        typer.Option(help="Export the detections in this form, to --out."),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="PATH", help="A new file for csv, json and coco-results, or else a new or empty folder."
        ),
    ] = None,
    dataset: Annotated[
        Path | None,
        typer.Option(
            metavar="PATH",
            help="For coco-results: the COCO file or dataset whose ids to use. By default, the images' own.",
        ),
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Let the export replace the files of an earlier one.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Find objects in images."""
    from hdpm_app.cli.opening import open_model, run_header
    from hdpm_core.detector.inference import Photo, detect_images
    from hdpm_core.detector.model import DetectOptions
    from hdpm_core.export.coco_ids import CocoIds
    from hdpm_core.export.exporting import export_detections
    from hdpm_core.export.results import Results

    run = run_header(model_path)
    _check_export(to, out, overwrite, [*map(Path, places), *([run.dataset_path] if run else [])])
    if dataset and to != "coco-results":
        raise HdpmError("--dataset goes only with --to coco-results.")
    if not 1 <= zoom <= _MOST_ZOOM:
        raise HdpmError(f"--zoom must be from 1 to {_MOST_ZOOM}, not {zoom:g}.")
    model = open_model(model_path)
    if min_score is not None and (math.isnan(min_score) or (model.calibrated and not 0 <= min_score <= 1)):
        wanted = "a probability from 0 to 1" if model.calibrated else "a number"
        raise HdpmError(f"For {model_path}, --min-score must be {wanted}, not {min_score:g}.")
    names, failures = _image_names(places)
    ids = None
    if to == "coco-results" and names:
        ids = CocoIds.find([Path(name) for name in names], dataset)
        min_score = model.lowest_score if min_score is None else min_score  # AP needs the whole curve

    photos = {}
    for name in names:
        try:
            photos[name] = Photo(Path(name), ids is None or ids.is_upright(Path(name)))
        except HdpmError as error:
            failures.append(error)
    options = DetectOptions(min_score, zoom, exact, box_regression=not no_box_regression)
    with monitored() as monitor:
        outcomes = detect_images(
            model, list(photos.values()), options, monitor, "Detecting" if names[1:] else None
        )
        predictions = {}
        for name, outcome in zip(photos, outcomes, strict=True):
            if isinstance(outcome, HdpmError):
                failures.append(outcome)
            elif isinstance(outcome, Exception):
                raise outcome
            else:
                predictions[name] = outcome
        results = Results(
            list(predictions.values()), dict.fromkeys(model.class_names, -math.inf), model.calibrated
        )
        found_count = sum(len(prediction.detections) for prediction in results.predictions)
        if as_json or (found_count and out is None):
            _print(list(predictions), results, as_json)
        for failure in failures:
            complain(str(failure))
        if to and out and predictions:
            for remark in export_detections(results, out, to, monitor, overwrite=overwrite, coco_ids=ids):
                note(remark)
            (note if as_json else show)(
                f"Wrote {out} (images: {len(predictions)}, detections: {found_count})"
            )
    if failures:
        raise typer.Exit(MISTAKE)
    if not found_count and not as_json:
        note("Nothing was found. A lower --min-score shows weaker detections.")


def _check_export(to: str | None, out: Path | None, overwrite: bool, sources: Sequence[Path]) -> None:
    """Before the search, which may be long. `sources` are the places searched, and the run's dataset."""
    from hdpm_core.base.monitor import Monitor
    from hdpm_core.export.exporting import check_export
    from hdpm_core.export.forms import EXPORTS, Occupied

    if (to is None) != (out is None):
        raise HdpmError("An export needs both --to and --out.")
    if to is None or out is None:
        return
    for source in sources if EXPORTS[to].holds_images else ():
        # In a dataset, the copies would be trained on, and the model's guesses taken for labels.
        if Path(os.path.realpath(out)).is_relative_to(os.path.realpath(source)):
            raise HdpmError(
                f"{out} is inside {source}, which would then hold copies of the images. Choose another --out."
            )
    try:
        check_export(out, to, Monitor(), overwrite=overwrite)
    except Occupied as error:
        raise HdpmError(f"{error} Choose another place, or add --overwrite.") from None


def _print(names: Sequence[str], results: "Results", as_json: bool) -> None:
    rows = [
        {"image": name, "class": each.class_name, "score": each.score, "box": voc_box(each.box.to_voc())}
        for name, prediction in zip(names, results.predictions, strict=True)
        for each in results.of(prediction)
    ]
    if as_json:
        show_json(rows)
    else:
        cells = ((str(r["image"]), str(r["class"]), f"{r['score']:.3f}", str(r["box"])) for r in rows)
        show_table(("image", "class", "score", "box"), cells, numbers=(2,))


def _image_names(places: Sequence[str]) -> tuple[list[str], list[HdpmError]]:
    """Each image's path, spelt as the user gave it, and what was wrong with any folder."""
    from hdpm_core.data.images import find_images

    names, failures = [], []
    for place in places:
        try:
            files = find_images([Path(place)])
            if not files:
                raise HdpmError(f"There are no images in {place}.")
        except HdpmError as error:
            failures.append(error)
            continue
        names += [
            place if file == Path(place) else os.path.join(place, file.relative_to(place))  # noqa: PTH118
            for file in files
        ]
    return list(dict.fromkeys(names)), failures
