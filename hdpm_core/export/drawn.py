"""Copies of the images with their detections drawn on them."""

from pathlib import Path

from hdpm_core.base.monitor import Monitor
from hdpm_core.data.formats.converting import unique_stems
from hdpm_core.data.images import read_image
from hdpm_core.export.findings import Finding, Results
from hdpm_core.export.names import image_names
from hdpm_core.export.ownership import DRAWN_COMMENT
from hdpm_core.pictures.detections import draw_detections

_JPEG_QUALITY = 92


def write_drawn(results: Results, folder: Path, monitor: Monitor) -> None:
    def draw(job: tuple[Finding, str]) -> None:
        finding, stem = job
        image = read_image(finding.photo.path, upright=finding.photo.upright)
        drawn = draw_detections(image, results.of(finding), calibrated=results.calibrated)
        drawn.save(folder / f"{stem}.jpg", quality=_JPEG_QUALITY, comment=DRAWN_COMMENT)

    folder.mkdir()
    names = image_names([finding.photo.path for finding in results.findings])
    stems = unique_stems((name, ".jpg") for name in names)
    list(monitor.map(draw, list(zip(results.findings, stems, strict=True)), "Drawing"))
