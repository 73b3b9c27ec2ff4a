"""Models like a run's own that have not seen certain images, and can therefore judge them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from hdpm_core.base.errors import HdpmError
from hdpm_core.base.events import Notice
from hdpm_core.base.monitor import Monitor
from hdpm_core.data.dataset import ImageRecord
from hdpm_core.data.digests import content_digests
from hdpm_core.dpm.model import Dpm
from hdpm_core.dpm.packing import pack
from hdpm_core.dpm.training.latent import FITTED_IOU, best_windows
from hdpm_core.dpm.training.recipe import follow_root
from hdpm_core.dpm.training.scenes import Positive, Scene
from hdpm_core.dpm.training.trainer import DpmJob, OnRound
from hdpm_core.features.backbones import prepare_features
from hdpm_core.features.cache import PyramidCache
from hdpm_core.features.cache_space import cache_limit
from hdpm_core.features.store import Store
from hdpm_core.head.box_head import BoxHead
from hdpm_core.head.training import train_with_box_head
from hdpm_core.hierarchy.node_config import dpm_settings
from hdpm_core.hierarchy.training_set import TrainingImage, TrainingSet
from hdpm_core.hierarchy.tree import ROOT_ID, Node
from hdpm_core.hierarchy.validation import Validation
from hdpm_core.io.run_folder import Run, read_backbone

_ROUNDS = (1, 2)  # with the best samples, then with all
_LAST_ROUND_IMAGES = 300
_BOX_HEAD_ROUNDS = 4


class Retrainer:
    """One class's view of some images, with their features, and the tree that was grown for it."""

    def __init__(self, run: Run, class_name: str, records: Sequence[ImageRecord], monitor: Monitor) -> None:
        tree, settings = run.trees[class_name], run.settings
        self.tree, self.settings, self.monitor = tree, settings, monitor
        self.box_head: BoxHead | None = None  # of the root that was trained last
        self.contents = content_digests(records, monitor)
        prepare_features(settings.features, monitor, verify=True)
        self._backbone = read_backbone(run.folder)
        cache = PyramidCache(self._backbone, Store(cache_limit()))
        while True:  # again, without them, if some images turn out to be damaged
            records = [record for record in records if record.name in self.contents]
            self.data = TrainingSet.gather(records, self.contents, class_name, settings, cache, tree)
            if all(list(monitor.map(self._has_features, self.data.images, "Computing features"))):
                break

    def train(
        self,
        node: Node,
        positives: Sequence[Positive],
        images: Sequence[TrainingImage],
        on_round: OnRound,
        root: Dpm | None = None,
    ) -> Dpm:
        """A DPM of the node's shape, whose weights come from these boxes and images alone.

        The SVMs start empty. The node's own weights only choose the examples of the first round.
        The box head starts afresh too, unless it is that of a `root` trained here.
        """
        first = self.tree.nodes[ROOT_ID].fit
        assert node.fit is not None and first is not None
        settings = dpm_settings(node, self.settings)
        job = DpmJob(
            positives=positives,
            negative_scenes=[image.scene for image in images if image.record.labelled],
            backbone=self._backbone,
            settings=replace(
                settings,
                last_round_images=min(settings.last_round_images, _LAST_ROUND_IMAGES),
                box_head_rounds=min(settings.box_head_rounds, _BOX_HEAD_ROUNDS),
            ),
            seed=[self.settings.seed, *node.id.encode()],
            monitor=self.monitor,
            on_round=on_round,
            root=root,
        )
        follow = partial(follow_root, start=node.fit.dpm, earlier_root=first.dpm, rounds=_ROUNDS)
        trained, box_head = train_with_box_head(job, follow)
        self.box_head = self.box_head if root else box_head
        return trained.dpm

    def scan(self, dpm: Dpm, images: Sequence[TrainingImage]) -> np.ndarray:
        """VALIDATION_RECORD rows, image by image and best first."""
        return Validation(images, self.data.nms_threshold).scan(
            dpm, self.box_head, self._backbone, self.monitor
        )

    def places(self, rows: np.ndarray) -> list[tuple[Scene, np.ndarray]]:
        """For rows with the fields "image", which indexes `data.images`, and "box"."""
        return [(self.data.images[row["image"]].scene, row["box"]) for row in rows]

    def margins(self, dpm: Dpm, places: Sequence[tuple[Scene, np.ndarray]]) -> np.ndarray:
        """The score (n,) of the best window that fits each box in its scene; -inf where none does."""
        packed = pack(dpm, self._backbone)

        def margin(place: tuple[Scene, np.ndarray]) -> float:
            windows = best_windows(place[0].pyramid(), packed, place[1], FITTED_IOU)
            return windows["score"].max(initial=-np.inf)

        return np.array(list(self.monitor.map(margin, places)), np.float32)

    def fits(self, places: Sequence[tuple[Scene, np.ndarray]]) -> np.ndarray:
        """How well each box overlaps an object (n,), by the box head; NaN if the model has none."""
        if (box_head := self.box_head) is None:
            return np.full(len(places), np.nan)

        def fit(place: tuple[Scene, np.ndarray]) -> float:
            return box_head.refine(place[1][None], place[0].pyramid(), self._backbone, move=False)[1][0]

        return np.array(list(self.monitor.map(fit, places)))

    def _has_features(self, image: TrainingImage) -> bool:
        try:
            image.scene.pyramid()
        except HdpmError as error:
            self.monitor.report(Notice(f"{error} It is left out."))
            del self.contents[image.record.name]
            return False
        return True
