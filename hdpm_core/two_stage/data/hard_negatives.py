"""Hard negative mining among the images without a box that found no room in training."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from hdpm_core.backbones.backbone import FeatureMaps
from hdpm_core.backbones.store import Store
from hdpm_core.base.errors import HdpmError
from hdpm_core.base.events import Notice
from hdpm_core.data.dataset import ImageRecord
from hdpm_core.data.folds import copy_groups
from hdpm_core.two_stage import progress
from hdpm_core.two_stage.data.preparation import TwoStageData
from hdpm_core.two_stage.data.sampling import first_within, read_resized, spare_empty_images
from hdpm_core.two_stage.data.scratch import Scratch
from hdpm_core.two_stage.data.tiles import by_picture
from hdpm_core.two_stage.data.views import LabelledViews, View
from hdpm_core.two_stage.job import Job
from hdpm_core.two_stage.networks.box_head import BoxHead, Candidates
from hdpm_core.two_stage.projection import projector


def with_hard_negatives(
    job: Job,
    data: TwoStageData,
    names: Sequence[str],
    head: BoxHead,
    share: float,
    earlier_folds: Mapping[str, int],
) -> TwoStageData:
    """The data, and the images that fool the `head` most, with its false detections as dismissed boxes.

    It searches that `share` of the usual number of images, and those in `earlier_folds`, which count as hard:
    a head that has learnt from them is no longer fooled, but would forget.
    """
    recipe, digests, architecture = job.recipe.data, job.data.digests, job.recipe.architecture
    spare = spare_empty_images(job, names, data.records, len(earlier_folds))
    known = [record for record in spare if digests[record.name] in earlier_folds]
    fresh = [record for record in spare if digests[record.name] not in earlier_folds]
    searched = first_within(job, known, data.scale, recipe.hard_tokens)
    searched += first_within(job, fresh, data.scale, share * recipe.searched_empty_tokens)
    if not (searched := by_picture(searched)):
        return data
    project, session, scratch = projector(data.projections), head.session(data.gains), Scratch()

    def maps_of(record: ImageRecord, store: Store | None) -> FeatureMaps:
        scale = data.scale.of(record.width, record.height, architecture)
        if isinstance(resized := read_resized(job.data, architecture.backbone, record, [scale]), HdpmError):
            raise resized
        return project(architecture.backbone.feature_maps(resized[0], store))

    def search(record: ImageRecord) -> Candidates | HdpmError:
        try:
            found = Candidates.found_by(session, maps_of(record, None))  # they would flood the cache
        except HdpmError as error:
            return error
        return replace(found, logits=np.where(_complete(record, names), found.logits, -np.inf))

    hard: dict[str, Candidates] = {}
    for record, found in zip(searched, job.monitor.map(search, searched, progress.HARD), strict=True):
        if isinstance(found, HdpmError):
            job.monitor.report(Notice(f"{found} Training goes on without it."))
        elif found.logits.max() >= recipe.fooling_logit or digests[record.name] in earlier_folds:
            hard[record.name] = found
    fooling = sorted((r for r in searched if r.name in hard), key=lambda r: -hard[r.name].logits.max())
    records = by_picture(first_within(job, fooling, data.scale, recipe.hard_tokens))
    job.monitor.report(
        Notice(f"Of {len(searched):,} more images without a box, {len(records):,} are hard enough to add.")
    )

    def load(record: ImageRecord) -> LabelledViews:
        boxes, logits = hard[record.name].boxes, hard[record.name].logits
        rows, classes = np.nonzero(logits >= logits.max() - 1)
        view = View(maps_of(record, job.store), boxes[:0]).kept_in(scratch)
        dismissed = tuple(zip(classes.tolist(), boxes[rows], strict=True))
        return LabelledViews((view,), np.zeros(0, int), _complete(record, names), dismissed)

    # The folds' heads have seen none of the new ones, so any fold will do that keeps near-copies together.
    groups = copy_groups(records, digests)
    folds = {group: number % recipe.folds * data.validates for number, group in enumerate(groups)}
    folds |= {
        g: earlier_folds[digests[r.name]] for r, g in zip(known, copy_groups(known, digests), strict=True)
    }
    folds |= dict(zip(copy_groups(data.records, digests), data.folds.tolist(), strict=True))
    return replace(
        data,
        records=data.records + records,
        images=data.images + list(job.monitor.map(load, records)),
        folds=np.append(data.folds, [folds[group] for group in groups]).astype(int),
        descriptors=data.descriptors + [data.descriptors[0][:0]] * len(records),
    )


def _complete(record: ImageRecord, names: Sequence[str]) -> np.ndarray:
    return np.array([record.is_complete_for(name) for name in names])
