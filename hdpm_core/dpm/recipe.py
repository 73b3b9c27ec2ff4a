"""Training one DPM, stage by stage."""

from dataclasses import dataclass

import numpy as np

from hdpm_core.dpm.fates import Stage
from hdpm_core.dpm.model import Dpm
from hdpm_core.dpm.parts import with_parts
from hdpm_core.dpm.trainer import Job, Trainer
from hdpm_core.dpm.warping import aspect_groups

_SHARING_ROUNDS = _MIXTURE_ROUNDS = 2
_SHARED = 0.3  # of a component's samples: kept while roots share them
_BEST = 0.6  # kept in the rounds that ablate


@dataclass(frozen=True, eq=False)
class TrainedDpm:
    dpm: Dpm
    fates: np.ndarray  # FATE_RECORD rows
    influences: dict[int, float]  # by sample: how much each positive raised its own score


def train_dpm(job: Job) -> TrainedDpm:
    """Train from nothing."""
    settings = job.settings
    sharing_rounds, share = (0, 1.0) if settings.ablation == "none" else (_SHARING_ROUNDS, _BEST)
    trainer = Trainer(job, rounds=2 + sharing_rounds + _MIXTURE_ROUNDS + sum(settings.part_rounds))

    groups = aspect_groups(job.positives, settings.component_count(len(job.positives)))
    trainer.start_warped(groups)
    for _ in range(sharing_rounds):
        trainer.share_warped(groups, _SHARED)

    trainer.start(trainer.dpm.components)
    trainer.latent_round(Stage.ROOT_MIXTURE, share, settings.images_per_round, groups)
    for _ in range(_MIXTURE_ROUNDS):
        trainer.latent_round(Stage.ROOT_MIXTURE, share, settings.images_per_round)

    if settings.parts:
        trainer.start([with_parts(component, settings.parts) for component in trainer.dpm.components])
    return _finish(trainer, job, settings.part_rounds)


def adapt_dpm(job: Job, start: Dpm, rounds: tuple[int, int]) -> TrainedDpm:
    """Train on from a finished model, with `rounds` in place of the settings' `part_rounds`."""
    trainer = Trainer(job, sum(rounds))
    trainer.start(start.components)
    return _finish(trainer, job, rounds)


def _finish(trainer: Trainer, job: Job, rounds: tuple[int, int]) -> TrainedDpm:
    settings, (selective, complete) = job.settings, rounds
    stage = Stage.PARTS if settings.parts else Stage.ROOT_MIXTURE
    for _ in range(selective):
        trainer.latent_round(stage, _BEST if settings.ablation == "all" else 1, settings.images_per_round)
    for _ in range(complete - 1):
        trainer.latent_round(stage, 1, settings.images_per_round)
    trainer.latent_round(stage, 1, settings.last_round_images)
    return TrainedDpm(trainer.with_box_regression(), trainer.fates.rows(), trainer.influences())
