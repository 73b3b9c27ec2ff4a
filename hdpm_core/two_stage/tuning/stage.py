"""From the model on frozen features to the tuned one.

The folds, the audit and the trees' shapes stay as the frozen features made them: judging a tuned network out
of fold would take a tuning for each fold. The trees' filters are trained again, and the calibration tempered.
"""

import hashlib
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

import numpy as np

from hdpm_core.backbones.backbone import FeatureMaps, map_inputs, pixels_input, room_for
from hdpm_core.base.errors import require
from hdpm_core.base.events import Progress
from hdpm_core.base.onnx_graph import Graph, Session
from hdpm_core.model.events import LossReport
from hdpm_core.model.fitting import FitState
from hdpm_core.ops.descriptors import box_descriptors
from hdpm_core.two_stage import progress
from hdpm_core.two_stage.calibration import after_tuning
from hdpm_core.two_stage.data.labels import labels_digest
from hdpm_core.two_stage.data.preparation import TwoStageData
from hdpm_core.two_stage.data.scratch import Scratch
from hdpm_core.two_stage.data.views import LabelledViews, View
from hdpm_core.two_stage.head_training import HeadTraining
from hdpm_core.two_stage.job import Job
from hdpm_core.two_stage.model import TwoStageModel
from hdpm_core.two_stage.networks.losses import LOSSES
from hdpm_core.two_stage.trees.fit_trees import refitted_classes
from hdpm_core.two_stage.tuning.network import LAST, TunedNetwork
from hdpm_core.two_stage.tuning.training import Tuner

_FEWEST_STEPS = 10
_STEPS_IN_A_REPORT, _STEPS_TO_A_SNAPSHOT = 10, 200


def tune(
    job: Job,
    data: TwoStageData,
    state: FitState,
    training: HeadTraining,
    ablated: np.ndarray,
    images: Sequence[LabelledViews],
) -> FitState:
    """The `state` has the frozen model, from that `training`. The `images` are its `mixed` ones."""
    model, recipe = state.model, job.recipe
    assert isinstance(model, TwoStageModel)
    if training.earlier and (start := training.earlier.tuned):
        head = training.for_these_classes(start.head, np.random.default_rng(job.settings.seed).spawn(2))
        network, share = TunedNetwork(deepcopy(start.parameters), head), training.further_share
    else:
        network, share = TunedNetwork.new(data.projections, deepcopy(model.head)), 1.0
    steps = max(round(share * recipe.tuning.steps(len(set(images)))), _FEWEST_STEPS)
    seed = job.settings.seed, len(data.images), steps
    lr_scale = max(recipe.schedule.further_lr_scale, share)
    tuner = Tuner(network, recipe, job.monitor, images, data.gains, seed, steps, lr_scale)
    labels = [
        (job.data.digests[r.name], labels_digest(r, model.class_names), r.dismissed) for r in data.records
    ]
    digest = hashlib.sha256(ascii((job.settings, labels, seed, lr_scale)).encode())
    for array in (
        ablated,
        tuner.snapshot(),
        *network.parameters.values(),
        *(e.views[0].boxes for e in images),
    ):
        digest.update(array.tobytes())
    untuned = deepcopy(network)
    _run(job, tuner, job.store.claim(f"tuning {digest.hexdigest()}", costly=True))
    require(
        all(np.isfinite(array).all() for array in network.parameters.values()),
        "Tuning the backbone diverged. Try another seed.",
    )
    network.draw_towards(untuned, recipe.tuning.undone)
    data = replace(data, images=_seen_by(job, network, data.images), folds=np.zeros_like(data.folds))
    # The trees need many candidates to learn from. Detection keeps few unlikely ones, since each costs time.
    generous, sparing = (replace(network.head, density=density) for density in (model.head.density, 0.0))
    classes = refitted_classes(job, data, generous, model.classes, state.trees, ablated)
    tuned, decision = replace(network, head=sparing), after_tuning(recipe, model.decision)
    return replace(state, model=replace(model, tuned=tuned, classes=classes, decision=decision))


def tuned_descriptors(job: Job, network: TunedNetwork, images: Sequence[LabelledViews]) -> np.ndarray:
    """Of all the images' boxes, for a network that stands alone."""
    graph = Graph()
    session = Session(graph, {"last": network.graph(pixels_input(graph), [])[2]})

    def describe(view: View) -> np.ndarray:
        with room_for(view.maps.tokens[..., 0].size):
            return box_descriptors(session(pixels=view.maps.pixels)[0], view.boxes / (2 * LAST.zoom))

    return np.vstack(list(job.monitor.map(describe, [e.views[0] for e in images if len(e.classes)])))


def _run(job: Job, tuner: Tuner, cached: Path) -> None:
    """Tuning is most of a run, so a fit that resumes finds in the cache how far it had come."""
    if (snapshot := job.store.read(cached)) is not None:
        tuner.restore(snapshot)
        del snapshot  # Windows replaces no mapped file
    while tuner.taken < tuner.steps:
        losses = [tuner.step() for _ in range(min(_STEPS_IN_A_REPORT, tuner.steps - tuner.taken))]
        if tuner.taken % _STEPS_TO_A_SNAPSHOT == 0:
            job.store.write(cached, [tuner.snapshot()])
        for network in losses[0]:
            means = np.mean([step[network] for step in losses], axis=0)
            named = dict(zip(LOSSES, means.tolist(), strict=True))
            job.monitor.report(LossReport(progress.TUNING, network, tuner.taken, tuner.steps, named))
        job.monitor.report(Progress(progress.TUNING, tuner.taken, tuner.steps))


def _seen_by(job: Job, network: TunedNetwork, images: Sequence[LabelledViews]) -> list[LabelledViews]:
    """The views that the trees learn from, with the network's maps as bytes."""
    graph = Graph()
    *frozen, pixels = map_inputs(graph, job.recipe.architecture.channels)
    maps = network.graph(pixels, [] if network.stands_alone else [each.cast(np.float32) for each in frozen])
    tokens, cells = (each.QuantizeLinear(1.0, np.int8(0)) for each in maps[:2])
    session = Session(graph, {"new_tokens": tokens, "new_cells": cells})
    scratch = Scratch() if callable(images[0].views[0].source) else None

    def tuned(maps: FeatureMaps) -> FeatureMaps:
        with room_for(maps.tokens[..., 0].size):
            tokens, cells = session(**maps._asdict())
        return FeatureMaps(tokens, cells, maps.pixels)

    def see(image: LabelledViews) -> LabelledViews:
        views = (View(tuned(view.maps), view.boxes).kept_in(scratch) for view in image.views[:2])
        return replace(image, views=tuple(views), far=())

    return list(job.monitor.map(see, images, progress.REFIT))
