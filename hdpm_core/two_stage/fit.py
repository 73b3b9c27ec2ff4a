"""Training the default detector: one box head and a tree for each class, all from one pass over the images.

1. A small box head is trained on each half of the images, and finds candidates in the other half.
   The first of them also gives a first model and first trees, which later ones replace.
   It also searches the images without a box that found no room, and those that fool it are added.
2. The audit judges every label by models that did not see it, and the outliers are ablated.
3. Each class grows its tree on the candidates. Out-of-fold scores select its nodes and calibrate them.
4. The box head that the model keeps is trained on all that is left. With it, the audit seeks missing boxes.
5. If few images have boxes, that head goes on from detections in the unlabelled ones: its own or a teacher's.
6. If the recipe says so, MobileNet is tuned together with a copy of that head, which then detects.
7. From the boxes that were not ablated, the model learns to tell an unfamiliar object.

On its way it writes only to the cache: features, and the tuning's progress. A fit that resumes begins again
from those.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hdpm_core.backbones.weights import prepare_weights
from hdpm_core.base.errors import HdpmError
from hdpm_core.base.events import Event, Notice, Progress
from hdpm_core.data.dataset import ImageRecord
from hdpm_core.data.folds import copy_groups
from hdpm_core.data.targets import IGNORE, labels_of
from hdpm_core.model.events import ClassSkipped, RunProgress, TreeStarted
from hdpm_core.model.fitting import Checkpoint, FitState, Untrainable, why_too_few_boxes
from hdpm_core.two_stage.data.preparation import TwoStageData, cache_views, prepare
from hdpm_core.two_stage.data.pseudo_labels import pseudo_labelled
from hdpm_core.two_stage.data.sampling import choose_images
from hdpm_core.two_stage.data.tiles import with_tiles
from hdpm_core.two_stage.data.views import LabelledViews
from hdpm_core.two_stage.familiarity import Exemplars, Familiarity, Gaussian
from hdpm_core.two_stage.head_training import HeadTraining
from hdpm_core.two_stage.job import Job, WarmStart
from hdpm_core.two_stage.model import TwoStageModel
from hdpm_core.two_stage.networks.box_head import BoxHead
from hdpm_core.two_stage.progress import TEACHER, Stages
from hdpm_core.two_stage.trees.fit_trees import first_trees, grow_trees, untrained_tree
from hdpm_core.two_stage.trees.sketch import Sketch
from hdpm_core.two_stage.tuning.stage import tune, tuned_descriptors


def fit_two_stage(job: Job) -> FitState:
    pictures, job = job.data, _with_run_progress(with_tiles(job))
    if job.data is not pictures:
        cut = f"{len(job.data.records):,} tiles of the pictures, since the objects are small for their size"
        job.monitor.report(Notice(f"Training on {cut}. An exported model must be given tiles too."))
    job = replace(job, warm_start=_safe_warm_start(job))
    monitor, skipped = job.monitor, dict(job.resume.skipped)
    records: Sequence[ImageRecord] = job.data.records
    while True:  # again, if damaged images leave a class with too few boxes
        names = _trainable(job, records, skipped)
        records, scale = choose_images(replace(job, data=replace(job.data, records=records)), names)
        roots = [untrained_tree(job, name, records, validates=False) for name in names]
        for root in roots:  # before the features are computed, so that there is something to see
            monitor.report(TreeStarted(root, 0.0))
        data = prepare(job, records, names, scale, None if job.recipe.live else Sketch(job, roots).add)
        records = data.records
        if not any(_why_untrainable(job, records, name) for name in names):
            break
    if not data.validates:
        monitor.report(
            Notice("Too few different images have boxes to hold any out, so there is no validation AP.")
        )

    def show_first(head: BoxHead) -> None:
        monitor.report(Checkpoint(replace(first_trees(job, data, names, head), skipped=skipped)))

    training = HeadTraining(job, data, names)
    heads = training.on_halves(show_first) if data.validates else [training.on_all(data.images)]
    chosen, data = data, data if job.recipe.live else training.with_hard_negatives(heads[0])
    if not data.validates and len(data.images) > len(chosen.images):
        heads = [training.on_all(data.images)]
    state, audit = grow_trees(job, data, names, heads, job.recipe.trees.searched_tokens)
    state = replace(state, skipped=skipped)
    if data.validates:
        monitor.report(Checkpoint(state))
        head = training.on_all(data.without(audit.ablated))
        assert isinstance(state.model, TwoStageModel)
        state = replace(state, model=replace(state.model, head=head), audit=audit.finish(head))
        state = _with_familiarity(job, data, state, audit.ablated)
    guessed, model = [], state.model
    assert isinstance(model, TwoStageModel)
    if job.data.unlabelled:
        monitor.report(Checkpoint(state))
        guessed = _guessed(job, data, model)
    images = training.mixed(data.without(audit.ablated), guessed)
    if guessed:
        state = replace(state, model=replace(model, head=training.with_pseudo_labels(model.head, images)))
    if job.recipe.tunes:
        monitor.report(Checkpoint(state))
        state = tune(job, data, state, training, audit.ablated, images)
        state = _with_familiarity(job, data, state, audit.ablated)
    state = replace(state, finished=names, history=training.history(heads if data.validates else ()))
    monitor.report(Checkpoint(state))
    return state


def cache_features(job: Job, part: slice) -> None:
    """A part of the job's pass over the images, which another machine can take."""
    job = with_tiles(job)
    cache_views(job, _trainable(job, job.data.records, dict(job.resume.skipped)), part)


def _with_familiarity(job: Job, data: TwoStageData, state: FitState, ablated: np.ndarray) -> FitState:
    """As soon as the model has the features for it. A handful of images would not show how objects vary."""
    model, semantic = state.model, job.recipe.architecture.backbone.semantic_channels
    assert isinstance(model, TwoStageModel)
    if model.familiarity or not data.validates or not (semantic or model.tuned):
        return state
    classes = np.concatenate([image.classes for image in data.images])
    groups = np.repeat(copy_groups(data.records, job.data.digests), [len(e.classes) for e in data.images])
    kept = (classes != IGNORE) & ~ablated
    if len(set(groups[kept])) < 2:
        return state
    boxes = classes[kept], np.unique(groups[kept], return_inverse=True)[1], len(model.classes)
    if model.tuned and not semantic:
        fitted: Familiarity = Gaussian.fit(tuned_descriptors(job, model.tuned, data.images)[kept], *boxes)
    else:
        fitted = Exemplars.fit(np.vstack(data.descriptors)[kept], *boxes)
    return replace(state, model=replace(model, familiarity=fitted))


def _guessed(job: Job, data: TwoStageData, model: TwoStageModel) -> list[LabelledViews]:
    wanted = (replace(each, without="Training goes on without it.") for each in job.recipe.unlabelled_weights)
    try:
        prepare_weights(wanted, job.monitor, verify=True)
    except HdpmError as error:
        job.monitor.report(Notice(f"The unlabelled images are not used. {error}"))
        return []
    teaches = job.recipe.self_training.teacher
    images = pseudo_labelled(job, data, model, _teacher(job, data, model.class_names) if teaches else model)
    finder = f"a model on {teaches}" if teaches else "the model"
    used = f"{len(images)} of {len(job.data.unlabelled)} unlabelled images"
    job.monitor.report(Notice(f"Also learning from what {finder} finds in {used}. They get no labels."))
    return images


def _teacher(job: Job, data: TwoStageData, names: tuple[str, ...]) -> TwoStageModel:
    """A model of the labelled images on other features. Only its progress is shown."""

    def listen(event: Event) -> None:
        if isinstance(event, RunProgress):
            job.monitor.report(Progress(TEACHER, round(100 * event.done), 100))

    recipe, monitor = job.recipe.self_training, replace(job.monitor, listener=listen)
    settings = replace(job.settings, preset="standard", features=recipe.teacher, max_depth=1)
    # Its time must not grow with the number of empty images.
    boxed_first = sorted(data.records, key=lambda record: (not record.labels, not record.dismissed))
    few = replace(job.data, records=boxed_first[: 2 * recipe.most_labelled], class_names=names, unlabelled=())
    model = fit_two_stage(Job(few, settings, monitor, job.store, FitState(), FitState(), False, None)).model
    assert isinstance(model, TwoStageModel)
    return model


def _with_run_progress(job: Job) -> Job:
    said: set[str] = set()  # each tile of a damaged picture would repeat its notice
    stages = Stages(job.recipe, self_trains=bool(job.data.unlabelled))

    def listen(event: Event) -> None:
        if isinstance(event, Notice):
            if event.message in said:
                return
            said.add(event.message)
        job.monitor.report(event)
        if progress := stages.follow(event):
            job.monitor.report(progress)

    return replace(job, monitor=replace(job.monitor, listener=listen))


def _safe_warm_start(job: Job) -> FitState:
    """An image that has left may now be a test image, of which the model must know nothing.

    Without its history, a warm start gives only its scale. A live model is never scored, so it may know all.
    """
    start, history = job.warm_start, WarmStart.of(job).history
    present = {job.data.digests[record.name] for record in (*job.data.records, *job.data.unlabelled)}
    if start.history and not history and not job.recipe.live:
        job.monitor.report(Notice(f"Training afresh: {start.origin} has another architecture."))
    if job.recipe.live or not history or {*history.labels, *history.folds} <= present:
        return start
    job.monitor.report(
        Notice(f"Training afresh: {start.origin} learnt from images that this run does not use.")
    )
    return replace(start, history=None)


def _trainable(job: Job, records: Sequence[ImageRecord], skipped: dict[str, str]) -> tuple[str, ...]:
    for name in job.data.class_names:
        if name not in skipped and (reason := _why_untrainable(job, records, name)):
            if not job.skip_untrainable or len(skipped) + 1 == len(job.data.class_names):
                raise Untrainable(reason)
            skipped[name] = reason
            job.monitor.report(Checkpoint(FitState(skipped=dict(skipped))))
            job.monitor.report(ClassSkipped.of(name, reason))
    return tuple(name for name in job.data.class_names if name not in skipped)


def _why_untrainable(job: Job, records: Sequence[ImageRecord], name: str) -> str | None:
    if not job.recipe.live:
        return why_too_few_boxes(records, name, job.recipe)
    has_box = any(not label.ignored for record in records for label in labels_of(record, [name]))
    return None if has_box else f"There is no box of {name!r} to learn from."
