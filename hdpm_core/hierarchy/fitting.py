"""Training one node's DPM, and measuring it."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from hdpm_core.base.monitor import Monitor
from hdpm_core.base.settings import DpmSettings, Settings
from hdpm_core.dpm.fates import Stage
from hdpm_core.dpm.latent import FITTED_OVERLAP, FOUND_OVERLAP, best_windows
from hdpm_core.dpm.model import Dpm
from hdpm_core.dpm.packing import pack
from hdpm_core.dpm.recipe import Job, TrainedDpm, adapt_dpm, train_dpm
from hdpm_core.dpm.scenes import Positive
from hdpm_core.evaluation.calibration import Calibration
from hdpm_core.features.extractors import extractor_named
from hdpm_core.hierarchy.training_set import TrainingSet
from hdpm_core.hierarchy.tree import Node, NodeFit
from hdpm_core.hierarchy.validation import Validation

OnRound = Callable[[Stage, int, int, float], None]

_REFIT_ROUNDS = (0, 3)


class Fitter:
    def __init__(self, data: TrainingSet, settings: Settings, monitor: Monitor) -> None:
        self.validation = Validation(data.validation)
        self._data, self._settings, self._monitor = data, settings, monitor
        self._extractor = extractor_named(settings.features)

    def fit(self, node: Node, parent: NodeFit | None, on_round: OnRound) -> NodeFit:
        settings = self._settings.dpm if parent is None else self._settings.node_dpm
        trained = train_dpm(self._job(node, settings, on_round, with_held_out=False))
        detections = self.validation.scan(trained.dpm, self._extractor, self._monitor)
        outcomes = self.validation.outcomes_of_scan(detections)
        found, fitted = self._sample_margins(trained)
        return NodeFit(
            dpm=trained.dpm,
            calibration=Calibration.fit(
                outcomes["score"], outcomes["hit"], parent.calibration if parent else None
            ),
            validation_ap=self.validation.curve(outcomes).ap,
            detections=detections,
            found_margins=found,
            fitted_margins=fitted,
            fates=trained.fates,
        )

    def refit(self, node: Node, dpm: Dpm, on_round: OnRound) -> Dpm:
        """Train on with the held-out examples too."""
        settings = self._settings.dpm if node.parent_id is None else self._settings.node_dpm
        job = self._job(node, replace(settings, part_rounds=_REFIT_ROUNDS), on_round, with_held_out=True)
        return adapt_dpm(job, dpm).dpm

    def _job(self, node: Node, settings: DpmSettings, on_round: OnRound, *, with_held_out: bool) -> Job:
        return Job(
            positives=self._data.trained_on(node.members, with_held_out=with_held_out),
            negative_scenes=self._data.negative_scenes(with_held_out=with_held_out),
            extractor=self._extractor,
            settings=settings,
            seed=[self._settings.seed, *node.id.encode()],  # so that no node depends on the order of training
            monitor=self._monitor,
            on_round=on_round,
        )

    def _sample_margins(self, trained: TrainedDpm) -> np.ndarray:
        """`NodeFit.found_margins` and `fitted_margins`, as (2, samples)."""
        packed = pack(trained.dpm, self._extractor)

        def margins(positive: Positive) -> list[float]:
            pyramid, influence = positive.scene.pyramid(), trained.influences.get(positive.sample, 0)
            return [
                best_windows(pyramid, packed, positive.box, overlap)["score"].max(initial=-np.inf) - influence
                for overlap in (FOUND_OVERLAP, FITTED_OVERLAP)
            ]

        return np.array(list(self._monitor.map(margins, self._data.positives)), np.float32).T
