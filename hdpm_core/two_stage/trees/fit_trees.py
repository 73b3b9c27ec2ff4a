"""From a box head's out-of-fold candidates to the trees, the outliers and the decision."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from hdpm_core.base.events import Event, Progress
from hdpm_core.data.dataset import ImageRecord
from hdpm_core.model.fitting import FitState
from hdpm_core.model.tree import ROOT_ID, Node, Sample, Tree
from hdpm_core.ops.detections import Detections
from hdpm_core.two_stage import progress
from hdpm_core.two_stage.calibration import (
    NOTHING_MATCHED,
    CandidatePool,
    Matched,
    calibrated_roots,
    usual_decision,
    with_offsets,
)
from hdpm_core.two_stage.data.preparation import TwoStageData
from hdpm_core.two_stage.data.tiles import joined_detections, labels_in_picture, picture_of
from hdpm_core.two_stage.decision import Decision
from hdpm_core.two_stage.evidence import TrainingAudit
from hdpm_core.two_stage.job import Job
from hdpm_core.two_stage.model import ClassEntry, TwoStageModel
from hdpm_core.two_stage.networks.box_head import BoxHead, Candidates
from hdpm_core.two_stage.trees.candidates import find_candidates
from hdpm_core.two_stage.trees.clustering import Similarity
from hdpm_core.two_stage.trees.embeddings import box_embeddings
from hdpm_core.two_stage.trees.roi_table import RoiTable
from hdpm_core.two_stage.trees.selection import ClassDetector, RootedTree, filters_of
from hdpm_core.two_stage.trees.splitting import ClassProblem

_FIRST_SEARCHED_TOKENS = 20_000


def untrained_tree(job: Job, name: str, records: Sequence[ImageRecord], *, validates: bool) -> Tree:
    samples = tuple(
        Sample(picture_of(record).name, record.path, record.upright, label.key, label.box, held_out=False)
        for record in records
        for label in labels_in_picture(record, name)
    )
    pictures, showing = dict.fromkeys(picture_of(r).name for r in records), {each.image for each in samples}
    learnt = [*pictures, *(record.name for record in job.data.unlabelled)]
    return Tree(
        name,
        samples,
        {ROOT_ID: Node(ROOT_ID, tuple(range(len(samples))), trainable=True)},
        validation_images=tuple(job.data.digests[each] for each in pictures) if validates else (),
        other_images=tuple(each for each in learnt if each not in showing),
    )


def _describe(job: Job, data: TwoStageData, found: Sequence[Candidates]) -> RoiTable:
    firsts = np.cumsum([0, *(len(image.classes) for image in data.images)])

    def describe(number: int) -> RoiTable:
        return RoiTable.of(job.recipe, data.images[number], number, firsts[number], found[number])

    return RoiTable.join(list(job.monitor.map(describe, range(len(found)))))


def first_trees(job: Job, data: TwoStageData, names: Sequence[str], head: BoxHead) -> FitState:
    """Something to look at and to detect with meanwhile. With nothing held out, it is ready in a moment."""
    unfolded = replace(data, folds=np.zeros_like(data.folds))
    return grow_trees(_without_progress(job), unfolded, names, [head], _FIRST_SEARCHED_TOKENS)[0]


def grow_trees(
    job: Job,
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
    table, decision = _describe(job, data, found), usual_decision(job.recipe, data.images)
    audit = TrainingAudit(job, data, names, heads, found, table, decision.rivals)
    folds = data.folds if data.validates else None
    classes = np.concatenate([image.classes for image in data.images])
    embeddings = np.vstack(
        [box_embeddings(image.views[0].maps, image.views[0].boxes, data.gains[0]) for image in data.images]
    )

    def train_root(class_id: int) -> RootedTree:
        tree = untrained_tree(job, names[class_id], data.records, validates=data.validates)
        similarity = Similarity(embeddings[classes == class_id])
        problem = ClassProblem(job.recipe, table, class_id, classes, audit.ablated, folds, settings.seed)
        return RootedTree(settings, tree, problem, similarity, problem.root(similarity))

    rooted, pool = list(monitor.map(train_root, class_ids)), CandidatePool(data.without(audit.ablated), found)
    roots = [pool.margins(tree.problem.candidates, [tree.root.margins]) for tree in rooted]

    def calibrate(usual: Decision) -> tuple[Decision, list[Matched]]:
        calibrated = calibrated_roots(job.recipe.calibration, usual, pool.match(pool.detect(usual, roots)))
        return calibrated, pool.match(pool.detect(calibrated, roots))

    by_roots = [NOTHING_MATCHED] * len(names)
    if data.validates:
        decision, by_roots = monitor.call(calibrate, decision)

    def grow(class_id: int) -> ClassDetector:
        return rooted[class_id].grow(pool, decision, by_roots[class_id], monitor)

    grown = list(monitor.map(grow, class_ids, progress.TREES))
    decision = with_offsets(decision, [detector.offsets for detector in grown])
    by_trees, out_of_fold = by_roots, {}
    if data.validates:
        detections = pool.detect(decision, [detector.margins for detector in grown])
        by_trees, in_pixels = pool.match(detections), []
        for record, image, candidates, decided in zip(
            data.records, data.images, found, detections, strict=True
        ):
            pixels = candidates.boxes * np.tile([record.width, record.height] / image.views[0].extent, 2)
            nodes = [
                grown[c].filters.node_ids[node]
                for c, node in zip(decided.classes, decided.nodes, strict=True)
            ]
            in_pixels.append(
                Detections.of(pixels[decided.rows], decided.confidence, decided.classes, nodes, None, names)
            )
        out_of_fold = joined_detections(data.records, in_pixels)
    entries = (
        ClassEntry(name, detector.filters, by_tree.threshold(job.recipe), by_root.threshold(job.recipe))
        for name, detector, by_tree, by_root in zip(names, grown, by_trees, by_roots, strict=True)
    )
    model = TwoStageModel(data.scale, data.projections, heads[0], tuple(entries), decision)
    trees = {detector.tree.class_name: detector.tree for detector in grown}
    return FitState(model, trees, out_of_fold=out_of_fold), audit


def refitted_classes(
    job: Job,
    data: TwoStageData,
    head: BoxHead,
    entries: Sequence[ClassEntry],
    trees: Mapping[str, Tree],
    ablated: np.ndarray,
) -> tuple[ClassEntry, ...]:
    """The same nodes with filters for this data's maps, trained on what the `head` finds in them."""
    job = _without_progress(job)
    table = _describe(job, data, find_candidates(job, data, [head], job.recipe.trees.searched_tokens))
    classes = np.concatenate([image.classes for image in data.images])

    def refit(class_id: int) -> ClassEntry:
        entry = entries[class_id]
        problem = ClassProblem(job.recipe, table, class_id, classes, ablated, None, job.settings.seed)
        models = problem.models_of(trees[entry.name], entry.tree.node_ids)
        return replace(entry, tree=filters_of(entry.tree.node_ids, models))

    return tuple(job.monitor.map(refit, range(len(entries))))


def _without_progress(job: Job) -> Job:
    def listen(event: Event) -> None:
        if not isinstance(event, Progress):
            job.monitor.report(event)

    return replace(job, monitor=replace(job.monitor, listener=listen))
