"""Training one DPM, stage by stage."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from hdpm_core.dpm.fates import Stage
from hdpm_core.dpm.model import Dpm
from hdpm_core.dpm.parts import with_parts
from hdpm_core.dpm.trainer import Job, Trainer
from hdpm_core.dpm.warping import aspect_groups

_EXAMPLES_PER_COMPONENT = 40
_SHARED = 0.3  # of a component's samples: kept while roots share them
_BEST = 0.6  # kept in the rounds that ablate

Step = tuple[Stage, Callable[[], None]]


@dataclass(frozen=True, eq=False)
class TrainedDpm:
    dpm: Dpm
    fates: np.ndarray  # FATE_RECORD rows
    influences: dict[int, float]  # by sample: how much each positive raised its own score


def train_dpm(job: Job) -> TrainedDpm:
    """Train from nothing."""
    trainer, settings = Trainer(job), job.settings
    groups = aspect_groups(job.positives, component_count(job))
    root_share = 1 if settings.ablation == "none" else _BEST
    root_round = partial(trainer.latent_round, Stage.ROOT_MIXTURE, root_share, settings.images_per_round)

    def refit_pairs() -> None:
        trainer.start(trainer.dpm.components)
        root_round(groups)

    def add_parts() -> None:
        trainer.start([with_parts(component, settings.parts) for component in trainer.dpm.components])

    steps: list[Step] = [(Stage.WARPED_ROOTS, partial(trainer.start_warped, groups))]
    if settings.ablation != "none":
        steps += 2 * [(Stage.WARPED_ROOTS, partial(trainer.share_warped, groups, _SHARED))]
    steps += [(Stage.ROOT_MIXTURE, refit_pairs)] + 2 * [(Stage.ROOT_MIXTURE, root_round)]
    if settings.parts:
        first, *rest = _part_rounds(trainer, job)
        steps += [(Stage.PARTS, lambda: (add_parts(), first[1]())), *rest]
    else:
        steps += [
            (
                Stage.ROOT_MIXTURE,
                partial(trainer.latent_round, Stage.ROOT_MIXTURE, root_share, settings.last_round_images),
            )
        ]
    return _run(trainer, steps, job)


def adapt_dpm(job: Job, start: Dpm) -> TrainedDpm:
    """Train on from a model that already has its parts."""
    trainer = Trainer(job)
    trainer.start(start.components, job.settings.prior)
    return _run(trainer, _part_rounds(trainer, job), job)


def component_count(job: Job) -> int:
    return max(1, min(job.settings.max_components, len(job.positives) // _EXAMPLES_PER_COMPONENT))


def _part_rounds(trainer: Trainer, job: Job) -> list[Step]:
    settings = job.settings
    selective, complete = settings.part_rounds
    shares = [_BEST if settings.ablation == "all" else 1] * selective + [1] * complete
    images = [settings.images_per_round] * (len(shares) - 1) + [settings.last_round_images]
    return [
        (Stage.PARTS, partial(trainer.latent_round, Stage.PARTS, *pair))
        for pair in zip(shares, images, strict=True)
    ]


def _run(trainer: Trainer, steps: list[Step], job: Job) -> TrainedDpm:
    for number, (stage, step) in enumerate(steps, start=1):
        step()
        job.on_round(stage, number, len(steps), trainer.objective)
    return TrainedDpm(trainer.with_box_regression(), trainer.fates.rows(), trainer.influences())
