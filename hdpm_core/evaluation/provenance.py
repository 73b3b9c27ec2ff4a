"""Whether a model is measured on images that it trained on."""

from collections.abc import Sequence
from pathlib import Path

from hdpm_core.base.errors import HdpmError
from hdpm_core.data.dataset import ImageRecord
from hdpm_core.data.digests import file_digest
from hdpm_core.hierarchy.tree import Sample


def count_trained_on(samples: Sequence[Sample], images: Sequence[ImageRecord]) -> int:
    """How many images gave one of the samples, whatever their split is now and wherever they were copied."""
    boxes = {(sample.image, sample.box) for sample in samples}
    digests = {_digest(path) for path in {sample.path for sample in samples}} - {None}
    return sum(
        any((image.name, label.box) in boxes for label in image.labels) or _digest(image.path) in digests
        for image in images
    )


def _digest(path: Path) -> str | None:
    try:
        return file_digest(path)
    except HdpmError:
        return None


def provenance(trained_on: int | None) -> str:
    """A sentence on whether figures can be trusted for new images."""
    if trained_on is None:
        return "A model file does not say which images it trained on. If on these, its figures are too high."
    if trained_on:
        return f"The model trained on {trained_on:,} of these images, so its figures are too high."
    return "The model trained on none of these objects."
