"""Detections as rows: CSV, JSON and the VOC devkit's results in VOC pixels, and COCO's results in its own."""

import csv
import io
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hdpm_core.base.errors import HdpmError
from hdpm_core.base.monitor import Monitor
from hdpm_core.base.wording import some
from hdpm_core.data.formats.converting import unique_stems
from hdpm_core.data.resizing import in_proportion
from hdpm_core.export.coco_ids import CocoIds
from hdpm_core.export.ownership import CSV_HEADER
from hdpm_core.export.results import Results, image_names
from hdpm_core.model.tree import node_title
from hdpm_core.ops.detections import Detection

_FORMULA_STARTS = ("=", "+", "-", "@")


def write_json(results: Results, file: Path, monitor: Monitor) -> None:
    file.write_text(json.dumps(list(_rows(results, monitor)), indent=1))


def write_csv(results: Results, file: Path, monitor: Monitor) -> None:
    with csv_writer(file, CSV_HEADER) as writer:
        writer.writerows(map(csv_cells, _rows(results, monitor)))


def write_devkit(results: Results, folder: Path, monitor: Monitor) -> None:
    """A file for each class, as the devkit's `VOCevaldet` reads them."""
    texts = {name: io.StringIO() for name in results.thresholds}
    names = image_names([prediction.photo.path for prediction in results.predictions])
    for prediction, name in zip(results.predictions, _words(names), strict=True):
        monitor.check()
        for detection in results.of(prediction):
            print(
                name,
                detection.score,
                *(f"{edge:.2f}" for edge in detection.box.to_voc()),
                file=texts[detection.class_name],
            )
    folder.mkdir()
    for word, text in zip(_words([f"comp3_det_test_{name}" for name in texts]), texts.values(), strict=True):
        (folder / f"{word}.txt").write_bytes(text.getvalue().encode())


def write_coco_results(results: Results, file: Path, ids: CocoIds) -> list[str]:
    """The list that pycocotools' `loadRes` takes. Returns sentences on what the COCO file has no id for."""
    truth = ids.document.file
    categories = {name: ids.category_id(name) for name in results.thresholds}
    unnamed = [name for name, number in categories.items() if number is None]
    if len(unnamed) == len(categories):
        raise HdpmError(f"{truth} has none of the model's classes: {some(unnamed)}.")
    rows, unlisted, stretched = [], [], []
    resized = ids.resized({prediction.photo.path: prediction.size for prediction in results.predictions})
    for prediction in results.predictions:
        path, (width, height) = prediction.photo.path, prediction.size
        if path not in ids.images:
            unlisted.append(path.name)
            continue
        # The ground truth of an image that was resized since is still in the size that the file gives.
        listed = resized.get(path, prediction.size)
        across, down = listed[0] / width, listed[1] / height
        if not in_proportion(listed, prediction.size):
            stretched.append(path.name)
        for detection in results.of(prediction):
            if (category := categories[detection.class_name]) is not None:
                box = detection.box
                bbox = (box.x0 * across, box.y0 * down, box.width * across, box.height * down)
                rows.append(
                    {
                        "image_id": ids.images[path]["id"],
                        "category_id": category,
                        "bbox": [round(number, 2) for number in bbox],
                        "score": round(detection.score, 6),
                    }
                )
    file.write_text(json.dumps(rows))
    remarks = (
        ("Classes that it lacks are left out", unnamed),
        ("Images that it lacks are left out", unlisted),
        ("Images to which it gives another shape are taken to be stretched, and not cropped", stretched),
    )
    return [
        f"The ids are those of {truth}.",
        *(f"{what}: {some(names)}." for what, names in remarks if names),
    ]


def _words(names: list[str]) -> Iterator[str]:
    """The devkit splits its lines at spaces."""
    return unique_stems(("_".join(name.split()), "") for name in names)


def _rows(results: Results, monitor: Monitor) -> Iterator[dict[str, Any]]:
    for prediction in results.predictions:
        monitor.check()
        yield from (detection_row(str(prediction.photo.path), det) for det in results.of(prediction))


def detection_row(image: str, detection: Detection) -> dict[str, Any]:
    return {
        "image": image,
        "class": detection.class_name,
        "score": round(detection.score, 6),
        "box": [round(edge, 2) for edge in detection.box.to_voc()],
        "subcategory": node_title(detection.node_id),
    }


def csv_cells(row: dict[str, Any]) -> list[Any]:
    """A `detection_row` in the order of CSV_HEADER."""
    return [inert(row["image"]), inert(row["class"]), row["score"], *row["box"], row["subcategory"]]


@contextmanager
def csv_writer(file: Path, header: str = "") -> Iterator[Any]:
    # The mark tells spreadsheets the encoding, and quotes keep a name in one cell under any separator.
    with file.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as stream:
        stream.write(header and f"{header}\r\n")
        yield csv.writer(stream, quoting=csv.QUOTE_NONNUMERIC)


def inert(text: str) -> str:
    """Keep a spreadsheet from running a name as a formula."""
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text
