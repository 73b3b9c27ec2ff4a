"""Training one DPM, stage by stage."""

from dataclasses import dataclass

import numpy as np

from hdpm_core.classic.dpm.model import Dpm
from hdpm_core.classic.dpm.training.ablation import Stage
from hdpm_core.classic.dpm.training.inheritance import ancestors_retrained, suitable_components
from hdpm_core.classic.dpm.training.initialisation import aspect_groups, with_parts
from hdpm_core.classic.dpm.training.latent import place_positives
from hdpm_core.classic.dpm.training.scenes import Positive
from hdpm_core.classic.dpm.training.trainer import DpmJob, Trainer

_SHARING_ROUNDS = _MIXTURE_ROUNDS = 2
_SHARED = 0.3  # of a component's samples: kept while roots share them
_BEST = 0.6  # kept in the rounds that ablate
_INHERITING_ROUNDS = (1, 2)


@dataclass(frozen=True, eq=False)
class TrainedDpm:
    dpm: Dpm
    sample_log: np.ndarray  # SAMPLE_LOG_RECORD rows
    influences: dict[int, float]  # by sample: how much each positive raised its own score
    inliers: list[Positive]  # those that were not ablated for good


def train_dpm(job: DpmJob) -> TrainedDpm:
    """Train from the root's components where they suit the boxes, and otherwise from nothing."""
    settings = job.settings
    count = settings.component_count(len(job.positives))
    if job.root and settings.inherits:
        placed = place_positives(job.root, job.positives, job.backbone, job.monitor)
        boxes = np.array([positive.box for positive in job.positives])
        if components := suitable_components(job.root, placed, boxes, count):
            return adapt_dpm(job, Dpm(tuple(components)), _INHERITING_ROUNDS)

    sharing_rounds, share = (_SHARING_ROUNDS, _BEST) if settings.ablation in ("roots", "all") else (0, 1.0)
    rounds = 2 + sharing_rounds + _MIXTURE_ROUNDS + sum(settings.part_rounds)
    trainer = Trainer(job, rounds)

    groups = aspect_groups(job.positives, count)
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


def adapt_dpm(job: DpmJob, start: Dpm, rounds: tuple[int, int]) -> TrainedDpm:
    """Train on from a finished model, with `rounds` in place of the settings' `part_rounds`."""
    trainer = Trainer(job, sum(rounds))
    trainer.start(start.components)
    return _finish(trainer, job, rounds)


def follow_root(job: DpmJob, start: Dpm, earlier_root: Dpm, rounds: tuple[int, int]) -> TrainedDpm:
    """`adapt_dpm` for a node that was trained under `earlier_root`, which has since become `job.root`."""
    if job.root and job.settings.inherits and (heir := ancestors_retrained(start, earlier_root, job.root)):
        return adapt_dpm(job, heir, _INHERITING_ROUNDS)
    return adapt_dpm(job, start, rounds)


def _finish(trainer: Trainer, job: DpmJob, rounds: tuple[int, int]) -> TrainedDpm:
    settings, (selective, complete) = job.settings, rounds
    stage = Stage.PARTS if settings.parts else Stage.ROOT_MIXTURE
    for _ in range(selective):
        trainer.latent_round(stage, _BEST if settings.ablation == "all" else 1, settings.images_per_round)
    for _ in range(complete - 1):
        trainer.latent_round(stage, 1, settings.images_per_round)
    trainer.latent_round(stage, 1, settings.last_round_images)

    return TrainedDpm(
        trainer.with_box_regression(), trainer.sample_log.rows(), trainer.influences(), trainer.inliers
    )
