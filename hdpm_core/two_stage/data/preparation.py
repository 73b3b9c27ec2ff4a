"""From labelled images to what the two-stage detector learns from: their views, folds and maps."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from hdpm_core.base.errors import HdpmError
from hdpm_core.base.events import Notice
from hdpm_core.data.dataset import ImageRecord
from hdpm_core.data.folds import copy_groups, deal_folds
from hdpm_core.data.targets import IGNORE, class_ids, labels_of
from hdpm_core.ops.boxes import box_area
from hdpm_core.ops.descriptors import box_descriptors
from hdpm_core.two_stage.data.mirroring import changed_by_mirroring
from hdpm_core.two_stage.data.projection_fitting import fit_projections
from hdpm_core.two_stage.data.sampling import choose_images, image_rng, read_resized, token_count
from hdpm_core.two_stage.data.scratch import Scratch
from hdpm_core.two_stage.data.views import LabelledViews, View
from hdpm_core.two_stage.data.zoom_out import is_close_up, zoomed_out
from hdpm_core.two_stage.job import Job, WarmStart
from hdpm_core.two_stage.model import InputScale
from hdpm_core.two_stage.progress import FEATURES
from hdpm_core.two_stage.projection import Projection, mirrorer, projector

_FEWEST_TO_VALIDATE = 8  # images with boxes


@dataclass(frozen=True, eq=False)
class TwoStageData:
    records: list[ImageRecord]
    images: list[LabelledViews]  # of the records, whose boxes are `labels_of`
    folds: np.ndarray  # of each image, all 0 if there are too few to validate on
    scale: InputScale
    projections: tuple[Projection, ...]
    pca_images: int  # with `conversions`, as in `FittedProjections`
    conversions: tuple[np.ndarray, ...]
    descriptors: list[np.ndarray]  # of each image's boxes, for `Familiarity`, if the backbone has any
    mirrored: bool  # whether every second view is

    @property
    def validates(self) -> bool:
        return bool(self.folds.any())

    @property
    def gains(self) -> list[np.ndarray]:
        return [projection.steps for projection in self.projections]

    @property
    def tokens(self) -> int:
        return sum(int(image.views[0].extent.prod()) // 4 for image in self.images)

    def without(self, ablated: np.ndarray) -> list[LabelledViews]:
        """The images, with these of their boxes, numbered through all, as regions to ignore."""
        masks = np.split(ablated, np.cumsum([len(image.classes) for image in self.images])[:-1])
        return [image.ignoring(mask) for image, mask in zip(self.images, masks, strict=True)]


def prepare(
    job: Job,
    records: list[ImageRecord],
    names: Sequence[str],
    scale: InputScale,
    watch: Callable[[ImageRecord, LabelledViews, np.ndarray], None] | None = None,
) -> TwoStageData:
    """Images that turn out to be damaged are left out. `watch` gets each other one, and the tokens' gains."""
    tokens = token_count(job, records, scale)
    mirroring = job.settings.mirroring and tokens <= job.recipe.data.most_mirrored
    scratch = Scratch() if (1 + mirroring) * tokens > job.recipe.data.most_in_memory else None
    semantic = job.recipe.architecture.backbone.semantic_channels

    def first_view(record: ImageRecord) -> View | HdpmError:
        seen = _views(job, record, names, scale, tokens)
        return seen if isinstance(seen, HdpmError) else next(seen)[0]

    projections, pca_images, conversions = fit_projections(job, records, scale, first_view)
    project, mirror = projector(projections), mirrorer(projections)

    def load(record: ImageRecord) -> tuple[LabelledViews, np.ndarray] | HdpmError:
        if isinstance(seen := _views(job, record, names, scale, tokens), HdpmError):
            return seen
        views: list[View] = []
        far: list[View] = []
        descriptors = np.zeros((0, semantic), np.float32)
        for unprojected, is_far in seen:
            if semantic and not views and len(unprojected.boxes):
                descriptors = box_descriptors(unprojected.maps.tokens[..., -semantic:], unprojected.boxes / 2)
            view = View(project(unprojected.maps), unprojected.boxes)
            both = [view, view.mirrored(mirror)] if mirroring else [view]
            (far if is_far else views).extend(each.kept_in(scratch) for each in both)
        in_cells = np.tile(views[0].extent / [record.width, record.height], 2)
        image = LabelledViews(
            tuple(views),
            class_ids(record, names),
            np.array([record.is_complete_for(name) for name in names]),
            tuple((names.index(name), in_cells * box) for name, box in record.dismissed if name in names),
            tuple(far),
        )
        return image, descriptors

    kept, images, described = [], [], []
    for record, loaded in zip(records, job.monitor.map(load, records, FEATURES), strict=True):
        if isinstance(loaded, HdpmError):
            job.monitor.report(Notice(f"{loaded} Training goes on without it."))
        else:
            kept.append(record)
            images.append(loaded[0])
            described.append(loaded[1])
            if watch:
                watch(record, images[-1], projections[0].steps)
    changed = None
    if mirroring and (
        changed := next(job.monitor.map(partial(changed_by_mirroring, job.recipe.architecture.dpm), [images]))
    ):
        job.monitor.report(
            Notice(f"Mirroring changes what {names[changed[0]]!r} is, so no image is mirrored.")
        )
        images = [replace(image, views=image.views[::2], far=image.far[::2]) for image in images]
    folds = _folds(job, kept, images)
    mirrored = mirroring and not changed
    return TwoStageData(kept, images, folds, scale, projections, pca_images, conversions, described, mirrored)


def cache_views(job: Job, names: Sequence[str], part: slice) -> None:
    """Put into the store the feature maps that `prepare` will want for a part of the chosen images."""
    records, scale = choose_images(job, names)
    tokens = token_count(job, records, scale)

    def compute(record: ImageRecord) -> None:
        if not isinstance(seen := _views(job, record, names, scale, tokens), HdpmError):
            list(seen)

    list(job.monitor.map(compute, records[part]))


def _views(
    job: Job, record: ImageRecord, names: Sequence[str], scale: InputScale, tokens: int
) -> Iterator[tuple[View, bool]] | HdpmError:
    """Each view, and whether it is the far one. The first is as detection sees it.

    How many there are depends on the `tokens` of all images. A close-up is zoomed out, and not just smaller.
    """
    shares = np.reshape([label.box for label in labels_of(record, names)], (-1, 4)) / (
        2 * [record.width, record.height]
    )
    recipe, architecture = job.recipe.data, job.recipe.architecture
    backbone, factor = architecture.backbone, scale.of(record.width, record.height, architecture)

    def boxes_at(zoom: float) -> np.ndarray:
        return (
            shares
            * np.tile(backbone.token_grid(record.width, record.height, zoom * factor), 2)
            * backbone.strides[0]
        )

    count = next((count for most, count in recipe.views if tokens <= most), 1)
    usual_boxes = boxes_at(1.0) * (recipe.stride / backbone.strides[0])
    if is_close := is_close_up(usual_boxes, recipe):
        count = max(count, 1 + (tokens <= recipe.always_zoomed_out))
    ranges = [(1.0, 1.0), *recipe.view_zooms[: count - 1]]
    far_sides = np.sqrt(box_area(usual_boxes)) * recipe.far_zoom[1]
    has_room = recipe.views and tokens <= recipe.most_mirrored and not (is_close and count > 1)
    if has_room and (far_sides < recipe.least_far_side).sum() <= len(far_sides) / 2:
        ranges.append(recipe.far_zoom)
    rngs, zoomed = [image_rng(job, record, 1, n) for n in range(len(ranges))], range(1, count * is_close, 2)
    zooms = [1.0 if n in zoomed else rngs[n].uniform(*limits) for n, limits in enumerate(ranges)]
    if isinstance(
        resized := read_resized(job.data, backbone, record, [zoom * factor for zoom in zooms]), HdpmError
    ):
        return resized

    def view(number: int) -> tuple[View, bool]:
        pixels, boxes = resized[number], boxes_at(zooms[number])
        if number in zoomed:
            pixels, boxes = zoomed_out(pixels, boxes, recipe, rngs[number])
        maps = backbone.feature_maps(pixels, job.store)
        return View(maps, (boxes / backbone.strides[1]).astype(np.float32)), number == count

    return map(view, range(len(zooms)))


def _folds(job: Job, records: Sequence[ImageRecord], images: Sequence[LabelledViews]) -> np.ndarray:
    """Near-copies stay together. Groups are dealt by their rarest class, so each fold gets some of it."""
    groups = copy_groups(records, job.data.digests)
    shown = [np.unique(image.classes[image.classes != IGNORE]) for image in images]
    showing = np.bincount(np.concatenate([np.zeros(1, int), *shown]))
    with_boxes = [group for group, classes in zip(groups, shown, strict=True) if len(classes)]
    if job.recipe.live or len(with_boxes) < _FEWEST_TO_VALIDATE or len(set(with_boxes)) < 2:
        return np.zeros(len(records), int)

    rarest = [min(((float(showing[c]), c) for c in classes), default=(math.inf, 0)) for classes in shown]
    dealt = deal_folds(groups, rarest, job.recipe.data.folds, job.settings.seed)
    folds = dict(zip(groups, dealt, strict=True))
    earlier = history.folds if (history := WarmStart.of(job).history) else {}
    known = [earlier.get(job.data.digests[record.name]) for record in records]
    folds |= {group: fold for group, fold in zip(groups, known, strict=True) if fold is not None}
    kept = np.array([folds[group] for group in groups])
    # Each half must have boxes, which removing images may have undone.
    return (
        kept
        if len({fold % 2 for fold, classes in zip(kept, shown, strict=True) if len(classes)}) == 2
        else dealt
    )
