"""The slow part of proposing: a model's boxes in some images, and a closer look at those to be shown."""

from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from hdpm_core.backbones.store import Store
from hdpm_core.base.errors import HdpmError
from hdpm_core.base.monitor import Monitor
from hdpm_core.data.dataset import ImageRecord
from hdpm_core.data.editing.proposals import Proposal
from hdpm_core.labelling.class_guess import ClassGuesser
from hdpm_core.model.inference import detect_images
from hdpm_core.model.model import DetectOptions, Model

if TYPE_CHECKING:
    from hdpm_core.segmentation.tightening import Tightener

LOWEST_CONFIDENCE = 0.1
_MOST_GUESSERS = 30  # each holds its image's maps
# The likeliest first, under the model's class names. None if the image cannot be read.
ImageProposals = list[Proposal] | None


class Searcher:
    """One thread at a time may search, while another reads the `guessers`."""

    def __init__(self) -> None:
        self.guessers: dict[str, ClassGuesser | None] = {}  # by image; None where there can be none
        self._tightener: Tightener | None = None

    def search(
        self, model: Model, images: Sequence[ImageRecord], store: Store, monitor: Monitor
    ) -> list[ImageProposals]:
        # The looks that the model has not met are those that most need labels.
        lowest = LOWEST_CONFIDENCE if model.calibrated else None
        options = DetectOptions(lowest, store=store, keep_unfamiliar=True)

        def search(image: ImageRecord) -> ImageProposals:
            if isinstance(outcome := next(detect_images(model, [image], options, monitor)), HdpmError):
                return None
            if isinstance(outcome, Exception):
                raise outcome
            return [
                Proposal(detection.class_name, detection.box, detection.score if model.calibrated else None)
                for detection in outcome.detections.to_list()
            ]

        return list(monitor.map(search, images))

    def prepare_guesses(
        self, model: Model, images: Sequence[ImageRecord], store: Store, monitor: Monitor
    ) -> None:

        def prepare(image: ImageRecord) -> ClassGuesser | None:
            with suppress(HdpmError):
                return ClassGuesser.of(model, image, store)
            return None

        fresh = dict(zip((image.name for image in images), monitor.map(prepare, images), strict=True))
        kept = [
            *((name, guesser) for name, guesser in self.guessers.items() if name not in fresh),
            *fresh.items(),
        ]
        self.guessers = dict(kept[-_MOST_GUESSERS:])

    def tightened(
        self, images: Sequence[ImageRecord], found: Sequence[ImageProposals], monitor: Monitor
    ) -> list[ImageProposals]:
        from hdpm_core.segmentation.clicks import PreparedImage
        from hdpm_core.segmentation.tightening import Tightener

        self._tightener = tightener = self._tightener or Tightener()
        pairs = list(zip(images, found, strict=True))
        prepared = list(monitor.map(lambda pair: PreparedImage.of(pair[0]) if pair[1] else None, pairs))
        return [
            tightener.tighten(proposals, image, monitor) if proposals and image else proposals
            for image, proposals in zip(prepared, found, strict=True)
        ]
