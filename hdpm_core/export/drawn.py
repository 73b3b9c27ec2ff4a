"""Copies of the images with their detections drawn on them."""

from pathlib import Path

from hdpm_core.base.monitor import Monitor
from hdpm_core.data.colours import class_colours
from hdpm_core.data.formats.converting import unique_stems
from hdpm_core.data.images import read_image
from hdpm_core.export.ownership import DRAWN_COMMENT
from hdpm_core.export.results import Results, image_names
from hdpm_core.model.inference import Prediction
from hdpm_core.pictures.detections import draw_detections

_JPEG_QUALITY = 92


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
