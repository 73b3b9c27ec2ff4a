"""From labelled images to what the two-stage detector learns from: their scale, views, folds and maps."""

import hashlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hdpm_core.backbones.backbone import (
    CELL,
    feature_maps,
    resize_to_grid,
    token_grid,
)
from hdpm_core.backbones.vit import PATCH
from hdpm_core.base.errors import HdpmError
from hdpm_core.base.events import Notice
from hdpm_core.data.dataset import ImageRecord, Label
from hdpm_core.data.digests import read_unchanged
from hdpm_core.data.folds import deal_folds
from hdpm_core.model.fitting import FitJob
from hdpm_core.two_stage.data.mirroring import changed_by_mirroring
from hdpm_core.two_stage.data.projection_fitting import study
from hdpm_core.two_stage.data.views import IGNORE, LabelledViews, View
from hdpm_core.two_stage.data.zoom_out import is_close_up, zoomed_out
from hdpm_core.two_stage.model import InputScale, TwoStageModel
from hdpm_core.two_stage.progress import FEATURES
from hdpm_core.two_stage.projection import Projection, mirrorer, projector
from hdpm_core.two_stage.recipe import Plan, plan_of
from hdpm_core.two_stage.trees.splitting import FOLDS

_SMALLEST_SIDE = 336
# These bound the memory.
_MOST_TOKENS, _MOST_BOXES = 1_500_000, 15_000
_ALWAYS_ZOOMED_OUT = 40_000  # up to so many tokens in all, also if the plan has one view of each image
_SETTLED_IMAGES = 8  # a live model keeps the scale that so many have given it
_FEWEST_TO_VALIDATE = 8  # images with boxes


@dataclass(frozen=True, eq=False)
class TwoStageData:
    records: list[ImageRecord]
    images: list[LabelledViews]  # of the records, whose boxes are `labels_of`
    folds: np.ndarray  # of each image, below FOLDS; all 0 if there are too few to validate on
    scale: InputScale
    projections: tuple[Projection, ...]
    studied: int  # with `conversions`, as in `Study`
    conversions: tuple[np.ndarray, ...]

    @property
    def validates(self) -> bool:
        return bool(self.folds.any())

    @property
    def gains(self) -> list[np.ndarray]:
        return [projection.steps for projection in self.projections]

    @property
    def tokens(self) -> int:
        return sum(math.prod(image.views[0].maps.tokens.shape[:2]) for image in self.images)

    def without(self, ablated: np.ndarray) -> list[LabelledViews]:
        """The images, with these of their boxes, numbered through all, as regions to ignore."""
        masks = np.split(ablated, np.cumsum([len(image.classes) for image in self.images])[:-1])
        return [image.ignoring(mask) for image, mask in zip(self.images, masks, strict=True)]


def labels_of(record: ImageRecord, names: Sequence[str]) -> list[Label]:
    """An excluded box is no background for any class, since its class may be what is wrong with it."""
    return [
        label for label in record.labels if label.usable and (label.class_name in names or label.excluded)
    ]


def class_ids(record: ImageRecord, names: Sequence[str]) -> np.ndarray:
    return np.array(
        [IGNORE if each.ignored else names.index(each.class_name) for each in labels_of(record, names)], int
    )


def labels_digest(record: ImageRecord, names: Sequence[str]) -> str:
    labels = [(each.class_name, [*map(float, each.box)], each.ignored) for each in labels_of(record, names)]
    return hashlib.sha256(ascii((labels, [*filter(record.is_complete_for, names)])).encode()).hexdigest()[:16]


def choose_images(job: FitJob, names: Sequence[str]) -> tuple[list[ImageRecord], InputScale]:
    """All that tell of these classes, or from a very large dataset a draw that favours rare classes."""
    ids = {record.name: class_ids(record, names) for record in job.data.records}
    ids = {name: own[own != IGNORE] for name, own in ids.items()}
    records = [
        r for r in job.data.records if len(ids[r.name]) or r.dismissed or any(map(r.is_complete_for, names))
    ]
    earlier = job.warm_start.model  # its scale finds the features cached, though corrections moved the sizes
    scale = _input_scale(records, names, plan_of(job.settings))
    history = job.warm_start.history  # live updates see a changing few of the images, whose sizes wobble
    slack = 1.8 if job.settings.live and history and history.studied >= _SETTLED_IMAGES else 1.25
    if isinstance(earlier, TwoStageModel) and 1 / slack < earlier.scale.side / scale.side < slack:
        scale = replace(scale, side=earlier.scale.side)

    showing = np.bincount(np.concatenate([np.unique(own) for own in ids.values()]), minlength=len(names))

    def turn(record: ImageRecord) -> float:
        return _rng(job, record).random() * showing[ids[record.name]].min(initial=showing.max())

    drawn = sorted(records, key=turn)
    tokens = np.cumsum([math.prod(_grid(record, scale)) for record in drawn])
    count = max(
        1,
        int(((tokens <= _MOST_TOKENS) & (np.cumsum([len(ids[r.name]) for r in drawn]) <= _MOST_BOXES)).sum()),
    )
    if count < len(records):
        job.monitor.report(
            Notice(f"The dataset is very large. Training uses {count:,} of its {len(records):,} images.")
        )
    kept = {record.name for record in drawn[:count]}
    return [record for record in records if record.name in kept], scale


def prepare(job: FitJob, records: list[ImageRecord], names: Sequence[str], scale: InputScale) -> TwoStageData:
    """Images that turn out to be damaged are left out."""
    tokens = _tokens(records, scale)
    mirroring = 2 * tokens <= _MOST_TOKENS

    def first_view(record: ImageRecord) -> View | HdpmError:
        seen = _views(job, record, names, scale, tokens)
        return seen if isinstance(seen, HdpmError) else next(seen)

    projections, studied, conversions = study(job, records, scale, first_view)
    project, mirror = projector(projections), mirrorer(projections)

    def load(record: ImageRecord) -> LabelledViews | HdpmError:
        if isinstance(seen := _views(job, record, names, scale, tokens), HdpmError):
            return seen
        views = []
        for unprojected in seen:
            view = replace(unprojected, maps=project(unprojected.maps))
            views += [view, view.mirrored(mirror)] if mirroring else [view]
        in_cells = np.tile(views[0].extent / [record.width, record.height], 2)
        return LabelledViews(
            tuple(views),
            class_ids(record, names),
            np.array([record.is_complete_for(name) for name in names]),
            tuple((names.index(name), in_cells * box) for name, box in record.dismissed if name in names),
        )

    kept, images = [], []
    for record, loaded in zip(records, job.monitor.map(load, records, FEATURES), strict=True):
        if isinstance(loaded, HdpmError):
            job.monitor.report(Notice(f"{loaded} Training goes on without it."))
        else:
            kept.append(record)
            images.append(loaded)
    if mirroring and (changed := next(job.monitor.map(changed_by_mirroring, [images]))):
        job.monitor.report(
            Notice(f"Mirroring changes what {names[changed[0]]!r} is, so no image is mirrored.")
        )
        images = [replace(image, views=image.views[::2]) for image in images]
    return TwoStageData(kept, images, _folds(job, kept, images), scale, projections, studied, conversions)


def cache_views(job: FitJob, names: Sequence[str], part: slice) -> None:
    """Put into the store the feature maps that `prepare` will want for a part of the chosen images."""
    records, scale = choose_images(job, names)
    tokens = _tokens(records, scale)

    def compute(record: ImageRecord) -> None:
        if not isinstance(seen := _views(job, record, names, scale, tokens), HdpmError):
            list(seen)

    list(job.monitor.map(compute, records[part]))


def _tokens(records: Sequence[ImageRecord], scale: InputScale) -> int:
    return sum(math.prod(_grid(record, scale)) for record in records)


def _input_scale(records: Sequence[ImageRecord], names: Sequence[str], plan: Plan) -> InputScale:
    """One for all classes. A rare class of small objects counts for more than its share."""
    shares, classes = np.array(
        [
            (math.sqrt(label.box.area / (record.width * record.height)), class_id)
            for record in records
            for label, class_id in zip(labels_of(record, names), class_ids(record, names), strict=True)
            if class_id != IGNORE
        ]
    ).T
    weights = np.bincount(classes.astype(int))[classes.astype(int)] ** -0.5
    small = max(float(np.quantile(shares, 0.2, weights=weights, method="inverted_cdf")), 1e-6)
    # In quarter octaves, so that a few more labels seldom cost the cache.
    sides = [
        min(_SMALLEST_SIDE * 2 ** (math.ceil(4 * math.log2(pixels / small / _SMALLEST_SIDE)) / 4), most)
        for pixels, most in plan.pixels_and_sides
    ]
    own_sides = [math.sqrt(record.width * record.height) for record in records]
    return InputScale(float(max(_SMALLEST_SIDE, *sides)), float(np.percentile(own_sides, 80)))


def _grid(record: ImageRecord, scale: InputScale, zoom: float = 1.0) -> tuple[int, int]:
    return token_grid(record.width, record.height, zoom * scale.of(record.width, record.height))


def _rng(job: FitJob, record: ImageRecord, *purpose: int) -> np.random.Generator:
    """By content and not by the seed, so that every run finds the same views cached."""
    return np.random.default_rng(
        [*hashlib.sha256(job.data.digests[record.name].encode()).digest()[:8], *purpose]
    )


def _views(
    job: FitJob, record: ImageRecord, names: Sequence[str], scale: InputScale, tokens: int
) -> Iterator[View] | HdpmError:
    """The first is as detection sees it. Then smaller views take turns with larger ones.

    How many there are depends on the `tokens` of all images. A close-up is zoomed out, and not just smaller.
    """
    if isinstance(image := read_unchanged(record, job.data.digests[record.name]), HdpmError):
        return image
    shares = np.reshape([label.box for label in labels_of(record, names)], (-1, 4)) / (
        2 * [record.width, record.height]
    )
    count = next((count for most, count in plan_of(job.settings).scales if tokens <= most), 1)
    if is_close := is_close_up(shares * np.tile(_grid(record, scale), 2) * PATCH):
        count = max(count, 1 + (tokens <= _ALWAYS_ZOOMED_OUT))

    def view(number: int) -> View:
        rng, zooms_out = _rng(job, record, 1, number), is_close and number % 2
        zooms = (0.7, 0.95) if number % 2 else (1.05, 1.25)
        grid = _grid(record, scale, rng.uniform(*zooms) if number and not zooms_out else 1.0)
        pixels, boxes = resize_to_grid(image, *grid), shares * np.tile(grid, 2) * PATCH
        if zooms_out:
            pixels, boxes = zoomed_out(pixels, boxes, rng)
        return View(feature_maps(pixels, job.store), (boxes / CELL).astype(np.float32))

    return map(view, range(count))


def _folds(job: FitJob, records: Sequence[ImageRecord], images: Sequence[LabelledViews]) -> np.ndarray:
    """Near-copies stay together. Groups are dealt by their rarest class, so each fold gets some of it."""
    groups = [record.group or job.data.digests[record.name] for record in records]
    shown = [np.unique(image.classes[image.classes != IGNORE]) for image in images]
    showing = np.bincount(np.concatenate([np.zeros(1, int), *shown]))
    with_boxes = [group for group, own in zip(groups, shown, strict=True) if len(own)]
    if job.settings.live or len(with_boxes) < _FEWEST_TO_VALIDATE or len(set(with_boxes)) < 2:
        return np.zeros(len(records), int)

    rarest = [min(((float(showing[each]), each) for each in own), default=(math.inf, 0)) for own in shown]
    dealt = deal_folds(groups, rarest, FOLDS, job.settings.seed)
    folds = dict(zip(groups, dealt, strict=True))
    earlier = job.warm_start.history.folds if job.warm_start.history else {}
    known = [earlier.get(job.data.digests[record.name]) for record in records]
    folds |= {group: fold for group, fold in zip(groups, known, strict=True) if fold is not None}
    kept = np.array([folds[group] for group in groups])
    # Each half must have boxes, which removing images may have undone.
    return kept if len({fold % 2 for fold, own in zip(kept, shown, strict=True) if len(own)}) == 2 else dealt
