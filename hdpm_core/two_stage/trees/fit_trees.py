"""From a box head's out-of-fold candidates to the trees, the outliers and the decision."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hdpm_core.base.events import Event, Progress
from hdpm_core.data.dataset import ImageRecord
from hdpm_core.model.fitting import FitJob, FitState
from hdpm_core.model.tree import ROOT_ID, Node, Sample, Tree
from hdpm_core.ops.detections import Detections
from hdpm_core.two_stage import progress
from hdpm_core.two_stage.calibration import (
    NOTHING_JUDGED,
    Judged,
    Scoring,
    calibrated_roots,
    usual_decision,
    with_offsets,
)
from hdpm_core.two_stage.data.preparation import TwoStageData, labels_of
from hdpm_core.two_stage.decision import Decision
from hdpm_core.two_stage.evidence import TrainingAudit
from hdpm_core.two_stage.model import ClassEntry, TwoStageModel
from hdpm_core.two_stage.networks.box_head import BoxHead, Candidates
from hdpm_core.two_stage.trees.candidates import find_candidates
from hdpm_core.two_stage.trees.clustering import Looks, describe_looks
from hdpm_core.two_stage.trees.roi_table import RoiTable
from hdpm_core.two_stage.trees.selection import ClassDetector, Sapling
from hdpm_core.two_stage.trees.splitting import ClassProblem

_FIRST_SEARCHED_TOKENS = 20_000


def seedling(job: FitJob, name: str, records: Sequence[ImageRecord], *, validates: bool) -> Tree:
    samples = tuple(
        Sample(record.name, record.path, record.upright, label.key, label.box, held_out=False)
        for record in records
        for label in labels_of(record, [name])
        if not label.ignored
    )
    showing = {sample.image for sample in samples}
    return Tree(
        name,
        samples,
        {ROOT_ID: Node(ROOT_ID, tuple(range(len(samples))), trainable=True)},
        validation_images=tuple(job.data.digests[record.name] for record in records) if validates else (),
        other_images=tuple(record.name for record in records if record.name not in showing),
    )


def _describe(job: FitJob, data: TwoStageData, found: Sequence[Candidates]) -> RoiTable:
    firsts = np.cumsum([0, *(len(image.classes) for image in data.images)])

    def describe(number: int) -> RoiTable:
        return RoiTable.of(data.images[number], number, firsts[number], found[number])

    return RoiTable.join(list(job.monitor.map(describe, range(len(found)))))


def first_trees(job: FitJob, data: TwoStageData, names: Sequence[str], head: BoxHead) -> FitState:
    """Something to look at and to detect with meanwhile. With nothing held out, it is ready in a moment."""

    def listen(event: Event) -> None:
        if not isinstance(event, Progress):
            job.monitor.report(event)

    aside = replace(job, monitor=replace(job.monitor, listener=listen))
    unfolded = replace(data, folds=np.zeros_like(data.folds))
    return grow_trees(aside, unfolded, names, [head], _FIRST_SEARCHED_TOKENS)[0]


def grow_trees(
    job: FitJob,
    data: TwoStageData,
    names: Sequence[str],
    heads: Sequence[BoxHead],
    searched_tokens: float,
) -> tuple[FitState, TrainingAudit]:
    """A state whose model has the first of these heads, and the audit that has ablated boxes.

    Only so many tokens' worth of images is searched for candidates. Validation needs all of them.
    """
    monitor, settings, class_ids = job.monitor, job.settings, range(len(names))
    found = find_candidates(job, data, heads, searched_tokens)
    table, decision = _describe(job, data, found), usual_decision(data.images)
    audit = TrainingAudit(job, data, names, heads, found, table, decision.rivals)
    folds = data.folds if data.validates else None
    classes = np.concatenate([image.classes for image in data.images])
    looks = np.vstack(
        [describe_looks(each.views[0].maps, each.views[0].boxes, data.gains[0]) for each in data.images]
    )

    def plant(class_id: int) -> Sapling:
        tree = seedling(job, names[class_id], data.records, validates=data.validates)
        own = Looks(looks[classes == class_id])
        problem = ClassProblem(table, class_id, classes, audit.ablated, folds, settings.seed)
        return Sapling(tree, problem, own, problem.root(own))

    saplings, scoring = list(monitor.map(plant, class_ids)), Scoring(data.without(audit.ablated), found)
    roots = [scoring.margins(each.problem.candidates, [each.root.margins]) for each in saplings]

    def calibrate(usual: Decision) -> tuple[Decision, list[Judged]]:
        calibrated = calibrated_roots(usual, scoring.judge(scoring.detect(usual, roots)))
        return calibrated, scoring.judge(scoring.detect(calibrated, roots))

    by_roots = [NOTHING_JUDGED] * len(names)
    if data.validates:  # on the pool, where BLAS keeps to one thread and so always gives the same sums
        ((decision, by_roots),) = monitor.map(calibrate, [decision])

    def grow(class_id: int) -> ClassDetector:
        return saplings[class_id].grow(scoring, decision, by_roots[class_id], settings.max_depth, monitor)

    grown = list(monitor.map(grow, class_ids, progress.TREES))
    decision = with_offsets(decision, [each.offsets for each in grown])
    by_trees, out_of_fold = by_roots, {}
    if data.validates:
        detections = scoring.detect(decision, [each.margins for each in grown])
        by_trees = scoring.judge(detections)
        for record, image, candidates, own in zip(data.records, data.images, found, detections, strict=True):
            pixels = candidates.boxes * np.tile([record.width, record.height] / image.views[0].extent, 2)
            nodes = [grown[c].filters.node_ids[node] for c, node in zip(own.classes, own.nodes, strict=True)]
            out_of_fold[record.name] = Detections.of(
                pixels[own.rows], own.confidence, own.classes, nodes, None, names
            )
    entries = (
        ClassEntry(name, each.filters, by_tree.threshold, by_root.threshold)
        for name, each, by_tree, by_root in zip(names, grown, by_trees, by_roots, strict=True)
    )
    model = TwoStageModel(data.scale, data.projections, heads[0], tuple(entries), decision)
    trees = {each.tree.class_name: each.tree for each in grown}
    return FitState(model, trees, out_of_fold=out_of_fold), audit
