"""Training one node's DPM, on the samples and with the settings that suit its kind, and measuring it."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from hdpm_core.base.monitor import Monitor
from hdpm_core.classic.box_head.network import WindowBoxHead
from hdpm_core.classic.box_head.training import train_with_box_head
from hdpm_core.classic.dpm.model import Dpm
from hdpm_core.classic.dpm.packing import pack
from hdpm_core.classic.dpm.training.ablation import USUAL_MEMORISED_SHARE, borrowing_all_but
from hdpm_core.classic.dpm.training.latent import FITTED_IOU, FOUND_IOU, best_windows
from hdpm_core.classic.dpm.training.scenes import Scene
from hdpm_core.classic.dpm.training.stages import adapt_dpm, follow_root, train_dpm
from hdpm_core.classic.dpm.training.trainer import DpmJob, OnRound
from hdpm_core.classic.features.pyramid import FeatureExtractor
from hdpm_core.classic.hierarchy.training_set import TrainingSet
from hdpm_core.classic.hierarchy.validation import Validation
from hdpm_core.classic.recipe import ClassicSettings, DpmSettings
from hdpm_core.classic.tree import WindowFit, fit_of, window_fit
from hdpm_core.metrics.calibration import Calibration
from hdpm_core.model.tree import ROOT_ID, Node, NodeKind, Tree

Place = tuple[Scene, np.ndarray]  # a box (4,) in an image

_UPDATE_ROUNDS = (2, 1)  # for a stale node
_REFIT_ROUNDS = (0, 3)
_RETRAIN_ROUNDS, _RETRAIN_IMAGES, _RETRAIN_BOX_HEAD_ROUNDS = (1, 2), 300, 4
# Besides its own boxes, a node scores this many that the root fits worst. All would make the cost quadratic.
_HARDEST_SCORED = 400
# Where a root starts, and stays if nothing is held out.
_USUAL_CALIBRATION = Calibration(slope=8, intercept=4)
_USUAL_SHARE_WEIGHT = 5  # as many held-out members as it takes to outweigh the usual share
SMALL_ROOT_SHARE = 0.5  # of the usual area
_MOST_BORROWED = 400


class Fitter:
    def __init__(self, data: TrainingSet, settings: ClassicSettings, monitor: Monitor) -> None:
        self.validation = Validation(data.validation, data.nms_threshold)
        self._data, self._settings, self._monitor = data, settings, monitor
        self._backbone = data.backbone

    def fit(self, node: Node, tree: Tree, on_round: OnRound) -> WindowFit:
        """Train anew, or on from the node's stale model. A node that inherits starts from the root anyway."""
        root = window_fit(tree.nodes[ROOT_ID])
        job = self._job(node, training_samples(node, tree), root.dpm if root else None, on_round)
        if (earlier := window_fit(node)) is None or (job.root and job.settings.inherits):
            trained, box_head = train_with_box_head(job, train_dpm)
        else:
            adapt = partial(adapt_dpm, start=earlier.dpm, rounds=_UPDATE_ROUNDS)
            trained, box_head = train_with_box_head(job, adapt, earlier.box_head)
        shared_box_head = root.box_head if root and job.root else box_head
        detections = self.validation.scan(trained.dpm, shared_box_head, self._backbone, self._monitor)
        parent = window_fit(tree.nodes[node.parent_id]) if node.parent_id else None

        suspects = np.argsort(root.fitted_margins, kind="stable")[:_HARDEST_SCORED].tolist() if root else []
        margins = self._margins(trained.dpm, sorted({*node.members, *suspects}))
        influences = np.array([trained.influences.get(index, 0.0) for index in range(margins.shape[1])])
        members = np.array(node.members)
        held_out = np.array([self._data.samples[member].held_out for member in members])
        margins -= memorised_share(margins[0, members], influences[members], held_out) * influences
        return WindowFit(
            **self._calibrate(detections, parent),
            found_margins=margins[0],
            fitted_margins=margins[1],
            sample_log=borrowing_all_but(trained.sample_log, node.members),
            dpm=trained.dpm,
            detections=detections,
            box_head=box_head,
        )

    def refit(
        self, node: Node, tree: Tree, root: Dpm | None, on_round: OnRound
    ) -> tuple[Dpm, WindowBoxHead | None]:
        """Train on with the held-out examples too. `root` has been refitted, unless this node is the root."""
        earlier, earlier_root = fit_of(node), fit_of(tree.nodes[ROOT_ID])
        job = self._job(node, training_samples(node, tree), root, on_round, with_held_out=True)
        images = max(job.settings.last_round_images, self._settings.recipe.refit_images)
        job = replace(job, settings=replace(job.settings, last_round_images=images))
        follow = partial(follow_root, start=earlier.dpm, earlier_root=earlier_root.dpm, rounds=_REFIT_ROUNDS)
        trained, box_head = train_with_box_head(job, follow, earlier.box_head)
        return trained.dpm, box_head

    def retrain_root(self, tree: Tree, on_round: OnRound) -> tuple[Dpm, WindowBoxHead | None]:
        """A quick model of the root's shape that can judge the held-out images, whatever the root has seen.

        The SVMs and the box head start empty. The root's weights only choose the first round's examples.
        """
        root = tree.nodes[ROOT_ID]
        job = self._job(root, range(len(self._data.samples)), None, on_round)
        settings = replace(
            job.settings,
            last_round_images=min(job.settings.last_round_images, _RETRAIN_IMAGES),
            box_head_rounds=min(job.settings.box_head_rounds, _RETRAIN_BOX_HEAD_ROUNDS),
        )
        adapt = partial(adapt_dpm, start=fit_of(root).dpm, rounds=_RETRAIN_ROUNDS)
        trained, box_head = train_with_box_head(replace(job, settings=settings), adapt)
        return trained.dpm, box_head

    def carried_over(
        self, fit: WindowFit, parent: WindowFit | None, kept: dict[int, int], new: Sequence[int]
    ) -> WindowFit:
        """A fit from before corrections, measured against the new labels. `kept` renumbers its samples."""
        margins = self._margins(fit.dpm, new)
        margins[:, list(kept.values())] = np.stack([fit.found_margins, fit.fitted_margins])[:, list(kept)]
        sample_log = fit.sample_log[np.isin(fit.sample_log["sample"], list(kept))]
        sample_log["sample"] = [kept[sample] for sample in sample_log["sample"].tolist()]
        measures = self._calibrate(fit.detections, parent)
        return replace(
            fit, **measures, found_margins=margins[0], fitted_margins=margins[1], sample_log=sample_log
        )

    def _job(
        self,
        node: Node,
        samples: Iterable[int],
        root: Dpm | None,
        on_round: OnRound,
        *,
        with_held_out: bool = False,
    ) -> DpmJob:
        return DpmJob(
            positives=self._data.trained_on(samples, with_held_out=with_held_out),
            negative_scenes=self._data.negative_scenes(with_held_out=with_held_out),
            backbone=self._backbone,
            settings=dpm_settings(node, self._settings),
            seed=[self._settings.seed, *node.id.encode()],  # so that no node depends on the order of training
            monitor=self._monitor,
            on_round=on_round,
            root=None if node.id == ROOT_ID else root,
        )

    def _calibrate(self, detections: np.ndarray, parent: WindowFit | None) -> dict[str, Any]:
        """The fields of `WindowFit` that follow from its detections on the validation images."""
        matches, margins = self.validation.matches(detections), self.validation.margins(detections)
        priors = (parent.calibration, parent.margin_calibration) if parent else (_USUAL_CALIBRATION,) * 2
        return {
            "calibration": Calibration.fit(matches.scores, matches.hits, priors[0]),
            "margin_calibration": Calibration.fit(*margins, priors[1]),
            "validation_ap": matches.curve.ap,
        }

    def _margins(self, dpm: Dpm, samples: Sequence[int]) -> np.ndarray:
        """Found and fitted margins (2, all samples), which are -inf but for these samples."""
        places = [(self._data.positives[i].scene, self._data.positives[i].box) for i in samples]
        margins = np.full((2, len(self._data.samples)), -np.inf, np.float32)
        margins[:, samples] = window_margins(
            dpm, places, self._backbone, self._monitor, (FOUND_IOU, FITTED_IOU)
        )
        return margins


def window_margins(
    dpm: Dpm,
    places: Sequence[Place],
    backbone: FeatureExtractor,
    monitor: Monitor,
    ious: Sequence[float] = (FITTED_IOU,),
) -> np.ndarray:
    """The score (ious, places) of the best window that reaches each IoU with each box; -inf if none does."""
    packed = pack(dpm, backbone)

    def best_scores(place: Place) -> list[float]:
        pyramid = place[0].pyramid()
        return [best_windows(pyramid, packed, place[1], iou)["score"].max(initial=-np.inf) for iou in ious]

    return np.array(list(monitor.map(best_scores, places)), np.float32).reshape(-1, len(ious)).T


def memorised_share(margins: np.ndarray, influences: np.ndarray, held_out: np.ndarray) -> float:
    """How much of its own influence a sample would lose if it were left out of training.

    Less than all, since other examples would make up for some. The held-out members are like the trained
    ones in all but that, so the gap between their scores measures it.
    """
    trained, unseen = np.isfinite(margins) & ~held_out, np.isfinite(margins) & held_out
    if not unseen.any() or not influences[trained].any():
        return USUAL_MEMORISED_SHARE
    measured = np.clip((margins[trained].mean() - margins[unseen].mean()) / influences[trained].mean(), 0, 1)
    return float(np.average([measured, USUAL_MEMORISED_SHARE], weights=[unseen.sum(), _USUAL_SHARE_WEIGHT]))


def dpm_settings(node: Node, settings: ClassicSettings) -> DpmSettings:
    recipe = settings.recipe
    chosen = recipe.dpm if node.kind == NodeKind.ROOT else recipe.node_dpm
    if node.kind == NodeKind.SMALL:  # a root's weights are of no use at another size
        chosen = replace(chosen, root_share=SMALL_ROOT_SHARE, inherits=False)
        chosen = replace(chosen, max_components=recipe.dpm.max_components, cost=recipe.dpm.cost)
    return chosen if settings.ablation else replace(chosen, ablation="none")


def training_samples(node: Node, tree: Tree) -> list[int]:
    """Its members. The small ones also borrow the next larger boxes, which look like them when reduced."""
    if node.kind != NodeKind.SMALL:
        return list(node.members)
    others = set(range(len(tree.samples))) - set(node.members)
    nearest = sorted(others, key=lambda index: (tree.samples[index].box.area, index))
    return [*node.members, *nearest[:_MOST_BORROWED]]
