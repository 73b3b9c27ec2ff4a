"""The default training strategy: one box head and a tree for each class, all from one pass over the images.

1. A small box head is trained on each half of the images, and finds candidates in the other half.
2. Cross-validated roots judge every label, and the outliers are ablated.
3. Each class grows its tree on the candidates. Out-of-fold scores select its nodes and calibrate them.
4. The box head that the model keeps is trained on all that is left.

It writes nothing but features on its way, so a fit that resumes begins again from those.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hdpm_core.base.errors import HdpmError
from hdpm_core.base.events import Notice, Progress
from hdpm_core.data.dataset import ImageRecord
from hdpm_core.detector.two_stage import ClassEntry, TwoStageModel
from hdpm_core.features.feature_maps import room_for
from hdpm_core.head.box_head import BoxHead, Candidates
from hdpm_core.head.box_refiner import RefinerTrainer
from hdpm_core.head.proposal_training import ProposalTrainer
from hdpm_core.head.views import IGNORE, LabelledViews
from hdpm_core.hierarchy.events import ClassSkipped, NodeDone, SelectionMade, SplitMade, TreeStarted
from hdpm_core.hierarchy.roi_ablation import ablate
from hdpm_core.hierarchy.roi_growth import UNSCORED, ClassProblem, GrownNode
from hdpm_core.hierarchy.roi_table import Kind, RoiTable
from hdpm_core.hierarchy.tree import ROOT_ID, Node, Sample, Tree
from hdpm_core.ops.detections import Detections
from hdpm_core.training import progress
from hdpm_core.training.sliding_window import why_too_few_boxes
from hdpm_core.training.state import Checkpoint, FitJob, FitState, Untrainable
from hdpm_core.training.two_stage_data import TwoStageData, choose_images, labels_of, prepare
from hdpm_core.training.two_stage_scoring import USUAL_THRESHOLD, Scoring, usual_decision
from hdpm_core.training.two_stage_trees import finished_tree, roi_tree, select_nodes

# The steps of the proposal network for 100,000 tokens, and of the refiner for 1,000 boxes.
_PROPOSAL_STEPS, _REFINER_STEPS = 850, 500
_FEWEST_USUAL_STEPS, _FEWEST_STEPS = 350, 140
_FOLD_EFFORT, _QUICK_EFFORT = 0.3, 0.4
_TRAINERS: tuple[type[ProposalTrainer | RefinerTrainer], ...] = (ProposalTrainer, RefinerTrainer)
_STEPS_AT_ONCE = 10  # so that a detection during training soon has its turn on the pool
_MOST_CANDIDATES = 40_000  # of all images together, which bounds the memory


def fit_two_stage(job: FitJob) -> FitState:
    monitor, skipped = job.monitor, dict(job.resume.skipped)
    records: Sequence[ImageRecord] = job.data.records
    while True:  # again, if damaged images leave a class with too few boxes
        names = _trainable(job, records, skipped)
        records, scale = choose_images(replace(job, data=replace(job.data, records=records)), names)
        for name in names:  # before the features are computed, so that there is something to see
            monitor.report(TreeStarted(_seedling(job, name, records, validates=False), 0.0))
        data = prepare(job, records, names, scale)
        records = data.records
        if not any(why_too_few_boxes(records, name) for name in names):
            break
    if not data.validates:
        monitor.report(
            Notice("Too few different images have boxes to hold any out, so there is no validation AP.")
        )

    effort = _QUICK_EFFORT if job.settings.preset == "quick" else 1.0
    if data.validates:
        halves = [
            [i for i, fold in zip(data.images, data.folds, strict=True) if fold % 2 != half]
            for half in (0, 1)
        ]
        heads = _train_heads(job, data, halves, effort * _FOLD_EFFORT, progress.FOLDS)
    else:
        heads = _train_heads(job, data, [data.images], effort, progress.BOX_HEAD)
    state, ablated = _grow_trees(job, data, names, heads)
    state = replace(state, skipped=skipped)
    if data.validates:
        monitor.report(Checkpoint(state))
        (head,) = _train_heads(job, data, [data.without(ablated)], effort, progress.BOX_HEAD)
        assert isinstance(state.model, TwoStageModel)
        state = replace(state, model=replace(state.model, head=head))
    state = replace(state, finished=names)
    monitor.report(Checkpoint(state))
    return state


def _trainable(job: FitJob, records: Sequence[ImageRecord], skipped: dict[str, str]) -> tuple[str, ...]:
    for name in job.data.class_names:
        if name not in skipped and (reason := why_too_few_boxes(records, name)):
            if not job.skip_untrainable or len(skipped) + 1 == len(job.data.class_names):
                raise Untrainable(reason)
            skipped[name] = reason
            job.monitor.report(Checkpoint(FitState(skipped=dict(skipped))))
            job.monitor.report(ClassSkipped.of(name, reason))
    return tuple(name for name in job.data.class_names if name not in skipped)


def _seedling(job: FitJob, name: str, records: Sequence[ImageRecord], *, validates: bool) -> Tree:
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


def _train_heads(
    job: FitJob, data: TwoStageData, shares: Sequence[Sequence[LabelledViews]], effort: float, task: str
) -> list[BoxHead]:
    """One on each share of the images. All their networks advance side by side."""
    counts = np.array([(image.classes != IGNORE).sum() for image in data.images])
    usual = _PROPOSAL_STEPS * (data.tokens / 1e5) ** 0.7, _REFINER_STEPS * (counts.sum() / 1e3) ** 0.3
    steps = [round(max(effort * max(each, _FEWEST_USUAL_STEPS), _FEWEST_STEPS)) for each in usual]
    trainers: list[ProposalTrainer | RefinerTrainer] = [
        kind(images, data.gains, steps[index], [job.settings.seed, len(shares), number, index])
        for index, kind in enumerate(_TRAINERS)
        for number, images in enumerate(shares)
    ]
    rounds = -(-steps[0] // _STEPS_AT_ONCE)
    for done in range(1, rounds + 1):

        def advance(trainer: ProposalTrainer | RefinerTrainer, share: float = done / rounds) -> None:
            while trainer.optimiser.taken < share * trainer.optimiser.steps:
                trainer.step()

        list(job.monitor.map(advance, trainers))
        job.monitor.report(Progress(task, done, rounds))
    networks = [trainer.optimiser.parameters for trainer in trainers]
    if not all(np.isfinite(array).all() for network in networks for array in network.values()):
        raise HdpmError("Training the box head diverged. Try another seed.")
    # Room for four times the objects of a crowded image.
    density = 4 * float(np.percentile(counts, 97)) * len(data.images) / data.tokens
    return [BoxHead(*pair, density) for pair in zip(networks, networks[len(shares) :], strict=False)]


def _describe(job: FitJob, data: TwoStageData, heads: Sequence[BoxHead]) -> tuple[list[Candidates], RoiTable]:
    sessions = [head.session(data.gains) for head in heads]
    firsts = np.cumsum([0, *(len(image.classes) for image in data.images)])
    most = _MOST_CANDIDATES // len(data.images)

    def describe(number: int) -> tuple[Candidates, RoiTable]:
        image, half = data.images[number], data.folds[number] % len(heads)
        room = max(most, 2 * len(image.classes))
        maps = image.views[0].maps
        with room_for(maps.tokens[..., 0].size):
            found = Candidates(*(each[:room] for each in sessions[half](**maps._asdict())))
        rng = np.random.default_rng([job.settings.seed, number])
        return found, RoiTable.of(image, number, firsts[number], found, heads[half].refiner, data.gains, rng)

    found, tables = zip(*job.monitor.map(describe, range(len(data.images)), progress.BOXES), strict=True)
    return list(found), RoiTable.join(tables)


def _grow_trees(
    job: FitJob, data: TwoStageData, names: Sequence[str], heads: Sequence[BoxHead]
) -> tuple[FitState, np.ndarray]:
    """A state whose model has the first of these heads, and a mask of the ablated boxes."""
    monitor, settings, class_ids = job.monitor, job.settings, range(len(names))
    found, table = _describe(job, data, heads)
    classes = np.concatenate([image.classes for image in data.images])
    ablated, decision = np.zeros(len(classes), bool), usual_decision(data.images)
    # With nothing to hold out, no image is in any fold, and margins are those of the model itself.
    folds = data.folds if data.validates else None

    def problem(class_id: int) -> ClassProblem:
        return ClassProblem(table, class_id, classes, ablated, folds, settings.seed)

    if settings.ablation and data.validates:
        judged_labels = list(monitor.map(lambda c: problem(c).label_margins(), class_ids, progress.OUTLIERS))
        (ablated,) = monitor.map(
            lambda each: ablate(table, each, classes, data.folds, decision.rivals, settings.seed),
            [np.column_stack(judged_labels)],
        )

    candidates = np.cumsum(table.kinds == Kind.CANDIDATE) - 1  # of each row

    def grow(class_id: int) -> tuple[list[GrownNode], np.ndarray]:
        own = problem(class_id)
        return own.grow(settings.max_depth), candidates[own.rows[own.box_count :]]

    grown = list(monitor.map(grow, class_ids, progress.TREES))
    margins = np.full((candidates[-1] + 1, len(names), 2), UNSCORED, np.float32)
    for class_id, (nodes, scored) in enumerate(grown):
        margins[scored, class_id] = nodes[0].margins[len(nodes[0].members) :, None]

    scoring = Scoring(data.without(ablated), found)
    if data.validates:
        (decision,) = monitor.map(lambda each: scoring.calibrated(each, margins), [decision])
    by_roots = scoring.judge(decision, margins)
    trees, selections = {}, []
    for class_id, (name, (nodes, scored)) in enumerate(zip(names, grown, strict=True)):
        judged = by_roots[by_roots["class"] == class_id]
        selection, aps, margins[:, class_id] = select_nodes(
            nodes, scored, margins[:, class_id], judged, scoring, decision
        )
        seedling = _seedling(job, name, data.records, validates=data.validates)
        trees[name] = finished_tree(seedling, nodes, aps, selection, ablated[classes == class_id])
        selections.append(selection)
        monitor.report(NodeDone(replace(trees[name], selection=None), 0.7, ROOT_ID))
        monitor.report(SplitMade(replace(trees[name], selection=None), 0.7, ROOT_ID))
        monitor.report(SelectionMade(trees[name], 0.7))

    out_of_fold, thresholds = {}, [[USUAL_THRESHOLD] * 2] * len(names)
    if data.validates:
        (decision,) = monitor.map(lambda each: scoring.calibrated(each, margins), [decision])
        both = scoring.judge(decision, margins), by_roots
        thresholds = [[scoring.threshold(each[each["class"] == c]) for each in both] for c in class_ids]
        for record, image, (_, own) in zip(
            data.records, data.images, scoring.detect(decision, margins), strict=True
        ):
            pixels = own.xyxy * np.tile([record.width, record.height] / image.views[0].extent, 2)
            out_of_fold[record.name] = Detections.of(
                pixels, own.confidence, own.class_id, ROOT_ID, None, names
            )
    entries = (
        ClassEntry(name, roi_tree(nodes, selection), *own)
        for name, (nodes, _), selection, own in zip(names, grown, selections, thresholds, strict=True)
    )
    model = TwoStageModel(data.scale, data.projections, heads[0], tuple(entries), decision)
    return FitState(model, trees, out_of_fold=out_of_fold), ablated
