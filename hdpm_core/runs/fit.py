"""Fitting a model to labelled images. It writes no file: `training.py` adds checkpoints around it."""

from dataclasses import replace

from hdpm_core.backbones.store import MemoryStore, Store
from hdpm_core.backbones.weights import prepare_weights
from hdpm_core.base.events import Event
from hdpm_core.base.monitor import Monitor
from hdpm_core.base.workers import single_threaded
from hdpm_core.model.events import TreeEvent
from hdpm_core.model.fitting import FitJob, FitState, Spread, TrainingData
from hdpm_core.model.settings import Settings


def fit(
    data: TrainingData,
    settings: Settings,
    monitor: Monitor | None = None,
    *,
    store: Store | None = None,
    resume: FitState | None = None,
    warm_start: FitState | None = None,
    skip_untrainable: bool = False,
    spread: Spread | None = None,
) -> FitState:
    """The model and the trees of all of the data's classes.

    Features are kept in `store`, or else in memory. `resume` is what an earlier fit of the same data and
    settings had reported when it stopped, and leads to the same model as an unbroken fit. `warm_start` is a
    fit from before the labels were corrected. With `skip_untrainable`, a class whose boxes are too few or too
    small is left out, unless it is the last. With `spread`, the trees stay on the machines that grow them.
    """
    settings, monitor, resume = settings.for_new_run(), monitor or Monitor(), resume or FitState()
    trees = dict(resume.trees)

    def listen(event: Event) -> None:
        if isinstance(event, TreeEvent):
            trees[event.tree.class_name] = event.tree
        monitor.report(event)

    prepare_weights(settings.weights, monitor, verify=not settings.recipe.live)
    listening = replace(monitor, listener=listen)
    store = store or MemoryStore()
    warm_start = warm_start or FitState()
    job = FitJob(data, settings, listening, store, resume, warm_start, skip_untrainable, spread)
    with single_threaded():  # so that the sums are the same on any number of cores
        state = settings.detector.fit(job)
    return replace(state, trees={name: trees[name] for name in state.finished if name in trees})
