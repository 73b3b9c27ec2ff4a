"""Training box heads: for how many steps, from which weights, and side by side on the pool."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from hdpm_core.base.errors import HdpmError
from hdpm_core.base.events import Notice, Progress
from hdpm_core.base.workers import thread_count
from hdpm_core.model.fitting import FitJob
from hdpm_core.two_stage import progress
from hdpm_core.two_stage.data.preparation import TwoStageData, labels_digest
from hdpm_core.two_stage.data.views import IGNORE, LabelledViews
from hdpm_core.two_stage.model import TwoStageModel
from hdpm_core.two_stage.networks.box_head import BoxHead
from hdpm_core.two_stage.networks.optimiser import Optimiser
from hdpm_core.two_stage.networks.proposal_network import new_proposal_network
from hdpm_core.two_stage.networks.proposal_training import ProposalTrainer
from hdpm_core.two_stage.networks.refiner import new_box_refiner
from hdpm_core.two_stage.networks.refiner_training import RefinerTrainer
from hdpm_core.two_stage.networks.trainer import Trainer
from hdpm_core.two_stage.networks.warm_start import HeadHistory, carried_over
from hdpm_core.two_stage.recipe import plan_of

# Pairs are for the proposal network and the refiner.
_USUAL_STEPS = (750, 840)  # for 100,000 tokens, and for 1,000 boxes
_USUAL_TOKENS = 24**2  # of an image
_FEWEST_USUAL_STEPS = (350, 450)
_FEWEST_STEPS, _FEWEST_FURTHER_STEPS = 120, 25  # from random weights, and from trained ones
_FOLD_EFFORT = 0.25
_LONG_WAIT = 300  # steps of both networks, or some three seconds
_FURTHER_EFFORT = 0.08  # of training again; the share of the images that are new or changed is added
_MOST_STALE = 0.15  # of the images may change before the folds' heads must learn again
_FURTHER_PACE = 0.4  # of the learning rates, since a few steps could not settle from the full ones
_ROOM, _FOLD_ROOM = 4, 2  # candidates, for each object of a crowded image
_STEPS_AT_ONCE = 10  # so that a detection during training soon has its turn on the pool


class _Lesson(NamedTuple):
    images: Sequence[LabelledViews]
    start: BoxHead | None
    half: int | None = None  # that it is to judge


class HeadTraining:
    """It goes on from the job's warm start where that saw the same features, and the same folds."""

    def __init__(self, job: FitJob, data: TwoStageData, names: Sequence[str]) -> None:
        self._job, self._data, self._names = job, data, names
        self._labels = {job.data.digests[r.name]: labels_digest(r, names) for r in data.records}
        self._folds = dict(
            zip((job.data.digests[r.name] for r in data.records), data.folds.tolist(), strict=True)
        )
        self._box_counts = np.array([(image.classes != IGNORE).sum() for image in data.images])
        self._plan = plan_of(job.settings)
        # The shares of the images that are new or changed, since the final head and the folds' last learnt.
        self._changed = self._stale = 1.0
        self._earlier: TwoStageModel | None = None
        self._earlier_folds: Sequence[BoxHead | None] = (None, None)
        model, history = job.warm_start.model, job.warm_start.history
        if not isinstance(model, TwoStageModel):
            return
        if job.settings.live:
            self._earlier = model
        elif history and (reason := self._why_afresh(model, history)):
            job.monitor.report(Notice(f"Training afresh, not from {job.warm_start.origin}: {reason}."))
        elif history:
            self._earlier, self._earlier_folds = model, history.fold_heads
            changed = len(self._labels.items() - history.labels.items()) / len(self._labels)
            self._changed, self._stale = changed, history.stale + changed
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
        same_classes = self._earlier is not None and self._earlier.class_names == tuple(self._names)
        return same_classes and self._stale <= _MOST_STALE

    def _effort(self, changed: float) -> float:
        return self._plan.effort * min(_FURTHER_EFFORT + changed, 1)

    def on_halves(self, meanwhile: Callable[[BoxHead], None]) -> list[BoxHead]:
        """Each is to judge the images whose fold is its number, modulo 2.

        Where the second must wait long for a free core, the first goes to `meanwhile`.
        """
        if self._keeps_folds:
            return [head for head in self._earlier_folds if head]
        images = list(zip(self._data.images, self._data.folds, strict=True))
        lessons = [
            _Lesson([image for image, fold in images if fold % 2 != half], start, half)
            for half, start in enumerate(self._earlier_folds)
        ]
        steps = self._steps(self._effort(self._stale) * _FOLD_EFFORT)
        if thread_count() >= 4 or sum(steps) < _LONG_WAIT:
            return self._train(lessons, steps, Progress(progress.FOLDS, 0, 1))
        (first,) = self._train(lessons[:1], steps, Progress(progress.FOLDS, 0, 2))
        meanwhile(first)
        return [first, *self._train(lessons[1:], steps, Progress(progress.FOLDS, 1, 2))]

    def on_all(self, images: Sequence[LabelledViews]) -> BoxHead:
        lesson = _Lesson(images, self._earlier.head if self._earlier else None)
        return self._train(
            [lesson], self._steps(self._effort(self._changed)), Progress(progress.BOX_HEAD, 0, 1)
        )[0]

    def history(self, fold_heads: Sequence[BoxHead]) -> HeadHistory:
        folds, stale = self._folds if fold_heads else {}, self._stale if self._keeps_folds else 0.0
        return HeadHistory(self._data.studied, self._labels, folds, tuple(fold_heads), stale)

    def _steps(self, effort: float) -> list[int]:
        fewest = _FEWEST_FURTHER_STEPS if self._earlier else _FEWEST_STEPS
        if self._plan.steps:
            return list(self._plan.steps)
        # What a larger image adds is mostly background. A very large one has tiny objects, which are hard.
        tokens, images = float(self._data.tokens), len(self._data.images)
        tokens = max(math.sqrt(tokens * images * _USUAL_TOKENS), tokens / 2)
        growth = (tokens / 1e5) ** 0.7, (self._box_counts.sum() / 1e3) ** 0.3
        usual = np.maximum(np.multiply(_USUAL_STEPS, growth), _FEWEST_USUAL_STEPS)
        return [max(round(effort * each), fewest) for each in usual]

    def _train(self, lessons: Sequence[_Lesson], steps: Sequence[int], part: Progress) -> list[BoxHead]:
        """`part` says which part of which task this is."""
        job, data = self._job, self._data
        trainers = [self._trainers(lesson, steps) for lesson in lessons]
        rounds = -(-steps[0] // _STEPS_AT_ONCE)
        for done in range(1, rounds + 1):

            def advance(trainer: Trainer, share: float = done / rounds) -> None:
                while trainer.optimiser.taken < share * trainer.optimiser.steps:
                    trainer.step()

            list(job.monitor.map(advance, [each for pair in trainers for each in pair]))
            job.monitor.report(Progress(part.task, part.done * rounds + done, part.total * rounds))
        pairs = [(first.optimiser.parameters, second.optimiser.parameters) for first, second in trainers]
        if not all(np.isfinite(array).all() for pair in pairs for own in pair for array in own.values()):
            raise HdpmError("Training the box head diverged. Try another seed.")
        crowded = float(np.percentile(self._box_counts, 97)) * len(data.images) / data.tokens
        density = crowded * (_ROOM if lessons[0].half is None else _FOLD_ROOM)
        return [BoxHead(*pair, density) for pair in pairs]

    def _trainers(self, lesson: _Lesson, steps: Sequence[int]) -> tuple[Trainer, Trainer]:
        # The number of images is in the seed, or every update while labelling would make the same draws.
        seed, gains = [self._job.settings.seed, len(lesson.images), lesson.half or 0], self._data.gains
        first, second = np.random.default_rng(seed).spawn(2)
        networks = [new_proposal_network(len(self._names), first), new_box_refiner(len(self._names), second)]
        pace = 1.0
        if lesson.start and self._earlier:
            networks = [
                carried_over(own, fresh, self._earlier.class_names, self._names, self._data.conversions)
                for own, fresh in zip((lesson.start.proposals, lesson.start.refiner), networks, strict=True)
            ]
            pace = 1.0 if self._job.settings.live else max(_FURTHER_PACE, self._effort(self._changed))
        return (
            ProposalTrainer(Optimiser(networks[0], steps[0], pace), lesson.images, gains, first),
            RefinerTrainer(Optimiser(networks[1], steps[1], pace), lesson.images, gains, second),
        )
