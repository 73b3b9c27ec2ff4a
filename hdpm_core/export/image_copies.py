"""Copies of the images: with their detections as the labels of a new dataset, or drawn on them."""

import json
from pathlib import Path

from hdpm_core.base.monitor import Monitor
from hdpm_core.data.boxes import Box
from hdpm_core.data.colours import class_colours
from hdpm_core.data.dataset import Dataset, ImageRecord, Label
from hdpm_core.data.formats.converting import unique_stems, write_copy
from hdpm_core.data.formats.registry import FORMATS
from hdpm_core.data.images import read_image
from hdpm_core.data.labels import clipped
from hdpm_core.export.ownership import DRAWN_COMMENT
from hdpm_core.export.results import Results, image_names
from hdpm_core.model.inference import Prediction
from hdpm_core.pictures.detections import draw_detections

_JPEG_QUALITY = 92


def write_dataset(to: str, results: Results, folder: Path, monitor: Monitor) -> None:
    """`to` is a key of FORMATS. Every image goes into the train split."""
    names = image_names([prediction.photo.path for prediction in results.predictions])
    images = tuple(_record(results, *pair) for pair in zip(results.predictions, names, strict=True))
    write_copy(
        Dataset(folder, images, (), class_list=tuple(results.thresholds)), folder, FORMATS[to](), monitor
    )
    if to == "coco":
        _add_scores(results, folder / "annotations" / "instances_train.json")


def _record(results: Results, prediction: Prediction, name: str) -> ImageRecord:
    # In whole pixels, since many readers of VOC take nothing else.
    labels = tuple(
        Label(str(key), detection.class_name, clipped(Box(*map(round, detection.box)), *prediction.size))
        for key, detection in enumerate(results.of(prediction))
    )
    return ImageRecord(
        name, prediction.photo.path, *prediction.size, labels, True, "train", prediction.photo.upright
    )


def _add_scores(results: Results, file: Path) -> None:
    """So that an annotation tool can sort or filter the guesses."""
    content = json.loads(file.read_bytes())
    scores = (detection.score for prediction in results.predictions for detection in results.of(prediction))
    for entry, score in zip(content["annotations"], scores, strict=True):
        entry["score"] = round(score, 6)
    file.write_text(json.dumps(content))


def write_drawn(results: Results, folder: Path, monitor: Monitor) -> None:
    colours = results.colours or class_colours(results.thresholds)

    def draw(job: tuple[Prediction, str]) -> None:
        prediction, stem = job
        image = read_image(prediction.photo.path, upright=prediction.photo.upright)
        drawn = draw_detections(image, results.of(prediction), colours, calibrated=results.calibrated)
        drawn.save(folder / f"{stem}.jpg", quality=_JPEG_QUALITY, comment=DRAWN_COMMENT)

    folder.mkdir()
    names = image_names([prediction.photo.path for prediction in results.predictions])
    stems = unique_stems((name, ".jpg") for name in names)
    list(monitor.map(draw, list(zip(results.predictions, stems, strict=True)), "Drawing"))
