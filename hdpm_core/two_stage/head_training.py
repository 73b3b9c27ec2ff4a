"""Training box heads: for how many steps, from which weights, and side by side on the pool."""

import math
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import replace
from statistics import fmean
from typing import NamedTuple

import numpy as np

from hdpm_core.base.errors import require
from hdpm_core.base.events import Notice, Progress
from hdpm_core.base.workers import thread_count
from hdpm_core.data.targets import IGNORE
from hdpm_core.model.events import LossReport
from hdpm_core.two_stage import progress
from hdpm_core.two_stage.data.hard_negatives import with_hard_negatives
from hdpm_core.two_stage.data.labels import labels_digest
from hdpm_core.two_stage.data.preparation import TwoStageData
from hdpm_core.two_stage.data.views import LabelledViews
from hdpm_core.two_stage.history import HeadHistory
from hdpm_core.two_stage.job import Job, WarmStart
from hdpm_core.two_stage.model import TwoStageModel
from hdpm_core.two_stage.networks.box_head import BoxHead
from hdpm_core.two_stage.networks.proposal_training import ProposalTrainer
from hdpm_core.two_stage.networks.refiner_training import RefinerTrainer
from hdpm_core.two_stage.networks.trainer import Trainer
from hdpm_core.two_stage.networks.warm_start import carried_over

_USUAL_TOKENS = 24**2  # of an image
_FEWEST_STEPS, _FEWEST_FURTHER_STEPS = 120, 25  # from random weights, and from trained ones
_LONG_WAIT = 300  # steps of both networks, or some three seconds
_ROOM, _FOLD_ROOM = 4, 2  # candidates, for each object of a crowded image
_STEPS_AT_ONCE = 10  # so that a detection during training soon has its turn on the pool


class _HeadTask(NamedTuple):
    images: Sequence[LabelledViews]
    start: BoxHead | None
    half: int | None = None  # that it is to judge
    lr_scale: float | None = None  # for a start from this very fit. Any other is the earlier run's


class HeadTraining:
    """It goes on from the job's warm start where that saw the same features, and the same folds."""

    def __init__(self, job: Job, data: TwoStageData, names: Sequence[str]) -> None:
        self._job, self._data, self._names = job, data, names
        self._labels = {job.data.digests[r.name]: labels_digest(r, names) for r in data.records}
        self._folds = dict(
            zip((job.data.digests[r.name] for r in data.records), data.folds.tolist(), strict=True)
        )
        self._box_counts = np.array([(image.classes != IGNORE).sum() for image in data.images])
        self._schedule = job.recipe.schedule
        # The shares of the images that are new or changed, since the final head and the folds' last learnt.
        self._changed = self._stale = 1.0
        self._new_unlabelled = 0.0  # the share of those that the earlier run did not learn from
        self.earlier: TwoStageModel | None = None
        self._earlier_folds: Sequence[BoxHead | None] = (None, None)
        model, history = WarmStart.of(job)
        if model is None:
            return
        if job.recipe.live:
            self.earlier = model
        elif history and (reason := self._why_afresh(model, history)):
            job.monitor.report(Notice(f"Training afresh, not from {job.warm_start.origin}: {reason}."))
        elif history:
            self.earlier, self._earlier_folds = model, history.fold_heads
            changed = len(self._labels.items() - history.labels.items()) / len(self._labels)
            self._changed, self._stale = changed, history.stale + changed
            new = [job.data.digests[record.name] not in history.labels for record in job.data.unlabelled]
            self._new_unlabelled = fmean(new or [0])
            # The heads still know an image that this fit passes over, and a later one may take it up again.
            self._folds = {**history.folds, **self._folds}

    def _why_afresh(self, model: TwoStageModel, history: HeadHistory) -> str | None:
        if not (history.fold_heads and self._data.validates):
            return "one of the two runs has too few images to hold any out"
        if self._data.projections != model.projections:
            return "the objects' sizes or the number of images have changed too much"
        if any(history.folds.get(image, fold) != fold for image, fold in self._folds.items()):
            return "the images must be held out in other groups"
        return None

    @property
    def _keeps_folds(self) -> bool:
        same_classes = self.earlier is not None and self.earlier.class_names == tuple(self._names)
        return same_classes and self._stale <= self._schedule.most_stale

    def _share(self, changed: float) -> float:
        return min(self._schedule.further_step_scale + changed, 1)

    def _step_scale(self, changed: float) -> float:
        return self._schedule.step_scale * self._share(changed)

    @property
    def further_share(self) -> float:
        """Of a first training's steps, what the changes since the earlier model call for."""
        return self._share(max(self._changed, self._new_unlabelled))

    def for_these_classes(self, start: BoxHead | None, rngs: Sequence[np.random.Generator]) -> BoxHead:
        """A copy of one of the earlier run's heads, with random weights for whatever that lacks."""
        head = BoxHead.new(self._job.recipe.architecture, len(self._names), rngs)
        if start and self.earlier:
            names = self.earlier.class_names, self._names
            for name, fresh in head.parameters.items():
                fresh |= carried_over(start.parameters[name], fresh, *names, self._data.conversions)
        return head

    def on_halves(self, meanwhile: Callable[[BoxHead], None]) -> list[BoxHead]:
        """Each is to judge the images whose fold is its number, modulo 2.

        Where the second must wait long for a free core, the first goes to `meanwhile`.
        """
        if self._keeps_folds:
            return [head for head in self._earlier_folds if head]
        images = list(zip(self._data.images, self._data.folds, strict=True))
        tasks = [
            _HeadTask([image for image, fold in images if fold % 2 != half], start, half)
            for half, start in enumerate(self._earlier_folds)
        ]
        steps = self._steps(self._step_scale(self._stale) * self._schedule.fold_step_scale)
        if thread_count() >= 4 or sum(steps) < _LONG_WAIT:
            return self._train(tasks, steps, Progress(progress.FOLDS, 0, 1))
        (first,) = self._train(tasks[:1], steps, Progress(progress.FOLDS, 0, 2))
        meanwhile(first)
        return [first, *self._train(tasks[1:], steps, Progress(progress.FOLDS, 1, 2))]

    def with_hard_negatives(self, head: BoxHead) -> TwoStageData:
        """The history lists those images too, so that none can become a test image unnoticed."""
        share = self._schedule.step_scale * self.further_share
        earlier = self._folds if self.earlier else {}
        data = with_hard_negatives(self._job, self._data, self._names, head, share, earlier)
        digests = (self._job.data.digests[record.name] for record in data.records)
        self._folds = self._folds | dict(zip(digests, data.folds.tolist(), strict=True))
        return data

    def on_all(self, images: Sequence[LabelledViews]) -> BoxHead:
        task = _HeadTask(images, self.earlier.head if self.earlier else None)
        return self._train(
            [task], self._steps(self._step_scale(self._changed)), Progress(progress.BOX_HEAD, 0, 1)
        )[0]

    def mixed(self, labelled: list[LabelledViews], guessed: Sequence[LabelledViews]) -> list[LabelledViews]:
        """The labelled images, repeated to get their share, and those with pseudo-labels."""
        share = self._job.recipe.self_training.labelled_share
        repeats = round(share / (1 - share) * len(guessed) / np.count_nonzero(self._box_counts))
        return labelled * max(repeats, 1) + [*guessed]

    def with_pseudo_labels(self, head: BoxHead, images: Sequence[LabelledViews]) -> BoxHead:
        """A copy of the head, trained further on `mixed` images."""
        recipe = self._job.recipe.self_training
        task = _HeadTask(images, head, lr_scale=recipe.lr_scale)
        steps = [round(self._schedule.step_scale * steps) for steps in recipe.steps]
        (student,) = self._train([task], steps, Progress(progress.SELF_TRAINING, 0, 1))
        student.draw_towards(head, recipe.undone)
        return student

    def history(self, fold_heads: Sequence[BoxHead]) -> HeadHistory:
        folds, stale = self._folds if fold_heads else {}, self._stale if self._keeps_folds else 0.0
        labels = {self._job.data.digests[r.name]: "" for r in self._job.data.unlabelled} | self._labels
        return HeadHistory(self._data.pca_images, labels, folds, tuple(fold_heads), stale)

    def _steps(self, step_scale: float) -> list[int]:
        """Of the proposal network and of the refiner."""
        if self._schedule.fixed_steps:
            return list(self._schedule.fixed_steps)
        # What a larger image adds is mostly background. A very large one has tiny objects, which are hard.
        tokens, images = float(self._data.tokens), len(self._data.images)
        tokens = max(math.sqrt(tokens * images * _USUAL_TOKENS), tokens / 2)
        growth = (tokens / 1e5) ** 0.7, (self._box_counts.sum() / 1e3) ** 0.3
        usual = np.maximum(np.multiply(self._schedule.usual_steps, growth), self._schedule.fewest_usual_steps)
        fewest = _FEWEST_FURTHER_STEPS if self.earlier else _FEWEST_STEPS
        return [max(round(step_scale * steps), fewest) for steps in usual]

    def _train(self, tasks: Sequence[_HeadTask], steps: Sequence[int], part: Progress) -> list[BoxHead]:
        """`part` says which part of which task this is."""
        monitor, data = self._job.monitor, self._data
        heads, pairs = zip(*(self._set_up(task, steps) for task in tasks), strict=True)
        trainers, rounds = [trainer for pair in pairs for trainer in pair], -(-steps[0] // _STEPS_AT_ONCE)
        for done in range(1, rounds + 1):

            def advance(trainer: Trainer, share: float = done / rounds) -> LossReport | None:
                optimiser, losses = trainer.optimiser, []
                while optimiser.taken < share * optimiser.steps:
                    losses.append(trainer.step())
                if not losses:
                    return None
                means = {name: fmean(step[name] for step in losses) for name in losses[0]}
                return LossReport(part.task, trainer.name, optimiser.taken, optimiser.steps, means)

            for report in filter(None, monitor.map(advance, trainers)):
                monitor.report(report)
            monitor.report(Progress(part.task, part.done * rounds + done, part.total * rounds))
        arrays = (array for trainer in trainers for array in trainer.optimiser.parameters.values())
        require(
            all(np.isfinite(array).all() for array in arrays),
            "Training the box head diverged. Try another seed.",
        )
        crowded = float(np.percentile(self._box_counts, 97)) * len(data.images) / data.tokens
        density = crowded * (_ROOM if tasks[0].half is None else _FOLD_ROOM)
        return [replace(head, density=density) for head in heads]

    def _set_up(self, task: _HeadTask, steps: Sequence[int]) -> tuple[BoxHead, list[Trainer]]:
        recipe, data, lr_scale = self._job.recipe, self._data, 1.0
        # The number of images is in the seed, or every update while labelling would make the same draws.
        rngs = np.random.default_rng([self._job.settings.seed, len(task.images), task.half or 0]).spawn(2)
        if task.start and task.lr_scale:
            head, lr_scale = deepcopy(task.start), task.lr_scale
        else:
            head = self.for_these_classes(task.start, rngs)
            if task.start and not recipe.live:
                lr_scale = max(self._schedule.further_lr_scale, self._step_scale(self._changed))
        return head, [
            ProposalTrainer(head.proposals, recipe, task.images, data.gains, rngs[0], steps[0], lr_scale),
            RefinerTrainer(head.refiner, recipe, task.images, data.gains, rngs[1], steps[1], lr_scale),
        ]
