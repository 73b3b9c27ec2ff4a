"""Whether a model is measured on images that it trained on."""

from collections.abc import Sequence
from contextlib import suppress

from hdpm_core.base.errors import HdpmError
from hdpm_core.data.dataset import ImageRecord
from hdpm_core.data.images import read_header
from hdpm_core.hierarchy.tree import Sample


def count_trained_on(samples: Sequence[Sample], images: Sequence[ImageRecord]) -> int:
    """How many images gave one of the samples, whatever their split is now and wherever they were copied."""
    boxes = {(sample.image, sample.box) for sample in samples}
    fingerprints = set()
    for path in {sample.path for sample in samples}:
        with suppress(HdpmError):
            fingerprints.add(read_header(path).fingerprint)
    return sum(
        image.fingerprint in fingerprints or any((image.name, label.box) in boxes for label in image.labels)
        for image in images
    )


def provenance(trained_on: int | None) -> str:
    """A sentence on whether figures can be trusted for new images."""
    if trained_on is None:
        return "A model file does not say which images it trained on. If on these, its figures are too high."
    if trained_on:
        return f"The model trained on {trained_on:,} of these images, so its figures are too high."
    return "The model trained on none of these objects."
