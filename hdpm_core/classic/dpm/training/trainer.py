"""The steps of training a mixture. `stages.py` puts them in order."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress, cycle, islice
from typing import TypeVar

import numpy as np

from hdpm_core.base.monitor import Monitor
from hdpm_core.classic.dpm.box_regression import regression_terms, with_box_regression
from hdpm_core.classic.dpm.model import Component, Dpm
from hdpm_core.classic.dpm.training import initialisation
from hdpm_core.classic.dpm.training.ablation import (
    USUAL_MEMORISED_SHARE,
    SampleLog,
    Stage,
    choose_assigned,
    choose_shared,
    outliers,
)
from hdpm_core.classic.dpm.training.component_svm import ComponentSvm
from hdpm_core.classic.dpm.training.examples import as_weights, window_examples
from hdpm_core.classic.dpm.training.inheritance import prior_weights
from hdpm_core.classic.dpm.training.latent import hard_negatives, place_positives
from hdpm_core.classic.dpm.training.scenes import Positive, Scene
from hdpm_core.classic.features.pyramid import FeatureExtractor, Pyramid
from hdpm_core.classic.recipe import DpmSettings
from hdpm_core.solvers.svm import Examples, score_examples

_RANDOM_NEGATIVE_IMAGES = 150
_FIRST_BATCH = 8  # images mined before a new SVM is first solved; batches then double
_LARGEST_BATCH = 128
_LEAST_NORM_SHARE = 0.25  # of an equal share

Result = TypeVar("Result")
OnRound = Callable[[Stage, int, int, float], None]  # stage, round from 1, rounds, the loss


@dataclass(frozen=True)
class DpmJob:
    """What training one DPM needs."""

    positives: Sequence[Positive]
    negative_scenes: Sequence[Scene]
    backbone: FeatureExtractor
    settings: DpmSettings
    seed: Sequence[int]
    monitor: Monitor
    on_round: OnRound = lambda stage, number, rounds, objective: None
    root: Dpm | None = None  # of its class, unless this is the root


def _padding_scale(scenes: Sequence[Scene]) -> float:
    """How freely a model may learn where the image's edge lies around an object.

    That is worth much, as for a table that the frame cuts off. But only images without the class show that
    a window can fill the frame and hold nothing. Where they are lacking, a free model learns just the frame.
    """
    empty_share = np.mean([len(scene.objects) == 0 for scene in scenes])
    return float(np.interp(empty_share, (0, 0.4), (0.2, 0.7)))


class Trainer:
    def __init__(self, job: DpmJob, rounds: int) -> None:
        self.sample_log = SampleLog([positive.sample for positive in job.positives])
        self._job, self._round, self._rounds = job, 0, rounds
        self._rng = np.random.default_rng(job.seed)
        self._scenes = cycle(
            [(i, job.negative_scenes[i]) for i in self._rng.permutation(len(job.negative_scenes))]
        )
        self._padding_scale = _padding_scale(job.negative_scenes)
        self._solvers: list[ComponentSvm] = []
        self._outliers = np.zeros(len(job.positives), bool)  # once ablated for its loss, a box stays out

    @property
    def dpm(self) -> Dpm:
        return Dpm(tuple(solver.component for solver in self._solvers))

    @property
    def inliers(self) -> list[Positive]:
        return list(compress(self._job.positives, ~self._outliers))

    def influences(self) -> dict[int, float]:
        """By sample: how much each positive raised its own score by being trained on."""
        return {sample: amount for solver in self._solvers for sample, amount in solver.influences.items()}

    def start(self, components: Sequence[Component]) -> None:
        """Begin a stage with empty SVMs. The components' weights choose its first examples."""
        job, rngs = self._job, self._rng.spawn(len(components))
        root = job.root if job.settings.inherits else None
        self._solvers = [
            ComponentSvm(
                c,
                prior_weights(c, root, job.backbone),
                job.backbone,
                rng,
                self._padding_scale,
            )
            for c, rng in zip(components, rngs, strict=True)
        ]
        self._norm_shares = np.full(len(components), 1 / len(components))
        self._batch = _FIRST_BATCH

    def start_warped(self, groups: np.ndarray) -> None:
        """Fit a root to each group's boxes, turned to face one way, against random negatives."""
        job, indices = self._job, range(groups.max() + 1)
        members = [np.flatnonzero(groups == index) for index in indices]
        boxes = [[job.positives[i] for i in rows.tolist()] for rows in members]
        self.start([initialisation.blank_component(g, job.backbone, job.settings.root_share) for g in boxes])
        shapes = [component.shape for component in self.dpm.components]

        def draw(numbered: tuple[int, Scene]) -> list[Examples]:
            number, scene = numbered
            return initialisation.random_negatives(scene, shapes, number, job.backbone)

        negatives = list(job.monitor.map(draw, self._next_scenes(_RANDOM_NEGATIVE_IMAGES)))
        warps = list(
            job.monitor.map(lambda p: initialisation.warp_both_ways(p, shapes, job.backbone), job.positives)
        )
        # Positive `i` is row 2i as it is, and row 2i + 1 mirrored.
        self._warped = [Examples.join([warp[index] for warp in warps]) for index in indices]
        for index, (solver, rows, warped) in enumerate(
            zip(self._solvers, members, self._warped, strict=True)
        ):
            examples = Examples.join([drawn[index] for drawn in negatives])
            solver.add_negatives(range(len(examples.cells)), examples)
            sides = initialisation.facing_sides(warped.cells[2 * rows], warped.cells[2 * rows + 1])
            solver.set_positives(self._samples(rows), [warped.take(2 * rows + sides)])
        self._solve()
        self._end_round(Stage.WARPED_ROOTS)

    def share_warped(self, groups: np.ndarray, share: float) -> None:
        """Refit each root to the warped boxes that it likes best, from any group."""
        weights = [as_weights(component, self._job.backbone) for component in self.dpm.components]
        both_sides = np.stack(
            [score_examples(*pair).reshape(-1, 2) for pair in zip(self._warped, weights, strict=True)], 1
        )
        scores, sides = both_sides.max(axis=2), both_sides.argmax(axis=2)
        chosen = choose_shared(scores, groups, share)
        self.sample_log.record(Stage.WARPED_ROOTS, scores, groups, chosen)
        for index, solver in enumerate(self._solvers):
            kept = np.flatnonzero(chosen[:, index])
            solver.set_positives(
                self._samples(kept), [self._warped[index].take(2 * kept + sides[kept, index])]
            )
        self._solve()
        self._end_round(Stage.WARPED_ROOTS)

    def latent_round(self, stage: Stage, share: float, images: int, groups: np.ndarray | None = None) -> None:
        """Place the positives and keep the best `share`, then mine `images` images and refit.

        Each positive picks its component, unless `groups` ties it to one.
        """
        job = self._job
        windows = place_positives(self.dpm, job.positives, job.backbone, job.monitor)
        scores = windows["score"]
        owners = scores.argmax(axis=1) if groups is None else groups
        owners = np.where(np.isfinite(scores[np.arange(len(scores)), owners]), owners, -1)
        if job.settings.ablation == "loss" and stage == Stage.PARTS and (influences := self.influences()):
            memorised = USUAL_MEMORISED_SHARE * np.array([influences.get(p.sample, 0) for p in job.positives])
            self._outliers |= outliers(scores.max(axis=1) - memorised)
        chosen = choose_assigned(np.where(self._outliers[:, None], -np.inf, scores), owners, share)
        self.sample_log.record(stage, scores, owners, chosen)
        for index, solver in enumerate(self._solvers):
            kept = np.flatnonzero(chosen[:, index])
            examples = self._describe(partial(window_examples, backbone=job.backbone), windows, kept, index)
            solver.set_positives(self._samples(kept), examples)

        scenes = self._next_scenes(images)
        while scenes:
            batch, scenes = scenes[: self._batch], scenes[self._batch :]
            self._batch = min(2 * self._batch, _LARGEST_BATCH)
            for found in hard_negatives(self.dpm, batch, job.backbone, job.monitor):
                for solver, negatives in zip(self._solvers, found, strict=True):
                    solver.add_negatives(*negatives)
            self._solve()
        self._end_round(stage)

    def with_box_regression(self) -> Dpm:
        job, components = self._job, list(self.dpm.components)
        windows = place_positives(self.dpm, job.positives, job.backbone, job.monitor)
        scores, truths = windows["score"], np.array([positive.box for positive in job.positives])
        for index, component in enumerate(components):
            rows = np.flatnonzero(
                np.isfinite(scores[:, index]) & (scores.argmax(axis=1) == index) & ~self._outliers
            )
            if len(rows):
                terms = np.concatenate(self._describe(regression_terms, windows, rows, index))
                components[index] = with_box_regression(component, windows[rows, index], terms, truths[rows])
        return Dpm(tuple(components))

    def _describe(
        self,
        describe: Callable[[np.ndarray, Component, Pyramid], Result],
        windows: np.ndarray,
        rows: np.ndarray,
        index: int,
    ) -> list[Result]:
        """Apply `describe` to one component's window on each of these positives."""
        job, component = self._job, self._solvers[index].component

        def describe_row(row: int) -> Result:
            return describe(windows[row, index : index + 1], component, job.positives[row].scene.pyramid())

        return list(job.monitor.map(describe_row, rows.tolist()))

    def _end_round(self, stage: Stage) -> None:
        norm = max(solver.squared_norm for solver in self._solvers)
        loss = self._job.settings.cost * sum(solver.loss for solver in self._solvers)
        self._round += 1
        self._job.on_round(stage, self._round, self._rounds, float(norm / 2 + loss))

    def _samples(self, rows: np.ndarray) -> list[int]:
        return [self._job.positives[row].sample for row in rows]

    def _next_scenes(self, count: int) -> list[tuple[int, Scene]]:
        """Each call goes on where the last one ended, so that short rounds see every image between them."""
        return list(islice(self._scenes, min(count, len(self._job.negative_scenes))))

    def _solve(self) -> None:
        """Solve every component, with only the largest norm regularised.

        That maximum is a weighted sum of the norms, under weights that make the norms equal. So the
        components are solved apart, and each solve moves the weights towards that balance.
        """
        costs, monitor = self._job.settings.cost / self._norm_shares, self._job.monitor
        list(monitor.map(lambda i: self._solvers[i].solve(costs[i], monitor.check), range(len(costs))))
        shares = self._norm_shares * np.sqrt([solver.squared_norm + 1e-9 for solver in self._solvers])
        shares = (shares / shares.sum()).clip(min=_LEAST_NORM_SHARE / len(shares))
        self._norm_shares = shares / shares.sum()
