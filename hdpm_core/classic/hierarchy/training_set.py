"""One class's view of a dataset: its boxes, its negative images and the share held out for validation."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from hdpm_core.base.errors import HdpmError
from hdpm_core.base.events import Notice
from hdpm_core.base.monitor import Monitor
from hdpm_core.classic.dpm.training.scenes import Positive, Scene
from hdpm_core.classic.features.cache import PyramidCache
from hdpm_core.classic.features.pyramid import FeatureExtractor
from hdpm_core.classic.features.scale import ScanScale
from hdpm_core.classic.recipe import ClassicSettings
from hdpm_core.classic.tree import scale_of
from hdpm_core.data.dataset import ImageRecord
from hdpm_core.data.digests import content_digest, read_unchanged
from hdpm_core.metrics.matching import GroundTruth
from hdpm_core.model.fitting import Untrainable, positive_labels, why_too_few_boxes
from hdpm_core.model.tree import Sample, Tree
from hdpm_core.ops.nms import nms_threshold_for

_FEWEST_IMAGES_TO_SPLIT = 8  # a class in fewer images needs them all for training
_SMALLEST_SIDE = 23  # pixels: half the area of the smallest root
# These bound the memory, and the time that each node takes.
_MOST_BOXES = 10_000
_MOST_OTHER_IMAGES = 5000
_MOST_VALIDATION_IMAGES = 400  # with the class, and as many without


@dataclass(frozen=True, eq=False)
class TrainingImage:
    record: ImageRecord
    scene: Scene
    truth: GroundTruth
    held_out: bool


@dataclass(frozen=True, eq=False)
class TrainingSet:
    backbone: FeatureExtractor
    scale: ScanScale
    images: tuple[TrainingImage, ...]
    samples: tuple[Sample, ...]
    positives: tuple[Positive, ...]  # the same boxes as `samples`
    validation_images: tuple[str, ...]  # digests of the held-out image files
    nms_threshold: float  # for suppression
    left_out: int  # images beyond the limits

    @staticmethod
    def gather(
        records: Sequence[ImageRecord],
        contents: Mapping[str, str],
        class_name: str,
        settings: ClassicSettings,
        cache: PyramidCache,
        like: Tree | None = None,
    ) -> "TrainingSet":
        """`contents` holds each image's `content_digest`, by name.

        To go on with a tree, give it as `like`: its scale and its validation images are kept.
        """
        if reason := why_too_few_boxes(records, class_name, settings.recipe):
            raise Untrainable(reason)
        # From here on, `labelled` means labelled for this class.
        records = [replace(record, labelled=record.is_complete_for(class_name)) for record in records]
        records = [record for record in records if record.labelled or positive_labels(record, class_name)]
        available = len(records)
        records = _within_limits(records, contents, class_name, settings.seed)
        sizes = np.array(
            [
                (label.box.area, r.width * r.height)
                for r in records
                for label in positive_labels(r, class_name)
            ]
        )
        scale = scale_of(like) if like else ScanScale.for_objects(sizes[:, 0], sizes[:, 1])
        held_out = set(like.validation_images) if like else _held_out(records, contents, class_name, settings)
        samples: list[Sample] = []
        images, positives = [], []
        for record in records:
            truth, factor = GroundTruth.of(record, class_name), scale.of(record.width, record.height)
            pyramid = cache.loader(
                f"{contents[record.name]} {record.upright}",
                factor,
                partial(_pixels, record, contents[record.name]),
            )
            # An excluded box is no negative for any class, since its class may be what is wrong with it.
            excluded = np.reshape([label.box for label in record.labels if label.excluded], (-1, 4))
            image = TrainingImage(
                record,
                Scene(
                    pyramid, factor, np.vstack([truth.boxes, excluded]), truth.boxes[truth.ignored], excluded
                ),
                truth,
                contents[record.name] in held_out,
            )
            images.append(image)
            for label in positive_labels(record, class_name):
                positives.append(Positive(len(samples), image.scene, np.array(label.box, float)))
                samples.append(
                    Sample(record.name, record.path, record.upright, label.key, label.box, image.held_out)
                )
        validation = tuple(contents[image.record.name] for image in images if image.held_out)
        return TrainingSet(
            cache.backbone,
            scale,
            tuple(images),
            tuple(samples),
            tuple(positives),
            validation,
            nms_threshold_for(image.truth.boxes[~image.truth.ignored] for image in images),
            available - len(records),
        )

    @property
    def validation(self) -> list[TrainingImage]:
        return [image for image in self.images if image.held_out]

    @property
    def other_images(self) -> tuple[str, ...]:
        return tuple(image.record.name for image in self.images if not image.truth.positives)

    @property
    def too_small(self) -> int:
        """How many boxes no window can fit, at the size at which their images are scanned."""
        return sum(
            s.box.area * p.scene.scale**2 < _SMALLEST_SIDE**2
            for s, p in zip(self.samples, self.positives, strict=True)
        )

    def holding_out(self, mask: np.ndarray) -> "TrainingSet":
        """The same images and samples, with those images held out where `mask` (images,) is true."""
        images = tuple(replace(i, held_out=bool(out)) for i, out in zip(self.images, mask, strict=True))
        names = {image.record.name for image in images if image.held_out}
        samples = tuple(replace(sample, held_out=sample.image in names) for sample in self.samples)
        return replace(self, images=images, samples=samples)

    def negative_scenes(self, *, with_held_out: bool = False) -> list[Scene]:
        """Every fully labelled image gives negatives, from around its boxes if it has any."""
        return [i.scene for i in self.images if i.record.labelled and (with_held_out or not i.held_out)]

    def trained_on(self, members: Iterable[int], *, with_held_out: bool = False) -> list[Positive]:
        return [self.positives[i] for i in sorted(members) if with_held_out or not self.samples[i].held_out]


def _pixels(record: ImageRecord, content: str) -> np.ndarray:
    if isinstance(image := read_unchanged(record, content), HdpmError):
        raise image
    return image


def _within_limits(
    records: Sequence[ImageRecord], contents: Mapping[str, str], class_name: str, seed: int
) -> list[ImageRecord]:
    """All the images, or from a very large dataset a draw of them."""
    boxes = others = 0
    drawn = set()
    for record in sorted(records, key=lambda record: _draw_order(f"limits {seed}", contents[record.name])):
        count = len(positive_labels(record, class_name))
        if boxes < _MOST_BOXES if count else others < _MOST_OTHER_IMAGES:
            drawn.add(record.name)
            boxes, others = boxes + count, others + (count == 0)
    return [record for record in records if record.name in drawn]


def _draw_order(seed: object, content: str) -> bytes:
    """Draws go by content, so that copies of an image stay together and corrections change little."""
    return hashlib.sha256(f"{seed} {content}".encode()).digest()


def _held_out(
    records: Sequence[ImageRecord], contents: Mapping[str, str], class_name: str, settings: ClassicSettings
) -> set[str]:
    """Digests of the validation images: equal shares of those with the class and those without.

    Near-copies stay together, or validation would measure what the model has learnt by heart.
    """
    labelled = [record for record in records if record.labelled]
    showing = {contents[record.name] for record in labelled if positive_labels(record, class_name)}
    if settings.recipe.official_validation:
        splits = {record.split for record in labelled if contents[record.name] in showing}
        if splits == {"train", "val"}:
            return {contents[record.name] for record in labelled if record.split == "val"}
    if len(showing) < _FEWEST_IMAGES_TO_SPLIT:
        return set()
    groups = defaultdict(set)
    for record in labelled:
        groups[record.group or contents[record.name]].add(contents[record.name])
    for record in records:
        if not record.labelled:  # its boxes will be trained on
            groups.pop(record.group or contents[record.name], None)
    ordered = sorted(groups.values(), key=lambda group: _draw_order(settings.seed, min(group)))
    with_class = _draw([group for group in ordered if group & showing], settings.recipe.validation_share)
    return with_class and with_class | _draw(
        [group for group in ordered if not group & showing], settings.recipe.validation_share
    )


def _draw(groups: list[set[str]], share: float) -> set[str]:
    """Whole groups, in their order, that come nearest to this share of the images. Never all of them."""
    wanted = min(round(share * sum(map(len, groups))), _MOST_VALIDATION_IMAGES)
    drawn: set[str] = set()
    for group in groups:
        if len(drawn) + len(group) / 2 < wanted:
            drawn |= group
    return drawn if drawn or not wanted or len(groups) < 2 else min(groups, key=len)


def compute_features(data: TrainingSet, contents: Mapping[str, str], monitor: Monitor) -> set[str]:
    """Fill the cache. Returns the names of the images that turned out to be damaged."""

    def compute(image: TrainingImage) -> str | None:
        try:
            image.scene.pyramid()
        except HdpmError as error:
            # Only a file that is as the run found it is damaged for good. One that has gone may come back.
            if content_digest(image.record) != contents[image.record.name]:
                raise
            monitor.report(Notice(f"{error} Training goes on without it."))
            return image.record.name
        return None

    # If the cache cannot hold all, it must hold the images that every round and every node comes back to.
    images = sorted(data.images, key=lambda image: (image.truth.positives == 0, not image.held_out))
    return {name for name in monitor.map(compute, images, "Computing features") if name is not None}
