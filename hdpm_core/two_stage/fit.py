"""The default training strategy: one box head and a tree for each class, all from one pass over the images.

1. A small box head is trained on each half of the images, and finds candidates in the other half.
   The first of them also gives a first model and first trees, which later ones replace.
2. The audit judges every label by models that did not see it, and the outliers are ablated.
3. Each class grows its tree on the candidates. Out-of-fold scores select its nodes and calibrate them.
4. The box head that the model keeps is trained on all that is left. With it, the audit looks again.

It writes nothing but features on its way, so a fit that resumes begins again from those.
"""

from collections.abc import Sequence
from dataclasses import replace

from hdpm_core.base.events import Notice
from hdpm_core.classic.hierarchy.training_set import why_too_few_boxes
from hdpm_core.data.dataset import ImageRecord
from hdpm_core.model.events import ClassSkipped, TreeStarted
from hdpm_core.model.fitting import Checkpoint, FitJob, FitState, Untrainable
from hdpm_core.two_stage.data.preparation import cache_views, choose_images, labels_of, prepare
from hdpm_core.two_stage.model import TwoStageModel
from hdpm_core.two_stage.networks.box_head import BoxHead
from hdpm_core.two_stage.networks.schedule import HeadTraining
from hdpm_core.two_stage.recipe import plan_of
from hdpm_core.two_stage.trees.fit_trees import first_trees, grow_trees, seedling


def fit_two_stage(job: FitJob) -> FitState:
    job = replace(job, warm_start=_safe_warm_start(job))
    monitor, skipped = job.monitor, dict(job.resume.skipped)
    records: Sequence[ImageRecord] = job.data.records
    while True:  # again, if damaged images leave a class with too few boxes
        names = _trainable(job, records, skipped)
        records, scale = choose_images(replace(job, data=replace(job.data, records=records)), names)
        for name in names:  # before the features are computed, so that there is something to see
            monitor.report(TreeStarted(seedling(job, name, records, validates=False), 0.0))
        data = prepare(job, records, names, scale)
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
    state, audit = grow_trees(job, data, names, heads, plan_of(job.settings).searched_tokens)
    state = replace(state, skipped=skipped)
    if data.validates:
        monitor.report(Checkpoint(state))
        head = training.on_all(data.without(audit.ablated))
        assert isinstance(state.model, TwoStageModel)
        state = replace(state, model=replace(state.model, head=head), audit=audit.finish(head))
    state = replace(state, finished=names, history=training.history(heads if data.validates else ()))
    monitor.report(Checkpoint(state))
    return state


def cache_features(job: FitJob, part: slice) -> None:
    """A part of the job's pass over the images, which another machine can take."""
    cache_views(job, _trainable(job, job.data.records, dict(job.resume.skipped)), part)


def _safe_warm_start(job: FitJob) -> FitState:
    """An image that has left may now be a test image, of which the model must know nothing.

    Without its history, a warm start gives only its scale. A live model is never scored, so it may know all.
    """
    start, present = job.warm_start, set(job.data.digests.values())
    if job.settings.live or not start.history or {*start.history.labels, *start.history.folds} <= present:
        return start
    job.monitor.report(
        Notice(f"Training afresh: {start.origin} learnt from images that are no longer for training.")
    )
    return replace(start, history=None)


def _trainable(job: FitJob, records: Sequence[ImageRecord], skipped: dict[str, str]) -> tuple[str, ...]:
    for name in job.data.class_names:
        if name not in skipped and (reason := _why_untrainable(job, records, name)):
            if not job.skip_untrainable or len(skipped) + 1 == len(job.data.class_names):
                raise Untrainable(reason)
            skipped[name] = reason
            job.monitor.report(Checkpoint(FitState(skipped=dict(skipped))))
            job.monitor.report(ClassSkipped.of(name, reason))
    return tuple(name for name in job.data.class_names if name not in skipped)


def _why_untrainable(job: FitJob, records: Sequence[ImageRecord], name: str) -> str | None:
    if not job.settings.live:
        return why_too_few_boxes(records, name)
    has_box = any(not label.ignored for record in records for label in labels_of(record, [name]))
    return None if has_box else f"There is no box of {name!r} to learn from."
