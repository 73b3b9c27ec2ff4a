"""Which images training takes, and at what size."""

import hashlib
import math
import threading
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace

import numpy as np

from hdpm_core.backbones.backbone import Backbone
from hdpm_core.base.errors import HdpmError
from hdpm_core.base.events import Notice
from hdpm_core.data.dataset import ImageRecord
from hdpm_core.data.digests import read_unchanged
from hdpm_core.data.images import HUGE_PIXELS
from hdpm_core.data.targets import IGNORE, class_ids, labels_of
from hdpm_core.model.fitting import TrainingData
from hdpm_core.two_stage.data.labels import smaller_share, usual_side
from hdpm_core.two_stage.data.tiles import TileRecord
from hdpm_core.two_stage.job import Job, WarmStart
from hdpm_core.two_stage.model import InputScale

# Live updates see a changing few of the images, whose sizes wobble. They keep a scale that so many gave.
_SETTLED_IMAGES, _SETTLED_SLACK = 8, 1.8

_decoding = threading.Lock()


def choose_images(job: Job, names: Sequence[str]) -> tuple[list[ImageRecord], InputScale]:
    """All that tell of these classes, or from a very large dataset a draw.

    Images with boxes go first, those of rare classes sooner. Those without any get less room.
    """
    recipe = job.recipe.data
    ids = {record.name: class_ids(record, names) for record in job.data.records}
    ids = {name: classes[classes != IGNORE] for name, classes in ids.items()}
    records = [
        r for r in job.data.records if len(ids[r.name]) or r.dismissed or any(map(r.is_complete_for, names))
    ]
    scale, (earlier, history) = _input_scale(job, records, names), WarmStart.of(job)
    settled = job.recipe.live and history and history.pca_images >= _SETTLED_IMAGES
    slack = _SETTLED_SLACK if settled else recipe.scale_slack
    # The earlier scale finds the features cached, though corrections have moved the sizes.
    if earlier and 1 / slack < earlier.scale.side / scale.side < slack:
        scale = replace(scale, side=earlier.scale.side)

    showing = np.bincount(
        np.concatenate([np.unique(classes) for classes in ids.values()]), minlength=len(names)
    )

    def turn(record: ImageRecord) -> tuple[bool, float]:
        if len(classes := ids[record.name]):
            return False, image_rng(job, record).random() * showing[classes].min()
        return True, image_rng(job, record).random() - bool(record.dismissed)

    kept, tokens, boxes, boxed_tokens = set[str](), 0, 0, 0
    for record in sorted(records, key=turn):
        more_tokens, more_boxes = tokens + token_count(job, [record], scale), boxes + len(ids[record.name])
        if more_boxes > boxes:
            fits = not kept or (more_tokens <= recipe.most_tokens and more_boxes <= recipe.most_boxes)
        else:
            fits = more_tokens <= max(recipe.room_for_empty[0], (1 + recipe.room_for_empty[1]) * boxed_tokens)
        if fits:
            kept.add(record.name)
            boxed_tokens = more_tokens if more_boxes > boxes else boxed_tokens
            tokens, boxes = more_tokens, more_boxes
    if len(kept) < len(records):
        total = sum(map(len, ids.values()))
        units = "tiles" if any(isinstance(record, TileRecord) for record in records) else "images"
        images, used = (
            f"{len(kept):,} of its {len(records):,} {units}",
            "all" if boxes == total else f"{boxes:,} of",
        )
        job.monitor.report(
            Notice(f"The dataset is very large. Training uses {images}, with {used} its {total:,} boxes.")
        )
    return [record for record in records if record.name in kept], scale


def spare_empty_images(
    job: Job, names: Sequence[str], chosen: Sequence[ImageRecord], draw: int = 0
) -> list[ImageRecord]:
    """Those without any box of these classes that were not `chosen`, in an order that follows the `draw`."""
    taken = {job.data.digests[record.name] for record in chosen}
    spare = (
        record
        for record in job.data.records
        if job.data.digests[record.name] not in taken
        and not labels_of(record, names)
        and any(map(record.is_complete_for, names))
    )
    return sorted(spare, key=lambda record: image_rng(job, record, 2, draw).random())


def first_within(job: Job, records: list[ImageRecord], scale: InputScale, tokens: float) -> list[ImageRecord]:
    totals = np.cumsum([token_count(job, [record], scale) for record in records])
    return records[: totals.searchsorted(tokens, "right")]


def token_count(job: Job, records: Sequence[ImageRecord], scale: InputScale) -> int:
    architecture, sizes = job.recipe.architecture, ((record.width, record.height) for record in records)
    return sum(
        math.prod(architecture.backbone.token_grid(*size, scale.of(*size, architecture))) for size in sizes
    )


def read_resized(
    data: TrainingData, backbone: Backbone, record: ImageRecord, scales: Sequence[float]
) -> list[np.ndarray] | HdpmError:
    """As the backbone takes it, at each scale. Only one huge picture is in memory at a time."""
    with _decoding if record.width * record.height > HUGE_PIXELS else nullcontext():
        digest = data.digests[record.name]
        image = record.pixels() if isinstance(record, TileRecord) else read_unchanged(record, digest)
        if isinstance(image, HdpmError):
            return image
        return [backbone.resize(image, scale) for scale in scales]


def image_rng(job: Job, record: ImageRecord, *purpose: int) -> np.random.Generator:
    """By content and not by the seed, so that every run finds the same views cached."""
    return np.random.default_rng(
        [*hashlib.sha256(job.data.digests[record.name].encode()).digest()[:8], *purpose]
    )


def _input_scale(job: Job, records: Sequence[ImageRecord], names: Sequence[str]) -> InputScale:
    """One for all classes."""
    small, recipe, least = smaller_share(records, names), job.recipe.data, job.recipe.data.smallest_side
    assert small is not None
    # In quarter octaves, so that a few more labels seldom cost the cache.
    sides = [
        min(least * 2 ** (math.ceil(4 * math.log2(pixels / small / least)) / 4), most)
        for pixels, most in recipe.pixels_and_sides
    ]
    side = max(least, *sides) * (job.recipe.architecture.backbone.strides[0] / recipe.stride)
    return InputScale(side, usual_side(records))
