"""Pseudo-labels: a young model's detections in unlabelled images, drawn towards SAM's outlines.

They exist only as views for the networks. The trees, the audit and the dataset never get them.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from hdpm_core.base.errors import HdpmError
from hdpm_core.base.events import Notice
from hdpm_core.data.boxes import Box
from hdpm_core.data.dataset import ImageRecord
from hdpm_core.data.images import read_thumbnail
from hdpm_core.data.targets import IGNORE, labels_of
from hdpm_core.model.model import DetectOptions
from hdpm_core.model.tree import UNFAMILIAR_ID
from hdpm_core.ops.boxes import box_iou
from hdpm_core.segmentation.class_style import ClassStyle, Margins, margins_between, usual_margins
from hdpm_core.segmentation.clicks import LONGEST_SIDE, PreparedImage
from hdpm_core.segmentation.tightening import blended, voted_box
from hdpm_core.two_stage import progress
from hdpm_core.two_stage.data.preparation import TwoStageData
from hdpm_core.two_stage.data.scratch import Scratch
from hdpm_core.two_stage.data.views import LabelledViews, View
from hdpm_core.two_stage.job import Job
from hdpm_core.two_stage.model import TwoStageModel
from hdpm_core.two_stage.projection import mirrorer

_STYLE_IMAGES = 8
_SAME_OBJECT = 0.3  # IoU


def pseudo_labelled(
    job: Job, data: TwoStageData, model: TwoStageModel, teacher: TwoStageModel
) -> list[LabelledViews]:
    """The model's views of those unlabelled images in which the teacher is sure of something."""
    recipe, names = job.recipe.self_training, model.class_names
    styles, mirror, scratch = _styles(job, data.records, names), mirrorer(data.projections), Scratch()
    thresholds = np.array([teacher.thresholds[name] for name in names])
    options = DetectOptions(min_score=0, scale="fit", store=job.store)

    def label(record: ImageRecord) -> LabelledViews | HdpmError | None:
        try:
            pixels = read_thumbnail(record.path, LONGEST_SIDE, upright=record.upright)
        except HdpmError as error:
            return error
        size, found = (record.width, record.height), teacher.predict(pixels, options)
        boxes, classes = found.xyxy * np.tile(np.divide(size, pixels.shape[1::-1]), 2), found.class_id
        open_to_doubt = np.array(
            [not record.is_dismissed(names[c], Box(*box)) for c, box in zip(classes, boxes, strict=True)],
            bool,
        )
        sure = open_to_doubt & (found.confidence >= thresholds[classes])
        if not sure.any():
            return None
        # An unfamiliar object may be a rare look, so it is no background either.
        doubted = (found.confidence >= recipe.doubt * thresholds[classes]) | (found.node == UNFAMILIAR_ID)
        doubted &= open_to_doubt & (box_iou(boxes, boxes[sure]).max(axis=1) < _SAME_OBJECT)
        if len(rows := [row for row in np.flatnonzero(sure) if recipe.sam_sees(Box(*boxes[row]), record)]):
            image = PreparedImage(pixels, size)
            for row in rows[: recipe.most_tightened]:
                if outline := voted_box(image, box := Box(*boxes[row].tolist())):
                    boxes[row] = blended(
                        box, styles[names[classes[row]]].adjusted(outline), recipe.sam_weight
                    )
        maps, kept = model.maps_of(pixels, options), sure | doubted
        view = View(maps, (boxes[kept] * maps.cells_per_pixel(*size)).astype(np.float32))
        views = [view, view.mirrored(mirror)] if data.mirrored else [view]
        return LabelledViews(
            tuple(each.kept_in(scratch) for each in views),
            np.where(sure, classes, IGNORE)[kept],
            np.ones(len(names), bool),
        )

    images = []
    for result in job.monitor.map(label, job.data.unlabelled, progress.UNLABELLED):
        if isinstance(result, HdpmError):
            job.monitor.report(Notice(f"{result} Training goes on without it."))
        elif result:
            images.append(result)
    # Where the teacher finds far fewer of a class than the labels lead one to expect, it is missing them.
    complete = _rates(images, len(names)) >= recipe.least_found * _rates(data.images, len(names))
    return [replace(image, complete=complete) for image in images]


def _rates(images: Sequence[LabelledViews], class_count: int) -> np.ndarray:
    """The boxes of each class in an image that has any."""
    shown = [own for image in images if len(own := image.classes[image.classes != IGNORE])]
    return np.bincount(np.concatenate([np.zeros(0, int), *shown]), minlength=class_count) / max(len(shown), 1)


def _styles(job: Job, records: Sequence[ImageRecord], names: Sequence[str]) -> Mapping[str, ClassStyle]:
    """How the user's boxes of each class differ from SAM's."""
    recipe = job.recipe.self_training

    def margins(record: ImageRecord) -> list[tuple[str, Margins]]:
        labels = [e for e in labels_of(record, names) if not e.ignored and recipe.sam_sees(e.box, record)]
        image = PreparedImage.of(record) if labels else None
        return [
            (label.class_name, margins_between(outline, label.box))
            for label in labels[: recipe.most_tightened]
            if image and (outline := voted_box(image, label.box))
        ]

    by_class = defaultdict(list)
    for pairs in job.monitor.map(margins, [r for r in records if labels_of(r, names)][:_STYLE_IMAGES]):
        for name, each in pairs:
            by_class[name].append(each)
    return {name: ClassStyle(margins=usual_margins(by_class[name])) for name in names}
