"""hdpm detect"""

import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from hdpm_app.cli.output import MISTAKE, MODEL_HELP, JsonFlag, complain, note, show_json, show_table, voc_box
from hdpm_app.cli.progress import monitored
from hdpm_core.base.errors import HdpmError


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
            help="Do not fit boxes to the parts. HDPM's models still merge agreeing windows.",
        ),
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Find objects in images."""
    from hdpm_core.data.images import read_image
    from hdpm_core.runs.model_file import load_model

    model = load_model(model_path)
    if min_score is not None and (math.isnan(min_score) or (model.calibrated and not 0 <= min_score <= 1)):
        wanted = "a probability from 0 to 1" if model.calibrated else "a number"
        raise HdpmError(f"For {model_path}, --min-score must be {wanted}, not {min_score:g}.")
    names, failures = _image_names(places)

    def detect_in(name: str) -> list[dict[str, Any]] | HdpmError:
        try:
            image = read_image(Path(name))
        except HdpmError as error:
            return error
        found = model.detect(image, min_score=min_score, exact=exact, box_regression=not no_box_regression)
        return [
            {
                "image": name,
                "class": one.class_name,
                "score": float(one.score),
                "box": voc_box(one.box.to_voc()),
            }
            for one in found
        ]

    rows = []
    with monitored() as monitor:
        # One image is spread over the cores; several get a core each.
        results = [detect_in(names[0])] if len(names) == 1 else monitor.map(detect_in, names, "Detecting")
        for result in results:
            if isinstance(result, HdpmError):
                failures.append(result)
            else:
                rows += result

    if as_json:
        show_json(rows)
    elif rows:
        cells = ((row["image"], row["class"], f"{row['score']:.3f}", str(row["box"])) for row in rows)
        show_table(("image", "class", "score", "box"), cells, numbers=(2,))
    elif not failures:
        note("Nothing was found. A lower --min-score shows weaker detections.")
    for failure in failures:
        complain(str(failure))
    if failures:
        raise typer.Exit(MISTAKE)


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
